//! A job in each manager's format, and back.

use anyhow::{Result, ensure};

use super::{Job, Manager};
use crate::util::template::render;

const PLIST: &str = include_str!("../../../launchd/org.knowledge-medium.agent-dispatch.plist");
const UNIT: &str = include_str!("../../../launchd/km-agent-dispatch.service");

/// In each, the first character also begins the others' escapes, so it is escaped first and restored last.
type Escapes = [(&'static str, &'static str); 3];
const XML: Escapes = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")];
const SYSTEMD: Escapes = [("\\", r"\x5c"), ("\"", r"\x22"), ("%", "%%")];

pub fn plist(job: &Job, label: &str, log: &str) -> String {
    let element = |tag: &str, text: &str| format!("    <{tag}>{}</{tag}>", escape(text, XML));
    let command: Vec<_> = job.command.iter().map(|word| element("string", word)).collect();
    let variables = job.environment.iter();
    let environment: Vec<_> =
        variables.flat_map(|(name, value)| [element("key", name), element("string", value)]).collect();
    render(
        PLIST,
        &[
            ("label", label),
            ("command", &command.join("\n")),
            ("environment", &environment.join("\n")),
            ("log", &escape(log, XML)),
        ],
    )
}

pub fn read_plist(text: &str) -> Option<Job> {
    let section =
        |key: &str, end: &str| Some(text.split_once(&format!("<key>{key}</key>"))?.1.split_once(end)?.0);
    let texts = |section: &str, tag: &str| -> Vec<String> {
        let open = format!("<{tag}>");
        section.split(&open).skip(1).filter_map(|rest| Some(unescape(rest.split_once('<')?.0, XML))).collect()
    };
    let variables = section("EnvironmentVariables", "</dict>")?;
    Some(Job {
        command: texts(section("ProgramArguments", "</array>")?, "string"),
        environment: texts(variables, "key").into_iter().zip(texts(variables, "string")).collect(),
    })
}

pub fn unit(job: &Job, name: &str) -> Result<String> {
    ensure!(
        !job.command.first().is_some_and(|program| program.contains(['"', '\'', '\\'])),
        "systemd cannot start a program with a quote or a backslash in its path; move km-agent-dispatch"
    );
    let quoted = |text: &String| format!("\"{}\"", escape(text, SYSTEMD));
    let command: Vec<_> = job.command.iter().map(quoted).collect();
    let line =
        |(name, value): &(String, String)| format!("Environment={}", quoted(&format!("{name}={value}")));
    let environment: Vec<_> = job.environment.iter().map(line).collect();
    Ok(render(
        UNIT,
        &[("name", name), ("command", &command.join(" ")), ("environment", &environment.join("\n"))],
    ))
}

pub fn read_unit(text: &str) -> Option<Job> {
    let words = |key: &str| -> Vec<String> {
        let values = text.lines().filter_map(|line| line.strip_prefix(key));
        values
            .flat_map(|value| value.split('"').skip(1).step_by(2))
            .map(|word| unescape(word, SYSTEMD))
            .collect()
    };
    let variable = |word: &String| word.split_once('=').map(|(name, value)| (name.into(), value.into()));
    let environment = words("Environment=").iter().filter_map(variable).collect();
    Some(Job { command: words("ExecStart="), environment }).filter(|job| !job.command.is_empty())
}

/// The settings of today's file that this one does not have. One with another value is the owner's choice.
pub fn lacking(manager: Manager, text: &str) -> Vec<&'static str> {
    let (template, settings): (_, fn(&str) -> Vec<&str>) = match manager {
        Manager::Launchd => {
            (PLIST, |text| text.split("<key>").skip(1).filter_map(|rest| rest.split('<').next()).collect())
        }
        Manager::Systemd => (UNIT, |text| {
            let lines = text.lines().filter(|line| !line.starts_with('#'));
            lines.filter_map(|line| Some(line.split_once('=')?.0.trim())).collect()
        }),
    };
    let present = settings(text);
    settings(template).into_iter().filter(|setting| !present.contains(setting)).collect()
}

fn escape(text: &str, escapes: Escapes) -> String {
    escapes.iter().fold(text.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
}

fn unescape(text: &str, escapes: Escapes) -> String {
    escapes.iter().rev().fold(text.to_owned(), |text, (plain, escaped)| text.replace(escaped, plain))
}
