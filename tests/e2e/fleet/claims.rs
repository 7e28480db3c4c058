//! Who runs a request, and what the others say of it.

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::harness::Script;

#[test]
#[ignore = "needs etcd"]
fn retry_takes_over_from_a_sleeper_whose_answer_is_delivered_too() {
    let etcd = Etcd::start(1);
    let [laptop, desktop] = laptop_and_desktop(&etcd, json!({}));
    laptop.agents.plan([Script::start().gate("go").answer("late")]);
    let request = add(&[&laptop], "[[claude]] a long job");
    laptop.agents.run(0);
    desktop.notes.receive(&request, &desktop.notes.page, "[[claude]] a long job");
    assert_eq!(desktop.wait_at_gate(&request, "elsewhere"), "laptop has claimed it, and is online");
    assert!(desktop.objection(&["retry", &request]).contains("is running on laptop"));

    laptop.daemon.signal(Signal::STOP);
    let status =
        desktop.status_when("it is away", |status| status["fleet"]["machines"][1]["online"] == false);
    let (away, reason) = (&status["fleet"]["machines"][1], desktop.wait_at_gate(&request, "elsewhere"));
    assert_eq!((&away["name"], &away["runs"]), (&json!("laptop"), &json!(1)));
    assert!(
        reason.contains(&format!("was last heard at {}", away["lastHeard"].as_str().unwrap())),
        "{reason}"
    );
    let page = desktop.order(&["status"]);
    assert!(page.contains("desktop: online, 0 runs") && page.contains("laptop: away, last heard "), "{page}");
    assert_eq!(desktop.notes.properties(&request), json!({}));

    desktop.order(&["retry", &request]);
    desktop.notes.reach(&request, "done");
    laptop.agents.open("go");
    laptop.daemon.signal(Signal::CONT);
    laptop.notes.reach(&request, "done");
    assert_eq!((laptop.notes.replies(&request), runs(&[&laptop, &desktop])), (vec!["late".into()], 2));
}

#[test]
#[ignore = "needs etcd"]
fn asking_again_runs_once_more() {
    let etcd = Etcd::start(1);
    let [laptop, desktop] = laptop_and_desktop(&etcd, json!({}));
    let both = [&laptop, &desktop];
    let request = add(&both, "[[claude]] again and again");
    for round in 1..=3 {
        answered_once(&both, &request);
        assert_eq!(runs(&both), round);
        let asked = json!({ "agent:asked-at": crate::harness::now_ms() });
        both.iter().for_each(|machine| machine.notes.replace_properties(&request, asked.clone()));
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_follow_up_resumes_at_home_and_starts_afresh_when_that_is_away() {
    let etcd = Etcd::start(1);
    let [mut laptop, desktop] = laptop_and_desktop(&etcd, json!({}));
    laptop.agents.plan([Script::start().answer("the first answer")]);
    let root = add(&[&laptop], "[[claude]] the first question");
    let done = laptop.notes.reach(&root, "done");
    desktop.notes.receive(&root, &desktop.notes.page, "[[claude]] the first question");
    desktop.notes.set(&root, done);
    let reply = laptop.notes.reply_blocks(&root).remove(0);
    desktop.notes.add_with(&root, "the first answer", reply["properties"].clone());

    let second = desktop.notes.add(&root, "[[claude]] the second question");
    assert!(desktop.wait_at_gate(&second, "elsewhere").contains("left to laptop"));
    laptop.notes.receive(&second, &root, "[[claude]] the second question");
    answered_once(&[&laptop, &desktop], &second);
    assert!(laptop.agents.run(1).resumed);

    laptop.daemon.kill();
    let third = desktop.notes.add(&root, "[[claude]] the third question");
    desktop.notes.reach(&third, "done");
    let run = desktop.agents.run(0);
    assert!(
        !run.resumed && run.prompt.contains("the first question") && run.prompt.contains("the first answer")
    );
}

#[test]
#[ignore = "needs etcd"]
fn a_pause_holds_every_machine_even_if_it_was_made_with_no_daemon() {
    let etcd = Etcd::start(1);
    let [mut laptop, desktop] = laptop_and_desktop(&etcd, json!({}));
    laptop.daemon.kill();
    assert!(laptop.order(&["pause", "--all"]).contains("the other machines go on as before"));
    laptop.daemon = laptop.start();
    desktop.status_when("the pause", |status| status["pauses"][0]["scope"] == "all");
    let request = add(&[&desktop], "[[claude]] later");
    assert_eq!(desktop.notes.reach(&request, "queued")["agent:activity"], "everything is paused");
    laptop.order(&["resume", "--all"]);
    desktop.notes.reach(&request, "done");
}

#[test]
#[ignore = "needs etcd"]
fn once_waits_for_its_claim() {
    let etcd = Etcd::start(1);
    let mut laptop = join(World::new(), etcd.fleet("laptop", json!({})), json!({}));
    laptop.daemon.kill();
    let request = add(&[&laptop], "[[claude]] now");
    laptop.order(&["--once"]);
    assert_eq!(laptop.notes.properties(&request)["agent:status"], "done");
    assert_eq!(etcd.ctl(0, &["get", "--prefix", "/km-agent-dispatch/state/runs/"]), "");
}
