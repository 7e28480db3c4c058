//! Starting a bridge on this machine, which outlives the program that started it.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::net::TcpStream;
use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use super::Endpoint;
use super::endpoint::{ALLOW_NETWORK, ALLOWED_ORIGINS, CONFIG_DIR, HOST, PORT, SECRET, SECRET_FILE};
use crate::util::private_file;

/// How long an open tab is given to find a bridge that has just started.
pub const TAB_RETURNS_WITHIN: Duration = Duration::from_secs(5);

const LISTENS_WITHIN: Duration = Duration::from_secs(10);
const PROBE_EVERY: Duration = Duration::from_millis(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_LOG_BYTES: u64 = 1 << 20;

/// Runs `exe bridge`, if the address is ours to serve and nothing listens there. True if a bridge was started.
pub async fn start_if_absent(endpoint: &Endpoint, exe: &Path) -> Result<bool> {
    let Some(address) = endpoint.own_address() else { return Ok(false) };
    let is_port_free = async || {
        let attempt = timeout(PROBE_TIMEOUT, TcpStream::connect(&address)).await;
        matches!(attempt, Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused)
    };
    if !is_port_free().await {
        return Ok(false);
    }
    // The bridge would meet the same error, but could only put it in its log.
    endpoint.bridge_secret()?;
    let log_name = endpoint.log_file.display();
    let log = open_log(&endpoint.log_file).with_context(|| format!("cannot write {log_name}"))?;
    let mut child = command(endpoint, exe)
        .stderr(log)
        .spawn()
        .with_context(|| format!("cannot run {} to start a bridge", exe.display()))?;
    let reaper = tokio::spawn(async move { child.wait().await });
    let deadline = Instant::now() + LISTENS_WITHIN;
    loop {
        // Read before the probe: our bridge also ends when another bridge has won the port.
        let has_ended = reaper.is_finished();
        if !is_port_free().await {
            return Ok(true);
        }
        if has_ended || Instant::now() > deadline {
            bail!("the bridge did not start; see {log_name}");
        }
        sleep(PROBE_EVERY).await;
    }
}

/// The bridge lives long, so it holds on to no folder, no pipe and none of our API keys.
fn command(endpoint: &Endpoint, exe: &Path) -> Command {
    let inherited = ["HOME", HOST, PORT, SECRET, ALLOWED_ORIGINS, ALLOW_NETWORK];
    let mut command = Command::new(exe);
    command.args(["bridge", "--own-session"]).current_dir("/").stdin(Stdio::null()).stdout(Stdio::null());
    command
        .env_clear()
        .envs(inherited.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .env(CONFIG_DIR, &endpoint.config_dir)
        .env(SECRET_FILE, &endpoint.secret_file);
    command
}

/// A bridge logs only its start and its failure, so a check at each start bounds the file.
fn open_log(path: &Path) -> io::Result<File> {
    private_file::create_parent(path)?;
    if fs::metadata(path).is_ok_and(|file| file.len() > MAX_LOG_BYTES) {
        let mut older = path.as_os_str().to_owned();
        older.push(".1");
        fs::rename(path, older)?;
    }
    private_file::append(path)
}
