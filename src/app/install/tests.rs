use serde_json::json;

use super::*;
use crate::app::options::Options;

fn objects(options: &Options) -> Vec<Value> {
    let workload = Workload {
        namespace: "ops".into(),
        image: "image".into(),
        pull_secrets: vec![],
        replicas: 2,
        flags: vec![],
    };
    let plan = Plan {
        settings: &options.settings().unwrap(),
        workload: Some(workload),
        policy: true,
        mutating_version: Some("v1beta1"),
        spark_right_suffices: false,
        tenants: TenantAccess {
            aggregate_roles: true,
            public_queues: true,
            spark_account: "spark",
            spark_namespaces: &["a".into()],
        },
    };
    plan.objects()
}

/// Each as `verb resource.group`.
fn rights_of(objects: &[Value], role: &str) -> Vec<String> {
    let role = objects
        .iter()
        .find(|one| one["kind"] == "ClusterRole" && one["metadata"]["name"] == role)
        .unwrap();
    let mut rights = Vec::new();
    for rule in role["rules"].as_array().unwrap() {
        let words = |key: &str| {
            rule[key]
                .as_array()
                .unwrap()
                .iter()
                .map(|word| word.as_str().unwrap())
        };
        for (group, resource) in
            words("apiGroups").flat_map(|group| words("resources").map(move |one| (group, one)))
        {
            rights.extend(words("verbs").map(|verb| format!("{verb} {resource}.{group}")));
        }
    }
    rights
}

#[test]
fn the_rights_follow_the_allowed_kinds_and_the_dialects() {
    let work = |options: &Options| rights_of(&objects(options), "muster-work");
    let options = Options {
        allow_kind: vec!["Index.example.com=indices".parse().unwrap()],
        disable: vec!["kubeflow-spark".into(), "apache-spark".into()],
        ..Options::default()
    };
    let (usual, changed) = (work(&Options::default()), work(&options));
    let has = |right: &str| [&usual, &changed].map(|rights| rights.iter().any(|one| one == right));
    assert_eq!(has("create indices.example.com"), [false, true]);
    assert_eq!(has("create poddisruptionbudgets.policy"), [true, false]);
    assert_eq!(
        has("update scheduledsparkapplications/status.sparkoperator.k8s.io"),
        [true, false]
    );
    assert_eq!(
        has("update sparkconnects/status.sparkoperator.k8s.io"),
        [true, false]
    );
    assert_eq!(
        has("create horizontalpodautoscalers.autoscaling"),
        [true, false]
    );
    assert_eq!(has("patch appwrappers.mcad.ibm.com"), [true, true]);
    assert_eq!(has("update wrappers/finalizers.muster.dev"), [true, true]);
}

#[test]
fn the_controller_may_hold_plain_work_of_every_kind_and_say_why() {
    let rights = rights_of(&objects(&Options::default()), "muster-work");
    for kind in muster_workload::plain::KINDS {
        let plural = muster_workload::item::Resource::from(kind.group_kind()).plural;
        for right in ["watch {}", "patch {}", "patch {}/status"] {
            let right = format!("{}.{}", right.replace("{}", &plural), kind.group);
            assert!(rights.contains(&right), "{right}");
        }
    }
    assert!(rights.contains(&"create wrappers.muster.dev".into()));
}

#[test]
fn outside_its_namespaces_the_controller_only_watches_and_writes_statuses_and_usage() {
    let objects = objects(&Options {
        watch_namespace: vec!["a".into(), "b".into()],
        ..Options::default()
    });
    let bindings = objects
        .iter()
        .filter(|one| one["roleRef"]["name"] == "muster-work");
    assert_eq!(
        Vec::from_iter(bindings.map(|one| one["metadata"]["namespace"].as_str())),
        [Some("a"), Some("b")]
    );
    for right in rights_of(&objects, "muster") {
        assert!(
            right.starts_with("list ")
                || right.starts_with("watch ")
                || right.contains("/status")
                || right.ends_with(" usagerecords.muster.dev"),
            "{right}"
        );
        assert!(!right.contains("secrets"), "{right}");
    }
}

#[test]
fn a_tenant_can_write_neither_a_status_nor_a_quota() {
    let rights = rights_of(&objects(&Options::default()), "muster-edit");
    assert!(rights.contains(&"create wrappers.muster.dev".into()));
    assert!(
        rights.iter().all(|right| ["/", "queues", "quota"]
            .iter()
            .all(|word| !right.contains(word))),
        "{rights:?}"
    );
}

#[test]
fn uninstalling_looks_for_every_kind_that_is_installed() {
    for object in objects(&Options::default()) {
        assert!(
            KINDS
                .iter()
                .any(|(version, kind)| object["apiVersion"] == *version && object["kind"] == *kind)
                || MUTATING_KINDS.iter().any(|kind| object["kind"] == *kind)
        );
    }
}

#[test]
fn a_definition_is_foreign_only_if_it_lacks_musters_field() {
    let original =
        json!({"spec": {"versions": [{"schema": {"openAPIV3Schema": {"type": "object"}}}]}});
    for part in parts(&Options::default().settings().unwrap()) {
        for definition in &part.definitions {
            assert!(
                !definition.is_foreign(&definition.object),
                "{}",
                definition.name
            );
            assert_eq!(
                definition.is_foreign(&original),
                part.switch.is_some(),
                "{}",
                definition.name
            );
        }
    }
}
