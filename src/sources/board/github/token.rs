//! Finding the token. It lives in memory only.

use std::env;
use std::process::Stdio;
use std::time::Duration;

use reqwest::Url;
use tokio::process::Command;
use tokio::time::timeout;

use super::Error;

const VARIABLES: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
/// `gh` may wait for a keychain that nobody unlocks.
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn find(api: &Url) -> Result<String, Error> {
    let given = VARIABLES.iter().filter_map(|name| env::var(name).ok()).find(|text| !text.trim().is_empty());
    let text = match given {
        Some(text) => text,
        None => ask_gh(api).await.map_err(|why| Error::NoToken(format!("`gh auth token` {why}")))?,
    };
    match text.trim() {
        token if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
        _ => Err(Error::NoToken("what was given is not one word".into())),
    }
}

/// Naming the host keeps one server's saved login from going to another.
async fn ask_gh(api: &Url) -> Result<String, String> {
    let host = api.host_str().unwrap_or_default();
    let site = host.strip_prefix("api.").filter(|site| *site == "github.com" || site.ends_with(".ghe.com"));
    let mut gh = Command::new("gh");
    gh.args(["auth", "token", "--hostname", site.unwrap_or(host)]).stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(PATIENCE, gh.output()).await.map_err(|_| "gave no answer in time")?;
    match output.map_err(|cause| format!("cannot be run: {cause}"))? {
        output if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        output => Err(format!("ended with {}", output.status)),
    }
}
