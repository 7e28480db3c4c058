//! Orders given by hand, to a daemon that runs and to one that does not.

use serde_json::json;

use crate::harness::{Process, Script, World, is_alive, mentions, wait_until};

/// Runs the test twice. The second time, the daemon is down during [`Stage::steer`].
fn either_way(test: impl Fn(&World, &mut Stage)) {
    for stops in [false, true] {
        let world = World::new();
        test(&world, &mut Stage { world: &world, daemon: None, stops });
    }
}

struct Stage<'a> {
    world: &'a World,
    daemon: Option<Process>,
    stops: bool,
}

impl Stage<'_> {
    fn start(&mut self) {
        self.daemon = Some(self.world.start());
    }

    #[track_caller]
    fn steer(&mut self, args: &[&str]) -> String {
        self.daemon.take_if(|_| self.stops);
        let said = self.world.order(args);
        if self.stops {
            self.start();
        }
        said
    }
}

#[test]
fn cancel_stops_a_run() {
    either_way(|world, stage| {
        world.agents.plan([Script::start().gate("never")]);
        stage.start();
        let request = world.notes.mention("take your time");
        let pid = world.agents.run(0).pid;
        stage.steer(&["cancel", &request[..8]]);
        let error = world.notes.reach(&request, "error")["agent:error"].to_string();
        assert!(error.contains("cancelled"), "{error}");
        wait_until("the run to end", || !is_alive(pid));
        assert_eq!(world.runs_after_a_sweep(), 1);
    });
}

#[test]
fn cancel_fails_a_waiting_request_and_retry_asks_again() {
    either_way(|world, stage| {
        let switch = world.write("DISPATCH-OFF", "");
        stage.start();
        let request = world.notes.mention("or maybe not");
        world.notes.reach(&request, "queued");
        stage.steer(&["cancel", &request]);
        world.notes.reach(&request, "error");
        std::fs::remove_file(switch).unwrap();
        assert_eq!(world.runs_after_a_sweep(), 0);
        assert!(world.objection(&["cancel", &request]).contains("finished already"));

        stage.steer(&["retry", &request]);
        world.notes.reach(&request, "done");
        assert_eq!(world.agents.count(), 2);
    });
}

#[test]
fn retry_gets_a_second_answer() {
    either_way(|world, stage| {
        stage.start();
        let request = world.notes.mention("again");
        world.wait_for_state(&request, "closed");
        stage.steer(&["retry", &request]);
        wait_until("the second answer", || world.notes.replies(&request) == ["answer 0", "answer 1"]);
        assert_eq!(world.runs_after_a_sweep(), 2);
    });
}

#[test]
fn retry_takes_up_a_mention_that_has_no_row_and_no_other_block() {
    either_way(|world, stage| {
        let (old, plain) =
            (world.notes.mention("from last year"), world.notes.add(&world.notes.page, "milk"));
        stage.start();
        assert!(world.objection(&["retry", &plain]).contains("no request"));
        assert_eq!(world.notes.properties(&plain), json!({}));
        stage.steer(&["retry", &old]);
        world.notes.reach(&old, "done");
        assert_eq!(world.runs_after_a_sweep(), 1);
    });
}

#[test]
fn each_kind_of_pause_holds_until_it_is_lifted() {
    for kind in ["thread", "watcher", "all"] {
        either_way(|world, stage| {
            stage.start();
            let thread = world.notes.mention("first");
            world.wait_for_state(&thread, "closed");
            let target: &[&str] = match kind {
                "thread" => &[&thread],
                "watcher" => &["--watcher", "mentions"],
                _ => &["--all"],
            };
            stage.steer(&[&["pause"], target].concat());
            let held = world.notes.add(&thread, "[[claude]] second");
            world.wait_for_state(&held, "held");
            world.wait_at_gate(&held, "paused");
            assert_eq!(world.agents.count(), 1);

            let said = stage.steer(&[&["resume"], target].concat());
            assert!(said.contains("released: 1"), "{said}");
            world.notes.reach(&held, "done");
            assert_eq!(world.agents.count(), 2);
        });
    }
}

#[test]
fn resume_names_the_wider_pause_that_still_holds() {
    let world = World::new();
    let _daemon = world.start();
    world.order(&["pause", "--all"]);
    let request = world.notes.mention("wait");
    world.wait_for_state(&request, "held");
    world.order(&["pause", &request]);
    assert!(world.order(&["resume", &request]).contains("`resume --all`"));
    assert!(world.objection(&["resume", &request]).contains("`resume --all`"));
    assert_eq!(world.agents.count(), 0);
}

#[test]
fn rebaseline_makes_history_of_what_is_unseen_and_keeps_open_tasks() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "notifyOnly": true }))] }));
    let mut daemon = world.start();
    let open = world.notes.mention("still wanted");
    world.notes.reach(&open, "queued");
    world.order(&["rebaseline", "mentions"]);
    daemon.kill();
    let imported = world.notes.mention("from an import");
    world.order(&["rebaseline", "mentions"]);

    world.configure(json!({}));
    let _daemon = world.start();
    world.notes.reach(&open, "done");
    assert_eq!(world.runs_after_a_sweep(), 1);
    assert_eq!(world.explanation(&imported)["gate"], "before-baseline");
}

#[test]
fn an_unknown_id_or_watcher_is_an_error_that_names_it() {
    let world = World::new();
    let check = || {
        for id in ["b09ee251-189a-4877-98d3-96a1b6be426b", "nonsense"] {
            for command in ["explain", "cancel", "retry", "pause", "resume"] {
                let complaint = world.objection(&[command, id]);
                assert!(complaint.contains(&format!("has the id {id}")), "{command}: {complaint}");
            }
        }
        for command in [&["rebaseline"][..], &["pause", "--watcher"], &["resume", "--watcher"]] {
            let complaint = world.objection(&[command, &["mentoins"]].concat());
            assert!(complaint.contains("mentoins; there are: mentions"), "{command:?}: {complaint}");
        }
    };
    check();
    let _daemon = world.start();
    check();
}

#[test]
fn a_retry_that_would_come_to_nothing_is_refused_with_the_reason() {
    let world = World::new();
    let _daemon = world.start();
    let id = world.notes.mention("go on");
    world.wait_for_state(&id, "closed");
    world.notes.retype(&id, "only a note now");
    assert!(world.objection(&["retry", &id]).contains("no longer asks for an agent"));
    world.notes.delete(&id);
    assert!(world.objection(&["retry", &id]).contains("its block is deleted"));
}
