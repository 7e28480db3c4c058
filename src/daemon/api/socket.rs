//! The control socket: one line of JSON each way, for the owner alone.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustix::process::geteuid;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use super::Answer;
use super::wire::{Request, Status};
use crate::config::{Config, Paths};
use crate::daemon::Daemon;
use crate::util::file_id::FileId;

/// `sun_path` has 104 bytes on macOS.
const MAX_PATH_BYTES: usize = 100;
const MAX_REQUEST_BYTES: u64 = 4 << 20;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// It makes a write for each block.
const UNDO_TIMEOUT: Duration = Duration::from_secs(3600);
/// A little more than a status waits for the bridge.
const OTHER_DAEMON_TIMEOUT: Duration = Duration::from_secs(3);
const ACCEPT_RETRY: Duration = Duration::from_secs(1);

/// The request may have been carried out, or may be yet.
#[derive(Debug, thiserror::Error)]
#[error("the daemon did not answer on {0}")]
pub struct NoAnswer(PathBuf);

/// Leads to the socket of the daemon that runs on this config file, whatever that file says by now.
pub fn socket_link(config_file: &Path, paths: &Paths) -> PathBuf {
    let file = std::path::absolute(config_file).unwrap_or_else(|_| config_file.into());
    paths
        .config_dir
        .join(format!(".agent-dispatch-{:016x}.link", xxh3_64(file.as_os_str().as_encoded_bytes())))
}

pub fn path(config: &Config) -> PathBuf {
    let beside_store = config.own_path("agent-dispatch.sock");
    match beside_store.as_os_str().as_encoded_bytes() {
        name if name.len() <= MAX_PATH_BYTES => beside_store,
        name => format!("/tmp/km-agent-dispatch-{}-{:016x}.sock", geteuid().as_raw(), xxh3_64(name)).into(),
    }
}

pub struct Socket {
    listener: UnixListener,
    id: FileId,
    path: PathBuf,
    link: PathBuf,
}

impl Socket {
    /// The caller has the store's lock, so a socket that is there is a dead daemon's.
    pub fn bind(config: &Config, link: PathBuf) -> anyhow::Result<Self> {
        let path = path(config);
        let (listener, id) = listen(&path)?;
        let socket = Self { listener, id, path, link };
        socket.write_link();
        Ok(socket)
    }

    /// Puts back the socket and its link, if they have been deleted. The caller still has the store's lock.
    pub fn keep(&mut self) -> anyhow::Result<()> {
        if !self.id.is_at(&self.path) {
            (self.listener, self.id) = listen(&self.path)?;
        }
        if !self.link.exists() {
            self.write_link();
        }
        Ok(())
    }

    pub fn files(&self) -> [PathBuf; 2] {
        [self.path.clone(), self.link.clone()]
    }

    /// Without the link, commands still find the socket through a valid config.
    fn write_link(&self) {
        let _ = fs::remove_file(&self.link);
        let _ = std::os::unix::fs::symlink(&self.path, &self.link);
    }

    pub(in crate::daemon) async fn serve(&self, daemon: &Arc<Daemon>) {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => _ = tokio::spawn(respond(daemon.clone(), stream)),
                Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Either may be another daemon's by now.
        if self.id.is_at(&self.path) {
            if self.id.is_at(&self.link) {
                let _ = fs::remove_file(&self.link);
            }
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn listen(path: &Path) -> anyhow::Result<(UnixListener, FileId)> {
    let _ = fs::remove_file(path);
    let bind = || -> io::Result<_> {
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok((listener, FileId::at(path)?))
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

async fn respond(daemon: Arc<Daemon>, mut stream: UnixStream) -> io::Result<()> {
    // The socket had a wider mode for a moment after it was bound.
    if ![geteuid().as_raw(), 0].contains(&stream.peer_cred()?.uid()) {
        return Ok(());
    }
    let mut line = Vec::new();
    timeout(
        ANSWER_TIMEOUT,
        BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_until(b'\n', &mut line),
    )
    .await??;
    let answer = match serde_json::from_slice(&line) {
        Ok(request) => timeout(time_for(&request), daemon.answer(request)).await?,
        Err(_) => {
            Err("the running daemon is another release, and does not know this request; restart it".into())
        }
    };
    timeout(ANSWER_TIMEOUT, stream.write_all(&serde_json::to_vec(&answer)?)).await?
}

fn time_for(request: &Request) -> Duration {
    if matches!(request, Request::Undo { .. }) { UNDO_TIMEOUT } else { ANSWER_TIMEOUT }
}

/// Of any daemon that answers there in time. One that is frozen must not hold up another's start.
pub fn status_at(path: &Path) -> Option<Status> {
    serde_json::from_value(ask_within(path, &Request::Status, OTHER_DAEMON_TIMEOUT).ok()??.ok()?).ok()
}

/// `None` if no daemon is listening.
pub fn ask(path: &Path, request: &Request) -> anyhow::Result<Option<Answer<Value>>> {
    ask_within(path, request, time_for(request))
}

fn ask_within(path: &Path, request: &Request, timeout: Duration) -> anyhow::Result<Option<Answer<Value>>> {
    let is_ours = |file: fs::Metadata| {
        file.file_type().is_socket() && (file.uid() == geteuid().as_raw() || geteuid().is_root())
    };
    if !fs::symlink_metadata(path).is_ok_and(is_ours) {
        return Ok(None);
    }
    let exchange = || -> io::Result<Answer<Value>> {
        let mut stream = std::os::unix::net::UnixStream::connect(path)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.write_all(format!("{}\n", serde_json::to_string(request)?).as_bytes())?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer)?;
        Ok(serde_json::from_slice(&answer)?)
    };
    match exchange() {
        Err(cause) if matches!(cause.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound) => Ok(None),
        answer => answer.map(Some).with_context(|| NoAnswer(path.into())),
    }
}
