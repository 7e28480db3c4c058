//! A daemon with nothing to do, and 10,000 answered mentions in the notes. Five run side by side.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::World;
use crate::harness::traffic::bytes;
use crate::measure::{ms, scaled, size, table};
use crate::usage;

const RUNS: usize = 5;
const MINUTE: Duration = Duration::from_secs(60);
/// The start's own work is over, and the minute begins between two sweeps.
const SETTLES_IN: Duration = Duration::from_millis(12_500);

pub fn run() {
    [Value::Null, json!(5000)].into_iter().for_each(minute);
}

fn minute(poll_interval: Value) {
    let worlds = [(); RUNS].map(|()| World::with_older_workspace());
    for world in &worlds {
        world.configure(json!({ "pollIntervalMs": poll_interval }));
        world.notes.add_answered(scaled(10_000));
    }
    let daemons = worlds.each_ref().map(World::start);
    sleep(SETTLES_IN);
    let cpu =
        |run: usize| [usage::cpu(daemons[run].pid()), usage::cpu_of_threads(daemons[run].pid(), "sled-io")];
    worlds.iter().for_each(|world| drop(world.notes.graph.take_exchanges()));
    let before: [_; RUNS] = std::array::from_fn(cpu);
    sleep(MINUTE);
    let column = |run: usize| {
        let [all, sled] = cpu(run);
        vec![
            ("pollIntervalMs", poll_interval.to_string()),
            ("CPU a minute", ms(all - before[run][0])),
            ("of which sled's threads", ms(sled.saturating_sub(before[run][1]))),
            ("traffic a minute", size(bytes(&worlds[run].notes.graph.take_exchanges()))),
            ("memory", size(usage::resident(daemons[run].pid()))),
        ]
    };
    table(&Vec::from_iter((0..RUNS).map(column)));
}
