//! `askFor`: the real claude waits for the owner, and does as it is told.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::merged;
use crate::stage::Stage;

fn bash(command: &str) -> Value {
    json!({"tool": "Bash", "input": {"command": command}})
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_waits_over_two_minutes_for_a_yes_and_does_not_run_what_is_denied() {
    // Each of these limits would end the wait, if it applied.
    let env = json!({"MCP_TOOL_TIMEOUT": "5000", "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "5000"});
    let stage = Stage::start(json!({"askFor": ["Bash"], "timeoutMs": 60_000, "stallMs": 30_000, "env": env}));
    let (world, notes) = (&stage.world, &stage.world.notes);
    stage.script(json!([bash("touch approved"), bash("touch denied"), {"text": "Half of it is done."}]));
    let request = notes.mention("make two files");

    let first = notes.note(&request, "✋", "touch approved");
    sleep(Duration::from_secs(125));
    assert!(!world.path("approved").exists());
    notes.add(&first, "[[claude]] /approve");
    notes.add(&notes.note(&request, "✋", "touch denied"), "[[claude]] /deny");
    notes.reach(&request, "done");
    assert!(world.path("approved").exists() && !world.path("denied").exists());
    assert_eq!(notes.replies(&request).last().unwrap(), "Half of it is done.");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_asks_about_what_is_listed_and_nothing_else() {
    let allowed = ["Read(docs/**)", "Write"];
    let stage = Stage::start(
        json!({"allowedTools": allowed, "askFor": ["Bash(rm:*)", "Write(*.env)", "mcp__km__delete_block"]}),
    );
    let (world, notes) = (&stage.world, &stage.world.notes);
    fs::create_dir(world.path("docs")).unwrap();
    fs::write(world.path("docs/open.md"), "for all to read").unwrap();
    fs::write(world.path("secret.md"), "hunter2").unwrap();
    let (kept, file) = (notes.add(&notes.page, "keep me"), |tool, name| {
        let content = if tool == "Write" { json!({"content": "x"}) } else { json!({}) };
        json!({"tool": tool, "input": merged(json!({"file_path": world.path(name)}), content)})
    });
    stage.script(json!([
        file("Read", "docs/open.md"), file("Read", "secret.md"), file("Write", "free.txt"), file("Write", "prod.env"),
        bash("cat secret.md"), {"tool": "mcp__km__delete_block", "input": {"id": kept}}, {"text": "Done."},
    ]));
    let request = notes.mention("go");
    for text in ["prod.env", "cat secret.md", &kept] {
        notes.add(&notes.note(&request, "✋", text), "[[claude]] /deny");
    }
    notes.reach(&request, "done");
    assert!(stage.sent().contains("for all to read") && !stage.sent().contains("hunter2"));
    assert!(
        world.path("free.txt").exists()
            && !world.path("prod.env").exists()
            && notes.subtree(&kept).len() == 1
    );
}
