//! Without worktrees, runs that may write in one checkout take turns.

use std::os::unix::fs::symlink;

use rustix::process::Signal;

use super::*;
use crate::harness::merged;

fn writer(cwd: &Path, keys: Value) -> Value {
    merged(json!({"cwd": cwd, "allowedTools": ["Edit"]}), keys)
}

fn waits() -> Script {
    Script::start().gate("go").answer("Done.")
}

#[test]
fn only_another_writer_in_the_same_checkout_waits() {
    let world = World::new();
    let (site, other, link) = (world.repository("site"), world.repository("other"), world.path("link"));
    symlink(site.join("web"), &link).unwrap();
    let codex = json!({"executor": "codex", "sandbox": "workspace-write", "cwd": other});
    let cases = [
        (writer(&site, json!({})), true),
        (writer(&link, json!({})), true),
        (json!({"cwd": site, "askFor": ["Bash"]}), true),
        (json!({"cwd": site, "executor": "exec", "argv": ["echo", "Done."]}), true),
        (merged(codex.clone(), json!({"addDirs": [site], "worktree": true})), true),
        (codex, false),
        (json!({"cwd": site, "executor": "codex"}), false),
        (json!({"cwd": site, "allowedTools": ["Read", "Grep"]}), false),
        (writer(&site, json!({"shareFolder": true})), false),
        (writer(&site, json!({"worktree": true})), false),
    ];
    let watchers = cases.iter().enumerate().map(|(number, (runner, _))| {
        world.notes.graph.add_page(&format!("w{number}")).unwrap();
        mentions(json!({"name": format!("w{number}"), "target": format!("w{number}"), "runner": runner}))
    });
    world.configure(json!({"maxConcurrent": 8, "watchers": Vec::from_iter(watchers)}));
    world.agents.plan([waits()]);
    let mut daemon = world.start();
    let ask = |number| world.notes.add(&world.notes.page, &format!("[[w{number}]] go"));
    ask(0);
    world.agents.run(0);
    daemon.kill();
    let _daemon = world.start();

    let requests = Vec::from_iter((0..cases.len()).map(ask));
    for (request, (_, has_to_wait)) in requests.iter().zip(&cases) {
        if *has_to_wait {
            let reason = world.wait_at_gate(request, "folder-busy");
            assert_eq!(world.notes.reach(request, "queued")["agent:activity"], reason);
        } else {
            world.notes.reach(request, "done");
        }
    }
    world.agents.open("go");
    requests.iter().for_each(|request| _ = world.notes.reach(request, "done"));
}

#[test]
fn a_pool_goes_on_in_its_other_checkout() {
    let world = World::new();
    let folders = ["one", "two"].map(|name| world.repository(name));
    let runners = json!({"one": writer(&folders[0], json!({})), "two": writer(&folders[1], json!({}))});
    let watchers = [mentions(json!({"runners": ["one", "two"]}))];
    world.configure(json!({"maxConcurrent": 4, "runners": runners, "watchers": watchers}));
    world.agents.plan([waits(), waits()]);
    let _daemon = world.start();
    for (number, folder) in folders.iter().enumerate() {
        world.notes.mention("go");
        assert_eq!(world.agents.run(number).cwd, *folder);
    }
    world.wait_at_gate(&world.notes.mention("go"), "folder-busy");
}

#[test]
fn a_folder_is_shared_until_it_becomes_a_checkout() {
    let world = World::new();
    std::fs::create_dir(world.path("site")).unwrap();
    let watchers = [mentions(json!({"runner": writer(&world.path("site"), json!({}))}))];
    world.configure(json!({"maxConcurrent": 2, "watchers": watchers}));
    world.agents.plan([waits(), waits()]);
    let daemon = world.start();
    // In turn, since requests of the same millisecond may start in any order.
    for (number, text) in ["one", "two"].into_iter().enumerate() {
        world.notes.mention(text);
        world.agents.run(number);
    }
    let third = world.notes.mention("three");
    world.wait_at_gate(&third, "max-concurrent");
    world.repository("site");
    // Otherwise it looks again within a minute.
    daemon.signal(Signal::HUP);
    world.wait_at_gate(&third, "folder-busy");
}
