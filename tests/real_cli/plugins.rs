//! A run has the installed plugins that its runner names, and no others.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::stage::Stage;

/// Installs and enables two plugins as a user would, each with one skill.
fn install_plugins(stage: &Stage) {
    let shop = stage.world.path("shop");
    let write = |path: &str, text: String| {
        fs::create_dir_all(shop.join(path).parent().unwrap()).unwrap();
        fs::write(shop.join(path), text).unwrap();
    };
    let plugins = ["tea", "coffee"].map(|name| {
        write(&format!("{name}/.claude-plugin/plugin.json"), json!({ "name": name }).to_string());
        write(
            &format!("{name}/skills/brew/SKILL.md"),
            format!("---\ndescription: A drink\n---\ncanary-{name}\n"),
        );
        json!({ "name": name, "source": format!("./{name}") })
    });
    let listing = json!({ "name": "shop", "owner": { "name": "shop" }, "plugins": plugins });
    write(".claude-plugin/marketplace.json", listing.to_string());

    for args in [&["marketplace", "add", "./shop"][..], &["install", "tea@shop"], &["install", "coffee@shop"]]
    {
        let (mut claude, home) = (Command::new(stage.world.path("real/claude")), stage.world.path(""));
        claude.arg("plugin").args(args).stdin(Stdio::null()).current_dir(&home);
        claude.env_clear().env("HOME", home).env("PATH", "/usr/bin:/bin");
        let output = claude.env("CLAUDE_CONFIG_DIR", stage.world.path("real/state")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_loads_the_allowed_plugin_alone() {
    let stage = Stage::start(json!({ "allowedTools": ["Skill"], "allowedPlugins": ["tea@shop"] }));
    install_plugins(&stage);
    let loaded = ["tea", "coffee"].map(|name| {
        let script = json!([{ "tool": "Skill", "input": { "skill": format!("{name}:brew") } }]);
        // The script goes in the prompt, or the mock would start it over when the skill's text arrives.
        stage.ask(&format!("MOCK:{script}"), json!([])).sent.contains(&format!("canary-{name}"))
    });
    assert_eq!(loaded, [true, false]);
}
