//! The file that every notice goes to: JSON lines, with one older file kept beside it.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::limits::MAX_NOTICE_LOG_BYTES;
use crate::util::mutex::Mutex;
use crate::util::private_file;
use crate::util::text::escaped;

/// Two rotations at once would replace the older file with a nearly empty file.
static WRITING: Mutex<()> = Mutex::new(());

pub fn append(path: &Path, line: &Value) -> Result<()> {
    let _turn = WRITING.lock();
    write(path, &escaped(&format!("{line}\n"))).with_context(|| format!("cannot write {}", path.display()))
}

fn write(path: &Path, line: &str) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|file| file.len() >= MAX_NOTICE_LOG_BYTES) {
        fs::rename(path, path.with_extension("log.1"))?;
    }
    let mut file = private_file::append(path)?;
    file.write_all(line.as_bytes())?;
    private_file::sync(&file)
}
