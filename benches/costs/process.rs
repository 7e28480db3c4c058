//! What every run pays for: a supervisor, an `mcp` server, and the streaming of its reply.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use serde_json::{Value, json};

use crate::harness::traffic::{bytes, status_written};
use crate::harness::{Script, World, mentions, wait_until};
use crate::measure::{Column, median, ms, row, scaled, size, table};
use crate::usage;

const DELTA_BYTES: usize = 100;
/// The agent prints a part every 50 ms, so this makes 100 KB a second.
const DELTAS_PER_PART: usize = 50;

pub fn run() {
    table(&[100, scaled(1_000_000)].map(supervisor));
    let world = World::with_older_workspace();
    row("`mcp`: launch to its first answer", [ms(median(21, || first_answer(&world)))]);
    table(&[250_000, 500_000, 1_000_000].map(scaled).map(streaming));
}

fn supervisor(reply_bytes: usize) -> Column {
    let world = World::with_older_workspace();
    world.agents.plan([Script::start().stream(&"x".repeat(reply_bytes)).gate("never")]);
    let _daemon = world.start();
    let request = world.notes.mention("take your time");
    world.agents.run(0);
    let folder = world.run_folder(&request);
    wait_until("the output", || {
        fs::read_to_string(folder.join("stdout.jsonl")).unwrap().ends_with("x\"}}}\n")
    });
    let group: Value = serde_json::from_slice(&fs::read(folder.join("group.json")).unwrap()).unwrap();
    let pid = Pid::from_raw(group["supervisor"].as_i64().unwrap() as i32).unwrap();
    vec![
        ("supervisor: text printed so far", size(reply_bytes)),
        ("supervisor: peak resident memory", size(usage::peak_resident(pid))),
        ("supervisor: memory that is not shared", size(usage::unshared(pid))),
    ]
}

fn first_answer(world: &World) -> Duration {
    let client = json!({ "name": "bench", "version": "1" });
    let params = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let request =
        format!("{}\n", json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params }));
    let began = Instant::now();
    let mut command = world.command(&["mcp"]);
    let mut server =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    server.stdin.as_mut().unwrap().write_all(request.as_bytes()).unwrap();
    let answer = BufReader::new(server.stdout.take().unwrap()).lines().next();
    let time = began.elapsed();
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(answer.unwrap().unwrap().contains("capabilities"));
    time
}

fn streaming(reply_bytes: usize) -> Column {
    let world = World::with_older_workspace();
    let watcher = mentions(json!({ "streamReply": true }));
    world
        .configure(json!({ "claudeBin": crate::QUICK_AGENT, "pollIntervalMs": 5000, "watchers": [watcher] }));
    let (text, parts) =
        ("word ".repeat(DELTA_BYTES / 5), reply_bytes.div_ceil(DELTA_BYTES * DELTAS_PER_PART));
    let reply = text.repeat(DELTAS_PER_PART * parts);
    let event = |event: Value| format!("{}\n", json!({ "type": "stream_event", "event": event }));
    let delta =
        event(json!({ "type": "content_block_delta", "delta": { "type": "text_delta", "text": text } }));
    let result = json!({ "type": "result", "subtype": "success", "is_error": false, "result": reply });
    let output = (std::iter::once(event(json!({ "type": "message_start", "message": {} }))))
        .chain(std::iter::repeat_n(delta.repeat(DELTAS_PER_PART), parts))
        .chain([format!("{result}\n")]);
    fs::create_dir(world.path("stream")).unwrap();
    for (number, part) in output.enumerate() {
        fs::write(world.path(&format!("stream/{number:06}")), part).unwrap();
    }

    let daemon = world.start();
    let cpu_before = usage::cpu(daemon.pid());
    world.notes.graph.take_exchanges();
    let request = world.notes.mention("say a lot");
    let traffic = world.notes.traffic_until(1, |exchange| status_written(exchange) == Some("done"));
    let cpu = usage::cpu(daemon.pid()) - cpu_before;
    assert!(world.notes.replies(&request).concat().trim() == reply.trim(), "the reply is not whole");
    let writes: Vec<_> = traffic.iter().filter(|exchange| exchange.command["parentId"] == request).collect();
    vec![
        ("streaming at 100 KB a second: reply", size(reply.len())),
        ("streaming: daemon's CPU", ms(cpu)),
        ("streaming: writes of the reply", writes.len().to_string()),
        ("streaming: bytes sent in them", size(writes.iter().map(|write| write.command_bytes).sum())),
        ("streaming: all bytes, both ways", size(bytes(&traffic))),
    ]
}
