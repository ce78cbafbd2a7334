//! Which kubeconfig files are read, and how they are merged.

use super::*;

/// A kubeconfig with only these fields of another.
fn part(config: &Value, fields: &[&str]) -> Value {
    fields
        .iter()
        .map(|field| (*field, config[field].clone()))
        .collect()
}

#[test]
fn the_first_file_wins_for_each_name_and_for_the_current_context() {
    let m = Machine::new();
    m.write("a", m.config());
    let other = m
        .config()
        .set(
            "clusters.0.cluster",
            m.config().at("clusters.1.cluster").clone(),
        )
        .set("users.0.user", json!({"token": m.alice, "as": "ignored"}))
        .set("contexts.0.context.namespace", "other")
        .set("current-context", "two");
    m.write("b", &other);
    m.both_reach("KUBECONFIG=a:b", "admin in one at first");
    m.both_reach("KUBECONFIG=b:a", "bob in two at second");
    m.write("b", other.set("users.0.user.as", ""));
    m.both_reach("KUBECONFIG=b:a --context=one", "alice in other at second");
    m.write("a", m.config().set("current-context", ""));
    m.both_reach("KUBECONFIG=a:b", "bob in two at second");
}

#[test]
fn a_context_its_cluster_and_its_user_may_be_in_different_files_among_missing_and_empty_ones() {
    let m = Machine::new();
    let config = m.config().set("current-context", "two");
    for field in ["clusters", "users", "contexts", "current-context"] {
        let text = serde_saphyr::to_string(&part(&config, &[field])).unwrap();
        m.write(field, text.replace('\n', "\r\n"));
    }
    m.write("empty", "");
    m.write("comment", "# nothing yet\n");
    m.both_reach(
        "KUBECONFIG=:missing:empty:users::comment:contexts:users:current-context:clusters:",
        "bob in two at second",
    );
    m.both_refuse(
        "KUBECONFIG=contexts:users:clusters",
        &["no current context in contexts, users", "--context"],
    );
    m.both_refuse(
        "KUBECONFIG=contexts:users:current-context",
        &["no cluster named \"second\""],
    );
}

#[test]
fn the_flag_goes_before_the_variable_and_the_variable_before_the_default_file() {
    let m = Machine::new();
    m.write("a", m.config().set("current-context", "two"));
    m.write("b", m.config().set("contexts.0.context.user", "alice"));
    m.both_reach("KUBECONFIG=", "admin in one at first");
    m.both_reach("KUBECONFIG=a --kubeconfig=", "bob in two at second");
    m.both_reach("KUBECONFIG=a --kubeconfig=b", "alice in one at first");
    m.both_refuse(
        "KUBECONFIG=a --kubeconfig=missing",
        &["cannot read missing"],
    );
    m.both_refuse("--kubeconfig=a:b", &["cannot read a:b"]);
    m.both_refuse("KUBECONFIG=missing", &["found no file at missing"]);
    m.both_refuse("KUBECONFIG=:", &["found no file"]);
}

#[test]
fn a_broken_file_is_named_and_not_quoted() {
    let m = Machine::new();
    m.write("broken", "users:\n- name: a\n  user: {token: \"s3cret}\n");
    m.both_refuse("KUBECONFIG=.kube/config:broken", &["broken: ", "line 3"]);
    m.both_refuse("KUBECONFIG=.kube/config:bin", &["cannot read bin"]);
    m.write(DEFAULT, m.config().set("current-context", "gone"));
    m.both_refuse("", &["no context named \"gone\""]);
    m.both_reach("--context=two", "bob in two at second");
}

#[test]
fn a_relative_path_starts_at_the_file_that_holds_it() {
    let m = Machine::new();
    let config = m
        .config()
        .with(
            "clusters.0.cluster",
            "{certificate-authority-data: null, certificate-authority: own.crt}",
        )
        .with(
            "users.0.user",
            "{token: null, client-certificate: own.crt, client-key: ../client.key}",
        )
        .with("users.1.user", "{token: null, tokenFile: token}");
    m.write(
        "a/config",
        part(&config, &["clusters", "contexts", "current-context"]),
    );
    m.write("a/own.crt", m.read("ca.crt"));
    m.write("b/config", part(&config, &["users"]));
    m.write("b/own.crt", m.read("client.crt"));
    m.write("b/token", format!("{}\r\n", m.alice));
    m.both_reach(
        "KUBECONFIG=a/config:b/config",
        "certificate:1 in one at first",
    );
    m.both_reach(
        "KUBECONFIG=a/config:b/config --user=alice",
        "alice in one at first",
    );
    fs::remove_file(m.path("b/token")).unwrap();
    m.both_refuse(
        "KUBECONFIG=a/config:b/config --user=alice",
        &["cannot read b/token"],
    );
}

#[test]
fn an_empty_field_is_no_field_and_fields_that_contradict_each_other_are_refused() {
    let m = Machine::new();
    let empty = m
        .config()
        .with(
            "clusters.0.cluster",
            "{certificate-authority: '', proxy-url: '', tls-server-name: ''}",
        )
        .with(
            "users.0.user",
            "{tokenFile: '', client-certificate-data: '', username: '', as-groups: []}",
        )
        .set("contexts.0.context.namespace", "");
    m.write(DEFAULT, empty);
    m.both_reach("", "admin in default at first");
    m.write(
        DEFAULT,
        m.config()
            .set("clusters.0.cluster.insecure-skip-tls-verify", true),
    );
    m.both_refuse(
        "",
        &["both certificate-authority-data and insecure-skip-tls-verify"],
    );
    m.set_user(json!({"token": "s3cret\n"}));
    m.both_refuse("", &["token", "line break"]);
    m.write("token", &m.bob);
    m.set_user(json!({"token": m.alice, "tokenFile": "../token"}));
    m.both_reach("", "bob in one at first");
}

#[test]
fn a_kubeconfig_from_a_pipe_is_read_once() {
    let m = Machine::new();
    let config = m
        .config()
        .set("contexts.0.context.namespace", m.t.namespace.as_str());
    let line = "submit --kubeconfig=/dev/stdin --image=busybox --dry-run=server -o json";
    let created = yaml(&m.muster(line, &config.to_string()).ok());
    assert_eq!(created.text("metadata.namespace"), m.t.namespace);
}

/// kubectl is not compared, since it looks for the pod's account at a fixed path outside the test's folder.
#[test]
fn in_a_pod_any_kubeconfig_with_a_cluster_goes_before_the_pods_account() {
    let m = Machine::new();
    // Without a port, the pod's account leads to no address.
    let list = |line: &str| m.of_muster(&format!("KUBERNETES_SERVICE_HOST=127.0.0.1 {line}"));
    assert_eq!(list("").0.unwrap().summary(), "admin in one at first");
    m.write("broken", "clusters: 7");
    assert_mentions(
        list("KUBECONFIG=broken").1.err,
        &["cannot use the kubeconfig"],
    );
    fs::remove_file(m.path(DEFAULT)).unwrap();
    for line in ["", "KUBECONFIG=", "KUBECONFIG=missing"] {
        assert_mentions(list(line).1.err, &["cannot use the pod's account"]);
    }
}
