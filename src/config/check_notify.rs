//! The rules for `notify`.

use reqwest::Url;
use serde_json::Value;

use super::error::{Key, Problem};
use super::values::Places;
use super::{NoticeChannel, Webhook, raw};
use crate::limits::MAX_NOTICE_CHANNELS;

pub fn channels(notify: Option<&Value>, places: &Places) -> Result<Vec<NoticeChannel>, Problem> {
    let at = Key::default().child("notify");
    let entries = match notify {
        None => Vec::new(),
        Some(Value::Array(list)) => list.iter().enumerate().map(|(i, entry)| (entry, at.item(i))).collect(),
        Some(entry) => vec![(entry, at.clone())],
    };
    let mut channels = Vec::new();
    for (entry, at) in entries {
        at.require(entry.is_object(), "must be an object in { } with `desktop`, `exec` or `webhook`")?;
        let raw: raw::Notify = raw::read(entry.clone(), &at)?;
        let desktop = raw.desktop.then_some(NoticeChannel::Desktop);
        let exec = raw.exec.map(|argv| exec(&argv, places, &at.child("exec"))).transpose()?;
        let webhook = raw.webhook.map(|url| webhook(&url, &at.child("webhook"))).transpose()?;
        for channel in [desktop, exec, webhook].into_iter().flatten() {
            if !channels.contains(&channel) {
                channels.push(channel);
            }
        }
        at.require(
            channels.len() <= MAX_NOTICE_CHANNELS,
            format_args!("is past the limit of {MAX_NOTICE_CHANNELS} channels"),
        )?;
    }
    Ok(channels)
}

fn exec(argv: &[String], places: &Places, at: &Key) -> Result<NoticeChannel, Problem> {
    let (program, args) =
        argv.split_first().ok_or_else(|| at.problem("is empty; list a program and its arguments"))?;
    if let Some(index) = argv.iter().position(|arg| arg.contains('\0')) {
        return Err(at.item(index).problem("must not hold a NUL character"));
    }
    Ok(NoticeChannel::Exec { program: places.program(program, &at.item(0))?, args: args.to_vec() })
}

/// Errors do not repeat the URL, which may hold a secret.
fn webhook(text: &str, at: &Key) -> Result<NoticeChannel, Problem> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| at.problem("must be a URL that starts with https:// or http://"))?;
    Ok(NoticeChannel::Webhook(Webhook(url)))
}
