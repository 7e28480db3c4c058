//! The channel that posts a notice as JSON.

use anyhow::{Result, ensure};
use reqwest::header::CONTENT_TYPE;

use super::message::Message;
use crate::config::Webhook;
use crate::util::https;

/// No error names the URL. The client is made for each notice, since they are rare.
pub async fn post(Webhook(url): Webhook, message: &Message) -> Result<()> {
    let builder = https::outbound(&url);
    let client = tokio::task::spawn_blocking(|| builder.build()).await??;
    let request =
        client.post(url).header(CONTENT_TYPE, "application/json").body(message.to_json().to_string());
    let status = request.send().await.map_err(reqwest::Error::without_url)?.status();
    ensure!(
        !status.is_redirection(),
        "it answered {status}; redirects are not followed, so use the final URL"
    );
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
