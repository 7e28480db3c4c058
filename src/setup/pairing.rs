//! Pairing: the app learns the bridge's secret from a link, and we learn a token from the user.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::config::Paths;
use crate::km::bridge::{BridgeError, Client, Endpoint, Identity, launch};
use crate::util::text::escaped;

/// The tab announces a new token with its next poll.
const TOKEN_KNOWN_WITHIN: Duration = Duration::from_secs(10);
const MAX_TOKEN_BYTES: usize = 1024;
/// The app shows a token even when its browser keeps it from the bridge.
const BROWSERS: &str = "Safari cannot reach the bridge from the hosted app, so use Chrome or Firefox. If the browser \
    asks about your local network or other apps on this device, allow it.";

/// Makes sure that `profile` has a token that works, asking for a new token if there is none or `force` is set.
pub async fn connect(paths: &Paths, profile: &str, force: bool) -> Result<Identity> {
    let endpoint = Endpoint::from_env(paths, profile)?;
    let exe = std::env::current_exe().context("cannot find this program's own path")?;
    let is_new_bridge = launch::start_if_absent(&endpoint, &exe).await?;
    if is_new_bridge {
        say(&format!("Started a bridge at {}.", endpoint.url()))?;
    }
    let client = Client::new(endpoint.clone())?;
    // The link would hand the secret to whatever has the port.
    client.health().await?;

    let timeout = if is_new_bridge { launch::TAB_RETURNS_WITHIN } else { Duration::ZERO };
    let identity = if force {
        pair(&client, profile).await?
    } else {
        match client.wait_for_tab(timeout).await {
            Ok(identity) => {
                say(&format!("Profile {profile} is already paired."))?;
                identity
            }
            Err(BridgeError::NotPaired { .. }) => pair(&client, profile).await?,
            Err(BridgeError::NoTab) => {
                say(
                    "No open tab knows the saved token. If the app is only closed, open it and run this again.",
                )?;
                pair(&client, profile).await?
            }
            Err(error) => return Err(error.into()),
        }
    };
    if identity.read_only {
        warn(&format!(
            "this token is read-only, so no reply can be written; pair a read-write one with \
             `km-agent-dispatch connect --profile {profile} --force`"
        ));
    }
    Ok(identity)
}

async fn pair(client: &Client, profile: &str) -> Result<Identity> {
    let endpoint = client.endpoint();
    endpoint.check_token_file()?;
    let secret = endpoint.bridge_secret()?;
    if client.refuses_secret(&secret).await {
        warn(
            "the running bridge has another secret, so this link will not pair a new browser; \
             stop that bridge and run this again, or set AGENT_RUNTIME_BRIDGE_SECRET to its secret",
        );
    }
    say(&format!(
        "Open this link in the browser that has your notes. Keep it private: it holds the bridge's secret.\n\n  \
         {}\n\nThere, click Pair, Generate and Copy.\n{BROWSERS}",
        endpoint.pairing_link(&secret)
    ))?;
    let token = tokio::task::spawn_blocking(read_token).await??;
    let identity = match Client::new(endpoint.with_token(&token))?.wait_for_tab(TOKEN_KNOWN_WITHIN).await {
        Err(BridgeError::NoTab) => bail!(
            "no open tab knows this token, so nothing was saved; keep the app open, check that you clicked \
             Pair, and copy the token again. {BROWSERS}"
        ),
        outcome => outcome.context("the token could not be checked, so nothing was saved")?,
    };
    endpoint.save_token(&token)?;
    say(&format!("Paired profile {profile}."))?;
    if endpoint.has_token_variable() {
        warn("AGENT_RUNTIME_TOKEN is set, and is used in place of the saved token; unset it");
    }
    Ok(identity)
}

fn read_token() -> Result<String> {
    let typed = if io::stdin().is_terminal() {
        rpassword::prompt_password("Paste the token (it is not shown): ")
    } else {
        let mut line = String::new();
        io::stdin().lock().take(MAX_TOKEN_BYTES as u64 + 1).read_line(&mut line).map(|_| line)
    };
    let typed = typed.context("cannot read the token")?;
    let token = typed.trim();
    ensure!(!token.is_empty(), "no token was given; paste it, or pipe it to `km-agent-dispatch connect`");
    ensure!(
        typed.len() <= MAX_TOKEN_BYTES && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "that is not a token, so nothing was saved; copy the 64 letters and digits that the app shows"
    );
    Ok(token.to_owned())
}

fn say(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", escaped(text))
}

fn warn(text: &str) {
    let _ = writeln!(io::stderr(), "warning: {}", escaped(text));
}
