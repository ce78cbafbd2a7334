//! What the CRD refuses, and what fails before anything is created.

use super::*;

fn with_pod_sets(sets: Value) -> Value {
    codeflare(
        "aw",
        [json!({"template": job("work", 2, endless("1")), "podSets": sets})],
    )
}

#[test]
fn no_components_and_malformed_paths_are_refused() {
    let t = scenario();
    let refusal = |manifest: Value| t.try_create(&manifest).unwrap_err().message;
    assert_mentions(refusal(codeflare("aw", [])), &["spec.components"]);
    assert_mentions(
        refusal(with_pod_sets(json!([{"replicas": 2}]))),
        &["podSets[0].path"],
    );
    for path in [
        "",
        "spec.template",
        "template.a[-1]",
        "template.a[a10]",
        "template.a[1",
        "template.a[1]]",
    ] {
        assert_mentions(
            refusal(with_pod_sets(json!([{"path": path}]))),
            &["podSets[0].path"],
        );
    }
}

#[test]
fn only_suspend_pod_set_infos_and_annotations_can_be_changed() {
    let t = scenario();
    let manifest = with_pod_sets(yaml("[{path: template.spec.template, replicas: 2}]"))
        .set("spec.suspend", true);
    let spec = t.create(manifest)["spec"].take();
    let update = |spec: Value| {
        t.api()
            .call("PATCH", &t.path(CODEFLARE, "aw"), &json!({"spec": spec}))
    };
    let twice = |path: &str| json!([spec.at(path), spec.at(path)]);
    for (path, value) in [
        (
            "components.0.template.spec.template.spec.containers.0.image",
            json!("other"),
        ),
        ("components", twice("components.0")),
        ("components.0.podSets", twice("components.0.podSets.0")),
        ("components.0.podSets.0.path", json!("template.spec")),
        ("components.0.podSets.0.replicas", json!(3)),
        ("managedBy", json!("example.com/other")),
    ] {
        assert_mentions(
            update(spec.clone().set(path, value)).unwrap_err().message,
            &["cannot be changed"],
        );
    }
    update(spec.clone().with(
        "components.0",
        "{podSetInfos: [labels: {a: b}], annotations: {a: b}}",
    ))
    .unwrap();
}

#[test]
fn one_that_cannot_run_fails_with_the_cause_and_creates_nothing() {
    let t = scenario();
    let work = pod("work", endless("1"));
    let conflict = json!({"template": work.clone().set("metadata.labels.a", "b"), "podSetInfos": [{"labels": {"a": "c"}}]});
    let cases = [
        (codeflare("aw", [service("door", "web")]), "no pod set"),
        (
            codeflare("aw", (0..9).map(|n| pod(&format!("p{n}"), endless("1")))),
            "9 pod sets",
        ),
        (
            with_pod_sets(yaml("[path: template.spec.template.metadata]")),
            "is not a pod template",
        ),
        (
            codeflare("aw", [work.clone().set("metadata.namespace", "default")]),
            "its namespace is default",
        ),
        (
            codeflare("aw", [work.clone(), codeflare("inner", [work])]),
            "can never be an item",
        ),
        (codeflare("aw", [conflict]), "podSetInfos[0]: labels sets a"),
    ];
    for (index, (manifest, cause)) in cases.into_iter().enumerate() {
        let aw = t.submit(manifest.set("metadata.name", format!("aw-{index}")));
        aw.fails("InvalidSpec", &[cause]);
        aw.in_phase(
            "Failed",
            &["Unhealthy=True/CreateFailed", "ResourcesDeployed=False"],
        );
    }
    assert_eq!((t.list(POD), t.list(SERVICE)), (vec![], vec![]));
}
