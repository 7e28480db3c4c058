//! `runner.mcpServers`, in Claude Code's format. It is read by hand, because serde's errors would quote a value.

use std::borrow::Cow;

use reqwest::Url;
use reqwest::header::HeaderName;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Server, Slot, Transport, is_variable_name};
use crate::config::values::{self, Places};
use crate::config::{Key, Problem};
use crate::limits::{MAX_LIST_ITEMS, MAX_MCP_SERVERS, MAX_MCP_VALUE_BYTES};

/// The value of `mcpServers`.
#[derive(Deserialize)]
pub struct Unchecked(Value);

impl JsonSchema for Unchecked {
    fn schema_name() -> Cow<'static, str> {
        "McpServers".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = json!({"type": "string"});
        let texts = json!({"type": "object", "additionalProperties": text});
        schemars::json_schema!({"type": "object", "additionalProperties": {"oneOf": [
            {
                "type": "object", "required": ["command"], "additionalProperties": false,
                "properties": {
                    "type": {"const": "stdio"},
                    "command": text, "args": {"type": "array", "items": text}, "env": texts,
                },
            },
            {
                "type": "object", "required": ["type", "url"], "additionalProperties": false,
                "properties": {
                    "type": {"enum": ["http", "sse"]}, "url": text, "headers": texts,
                },
            },
        ]}})
    }
}

/// The tools of this server that the entries of `allowedTools` name. `*` is all of them.
pub fn tools_of<'a>(server: &str, allowed: &'a [String]) -> Vec<&'a str> {
    let rules = allowed.iter().flat_map(|entry| entry.split([',', ' ']));
    let tool = |rule: &'a str| match rule.strip_prefix("mcp__")?.strip_prefix(server)? {
        "" => Some("*"),
        rest => rest.strip_prefix("__"),
    };
    rules.filter_map(tool).collect()
}

pub fn check(
    servers: Option<Unchecked>,
    allowed_tools: &[String],
    places: &Places,
    at: &Key,
    warnings: &mut Vec<Problem>,
) -> Result<Vec<Server>, Problem> {
    let Some(Unchecked(servers)) = servers else { return Ok(Vec::new()) };
    let at = at.child("mcpServers");
    let servers = object(&servers, &at)?;
    at.at_most(servers.len(), MAX_MCP_SERVERS, "servers")?;
    let check = |(name, keys): (&String, &Value)| {
        let at = at.child(name);
        let server = server(name, keys, places, &at)?;
        if tools_of(name, allowed_tools).is_empty() {
            let fix = format!("add `mcp__{name}` to `allowedTools`, or `mcp__{name}__TOOL` for one tool");
            warnings.push(at.problem(format!("none of its tools is allowed; {fix}")));
        }
        Ok(server)
    };
    servers.iter().map(check).collect()
}

fn server(name: &str, keys: &Value, places: &Places, at: &Key) -> Result<Server, Problem> {
    values::word(name, "_-", at)?;
    at.require(!name.eq_ignore_ascii_case("km"), "is the name of the notes' own server; choose another")?;
    at.require(
        !name.contains("__") && !name.ends_with('_'),
        "must not hold `__` or end with `_`, which part a server from its tool in `allowedTools`",
    )?;
    let keys = object(keys, at)?;
    let (transport, known) = match keys.get("type").map(Value::as_str) {
        None if keys.contains_key("url") => return Err(at.problem(r#"has a `url`; add "type": "http""#)),
        None | Some(Some("stdio")) => (Transport::Stdio, &["type", "command", "args", "env"][..]),
        Some(Some("http")) => (Transport::Http, &["type", "url", "headers"][..]),
        Some(Some("sse")) => (Transport::Sse, &["type", "url", "headers"][..]),
        Some(_) => return Err(at.child("type").problem(r#"must be "stdio", "http" or "sse""#)),
    };
    if let Some(other) = keys.keys().find(|key| !known.contains(&key.as_str())) {
        let known = known.join(", ");
        return Err(at.child(other).problem(format!("unknown key; the keys of this server are {known}")));
    }
    let values = if transport == Transport::Stdio { program(keys, places, at)? } else { remote(keys, at)? };
    at.at_most(values.len(), MAX_LIST_ITEMS, "values")?;
    Ok(Server { name: name.to_owned(), transport, values })
}

fn program(keys: &Map<String, Value>, places: &Places, at: &Key) -> Result<Vec<(Slot, String)>, Problem> {
    let command = match required(keys, "command", at)? {
        command if command.contains("${") => command.to_owned(),
        command => places.program(command, &at.child("command"))?.to_string_lossy().into_owned(),
    };
    let mut values = vec![(Slot::Command, command)];
    if let Some(args) = keys.get("args") {
        let at = at.child("args");
        let args = args.as_array().ok_or_else(|| at.problem("must be a list in [ ]"))?;
        for (index, arg) in args.iter().enumerate() {
            values.push((Slot::Argument, places.with_home(text(arg, &at.item(index))?)));
        }
    }
    let rule = "a variable's name may hold only letters, digits and `_`, and not start with a digit";
    for (name, value) in pairs(keys.get("env"), is_variable_name, rule, &at.child("env"))? {
        values.push((Slot::Env(name.to_owned()), places.with_home(value)));
    }
    Ok(values)
}

fn remote(keys: &Map<String, Value>, at: &Key) -> Result<Vec<(Slot, String)>, Problem> {
    let url = required(keys, "url", at)?;
    let is_web =
        url.contains("${") || Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    at.child("url").require(is_web, "must be an https:// or http:// URL")?;
    let mut values = vec![(Slot::Url, url.to_owned())];
    let (at, is_name) = (at.child("headers"), |name: &str| name.parse::<HeaderName>().is_ok());
    for (name, value) in pairs(keys.get("headers"), is_name, "a header's name must be one word", &at)? {
        at.child(name).require(!value.contains(char::is_control), "must be one line")?;
        values.push((Slot::Header(name.to_owned()), value.to_owned()));
    }
    Ok(values)
}

fn object<'a>(value: &'a Value, at: &Key) -> Result<&'a Map<String, Value>, Problem> {
    value.as_object().ok_or_else(|| at.problem("must be an object in { }"))
}

fn required<'a>(keys: &'a Map<String, Value>, name: &str, at: &Key) -> Result<&'a str, Problem> {
    text(keys.get(name).ok_or_else(|| at.problem(format!("needs the key `{name}`")))?, &at.child(name))
}

fn text<'a>(value: &'a Value, at: &Key) -> Result<&'a str, Problem> {
    let text = value.as_str().ok_or_else(|| at.problem("must be a string"))?;
    at.at_most(text.len(), MAX_MCP_VALUE_BYTES, "bytes")?;
    at.require(!text.contains('\0'), "must not hold a NUL").map(|()| text)
}

fn pairs<'a>(
    value: Option<&'a Value>,
    is_name: fn(&str) -> bool,
    rule: &str,
    at: &Key,
) -> Result<Vec<(&'a str, &'a str)>, Problem> {
    let pair = |(name, value): (&'a String, &'a Value)| {
        // Not under its own key, which the message would quote: it may be a whole `NAME=secret`.
        at.require(is_name(name), rule)?;
        Ok((name.as_str(), text(value, &at.child(name))?))
    };
    value.map(|value| object(value, at)).transpose()?.into_iter().flatten().map(pair).collect()
}
