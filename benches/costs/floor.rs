//! What this machine charges for the steps that no daemon can avoid.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use crate::bridge::Program;
use crate::harness::World;
use crate::measure::{median, ms, row, run_time, timed};

pub fn run() {
    let world = World::with_older_workspace();
    let start = |command: &mut Command| [ms(median(51, || run_time(command)))];
    row("starting `sh`", start(Command::new("/bin/sh").args(["-c", ":"])));
    row("the benchmarks' agent", start(Command::new(crate::QUICK_AGENT).env("HOME", world.path(""))));
    row("starting our binary (`--version`)", start(&mut world.command(&["--version"])));

    let mut file = File::create(world.path("synced")).unwrap();
    #[expect(clippy::disallowed_methods, reason = "the full sync is what is measured")]
    let synced = median(51, || timed(|| file.write_all(&[0; 512]).and_then(|()| file.sync_all()).unwrap()));
    row("one synced write", [ms(synced)]);

    let program = Program::new(world.notes.graph.url(), world.notes.graph.token());
    row("one command through the embedded bridge and tab", [ms(median(201, || program.round_trip()))]);
}
