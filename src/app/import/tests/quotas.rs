//! The tree, its names and its amounts.

use super::*;

#[test]
fn a_cluster_queue_without_a_cohort_gets_its_quota_and_kueues_defaults() {
    let imported = import(&[queue("a", "nominalQuota: 4", "")]);
    let expected = "{
        aliases: [{namespace: team, name: a}],
        namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [team]}]},
        guaranteed: {cpu: '4'}, max: {cpu: '4'},
        policy: {name: BestEffort}, preemption: {reclaim: false, lowerPriority: false}}";
    assert_eq!(*imported.spec("root.a"), yaml::<Value>(expected));
    assert_eq!((imported.queues.len(), imported.notes.len()), (1, 1));
    assert!(imported.notes[0].message.contains("coveredResources"));
}

#[test]
fn members_borrow_up_to_their_limit_or_the_top_cohorts_total() {
    let imported = import(&[
        queue(
            "a",
            "nominalQuota: 4, borrowingLimit: 500m",
            "cohortName: inner",
        ),
        queue("b", "nominalQuota: 2", "cohortName: inner"),
        queue(
            "c",
            "nominalQuota: 10, borrowingLimit: 99",
            "cohortName: top",
        ),
        object(
            "Cohort",
            "inner",
            &format!(
                "parentName: top, {}",
                group("cpu", "plain", "nominalQuota: 1, borrowingLimit: 3")
            ),
        ),
    ]);
    imported.has("root.top", "{guaranteed: {cpu: '17'}, max: {cpu: '17'}}");
    imported.has("root.top.c", "{guaranteed: {cpu: '10'}, max: {cpu: '17'}}");
    imported.has(
        "root.top.inner",
        "{guaranteed: {cpu: '7'}, max: {cpu: '10'}}",
    );
    imported.has(
        "root.top.inner.a",
        "{guaranteed: {cpu: '4'}, max: {cpu: 4500m}}",
    );
    imported.has(
        "root.top.inner.b",
        "{guaranteed: {cpu: '2'}, max: {cpu: '10'}}",
    );
    assert_eq!(imported.noted(), [""; 0]);
}

#[test]
fn a_lending_limit_is_kept_and_lowers_the_max_of_the_others() {
    let imported = import(&[
        queue("a", "nominalQuota: 10, lendingLimit: 1", "cohortName: c"),
        queue("b", "nominalQuota: 2, lendingLimit: 2", "cohortName: c"),
    ]);
    imported.has("root.c", "{max: {cpu: '12'}, lendingLimit: null}");
    imported.has("root.c.a", "{max: {cpu: '12'}, lendingLimit: {cpu: '1'}}");
    imported.has("root.c.b", "{max: {cpu: '3'}, lendingLimit: null}");
    assert_eq!(imported.noted(), [""; 0]);
}

#[test]
fn a_queue_gets_nothing_of_a_resource_or_a_flavor_that_only_others_have() {
    let member =
        |name, group: String| object("ClusterQueue", name, &format!("cohortName: c, {group}"));
    let imported = import(&[
        queue("a", "nominalQuota: 1", "cohortName: c"),
        member("b", group("cpu", "spot", "nominalQuota: 8")),
        member("gpus", group("nvidia.com/gpu", "plain", "nominalQuota: 2")),
        object("ClusterQueue", "empty", ""),
    ]);
    imported.has(
        "root.c.a",
        "{max: {nvidia.com/gpu: '0'}, flavors: [{name: plain, guaranteed: {cpu: '1'}, max: {cpu: '1'}}]}",
    );
    imported.has("root.c.gpus", "max: {cpu: '0', nvidia.com/gpu: '2'}");
    imported.has(
        "root.empty",
        "max: {cpu: '0', memory: '0', nvidia.com/gpu: '0'}",
    );
}

#[test]
fn the_pods_of_a_queue_that_does_not_cover_them_count_against_nothing() {
    let counting = format!(
        "cohortName: c, {}",
        group("pods", "plain", "nominalQuota: 5")
    );
    let counting = object("ClusterQueue", "counting", &counting);
    let alone = import(std::slice::from_ref(&counting));
    alone.has("root.c", "{guaranteed: {pods: '5'}, max: {pods: '5'}}");

    let mixed = import(&[counting, queue("a", "nominalQuota: 1", "cohortName: c")]);
    mixed.has("root.c", "{guaranteed: {cpu: '1'}, max: {cpu: '1'}}");
    mixed.has("root.c.a", "max: {cpu: '1'}");
    mixed.has(
        "root.c.counting",
        "{guaranteed: null, max: {cpu: '0', pods: '5'}}",
    );
    assert!(
        mixed
            .noted()
            .contains(&"Cohort c spec.resourceGroups".into())
    );
}

#[test]
fn a_cohort_without_a_cluster_queue_gives_its_quota_but_takes_no_work() {
    let spare = format!(
        "parentName: c, {}",
        group("cpu", "plain", "nominalQuota: 3")
    );
    let imported = import(&[
        object("Cohort", "spare", &spare),
        queue("a", "nominalQuota: 1", "cohortName: c"),
    ]);
    assert_eq!(imported.names(), ["root.c", "root.c.a"]);
    imported.has("root.c.a", "max: {cpu: '4'}");
    assert_eq!(imported.noted(), ["Cohort spare"]);
}

#[test]
fn names_with_dots_that_collide_or_that_mean_the_default_queue_are_changed() {
    let imported = import(&[
        queue("a.b", "nominalQuota: 1", ""),
        queue("a-b", "nominalQuota: 2", ""),
        queue("default", "nominalQuota: 3", ""),
        queue("x", "nominalQuota: 4", ""),
        queue("y.z", "nominalQuota: 5", "cohortName: x"),
    ]);
    let expected = ["a-b", "a-b-queue", "default-queue", "x", "x-queue", "x.y-z"];
    assert_eq!(
        imported.names(),
        expected.map(|name| format!("root.{name}"))
    );
    imported.has("root.a-b-queue", "aliases: [{namespace: team, name: a.b}]");
    let renamed =
        ["a.b", "default", "x", "y.z"].map(|name| format!("ClusterQueue {name} metadata.name"));
    let of_local_queue = "LocalQueue team/default metadata.name".to_owned();
    assert_eq!(imported.noted(), [&renamed[..], &[of_local_queue]].concat());
}

#[test]
fn older_versions_lists_and_other_spellings_give_the_same_queues() {
    let documents = [
        object("ResourceFlavor", "plain", ""),
        object("Cohort", "c", "parentName: top"),
        queue("a", "nominalQuota: 1", "cohortName: c"),
    ]
    .concat();
    let v1beta1 = documents
        .replace("v1beta2", "v1beta1")
        .replace("cohortName", "cohort");
    let items = documents.replace("---\n", "- ");
    let others = [
        v1beta1
            .replace("v1beta1, kind: Cohort", "v1alpha1, kind: Cohort")
            .replace("parentName", "parent"),
        v1beta1,
        documents.replace('\n', "\r\n"),
        documents.replace("nominalQuota: 1", "nominalQuota: '1'"),
        documents.replace("nominalQuota: 1", "nominalQuota: 1000m"),
        documents.replace("spec: {", "status: {x: 1}, spec: {"),
        documents.repeat(2) + "---\n{apiVersion: v1, kind: Namespace}",
        format!("apiVersion: v1\nkind: List\nitems:\n{items}"),
    ];
    let expected = try_import(&documents).unwrap();
    assert_eq!(expected.names(), ["root.top", "root.top.c", "root.top.c.a"]);
    for other in others {
        assert_eq!(try_import(&other).unwrap(), expected, "{other}");
    }
}
