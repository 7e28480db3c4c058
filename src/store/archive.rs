//! A backup as bytes. `migrations/backup.md` describes the format.

use std::collections::BTreeMap;
use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::formats::{self, DecodeError};
use crate::core::{Row, RunId};

const FORMAT: u8 = 1;
const ROW: u8 = b'r';
const FILE: u8 = b'f';

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Archive {
    pub rows: Vec<Row>,
    /// The files of run folders, by name.
    pub folders: BTreeMap<RunId, BTreeMap<String, Vec<u8>>>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArchiveError {
    #[error("it is not a backup; name a file that `km-agent-dispatch backup` wrote")]
    Foreign,
    #[error("it is damaged or cut short; use another backup")]
    Damaged,
    #[error("it was written by a newer release (format {0}); upgrade km-agent-dispatch")]
    Newer(u8),
}

impl From<DecodeError> for ArchiveError {
    fn from(error: DecodeError) -> Self {
        match error {
            DecodeError::Newer(format) => Self::Newer(format),
            DecodeError::Malformed => Self::Damaged,
        }
    }
}

impl Archive {
    pub const MAGIC: &[u8] = b"km-agent-dispatch backup\n";

    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = [Self::MAGIC, &[FORMAT]].concat();
        let mut record = |kind: u8, fields: &[&[u8]]| {
            bytes.push(kind);
            for field in fields {
                bytes.extend((field.len() as u64).to_be_bytes());
                bytes.extend_from_slice(field);
            }
        };
        for row in &self.rows {
            record(ROW, &[&formats::encode_row(row)?]);
        }
        for (run, files) in &self.folders {
            for (name, content) in files {
                record(FILE, &[run.to_string().as_bytes(), name.as_bytes(), content]);
            }
        }
        bytes.extend(xxh3_64(&bytes).to_be_bytes());
        Ok(bytes)
    }

    pub fn check_head(head: &[u8]) -> Result<(), ArchiveError> {
        if head.starts_with(Self::MAGIC) { Ok(()) } else { Err(ArchiveError::Foreign) }
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ArchiveError> {
        Self::check_head(bytes)?;
        let checked = bytes.split_last_chunk().filter(|(body, sum)| xxh3_64(body).to_be_bytes() == **sum);
        let mut rest = match checked.and_then(|(body, _)| body.strip_prefix(Self::MAGIC)?.split_first()) {
            Some((&FORMAT, records)) => records,
            Some((&format, _)) if format > FORMAT => return Err(ArchiveError::Newer(format)),
            _ => return Err(ArchiveError::Damaged),
        };
        let (mut archive, mut rows) = (Self::default(), Vec::new());
        while let Some(&kind) = rest.split_off_first() {
            match kind {
                ROW => rows.push(field(&mut rest)?),
                FILE => {
                    let files = archive.folders.entry(parsed(&mut rest)?).or_default();
                    files.insert(parsed(&mut rest)?, field(&mut rest)?.to_vec());
                }
                _ => return Err(ArchiveError::Damaged),
            }
        }
        Ok(Self { rows: formats::decode_all(rows)?, ..archive })
    }
}

fn field<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], ArchiveError> {
    let split = rest.split_first_chunk().and_then(|(length, after)| {
        after.split_at_checked(usize::try_from(u64::from_be_bytes(*length)).ok()?)
    });
    let (field, after) = split.ok_or(ArchiveError::Damaged)?;
    *rest = after;
    Ok(field)
}

fn parsed<T: std::str::FromStr>(rest: &mut &[u8]) -> Result<T, ArchiveError> {
    str::from_utf8(field(rest)?).ok().and_then(|text| text.parse().ok()).ok_or(ArchiveError::Damaged)
}
