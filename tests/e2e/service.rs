//! `service`, against fake service managers, and the log.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Process, World};

pub const PLIST: &str = "Library/LaunchAgents/org.knowledge-medium.agent-dispatch.plist";
pub const UNIT: &str = ".config/systemd/user/km-agent-dispatch.service";
pub const AWKWARD: &str = "a b&c%h$HOME${HOME}<é>";

/// Fills a folder with fakes of the service managers and the CLIs.
pub fn install_tools(world: &World, folder: &str) {
    fs::create_dir_all(world.path(folder)).unwrap();
    for name in ["launchctl", "systemctl", "claude", "codex"] {
        let fake = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/harness/fake-tool.sh");
        symlink(fake, world.path(folder).join(name)).unwrap();
    }
}

/// Our binary, with nothing on its PATH but the folder `tools`.
pub fn command(world: &World, args: &[&str]) -> Command {
    let mut command = world.command(args);
    command.env("PATH", world.path("tools"));
    command
}

#[track_caller]
pub fn finish(world: &World, command: &mut Command, succeeds: bool) -> Process {
    let mut process = world.spawn(command);
    assert_eq!(process.wait().success(), succeeds);
    process
}

/// What the fakes were asked since the last call.
pub fn calls(world: &World) -> String {
    let calls = fs::read_to_string(world.path("calls")).unwrap_or_default();
    fs::write(world.path("calls"), "").unwrap();
    calls
}

fn has(tool: &str) -> bool {
    let is_there = Command::new(tool).arg("--version").output().is_ok_and(|output| output.status.success());
    if !is_there {
        eprintln!("skipped, because {tool} is not installed");
    }
    is_there
}

/// Prints the service's file with the binary, the config and the PATH in awkward places, and secrets around.
fn print_awkward(world: &World, manager: &str) -> (String, [String; 3]) {
    let folder = world.path("").canonicalize().unwrap().join(AWKWARD);
    fs::create_dir(&folder).unwrap();
    let [program, config] = ["km-agent-dispatch", "it's \"a\\b\".json"].map(|name| folder.join(name));
    // Copied by another process: a file that this one has had open for writing can be "busy".
    assert!(
        Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_km-agent-dispatch"))
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    fs::copy(world.path("km/agent-dispatch.json"), &config).unwrap();
    let mut print = Command::new(&program);
    print.args(["service", "print", "--for", manager, "--config"]).arg(config.file_name().unwrap());
    print
        .current_dir(&folder)
        .env_clear()
        .env("HOME", &folder)
        .env("PATH", &folder)
        .env("XDG_CONFIG_HOME", "xdg");
    print.envs(
        ["AGENT_RUNTIME_TOKEN", "AGENT_RUNTIME_BRIDGE_SECRET", "ANTHROPIC_API_KEY"]
            .map(|name| (name, "hush")),
    );
    let text = finish(world, &mut print, true).stdout();
    assert!(!text.contains("hush"));
    (text, [folder, program, config].map(|path| path.to_str().unwrap().to_owned()))
}

#[test]
fn plistlib_reads_back_awkward_paths() {
    if !has("python3") {
        return;
    }
    let world = World::new();
    let (text, [folder, program, config]) = print_awkward(&world, "launchd");
    let script = "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let read = finish(
        &world,
        Command::new("python3").args(["-c", script]).arg(world.write("job.plist", text)),
        true,
    );
    let plist: Value = serde_json::from_str(&read.stdout()).unwrap();
    assert_eq!(plist["Label"], "org.knowledge-medium.agent-dispatch");
    assert_eq!(plist["ProgramArguments"], json!([program, "--config", config]));
    let path = format!("{folder}:{}", world.path("agents").canonicalize().unwrap().display());
    assert_eq!(
        plist["EnvironmentVariables"],
        json!({"PATH": path, "XDG_CONFIG_HOME": format!("{folder}/xdg")})
    );
    assert_eq!(plist["StandardErrorPath"], format!("{folder}/Library/Logs/km-agent-dispatch.log"));
    assert_eq!(plist["KeepAlive"], json!({"SuccessfulExit": false}));
    assert_eq!(plist["AbandonProcessGroup"], true);
    assert_eq!(plist["ProcessType"], "Interactive");
    assert_eq!(plist["MaterializeDatalessFiles"], true);
}

#[test]
fn systemd_reads_back_awkward_paths() {
    if !has("systemd-analyze") {
        return;
    }
    let world = World::new();
    let (text, [folder, ..]) = print_awkward(&world, "systemd");
    let mut verify = Command::new("systemd-analyze");
    verify.args(["verify", "--man=no"]).arg(world.write("km-agent-dispatch.service", text));
    // It fails unless the program is where the unit says.
    assert!(!finish(&world, &mut verify, true).stderr().contains("km-agent-dispatch.service"));
    let parsed = finish(&world, verify.env("SYSTEMD_LOG_LEVEL", "debug"), true).stdout();
    for line in [format!("Environment: XDG_CONFIG_HOME={folder}/xdg\n"), "KillMode: process\n".into()] {
        assert!(parsed.contains(&line), "no {line}");
    }
}

#[test]
fn launchd_takes_over_from_a_job_with_the_same_label() {
    let world = World::new();
    install_tools(&world, "tools");
    fs::create_dir_all(world.path(PLIST).parent().unwrap()).unwrap();
    fs::write(world.path(PLIST), "node daemon.js").unwrap();
    fs::write(world.path("job"), "running\n").unwrap();
    let service =
        |action| finish(&world, &mut command(&world, &["service", action, "--for", "launchd"]), true);
    let orders = || {
        let verb = |call: &str| call.split(' ').nth(1).unwrap().to_owned();
        calls(&world).lines().map(verb).filter(|verb| verb != "print").collect::<Vec<_>>()
    };

    service("install");
    assert_eq!(orders(), ["bootout", "enable", "bootstrap", "bootstrap"]);
    assert_eq!(fs::read_to_string(world.path(PLIST)).unwrap(), service("print").stdout());
    service("restart");
    assert_eq!(orders(), ["bootout", "bootstrap", "bootstrap"]);
    service("uninstall");
    assert_eq!(orders(), ["bootout"]);
    assert!(!world.path(PLIST).exists());
    assert!(service("uninstall").stdout().contains("not installed"));
}

#[test]
fn systemd_is_told_each_step_and_its_refusal_is_shown() {
    let world = World::new();
    install_tools(&world, "tools");
    let service = |action, succeeds| {
        finish(&world, &mut command(&world, &["service", action, "--for", "systemd"]), succeeds).stderr()
    };
    let orders = || calls(&world).replace("systemctl --user ", "").replace(" km-agent-dispatch.service", "");

    assert!(service("restart", false).contains("service install"));
    service("install", true);
    service("restart", true);
    assert_eq!(orders(), "daemon-reload\nenable\nrestart\nshow --property=MainPID\ndaemon-reload\nrestart\n");
    world.configure(json!({"runsPerHuor": 1}));
    assert!(service("restart", false).contains("runsPerHuor"));
    service("uninstall", true);
    assert_eq!(orders(), "disable --now\ndaemon-reload\n");
    assert!(!world.path(UNIT).exists());

    world.configure(json!({}));
    fs::write(world.path("refuse"), "").unwrap();
    assert!(service("install", false).contains("no session"));
    assert!(!world.path(UNIT).exists());
}

#[test]
fn the_service_gets_what_is_no_secret_and_each_secret_gets_a_fix() {
    let secrets = [
        ("GH_TOKEN", "hush", "gh auth login"),
        ("GITHUB_TOKEN", "hush", "gh auth login"),
        ("HTTP_PROXY", "http://me:hush@proxy.invalid:1", "no login"),
        ("all_proxy", "me:hush@proxy.invalid:1", "no login"),
        ("https_proxy", "http://hush@proxy.invalid", "no login"),
        ("AGENT_RUNTIME_TOKEN", "hush", "connect"),
        ("CLAUDE_CODE_OAUTH_TOKEN", "hush", "claude auth login"),
        ("ANTHROPIC_API_KEY", "hush", "runner's `env`"),
    ];
    for (manager, file, by_hand) in
        [("launchd", PLIST, "launchctl setenv"), ("systemd", UNIT, "EnvironmentFile=")]
    {
        let world = World::new();
        install_tools(&world, "tools");
        world.configure(json!({"billing": "api"}));
        let home = world.path("").canonicalize().unwrap().display().to_string();
        let settings = [
            ("HTTPS_PROXY", "http://proxy.invalid:1", "http://proxy.invalid:1".to_owned()),
            ("no_proxy", "a.invalid,b.invalid", "a.invalid,b.invalid".to_owned()),
            ("GH_CONFIG_DIR", "gh", format!("{home}/gh")),
            ("NODE_EXTRA_CA_CERTS", "ca.pem", format!("{home}/ca.pem")),
            ("SSL_CERT_FILE", "/ca.pem", "/ca.pem".to_owned()),
            ("SSL_CERT_DIR", "/a:b", format!("/a:{home}/b")),
        ];
        let mut install = command(&world, &["service", "install", "--for", manager]);
        install.envs(secrets.map(|(name, value, _)| (name, value)));
        install.envs(settings.iter().map(|(name, value, _)| (name, value)));
        let said = finish(&world, &mut install, true).stderr();

        let written = fs::read_to_string(world.path(file)).unwrap().replace("</key>\n    <string>", "=");
        assert!(!written.contains("hush") && !said.contains("hush"));
        for (name, _, value) in settings {
            assert!(written.contains(&format!("{name}={value}")), "no {name} in {written}");
        }
        let warnings = Vec::from_iter(said.split("warning: ").skip(1));
        assert_eq!(warnings.len(), secrets.len(), "{said}");
        for (name, _, fix) in secrets {
            let says_all = |warning: &&str| [name, fix, by_hand].iter().all(|part| warning.contains(part));
            assert!(warnings.iter().any(says_all), "no fix for {name} in {said}");
        }
    }
}

#[test]
fn only_the_services_own_daemon_is_replaced() {
    let world = World::new();
    install_tools(&world, "tools");
    let install = |succeeds| {
        finish(&world, &mut command(&world, &["service", "install", "--for", "systemd"]), succeeds)
    };
    let _daemon = world.start();
    assert!(install(false).stderr().contains("already running"));
    assert!(!world.path(UNIT).exists());
    fs::write(world.path("job"), "running\n").unwrap();
    install(true);
}

#[test]
fn a_full_log_is_moved_aside_while_the_daemon_runs() {
    let world = World::new();
    let mut daemon = world.start();
    fs::File::options().write(true).open(world.path("logs/000.stderr")).unwrap().set_len(10 << 20).unwrap();
    world.notes.reach(&world.notes.mention("hello"), "done");
    daemon.wait_for_log("the log was full");
    assert!(daemon.stderr().starts_with("the log was full") && daemon.stderr().len() < 1 << 20);
    assert!(fs::read_to_string(world.path("logs/000.stderr.1")).unwrap().contains("watching: "));
    fs::remove_file(world.path("logs/000.stderr.1")).unwrap();
}
