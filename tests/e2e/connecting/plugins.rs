//! Exec plug-ins.

use super::*;

const V1: &str = "client.authentication.k8s.io/v1";

/// Notes each run in `runs`. Its nth run prints `answer-n`, or else `answer`, with SOON replaced by a time.
const PLUGIN: &str = r#"
cd "$HOME"
printf '{"arguments": "%s", "colour": "%s", "input": "%s", "request": %s}\n' \
    "$*" "$COLOUR" "$([ -t 0 ] && echo terminal || cat)" "$(printf %s "$KUBERNETES_EXEC_INFO")" >> runs
answer=answer-$(wc -l < runs)
[ -e $answer ] || answer=answer
sed "s/SOON/$(date -u -d '2 seconds' +%FT%TZ)/" $answer
echo 'a word from the plug-in' >&2
exit ${CODE:-0}"#;

fn answer(status: Value) -> Value {
    json!({"apiVersion": V1, "kind": "ExecCredential", "status": status})
}

fn exec() -> Value {
    json!({"apiVersion": V1, "command": "plugin", "interactiveMode": "IfAvailable"})
}

/// The current user has a plug-in on PATH, which returns alice's token.
fn machine() -> Machine {
    let m = Machine::new();
    m.write_script("bin/plugin", PLUGIN);
    m.write("answer", answer(json!({"token": m.alice})));
    m.set_user(json!({"exec": exec()}));
    m
}

fn certificate(m: &Machine, chain: &[&str]) -> Value {
    let chain = String::from_iter(chain.iter().map(|name| m.read(name)));
    json!({"clientCertificateData": chain, "clientKeyData": m.read("client.key")})
}

/// The runs since the last call.
fn runs(m: &Machine) -> Vec<Value> {
    let all = m.read("runs");
    m.write("runs", "");
    all.lines().map(yaml).collect()
}

#[test]
fn a_plugin_runs_once_with_its_arguments_its_variables_and_the_clusters_details() {
    let m = machine();
    m.write_script("own/tools/plugin", PLUGIN);
    let exec = exec().with(
        "",
        "{command: tools/plugin, args: [get, a b], env: [{name: COLOUR, value: red}], provideClusterInfo: true}",
    );
    let extension = "[{name: client.authentication.k8s.io/exec, extension: {audience: lab}}]";
    let config = m
        .config()
        .set("users.0.user", json!({"token": null, "exec": exec}));
    m.write(
        "own/config",
        config.with("clusters.0.cluster.extensions", extension),
    );
    // kube's own code would run it again for each request in the last minute.
    let end = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(55);
    m.write(
        "answer",
        answer(json!({"token": m.alice, "expirationTimestamp": end.to_string()})),
    );
    m.both_reach(
        "KUBECONFIG=own/config COLOUR=blue --tls-server-name=kubernetes",
        "alice in one at first",
    );
    let [theirs, ours] = runs(&m).try_into().unwrap();
    assert_eq!(ours, theirs);
    assert_mentions(
        ours,
        &[
            "get a b",
            "red",
            "audience",
            "certificate-authority-data",
            "kubernetes",
        ],
    );
}

#[test]
fn a_plugin_may_return_a_certificate_and_does_not_run_beside_another_credential() {
    let m = machine();
    m.write("answer", answer(certificate(&m, &["client.crt"])));
    m.both_reach("", "certificate:1 in one at first");
    assert_eq!(runs(&m).len(), 2);
    m.both_reach(&format!("--token={}", m.bob), "bob in one at first");
    m.both_reach(
        "--client-certificate=client.crt --client-key=client.key",
        "certificate:1 in one at first",
    );
    m.muster("submit --image=busybox --dry-run", "").ok();
    assert_eq!(runs(&m), [Value::Null; 0]);
}

#[test]
fn a_plugin_gets_standard_input_only_if_that_is_a_terminal_and_its_mode_allows() {
    let m = machine();
    m.muster("list", "unread");
    let [piped] = runs(&m).try_into().unwrap();
    assert_eq!(piped["input"], "");
    assert_eq!(piped.at("request.spec.interactive"), false);

    for (mode, is_interactive) in [("Never", false), ("IfAvailable", true), ("Always", true)] {
        m.set_user(json!({"exec": exec().set("interactiveMode", mode)}));
        let script = format!("kubectl get --raw=/version; '{MUSTER}' list");
        let variables = ["HOME", "PATH"]
            .into_iter()
            .zip([m.path(""), m.path("bin")]);
        let mut terminal = Command::new("python3");
        terminal
            .args([
                "-c",
                "import pty, sys; pty.spawn(sys.argv[1:])",
                "env",
                "-i",
            ])
            .args(variables.map(|(name, path)| format!("{name}={}", path.display())))
            .args(["/bin/sh", "-c", &script]);
        assert!(terminal.output().unwrap().status.success());
        let [theirs, ours] = runs(&m).try_into().unwrap();
        assert_eq!(ours, theirs);
        assert_eq!(ours["input"] == "terminal", is_interactive);
    }
    m.first.take();
    m.both_refuse("", &["interactiveMode Always", "not a terminal"]);
}

#[test]
fn a_plugin_that_is_missing_or_fails_is_named_with_its_own_words_but_not_its_output() {
    let m = machine();
    m.both_refuse(
        "CODE=3",
        &[
            "a word from the plug-in",
            "\"plugin\" failed (exit status: 3)",
        ],
    );
    for (output, words) in [
        (json!("s3cret"), "did not print an ExecCredential"),
        (
            answer(json!({"token": m.alice})).set("apiVersion", format!("{V1}beta1")),
            "apiVersion",
        ),
        (
            answer(json!({"clientKeyData": "s3cret"})),
            "neither a token nor a certificate",
        ),
    ] {
        m.write("answer", output);
        m.both_refuse("", &[words]);
    }
    for (fields, words) in [
        (
            r#"{command: absent, args: [s3cret], installHint: "Get it\nfrom IT"}"#,
            "not found\nGet it\nfrom IT",
        ),
        (
            "{apiVersion: client.authentication.k8s.io/v1alpha1}",
            "needs the apiVersion",
        ),
        ("{interactiveMode: null}", "needs an interactiveMode"),
    ] {
        m.set_user(json!({"exec": exec().with("", fields)}));
        m.both_refuse("", &[words]);
    }
}

/// Runs `muster wait`, which asks again and again, until the plug-in's second answer is in use.
fn renews(m: &Machine, first: Value, second: Value, is_second: impl Fn(&mocks::Request) -> bool) {
    m.t.submit(gang("work", 1, endless("1")).set("spec.suspend", true));
    m.write("answer-1", answer(first));
    m.write("answer", answer(second));
    let _waiting = m.start(&format!("wait work -n {}", m.t.namespace));
    for _ in 0..2 {
        m.until_request("a request with the new credential", &is_second);
    }
    assert_eq!(runs(m).len(), 2);
}

#[test]
fn a_plugins_token_is_renewed_once_it_has_expired() {
    let m = machine();
    let first = json!({"token": m.server.admin_token, "expirationTimestamp": "SOON"});
    let second = json!({"token": mocks::id_token("new", 600)});
    renews(&m, first, second, |request| {
        request.header("impersonate-user") == "oidc:new"
    });
}

#[test]
fn a_plugins_certificate_is_renewed_once_it_has_expired() {
    let m = machine();
    let first = certificate(&m, &["client.crt"]).set("expirationTimestamp", "SOON");
    let second = certificate(&m, &["client.crt", "ca.crt"]);
    renews(&m, first, second, |request| {
        request.header("impersonate-user") == "certificate:2"
    });
}

#[test]
fn a_plugins_token_is_renewed_once_the_server_refuses_it() {
    let m = machine();
    m.write(
        "answer-1",
        answer(json!({"token": mocks::id_token("old", 600)})),
    );
    m.write(
        "answer",
        answer(json!({"token": mocks::id_token("new", 600)})),
    );
    let _dashboard = m.start("ui --port=0 -n one");
    m.until_request("a watch", |request| request.line.contains("watch=true"));
    m.first.revoke("oidc:old");
    m.until_request("the new token", |request| {
        request.header("impersonate-user") == "oidc:new"
    });
    assert_eq!(runs(&m).len(), 2);
}
