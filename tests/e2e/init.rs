//! `init`, in a home with no settings.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use km_agent_dispatch::testing::WORKSPACE_ID;

use crate::harness::{World, now_ms, wait_until};
use crate::service::{calls, command, finish, install_tools};

const CONFIG: &str = ".config/knowledge-medium/agent-dispatch.json";

/// With the default config folder, which does not exist yet, and this token as its input.
fn fresh(world: &World, args: &[&str], token: &str) -> Command {
    let mut command = command(world, args);
    command.env_remove("AGENT_RUNTIME_CONFIG_DIR");
    command.stdin(fs::File::open(world.write("pasted", format!("{token}\n"))).unwrap());
    command
}

#[test]
fn an_empty_home_gets_to_an_answer_without_node() {
    let world = World::new();
    world.notes.delete(&world.notes.page_id("claude"));
    fs::create_dir(world.path("tools")).unwrap();
    symlink(world.agents.program("claude"), world.path("tools/claude")).unwrap();
    // What the fake agent's script needs.
    for tool in ["/bin/cat", "/bin/mkdir", "/usr/bin/env"] {
        symlink(tool, world.path("tools").join(tool.rsplit('/').next().unwrap())).unwrap();
    }

    let said = finish(&world, &mut fresh(&world, &["init"], world.notes.graph.token()), true).stdout();
    assert!(said.contains("Created the page [[claude]]"));
    let config = fs::read_to_string(world.path(CONFIG)).unwrap();
    assert!(config.contains(WORKSPACE_ID) && config.contains(world.path("tools/claude").to_str().unwrap()));
    assert!(!config.contains("codex"));
    assert!(config.contains(r#""allowFrom": ["me"]"#));

    let mut daemon = world.spawn(&mut fresh(&world, &[], ""));
    daemon.wait_for_log("watching: claude-mentions");
    let started_at = now_ms();
    wait_until("the clock to pass the baseline", || now_ms() > started_at);
    let request = world.notes.mention("say hello");
    world.notes.reach(&request, "done");
    assert_eq!(world.notes.replies(&request), ["answer 0"]);
}

#[test]
fn a_second_init_keeps_the_config_the_token_and_the_pages() {
    let world = World::new();
    install_tools(&world, "tools");
    finish(&world, &mut fresh(&world, &["init", "--no-service"], world.notes.graph.token()), true);
    assert_eq!(calls(&world), "");
    let edited = fs::read_to_string(world.path(CONFIG)).unwrap() + "// mine\n";
    fs::write(world.path(CONFIG), &edited).unwrap();

    finish(&world, &mut fresh(&world, &["init", "--service"], ""), true);
    assert_eq!(fs::read_to_string(world.path(CONFIG)).unwrap(), edited);
    let created = world.notes.received("create-block");
    assert_eq!(created.iter().map(|page| &page["content"]).collect::<Vec<_>>(), ["codex"]);
    assert_eq!(fs::read_to_string(world.path("job")).unwrap(), "running\n");
}

#[test]
fn no_config_is_written_without_an_agent_or_a_token_that_can_write() {
    let world = World::new();
    let refusal = |token| finish(&world, &mut fresh(&world, &["init"], token), false).stderr();
    assert!(refusal(world.notes.graph.token()).contains("neither claude nor codex"));
    install_tools(&world, "tools");
    assert!(refusal(world.notes.graph.read_only_token()).contains("read-only"));
    assert!(!world.path(CONFIG).exists());
}

#[test]
fn the_browsers_obstacles_are_named_while_init_waits_for_the_token() {
    let world = World::new();
    install_tools(&world, "tools");
    let mut init = world.spawn(fresh(&world, &["init"], "").stdin(Stdio::piped()));
    wait_until("the advice", || ["Safari", "local network"].iter().all(|word| init.stdout().contains(word)));
    assert!(init.is_running());
}

#[test]
fn a_cli_is_not_named_through_a_link_that_ends_with_the_shell() {
    let world = World::new();
    install_tools(&world, "node/bin");
    fs::create_dir(world.path("fnm_multishells")).unwrap();
    symlink(world.path("node"), world.path("fnm_multishells/1")).unwrap();
    let mut init = fresh(&world, &["init"], world.notes.graph.token());
    finish(&world, init.env("PATH", world.path("fnm_multishells/1/bin")), true);
    assert!(fs::read_to_string(world.path(CONFIG)).unwrap().contains("/node/bin/claude\""));
}

#[test]
fn completions_offer_only_the_commands_for_people() {
    let world = World::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = world.order(&["completions", shell]);
        assert!(["rebaseline", "log-format", "no-service"].iter().all(|word| script.contains(word)));
        assert!(!script.contains("supervise") && !script.contains("demo-agent"));
    }
}
