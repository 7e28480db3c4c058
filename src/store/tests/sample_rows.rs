//! The rows of the golden files.

use crate::core::*;

/// What format 1's golden files hold, once upgraded.
pub fn of_format_1() -> Vec<Row> {
    let run = |n| RunId::new(Wall(1_798_000_000_000), n);
    let (thread, watcher) = (TaskId::from("thread"), || "mentions".to_owned());
    let session = SessionId::parse("5472c156-32d0-4df9-b54f-b84086f3bcba").unwrap();
    let party = || Party { watcher: watcher(), peer: Some("bob".into()) };
    let address = || Address { thread: thread.clone(), source: "mailbox".into(), party: party() };
    let backoff = || Some(Backoff { failures: 2, retry_at: Steady(38), cause: "why".into() });
    let now = Now { wall: Wall(1), steady: Steady(2), awake: Awake(3) };
    let mut rows = vec![
        Row::Baseline(Baseline { watcher: watcher(), fingerprint: Some(4), since: Wall(5), primed: true }),
        Row::Cursor(Cursor { watcher: watcher(), id: "seen".into() }),
        Row::BatchItem(BatchItem { batch: "batch".into(), position: 6, text: "{}".into(), claim: None }),
        Row::Launch(Launch { at: Steady(7), run: run(0), count: 1, peer: Some(party()) }),
        Row::Wakes(Wakes { thread: thread.clone(), count: 8, day_ends_at: Steady(9) }),
        Row::Cooldown(Cooldown {
            runner: "claude".into(),
            cause: "limit".into(),
            until: Steady(10),
            failures: 2,
            probe: Some(run(0)),
            model: None,
            suspect: None,
        }),
        Row::NoticeAttempt(NoticeAttempt { id: run(0), party: party(), at: Steady(11) }),
        Row::Counter(Counter {
            name: CounterName::Failures(String::new()),
            value: 2,
            expires_at: Steady(12),
        }),
        Row::Fact(Fact::Workspace("w".into())),
        Row::SessionUsage(SessionUsage {
            runner: "claude".into(),
            session: session.clone(),
            total: Usage::default(),
            expires_at: Steady(36),
        }),
        Row::Anchor(Anchor { system: SystemClocks { boot: Some("boot".into()), time: now }, now }),
        Row::Conversation(Box::new(Conversation {
            address: address(),
            is_known: true,
            session: Some(session.clone()),
            arrivals: (Steady(39), Steady(40)),
            backoff: backoff(),
            peer_pause: Some(PeerPause { id: run(5), is_paused: true }),
            expires_at: Steady(41),
        })),
    ];
    rows.extend([Decision::Approved, Decision::Denied].into_iter().zip(6..).map(|(decision, n)| {
        let (text, decision) = ("may I?".into(), Some(decision));
        Row::Approval(Box::new(Approval {
            id: run(n),
            address: address(),
            text,
            lapses_at: Steady(42),
            decision,
            call: None,
        }))
    }));
    rows.extend([Scope::All, Scope::Watcher(watcher()), Scope::Thread(thread.clone())].map(|scope| {
        let address = Some(address());
        Row::Pause(Pause {
            scope,
            since: Wall(13),
            address,
            after_wakes: Some(12),
            receipt: Some("note".into()),
        })
    }));

    let endings =
        [Ending::Done, Ending::Failed("why".into()), Ending::Withdrawn, Ending::Postponed("limit".into())];
    let states = {
        use State::*;
        [
            Waiting, Held, Batched, Claiming, Starting, Running, Stopping, Handing, Handed, Delivering,
            Parked, Marking, Closed,
        ]
    };
    rows.extend(states.into_iter().zip(endings.into_iter().cycle()).map(|(state, ending)| {
        let resumable =
            Session { executor: Executor::new("codex"), id: session.clone(), model: Some("model".into()) };
        let outcome = Outcome { ending, at: Wall(14), text_in: Some(run(1)), session: Some(resumable) };
        let condition = Condition { gate: "lane".into(), reason: "why".into(), after_runner: true };
        let queued = Queued {
            claimed_elsewhere_until: Some(Steady(19)),
            condition: Some((condition, Some(Steady(37)))),
            is_announced: false,
        };
        let process = Process { run: run(3), is_adopted: true, is_asked_again: true };
        let delivery = Delivery { outcome: outcome.clone(), is_asked_again: true };
        let phase = match state {
            State::Waiting => Phase::Waiting(queued),
            State::Held => Phase::Held(queued),
            State::Batched => Phase::Batched { leader: "Delivering".into() },
            State::Claiming => Phase::Claiming(run(3)),
            State::Starting => Phase::Starting(process),
            State::Running => Phase::Running(process),
            State::Stopping => Phase::Stopping(process),
            State::Handing => Phase::Handing(run(3)),
            State::Handed => Phase::Handed { until: Awake(21) },
            State::Delivering => Phase::Delivering(delivery),
            State::Parked => Phase::Parked(delivery),
            State::Marking => Phase::Marking(delivery),
            State::Closed => Phase::Closed(outcome.clone()),
        };
        Row::Task(Box::new(Task {
            id: TaskId::from(format!("{state:?}").replace("Batched", "Riding")),
            source: "backlinks".into(),
            watcher: watcher(),
            peer: Some("bob".into()),
            thread: thread.clone(),
            ask: Ask {
                cancelled_at: None,
                command: None,
                authors: None,
                title: None,
                order: Wall(15),
                digest: 16,
                quiet_at: Steady(18),
                asked_at: Some(Wall(17)),
                priority: Priority::Explicit,
                shares_run: true,
                runners: vec!["claude".into()],
                session: Some(session.clone()),
            },
            attempts: Attempts {
                count: 2,
                claims: vec![Wall(20)],
                reply_key: Some(run(2)),
                session_is_lost: false,
                backoff: backoff(),
                cut_off: None,
            },
            last_run: (!state.holds_slot()).then(|| run(3)),
            current: CurrentPhase::from_store(phase, Steady(22)),
            runner: "claude".into(),
            stamp: Wall(23),
            previous: Some((Wall(24), outcome).into()),
            fleet: None,
        }))
    }));

    let outage = Outage { cause: "limit".into(), resets_at: Some(Wall(25)), model: None };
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
            executor: Some(Executor::new(["claude", "exec"][n as usize % 2])),
            model: Some("model".into()),
            subscription: true,
            attempt: 2,
            admitted_at: Steady(30),
            woke_thread: false,
            title: None,
            batched: None,
            undelivered: None,
            ended: Some((
                Wall(31),
                Report {
                    verdict,
                    session: Some(session.clone()),
                    worked: true,
                    has_text: false,
                    usage,
                    denied: None,
                },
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
            created_at: Steady(34),
            next_attempt_at: Steady(35),
            reached: vec!["log".into()],
        })
    }));
    rows
}

/// What format 2's first golden files hold.
pub fn of_format_2() -> Vec<Row> {
    let mut rows = of_format_1();
    let tasks = rows.iter_mut().filter_map(|row| if let Row::Task(task) = row { Some(task) } else { None });
    tasks
        .zip([Priority::Normal, Priority::Immediate])
        .for_each(|(task, priority)| task.ask.priority = priority);
    rows.extend(named_by_strings_in_format_1().into_iter().map(|(_, _, row)| row));
    rows
}

/// Every kind of row, every field, and every variant of every enum in one.
pub fn of_format_2_2() -> Vec<Row> {
    let mut rows = of_format_2_1();
    let Some(Row::Run(run)) = rows.iter().find(|row| matches!(row, Row::Run(_))).cloned() else { panic!() };
    rows.extend([Undelivered::TargetDeleted, Undelivered::Discarded].into_iter().zip(50..).map(
        |(why, n)| {
            let (id, batched) = (RunId::new(Wall(50), n), Some(vec!["earlier".into()]));
            Row::Run(Box::new(Run { id, batched, undelivered: Some(why), ..*run.clone() }))
        },
    ));
    rows
}

pub fn of_format_2_1() -> Vec<Row> {
    let mut rows = of_format_2();
    let mut added = Vec::new();
    for row in &rows {
        match row {
            Row::Cooldown(cooldown) => added.push(Row::Cooldown(Cooldown {
                model: Some("opus".into()),
                suspect: Some("task".into()),
                ..cooldown.clone()
            })),
            Row::Approval(approval) if approval.decision == Some(Decision::Denied) => {
                let call =
                    Some(Call { run: approval.id, task: "task".into(), is_waiting: true, is_shown: false });
                added.push(Row::Approval(Box::new(Approval {
                    id: RunId::new(Wall(44), 0),
                    call,
                    ..*approval.clone()
                })));
            }
            Row::Task(task) if task.state() == State::Waiting => {
                let attempts = Attempts { cut_off: task.ask.session.clone(), ..task.attempts.clone() };
                let ask =
                    Ask { cancelled_at: Some(Wall(36)), title: Some("plan".into()), ..task.ask.clone() };
                added.extend(Verb::ALL.map(|verb| {
                    let text = |digest| vec![ForeignText { user: "eve".into(), digest, is_root: true }];
                    let authors =
                        Some(Authors { refused: text(43), accepted: text(45), accepts_next: false });
                    let ask = Ask { command: Some(verb), authors, ..ask.clone() };
                    Row::Task(Box::new(Task { id: verb.name().into(), ask, ..*task.clone() }))
                }));
                added.push(Row::Task(Box::new(Task {
                    id: "cut off".into(),
                    ask,
                    attempts,
                    ..*task.clone()
                })));
            }
            Row::Outbox(item) if matches!(item.topic, Topic::Notice { kind: NoticeKind::Paused, .. }) => {
                added.extend(
                    [
                        NoticeKind::AccountChanged,
                        NoticeKind::MayHaveAnswered,
                        NoticeKind::NoTab,
                        NoticeKind::NotAllowed,
                    ]
                    .map(|kind| {
                        let topic = Topic::Notice { kind, party: item.party.clone(), thread: None };
                        Row::Outbox(OutboxItem { topic, ..item.clone() })
                    }),
                );
            }
            Row::Run(run) => {
                let Some((at, report)) = run.ended.as_ref().filter(|(_, r)| r.verdict == Verdict::Lost)
                else {
                    continue;
                };
                let verdicts = [
                    Verdict::Rejected { cause: "why".into() },
                    Verdict::Unexplained { cause: "why".into() },
                    Verdict::Unavailable(Outage { model: Some("Opus".into()), ..Outage::new("limit") }),
                    Verdict::Unrecorded { cause: "why".into() },
                ];
                added.extend(verdicts.into_iter().zip(40..).map(|(verdict, n)| {
                    let denied = Some(vec![Denial { tool: "Bash".into(), key: "allowedTools".into() }]);
                    let ended = Some((*at, Report { verdict, denied, ..report.clone() }));
                    Row::Run(Box::new(Run {
                        id: RunId::new(*at, n),
                        ended,
                        title: Some("plan".into()),
                        ..*run.clone()
                    }))
                }));
            }
            _ => {}
        }
    }
    rows.extend(added);
    rows.push(Row::Fact(Fact::Account { service: "https://example.com".into(), login: "me".into() }));
    rows.push(Row::Fact(Fact::Watcher(KnownWatcher {
        name: "mentions".into(),
        identity: u64::MAX,
        former_names: vec!["claude".into()],
    })));
    rows.push(Row::Checkpoint(Checkpoint {
        watcher: "mentions".into(),
        id: "note".into(),
        source: "schedule".into(),
        state: "{}".into(),
        tasks: vec!["task".into()],
    }));
    rows
}

/// Each with its name and value in format 1.
pub fn named_by_strings_in_format_1() -> Vec<(&'static str, &'static str, Row)> {
    let expires_at = Steady(9);
    let counter = |name| Row::Counter(Counter { name, value: 7, expires_at });
    let resumed = |scope| Row::Resumption(Resumption { scope, at: Wall(7), expires_at });
    let imported = |from| Row::Fact(Fact::Imported(from, Wall(7)));
    vec![
        ("failures:a: b", "7", counter(CounterName::Failures("a: b".into()))),
        ("daily-cost", "7", counter(CounterName::DailyCost)),
        ("daily-cost-reached", "7", counter(CounterName::DailyCostNotice)),
        ("budget-exhausted", "7", counter(CounterName::HourlyBudgetNotice)),
        ("overage:claude", "7", counter(CounterName::OverageNotice { runner: "claude".into() })),
        ("resumed", "7", resumed(Scope::All)),
        ("resumed watcher:mentions", "7", resumed(Scope::Watcher("mentions".into()))),
        ("resumed thread:mail:bob", "7", resumed(Scope::Thread("mail:bob".into()))),
        ("state-file-imported", "7", imported(Predecessor::TypeScriptDaemon)),
        ("claude-tasks-imported", "7", imported(Predecessor::ClaudeTasks)),
        ("halted by board", "why", Row::Fact(Fact::Halted { source: "board".into(), reason: "why".into() })),
        ("issues of a/b", "url", Row::Fact(Fact::LinkPrefix { group: "a/b".into(), url: "url".into() })),
    ]
}

/// With all that a fleet adds.
pub fn of_format_3_1() -> Vec<Row> {
    let (mut rows, run) = (of_format_3(), RunId::new(Wall(60), 61));
    let mut added = Vec::new();
    for row in &mut rows {
        match row {
            Row::BatchItem(item) => item.claim = Some("row-00ff".into()),
            Row::Task(task) if task.state() == State::Waiting => {
                *task.fleet_mut() = FleetState {
                    ended: Some(EndedAsk { stamp: Wall(62), asked_at: Some(Wall(63)) }),
                    claimed: Some(Wall(64)),
                    unstarted: Some(run),
                    needs_claim: true,
                    is_closed_elsewhere: false,
                    is_wanted_here: true,
                    announced: Some(Wall(65)),
                }
            }
            Row::Outbox(item) if added.is_empty() => {
                added.extend([NoticeKind::NoFleet, NoticeKind::Stranded, NoticeKind::FleetRestored].map(
                    |kind| {
                        Row::Outbox(OutboxItem {
                            topic: Topic::Notice { kind, party: item.party.clone(), thread: None },
                            ..item.clone()
                        })
                    },
                ));
            }
            _ => {}
        }
    }
    let facts = [
        Fact::Fleet(KnownFleet { epoch: run, seen: 66, name: "laptop".into(), written: 67, since: Wall(69) }),
        Fact::SharedPause { scope: Scope::All, since: Wall(68) },
        Fact::Owner(KnownOwner { watcher: "mail".into(), machine: "laptop".into(), is_us: true, epoch: run }),
    ];
    [rows, added, facts.map(Row::Fact).into()].concat()
}

/// With a closed task that has an entry in every index.
pub fn of_format_3() -> Vec<Row> {
    let address =
        Address { thread: "me/bob/t".into(), source: "mailbox".into(), party: Party::watcher("mail") };
    let failed = Phase::Closed(Outcome::without_text(Ending::cancelled(), Wall(1)));
    let task = Task {
        peer: Some("bob".into()),
        current: CurrentPhase::from_store(failed, Steady(2)),
        ..Task::new("me/bob/t/failed".into(), address, Now::default())
    };
    [of_format_2_2(), vec![Row::Task(task.into())]].concat()
}
