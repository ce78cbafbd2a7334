//! Everything but amounts: who may use a Queue, where its pods go, and how its line moves.

use super::*;

fn with(settings: &str) -> Imported {
    import(&[queue(
        "a",
        "nominalQuota: 1",
        &format!("cohortName: c, {settings}"),
    )])
}

#[test]
fn settings_that_have_an_equal_are_translated_without_a_note() {
    let cases = [
        ("queueingStrategy: StrictFIFO", "policy: {name: Strict}"),
        ("stopPolicy: None", "state: null"),
        ("stopPolicy: Hold", "state: Held"),
        ("stopPolicy: HoldAndDrain", "state: Draining"),
        ("fairSharing: {weight: '1'}", "weight: null"),
        (
            "flavorFungibility: {whenCanBorrow: MayStopSearch}",
            "state: null",
        ),
        (
            "preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority, borrowWithinCohort: {policy: Never}}",
            "preemption: {reclaim: true, lowerPriority: true}",
        ),
    ];
    for (setting, expected) in cases {
        let imported = with(setting);
        imported.has("root.c.a", expected);
        assert_eq!(imported.noted(), [""; 0], "{setting}");
    }
}

#[test]
fn a_setting_without_an_equal_is_named_and_the_queue_does_no_more_than_kueue() {
    let no_eviction = "preemption: {reclaim: false, lowerPriority: false}";
    let cases = [
        (
            "preemption: {reclaimWithinCohort: LowerPriority}",
            "preemption.reclaimWithinCohort",
            no_eviction,
        ),
        (
            "preemption: {borrowWithinCohort: {policy: LowerPriority}}",
            "preemption.borrowWithinCohort",
            no_eviction,
        ),
        (
            "preemption: {withinClusterQueue: LowerOrNewerEqualPriority}",
            "preemption.withinClusterQueue",
            "preemption: {reclaim: false, lowerPriority: true}",
        ),
        ("admissionChecks: [x]", "admissionChecks", "state: Held"),
        (
            "admissionChecksStrategy: {admissionChecks: [{name: x}]}",
            "admissionChecksStrategy",
            "state: Held",
        ),
        (
            "fairSharing: {weight: 500m}",
            "fairSharing.weight",
            "weight: 0.5",
        ),
        (
            "admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}",
            "admissionScope",
            "state: null",
        ),
        (
            "concurrentAdmissionPolicy: {migration: {}}",
            "concurrentAdmissionPolicy",
            "state: null",
        ),
        ("preemption: {novel: true}", "preemption.novel", no_eviction),
        ("novel: {a: 1}", "novel", "novel: null"),
    ];
    for (setting, field, expected) in cases {
        let imported = with(setting);
        imported.has("root.c.a", expected);
        assert_eq!(imported.noted(), [format!("ClusterQueue a spec.{field}")]);
    }
}

#[test]
fn a_namespace_needs_both_the_selector_and_a_local_queue() {
    let may_use = |selector: &str, locals: &[&str]| {
        let locals = locals
            .iter()
            .map(|local| object("LocalQueue", local, "clusterQueue: a"));
        let imported = import(&[object("ClusterQueue", "a", selector), locals.collect()]);
        let spec: muster_api::QueueSpec = yaml(&imported.spec("root.a").to_string());
        let namespaces = [("one", "x"), ("two", "y"), ("three", "x")].into_iter();
        let selected = namespaces.filter(|(name, team)| {
            let labels = format!("{{kubernetes.io/metadata.name: {name}, team: '{team}'}}");
            spec.namespace_selector
                .matches(&yaml::<muster_api::Labels>(&labels))
        });
        (
            Vec::from_iter(selected.map(|(name, _)| name)),
            imported.noted().len(),
        )
    };
    let (both, of_team) = (
        ["one/q", "two/q"],
        "namespaceSelector: {matchLabels: {team: x}}",
    );
    assert_eq!(
        may_use("namespaceSelector: {}", &both),
        (vec!["one", "two"], 0)
    );
    assert_eq!(may_use(of_team, &both), (vec!["one"], 0));
    assert_eq!(may_use(of_team, &[]), (vec!["one", "three"], 1));
    assert_eq!(may_use("", &both), (vec![], 1));
    assert_eq!(may_use("namespaceSelector: null", &both), (vec![], 1));
}

#[test]
fn local_queues_become_aliases_and_a_stopped_one_a_queue() {
    let imported = import(&[
        queue("a", "nominalQuota: 1", ""),
        object("LocalQueue", "other/default", "clusterQueue: a"),
        object(
            "LocalQueue",
            "nowhere",
            "clusterQueue: a, fairSharing: {weight: 2}",
        ),
        object("LocalQueue", "team/lost", "clusterQueue: absent"),
        object(
            "LocalQueue",
            "team/stopped",
            "clusterQueue: a, stopPolicy: Hold",
        ),
    ]);
    imported.has(
        "root.a",
        "{acceptsWork: true, aliases: [{namespace: context, name: nowhere}, {namespace: other, name: default}, {namespace: team, name: a}]}",
    );
    imported.has(
        "root.a.team-stopped",
        "{state: Held, aliases: [{namespace: team, name: stopped}]}",
    );
    let expected = [
        "context/nowhere metadata.namespace",
        "context/nowhere spec.fairSharing.weight",
        "other/default metadata.name",
        "team/lost spec.clusterQueue",
        "team/stopped spec.stopPolicy",
    ];
    assert_eq!(
        imported.noted(),
        expected.map(|note| format!("LocalQueue {note}"))
    );
    let command = "kubectl label namespace other muster.dev/enforce=true";
    assert!(imported.notes[2].message.ends_with(command));
}

#[test]
fn priority_classes_go_to_every_top_queue() {
    let imported = import(&[
        queue("a", "nominalQuota: 1", "cohortName: c"),
        queue("b", "nominalQuota: 1", ""),
        "---\n{apiVersion: kueue.x-k8s.io/v1beta1, kind: WorkloadPriorityClass, metadata: {name: low}, value: -5, description: x}".into(),
    ]);
    imported.has("root.b", "priorityClasses: {low: -5}");
    imported.has("root.c", "priorityClasses: {low: -5}");
    assert_eq!(imported.noted(), [""; 0]);
}

#[test]
fn other_kinds_of_kueue_and_a_second_definition_are_named() {
    let imported = import(&[
        queue("a", "nominalQuota: 1", ""),
        queue("a", "nominalQuota: 2", ""),
        object("MultiKueueConfig", "far", ""),
        "---\n{apiVersion: kai.scheduler/v1alpha1, kind: Topology, metadata: {name: theirs}}\n"
            .into(),
        "---\n{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration}".into(),
    ]);
    imported.has("root.a", "max: {cpu: '2'}");
    assert_eq!(
        imported.noted(),
        ["ClusterQueue a", "Configuration", "MultiKueueConfig far"]
    );
}
