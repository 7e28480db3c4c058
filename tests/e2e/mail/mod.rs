//! Mailbox watchers. No sweep is routine here, so every delivery has been prompted by a file's event.

mod approvals;
mod commands;
mod folders;
mod loops;
mod wakes;
mod withheld;

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{World, merged, wait_for};

/// One of two people, whose folder `mail` the other reads.
struct Side {
    world: World,
    handle: &'static str,
    peer: &'static str,
    peers_dir: PathBuf,
}

impl Deref for Side {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// Alice and Bob, each with these keys on the watcher. Neither is paired with an app.
fn pair(keys: Value) -> (Side, Side) {
    let (alice, bob) = (World::new(), World::new());
    let (for_alice, for_bob) = (bob.path("mail"), alice.path("mail"));
    let sides = (
        Side { world: alice, handle: "alice", peer: "bob", peers_dir: for_alice },
        Side { world: bob, handle: "bob", peer: "alice", peers_dir: for_bob },
    );
    for side in [&sides.0, &sides.1] {
        fs::remove_file(side.path("km/agent-token.json")).unwrap();
        fs::create_dir(side.path("mail")).unwrap();
        side.watch(json!({}), keys.clone());
    }
    sides
}

impl Side {
    fn watch(&self, top: Value, keys: Value) {
        let watcher = json!({
            "kind": "mailbox", "name": "mail", "handle": self.handle, "dir": "~/mail",
            "peers": [{"handle": self.peer, "dir": self.peers_dir, "orders": "Discuss only the trip."}],
            "debounceMs": 0, "pollIntervalMs": 86_400_000,
        });
        self.configure(merged(json!({"watchers": [merged(watcher, keys)]}), top));
    }

    /// Gives the thread's own id, which is the same on both sides.
    #[track_caller]
    fn open(&self, text: &str) -> String {
        let id = self.order(&["mail", "send", self.peer, "--new", "The trip", text]);
        id.trim_end().rsplit('/').next().unwrap().to_owned()
    }

    #[track_caller]
    fn say(&self, thread: &str, intent: &str, text: &str) -> String {
        let sent = self.json(&["mail", "send", self.peer, "--thread", thread, "--intent", intent, text]);
        sent["message"].as_str().unwrap().to_owned()
    }

    /// Writes a message as another program would.
    fn plant(&self, thread: &str, id: &str, metadata: Value) {
        let folder = self.path(&format!("mail/to/{}/threads/{thread}/msg", self.peer));
        fs::create_dir_all(&folder).unwrap();
        let message =
            json!({"messageId": id, "contextId": thread, "parts": [{"text": id}], "metadata": metadata});
        fs::write(folder.join(format!("{id}.json")), message.to_string()).unwrap();
    }

    /// The files that this side has written in the thread, in order.
    fn sent(&self, thread: &str) -> Vec<Value> {
        let files = fs::read_dir(self.path(&format!("mail/to/{}/threads/{thread}/msg", self.peer)));
        let mut paths: Vec<_> = files.into_iter().flatten().map(|file| file.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        paths.sort();
        paths.iter().map(|path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap()).collect()
    }

    /// The texts of its answers, and the names of its pause notices.
    fn said(&self, thread: &str) -> Vec<String> {
        let by_agent = self.sent(thread).into_iter().filter(|message| message["role"] == "ROLE_AGENT");
        let gist = |message: Value| {
            message["metadata"]["notice"]
                .as_str()
                .or(message["parts"][0]["text"].as_str())
                .unwrap()
                .to_owned()
        };
        by_agent.map(gist).collect()
    }

    #[track_caller]
    fn wait_to_say(&self, thread: &str, gist: &str) {
        wait_for(gist, || self.said(thread).iter().any(|said| said == gist).then_some(()));
    }

    #[track_caller]
    fn wait_for_receipt(&self, id: &str) {
        let file = self.path(&format!("mail/to/{}/receipts.json", self.peer));
        wait_for("a receipt", || fs::read_to_string(&file).ok().filter(|receipts| receipts.contains(id)));
    }

    #[track_caller]
    fn wait_until_idle(&self) {
        wait_for("every task to close", || {
            let rows = self.inspect();
            let is_closed = rows["tasks"].as_array().unwrap().iter().all(|task| task["state"] == "closed");
            (is_closed && rows["outbox"] == json!([])).then_some(())
        });
    }

    /// Waits until there are at least `count`, and nothing more is queued.
    #[track_caller]
    fn notices(&self, count: usize) -> Vec<Value> {
        wait_for("notices", || {
            let is_sent = self.inspect()["outbox"] == json!([]);
            let log = fs::read_to_string(self.path("km/agent-dispatch-notices.log")).unwrap_or_default();
            let notices: Vec<Value> =
                log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
            (is_sent && notices.len() >= count).then_some(notices)
        })
    }

    #[track_caller]
    fn notice_kinds(&self, count: usize) -> Vec<String> {
        self.notices(count).iter().map(|notice| notice["kind"].as_str().unwrap().to_owned()).collect()
    }
}
