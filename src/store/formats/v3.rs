//! Format 3: the key of each row and of its index entries. The rows themselves are laid out as in format 2.
//!
//! Keys sort so that every `Scan` is one range of them, and no key is a prefix of another.

use std::io;
use std::ops::Range;

use super::{encode_key, encode_row};
use crate::core::{Date, Key, Row, RunId, Scan, Steady, TaskId};

/// The first byte of a key. The cold rows have the capital letters, and the indexes the small ones.
const HOT: u8 = b'*';
const ITEM: u8 = b'B';
const CURSOR: u8 = b'C';
const RUN: u8 = b'R';
const SESSION_USAGE: u8 = b'S';
const TASK: u8 = b'T';
const WAKES: u8 = b'W';
const BY_DATE: u8 = b'd';
const FAILED: u8 = b'f';
const OF_PEERS: u8 = b'p';
const BY_TASK: u8 = b'r';
const BY_THREAD: u8 = b't';
/// Ends a text. UTF-8 never holds it.
const END: u8 = 0xFF;

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// Where the rows of a scan are.
pub struct Plan {
    pub keys: Range<Vec<u8>>,
    /// In an index: how many of a key's bytes come before the key of its row.
    pub index_bytes: Option<usize>,
}

fn text(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[END]].concat()
}

fn tagged(tag: u8, id: &TaskId) -> Vec<u8> {
    [&[tag][..], &text(id.as_str())].concat()
}

/// Newest first.
fn run_key(run: RunId) -> Vec<u8> {
    [&[RUN][..], &(!run.to_bits()).to_be_bytes()].concat()
}

/// Latest first.
fn by_date(date: Date, at: Steady) -> Vec<u8> {
    let table = match date {
        Date::TaskClosed => TASK,
        Date::RunAdmitted => RUN,
        Date::UsageExpires => SESSION_USAGE,
        Date::WakesExpire => WAKES,
    };
    [&[BY_DATE, table][..], &(at.0 ^ i64::MAX).to_be_bytes()].concat()
}

pub fn hot_key(key: &Key) -> io::Result<Vec<u8>> {
    Ok([&[HOT][..], &encode_key(key)?].concat())
}

pub fn hot_rows() -> Plan {
    Plan { keys: starting_with(vec![HOT]), index_bytes: None }
}

/// `None` for a kind of row that is never cold.
pub fn cold_key(key: &Key) -> Option<Vec<u8>> {
    Some(match key {
        Key::Task(id) => tagged(TASK, id),
        Key::Run(run) => run_key(*run),
        Key::Cursor(cursor) => [vec![CURSOR], text(&cursor.watcher), text(&cursor.id)].concat(),
        Key::BatchItem(batch, position) => [&tagged(ITEM, batch)[..], &position.to_be_bytes()].concat(),
        Key::SessionUsage(session) => [vec![SESSION_USAGE], text(session.as_str())].concat(),
        Key::Wakes(thread) => tagged(WAKES, thread),
        _ => return None,
    })
}

/// The row's own entry, and those that it has in the indexes, whose values are empty.
pub fn entries_of(row: &Row) -> io::Result<Vec<Entry>> {
    let Some(key) = cold_key(&row.key()).filter(|_| row.is_cold()) else {
        return Ok(vec![(hot_key(&row.key())?, encode_row(row)?)]);
    };
    let mut entries = Vec::from_iter(index_keys(row, &key).map(|index| (index, Vec::new())));
    entries.push((key, encode_row(row)?));
    Ok(entries)
}

/// Takes a cold row, and its own key.
pub fn index_keys(row: &Row, key: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let by_thread = |thread: &TaskId, task: &TaskId| (thread != task).then(|| tagged(BY_THREAD, thread));
    let indexes = match row {
        Row::Task(task) => vec![
            task.has_failed().then(|| vec![FAILED]),
            task.peer.as_ref().map(|_| vec![OF_PEERS]),
            by_thread(&task.thread, &task.id),
        ],
        Row::Run(run) => vec![Some(tagged(BY_TASK, &run.task)), by_thread(&run.thread, &run.task)],
        _ => Vec::new(),
    };
    let indexes = indexes.into_iter().flatten().chain(row.date().map(|(date, at)| by_date(date, at)));
    indexes.map(move |index| [&index, key].concat())
}

pub fn plan(scan: &Scan) -> Plan {
    let rows = |keys| Plan { keys, index_bytes: None };
    let index = |index: Vec<u8>, table: u8| Plan {
        index_bytes: Some(index.len()),
        keys: starting_with([index, vec![table]].concat()),
    };
    match scan {
        Scan::All => rows(vec![b'A']..vec![b'Z']),
        Scan::Tasks(prefix) => rows(starting_with([&[TASK], prefix.as_bytes()].concat())),
        Scan::Runs(runs) => rows(run_key(*runs.end())..starting_with(run_key(*runs.start())).end),
        Scan::ItemsOf(batch) => rows(starting_with(tagged(ITEM, batch))),
        Scan::Cursors(None) => rows(starting_with(vec![CURSOR])),
        Scan::Cursors(Some(watcher)) => rows(starting_with([vec![CURSOR], text(watcher)].concat())),
        Scan::FailedTasks => index(vec![FAILED], TASK),
        Scan::TasksOfPeers => index(vec![OF_PEERS], TASK),
        Scan::FollowUpsIn(thread) => index(tagged(BY_THREAD, thread), TASK),
        Scan::RunsOf(task) => index(tagged(BY_TASK, task), RUN),
        Scan::RunsOfFollowUpsIn(thread) => index(tagged(BY_THREAD, thread), RUN),
        Scan::Dated(date, range) => {
            let after = |at| starting_with(by_date(*date, at)).end;
            Plan {
                keys: after(range.end)..after(range.start),
                index_bytes: Some(by_date(*date, range.end).len()),
            }
        }
    }
}

fn starting_with(prefix: Vec<u8>) -> Range<Vec<u8>> {
    let mut end = prefix.clone();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    end.last_mut().into_iter().for_each(|byte| *byte += 1);
    prefix..end
}
