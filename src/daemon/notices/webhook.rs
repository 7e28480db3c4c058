//! The channel that posts a notice as JSON.

use anyhow::{Result, ensure};
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::message::Message;
use crate::config::Webhook;
use crate::util::{https, text};

const DISCORD_SITES: [&str; 2] = ["discord.com", "discordapp.com"];
const MAX_DISCORD_CHARS: usize = 2000;

/// No error names the URL. The client is made for each notice, since they are rare.
pub async fn post(Webhook(url): Webhook, message: &Message) -> Result<()> {
    let (url, body) = addressed(url, message);
    https::check_ca_file(&url).await?;
    let builder = https::outbound(&url);
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;
    let request = client.post(url).header(CONTENT_TYPE, "application/json").body(body.to_string());
    let status = request.send().await.map_err(reqwest::Error::without_url)?.status();
    ensure!(
        !status.is_redirection(),
        "it answered {status}; redirects are not followed, so use the final URL"
    );
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}

/// Discord takes our JSON only at a webhook's `/slack` address, which documents no way to switch pings off. So
/// it gets its own form, at the plain address.
fn addressed(mut url: Url, message: &Message) -> (Url, Value) {
    if !is_discord(&url) {
        return (url, message.to_json());
    }
    let path = url.path().trim_end_matches('/').trim_end_matches("/slack").to_owned();
    url.set_path(&path);
    // Or a message that Discord drops would count as delivered.
    if !url.query_pairs().any(|(name, _)| name == "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
    let content = text::clean_line(&message.text, MAX_DISCORD_CHARS);
    (url, json!({"content": content, "allowed_mentions": {"parse": []}}))
}

fn is_discord(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    DISCORD_SITES.iter().any(|site| host == *site || host.ends_with(&format!(".{site}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::NoticeKind;
    use crate::daemon::notices::tests::notice;

    fn sent(url: &str, watcher: &str) -> (String, Value) {
        let message = Message::new(&notice(NoticeKind::Failing, watcher, None));
        let (url, body) = addressed(url.parse().unwrap(), &message);
        (url.into(), body)
    }

    #[test]
    fn discord_gets_its_own_form_at_the_plain_address_with_the_query() {
        for host in ["discord.com/api", "canary.discord.com/api/v10", "discordapp.com/api"] {
            for (given, wanted) in [
                ("", "?wait=true"),
                ("?thread_id=5", "?thread_id=5&wait=true"),
                ("/slack/?wait=false&thread_id=5", "?wait=false&thread_id=5"),
            ] {
                let (url, body) = sent(&format!("https://{host}/webhooks/1/key{given}"), "work");
                assert_eq!(url, format!("https://{host}/webhooks/1/key{wanted}"));
                assert!(body["content"].as_str().unwrap().starts_with("work: three runs"), "{body}");
            }
        }
    }

    #[test]
    fn a_message_for_discord_fits_and_pings_nobody() {
        let (_, body) = sent("https://discord.com/api/webhooks/1/key", &"@everyone é".repeat(300));
        assert_eq!(body["content"].as_str().unwrap().chars().count(), 2000);
        assert_eq!(body["allowed_mentions"], json!({"parse": []}));
    }

    #[test]
    fn any_other_receiver_gets_the_logs_json_where_it_asked() {
        for given in ["https://notdiscord.com/api/webhooks/1/key/slack", "https://discord.com.example/hook/"]
        {
            let (url, body) = sent(given, "work");
            assert_eq!((url.as_str(), &body["kind"]), (given, &json!("failing")));
        }
    }
}
