//! Opens the page. Other users can read a command line, so the address travels in a private file.

use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
/// The opener can return long before a cold browser has read the file.
const FILE_LIFE: Duration = Duration::from_secs(60);

pub async fn open(url: String) {
    if let Err(error) = open_through_file(&url).await {
        let _ = writeln!(io::stderr(), "No browser was opened ({error:#}); open the address yourself.");
    }
}

async fn open_through_file(url: &str) -> Result<()> {
    let mut file = tempfile::Builder::new().prefix("km-dashboard-").suffix(".html").tempfile()?;
    writeln!(file, r#"<!doctype html><meta http-equiv="refresh" content="0;url={url}">"#)?;
    let mut opener = Command::new(OPENER);
    // In a group of its own, so that Ctrl-C does not take the browser with it.
    opener.arg(file.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let status = opener.status().await.with_context(|| format!("cannot run {OPENER}"))?;
    ensure!(status.success(), "{OPENER} failed, with {status}");
    tokio::time::sleep(FILE_LIFE).await;
    Ok(())
}
