//! The tree's entries: each value in parts, and the head. Every format keeps these, so that an older release can tell
//! a newer store from a damaged one.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub const HEAD_KEY: &[u8] = b"head";
/// sled keeps larger values in files that it neither syncs nor tidies.
const PART_BYTES: usize = 3584;
const PART_NUMBER_BYTES: usize = size_of::<u32>();
/// With this many, a page that is read through gets about one turn of its shard's queue. See [`mark_used`].
const USES_PER_READ: usize = 4;

pub fn parts<'a>(key: &'a [u8], value: &'a [u8]) -> impl Iterator<Item = (Vec<u8>, &'a [u8])> {
    (0_u32..)
        .zip(value.chunks(PART_BYTES))
        .map(move |(number, part)| ([key, &number.to_be_bytes()].concat(), part))
}

pub fn without_part_number(key: &[u8]) -> &[u8] {
    &key[..key.len().saturating_sub(PART_NUMBER_BYTES)]
}

pub fn is_first_part(key: &[u8]) -> bool {
    key.ends_with(&[0; PART_NUMBER_BYTES])
}

/// Lets sled evict the pages that have been read. Each of its cache's 256 shards evicts only after every 64th use, and
/// an iterator uses a page once. So whatever the cache's capacity, a plain scan leaves some 16,000 pages in memory.
pub fn mark_used(tree: &sled::Tree, key: &[u8]) -> sled::Result<()> {
    (0..USES_PER_READ).try_for_each(|_| tree.contains_key(key).map(drop))
}

/// The number of commits, and a digest of every entry but this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub sequence: u64,
    pub digest: u64,
}

impl Head {
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        self.digest = self.digest.wrapping_add(xxh3_64_with_seed(value, xxh3_64(key)));
    }

    pub fn remove(&mut self, key: &[u8], value: &[u8]) {
        self.digest = self.digest.wrapping_sub(xxh3_64_with_seed(value, xxh3_64(key)));
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [self.sequence.to_be_bytes(), self.digest.to_be_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (sequence, digest) = bytes.split_first_chunk()?;
        Some(Self {
            sequence: u64::from_be_bytes(*sequence),
            digest: u64::from_be_bytes(digest.try_into().ok()?),
        })
    }
}
