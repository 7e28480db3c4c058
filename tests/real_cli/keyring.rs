//! A codex run has the login that `codex login` saved, wherever that is. The keyring is a real one, on a D-Bus session
//! of the test's own.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Process, wait_until};
use crate::stage::Stage;

const KEY: &str = "sk-made-up-5d1e07";
/// It names no folder of services, so the bus starts nothing by itself.
const BUS_CONFIG: &str = r#"<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen>
    <policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>
    </busconfig>"#;

struct Desktop {
    stage: Stage,
    bus: String,
    folder: TempDir,
}

impl Desktop {
    /// Nothing listens on its bus yet.
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let bus = format!("unix:path={}/bus", folder.path().display());
        let env = json!({ "CODEX_HOME": folder.path(), "DBUS_SESSION_BUS_ADDRESS": bus, "MOCK_WANTS_LOGIN": "true" });
        Self { stage: Stage::start(json!({ "executor": "codex", "env": env })), bus, folder }
    }

    fn spawn(&self, words: &[&str], input: &str) -> Process {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.folder).stdin(Stdio::piped()).env_clear();
        command.envs(["HOME", "XDG_RUNTIME_DIR", "CODEX_HOME"].map(|name| (name, self.folder.path())));
        command.env("PATH", "/usr/bin:/bin").env("DBUS_SESSION_BUS_ADDRESS", &self.bus);
        let mut process = self.stage.world.spawn(&mut command);
        process.take_stdin().write_all(input.as_bytes()).unwrap();
        process
    }

    fn start_keyring(&self) -> [Process; 2] {
        fs::write(self.folder.path().join("bus.conf"), BUS_CONFIG).unwrap();
        let bus = ["dbus-daemon", "--config-file=bus.conf", "--print-address", "--address", &self.bus];
        let bus = self.spawn(&bus, "");
        wait_until("the bus", || bus.stdout().ends_with('\n'));
        let keyring = ["gnome-keyring-daemon", "--foreground", "--components=secrets", "--unlock"];
        let keyring = self.spawn(&keyring, "a made-up password");
        let probe = "dbus-send --session --print-reply --dest=org.freedesktop.secrets /org/freedesktop/secrets \
                     org.freedesktop.Secret.Service.ReadAlias string:default";
        wait_until("the keyring", || {
            let mut probe = self.spawn(&Vec::from_iter(probe.split(' ')), "");
            probe.wait().success() && probe.stdout().contains("/collection/")
        });
        [keyring, bus]
    }

    fn configure(&self, config: &str) {
        let config = format!("developer_instructions = 'canary'\n{config}");
        fs::write(self.folder.path().join("config.toml"), config).unwrap();
    }

    fn log_in(&self, config: &str) {
        self.configure(config);
        let codex = self.stage.world.path("real/codex");
        assert!(self.spawn(&[codex.to_str().unwrap(), "login", "--with-api-key"], KEY).wait().success());
    }

    fn has_login_file(&self) -> bool {
        self.folder.path().join("auth.json").exists()
    }

    /// Whether a run has the login. `doctor` must say the same.
    fn is_logged_in(&self) -> bool {
        let world = &self.stage.world;
        let turn = self.stage.ask("who are you?", json!([{ "text": "Me." }]));
        assert!(!turn.sent.contains("canary"), "another of the user's settings came in");
        let has_key = fs::read_to_string(world.path("real/requests.jsonl")).unwrap().contains(KEY);
        let doctor = world.cli(&["doctor", "--login", "--json"]).stdout();
        assert!(
            doctor.contains(if has_key { "this login is no plan" } else { "nobody is logged in" }),
            "{doctor}"
        );
        has_key
    }
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_finds_a_login_in_the_keyring() {
    for config in [
        "cli_auth_credentials_store = 'keyring'",
        "cli_auth_credentials_store = 'auto'",
        "cli_auth_credentials_store = 'keyring'\nfeatures.secret_auth_storage = true",
    ] {
        let desktop = Desktop::new();
        let _keyring = desktop.start_keyring();
        desktop.log_in(config);
        assert!(!desktop.has_login_file() && desktop.is_logged_in(), "{config}");

        desktop.configure("");
        assert!(!desktop.is_logged_in(), "the keyring was used unasked");
    }
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_finds_a_login_in_a_file_where_there_is_no_keyring() {
    for config in ["", "cli_auth_credentials_store = 'file'", "cli_auth_credentials_store = 'auto'"] {
        let desktop = Desktop::new();
        desktop.log_in(config);
        assert!(desktop.has_login_file() && desktop.is_logged_in(), "{config}");
    }
}
