//! What the program says of itself: its commands, its config's schema and its tools.

use serde_json::json;

use super::{Redactor, pin};
use crate::harness::{World, ask_server, vacant_port};

/// A line for this command with its arguments and flags, and then the same for those under it.
fn list_commands(world: &World, path: &[&str]) -> String {
    let mut help = world.spawn(world.command(&[path, &["-h"]].concat()).env("COLUMNS", "1000"));
    assert!(help.wait().success(), "{path:?}");
    let (help, mut heading) = (help.stdout(), "");
    let (mut arguments, mut commands) = (Vec::new(), Vec::new());
    for line in help.lines() {
        let name = line.trim_start().split("  ").next().unwrap();
        match (line.len() - line.trim_start().len(), heading) {
            (0, _) => heading = line,
            (7.., _) | (_, "Examples:") => {}
            (_, "Options:" | "Arguments:") => arguments.push(format!("  {name}\n")),
            _ if name != "help" => commands.push(name),
            _ => {}
        }
    }
    // The order of flags means nothing, but that of the other arguments does.
    arguments.sort_by_key(|name| name.starts_with("  -").then(|| name.clone()));
    let arguments = arguments.concat();
    commands.sort_unstable();
    let below: String = commands.iter().map(|name| list_commands(world, &[path, &[name]].concat())).collect();
    format!("{}\n{arguments}{below}", [&["km-agent-dispatch"], path].concat().join(" "))
}

#[test]
fn commands_and_flags() {
    pin("commands_and_flags", &list_commands(&World::new(), &[]));
}

#[test]
fn config_schema() {
    pin("config_schema", &World::new().order(&["schema"]));
}

#[test]
fn mcp_tools() {
    let mut world = World::new();
    // With no tab to ask, every tool is listed.
    world.notes.graph.close_tab().unwrap();
    let peer = |graph| vec!["--graph", graph, "--thread", "alice/bob/t", "--approvals", "tmp"];
    let guard = ("KM_MCP_BLOCKED_WIKILINKS", r#"["claude"]"#.to_owned());
    let channel = ("KM_AGENT_DISPATCH_CHANNEL_PORT", vacant_port().to_string());
    for (mode, flags, variables) in [
        ("write", vec![], vec![]),
        ("read", vec!["--graph", "read"], vec![]),
        ("none", vec!["--graph", "none"], vec![]),
        ("guarded", vec![], vec![guard.clone()]),
        ("channel", vec![], vec![guard.clone(), channel]),
        ("peer_none", peer("none"), vec![]),
        ("peer_read", peer("read"), vec![guard.clone()]),
        ("peer_write", peer("write"), vec![guard]),
    ] {
        let mut server = world.command(&["mcp"]);
        let answers = ask_server(server.args(flags).envs(variables), &[("tools/list", json!({}))]);
        let answers = json!({"initialize": answers[0], "tools/list": answers[1]});
        pin(&format!("mcp_{mode}"), &Redactor::new(&world).text(&format!("{answers:#}")));
    }
}
