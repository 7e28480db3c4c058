//! The table as a list of rows, found by putting a sample of every event to a sample of every phase. The docs are
//! generated from the list, and the stories and the simulation must each reach all of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Write};

use crate::core::*;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableRow {
    pub event: String,
    pub from: State,
    pub to: State,
}

pub fn row(from: State, event: &Event, to: State) -> TableRow {
    TableRow { event: name(event), from, to }
}

pub fn rows() -> BTreeSet<TableRow> {
    let results = events().into_iter().flat_map(|event| results(&event));
    results
        .filter_map(|(event, from, result)| Some(TableRow { event, from, to: result.ok()?.0.state() }))
        .collect()
}

/// Of a variant, without its data.
pub fn name(variant: &impl Debug) -> String {
    format!("{variant:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

fn run() -> RunId {
    RunId::new(Wall(0), 0)
}

fn outcome(ending: Ending, has_text: bool) -> Outcome {
    Outcome { text_in: has_text.then(run), ..Outcome::without_text(ending, Wall(0)) }
}

fn session() -> Option<SessionId> {
    SessionId::parse(&uuid::Uuid::nil().to_string())
}

fn tasks() -> Vec<Task> {
    let mut phases = vec![
        Phase::Waiting(Queued::default()),
        Phase::Held(Queued::default()),
        Phase::Batched { leader: "leader".into() },
        Phase::Claiming(run()),
        Phase::Handing(run()),
        Phase::Handed { until: Awake(0) },
        Phase::Marking(Delivery { outcome: outcome(Ending::Withdrawn, false), is_asked_again: true }),
        Phase::Closed(outcome(Ending::Done, false)),
        Phase::Closed(outcome(Ending::Withdrawn, false)),
        Phase::Closed(outcome(Ending::Postponed(String::new()), false)),
    ];
    for is_asked_again in [false, true] {
        let process = Process { run: run(), is_adopted: false, is_asked_again };
        let delivery = |has_text| Delivery { outcome: outcome(Ending::Done, has_text), is_asked_again };
        phases.extend([Phase::Starting, Phase::Running, Phase::Stopping].map(|phase| phase(process)));
        phases.extend([Phase::Delivering, Phase::Parked, Phase::Marking].map(|phase| phase(delivery(true))));
        phases.push(Phase::Delivering(delivery(false)));
    }
    let address = Address { thread: "task".into(), source: "notes".into(), party: Party::default() };
    let task = Task {
        attempts: Attempts { cut_off: session(), ..Attempts::default() },
        previous: Some((Wall(0), outcome(Ending::Done, true)).into()),
        ..Task::new("task".into(), address, Now::default())
    };
    let tasks = phases.into_iter().flat_map(|phase| {
        [None, Some("peer".into())].map(|peer| {
            let ask = Ask { session: session(), ..Ask::default() };
            Task { current: CurrentPhase::from_store(phase.clone(), Steady(0)), peer, ask, ..task.clone() }
        })
    });
    let phase = Phase::Delivering(Delivery { outcome: outcome(Ending::Done, false), is_asked_again: false });
    let ask = Ask { command: Some(Verb::Undo), ..Ask::default() };
    tasks.chain([Task { current: CurrentPhase::from_store(phase, Steady(0)), ask, ..task.clone() }]).collect()
}

fn events() -> Vec<Event> {
    use Event::*;
    let done = || outcome(Ending::Done, true);
    let admitted = Run {
        id: run(),
        task: "task".into(),
        thread: "task".into(),
        watcher: String::new(),
        runner: String::new(),
        executor: None,
        model: None,
        subscription: true,
        attempt: 1,
        admitted_at: Steady(0),
        woke_thread: true,
        ended: None,
        title: None,
        batched: None,
        undelivered: None,
    };
    let mut events =
        vec![Asked(Ask::default()), Commanded(Ask::default(), Ending::Done), Updated(Queued::default())];
    events.extend([AskedAgain, Retry, Stop, Cancel, Paused, Resumed, Undone, TargetDeleted, TargetRestored]);
    events.extend([OutOfAttempts, Released, TimedOut, Alive, Replied, Superseded, Marked, MayHaveRun]);
    events.extend([
        ClosedElsewhere(Ending::Done),
        StaleStatusSeen(Ending::Done),
        Admitted(Box::new(admitted)),
    ]);
    events.extend([Batched { leader: "leader".into() }, LeaderFinished(done()), Inherited(done())]);
    events.push(Reclaimed { by: "leader".into() });
    for flag in [true, false] {
        events.extend([
            Withdrawn { has_status: flag },
            Claimed { is_ambient: flag },
            Refused { cause: String::new(), batched: flag.into() },
            HandedOver { expects_report: flag },
            Undeliverable { heir: flag.then(|| "heir".into()) },
            Adopted { run: run(), was_stopped: flag, delivered: flag.then(done) },
            Adopted { run: run(), was_stopped: flag, delivered: None },
        ]);
    }
    let failed = Verdict::Failed { cause: String::new() };
    let outage = Verdict::Unavailable(Outage::new(""));
    events.extend([Verdict::Answered, failed, Verdict::Lost, Verdict::SessionUnknown, outage].map(
        |verdict| {
            let report = Report {
                worked: matches!(verdict, Verdict::Unavailable(_)),
                verdict,
                session: session(),
                has_text: true,
                usage: Usage::default(),
                denied: None,
            };
            RunEnded { report, session: None }
        },
    ));
    events
}

type Decided = Result<(Task, Vec<Action>), Ignored>;

fn results(event: &Event) -> Vec<(String, State, Decided)> {
    let decide = |mut task: Task| {
        let from = task.state();
        let actions = task.apply(event, &Rules::without_limits(Now::default()));
        (name(event), from, actions.map(|actions| (task, actions)))
    };
    tasks().into_iter().map(decide).collect()
}

/// The variants of an enum in `event.rs`, each with its comment.
fn documented(enumeration: &str) -> Vec<(&'static str, &'static str)> {
    let (_, body) = include_str!("event.rs").split_once(&format!("pub enum {enumeration} {{\n")).unwrap();
    let lines: Vec<&str> = body.lines().take_while(|line| *line != "}").collect();
    let variant = |pair: &[&'static str]| {
        let comment = pair[0].strip_prefix("    /// ")?;
        Some((pair[1].trim().split(|c: char| !c.is_ascii_alphabetic()).next()?, comment))
    };
    lines.windows(2).filter_map(variant).collect()
}

fn next_phase(from: State, task: &Task) -> String {
    match (task.state(), task.ending()) {
        (to, _) if to == from => "The same".into(),
        (to, Some(ending)) if *ending == Ending::cancelled() => format!("{to:?}, as cancelled"),
        (to, Some(Ending::Withdrawn)) => format!("{to:?}, as withdrawn"),
        (to, _) => format!("{to:?}"),
    }
}

fn markdown() -> String {
    let mut page = String::from("| Event | In phase | Next phase | Actions |\n|---|---|---|---|\n");
    let all: Vec<_> = events().iter().flat_map(results).collect();
    for (event, meaning) in documented("Event") {
        // By phase and result: the actions of each sample.
        let mut cases: BTreeMap<(State, String), Vec<Vec<String>>> = BTreeMap::new();
        for (_, from, result) in all.iter().filter(|(name, ..)| name == event) {
            let (next, actions) = match result {
                Ok((task, actions)) => (next_phase(*from, task), actions.iter().map(name).collect()),
                Err(Ignored::Unexpected) => continue,
                Err(reason) => (format!("Ignored: the task {reason}"), Vec::new()),
            };
            cases.entry((*from, next)).or_default().push(actions);
        }
        assert!(!cases.is_empty(), "{event} has no sample in `events`");
        let mut lines: Vec<(Vec<String>, String)> = Vec::new();
        for ((from, next), samples) in cases {
            let mark = |action: &String| {
                format!(
                    "{action}{}",
                    if samples.iter().all(|sample| sample.contains(action)) { "" } else { "?" }
                )
            };
            let actions = Vec::from_iter(samples.iter().flatten().map(mark).collect::<BTreeSet<String>>());
            let result = format!("{next} | {}", actions.join(", "));
            match lines.iter_mut().find(|(_, other)| *other == result) {
                Some((phases, _)) => phases.push(format!("{from:?}")),
                None => lines.push((vec![format!("{from:?}")], result)),
            }
        }
        let mut heading = Some(format!("**{event}.** {meaning}"));
        for (phases, result) in lines {
            writeln!(page, "| {} | {} | {result} |", heading.take().unwrap_or_default(), phases.join(", "))
                .unwrap();
        }
    }
    page.push_str("\n| Action | Meaning |\n|---|---|\n");
    documented("Action")
        .iter()
        .for_each(|(action, meaning)| writeln!(page, "| {action} | {meaning} |").unwrap());
    page
}

#[test]
fn the_docs_show_this_table() {
    const BEGIN: &str = "<!-- generated: UPDATE_DOCS=1 cargo test the_docs_show_this_table -->\n";
    const END: &str = "<!-- end of generated -->\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/transitions.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(BEGIN).unwrap();
    let (shown, after) = rest.split_once(END).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, format!("{before}{BEGIN}{}{END}{after}", markdown())).unwrap();
    } else {
        assert_eq!(shown, markdown());
    }
}
