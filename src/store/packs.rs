//! A sorted map, kept in the tree as compressed packs of neighbouring entries.
//!
//! Every start reads the whole tree to check it, and sled's time and memory for that go by the number of its entries. A
//! pack holds some 20 of ours. Its key in the tree is the greatest that it may hold, so a lookup is one step forward.

use std::collections::BTreeMap;
use std::io;

use lz4_flex::block;
use minicbor::Decoder;

use super::entries::{self, Head};
use super::formats::FORMAT;

/// Before compression. A larger pack is split.
const MAX_PACK_BYTES: usize = 4096;
/// The last pack's bound, above every key.
const NO_BOUND: &[u8] = &[u8::MAX];

/// New values by key. `None` removes the entry.
pub type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub struct Pack {
    /// The greatest key that belongs here.
    pub bound: Vec<u8>,
    /// Keys and values in turn, in order, each a CBOR byte string.
    bytes: Vec<u8>,
    /// What it is in the tree.
    parts: Vec<(sled::IVec, sled::IVec)>,
}

impl Pack {
    /// The one that has `key`, or would get it.
    pub fn find(tree: &sled::Tree, key: &[u8]) -> sled::Result<Self> {
        let mut parts: Vec<(sled::IVec, sled::IVec)> = Vec::new();
        for entry in tree.range(tree_key(key)..vec![FORMAT + 1]) {
            let (key, part) = entry?;
            if entries::is_first_part(&key) && !parts.is_empty() {
                break;
            }
            parts.push((key, part));
        }
        let Some((first, _)) = parts.first() else {
            return Ok(Self { bound: NO_BOUND.into(), bytes: Vec::new(), parts });
        };
        entries::mark_used(tree, first)?;
        let bound = entries::without_part_number(first).get(1..).unwrap_or_default().to_vec();
        let value = Vec::from_iter(parts.iter().map(|(_, part)| &part[..])).concat();
        let bytes = block::decompress_size_prepended(value.get(1..).unwrap_or_default());
        Ok(Self { bound, bytes: bytes.map_err(io::Error::other)?, parts })
    }

    pub fn all(tree: &sled::Tree) -> impl Iterator<Item = sled::Result<Self>> {
        std::iter::successors(Some(Self::find(tree, &[])), |pack| {
            pack.as_ref().ok().filter(|pack| !pack.is_last()).map(|pack| Self::find(tree, &pack.next_key()))
        })
    }

    pub fn is_last(&self) -> bool {
        self.bound == NO_BOUND
    }

    /// The least key from which `find` gives the next pack.
    pub fn next_key(&self) -> Vec<u8> {
        [&self.bound[..], &[u8::MAX]].concat()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut decoder = Decoder::new(&self.bytes);
        std::iter::from_fn(move || Some((decoder.bytes().ok()?, decoder.bytes().ok()?)))
    }
}

fn tree_key(key: &[u8]) -> Vec<u8> {
    [&[FORMAT], key].concat()
}

/// The batch that makes the changes. `head` is brought up to date with it.
pub fn rewrite(tree: &sled::Tree, changes: Changes, head: &mut Head) -> io::Result<sled::Batch> {
    let (mut batch, mut changes) = (sled::Batch::default(), changes.iter().peekable());
    while let Some((first, _)) = changes.peek() {
        let pack = Pack::find(tree, first)?;
        let (mut entries, mut is_changed) = (BTreeMap::from_iter(pack.entries()), false);
        while let Some((key, value)) = changes.next_if(|(key, _)| **key <= pack.bound) {
            let before = match value {
                Some(value) => entries.insert(key, value),
                None => entries.remove(&key[..]),
            };
            is_changed |= before != value.as_deref();
        }
        if !is_changed {
            continue;
        }
        for (key, part) in &pack.parts {
            head.remove(key, part);
            batch.remove(key);
        }
        for (bound, bytes) in split(&entries, &pack.bound)? {
            let value = [&[FORMAT][..], &block::compress_prepend_size(&bytes)].concat();
            for (key, part) in entries::parts(&tree_key(bound), &value) {
                head.add(&key, part);
                batch.insert(key, part);
            }
        }
    }
    Ok(batch)
}

/// Packs of about equal size, each with its bound. The last keeps `bound`, and without entries there is none.
fn split<'a>(entries: &BTreeMap<&'a [u8], &[u8]>, bound: &'a [u8]) -> io::Result<Vec<(&'a [u8], Vec<u8>)>> {
    let total: usize = entries.iter().map(|(key, value)| key.len() + value.len()).sum();
    let share = total / total.div_ceil(MAX_PACK_BYTES).max(1);
    let (mut packs, mut filled) = (Vec::<(&[u8], Vec<u8>)>::new(), 0);
    for (key, value) in entries {
        let size = key.len() + value.len();
        let open = packs.pop_if(|_| filled + size / 2 <= share);
        filled = if open.is_some() { filled + size } else { size };
        let mut encoder = minicbor::Encoder::new(open.map(|(_, bytes)| bytes).unwrap_or_default());
        encoder.bytes(key).and_then(|encoder| encoder.bytes(value)).map_err(io::Error::other)?;
        packs.push((key, encoder.into_writer()));
    }
    packs.last_mut().into_iter().for_each(|(last, _)| *last = bound);
    Ok(packs)
}
