//! The rules for the file and its watchers.

use std::collections::HashMap;
use std::path::PathBuf;

use super::check_runner::Runners;
use super::error::{Key, Problem};
use super::values::{self, Places, Within};
use super::{
    Backlinks, Config, Kinds, Query, Watcher, WatcherKind, check_board, check_mailbox, check_notify, raw,
};
use crate::km::sql_check;
use crate::util::template;

/// The tab takes 64 from one daemon, which needs a few for itself.
const MAX_ENABLED_WATCHERS: usize = 60;
const MAX_TABLES: usize = 8;
const MAX_PROMPT_BYTES: usize = 100_000;
const BACKLINKS_PLACEHOLDERS: &[&str] =
    &["content", "subtree", "ancestors", "thread", "blockId", "deepLink", "watcherName", "target"];
const QUERY_PLACEHOLDERS: &[&str] = &["newRows", "watcherName"];
const BOARD_PLACEHOLDERS: &[&str] = &["title", "body", "comments", "url", "repo", "number", "watcherName"];

const MAILBOX_PLACEHOLDERS: &[&str] = &["messages", "subject", "peer", "handle", "watcherName"];

pub fn config(
    mut file: raw::File,
    kinds: &Kinds,
    places: &Places,
    warnings: &mut Vec<Problem>,
) -> Result<Config, Problem> {
    let at = |name| Key::default().child(name);
    values::word(&file.profile, "_.-", &at("profile"))?;
    if let Some(id) = &file.workspace_id {
        values::line(id, &at("workspaceId"))?;
    }
    let is_in_range = file.max_cost_per_day_usd.is_none_or(|usd| usd > 0.0 && usd <= 1e6);
    at("maxCostPerDayUsd").require(is_in_range, "must be above 0, and at most 1000000")?;
    Ok(Config {
        watchers: watchers(std::mem::take(&mut file.watchers), &file, kinds, places, warnings)?,
        state_path: state_path(file.state_path.as_deref(), places, &at("statePath"))?,
        notify: check_notify::channels(file.notify.as_ref(), places)?,
        profile: file.profile,
        workspace_id: file.workspace_id,
        poll_interval_ms: file.poll_interval_ms.millis(),
        push: file.push,
        max_concurrent: file.max_concurrent.0,
        runs_per_hour: file.runs_per_hour.0,
        max_daily_cost_micro_usd: file.max_cost_per_day_usd.map(|usd| ((usd * 1e6).round() as u64).max(1)),
        billing: file.billing,
        channel_port: u16::try_from(file.channel_port.0).map_err(|error| at("channelPort").problem(error))?,
        warnings: Vec::new(),
    })
}

fn state_path(text: Option<&str>, places: &Places, at: &Key) -> Result<PathBuf, Problem> {
    let Some(text) = text else { return Ok(places.paths.default_state_file()) };
    let path = places.path(text, at)?;
    let is_folder = matches!(text.rsplit('/').next(), Some("" | "." | ".." | "~"));
    at.require(!is_folder, "must name a file, such as agent-dispatch-state.json, not a folder")?;
    Ok(path)
}

fn watchers(
    all: Vec<raw::Watcher>,
    file: &raw::File,
    kinds: &Kinds,
    places: &Places,
    warnings: &mut Vec<Problem>,
) -> Result<Vec<Watcher>, Problem> {
    let list = Key::default().child("watchers");
    list.require(!all.is_empty(), "is empty; add a watcher")?;
    let runners = Runners::new(file, kinds, places, warnings)?;
    let mut names = HashMap::new();
    let mut enabled = Vec::new();
    for (index, raw) in all.into_iter().enumerate() {
        let at = list.item(index);
        if let Some(first) = names.insert(raw.name.clone(), index) {
            let clash =
                format!("`{}` already names watchers[{first}]; even a disabled one needs its own", raw.name);
            return Err(at.child("name").problem(clash));
        }
        if raw.disabled {
            watcher(raw, file, places, &runners, &at, &mut Vec::new())?;
        } else {
            let watcher = watcher(raw, file, places, &runners, &at, warnings)?;
            check_mailbox::among(&watcher, &enabled, &at, warnings)?;
            enabled.push(watcher);
        }
        at.require(
            enabled.len() <= MAX_ENABLED_WATCHERS,
            format_args!("is past the limit of {MAX_ENABLED_WATCHERS} enabled watchers; disable some"),
        )?;
    }
    Ok(enabled)
}

fn watcher(
    mut raw: raw::Watcher,
    file: &raw::File,
    places: &Places,
    runners: &Runners,
    at: &Key,
    warnings: &mut Vec<Problem>,
) -> Result<Watcher, Problem> {
    values::line(&raw.name, &at.child("name"))?;
    let (kind, placeholders) = match raw::Kind::read(std::mem::take(&mut raw.kind), at)? {
        raw::Kind::Backlinks(raw) => {
            (WatcherKind::Backlinks(backlinks(raw, file, at)?), BACKLINKS_PLACEHOLDERS)
        }
        raw::Kind::Query(raw) => (WatcherKind::Query(query(raw, file, at, warnings)?), QUERY_PLACEHOLDERS),
        raw::Kind::Board(board) => {
            needs_answers(&raw.delivery, "board", at)?;
            (WatcherKind::Board(check_board::board(board, at)?), BOARD_PLACEHOLDERS)
        }
        raw::Kind::Mailbox(mailbox) => {
            needs_answers(&raw.delivery, "mailbox", at)?;
            (WatcherKind::Mailbox(check_mailbox::mailbox(mailbox, places, at)?), MAILBOX_PLACEHOLDERS)
        }
    };
    if let Some(text) = &raw.prompt {
        prompt(text, placeholders, &at.child("prompt"), warnings)?;
    }
    at.child("runners").require(
        raw.runners.is_none() || matches!(raw.delivery, raw::Delivery::Spawn),
        r#"cannot go with "delivery": "channel", which starts no run; remove one"#,
    )?;
    Ok(Watcher {
        runners: runners.of(&raw, at, warnings)?,
        name: raw.name,
        prompt: raw.prompt,
        wake_budget: raw.wake_budget.0,
        notify_only: raw.notify_only.unwrap_or(file.notify_only),
        delivery: raw.delivery,
        kind,
    })
}

fn needs_answers(delivery: &raw::Delivery, kind: &str, at: &Key) -> Result<(), Problem> {
    at.child("delivery").require(
        matches!(delivery, raw::Delivery::Spawn),
        format_args!("cannot be `channel` for a {kind}, which needs each run's answer; remove it"),
    )
}

fn prompt(text: &str, known: &[&str], at: &Key, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
    at.require(!text.trim().is_empty(), "is empty; remove it to use the default prompt")?;
    at.require(
        text.len() <= MAX_PROMPT_BYTES,
        format_args!("is over the limit of {MAX_PROMPT_BYTES} bytes"),
    )?;
    let unknown: Vec<_> = template::placeholders(text).filter(|name| !known.contains(name)).collect();
    if !unknown.is_empty() {
        let (unknown, known) = (unknown.join("}}, {{"), known.join(", "));
        warnings
            .push(at.problem(format!("{{{{{unknown}}}}} will not be filled in; this watcher has {known}")));
    }
    Ok(())
}

fn backlinks(raw: raw::Backlinks, file: &raw::File, at: &Key) -> Result<Backlinks, Problem> {
    let (target, at) = (raw.target, at.child("target"));
    values::line(&target, &at)?;
    if let Some(name) = target.trim().strip_prefix("[[").and_then(|rest| rest.strip_suffix("]]")) {
        return Err(at.problem(format!("write the page's name without brackets: \"{name}\"")));
    }
    at.require(target == target.trim(), "must not start or end with a space")?;
    Ok(Backlinks {
        target,
        quiet_ms: raw.quiet_ms.millis(),
        settle_ms: raw.settle_ms.map_or(file.settle_ms.millis(), Within::millis).min(raw.quiet_ms.millis()),
        edit_hold_ms: raw.edit_hold_ms.map_or(file.edit_hold_ms.millis(), Within::millis),
        resume: raw.resume,
        stream_reply: raw.stream_reply,
        split_reply: raw.split_reply,
    })
}

fn query(raw: raw::Query, file: &raw::File, at: &Key, warnings: &mut Vec<Problem>) -> Result<Query, Problem> {
    let (at_sql, at_params, at_tables) = (at.child("sql"), at.child("params"), at.child("tables"));
    let sql = sql_check::read_only(&raw.sql).map_err(|error| at_sql.problem(error))?;
    if !sql.to_ascii_lowercase().contains("workspace_id") {
        warnings
            .push(at_sql.problem("has no workspace_id, so rows of every synced workspace can start runs"));
    }

    let wanted = sql_check::param_count(&sql).map_err(|error| at_sql.problem(error))?;
    let given = raw.params.len();
    at_params.require(
        given == wanted,
        format_args!("must match the SQL, which binds {wanted}, but has {given}"),
    )?;
    if let Some(index) = raw.params.iter().position(|param| param.is_array() || param.is_object()) {
        return Err(at_params.item(index).problem("must be a string, a number, true, false or null"));
    }

    at_tables.require(
        (1..=MAX_TABLES).contains(&raw.tables.len()),
        format_args!("must list 1 to {MAX_TABLES} tables"),
    )?;
    for (index, table) in raw.tables.iter().enumerate() {
        values::word(table, "_", &at_tables.item(index))?;
    }
    Ok(Query {
        sql,
        params: raw.params,
        tables: raw.tables,
        max_rows_per_fire: raw.max_rows_per_fire.0,
        settle_ms: raw.settle_ms.map_or(file.settle_ms.millis(), Within::millis),
        edit_hold_ms: raw.edit_hold_ms.map_or(file.edit_hold_ms.millis(), Within::millis),
    })
}
