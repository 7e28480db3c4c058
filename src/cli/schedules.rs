//! `schedules`: what the clock will ask for.

use super::table::{id, outcome, prose, table, text, time};
use super::words::{plain, relative};
use super::{Setup, output};
use crate::daemon::api::wire::Schedule;
use crate::util::style::FAINT;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// List the times after this one, such as 2027-03-27 or 2027-03-27T09:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// How many times to list for each
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1)]
    count: usize,
    /// Print a list of objects
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a schedule now, even while it is paused
    Run {
        /// The watcher's name
        name: String,
    },
}

pub fn run(setup: &Setup, Args { command, from, count, json }: Args) -> anyhow::Result<()> {
    let daemon = setup.daemon()?;
    Ok(match command {
        Some(Command::Run { name }) => output::text(&(plain(&daemon.run_schedule(name)?) + "\n")),
        None => output::answer(&daemon.schedules(from, count)?, json, |schedules| page(schedules)),
    }?)
}

/// A schedule's later times follow on rows of their own.
fn page(schedules: &[Schedule]) -> String {
    if schedules.is_empty() {
        return "nothing is scheduled\n".into();
    }
    let blank = String::new();
    let rows =
        schedules.iter().flat_map(|schedule| (0..schedule.next.len().max(1)).map(move |n| (schedule, n)));
    table(&Vec::from_iter(rows), |&(schedule, n)| {
        let next = schedule.next.get(n).map(|next| {
            let zone =
                jiff::tz::TimeZone::get(&schedule.timezone).unwrap_or_else(|_| jiff::tz::TimeZone::system());
            next.0.to_zoned_datetime(zone).strftime("%a %F %T %Z").to_string()
        });
        if n > 0 {
            return [
                id("", &blank),
                text("", &next),
                text("", &blank),
                text("", &blank),
                prose("", None),
                prose("", None),
            ];
        }
        let last = schedule.last.as_ref();
        [
            id("NAME", &schedule.name),
            text("NEXT", &next),
            text("LAST", &last.map(|last| relative(last.at))),
            outcome(last.map(|last| &last.outcome)),
            prose("WHEN", &what(schedule)),
            prose("WAITS", &wait(schedule)),
        ]
    })
}

/// For `status`.
pub fn upcoming(schedules: &[Schedule]) -> String {
    table(schedules, |schedule| {
        [
            id("NAME", &schedule.name),
            time("NEXT", schedule.next.first().copied()),
            outcome(schedule.last.as_ref().map(|last| &last.outcome)),
            prose("WHEN", &what(schedule)).styled(FAINT),
            prose("WAITS", &wait(schedule)),
        ]
    })
}

fn what(Schedule { description, prompt, .. }: &Schedule) -> String {
    prompt.as_ref().map_or_else(|| description.clone(), |prompt| format!("{description}: {prompt}"))
}

fn wait(schedule: &Schedule) -> Option<String> {
    schedule.waiting.as_ref().map(|reason| format!("waits: {reason}"))
}
