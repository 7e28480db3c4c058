//! What claude's errors mean. Its fields are asked first, and its words only if they do not tell.

use serde_json::Value;

use crate::agents::findings::{Fields, Findings, is_blank, short_id};
use crate::agents::trouble::{Cause, Phrases, Trouble};

pub const REFUSALS: &Phrases = &[
    (Cause::TooOld, &["argument 'dontask' is invalid"]),
    (Cause::SessionUnknown, &["no conversation found", "not match any session"]),
    (Cause::Content, &["stdin input exceeds"]),
    (Cause::Request, &["input must be provided"]),
];

/// The API's own words in a 400 or a 403, which claude passes on unsorted.
const API_WORDS: &Phrases = &[
    // The place of the fault, such as `messages.1.content.5`, opens the message.
    (
        Cause::Content,
        &["400 messages.", "400 messages:", "\"messages.", "too long", "too large", "context limit"],
    ),
    // Before the policy, which such a message may give as its reason.
    (Cause::Account, &["organization has been disabled", "account has been disabled"]),
    (Cause::Content, &["content filtering", "usage policy"]),
    (Cause::SpendingCap, &["api usage limits", "spend limit", "spending cap", "spending limit"]),
    (Cause::Credit, &["credit balance", "out of extra usage"]),
    (Cause::Account, &["subscription"]),
];

#[derive(Default)]
pub struct Errors {
    model: String,
    /// The limit that refused the latest request, if one did.
    window: String,
    /// From the line that has the details. It is kept here because an earlier turn's result, which claude held
    /// back, can come between that line and its own result.
    latest: Option<Trouble>,
}

impl Errors {
    pub fn init(&mut self, event: &Value) {
        short_id(event.text("model")).clone_into(&mut self.model);
    }

    pub fn forget(&mut self) {
        self.latest = None;
    }

    pub fn rate_limit(&mut self, info: &Value, found: &mut Findings) {
        let overage = info["isUsingOverage"] == true;
        found.usage.overage |= overage;
        let refusal = if info["status"] == "rejected" && !overage { info } else { &Value::Null };
        // The news of an earlier request that was allowed can come late.
        if refusal.is_null() && self.latest.is_some() {
            return;
        }
        found.resets_at = refusal["resetsAt"].as_i64().map(|at| at.saturating_mul(1000));
        short_id(refusal.text("rateLimitType")).clone_into(&mut self.window);
    }

    pub fn retry(event: &Value) -> Trouble {
        let cause = of_class(event.text("error"), event["error_status"].as_u64());
        Trouble::new(cause.or(Some(Cause::Unreachable)), event.text("error"))
    }

    /// For an `assistant` line that stands for an error of the API.
    pub fn api_error(&mut self, event: &Value, found: &mut Findings) {
        // No `rate_limit_event` need come before it.
        if let Some(info) = event["api_error_params"].get("rate_limit_info") {
            self.rate_limit(info, found);
        }
        let message = event["message"].list("content").first().map_or("", |block| block.text("text"));
        self.latest = Some(self.sort(event, message));
        found.trouble.clone_from(&self.latest);
    }

    /// Whether an error result says nothing at all of what went wrong.
    pub fn is_empty(&self, result: &Value) -> bool {
        self.latest.is_none() && words_of(result).is_none()
    }

    /// For an error result. `retried` is what the CLI was last struggling with, if anything.
    pub fn result(&mut self, result: &Value, retried: Option<Trouble>) -> Trouble {
        let message = words_of(result).unwrap_or(result.text("subtype"));
        if let Some(cause) = of_turn(result) {
            self.forget();
            return Trouble::new(Some(cause), message);
        }
        self.latest.take().unwrap_or_else(|| {
            let mut trouble = self.sort(result, message);
            let retried = retried.filter(|_| result["api_error_status"].is_null());
            trouble.cause = trouble
                .cause
                .or(retried.and_then(|it| it.cause))
                .or_else(|| Cause::of_refusal(message, REFUSALS));
            trouble
        })
    }

    fn sort(&self, line: &Value, message: &str) -> Trouble {
        let (kind, details) = (line.text("api_error"), &line["api_error_params"]);
        // This 403 is classed as a failed login, though claude knows that logging in will not help.
        let class = if kind == "request_forbidden" { "" } else { line.text("error") };
        let cause = of_limit(details.text("limit_kind"))
            .or(of_kind(kind))
            .or(of_class(class, line["api_error_status"].as_u64()))
            .or_else(|| Cause::first_match(message, API_WORDS));
        let trouble = Trouble::new(cause, message);
        match self.limited_model(kind, details) {
            Some(model) if matches!(cause, Some(Cause::UsageLimit | Cause::RateLimit | Cause::Credit)) => {
                trouble.of_model(model)
            }
            _ => trouble,
        }
    }

    fn limited_model<'a>(&'a self, kind: &str, details: &'a Value) -> Option<&'a str> {
        details["limit_model"].as_str().or(match (kind, self.window.as_str()) {
            (_, "seven_day_opus") => Some("Opus"),
            (_, "seven_day_sonnet") => Some("Sonnet"),
            ("model_requires_usage_credits", _) | (_, "seven_day_overage_included") => Some(&self.model),
            _ => None,
        })
    }
}

fn words_of(result: &Value) -> Option<&str> {
    if result.text("terminal_reason").starts_with("aborted_") {
        return Some("claude was interrupted");
    }
    let first_error = result.list("errors").first().and_then(Value::as_str).unwrap_or_default();
    [result.text("result"), first_error].into_iter().find(|text| !is_blank(text))
}

/// By what only a result has.
fn of_turn(result: &Value) -> Option<Cause> {
    match (result.text("startup_failure_reason"), result.text("terminal_reason")) {
        ("resume_target_not_found", _) => Some(Cause::SessionUnknown),
        ("session_held_by_background" | "worktree_resume_refused", _) => Some(Cause::Content),
        ("cli_version_too_old", _) => Some(Cause::Outdated),
        ("", "prompt_too_long" | "image_error" | "blocking_limit" | "rapid_refill_breaker") => {
            Some(Cause::Content)
        }
        ("", _) => (result["stop_reason"] == "refusal" || result.text("subtype").starts_with("error_max_"))
            .then_some(Cause::Request),
        _ => Some(Cause::Setup),
    }
}

/// By `limit_kind`, for the limits that time alone may not lift.
fn of_limit(kind: &str) -> Option<Cause> {
    match kind {
        "out_of_credits" | "org_out_of_credits" => Some(Cause::Credit),
        "seat_tier" | "member_disabled" | "group_zero" => Some(Cause::Account),
        _ => (kind.ends_with("spend_cap") || kind == "group_pool").then_some(Cause::SpendingCap),
    }
}

/// By `api_error`, where that says more than the error's class.
fn of_kind(kind: &str) -> Option<Cause> {
    Some(match kind {
        "dlp_request_denied" | "safety_monitor_blocked" => Cause::Request,
        "long_context_credits_required" | "message_over_context_limit" | "autocompact_thrashing" => {
            Cause::Content
        }
        "tool_history_mismatch" | "conversation_ended" => Cause::Content,
        "media_removed" | "many_image_dimension_limit" => Cause::Content,
        _ if kind.ends_with("_too_long") || kind.ends_with("_too_large") || kind.starts_with("pdf_") => {
            Cause::Content
        }
        "usage_limit_reached" => Cause::UsageLimit,
        "model_requires_usage_credits" => Cause::Credit,
        "org_disabled_credential" => Cause::Account,
        "api_key_auth_disabled" | "invalid_credential_header" | "provider_credentials" => Cause::Login,
        "claude_code_version_too_old" => Cause::Outdated,
        "network_edge_blocked" | "unexpected_response" | "client_certificate" => Cause::Unreachable,
        _ if kind.starts_with("tls_") => Cause::Unreachable,
        _ => return None,
    })
}

/// By `error`, and then by the status.
fn of_class(class: &str, http_status: Option<u64>) -> Option<Cause> {
    match class {
        "authentication_failed" | "cloud_credential_error" => Some(Cause::Login),
        "oauth_org_not_allowed" | "account_on_hold" | "verification_required" => Some(Cause::Account),
        "billing_error" => Some(Cause::Credit),
        "rate_limit" => Some(Cause::RateLimit),
        "overloaded" => Some(Cause::Overloaded),
        // Also what claude says when no server answered.
        "server_error" => Some(http_status.map_or(Cause::Unreachable, |_| Cause::Overloaded)),
        "max_output_tokens" => Some(Cause::Request),
        _ => http_status.and_then(Cause::of_status),
    }
}
