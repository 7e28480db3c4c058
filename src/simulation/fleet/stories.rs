//! One scenario each, with no random faults. A run takes a minute.

use super::*;

const LAPTOP: usize = 0;
const DESKTOP: usize = 1;
const SERVER: usize = 2;

fn started_with(change: impl Fn(&mut Policy)) -> World {
    let mut world = World::calm(0);
    world.nodes.iter_mut().for_each(|node| change(&mut node.policy));
    world.start();
    world
}

fn started() -> World {
    started_with(|_| {})
}

impl World {
    /// Only that machine has a tab for the next few seconds.
    fn leave_it_to(&mut self, n: usize) {
        (0..NAMES.len())
            .filter(|&other| other != n)
            .for_each(|other| self.nodes[other].tab_closed_until = self.time + 5 * SECOND);
    }

    /// A request whose run is under way on the laptop, and which every machine has seen.
    fn running_on_laptop(&mut self) -> TaskId {
        self.leave_it_to(LAPTOP);
        let id = self.mention(LAPTOP, None);
        self.pass(6 * SECOND);
        self.sweep_all();
        assert_eq!(self.runs_of(&id), [LAPTOP]);
        id
    }

    fn sweep_all(&mut self) {
        (0..NAMES.len()).for_each(|n| self.request_sweep(n));
        self.pass(2 * SECOND);
    }

    fn pass_until(&mut self, holds: impl Fn(&Self) -> bool) {
        (0..10_000).find(|_| holds(self) || (self.pass(1), false).1).expect("it comes about");
    }

    fn status(&self, id: &TaskId) -> Status {
        self.nodes[SERVER].replica.blocks[id].properties.status()
    }

    fn replies(&self, id: &TaskId) -> usize {
        self.nodes[SERVER].replica.blocks[id].replies.len()
    }

    fn notices(&self, wanted: NoticeKind) -> usize {
        self.ledger.notices.iter().filter(|(_, kind)| *kind == wanted).count()
    }

    #[track_caller]
    fn is_held(&self, n: usize, id: &TaskId, gate: Gate, words: &str) {
        let hold = self.hold(n, id).expect("it waits");
        assert!(hold.gate == gate && hold.reason.contains(words), "{hold:?}");
    }

    fn charges(&self) -> usize {
        self.etcd.keys().filter(|key| matches!(key, FleetKey::Charge(_))).count()
    }
}

#[test]
fn a_sleepers_claim_is_left_alone_and_announced_once() {
    let mut world = started();
    let id = world.running_on_laptop();
    world.is_held(DESKTOP, &id, Gate::Elsewhere, "laptop has claimed it, and is online");
    assert!(world.order(DESKTOP, Order::Retry(id.clone())).unwrap().contains("is running on laptop"));

    world.sleep(LAPTOP, world.time + 40 * DAY);
    world.pass(9 * MINUTE);
    world.is_held(
        DESKTOP,
        &id,
        Gate::Elsewhere,
        "laptop has claimed it, and was last heard at 2026-12-23T04:26:",
    );
    assert_eq!(world.notices(NoticeKind::Stranded), 0);
    world.pass(39 * DAY);
    assert_eq!((world.notices(NoticeKind::Stranded), world.runs_of(&id)), (1, vec![LAPTOP]));

    world.pass(2 * DAY);
    assert_eq!((world.status(&id), world.replies(&id)), (Status::Done, 1));
    assert_eq!(world.ledger.writers[&id], [LAPTOP].into());
}

#[test]
fn retry_takes_over_and_the_sleepers_answer_is_delivered_too() {
    let mut world = started();
    let id = world.running_on_laptop();
    world.sleep(LAPTOP, world.time + HOUR);
    world.pass(MINUTE);
    assert_eq!(world.order(DESKTOP, Order::Retry(id.clone())), None);
    world.settle();
    assert_eq!((world.runs_of(&id), world.replies(&id)), (vec![LAPTOP, DESKTOP], 2));
    world.check_that_everything_is_finished();
}

#[test]
fn a_claim_that_never_started_is_taken_over_and_refunded() {
    let mut world = started();
    world.leave_it_to(LAPTOP);
    let id = world.mention(DESKTOP, None);
    world.pass_until(|world| world.charges() == 1);
    world.sleep(LAPTOP, world.time + 30 * MINUTE);
    world.pass(10 * MINUTE);
    assert_eq!((world.status(&id), world.charges()), (Status::Done, 1));
    world.settle();
    assert!(matches!(world.runs_of(&id)[..], [DESKTOP | SERVER]));
    world.check_that_everything_is_finished();
}

#[test]
fn a_claim_whose_answer_is_lost_is_read_back() {
    let mut world = started();
    world.leave_it_to(LAPTOP);
    let id = world.mention(LAPTOP, None);
    let is_started = |world: &World| matches!(world.etcd.get(&FleetKey::Claim(id.clone())), Some(FleetValue::Claim(claim)) if claim.served.is_some());
    world.pass_until(is_started);
    world.partition(LAPTOP, world.time + 20 * MINUTE);
    world.pass(15 * MINUTE);
    world.is_held(LAPTOP, &id, Gate::NoFleet, "cannot be reached");
    assert_eq!((world.runs_of(&id), world.notices(NoticeKind::NoFleet)), (vec![], 1));
    world.pass(10 * MINUTE);
    assert_eq!((world.runs_of(&id), world.charges()), (vec![LAPTOP], 1));
}

#[test]
fn a_finished_claim_is_kept_for_thirty_days() {
    let mut world = started();
    world.nodes[SERVER].tab_closed_until = DAY;
    world.leave_it_to(LAPTOP);
    let id = world.mention(DESKTOP, None);
    // The request has reached the others, and its status does not.
    world.pass_until(|world| world.nodes[LAPTOP].replica.blocks.contains_key(&id));
    world.nodes[LAPTOP].replica.stalled_until = 29 * DAY;
    world.pass(28 * DAY);
    world.is_held(DESKTOP, &id, Gate::Elsewhere, "laptop has finished it");
    world.pass(3 * DAY);
    assert_eq!((world.runs_of(&id), world.etcd.get(&FleetKey::Claim(id.clone()))), (vec![LAPTOP], None));
}

#[test]
fn a_follow_up_goes_to_the_machine_with_the_session_while_that_is_there() {
    let mut world = started();
    let root = world.running_on_laptop();
    world.pass(5 * MINUTE);
    for _ in 0..4 {
        let follow_up = world.mention(DESKTOP, Some(root.clone()));
        world.pass(5 * MINUTE);
        assert_eq!(world.runs_of(&follow_up), [LAPTOP]);
    }
    world.sleep(LAPTOP, world.time + HOUR);
    let follow_up = world.mention(DESKTOP, Some(root));
    world.pass(LEASE + 5 * SECOND);
    let [n @ (DESKTOP | SERVER)] = world.runs_of(&follow_up)[..] else { panic!("it has not run") };
    let task = world.machine(n).rows().open_task(&follow_up).unwrap();
    assert!(task.ask.session.is_some() && task.resumed().is_none());
}

#[test]
fn a_thread_has_one_run_at_a_time_and_one_wake_budget() {
    let mut world = started_with(|policy| policy.watchers[0].wake_budget = 2);
    let root = world.running_on_laptop();
    world.nodes[LAPTOP].tab_closed_until = world.time + 30 * SECOND;
    let second = world.mention(DESKTOP, Some(root.clone()));
    world.pass(10 * SECOND);
    world.is_held(DESKTOP, &second, Gate::Elsewhere, "laptop is answering an earlier request");
    world.sleep(LAPTOP, world.time + HOUR);
    world.pass(5 * MINUTE);
    let third = world.mention(DESKTOP, Some(root.clone()));
    world.pass(5 * MINUTE);
    for n in [DESKTOP, SERVER] {
        world.is_held(n, &third, Gate::Paused, "after 2 runs");
    }
    assert_eq!(world.notices(NoticeKind::Paused), 1);
    assert_eq!(world.order(SERVER, Order::Resume(Scope::Thread(root))), None);
    world.pass(5 * MINUTE);
    assert_eq!(world.runs_of(&third).len(), 1);
}

#[test]
fn the_hour_and_the_days_cost_are_shared() {
    let mut world =
        started_with(|policy| (policy.runs_per_hour, policy.max_daily_cost_micro_usd) = (4, Some(8000)));
    let ids = Vec::from_iter((0..12).map(|n| world.mention(n % 3, None)));
    world.pass(59 * MINUTE);
    assert_eq!(world.ledger.payments.len(), 4);
    world.pass(5 * HOUR);
    assert_eq!(world.ledger.payments.len(), 8);
    let waiting = ids.iter().find(|id| world.runs_of(id).is_empty()).unwrap();
    (0..NAMES.len()).for_each(|n| world.is_held(n, waiting, Gate::DailyCost, "spent"));
    assert_eq!(world.status(waiting), Status::Queued);
}

#[test]
fn a_pause_that_is_made_or_lifted_without_etcd_reaches_the_others_later() {
    let mut world = started();
    let pauses = |world: &World| [LAPTOP, DESKTOP, SERVER].map(|n| world.machine(n).rows().pauses.len());
    for (n, order, meanwhile, after) in
        [(LAPTOP, Order::Pause(Scope::All), [1, 0, 0], 1), (DESKTOP, Order::Resume(Scope::All), [1, 0, 1], 0)]
    {
        world.partition(n, world.time + 2 * MINUTE);
        world.order(n, order);
        world.pass(MINUTE);
        assert_eq!(pauses(&world), meanwhile);
        world.pass(3 * MINUTE);
        assert_eq!(pauses(&world), [after; 3]);
    }
    world.order(LAPTOP, Order::Pause(Scope::All));
    world.order(LAPTOP, Order::Resume(Scope::All));
    world.pass(MINUTE);
    assert_eq!(pauses(&world), [0; 3]);
}

#[test]
fn an_outage_passes_the_request_to_a_machine_whose_runner_works() {
    let mut world = started();
    world.nodes[LAPTOP].outage_until = DAY;
    world.leave_it_to(LAPTOP);
    let id = world.mention(LAPTOP, None);
    world.pass(10 * MINUTE);
    assert!(matches!(world.runs_of(&id)[..], [DESKTOP | SERVER]) && world.charges() == 1);
}

#[test]
fn an_ending_without_a_run_gives_way_to_a_run_elsewhere() {
    let mut world = started_with(|policy| policy.max_concurrent = 1);
    world.order(DESKTOP, Order::Pause(Scope::All));
    world.leave_it_to(DESKTOP);
    let ids = [(); 3].map(|()| world.mention(DESKTOP, None));
    world.pass(5 * MINUTE);
    world.partition(DESKTOP, world.time + 10 * MINUTE);
    world.nodes[DESKTOP].replica.stalled_until = world.time + 20 * MINUTE;
    world.order(DESKTOP, Order::Cancel(ids[0].clone()));
    world.change(DESKTOP, &ids[1], |block| block.is_unlinked = true);
    world.change(DESKTOP, &ids[2], |block| block.is_unlinked = true);
    world.pass(SECOND);
    assert_eq!(world.order(DESKTOP, Order::Retry(ids[2].clone())), None);
    world.order(LAPTOP, Order::Resume(Scope::All));
    world.settle();
    for id in &ids {
        assert_eq!((world.status(id), world.replies(id)), (Status::Done, 1));
    }
    let superseded = listing::rows().into_iter().filter(|row| row.event == "Superseded");
    assert!(BTreeSet::from_iter(superseded).is_subset(&world.reached));
}

#[test]
fn a_typed_command_is_obeyed_by_the_machine_that_has_the_run() {
    let mut world = started();
    let id = world.running_on_laptop();
    for (verb, status) in [(Verb::Stop, Status::Error), (Verb::Retry, Status::Done)] {
        let command = world.type_command(DESKTOP, verb, &id);
        world.pass(5 * MINUTE);
        assert_eq!((world.status(&id), world.status(&command)), (status, Status::Done));
        assert_eq!(world.ledger.writers[&command], [LAPTOP].into());
    }
    assert_eq!(world.runs_of(&id), [LAPTOP; 2]);
}

#[test]
fn a_restored_etcd_holds_older_requests_until_the_owner_asks() {
    for is_emptied in [false, true] {
        let mut world = started();
        let snapshot = if is_emptied { Etcd::default() } else { world.etcd.clone() };
        let id = world.running_on_laptop();
        world.order(SERVER, Order::Pause(Scope::Watcher("rows".into())));
        world.pass(SECOND);
        world.sleep(LAPTOP, world.time + DAY);
        world.stop_etcd(world.time + MINUTE);
        world.etcd = snapshot;
        world.pass(2 * HOUR);
        world.is_held(DESKTOP, &id, Gate::FleetRestored, "restored or emptied");
        assert!(world.notices(NoticeKind::FleetRestored) == 1 && world.runs_of(&id) == [LAPTOP]);
        assert_eq!(world.ledger.writers[&id], [LAPTOP].into());
        assert!(world.etcd.get(&FleetKey::Pause(Scope::Watcher("rows".into()))).is_some());

        let new = world.mention(DESKTOP, None);
        world.order(DESKTOP, Order::Retry(id.clone()));
        world.pass(5 * MINUTE);
        assert_eq!((world.runs_of(&id), world.runs_of(&new).len()), (vec![LAPTOP, DESKTOP], 1));
    }
}

#[test]
fn a_machine_that_loses_its_tab_gives_back_what_it_has_reserved() {
    let mut world = started();
    world.leave_it_to(LAPTOP);
    let id = world.mention(DESKTOP, None);
    world.pass_until(|world| world.charges() == 1);
    world.nodes[LAPTOP].tab_closed_until = DAY;
    world.crash(LAPTOP);
    world.start_daemon(LAPTOP);
    world.pass(10 * MINUTE);
    assert!(matches!(world.runs_of(&id)[..], [DESKTOP | SERVER]));
}

#[test]
fn retry_is_refused_while_the_claim_cannot_be_read() {
    let mut world = started();
    let id = world.running_on_laptop();
    world.partition(DESKTOP, world.time + HOUR);
    world.pass(10 * SECOND);
    assert!(world.order(DESKTOP, Order::Retry(id)).unwrap().contains("cannot be checked now"));
}

#[test]
fn rows_that_a_sleeper_has_missed_run_once_through_a_rename_or_a_loss_of_claims() {
    for is_emptied in [false, true] {
        let mut world = started();
        world.sleep(LAPTOP, world.time + DAY);
        let row = world.add_row(DESKTOP);
        world.pass(HOUR);
        if is_emptied {
            world.stop_etcd(world.time + MINUTE);
            world.etcd = Etcd::default();
        } else {
            world.crash(LAPTOP);
            world.nodes[LAPTOP].policy.watchers[1].name = "renamed".into();
        }
        world.pass(DAY + 2 * HOUR);
        let new = world.add_row(LAPTOP);
        world.pass(HOUR);
        assert_eq!([&row, &new].map(|id| world.runs_of(id).len()), [1, 1]);
        assert_eq!(world.machine(LAPTOP).rows().open_tasks().count(), usize::from(is_emptied));
    }
}

#[test]
fn a_time_that_no_machine_can_run_still_gets_its_block() {
    let mut world = started_with(|policy| policy.watchers[2].notify_only = true);
    let id = world.time_comes();
    world.pass(MINUTE);
    assert_eq!((world.status(&id), world.notices(NoticeKind::NeedsYou)), (Status::Queued, 1));
}

#[test]
fn a_watcher_stays_with_its_owner_through_a_loss_of_keys_and_a_new_name() {
    let mut world = started_with(|policy| policy.watchers[1].is_exclusive = true);
    let owners = |world: &World| {
        Vec::from_iter((0..NAMES.len()).filter(|&n| world.machine(n).watchers_not_ours().is_empty()))
    };
    let [owner] = owners(&world)[..] else { panic!("it has no one owner") };
    world.sleep(owner, world.time + HOUR);
    world.stop_etcd(world.time + MINUTE);
    world.etcd = Etcd::default();
    world.pass(2 * HOUR);
    assert_eq!(owners(&world), [owner]);

    world.crash(owner);
    world.nodes[owner].policy.fleet.as_mut().unwrap().name = "renamed".into();
    world.pass(2 * HOUR);
    let key = FleetKey::Owner("rows".into());
    assert_eq!(world.etcd.get(&key), Some(&FleetValue::Owner(Owner { machine: "renamed".into() })));
    assert_eq!((owners(&world), world.notices(NoticeKind::FleetRestored)), (vec![owner], 1));
}

#[test]
fn a_value_that_cannot_be_read_is_not_taken_for_absent() {
    let mut world = started();
    world.order(LAPTOP, Order::Pause(Scope::All));
    let id = world.mention(LAPTOP, None);
    world.pass(MINUTE);
    let mut spoil = |key: FleetKey| {
        world.etcd.write(vec![(key, Some(FleetValue::Unreadable))], world.time);
        world.pass(10 * MINUTE);
        world.hold(DESKTOP, &id).unwrap().reason
    };
    assert_eq!(spoil(FleetKey::Pause(Scope::All)), "everything is paused");
    assert!(spoil(FleetKey::Claim(id.clone())).starts_with("its claim in etcd cannot be read"));
    assert!(spoil(FleetKey::Epoch).starts_with("the key state/epoch in etcd cannot be read"));
}

#[test]
fn stop_takes_over_from_a_machine_that_is_away_and_undo_waits_for_it() {
    let mut world = started();
    let id = world.running_on_laptop();
    world.sleep(LAPTOP, world.time + HOUR);
    world.pass(MINUTE);
    let undo = world.type_command(DESKTOP, Verb::Undo, &id);
    world.pass(MINUTE);
    let waiting =
        |world: &World| Vec::from_iter(world.machine(SERVER).unready_items().map(|(_, hold)| hold.reason));
    assert_eq!(waiting(&world), ["it is left to laptop"]);
    world.change(DESKTOP, &undo, |block| block.properties.set("status", "error"));
    world.change(DESKTOP, &id, |block| block.properties.set("cancel", 1));
    world.pass(10 * SECOND);
    assert_eq!((world.status(&id), world.replies(&id), waiting(&world).len()), (Status::Error, 1, 0));
}

#[test]
fn a_machine_that_has_lost_its_store_keeps_its_cost_and_leaves_its_threads_to_the_others() {
    let mut world = started();
    let root = world.running_on_laptop();
    world.pass(5 * MINUTE);
    world.crash(LAPTOP);
    world.nodes[LAPTOP].disk.clear();
    world.start_daemon(LAPTOP);
    world.feed(LAPTOP, Input::Damaged);
    let follow_up = world.mention(LAPTOP, Some(root));
    world.pass(3 * MINUTE);
    assert!(matches!(world.runs_of(&follow_up)[..], [DESKTOP | SERVER]));
    assert_eq!(world.machine(SERVER).cost_today(world.now(SERVER).steady).unwrap().0, 2000);
}

#[test]
fn cancelling_one_request_of_a_batch_does_not_give_back_the_run_of_the_others() {
    for (seed, delay) in (0..10).flat_map(|seed| (0..100).step_by(2).map(move |delay| (seed, delay))) {
        let mut world = World::calm(seed);
        world.start();
        world.order(LAPTOP, Order::Pause(Scope::All));
        let root = world.mention(LAPTOP, None);
        let follow_up = world.mention(LAPTOP, Some(root.clone()));
        world.pass(MINUTE);
        world.leave_it_to(LAPTOP);
        world.sweep_all();
        world.order(LAPTOP, Order::Resume(Scope::All));
        world.pass(delay);
        world.order(LAPTOP, Order::Cancel(root));
        world.pass(10 * SECOND);
        assert_eq!(
            (world.runs_of(&follow_up).len(), world.charges()),
            (1, 1),
            "seed {seed}, after {delay} ms"
        );
    }
}

#[test]
fn a_cleared_status_that_syncs_after_a_later_answer_is_no_third_ask() {
    let mut world = started();
    let id = world.running_on_laptop();
    world.pass(5 * MINUTE);
    world.nodes[LAPTOP].replica.stalled_until = DAY;
    world.change(LAPTOP, &id, |block| block.properties.set("status", ""));
    world.record_ask(&id);
    let cleared_at = world.nodes[LAPTOP].replica.blocks[&id].edited_at;
    world.pass(5 * MINUTE);
    world.sleep(LAPTOP, DAY);
    world.pass(MINUTE);
    world.ask_agent(DESKTOP, &id);
    world.pass(5 * MINUTE);
    assert_eq!(world.runs_of(&id).len(), 3);

    let n = world.runs_of(&id)[2];
    let block = world.nodes[n].replica.blocks.get_mut(&id).unwrap();
    block.properties.set("status", "");
    block.edited_at = cleared_at;
    world.pass(10 * MINUTE);
    world.is_held(n, &id, Gate::Elsewhere, "has finished it");
}

#[test]
fn a_stop_that_syncs_late_does_not_take_over_a_later_ask() {
    let mut world = started();
    let id = world.running_on_laptop();
    world.nodes[DESKTOP].replica.stalled_until = world.time + HOUR;
    world.pass(5 * MINUTE);
    world.ask_agent(LAPTOP, &id);
    world.pass(5 * SECOND);
    world.sleep(LAPTOP, world.time + DAY);
    world.pass(MINUTE);
    world.change(DESKTOP, &id, |block| block.properties.set("cancel", 1));
    world.pass(MINUTE);
    world.is_held(DESKTOP, &id, Gate::Elsewhere, "laptop has claimed it");
}

#[test]
fn an_ask_that_was_taken_over_is_not_new_when_it_syncs() {
    let mut world = started();
    let id = world.running_on_laptop();
    world.nodes[DESKTOP].replica.stalled_until = world.time + 30 * MINUTE;
    world.pass(5 * MINUTE);
    world.change(LAPTOP, &id, |block| block.text += 1);
    world.ask_agent(LAPTOP, &id);
    world.pass(5 * SECOND);
    world.sleep(LAPTOP, world.time + DAY);
    world.pass(MINUTE);
    world.nodes[DESKTOP].tab_closed_until = world.time + HOUR;
    assert_eq!(world.order(DESKTOP, Order::Cancel(id.clone())), None);
    world.pass(3 * HOUR);
    assert_eq!((world.runs_of(&id), world.status(&id)), (vec![LAPTOP; 2], Status::Error));
    assert!(world.machine(DESKTOP).rows().task(&id).unwrap().ask.asked_at.is_some());
}
