//! The rules for a mailbox watcher.

use super::error::{Key, Problem};
use super::values::{self, Places};
use super::{GraphAccess, Mailbox, Peer, Watcher, WatcherKind, raw};

const MAX_PEERS: usize = 32;
const MAX_HANDLE_CHARS: usize = 64;
const MAX_ORDERS_BYTES: usize = 100_000;

pub fn mailbox(raw: raw::Mailbox, places: &Places, at: &Key) -> Result<Mailbox, Problem> {
    handle(&raw.handle, &at.child("handle"))?;
    let (dir, list) = (places.path(&raw.dir, &at.child("dir"))?, at.child("peers"));
    list.require(
        (1..=MAX_PEERS).contains(&raw.peers.len()),
        format_args!("must list 1 to {MAX_PEERS} peers"),
    )?;
    let mut peers: Vec<Peer> = Vec::new();
    for (index, peer) in raw.peers.into_iter().enumerate() {
        let at = list.item(index);
        handle(&peer.handle, &at.child("handle"))?;
        let peer = Peer {
            dir: places.path(&peer.dir, &at.child("dir"))?,
            orders: orders(peer.orders, &at.child("orders"))?,
            handle: peer.handle,
        };
        // Handles name folders, and those of macOS ignore case.
        let differs = |other: &String| !other.eq_ignore_ascii_case(&peer.handle);
        let is_new = differs(&raw.handle) && peers.iter().all(|other| differs(&other.handle));
        at.child("handle").require(is_new, "is your own, or another peer's; each needs its own")?;
        let is_apart = peer.dir != dir && peers.iter().all(|other| other.dir != peer.dir);
        at.child("dir")
            .require(is_apart, "is your own, or another peer's; each writes in a folder of its own")?;
        peers.push(peer);
    }
    Ok(Mailbox {
        handle: raw.handle,
        dir,
        peers,
        orders: orders(raw.orders, &at.child("orders"))?,
        debounce_ms: raw.debounce_ms.millis(),
        interval_ms: raw.poll_interval_ms.millis(),
        graph: match raw.graph {
            raw::Graph::None => GraphAccess::None,
            raw::Graph::Read => GraphAccess::Read,
            raw::Graph::Write => GraphAccess::Write,
        },
    })
}

/// The rules that need the watcher's runners, and the watchers before it.
pub fn among(
    watcher: &Watcher,
    others: &[Watcher],
    at: &Key,
    warnings: &mut Vec<Problem>,
) -> Result<(), Problem> {
    let WatcherKind::Mailbox(mailbox) = &watcher.kind else { return Ok(()) };
    // Two watchers may share a handle, to give two peers different runners.
    for other in others {
        if let WatcherKind::Mailbox(theirs) = &other.kind
            && theirs.handle.eq_ignore_ascii_case(&mailbox.handle)
            && let Some(index) = (mailbox.peers.iter()).position(|peer| {
                theirs.peers.iter().any(|other| other.handle.eq_ignore_ascii_case(&peer.handle))
            })
        {
            let twice = format!("is a peer of `{}` too, so both would answer; keep one", other.name);
            return Err(at.child("peers").item(index).problem(twice));
        }
    }
    if watcher.runners.iter().any(|runner| runner.agent == "codex") {
        warnings.push(
            at.problem("its runner is codex, which can read your whole disk, and its answers go to a peer"),
        );
    }
    Ok(())
}

fn handle(text: &str, at: &Key) -> Result<(), Problem> {
    values::word(text, "_-", at)?;
    at.require(!text.starts_with(['-', '_']), "must start with a letter or a digit")?;
    at.require(
        text.len() <= MAX_HANDLE_CHARS,
        format_args!("is over the limit of {MAX_HANDLE_CHARS} characters"),
    )
}

fn orders(text: Option<String>, at: &Key) -> Result<Option<String>, Problem> {
    let fits = text.as_ref().is_none_or(|text| text.len() <= MAX_ORDERS_BYTES);
    at.require(fits, format_args!("is over the limit of {MAX_ORDERS_BYTES} bytes"))?;
    Ok(text.filter(|text| !text.trim().is_empty()))
}
