//! What codex's errors mean. Each is one string: a status, a response's body, or a sentence of codex's own.

use serde_json::Value;

use crate::agents::findings::{Fields, Findings};
use crate::agents::trouble::{Cause, MAX_MESSAGE_BYTES, Phrases, Trouble};
use crate::util::text::prefix;

/// Words that tell whose fault it is whatever the status, which is a 400 or a 403 for all of these.
const REASONS: &Phrases = &[
    // Before the policy, which such a message may give as its reason.
    (Cause::Account, &["upgrade to plus:", "deactivated", "has been disabled", "account is not active"]),
    (Cause::Content, &["content_filter", "content policy", "usage policy", "was flagged", "invalid prompt"]),
    (Cause::Request, &["max_output_tokens", "budget reached", "hook blocked this request"]),
    (Cause::Content, &["context window", "image poisoning", "invalid image", "encrypted content"]),
    (Cause::Content, &["no tool output found", "no tool call found", "provided without its required"]),
    (Cause::SpendingCap, &["spend cap", "spend limit", "billing hard limit"]),
    (Cause::Credit, &["quota exceeded", "out of credits", "no credits"]),
    (Cause::Outdated, &["newer version of codex"]),
    (Cause::Unreachable, &["blocked by cloudflare", "territory not supported"]),
];

/// Only for a sentence of codex's own: a provider's may quote the request.
const OUTAGES: &Phrases = &[
    (Cause::UsageLimit, &["usage limit"]),
    (Cause::RateLimit, &["rate limit"]),
    (Cause::Login, &["refresh token", "could not be refreshed", "not logged in", "sign in again"]),
    (Cause::Overloaded, &["high demand", "at capacity", "capacity is unavailable", "overloaded"]),
    (Cause::Unreachable, &["connection failed", "stream disconnected", "request timed out"]),
];

const REFUSALS: &Phrases = &[
    (Cause::Content, &["input_too_large", "input exceeds the maximum length"]),
    (Cause::Request, &["no prompt provided"]),
];

pub fn trouble(error: &Value) -> Trouble {
    let message = error.text("message");
    if let Ok(body @ Value::Object(_)) = serde_json::from_str(message) {
        return of_body(&body, message);
    }
    // What follows the address, such as the request's id, would make the same failure look new each time.
    let message = prefix(message, MAX_MESSAGE_BYTES).split(", url: ").next().unwrap_or_default();
    let status = ["unexpected status ", "last status: "]
        .iter()
        .find_map(|marker| message.split_once(marker)?.1.get(..3)?.parse().ok());
    let reason = Cause::first_match(message, REASONS);
    let cause = match status {
        Some(status) => Cause::of_status(status).or(reason),
        None => reason.or_else(|| Cause::first_match(message, OUTAGES)),
    };
    let trouble = Trouble::new(cause, message);
    match limited_model(message) {
        Some(model) if status.is_none() => trouble.of_model(model),
        _ => trouble,
    }
}

/// What codex prints on stderr alone, when it gives up before its first request.
pub fn read_refusal(stderr: &str, found: &mut Findings) {
    if let Some((_, why)) = stderr.rsplit_once("required MCP servers failed to initialize: ") {
        found.km_error = Some(why.lines().next().unwrap_or_default().to_owned());
    } else if found.trouble.is_none() && !found.worked {
        let is_damaged = stderr.contains("thread/resume failed") && !stderr.contains("no rollout found");
        let cause = Cause::first_match(stderr, REFUSALS).or(is_damaged.then_some(Cause::Content));
        found.trouble = cause.map(|cause| Trouble::new(Some(cause), ""));
    }
}

/// The body of a 400 comes as it is.
fn of_body(body: &Value, whole: &str) -> Trouble {
    let error = &body["error"];
    let message = error["message"].as_str().or(body["detail"].as_str()).unwrap_or(whole);
    let cause = of_code(error.text("code"))
        .or(of_code(error.text("type")))
        .or(body["status"].as_u64().and_then(Cause::of_status))
        .or(error.text("param").starts_with("input").then_some(Cause::Content))
        .or_else(|| Cause::first_match(message, REASONS));
    Trouble::new(cause, message)
}

fn of_code(code: &str) -> Option<Cause> {
    Some(match code {
        "invalid_prompt" | "content_policy_violation" => Cause::Content,
        _ if code.ends_with("_policy") => Cause::Content,
        "context_length_exceeded" | "string_above_max_length" | "invalid_encrypted_content" => Cause::Content,
        _ if code.contains("image") => Cause::Content,
        _ if code == "billing_hard_limit_reached" || code.ends_with("spend_limit_exceeded") => {
            Cause::SpendingCap
        }
        "insufficient_quota" => Cause::Credit,
        "usage_not_included" | "billing_not_active" => Cause::Account,
        _ if code.contains("deactivated") => Cause::Account,
        "usage_limit_reached" => Cause::UsageLimit,
        _ => return None,
    })
}

/// Empty if codex does not name it.
fn limited_model(message: &str) -> Option<&str> {
    match message.split_once("hit your usage limit for ") {
        Some((_, rest)) => rest.split(". ").next(),
        None => message.contains("model is at capacity").then_some(""),
    }
}
