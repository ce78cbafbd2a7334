//! What no schema can catch fails that one wrapper, names the item and the cause, and leaves nothing running.

use crate::harness::*;
use crate::scenario;

/// The item `bad` makes its wrapper invalid before its sound neighbour is created, and other wrappers still run.
#[track_caller]
fn assert_invalid(cases: impl IntoIterator<Item = (Value, &'static str)>) {
    let t = scenario();
    let jobs = t.record(JOB);
    for (index, (bad, cause)) in cases.into_iter().enumerate() {
        let w = t.submit(wrapper(
            &format!("case-{index}"),
            [job("sound", 1, endless("1")), bad],
        ));
        assert_eq!(w.fails("InvalidSpec", &["bad", cause]).number("attempt"), 0);
    }
    t.submit(gang("other", 1, instant("1")))
        .reaches("Completed");
    assert_eq!(jobs.created_names(), ["other"]);
}

fn bad_job() -> Value {
    item(job("bad", 1, endless("1")))
}

#[test]
fn a_kind_that_is_not_allowed_is_invalid() {
    assert_invalid([
        (object(SERVICE_ACCOUNT, "bad"), "--allow-kind"),
        (object(NAMESPACE, "bad"), "Namespace"),
        (
            object(
                Kind::new("rbac.authorization.k8s.io/v1", "RoleBinding"),
                "bad",
            ),
            "RoleBinding",
        ),
        (wrapper("bad", [config_map("inner")]), "Wrapper"),
    ]);
}

#[test]
fn an_item_in_another_namespace_is_invalid() {
    assert_invalid([(
        config_map("bad").set("metadata.namespace", "default"),
        "namespace",
    )]);
}

#[test]
fn a_template_of_the_wrong_shape_is_invalid() {
    assert_invalid([
        (job("bad", 1, endless("plenty")), "plenty"),
        (
            bad_job().set("template.spec.parallelism", "many"),
            "parallelism",
        ),
        (
            bad_job().set("template.spec.parallelism", -1),
            "parallelism",
        ),
        (
            bad_job().with("template.spec.template.spec.containers", "[]"),
            "container",
        ),
        (bad_job().set("template.metadata.labels", "text"), "labels"),
        (bad_job().set("template.metadata.name", "a/b"), "name"),
        (bad_job().set("template.metadata.name", "sound"), "already"),
    ]);
}

#[test]
fn rules_and_groups_that_cannot_work_are_invalid() {
    assert_invalid([
        (item(config_map("bad")).set("role", "Task"), "completeWhen"),
        (bad_job().with("completeWhen", "[container: main]"), "Pod"),
        (
            item(pod("bad", endless("1"))).with("failWhen", "[container: absent]"),
            "absent",
        ),
        (
            bad_job().with("taskGroups", "[{name: extra, path: spec.nowhere}]"),
            "spec.nowhere",
        ),
    ]);
}

#[test]
fn an_order_that_cannot_be_kept_is_invalid() {
    assert_invalid([
        (bad_job().with("after", "[absent]"), "absent"),
        (bad_job().with("after", "[bad]"), "cycle"),
    ]);
}

#[test]
fn an_item_after_one_that_has_no_end_is_invalid() {
    let t = scenario();
    let w = t.submit(wrapper(
        "work",
        [service("front", "x"), bad_job().with("after", "[front]")],
    ));
    w.fails("InvalidSpec", &["bad", "front", "no end"]);
}

#[test]
fn a_wrapper_past_a_limit_is_refused_with_that_limit() {
    let t = scenario();
    t.submit(gang("vast", 20_001, endless("1m")))
        .fails("InvalidSpec", &["20000"]);
    let nested = (0..80).fold(json!(1), |inner, _| json!({"a": inner}));
    t.submit(wrapper("deep", [config_map("bad").set("extra", nested)]))
        .fails("InvalidSpec", &["bad", "64"]);
}

#[test]
fn a_template_too_deep_for_a_json_parser_stalls_nobody() {
    let t = scenario();
    // As text, since this test's own parser would not read it either.
    let nested = format!("{}1{}", r#"{"a":"#.repeat(500), "}".repeat(500));
    let manifest = t
        .queued(wrapper("deep", [config_map("bad").set("extra", "NESTED")]))
        .to_string();
    t.kubectl(
        &["create", "-f", "-"],
        &manifest.replace(r#""NESTED""#, &nested),
    )
    .unwrap();
    t.kubectl(
        &[
            "wait",
            "wrapper/deep",
            "--for=condition=Failed",
            "--timeout=90s",
        ],
        "",
    )
    .unwrap();
    t.submit(gang("other", 1, instant("1")))
        .reaches("Completed");
}

#[test]
fn an_item_whose_crd_is_not_installed_fails_its_wrapper_and_leaves_nothing_running() {
    let t = scenario();
    let route = object(Kind::new("route.openshift.io/v1", "Route"), "entrance");
    let w = t.submit(wrapper("work", [job("sound", 1, endless("1")), route]));
    w.fails("ItemRefused", &["entrance", "Route"]);
    t.until_gone(JOB, "sound");
    t.until_pods(0, is_live);
    w.delete();
    t.until_gone(WRAPPER, "work");
}

#[test]
fn one_invalid_item_of_three_fails_the_wrapper_in_the_words_of_the_api_server() {
    let t = scenario();
    let bad = service("bad", "x").set("spec.ports.0.port", 70_000);
    let items = [
        job("first", 1, endless("1")),
        bad,
        deployment("last", 1, endless("1")),
    ];
    let w = t.submit(
        wrapper("work", items).with("spec.restart", "{policy: Always, backoff: {initial: 0s}}"),
    );
    let status = w.fails("ItemRefused", &["bad", "spec.ports[0].port", "65535"]);
    assert_eq!(status.number("retries"), 0);
    t.until_gone(JOB, "first");
    t.until_gone(DEPLOYMENT, "last");
    t.until_pods(0, is_live);
    t.until_usage("{}");

    w.delete();
    t.until_gone(WRAPPER, "work");
    t.until_pods(0, |_| true);
}

#[test]
fn a_misspelt_field_in_a_template_is_reported() {
    let t = scenario();
    let w = t.submit(wrapper(
        "work",
        [job("typo", 1, endless("1")).set("spec.paralelism", 2)],
    ));
    w.until(|status| {
        status.item("typo")["warnings"]
            .to_string()
            .contains("paralelism")
    });
    w.reaches("Running");
}
