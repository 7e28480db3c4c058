//! A mailbox watcher's folders.

use std::path::Path;

use rustix::fs::{Access, access};

use super::config::{Mailbox, Peer, mirror_dir};
use super::mail::Mirror;
use crate::config::Config;
use crate::util::check::Check;
use crate::util::privacy;

pub fn examine(name: &str, mailbox: &Mailbox, config: &Config) -> Vec<Check> {
    let peers = mailbox.peers.iter().map(|peer| peers_folder(name, mailbox, &peer.handle, &peer.dir));
    [own_folder(name, mailbox, config)].into_iter().chain(peers).collect()
}

fn own_folder(name: &str, mailbox: &Mailbox, config: &Config) -> Check {
    let dir = mailbox.dir.display();
    let is_new = |peer: &Peer| Mirror(mirror_dir(config, mailbox, peer)).is_first_use();
    if !mailbox.dir.exists() && mailbox.peers.iter().any(is_new) {
        return Check::skipped(name, format!("the daemon creates {dir} when it starts"));
    }
    match mailbox.dir.read_dir().and_then(|_| Ok(access(&mailbox.dir, Access::WRITE_OK)?)) {
        Ok(()) => Check::ok(name, format!("{} writes in {dir}", mailbox.handle)),
        Err(cause) => {
            let detail = format!("cannot write in {dir}: {}", privacy::explain(cause));
            Check::error(name, detail, "mount or create it, or fix `dir`")
        }
    }
}

fn peers_folder(name: &str, mailbox: &Mailbox, peer: &str, dir: &Path) -> Check {
    let (shown, handle) = (dir.display(), &mailbox.handle);
    match dir.read_dir() {
        Err(cause) => Check::error(
            name,
            format!("cannot read {peer}'s folder {shown}: {}", privacy::explain(cause)),
            "share or mount it, or fix its `dir`",
        ),
        Ok(_) if dir.join("to").join(handle).is_dir() => {
            Check::ok(name, format!("{peer} writes to {handle} in {shown}"))
        }
        Ok(_) => Check::warn(
            name,
            format!("{peer}'s folder {shown} has no to/{handle} yet"),
            &format!("if {peer} has written, check the sync, and that their config calls you {handle}"),
        ),
    }
}
