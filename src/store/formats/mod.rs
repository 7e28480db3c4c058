//! Rows as bytes, in today's format and in the released ones. `migrations/README.md` describes them.

mod cbor;
mod v1;
mod v2;
pub mod v3;

use std::io;

use crate::core::{Key, Row};

/// The first byte of every key and every value that this release writes to the tree.
pub const FORMAT: u8 = 3;
/// The first byte of a row, in a pack or in a backup.
pub const ROW_FORMAT: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecodeError {
    /// A later format, or a variant that a later release has added to this format.
    Newer(u8),
    Malformed,
}

pub fn encode_row(row: &Row) -> io::Result<Vec<u8>> {
    encode(row)
}

/// No key is a prefix of another.
fn encode_key(key: &Key) -> io::Result<Vec<u8>> {
    encode(key)
}

fn encode(value: &impl minicbor::Encode<()>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![ROW_FORMAT];
    minicbor::encode(value, &mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

pub fn decode_row(value: &[u8]) -> Result<Row, DecodeError> {
    match value.split_first() {
        Some((&ROW_FORMAT, bytes)) => {
            let mut decoder = minicbor::Decoder::new(bytes);
            match decoder.decode() {
                Ok(row) if decoder.position() == bytes.len() => Ok(row),
                Err(error) if error.is_unknown_variant() => Err(DecodeError::Newer(ROW_FORMAT)),
                _ => Err(DecodeError::Malformed),
            }
        }
        Some((&format, _)) if format > ROW_FORMAT => Err(DecodeError::Newer(format)),
        _ => Err(DecodeError::Malformed),
    }
}

/// The rows of a backup, or of a store in an older format. Those of format 1 come last, since upgrading one of them can
/// take a look at the others.
pub fn decode_all(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Vec<Row>, DecodeError> {
    let (mut rows, mut old) = (Vec::new(), Vec::new());
    for value in values {
        match value.as_ref() {
            [1, bytes @ ..] => old.push(v1::decode(bytes).ok_or(DecodeError::Malformed)?),
            value => rows.push(decode_row(value)?),
        }
    }
    rows.extend(v1::upgrade(old).ok_or(DecodeError::Malformed)?);
    Ok(rows)
}
