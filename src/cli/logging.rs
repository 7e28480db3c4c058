//! The daemon's log, on standard error.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::{AutoStream, ColorChoice};
use tracing::Level;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{DefaultFields, FormatFields, Writer};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::limits::MAX_LOG_BYTES;
use crate::util::private_file;
use crate::util::text::escaped;

static IS_JSON: AtomicBool = AtomicBool::new(false);
/// Where the log was at the start, if it is a file.
static LOG_PATH: OnceLock<Option<PathBuf>> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) {
    IS_JSON.store(format == Format::Json, Ordering::Relaxed);
    // A daemon that fails at each start logs nothing but its last words, which go straight to the file.
    drop(capped_stderr());
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let given = std::env::var("RUST_LOG").ok().filter(|given| !given.is_empty()).map(|given| given.parse());
    let (filter, mistake) = match given {
        Some(Ok(filter)) => (filter, None),
        given => (ours, given.and_then(Result::err)),
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| LogLine)
        .with_target(false)
        .log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(filter);
    let has_colour = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
    match format {
        Format::Text => registry.with(lines.with_ansi(has_colour).fmt_fields(EscapedFields)).init(),
        Format::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
    if let Some(mistake) = mistake {
        tracing::warn!("RUST_LOG is ignored: {mistake}");
    }
}

/// Whatever else goes to standard error must then be JSON too.
pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// The message and values of a line of text. They stay on their line, so that none can pass for another entry.
struct EscapedFields;

impl<'w> FormatFields<'w> for EscapedFields {
    fn format_fields<R: RecordFields>(&self, mut line: Writer<'w>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        line.write_str(&escaped(&text).replace('\n', r"\n"))
    }
}

/// Is given a whole line at a time. A line of text has our colours, and so was escaped before they were added.
struct LogLine;

impl Write for LogLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let json = is_json().then(|| escaped(&String::from_utf8_lossy(line)));
        capped_stderr().write_all(json.as_ref().map_or(line, String::as_bytes)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// launchd appends to one file for ever.
fn capped_stderr() -> io::StderrLock<'static> {
    let stderr = io::stderr().lock();
    // A log that cannot be cut is still worth writing to.
    let _ = stderr.as_fd().try_clone_to_owned().and_then(|log| cap(put_back(log.into())?));
    stderr
}

/// Gives standard error a new file if its own has been deleted.
#[expect(unsafe_code, reason = "the standard library cannot replace standard error")]
fn put_back(log: File) -> io::Result<File> {
    let path = LOG_PATH.get_or_init(|| path_of(&log).ok().filter(|path| path.is_file()));
    let is_deleted = log.metadata()?.nlink() == 0;
    let Some(path) = path.as_ref().filter(|_| is_deleted) else { return Ok(log) };
    path.parent().map_or(Ok(()), private_file::create_dir_again)?;
    let log = private_file::append(path)?;
    // SAFETY: both are open, and standard error stays open throughout.
    unsafe { libc::dup2(log.as_raw_fd(), libc::STDERR_FILENO) };
    Ok(log)
}

/// Moves a full log's text to `NAME.1`. The file itself stays, since whoever started us holds it open.
fn cap(mut log: File) -> io::Result<()> {
    let metadata = log.metadata()?;
    if !metadata.is_file() || metadata.len() < MAX_LOG_BYTES {
        return Ok(());
    }
    let kept = path_of(&log).and_then(|path| {
        let mut older = path.clone().into_os_string();
        older.push(".1");
        fs::copy(path, &older).map(|_| PathBuf::from(older))
    });
    log.set_len(0)?;
    log.rewind()?;
    let message = match kept {
        Ok(older) => format!("the log was full; its earlier lines are in {}", older.display()),
        Err(cause) => format!("the log was full, and its earlier lines could not be kept: {cause}"),
    };
    if is_json() {
        writeln!(log, "{}", serde_json::json!({"level": "WARN", "message": message}))
    } else {
        writeln!(log, "{message}")
    }
}

#[cfg(target_os = "macos")]
fn path_of(file: &File) -> io::Result<PathBuf> {
    use std::os::unix::ffi::OsStringExt;
    Ok(std::ffi::OsString::from_vec(rustix::fs::getpath(file)?.into_bytes()).into())
}

#[cfg(not(target_os = "macos"))]
fn path_of(file: &File) -> io::Result<PathBuf> {
    use std::os::fd::AsRawFd;
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}
