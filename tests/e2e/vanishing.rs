//! What is deleted under a live daemon comes back, and what is replaced leaves one daemon.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::damage::STORE;
use crate::harness::{Process, Script, World, is_alive, wait_until};
use crate::kills::supervisor_of;

const COPY_THE_CONFIG_FOLDER: &str = "mkdir copy && tar -cf - --exclude '*.sock' -C km . | tar -xf - -C copy";

fn shell(world: &World, script: &str) {
    assert!(Command::new("sh").args(["-c", script]).current_dir(world.path("")).status().unwrap().success());
}

/// Lets the task's run, which waits at the gate `go`, end without a daemon, and deletes its folder.
pub fn lose_the_finished_run(world: &World, daemon: &mut Process, task: &str) {
    let folder = world.run_folder(task);
    daemon.kill();
    world.agents.open("go");
    wait_until("the run's end", || folder.join("exit.json").exists());
    fs::remove_dir_all(folder).unwrap();
}

fn pid_in(file: &Path) -> Option<i32> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

#[test]
fn the_socket_the_pid_file_and_the_locks_come_back() {
    let world = World::new();
    let daemon = world.start();
    let names = || {
        let names = fs::read_dir(world.path("km")).unwrap().map(|entry| entry.unwrap().file_name());
        let names = names.map(|name| name.into_string().unwrap());
        Vec::from_iter(
            names.filter(|name| [".sock", ".link", ".pid", ".lock"].iter().any(|end| name.ends_with(end))),
        )
    };
    assert_eq!(names().len(), 5);
    names().iter().for_each(|name| fs::remove_file(world.path("km").join(name)).unwrap());
    wait_until("all to be back", || names().len() == 5);
    world.order(&["pause", "--all"]);
    assert_eq!(pid_in(&world.path("km/agent-dispatch.pid")), Some(daemon.pid().as_raw_pid()));
    assert!(world.objection(&["--once"]).contains("already running"));
}

#[test]
fn a_store_that_is_deleted_under_the_daemon_is_written_again() {
    let world = World::new();
    let mut daemon = world.start();
    let answered = world.notes.mention("before");
    world.wait_for_state(&answered, "closed");
    fs::rename(world.path(STORE), world.path("bin")).unwrap();
    fs::remove_dir_all(world.path("bin")).unwrap();
    daemon.wait_for_log("has been written again");
    world.order(&["pause", "--all"]);
    daemon.kill();

    assert!(!world.start().stderr().contains("damaged"));
    world.wait_for_state(&answered, "closed");
    assert_eq!(world.inspect()["pauses"].as_array().unwrap().len(), 1);
}

#[test]
fn the_daemons_folders_and_its_log_come_back() {
    let world = World::new();
    let daemon = world.start();
    shell(&world, "mv km/runs km/heartbeats logs/000.stderr tmp && rm -r tmp/*");
    world.notes.reach(&world.notes.mention("after"), "done");
    wait_until("a heartbeat", || world.path("km/heartbeats").exists());
    assert!(daemon.stderr().contains("starts (attempt 1)"));
}

#[test]
fn a_live_runs_folder_comes_back_with_its_answer_even_without_a_daemon() {
    let world = World::new();
    world.agents.plan([Script::start().gate("go").answer("kept")]);
    let mut daemon = world.start();
    let request = world.notes.mention("question");
    world.agents.run(0);
    daemon.kill();
    shell(&world, "mv km/runs bin && rm -r bin");
    let _daemon = world.start();
    world.agents.open("go");
    world.notes.reach(&request, "done");
    assert_eq!((world.notes.replies(&request), world.agents.count()), (vec!["kept".into()], 1));
}

#[test]
fn a_run_whose_folder_cannot_come_back_can_be_cancelled() {
    let world = World::new();
    world.agents.plan([Script::start().gate("never")]);
    let _daemon = world.start();
    let request = world.notes.mention("question");
    let (agent, folder) = (world.agents.run(0).pid, world.run_folder(&request));
    // No folder can be made through a link to nowhere.
    wait_until("the link to take its place", || {
        let _ = fs::remove_dir_all(&folder);
        std::os::unix::fs::symlink("/no/such/folder", &folder).is_ok()
    });
    world.order(&["cancel", &request]);
    assert_eq!(world.notes.reach(&request, "error")["agent:error"], "cancelled");
    assert!(!is_alive(agent));
    fs::remove_file(folder).unwrap();
}

#[test]
fn a_run_whose_folder_is_gone_after_its_end_waits_for_a_retry() {
    let world = World::new();
    world.agents.plan([Script::start().gate("go").answer("lost")]);
    let mut daemon = world.start();
    let request = world.notes.mention("question");
    world.agents.run(0);
    lose_the_finished_run(&world, &mut daemon, &request);

    let _daemon = world.start();
    let error = world.notes.reach(&request, "error")["agent:error"].to_string();
    assert!(error.contains("folder was deleted; it may have answered"), "{error}");
    assert_eq!(world.agents.count(), 1);
    world.order(&["retry", &request]);
    world.notes.reach(&request, "done");
}

#[test]
fn a_config_folder_that_is_restored_from_a_copy_leaves_one_daemon() {
    let world = World::new();
    let mut old = world.start();
    // Held still, so that the copy is whole and the new daemon is up before the old one looks.
    old.signal(Signal::STOP);
    shell(&world, &format!("{COPY_THE_CONFIG_FOLDER} && mv km old && mv copy km"));
    let new = world.start();
    let request = world.notes.mention("once");
    old.signal(Signal::CONT);

    assert!(!old.wait().success());
    assert!(old.stderr().contains("was deleted or replaced") && !old.stderr().contains("starts"));
    assert_eq!(pid_in(&world.path("km/agent-dispatch.pid")), Some(new.pid().as_raw_pid()));
    assert!(world.path("km/agent-dispatch.sock").exists());
    world.notes.reach(&request, "done");
    assert_eq!(world.agents.count(), 1);
}

#[test]
fn a_daemon_whose_lock_has_gone_to_another_leaves() {
    let world = World::new();
    let mut old = world.start();
    old.signal(Signal::STOP);
    shell(&world, "rm km/agent-dispatch.lock km/agent-dispatch.pid");
    world.configure(json!({"statePath": world.path("tmp/state.json")}));
    let new = world.start();
    old.signal(Signal::CONT);

    assert!(!old.wait().success() && old.stderr().contains("this daemon leaves"));
    assert_eq!(pid_in(&world.path("km/agent-dispatch.pid")), Some(new.pid().as_raw_pid()));
}

#[test]
fn a_daemon_whose_config_folder_is_deleted_leaves() {
    let world = World::new();
    let mut daemon = world.start();
    fs::rename(world.path("km"), world.path("bin")).unwrap();
    assert!(!daemon.wait().success() && daemon.stderr().contains("was deleted or replaced"));
    assert!(!world.path(STORE).exists());
}

#[test]
fn the_soft_limit_of_open_files_is_raised() {
    let world = World::new();
    world.agents.install_script("limit", "ulimit -Sn");
    let runner = json!({"executor": "exec", "argv": [world.agents.program("limit")]});
    world.configure(json!({"watchers": [crate::harness::mentions(json!({"runner": runner}))]}));
    let mut daemon = world.spawn(&mut world.in_shell(&[], "ulimit -Sn 64 && ulimit -Hn 512 && exec \"$0\""));
    daemon.wait_for_log("watching: ");
    let request = world.notes.mention("how many?");
    world.notes.reach(&request, "done");
    assert_eq!(world.notes.replies(&request)[0].trim(), "512");
}

#[test]
fn a_live_run_that_an_old_copy_of_the_config_folder_lacks_is_delivered() {
    let world = World::new();
    world.agents.plan([Script::start().gate("go").answer("kept")]);
    world.start().kill();
    shell(&world, COPY_THE_CONFIG_FOLDER);
    let mut old = world.start();
    let request = world.notes.mention("question");
    world.agents.run(0);
    let supervisor = supervisor_of(&world.run_folder(&request));
    old.kill();
    // Held still, so that the folder comes back only after the start.
    kill_process(supervisor, Signal::STOP).unwrap();
    shell(&world, "mv km old && mv copy km");
    let _daemon = world.start();
    kill_process(supervisor, Signal::CONT).unwrap();
    world.agents.open("go");
    world.notes.reach(&request, "done");
    assert_eq!((world.notes.replies(&request), world.agents.count()), (vec!["kept".into()], 1));
}

#[test]
fn a_query_does_not_run_again_for_the_rows_of_a_run_that_an_old_store_lacks() {
    let world = World::new();
    let sql = "SELECT id, content FROM blocks WHERE content LIKE 'bill-%'";
    world.configure(json!({"watchers": [{"kind": "query", "name": "bills", "sql": sql}]}));
    world.start().kill();
    shell(&world, COPY_THE_CONFIG_FOLDER);
    let mut daemon = world.start();
    world.notes.add(&world.notes.page, "bill-1");
    world.agents.run(0);
    daemon.kill();
    shell(&world, "mv km old && mv copy km && cp -R old/runs km");

    let _daemon = world.start();
    world.notes.add(&world.notes.page, "bill-2");
    let prompt = world.agents.run(1).prompt;
    assert!(prompt.contains("bill-2") && !prompt.contains("bill-1"), "{prompt}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_supervisors_standard_error_is_a_file_and_no_pipe_to_the_daemon() {
    let world = World::new();
    world.agents.plan([Script::start().gate("go").answer("done")]);
    let _daemon = world.start();
    let request = world.notes.mention("question");
    world.agents.run(0);
    let supervisor = supervisor_of(&world.run_folder(&request)).as_raw_pid();
    let stderr = fs::read_link(format!("/proc/{supervisor}/fd/2")).unwrap();
    assert!(stderr.ends_with("stderr.log"), "{stderr:?}");
    world.agents.open("go");
    world.notes.reach(&request, "done");
}
