//! The stand-in for the app, for the browser tests: it prints its address and token, and then answers each line of JSON.

use std::io::stdin;
use std::path::PathBuf;

use anyhow::Result;
use km_agent_dispatch::testing::{EmbeddedGraph, SampleTask, add_finished_tasks};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    /// One of the app's commands, as its user.
    Run(Value),
    AddPage(String),
    /// Each task's age in milliseconds, its title and its failure.
    AddHistory {
        store: PathBuf,
        watcher: String,
        tasks: Vec<(i64, String, Option<String>)>,
    },
}

fn main() -> Result<()> {
    let graph = EmbeddedGraph::start()?;
    graph.keep_properties_as_blocks()?;
    println!("{}", json!({"url": graph.url(), "token": graph.token()}));
    for line in stdin().lines() {
        let answer = match serde_json::from_str(&line?)? {
            Request::Run(command) => graph.run(&command)?,
            Request::AddPage(name) => graph.add_page(&name)?.into(),
            Request::AddHistory { store, watcher, tasks } => {
                let sample = |(age_ms, title, failure)| SampleTask { age_ms, title: Some(title), failure };
                add_finished_tasks(
                    &store,
                    "backlinks",
                    &watcher,
                    &Vec::from_iter(tasks.into_iter().map(sample)),
                )?
                .into()
            }
        };
        println!("{answer}");
    }
    Ok(())
}
