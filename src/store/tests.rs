mod copies;

use std::collections::BTreeMap;
use std::fs;

use super::*;
use crate::core::*;

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/migrations/store-1.golden");

fn fact(name: &str, value: &str) -> Row {
    Row::Fact(Fact { name: name.into(), value: value.into() })
}

fn open(dir: &Path) -> Result<(Store, Vec<Row>), StoreError> {
    let mut rows = Vec::new();
    Ok((Lock::take(dir)?.open(&mut rows)?, rows))
}

fn store_with(dir: &Path, commits: usize) {
    let (mut store, _) = open(dir).unwrap();
    for n in 0..commits {
        store.commit([Write::Put(fact(&n.to_string(), &"value ".repeat(20)))]).unwrap();
    }
}

#[test]
fn rows_of_any_size_are_replaced_and_deleted_whole() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    let (mut store, _) = open(&dir).unwrap();
    let long = "日本".repeat(40_000);
    store.commit(["a", "ab", "b", "c"].map(|name| Write::Put(fact(name, &long)))).unwrap();
    let changes = [fact("a", "first"), fact("a", "short")].map(Write::Put);
    store.commit(changes.into_iter().chain([Write::Delete(Key::Fact("b".into()))])).unwrap();
    drop(store);
    assert_eq!(open(&dir).unwrap().1, [fact("a", "short"), fact("c", &long), fact("ab", &long)]);
}

#[test]
fn a_second_user_is_refused() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    let _first = open(&dir).unwrap();
    assert!(matches!(Lock::try_take(&dir), Err(StoreError::Locked(_))));
}

#[test]
fn an_interrupted_open_is_no_damage() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    fs::create_dir(&dir).unwrap();
    fs::write(dir.join("conf"), "segment_size").unwrap();
    store_with(&dir, 3);
    fs::write(dir.join("snap.FFFFFFFFFFFFFFFF.generating"), "").unwrap();
    assert_eq!(open(&dir).unwrap().1.len(), 3);
}

#[test]
fn damage_is_found_or_harmless() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut found = 0;
    for case in 0..30 {
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().join("db");
        store_with(&dir, 20);
        let mut bytes = fs::read(dir.join("db")).unwrap();
        let at = random.usize(..bytes.iter().rposition(|&byte| byte != 0).unwrap().min(6000));
        match case % 3 {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes.truncate(at),
            _ => bytes.iter_mut().skip(at).take(512).for_each(|byte| *byte = 0),
        }
        fs::write(dir.join("db"), bytes).unwrap();
        match open(&dir) {
            Ok((_, rows)) => assert_eq!(rows.len(), 20, "case {case} lost rows in silence"),
            Err(StoreError::Damaged { .. }) => found += 1,
            Err(error) => panic!("case {case}: {error}"),
        }
    }
    assert!(found >= 20, "only {found} cases did any damage");
}

#[test]
fn a_changed_row_under_a_current_sequence_is_damage() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    store_with(&dir, 2);
    let (store, _) = open(&dir).unwrap();
    store.tree.pop_max().unwrap();
    store.tree.flush().unwrap();
    drop(store);
    assert!(open(&dir).err().unwrap().to_string().contains("digest"));
}

#[test]
fn starting_over_keeps_the_old_folder_and_counts_only_once_committed() {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("db");
    store_with(&dir, 2);
    let (store, aside) = Lock::take(&dir).unwrap().start_over("damaged").unwrap();
    assert!(aside.unwrap().join("db").exists());
    drop(store);
    assert!(matches!(open(&dir), Err(StoreError::Damaged { .. })));

    let (mut store, _) = Lock::take(&dir).unwrap().start_over("again").unwrap();
    store.commit([Write::Put(fact("new", ""))]).unwrap();
    drop(store);
    assert_eq!(open(&dir).unwrap().1, [fact("new", "")]);
}

#[test]
fn a_newer_format_is_not_taken_for_damage() {
    assert_eq!(codec::decode(&[codec::FORMAT + 1, 0]), Err(codec::DecodeError::Newer(codec::FORMAT + 1)));
    let (_, value) = codec::encode(&Write::Put(fact("a", "b"))).unwrap();
    assert_eq!(codec::decode(&[value.unwrap(), vec![0]].concat()), Err(codec::DecodeError::Malformed));
}

/// Every kind of row, and every variant of every enum in one.
fn one_of_each() -> Vec<Row> {
    let run = |n| RunId::new(1_798_000_000_000, n);
    let (thread, watcher) = (TaskId::from("thread"), || "mentions".to_owned());
    let session = SessionId::parse("5472c156-32d0-4df9-b54f-b84086f3bcba").unwrap();
    let party = || Party { watcher: watcher(), peer: Some("bob".into()) };
    let address = || Address { thread: thread.clone(), source: "mailbox".into(), party: party() };
    let setback = || Some(Setback { failures: 2, retry_at: 38, cause: "why".into() });
    let now = Now { wall: 1, steady: 2, awake: 3 };
    let mut rows = vec![
        Row::Baseline(Baseline { watcher: watcher(), fingerprint: Some(4), since: 5, primed: true }),
        Row::Cursor(Cursor { watcher: watcher(), id: "seen".into() }),
        Row::BatchItem(BatchItem { batch: "batch".into(), position: 6, text: "{}".into() }),
        Row::Launch(Launch { at: 7, run: run(0), count: 1, peer: Some(party()) }),
        Row::Wakes(Wakes { thread: thread.clone(), count: 8, day_ends_at: 9 }),
        Row::Cooldown(Cooldown {
            runner: "claude".into(),
            cause: "limit".into(),
            until: 10,
            failures: 2,
            probe: Some(run(0)),
        }),
        Row::NoticeAttempt(NoticeAttempt { id: run(0), party: party(), at: 11 }),
        Row::Counter(Counter { name: "failures".into(), value: 2, expires_at: 12 }),
        fact("workspace", "w"),
        Row::SessionUsage(SessionUsage {
            runner: "claude".into(),
            session: session.clone(),
            total: Usage::default(),
            expires_at: 36,
        }),
        Row::Anchor(Anchor { system: SystemClocks { boot: Some("boot".into()), time: now }, now }),
        Row::Conversation(Box::new(Conversation {
            address: address(),
            is_known: true,
            session: Some(session.clone()),
            arrivals: (39, 40),
            setback: setback(),
            peer_pause: Some(PeerPause { id: run(5), is_paused: true }),
            expires_at: 41,
        })),
    ];
    rows.extend([Decision::Approved, Decision::Denied].into_iter().zip(6..).map(|(decision, n)| {
        let (text, decision) = ("may I?".into(), Some(decision));
        Row::Approval(Box::new(Approval { id: run(n), address: address(), text, lapses_at: 42, decision }))
    }));
    rows.extend([Scope::All, Scope::Watcher(watcher()), Scope::Thread(thread.clone())].map(|scope| {
        let address = Some(address());
        Row::Pause(Pause { scope, since: 13, address, after_wakes: Some(12), receipt: Some("note".into()) })
    }));

    let endings =
        [Ending::Done, Ending::Failed("why".into()), Ending::Withdrawn, Ending::Postponed("limit".into())];
    let states = {
        use State::*;
        [
            Waiting, Held, Riding, Claiming, Starting, Running, Stopping, Handing, Handed, Delivering,
            Parked, Marking, Closed,
        ]
    };
    rows.extend(states.into_iter().zip(endings.into_iter().cycle()).map(|(state, ending)| {
        let resumable =
            Session { executor: Executor::Codex, id: session.clone(), model: Some("model".into()) };
        let outcome = Outcome { ending, at: 14, text_in: Some(run(1)), session: Some(resumable) };
        let ask = Ask {
            order: 15,
            digest: 16,
            asked_at: Some(17),
            by_owner: true,
            hurried: false,
            quiet_at: 18,
            foreign_until: Some(19),
            runners: vec!["claude".into()],
            condition: Some((
                Condition { gate: "lane".into(), reason: "why".into(), after_runner: true },
                Some(37),
            )),
            attempts: 2,
            claims: vec![20],
            session: Some(session.clone()),
            forgotten: false,
            reply_run: Some(run(2)),
            shares_run: true,
            setback: setback(),
            adopted: true,
            announced: false,
            again: true,
            handed_until: 21,
        };
        Row::Task(Box::new(Task {
            id: TaskId(format!("{state:?}")),
            source: "backlinks".into(),
            watcher: watcher(),
            peer: Some("bob".into()),
            thread: thread.clone(),
            state,
            entered_at: 22,
            ask,
            run: Some(run(3)),
            runner: "claude".into(),
            outcome: Some(outcome.clone()),
            stamp: 23,
            previous: Some((24, outcome)),
        }))
    }));

    let outage = Outage { cause: "limit".into(), resets_at: Some(25) };
    let verdicts = {
        use Verdict::*;
        [Answered, Failed { cause: "why".into() }, Cancelled, Lost, SessionUnknown, Unavailable(outage)]
    };
    rows.extend(verdicts.into_iter().zip(10..).map(|(verdict, n)| {
        let usage = Usage {
            input_tokens: 26,
            cached_input_tokens: 27,
            output_tokens: 28,
            cost_micro_usd: Some(29),
            cumulative: true,
            overage: false,
        };
        Row::Run(Box::new(Run {
            id: run(n),
            task: "task".into(),
            thread: thread.clone(),
            watcher: watcher(),
            runner: "claude".into(),
            executor: Some([Executor::Claude, Executor::Exec][n as usize % 2]),
            model: Some("model".into()),
            subscription: true,
            attempt: 2,
            admitted_at: 30,
            woke_thread: false,
            ended: Some((
                31,
                Report { verdict, session: Some(session.clone()), worked: true, has_text: false, usage },
            )),
        }))
    }));

    let kinds = {
        use NoticeKind::*;
        [
            Paused,
            RunnerUnavailable,
            BudgetExhausted,
            Parked,
            Failing,
            NeedsYou,
            StoreDamaged,
            Overage,
            PeerPaused,
            Approval,
        ]
    };
    let notices =
        kinds.map(|kind| (Topic::Notice { kind, party: party(), thread: Some(thread.clone()) }, None));
    let messages = [
        ("paused", ThreadMessage::Paused { key: run(4), wakes: Some(12) }),
        ("resumed", ThreadMessage::Resumed { key: run(8), receipt: "note".into() }),
    ];
    let messages = messages
        .map(|(id, message)| (Topic::Message { thread: id.into() }, Some(("backlinks".into(), message))));
    rows.extend(notices.into_iter().chain(messages).map(|(topic, message)| {
        Row::Outbox(OutboxItem {
            topic,
            party: party(),
            message,
            count: 32,
            sending: 33,
            queued: true,
            attempts: 2,
            created_at: 34,
            next_attempt_at: 35,
            reached: vec!["log".into()],
        })
    }));
    rows
}

/// The file of a new format is written once, by a run that fails.
fn golden(path: &Path, written: &[u8]) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|_| {
        fs::write(path, written).unwrap();
        panic!("wrote {}; commit it", path.display())
    })
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect()
}

#[test]
fn the_golden_store_opens_whole_and_is_what_we_write() {
    let scratch = tempfile::tempdir().unwrap();
    let (mut store, _) = open(&scratch.path().join("new")).unwrap();
    store.commit(one_of_each().into_iter().map(Write::Put)).unwrap();
    let entries = store.tree.iter().map(Result::unwrap);
    let written: String = entries.map(|(key, value)| format!("{} {}\n", hex(&key), hex(&value))).collect();
    let golden = String::from_utf8(golden(Path::new(GOLDEN), written.as_bytes())).unwrap();
    assert_eq!(written, golden, "the format has changed: see migrations/README.md");

    let dir = scratch.path().join("golden");
    let (store, _) = open(&dir).unwrap();
    for (key, value) in golden.lines().map(|line| line.split_once(' ').unwrap()) {
        store.tree.insert(unhex(key), unhex(value)).unwrap();
    }
    store.tree.flush().unwrap();
    drop(store);
    let by_key = |rows: Vec<Row>| rows.into_iter().map(|row| (row.key(), row)).collect::<BTreeMap<_, _>>();
    assert_eq!(by_key(open(&dir).unwrap().1), by_key(one_of_each()));
}
