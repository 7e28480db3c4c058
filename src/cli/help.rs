//! The top-level help, with the commands in groups.

use clap::Command;
use clap::builder::styling::Style;

use super::screen::wrap;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Get started", &["demo", "init", "connect", "service", "doctor", "migrate"]),
    ("Look", &["status", "dashboard", "explain", "prompt", "runs", "logs", "changes", "usage", "schedules"]),
    ("Steer", &["cancel", "retry", "undo", "approve", "deny", "pause", "resume", "rebaseline"]),
    ("Work with peers", &["mail"]),
    ("Look after the disk", &["worktrees", "inspect", "backup", "restore"]),
];
/// For every command that is in no group.
const LAST_GROUP: &str = "For other programs";
const EXAMPLES: [(&str, &str); 6] = [
    ("", "Run the daemon in this terminal"),
    ("status", "What runs, what waits, and why"),
    ("runs --since 2d", "The last two days' runs"),
    ("logs -f 3f2a9c1e", "Watch a task's run"),
    ("usage --by day", "Tokens and cost by day"),
    ("pause --all", "Hold everything"),
];
const ABOUT_COLUMN: usize = 15;

pub fn grouped(command: Command) -> Command {
    let (heading, literal) = (Style::new().bold().underline(), Style::new().bold());
    let line = |sub: &Command| {
        let about = wrap(&sub.get_about().unwrap_or_default().to_string(), ABOUT_COLUMN);
        format!("  {literal}{:width$}{literal:#}{about}\n", sub.get_name(), width = ABOUT_COLUMN - 2)
    };
    let mut listing = String::new();
    for (title, names) in GROUPS {
        listing += &format!("{heading}{title}:{heading:#}\n");
        listing.extend(names.iter().filter_map(|name| command.find_subcommand(name)).map(line));
        listing.push('\n');
    }
    let is_grouped = |sub: &Command| GROUPS.iter().any(|(_, names)| names.contains(&sub.get_name()));
    listing += &format!("{heading}{LAST_GROUP}:{heading:#}\n");
    listing.extend(command.get_subcommands().filter(|sub| !sub.is_hide_set() && !is_grouped(sub)).map(line));
    let examples =
        EXAMPLES.map(|(args, what)| format!("  {} {args:18}{what}", command.get_name())).join("\n");
    command.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{listing}\n{heading}Options:{heading:#}\n{{options}}\n\n\
         {heading}Examples:{heading:#}\n{examples}\n"
    ))
}
