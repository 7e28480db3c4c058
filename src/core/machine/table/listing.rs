//! The table as a list, and the part of the docs that is generated from it.

use std::fmt::Write;

use super::{Event, next};
use crate::core::State;

const STATES: [State; 13] = {
    use State::*;
    [
        Closed, Waiting, Held, Riding, Claiming, Starting, Running, Stopping, Handing, Handed, Delivering,
        Parked, Marking,
    ]
};

const EVENTS: [(Event, &str); 24] = [
    (
        Event::Asked,
        "a new request or message, a cleared status, Ask Agent, Retry, `retry`, `approve` or `deny`",
    ),
    (Event::Paused, "its thread is paused"),
    (Event::Resumed, "the thread is resumed, or the owner asks"),
    (Event::Withdrawn, "the link is removed, and a chip may need clearing"),
    (
        Event::Dismissed,
        "nothing is left to write: it is gone, somebody else closed it, or the ask was undone",
    ),
    (Event::Admitted, "no gate holds it; slot, thread and budget are reserved"),
    (Event::Joined, "a later request that it shares a run with is admitted"),
    (Event::Claimed, "the claim is read back"),
    (Event::ClaimedForChannel, "the same, for an ambient session"),
    (Event::Released, "nothing was started; the charge is refunded"),
    (Event::Alive, "the run shows a sign of life"),
    (Event::StopAsked, "Stop, `cancel`, or its block is deleted"),
    (Event::Exited, "an answer, a failure, or the last attempt"),
    (Event::Interrupted, "lost, session unknown, an outage, a failed wake, or 30 minutes handed"),
    (Event::GaveUp, "it fails with no run: cancelled, too big, or out of attempts"),
    (Event::HandedOver, "the ambient session has it"),
    (Event::Replied, "the reply is applied"),
    (Event::Inherited, "it is there, and the request that has their shared answer is gone"),
    (Event::Homeless, "there is an answer, and its block is gone"),
    (Event::Returned, "the block is back"),
    (Event::Marked, "the final status is applied"),
    (Event::AskedAgain, "the same, but the owner has asked again with other text"),
    (Event::Echoed, "undo or sync has taken its final status away, and it has been still since"),
    (Event::Adopted, "a run folder has no row"),
];

/// Every `(from, event, to)` of the table.
pub fn transitions() -> impl Iterator<Item = (State, Event, State)> {
    EVENTS.into_iter().flat_map(|(event, _)| {
        STATES.into_iter().filter_map(move |from| Some((from, event, next(from, event)?)))
    })
}

fn markdown() -> String {
    let mut table = String::from("| From | Event | To | When |\n|---|---|---|---|\n");
    let mut diagram = String::from("```mermaid\nstateDiagram-v2\n    [*] --> Waiting: Asked\n");
    for (event, when) in EVENTS {
        let rows: Vec<_> = transitions().filter(|row| row.1 == event).collect();
        let from: Vec<_> = rows.iter().map(|row| format!("{:?}", row.0)).collect();
        assert!(rows.iter().all(|row| row.2 == rows[0].2), "{event:?} needs a line for each next state");
        writeln!(table, "| {} | {event:?} | {:?} | {when} |", from.join(", "), rows[0].2).unwrap();
        for (from, _, to) in rows {
            writeln!(diagram, "    {from:?} --> {to:?}: {event:?}").unwrap();
        }
    }
    format!("{table}\n{diagram}```\n")
}

#[test]
fn the_docs_show_this_table() {
    const BEGIN: &str = "<!-- generated: UPDATE_DOCS=1 cargo test the_docs_show_this_table -->\n";
    const END: &str = "<!-- end of generated -->\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/architecture.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(BEGIN).unwrap();
    let (shown, after) = rest.split_once(END).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, format!("{before}{BEGIN}{}{END}{after}", markdown())).unwrap();
    } else {
        assert_eq!(shown, markdown());
    }
}
