//! `muster ui` over plain HTTP. `tests/browser` has what needs a browser.

mod front;
mod plain;
mod staleness;

use super::*;

fn address(t: &Scenario, kind: &str, name: &str) -> String {
    format!("/work/{}/{kind}/{name}", t.namespace)
}

#[test]
fn the_dashboard_shows_queues_nodes_and_why_work_waits() {
    let t = LAB.shared();
    let node = t.node("cpu: 37");
    t.set_queue("max: {cpu: 31}");
    let ui = Dashboard::start(&t.kubeconfig(None), 0, &[]);
    let first = t.submit(gang("first", 2, endless("14")));
    first.reaches("Running");
    let second = t.submit(gang("second", 1, endless("12")));
    second.reaches("Pending");

    let (of_queue, of_node) = (
        r#"28<span class="soft"> of 31"#,
        r#"28<span class="soft"> of 37"#,
    );
    ui.until(&LAB, "/", &[&t.queue, of_queue, &node, of_node]);
    let waiting = ui.until(
        &LAB,
        &format!("/work?state=waiting&queue={}", t.queue),
        &[">second<", "1–1 of 1"],
    );
    assert!(!waiting.contains(">first<"), "{waiting}");
    ui.until(
        &LAB,
        &address(&t, "wrappers.muster.dev", "second"),
        &["Why it waits", ">12<", ">3<", ">9<"],
    );
    let pod = t.list(POD)[0].name().to_owned();
    ui.until(
        &LAB,
        &address(&t, "wrappers.muster.dev", "first"),
        &["Attempt 1 admitted", &pod, &node],
    );

    first.delete();
    ui.until(
        &LAB,
        &address(&t, "wrappers.muster.dev", "first"),
        &["There is no Wrapper first"],
    );
    ui.until(
        &LAB,
        &format!("/work?state=running&namespace={}", t.namespace),
        &[">second<", "1–1 of 1"],
    );
}

#[test]
fn the_dashboard_leaves_out_a_default_queue_that_is_switched_off() {
    let (t, default) = (LAB.exclusive(), "queue-root.default");
    Dashboard::start(&t.kubeconfig(None), 0, &[]).until(t.lab, "/", &[&t.queue, default]);
    let own = deployment("muster", 0, endless("1"))
        .with("metadata.labels", "{app.kubernetes.io/name: muster}");
    t.create(own.with(
        "spec.template.spec.containers.0.args",
        "[controller, --no-default-queue]",
    ));
    let ui = Dashboard::start(&t.kubeconfig(None), 0, &[]);
    // The notice shows that the Deployment has been read.
    let page = ui.until(
        t.lab,
        "/",
        &[
            &t.queue,
            "No controller runs",
            "/muster has no ready replica",
        ],
    );
    t.delete_all(DEPLOYMENT).unwrap();
    assert!(!page.contains(default), "{page}");
}

#[test]
fn a_tenant_sees_its_namespace_with_the_spark_ui_and_is_told_what_needs_more() {
    let t = scenario();
    let other = t.neighbour();
    other
        .submit(gang("theirs", 1, endless("1")))
        .reaches("Running");
    t.submit(kubeflow_spark("pi"));
    let ui = Dashboard::start(&t.tenant(), 0, &[]);

    let list = ui.until(
        &LAB,
        "/work",
        &[">pi<", &format!("namespace <b>{}</b> only", t.namespace)],
    );
    assert!(!list.contains("theirs"), "{list}");
    ui.until(
        &LAB,
        "/",
        &[
            "queues needs a cluster-wide read",
            "nodes needs a cluster-wide read",
        ],
    );
    let link = format!(r#"href="http://spark.example.com/{}/pi""#, t.namespace);
    ui.until(
        &LAB,
        &address(&t, "sparkapplications.sparkoperator.k8s.io", "pi"),
        &["pi-driver", &link],
    );
    ui.until(
        &LAB,
        &address(&other, "wrappers.muster.dev", "theirs"),
        &["You may not read", "forbidden"],
    );

    let stranger = Dashboard::start(&t.kubeconfig(Some("stranger")), 0, &[]);
    stranger.until(&LAB, "/work", &["You may not list work here", "forbidden"]);
}

#[test]
fn an_ended_application_links_to_its_history_here_and_on_the_command_line() {
    let t = scenario();
    let w = t.submit(kubeflow_spark("pi").with("spec.sparkConf", "spark.eventLog.enabled: 'true'"));
    let driver = t.driver("pi-driver");
    assert!(w.get().at("status.historyUrl").is_null());
    driver.exit(0);
    crate::kubeflow::shows(&t, "pi", "COMPLETED");
    let page = format!(
        "https://history.example.com/history/{}",
        driver.property("spark.app.id")
    );
    assert_mentions(t.muster(&["wait", "pi"], "").err, &[&page]);
    Dashboard::start(&t.kubeconfig(None), 0, &["-n", &t.namespace]).until(
        &LAB,
        &address(&t, "sparkapplications.sparkoperator.k8s.io", "pi"),
        &[&format!(r#"href="{page}""#)],
    );
}

#[test]
fn the_dashboard_only_reads_and_only_for_this_machine() {
    let t = LAB.shared();
    let ui = Dashboard::start(&t.kubeconfig(None), 0, &["-n", &t.namespace]);
    ui.until(
        &LAB,
        "/work",
        &["No work yet", "content-security-policy: default-src 'none'"],
    );
    for path in ["/", "/work", "/live/work", "/live.js"] {
        assert_mentions(
            ui.request("GET", path, "elsewhere.example"),
            &["403 Forbidden"],
        );
        assert_mentions(
            ui.request("POST", path, "localhost"),
            &["405 Method Not Allowed"],
        );
    }
    assert_mentions(
        ui.request("GET", "/work/../secrets/a", "localhost"),
        &["404 Not Found", "no such page"],
    );

    let second = t.muster(&["ui", "--port", &ui.port.to_string()], "");
    assert_eq!(second.code, 1);
    assert_mentions(second.err, &["cannot listen on port", "--port"]);
}
