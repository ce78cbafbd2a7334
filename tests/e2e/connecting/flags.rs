//! The flags that override the kubeconfig, and impersonation.

use super::*;

#[test]
fn flags_choose_the_context_the_cluster_the_user_and_the_namespace() {
    let m = Machine::new();
    m.both_reach(
        "--context=two --user=alice -n other",
        "alice in other at second",
    );
    m.both_reach("--context= --cluster=second", "admin in one at second");
    for kind in ["context", "cluster", "user"] {
        m.both_refuse(
            &format!("--{kind}=gone"),
            &[&format!("no {kind} named \"gone\"")],
        );
    }
    m.write(DEFAULT, m.config().set("current-context", ""));
    m.both_reach(
        "--cluster=second --user=alice",
        "alice in default at second",
    );
}

#[test]
fn flags_override_the_server_and_the_credentials_or_stand_in_for_a_kubeconfig() {
    let m = Machine::new();
    let (server, token) = (
        format!("https://{}", m.second.address),
        format!("--token={}", m.alice),
    );
    m.write(
        DEFAULT,
        m.config()
            .set("clusters.0.cluster.tls-server-name", "wrong"),
    );
    m.both_reach(&format!("-s {server} {token}"), "alice in one at second");
    m.both_reach("--tls-server-name=kubernetes", "admin in one at first");
    m.both_reach("--insecure-skip-tls-verify", "admin in one at first");
    m.both_refuse(
        "--insecure-skip-tls-verify=false",
        &["cannot connect", "certificate", "wrong"],
    );
    m.both_refuse("--context=two --token=s3cret", &["Unauthorized"]);
    m.both_refuse(
        "--certificate-authority=client.key",
        &["certificate authority", "PEM"],
    );
    let certificate = "--client-certificate=client.crt --client-key=client.key";
    m.both_reach(
        &format!(
            "KUBECONFIG=missing --server={server} --certificate-authority=ca.crt {certificate}"
        ),
        "certificate:1 in default at second",
    );
    let [data, key] = ["client.crt", "client.key"].map(|name| mocks::base64(&m.read(name)));
    m.set_user(json!({"client-certificate-data": data, "client-key-data": key}));
    m.both_refuse(
        certificate,
        &["both client-certificate and client-certificate-data"],
    );
}

#[test]
fn no_credential_is_sent_over_plain_http() {
    let m = Machine::new();
    for server in [
        format!("http://{}", m.first.address),
        m.first.address.to_string(),
    ] {
        let line = format!("--server={server} --as=carol");
        for (program, verb) in [
            (m.path("bin/kubectl"), "get --raw=/version"),
            (MUSTER.into(), "list"),
        ] {
            m.command(program, &format!("{verb} {line}"))
                .output()
                .unwrap();
            assert_eq!(
                m.first.take()[0].identity(),
                [("impersonate-user".into(), "carol".into())]
            );
        }
    }
}

#[test]
fn flags_and_the_kubeconfig_impersonate_and_each_flag_replaces_its_own_field() {
    let m = Machine::new();
    let line = "--as=carol --as-group=dev --as-group=a,b --as-uid=7";
    assert_eq!(
        m.both_reach(line, "carol+dev+a,b in one at first").user["uid"],
        "7"
    );
    m.both_refuse("--as-group=dev", &["--as"]);
    m.both_refuse("--as-uid=7", &["--as"]);
    m.both_refuse("--user=alice --as=carol", &["cannot impersonate"]);
    let fields =
        "{as: dave, as-groups: [ops], as-uid: '8', as-user-extra: {example.com/team: [ml]}}";
    m.write(DEFAULT, m.config().with("users.0.user", fields));
    let dave = m.both_reach("", "dave+ops in one at first").user;
    assert_eq!(
        (&dave["uid"], &dave["extra"]["example.com/team"]),
        (&json!("8"), &json!(["ml"]))
    );
    m.both_reach("--as=carol", "carol+ops in one at first");
    m.both_reach("--as-group=dev", "dave+dev in one at first");
}

#[test]
fn every_request_of_every_command_is_impersonated() {
    let m = Machine::new();
    m.t.node("cpu: 1");
    m.t.submit(gang("work", 1, script("1", "echo hello; sleep 600")))
        .reaches("Running");
    // A token file takes the path of credentials that are renewed, which has a client of its own.
    m.write("token", &m.server.admin_token);
    m.write(
        DEFAULT,
        m.config()
            .with("users.1.user", "{token: null, tokenFile: ../token}"),
    );
    let spark = "submit --dry-run=server spark-submit";
    let pi = "--conf=spark.kubernetes.container.image=spark:4.0.1 local:///pi.py";
    for (command, rest, expected) in [
        ("logs -f work", "", "/log?"),
        ("list -w", "--user=alice", "watch=true"),
        ("ui --port=0", "", "watch=true"),
        ("doctor", "--user=alice", "accessreviews"),
        (spark, pi, "dryRun"),
    ] {
        // Each command has its own user, since a request of the previous one may arrive late.
        let user = format!("carol-{}", command.split(' ').next().unwrap());
        let flags = format!("-n {} --as={user} --as-group=system:masters", m.t.namespace);
        let _running = m.start(&format!("{command} {flags} {rest}"));
        let requests = m.until_request(command, |request| {
            request.line.contains(expected) && request.header("impersonate-user") == user
        });
        for request in requests {
            assert!(
                request.header("impersonate-user").starts_with("carol-"),
                "{request:?}"
            );
        }
    }
}

#[test]
fn a_suggested_command_acts_on_the_cluster_that_was_asked() {
    let m = Machine::new();
    let work =
        m.t.submit(gang("work", 1, endless("1")).set("spec.suspend", true));
    work.reaches("Suspended");
    let (namespace, token) = (&m.t.namespace, &m.server.admin_token);
    let told = m.muster(
        &format!("--context=two why work -n {namespace} --token={token}"),
        "",
    );
    assert_mentions(
        told.ok(),
        &[&format!("$ muster --context=two resume -n {namespace} ")],
    );
}
