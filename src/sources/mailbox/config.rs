//! A mailbox watcher's keys in the config, and the folders that follow from them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agents;
use crate::config::values::{self, HOUR, MINUTE, Within};
use crate::config::{Checker, Config, Key, Problem, Runner, SourceSettings, Waits, Watcher};
use crate::core::Millis;
use crate::km::mcp::GraphAccess;

const MAX_PEERS: usize = 32;
const MAX_HANDLE_CHARS: usize = 64;
const MAX_ORDERS_BYTES: usize = 100_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    /// What your peers call you.
    handle: String,
    /// The folder that you write, and your peers read.
    dir: String,
    /// Whose folders are read.
    peers: Vec<PeerKeys>,
    /// What the agent may and may not do for any peer.
    orders: Option<String>,
    /// How long after a thread's last message its agent is woken; twice that after the first at most.
    #[serde(default)]
    debounce_ms: Within<0, HOUR, 30_000>,
    /// Time between reads of folders that announce no change.
    #[serde(default)]
    poll_interval_ms: Within<50, { 24 * HOUR }, MINUTE>,
    /// What a run may do with your notes.
    #[serde(default)]
    graph: GraphAccess,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Peer")]
struct PeerKeys {
    /// What the peer's own config has as `handle`.
    handle: String,
    /// The peer's folder, on this machine.
    dir: String,
    /// What the agent may and may not do for this peer.
    orders: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mailbox {
    pub handle: String,
    pub dir: PathBuf,
    /// Never empty.
    pub peers: Vec<Peer>,
    pub orders: Option<String>,
    pub debounce_ms: Millis,
    pub interval_ms: Millis,
    pub graph: GraphAccess,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub handle: String,
    pub dir: PathBuf,
    pub orders: Option<String>,
}

impl SourceSettings for Mailbox {
    const NAME: &str = "mailbox";
    const DESCRIPTION: &str = "A peer's messages, in folders that a sync tool carries, wake an agent.";
    const PLACEHOLDERS: &[&str] = &["messages", "subject", "peer", "handle", "watcherName"];
    const NEEDS_ANSWERS: bool = true;

    type Keys = Keys;

    fn check(keys: Keys, _: Waits, Checker { at, places, .. }: Checker) -> Result<Self, Problem> {
        handle(&keys.handle, &at.child("handle"))?;
        let (dir, list) = (places.path(&keys.dir, &at.child("dir"))?, at.child("peers"));
        list.require(
            (1..=MAX_PEERS).contains(&keys.peers.len()),
            format_args!("must list 1 to {MAX_PEERS} peers"),
        )?;
        let mut peers: Vec<Peer> = Vec::new();
        for (index, peer) in keys.peers.into_iter().enumerate() {
            let at = list.item(index);
            handle(&peer.handle, &at.child("handle"))?;
            let peer = Peer {
                dir: places.path(&peer.dir, &at.child("dir"))?,
                orders: orders(peer.orders, &at.child("orders"))?,
                handle: peer.handle,
            };
            // Handles name folders, and those of macOS ignore case.
            let differs = |other: &String| !other.eq_ignore_ascii_case(&peer.handle);
            let is_new = differs(&keys.handle) && peers.iter().all(|other| differs(&other.handle));
            at.child("handle").require(is_new, "is your own, or another peer's; each needs its own")?;
            let is_apart = peer.dir != dir && peers.iter().all(|other| other.dir != peer.dir);
            at.child("dir")
                .require(is_apart, "is your own, or another peer's; each writes in a folder of its own")?;
            peers.push(peer);
        }
        Ok(Self {
            handle: keys.handle,
            dir,
            peers,
            orders: orders(keys.orders, &at.child("orders"))?,
            debounce_ms: keys.debounce_ms.millis(),
            interval_ms: keys.poll_interval_ms.millis(),
            graph: keys.graph,
        })
    }

    fn check_among(
        watcher: &Watcher,
        earlier: &[Watcher],
        Checker { at, warnings, .. }: Checker,
    ) -> Result<(), Problem> {
        let Some(mailbox) = watcher.settings.get::<Self>() else { return Ok(()) };
        // Two watchers may share a handle, to give two peers different runners.
        for other in earlier {
            if let Some(theirs) = other.settings.get::<Self>()
                && theirs.handle.eq_ignore_ascii_case(&mailbox.handle)
                && let Some(index) = (mailbox.peers.iter()).position(|peer| {
                    theirs.peers.iter().any(|other| other.handle.eq_ignore_ascii_case(&peer.handle))
                })
            {
                let twice = format!("is a peer of `{}` too, so both would answer; keep one", other.name);
                return Err(at.child("peers").item(index).problem(twice));
            }
        }
        let reads_disk =
            |runner: &&Runner| agents::of(runner).cli.as_ref().is_some_and(|cli| cli.reads_whole_disk);
        if let Some(Runner { agent, .. }) = watcher.runners.iter().find(reads_disk) {
            let risk = format!(
                "its runner is {agent}, which can read your whole disk, and its answers go to a peer"
            );
            warnings.push(at.problem(risk));
        }
        Ok(())
    }

    fn needs_notes(&self) -> bool {
        self.graph != GraphAccess::None
    }
}

fn handle(text: &str, at: &Key) -> Result<(), Problem> {
    values::word(text, "_-", at)?;
    at.require(!text.starts_with(['-', '_']), "must start with a letter or a digit")?;
    at.at_most(text.len(), MAX_HANDLE_CHARS, "characters")
}

fn orders(text: Option<String>, at: &Key) -> Result<Option<String>, Problem> {
    at.at_most(text.as_ref().map_or(0, String::len), MAX_ORDERS_BYTES, "bytes")?;
    Ok(text.filter(|text| !text.trim().is_empty()))
}

fn mail_dir(config: &Config) -> PathBuf {
    config.own_path("agent-dispatch-mail")
}

/// By handle, so that renaming the watcher does not make old mail new.
pub fn mirror_dir(config: &Config, mailbox: &Mailbox, peer: &Peer) -> PathBuf {
    mail_dir(config).join(&mailbox.handle).join(&peer.handle)
}

/// No handle starts with `_`.
pub fn approvals_dir(config: &Config) -> PathBuf {
    mail_dir(config).join("_approvals")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::config::tests::{assert_refused, merged, read, top};

    fn post(keys: Value) -> Value {
        let peers = json!([{"handle": "bob", "dir": "bob"}]);
        merged(json!({"kind": "mailbox", "name": "p", "handle": "me", "dir": "me", "peers": peers}), keys)
    }

    fn mailbox(keys: Value) -> String {
        top(json!({"watchers": [post(keys)]}))
    }

    #[test]
    fn a_mailbox_has_no_notes_by_default_and_warns_of_codex() {
        let config = read(mailbox(json!({"runner": {"executor": "codex"}}))).unwrap();
        let mailbox: &Mailbox = config.watchers[0].settings.get().unwrap();
        assert_eq!((mailbox.graph, mailbox.debounce_ms), (GraphAccess::None, 30_000));
        assert!(config.warnings[0].contains("whole disk"));
    }

    #[test]
    fn a_bad_value_is_refused_by_name() {
        for (file, wanted) in [
            (mailbox(json!({"handle": "../me"})), "handle: may hold only"),
            (mailbox(json!({"handle": "_approvals"})), "handle: must start with a letter or a digit"),
            (mailbox(json!({"handle": "Bob"})), "peers[0].handle: is your own"),
            (mailbox(json!({"dir": "./bob/"})), "peers[0].dir: is your own"),
            (mailbox(json!({"peers": []})), "peers: must list 1 to 32"),
            (
                mailbox(json!({"peers": [{"handle": "bob", "dir": "b", "order": ""}]})),
                "did you mean `orders`?",
            ),
            (mailbox(json!({"graph": true})), "graph:"),
            (mailbox(json!({"delivery": "channel"})), "cannot be `channel` for a mailbox"),
            (top(json!({"watchers": [post(json!({})), post(json!({"name": "n"}))]})), "is a peer of `p` too"),
        ] {
            assert_refused(file, wanted);
        }
    }
}
