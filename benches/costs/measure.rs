//! Sizes, times, and the table that shows them.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Notes, Process, World};

pub fn scaled(size: usize) -> usize {
    let scale: f64 =
        std::env::var("BENCH_SCALE").map_or(1.0, |text| text.parse().expect("BENCH_SCALE is a number"));
    ((size as f64 * scale) as usize).max(1)
}

/// Blocks that are added in bulk share one order key. Real notes never have thousands of those, which are slow to walk.
pub fn spread_order_keys(notes: &Notes) {
    notes.sync(
        "UPDATE blocks SET order_key = id WHERE order_key = 'a0' AND parent_id = ?",
        json!([notes.page]),
    );
}

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    let _outlives_the_clock = work();
    began.elapsed()
}

pub fn median(samples: usize, sample: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<Duration> = std::iter::repeat_with(sample).take(samples).collect();
    times.sort();
    times[samples / 2]
}

/// From the start of a program to its end.
pub fn run_time(command: &mut Command) -> Duration {
    timed(|| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    })
}

/// Starts the daemon, and times it to the end of its first sweep. The harness's own wait is too coarse.
pub fn timed_start(world: &World) -> (Process, Duration) {
    let began = Instant::now();
    let mut daemon = world.spawn(&mut world.command(&[]));
    while !daemon.stderr().contains("watching: ") {
        assert!(daemon.is_running(), "the daemon ended");
        sleep(Duration::from_millis(1));
    }
    (daemon, began.elapsed())
}

pub fn ms(time: Duration) -> String {
    format!("{:.2} ms", time.as_secs_f64() * 1e3)
}

pub fn size(bytes: usize) -> String {
    match bytes {
        ..10_000 => format!("{bytes} B"),
        10_000..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.2} MiB", bytes as f64 / 1024.0 / 1024.0),
    }
}

pub fn row(name: &str, figures: impl IntoIterator<Item = String>) {
    println!("  {name:<52}{}", figures.into_iter().map(|figure| format!("{figure:>13}")).collect::<String>());
}

pub type Column = Vec<(&'static str, String)>;

/// Columns of the same figures, side by side.
pub fn table(columns: &[Column]) {
    for (line, (name, _)) in columns[0].iter().enumerate() {
        row(name, columns.iter().map(|column| column[line].1.clone()));
    }
}
