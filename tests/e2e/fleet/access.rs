//! TLS, client certificates and passwords.

use serde_json::json;

use super::*;

const GUIDE: &str = include_str!("../../../docs/fleet.md");

#[track_caller]
fn is_refused(world: &World, fleet: Value, words: &str) {
    world.configure(json!({ "fleet": fleet }));
    let check = fleet_checks(world).remove(0);
    assert!(check["status"] == "fail" && check.to_string().contains(words), "{check}");
}

#[test]
#[ignore = "needs etcd"]
fn the_guides_certificates_let_a_machine_in_and_nothing_less_does() {
    let world = World::new();
    let script =
        GUIDE.split("```").find(|block| block.starts_with("sh\n") && block.contains("openssl")).unwrap();
    let script = format!("set -e; cd km; {}", script.strip_prefix("sh\n").unwrap());
    assert!(world.in_shell(&[], &script).output().unwrap().status.success());
    let file = |flag: &str, name: &str| format!("--{flag}={}", world.path("km").join(name).display());
    let flags =
        [file("cert-file", "etcd.pem"), file("key-file", "etcd.key"), file("trusted-ca-file", "ca.pem")];
    let etcd = Etcd::start_with(1, "https", [&flags[..], &["--client-cert-auth".into()]].concat());

    let all = json!({ "caFile": "ca.pem", "certFile": "laptop.pem", "keyFile": "laptop.key" });
    let with = |keys| etcd.fleet("laptop", merged(all.clone(), keys));
    is_refused(&world, with(json!({ "caFile": null })), "check `fleet.caFile`");
    is_refused(&world, with(json!({ "certFile": null, "keyFile": null })), "`certFile`");
    is_refused(&world, with(json!({ "caFile": "ca.key" })), "ca.key: it holds no PEM certificate");
    is_refused(&world, with(json!({ "keyFile": "missing.key" })), "missing.key");
    is_refused(&world, with(json!({ "keyFile": "desktop.key" })), "`keyFile`");
    let laptop = join(world, with(json!({})), json!({}));
    assert_eq!(laptop.runs_after_a_sweep(), 0);
}

#[test]
#[ignore = "needs etcd"]
fn a_user_needs_its_password_and_the_right_to_its_prefix() {
    // Its tokens expire between two requests.
    let (world, etcd) = (World::new(), Etcd::start_with(1, "http", vec!["--auth-token-ttl=1".into()]));
    for command in [
        "user add root:secret",
        "user grant-role root root",
        "role add km",
        "role grant-permission km --prefix readwrite /km-agent-dispatch/",
        "role grant-permission km --prefix read /theirs/",
        "user add km:hunter2",
        "user grant-role km km",
        "auth enable",
    ] {
        etcd.ctl(0, &Vec::from_iter(command.split(' ')));
    }
    world.write("password", "\u{feff}hunter2\r\n");
    let login = json!({ "username": "km", "passwordFile": "password" });
    is_refused(&world, etcd.fleet("laptop", json!({})), "check `fleet.username`");
    is_refused(
        &world,
        etcd.fleet("laptop", json!({ "username": "km", "password": "wrong" })),
        "invalid user ID or password",
    );
    is_refused(
        &world,
        etcd.fleet("laptop", merged(login.clone(), json!({ "prefix": "/theirs" }))),
        "permission denied",
    );

    let laptop = join(world, etcd.fleet("laptop", login), json!({}));
    laptop.agents.plan([crate::harness::Script::start().shell("sleep 3").answer("slowly")]);
    assert_eq!([laptop.runs_after_a_sweep(), laptop.runs_after_a_sweep()], [0, 1]);
    let log = laptop.daemon.stderr();
    assert!(!log.contains("hunter2") && !log.contains("nothing starts without the fleet"), "{log}");
}
