//! What the README, the tutorial and the recipes say holds.

use std::fs;

use km_agent_dispatch::testing::WORKSPACE_ID;
use serde_json::Value;

use crate::harness::{Script, World, vacant_port};
use crate::service::{command, finish, install_tools};

const README: &str = include_str!("../../README.md");
const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const RECIPES: &str = include_str!("../../docs/recipes.md");

/// The contents of a page's code blocks in this language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_readme_opens_with_what_the_demo_prints() {
    let printed = World::new().order(&["demo"]);
    let mut printed_lines = printed.lines().map(str::trim);
    for line in blocks(README, "text")[0].lines().map(str::trim) {
        assert!(printed_lines.any(|printed| printed == line), "the demo does not print {line:?}:\n{printed}");
    }
}

#[test]
fn every_recipe_loads_with_no_warning() {
    let recipes = blocks(RECIPES, "json");
    assert_eq!(recipes.len(), RECIPES.matches("\n## ").count(), "each recipe has one config");
    let world = World::new();
    install_tools(&world, "tools");
    // `doctor` reads boards, and must not ask GitHub.
    let local_board = format!(r#""kind": "board", "apiUrl": "http://127.0.0.1:{}""#, vacant_port());
    for recipe in recipes {
        let config =
            recipe.replace("YOUR_WORKSPACE_ID", WORKSPACE_ID).replace(r#""kind": "board""#, &local_board);
        world.write("agent-dispatch.json", config);
        let mut doctor = world.spawn(&mut command(&world, &["doctor", "--json"]));
        doctor.wait();
        let checks: Vec<Value> = serde_json::from_str(&doctor.stdout()).unwrap();
        let statuses = |name: &str| -> Vec<&Value> {
            checks.iter().filter(|check| check["check"] == name).map(|check| &check["status"]).collect()
        };
        assert_eq!(statuses("config"), ["ok"], "{recipe}{checks:#?}");
        if recipe.contains(r#""kind": "query""#) {
            assert_eq!(statuses("watcher reading-list"), ["ok"], "{checks:#?}");
        }
    }
}

/// With the stand-in app and a scripted agent. The service manager is a fake, so the test starts the daemon.
#[test]
fn the_tutorial_leads_to_a_follow_up() {
    let world = World::new();
    for file in ["km/agent-dispatch.json", "km/agent-token.json"] {
        fs::remove_file(world.path(file)).unwrap();
    }
    install_tools(&world, "tools");
    let run = |args: &[&str]| {
        assert!(TUTORIAL.contains(&format!("km-agent-dispatch {}", args[0])), "{args:?}");
        let token = fs::File::open(world.write("pasted", world.notes.graph.token())).unwrap();
        let printed = finish(&world, command(&world, args).stdin(token), true).stdout();
        println!("$ {}\n{printed}", args.join(" "));
        printed
    };
    let shows = |printed: &str, text: &str| {
        assert!(printed.contains(text) && TUTORIAL.contains(text), "{text:?} in:\n{printed}");
    };

    let printed = run(&["init", "--service"]);
    for text in ["Found claude at", "Paired profile agent-dispatch.", "Wrote ", "[[claude]] say hello"] {
        shows(&printed, text);
    }
    run(&["doctor"]);

    // From here on `claude` is the scripted agent, and requests do not wait for typing to stop.
    let config = fs::read_to_string(world.path("km/agent-dispatch.json")).unwrap();
    let config =
        config.replace("tools/claude", "agents/claude").replace(r#""kind""#, r#""quietMs": 0, "kind""#);
    world.write("agent-dispatch.json", config);
    world.agents.plan([Script::start().answer("- The first point\n- The second point")]);
    let _daemon = world.start();

    let typed =
        |number: usize| blocks(TUTORIAL, "markdown")[number].lines().rfind(|line| line.contains("[["));
    let text = |number| typed(number).unwrap().trim_start_matches([' ', '-']);
    let request = world.notes.add(&world.notes.page, text(0));
    world.notes.reach(&request, "done");
    let reply = world.notes.reply_blocks(&request).pop().unwrap();
    let follow_up = world.notes.add(reply["id"].as_str().unwrap(), text(1));
    world.notes.reach(&follow_up, "done");
    assert!(world.agents.run(1).resumed);
    assert_eq!(world.agents.run(1).session, world.agents.run(0).session);

    world.wait_for_state(&follow_up, "closed");
    shows(&run(&["status"]), "2 of 10 runs this hour");
    shows(&run(&["runs"]), "claude-mentions");
    shows(&run(&["logs", &request[..8]]), "Resume by hand");

    run(&["pause", "--all"]);
    let held = world.notes.mention("say hello");
    world.notes.reach(&held, "queued");
    shows(&run(&["explain"]), "paused");
    run(&["resume", "--all"]);
    world.notes.reach(&held, "done");
    run(&["service", "uninstall"]);
}
