//! A real etcd on loopback, from `PATH`.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, merged, vacant_port, wait_until};

pub struct Etcd {
    members: Vec<Member>,
    scheme: &'static str,
    flags: Vec<String>,
    dir: TempDir,
}

struct Member {
    port: u16,
    peer_url: String,
    process: Option<Process>,
}

impl Etcd {
    pub fn start(members: usize) -> Self {
        Self::start_with(members, "http", Vec::new())
    }

    pub fn start_with(count: usize, scheme: &'static str, flags: Vec<String>) -> Self {
        let member = || Member {
            port: vacant_port(),
            peer_url: format!("http://127.0.0.1:{}", vacant_port()),
            process: None,
        };
        let members = std::iter::repeat_with(member).take(count).collect();
        let mut etcd = Self { members, scheme, flags, dir: tempfile::tempdir().unwrap() };
        fs::create_dir(etcd.dir.path().join("logs")).unwrap();
        etcd.resume();
        etcd
    }

    /// Starts the members that are not running.
    pub fn resume(&mut self) {
        let cluster =
            Vec::from_iter((0..).zip(&self.members).map(|(n, member)| format!("m{n}={}", member.peer_url)));
        for n in (0..self.members.len()).filter(|&n| self.members[n].process.is_none()).collect::<Vec<_>>() {
            let (url, peer_url) = (self.url(n), &self.members[n].peer_url);
            let mut etcd = Command::new("etcd");
            etcd.args(["--name", &format!("m{n}"), "--initial-cluster", &cluster.join(",")])
                .args(&self.flags);
            etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
            etcd.args(["--listen-peer-urls", peer_url, "--initial-advertise-peer-urls", peer_url]);
            etcd.arg("--data-dir").arg(self.data_dir(n)).stdin(Stdio::null());
            self.members[n].process = Some(Process::spawn(&mut etcd, &self.dir.path().join("logs")));
        }
        wait_until("etcd", || {
            self.members.iter().all(|member| TcpStream::connect((Ipv4Addr::LOCALHOST, member.port)).is_ok())
        });
    }

    pub fn kill(&mut self, member: usize) {
        self.members[member].process = None;
    }

    pub fn data_dir(&self, member: usize) -> PathBuf {
        self.dir.path().join(format!("m{member}"))
    }

    pub fn url(&self, member: usize) -> String {
        format!("{}://127.0.0.1:{}", self.scheme, self.members[member].port)
    }

    /// The config's `fleet`, with these keys added.
    pub fn fleet(&self, name: &str, keys: Value) -> Value {
        let endpoints = Vec::from_iter((0..self.members.len()).map(|member| self.url(member)));
        merged(json!({"endpoints": endpoints, "name": name, "leaseMs": 3000}), keys)
    }

    /// What `etcdctl` prints, asking this member.
    #[track_caller]
    pub fn ctl(&self, member: usize, args: &[&str]) -> String {
        let mut etcdctl = Command::new("etcdctl");
        let output = etcdctl
            .args(["--endpoints", &self.url(member), "--command-timeout=20s"])
            .args(args)
            .output()
            .unwrap();
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn leader(&self) -> usize {
        let is_leader =
            |&member: &usize| self.ctl(member, &["endpoint", "status"]).split(", ").nth(4) == Some("true");
        super::wait_for("a leader", || (0..self.members.len()).find(is_leader))
    }
}
