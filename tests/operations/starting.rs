//! What a controller says when it cannot start.

use std::convert::identity;
use std::net::TcpListener;

use crate::harness::*;
use crate::replica::Replica;
use crate::scenario;

#[track_caller]
fn fails_in_one_line(mut replica: Replica, words: &[&str]) {
    assert!(!replica.exits().success());
    let log = replica.log();
    assert!(
        log.lines().count() == 1 && log.starts_with("error: "),
        "{log}"
    );
    assert_mentions(log, words);
}

#[test]
fn a_wrong_flag_or_value_is_one_line() {
    let (t, taken) = (scenario(), TcpListener::bind("127.0.0.1:0").unwrap());
    let listen = format!("--listen={}", taken.local_addr().unwrap());
    for (flag, words) in [
        ("--lissen=1", &["--lissen", "similar", "--listen"][..]),
        ("--disable=spark", &["--disable", "kubeflow-spark"]),
        (
            "--watch-namespace=Team_A",
            &["Team_A", "not the name of a namespace"],
        ),
        ("--watch-namespace-selector=a b", &["a b", "key=value"]),
        (
            "--allow-kind=Role.rbac.authorization.k8s.io",
            &["--allow-kind", "grants rights"],
        ),
        ("--log=a=b", &["--log"]),
        (&listen, &["--listen", "in use"]),
    ] {
        fails_in_one_line(Replica::start(&t, identity, &[flag]), words);
    }
}

#[test]
fn a_wrong_kubeconfig_is_one_line() {
    let (t, mute) = (scenario(), TcpListener::bind("127.0.0.1:0").unwrap());
    let server = format!("https://{}", mute.local_addr().unwrap());
    std::thread::spawn(move || mute.incoming().for_each(drop));
    let with = |path: &str, value: Value| Replica::start(&t, |config| config.set(path, value), &[]);
    fails_in_one_line(
        with("current-context", "nowhere".into()),
        &["kubeconfig", "nowhere"],
    );
    fails_in_one_line(with("clusters", 7.into()), &["kubeconfig"]);
    fails_in_one_line(
        with("clusters.0.cluster.server", server.as_str().into()),
        &["cannot connect", &server],
    );
    let stranger = |config: Value| {
        config
            .set("users.0.user", Value::Null)
            .set("users.0.user.token", "wrong")
    };
    fails_in_one_line(
        Replica::start(&t, stranger, &[]),
        &["cannot connect", "Unauthorized"],
    );
}

#[test]
fn a_missing_right_is_named_by_its_verb_and_resource() {
    let t = scenario();
    let as_nobody = |config: Value| config.set("users.0.user.as", t.namespace.as_str());
    let mut candidate = Replica::start(&t, as_nobody, &[]);
    assert!(!candidate.exits().success());
    assert_mentions(candidate.log(), &[r#"cannot get resource "leases""#]);

    let flags = [
        "--no-leader-election",
        "--listen=127.0.0.1:0",
        "--watch-namespace",
        &t.namespace,
    ];
    let muster = Replica::start(&t, as_nobody, &flags);
    muster.until("/readyz", 503, &[r#"cannot list resource "nodes""#]);
    assert_eq!(muster.get("/healthz").0, 200);

    let (role, user) = (t.namespace.as_str(), format!("--user={}", t.namespace));
    t.kubectl(
        &[
            "create",
            "clusterrole",
            role,
            "--verb=list,watch",
            "--resource=*.*",
        ],
        "",
    )
    .unwrap();
    t.kubectl(
        &[
            "create",
            "clusterrolebinding",
            role,
            "--clusterrole",
            role,
            &user,
        ],
        "",
    )
    .unwrap();
    t.submit(gang("work", 1, endless("1")));
    muster.logs(r#"cannot update resource "wrappers/status""#);
}
