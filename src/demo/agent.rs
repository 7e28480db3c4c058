//! The scripted agent: to the daemon it is `claude -p`, down to the km server and `--resume`.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::km::Km;
use super::script::{self, Memory};
use crate::core::SessionId;
use crate::util::private_file;

/// Slow enough for a person to see the activity change and the reply grow.
const TOOL_PAUSE: Duration = Duration::from_millis(400);
const LINE_PAUSE: Duration = Duration::from_millis(150);
const BYTES_PER_TOKEN: usize = 4;
const USD_PER_TOKEN: f64 = 1e-4;

pub fn run(sessions: &Path, claude_args: &[String]) -> Result<()> {
    let option = |name: &str| claude_args.iter().skip_while(|arg| *arg != name).nth(1);
    let resumed = option("--resume");
    let session = resumed.cloned().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let session = SessionId::parse(&session).context("--resume takes a UUID")?;
    let say = |mut event: Value| {
        event["session_id"] = session.as_str().into();
        writeln!(io::stdout(), "{event}")
    };

    let memory_file = sessions.join(session.as_str());
    let mut memory = match resumed.map(|_| fs::read(&memory_file)) {
        None => Memory::default(),
        Some(Ok(bytes)) => serde_json::from_slice(&bytes)?,
        Some(Err(error)) => {
            say(json!({
                "type": "result", "subtype": "error_during_execution", "is_error": true,
                "startup_failure_reason": "resume_target_not_found", "errors": ["no such session"],
            }))?;
            return Err(error).context("no such session");
        }
    };
    let prompt = io::read_to_string(io::stdin())?;
    let mut km = Km::start(option("--mcp-config").context("--mcp-config is missing")?)?;
    let servers = json!([{ "name": "km", "status": "connected" }]);
    say(json!({ "type": "system", "subtype": "init", "mcp_servers": servers }))?;

    let answer = script::answer(&prompt, &mut memory, &mut |tool, input| {
        let call = json!({ "type": "tool_use", "name": format!("mcp__km__{tool}"), "input": input });
        say(json!({ "type": "assistant", "message": { "content": [call] } }))?;
        thread::sleep(TOOL_PAUSE);
        km.call(tool, &input)
    });
    let answer = answer.or_else(|error| {
        let errors = [error.to_string()];
        say(json!({ "type": "result", "subtype": "error_during_execution", "is_error": true, "errors": errors }))?;
        Err(error)
    })?;
    memory.bytes = [memory.bytes[0] + prompt.len(), memory.bytes[1] + answer.len()];
    private_file::create_dir(sessions)?;
    private_file::replace(&memory_file, &serde_json::to_vec(&memory)?)?;

    say(json!({ "type": "stream_event", "event": { "type": "message_start", "message": {} } }))?;
    for line in answer.split_inclusive('\n') {
        let delta = json!({ "type": "text_delta", "text": line });
        say(json!({ "type": "stream_event", "event": { "type": "content_block_delta", "delta": delta } }))?;
        thread::sleep(LINE_PAUSE);
    }
    let [input, output] = memory.bytes.map(|bytes| bytes / BYTES_PER_TOKEN);
    Ok(say(json!({
        "type": "result", "subtype": "success", "is_error": false, "result": answer,
        "usage": { "input_tokens": input, "output_tokens": output },
        "total_cost_usd": (input + output) as f64 * USD_PER_TOKEN,
    }))?)
}
