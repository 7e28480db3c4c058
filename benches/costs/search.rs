//! What a search of the history costs. Each run has a real run's `spec.json`, and an answer of 2 KB.

use std::fs;

use km_agent_dispatch::testing::{SampleTask, add_finished_tasks};
use serde_json::{Value, json};

use crate::harness::{Dashboard, World};
use crate::measure::{Column, median, ms, run_time, scaled, table, timed};
use crate::rows::STORE;

const SENTENCE: &str = "- The Old Mill’s café seats 120 — it is free on the second weekend of March.\n";
const ANSWER_BYTES: usize = 2000;
const TIMES: usize = 11;

pub fn run() {
    table(&[1000, 10_000].map(scaled).map(history));
}

fn history(runs: usize) -> Column {
    let world = World::with_older_workspace();
    world.configure(json!({ "claudeBin": crate::QUICK_AGENT, "pollIntervalMs": 5000 }));
    let mut daemon = world.start();
    let first = world.notes.mention("compare the venues on the shortlist, and say which has room for us");
    world.notes.reach(&first, "done");
    let spec = world.run_folder(&first).join("spec.json");
    daemon.kill();

    let samples =
        Vec::from_iter((1..runs as i64).map(|n| SampleTask { age_ms: n * 200_000, ..SampleTask::default() }));
    let ids = add_finished_tasks(&world.path(STORE), "backlinks", "mentions", &samples).unwrap();
    for (n, id) in ids.iter().enumerate() {
        let folder = world.path("km/runs").join(id);
        fs::create_dir(&folder).unwrap();
        fs::copy(&spec, folder.join("spec.json")).unwrap();
        let rare = if n == ids.len() - 1 { "Mind the acoustics." } else { "" };
        fs::write(folder.join("answer.md"), SENTENCE.repeat(ANSWER_BYTES / SENTENCE.len()) + rare).unwrap();
        // Or it would be tidied away, as a run that never started.
        fs::write(folder.join("started"), "").unwrap();
    }

    let _daemon = world.start();
    let page = Dashboard::start(&world, &["--no-open"]);
    let on_page = |query: &str, total: usize| {
        let ask = || assert_eq!(page.api(&format!("GET /api/history{query}"), Value::Null)["total"], total);
        ms(median(TIMES, || timed(ask)))
    };
    let command = |args: &[&str]| ms(median(TIMES, || run_time(&mut world.command(args))));
    vec![
        ("runs", runs.to_string()),
        ("a page of History, with no search", on_page("", runs)),
        ("a search for a word in the oldest answer alone", on_page("?q=acoustics", 1)),
        ("a search for a word in every request", on_page("?q=shortlist", runs)),
        ("`runs --search`, for the rare word", command(&["runs", "--search", "acoustics"])),
        (
            "`runs --search -n 20`, for the common word",
            command(&["runs", "--search", "shortlist", "-n", "20"]),
        ),
        ("the page's poll", ms(median(TIMES, || timed(|| drop(page.api("GET /api/live", Value::Null)))))),
    ]
}
