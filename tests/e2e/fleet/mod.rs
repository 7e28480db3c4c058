//! Machines in a fleet. Each has its own copy of the notes, and nothing syncs unless a test copies it.
//!
//! Those that need `etcd`, `etcdctl` and `openssl` run with `cargo test --test e2e fleet:: -- --ignored`.

mod access;
mod claims;
mod outages;
mod sources;

use serde_json::{Value, json};

use crate::harness::{Etcd, Process, World, merged, wait_until};

/// The daemon comes first, so that it is dropped first.
struct Machine {
    daemon: Process,
    world: World,
}

impl std::ops::Deref for Machine {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

fn join(world: World, fleet: Value, keys: Value) -> Machine {
    world.configure(merged(json!({ "fleet": fleet }), keys));
    let machine = Machine { daemon: world.start(), world };
    machine.status_when("it has joined", |status| status["fleet"]["machines"][0].is_object());
    machine
}

fn laptop_and_desktop(etcd: &Etcd, keys: Value) -> [Machine; 2] {
    ["laptop", "desktop"].map(|name| join(World::new(), etcd.fleet(name, json!({})), keys.clone()))
}

/// The same new block, in each of these copies of the notes.
fn add(machines: &[&Machine], content: &str) -> String {
    let id = uuid::Uuid::new_v4().to_string();
    machines.iter().for_each(|machine| machine.notes.receive(&id, &machine.notes.page, content));
    id
}

fn runs(machines: &[&Machine]) -> usize {
    machines.iter().map(|machine| machine.agents.count()).sum()
}

/// Waits until one machine has answered it, and the others have left it to that one.
#[track_caller]
fn answered_once(machines: &[&Machine], id: &str) {
    let is_done = |machine: &&&Machine| machine.notes.properties(id)["agent:status"] == "done";
    wait_until("an answer", || machines.iter().any(|machine| is_done(&machine)));
    let others = Vec::from_iter(machines.iter().filter(|machine| !is_done(machine)));
    assert_eq!(others.len(), machines.len() - 1);
    for other in others {
        wait_until("the others to know", || other.wait_at_gate(id, "elsewhere").contains("has finished it"));
    }
}

fn fleet_checks(world: &World) -> Vec<Value> {
    let checks = world.json(&["doctor"]).as_array().unwrap().clone();
    checks.into_iter().filter(|check| check["check"] == "fleet").collect()
}
