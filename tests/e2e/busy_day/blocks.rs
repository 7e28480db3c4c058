//! Blocks with fixed ids, so that lists keep their order and a snapshot can call each by its name.

use serde_json::json;

use crate::harness::World;

/// A block's place here gives its id, which the fixtures hold. Add new ones at the end.
pub const BLOCKS: [&str; 22] = [
    "answered",
    "follow-up",
    "failed",
    "coded",
    "limited",
    "invoice-old",
    "invoice-done",
    "invoice-new",
    "held",
    "handed",
    "parked",
    "riding",
    "running",
    "finished",
    "stopping",
    "delivering",
    "marking",
    "claiming",
    "handing",
    "starting",
    "unknown",
    "over-budget",
];

pub fn id(name: &str) -> String {
    let place = BLOCKS.iter().position(|known| *known == name).unwrap();
    format!("b1{place:02}0000-0000-4000-8000-000000000000")
}

pub fn add(world: &World, name: &str, parent: Option<&str>, content: &str) -> String {
    let parent = parent.map_or_else(|| world.notes.page.clone(), id);
    let command =
        json!({"type": "create-block", "parentId": parent, "content": content, "data": {"id": id(name)}});
    world.notes.graph.run(&command).unwrap();
    id(name)
}

pub fn ask(world: &World, name: &str, parent: Option<&str>, target: &str) -> String {
    add(world, name, parent, &format!("[[{target}]] the {name} request"))
}
