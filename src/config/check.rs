//! The rules for the file and its watchers.

use std::collections::HashMap;
use std::path::PathBuf;

use super::check_runner::Runners;
use super::error::{Key, Problem};
use super::values::Within;
use super::values::{self, Places};
use super::{
    Checker, Config, Delivery, Instance, Kinds, SourceKeys, Waits, Watcher, check_fleet, check_notify, raw,
};
use crate::limits::{MAX_ENABLED_WATCHERS, MAX_TEMPLATE_BYTES};
use crate::util::template;
use crate::util::text::counted;
use crate::util::time::{Millis, SECOND};

const POLL_INTERVAL: Millis = 5 * SECOND;
/// With the sweep itself, a request whose event was lost is still found within a minute.
const MAX_IDLE_INTERVAL: Millis = 55 * SECOND;

pub fn config(
    mut file: raw::File,
    kinds: &Kinds,
    places: &Places,
    warnings: &mut Vec<Problem>,
) -> Result<Config, Problem> {
    let at = |name| Key::default().child(name);
    let instance = Instance::new(file.instance.as_deref())?;
    values::word(&file.profile, "_.-", &at("profile"))?;
    if let Some(id) = &file.workspace_id {
        values::line(id, &at("workspaceId"))?;
    }
    let is_in_range = file.max_cost_per_day_usd.is_none_or(|usd| usd > 0.0 && usd <= 1e6);
    at("maxCostPerDayUsd").require(is_in_range, "must be above 0, and at most 1000000")?;
    let (watchers, disabled_watchers) =
        watchers(std::mem::take(&mut file.watchers), &file, kinds, places, warnings)?;
    Ok(Config {
        watchers,
        disabled_watchers,
        state_path: state_path(file.state_path.as_deref(), &instance, places, &at("statePath"))?,
        instance,
        notify: check_notify::channels(file.notify.as_ref(), places)?,
        fleet: file.fleet.map(|keys| check_fleet::fleet(keys, places, warnings)).transpose()?,
        profile: file.profile,
        workspace_id: file.workspace_id,
        poll_interval_ms: file.poll_interval_ms.map_or(POLL_INTERVAL, Within::millis),
        max_idle_interval_ms: file.poll_interval_ms.map_or(MAX_IDLE_INTERVAL, Within::millis),
        push: file.push,
        max_concurrent: file.max_concurrent.0,
        runs_per_hour: file.runs_per_hour.0,
        max_daily_cost_micro_usd: file.max_cost_per_day_usd.map(|usd| ((usd * 1e6).round() as u64).max(1)),
        billing: file.billing,
        channel_port: u16::try_from(file.channel_port.0).map_err(|error| at("channelPort").problem(error))?,
        warnings: Vec::new(),
        named_paths: Default::default(),
    })
}

fn state_path(
    text: Option<&str>,
    instance: &Instance,
    places: &Places,
    at: &Key,
) -> Result<PathBuf, Problem> {
    let Some(text) = text else { return Ok(places.paths.default_state_file(instance)) };
    let path = places.path(text, at)?;
    let is_folder = matches!(text.rsplit('/').next(), Some("" | "." | ".." | "~"));
    at.require(!is_folder, "must name a file, such as agent-dispatch-state.json, not a folder")?;
    Ok(path)
}

/// The enabled ones, and the disabled ones.
fn watchers(
    all: Vec<raw::Watcher>,
    file: &raw::File,
    kinds: &Kinds,
    places: &Places,
    warnings: &mut Vec<Problem>,
) -> Result<(Vec<Watcher>, Vec<Watcher>), Problem> {
    let list = Key::default().child("watchers");
    list.require(!all.is_empty(), "is empty; add a watcher")?;
    let runners = Runners::new(file, kinds, places, warnings)?;
    let mut names = HashMap::new();
    let (mut enabled, mut disabled) = (Vec::new(), Vec::new());
    for (index, raw) in all.into_iter().enumerate() {
        let at = list.item(index);
        if let Some(first) = names.insert(raw.name.clone(), index) {
            let clash =
                format!("`{}` already names watchers[{first}]; even a disabled one needs its own", raw.name);
            return Err(at.child("name").problem(clash));
        }
        values::line(&raw.name, &at.child("name"))?;
        let source = source(&raw, kinds, &at)?;
        if raw.disabled {
            disabled.push(watcher(raw, source, file, places, &runners, &at, &mut Vec::new())?);
        } else {
            let watcher = watcher(raw, source, file, places, &runners, &at, warnings)?;
            (source.check_among)(&watcher, &enabled, Checker { at: &at, places, warnings })?;
            warnings.extend(budget_warning(&watcher, &enabled, file.runs_per_hour.0, &at));
            enabled.push(watcher);
        }
        at.require(
            enabled.len() <= MAX_ENABLED_WATCHERS,
            format_args!("is past the limit of {MAX_ENABLED_WATCHERS} enabled watchers; disable some"),
        )?;
    }
    Ok((enabled, disabled))
}

fn budget_warning(watcher: &Watcher, earlier: &[Watcher], runs_per_hour: u32, at: &Key) -> Option<Problem> {
    let (own, others) = (watcher.peak_runs_per_hour, earlier.iter().map(|other| other.peak_runs_per_hour));
    let runs = own + others.sum::<u32>();
    (own > 0 && runs >= runs_per_hour).then(|| {
        let with_others = if runs > own { " with the watchers before it" } else { "" };
        at.problem(format!(
            "can start {} in an hour{with_others}, which would use up runsPerHour ({runs_per_hour}) and hold your \
             own requests; run it less often, or raise runsPerHour",
            counted(runs, "run")
        ))
    })
}

fn source(raw: &raw::Watcher, kinds: &Kinds, at: &Key) -> Result<&'static SourceKeys, Problem> {
    let is_named = |source: &&SourceKeys| raw.rest.get("kind").is_some_and(|kind| kind == source.name);
    kinds.sources.iter().copied().find(is_named).ok_or_else(|| {
        let mut names = Vec::from_iter(kinds.sources.iter().map(|source| format!("{:?}", source.name)));
        let last = names.pop().unwrap_or_default();
        at.child("kind").problem(format!("must be {} or {last}", names.join(", ")))
    })
}

fn watcher(
    raw: raw::Watcher,
    source: &SourceKeys,
    file: &raw::File,
    places: &Places,
    runners: &Runners,
    at: &Key,
    warnings: &mut Vec<Problem>,
) -> Result<Watcher, Problem> {
    at.child("delivery").require(
        !source.needs_answers || raw.delivery == Delivery::Spawn,
        format_args!("cannot be `channel` for a {}, which needs each run's answer; remove it", source.name),
    )?;
    let waits = Waits { settle_ms: file.settle_ms.millis(), edit_hold_ms: file.edit_hold_ms.millis() };
    let checked = (source.check)(&raw.rest, waits, Checker { at, places, warnings })?;
    if let Some(text) = &raw.prompt {
        prompt(text, source.placeholders, &at.child("prompt"), warnings)?;
    }
    at.child("runners").require(
        raw.runners.is_none() || raw.delivery == Delivery::Spawn,
        r#"cannot go with "delivery": "channel", which starts no run; remove one"#,
    )?;
    let runners = runners.of(&raw, at, warnings)?;
    at.child("delivery").require(
        raw.delivery == Delivery::Spawn || !runners.iter().any(|runner| runner.asks_owner),
        "cannot be `channel` with `askFor`, since your open session would not ask; remove one",
    )?;
    at.child("delivery").require(
        raw.delivery == Delivery::Spawn || runners.iter().all(|runner| runner.worktree.is_none()),
        "cannot be `channel` with `worktree`, since your open session stays in its own folder; remove one",
    )?;
    Ok(Watcher {
        runners,
        name: raw.name,
        prompt: raw.prompt,
        wake_budget: raw.wake_budget.0,
        notify_only: raw.notify_only.unwrap_or(file.notify_only),
        delivery: raw.delivery,
        kind: source.name,
        needs_notes: checked.needs_notes,
        trigger_page: checked.trigger_page,
        peak_runs_per_hour: checked.peak_runs_per_hour,
        settings: checked.settings,
    })
}

fn prompt(text: &str, known: &[&str], at: &Key, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
    at.require(!text.trim().is_empty(), "is empty; remove it to use the default prompt")?;
    at.at_most(text.len(), MAX_TEMPLATE_BYTES, "bytes")?;
    let unknown: Vec<_> = template::placeholders(text).filter(|name| !known.contains(name)).collect();
    if !unknown.is_empty() {
        let (unknown, known) = (unknown.join("}}, {{"), known.join(", "));
        warnings
            .push(at.problem(format!("{{{{{unknown}}}}} will not be filled in; this watcher has {known}")));
    }
    Ok(())
}
