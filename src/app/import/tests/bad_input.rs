//! What is refused, and in which words.

use super::*;

#[track_caller]
fn refused(text: &str, words: &str) {
    let error = try_import(text).unwrap_err().to_string();
    assert!(error.contains(words), "{error}");
}

#[test]
fn a_bad_field_is_named_with_its_line() {
    let sound = queue("a", "nominalQuota: 1", "cohortName: c");
    let quota = "in.yaml:2: spec.resourceGroups[0].flavors[0].resources";
    let cases = [
        (
            "Quota: 1",
            "Quota: lots",
            format!("{quota}[0].nominalQuota: \"lots\" is not a quantity"),
        ),
        (
            "Quota: 1",
            "Quota: -1",
            format!("{quota}[0].nominalQuota: \"-1\""),
        ),
        (
            "nominalQuota",
            "quota",
            format!("{quota}[0]: missing field `nominalQuota`"),
        ),
        (
            "name: cpu",
            "name: gpu",
            format!("{quota}[0].name: \"gpu\" is not among"),
        ),
        (
            "[cpu]",
            "[cpu, memory]",
            format!("{quota}: there is no quota for the covered resource \"memory\""),
        ),
        (
            "[cpu]",
            "[cpu, cpu]",
            "coveredResources[1]: \"cpu\" is listed twice".into(),
        ),
        (
            "cohortName: c",
            "cohort: c",
            "spec.cohort: v1beta2 calls this field cohortName".into(),
        ),
        (
            "v1beta2",
            "v1beta1",
            "spec.cohortName: v1beta1 calls this field cohort".into(),
        ),
        (
            "cohortName: c",
            "cohortName: C",
            "spec.cohortName: \"C\" is not a name".into(),
        ),
        (
            "cohortName: c",
            "stopPolicy: Stop",
            "spec.stopPolicy: unknown variant `Stop`".into(),
        ),
        (
            "v1beta2",
            "v9",
            "apiVersion: \"kueue.x-k8s.io/v9\" cannot be read".into(),
        ),
        (
            "x-k8s",
            "k8s",
            "expected kueue.x-k8s.io/v1beta2 or v1beta1".into(),
        ),
        (
            "name: 'a'",
            "name: 'a b'",
            "metadata.name: \"a b\" is not a name".into(),
        ),
        (
            "'team'",
            "'a.b'",
            "in.yaml:4: metadata.namespace: \"a.b\"".into(),
        ),
        (
            "clusterQueue: a",
            "",
            "in.yaml:4: spec.clusterQueue: it is missing or empty".into(),
        ),
        (
            "Selector: {}",
            "Selector: {matchExpressions: [{key: a, operator: NotIn}]}",
            "spec.namespaceSelector.matchExpressions[0]: expected In or NotIn with values".into(),
        ),
    ];
    for (sound_part, bad_part, words) in cases {
        refused(&sound.replace(sound_part, bad_part), &words);
    }
    refused(
        &sound.replace("cpu", "cpu@a"),
        "coveredResources[0]: \"cpu@a\" is not a name",
    );
    let too_many = String::from_iter((0..17).map(|level| format!("{{nodeLabel: l{level}}},")));
    for (levels, words) in [
        ("", "spec.levels: it is missing or empty"),
        (
            "{nodeLabel: a}, {nodeLabel: a}",
            "spec.levels[1].nodeLabel: \"a\" is listed twice",
        ),
        (&too_many, "at most 16 levels"),
    ] {
        refused(
            &object("Topology", "t", &format!("levels: [{levels}]")),
            words,
        );
    }
    refused(
        &object("ProvisioningRequestConfig", "c", ""),
        "spec.provisioningClassName: it is missing or empty",
    );
    refused(
        &object("ResourceFlavor", "f", "tolerations: [{operator: exists}]"),
        "spec.tolerations[0]: expected the operator Equal or Exists",
    );
}

#[test]
fn input_without_a_cluster_queue_is_refused() {
    refused(&object("Cohort", "c", ""), "there is no ClusterQueue");
}

#[test]
fn cohorts_that_form_no_tree_of_queues_are_refused() {
    let cohort =
        |name: &str, parent: &str| object("Cohort", name, &format!("parentName: {parent}"));
    let cycle = [cohort("a", "b"), cohort("b", "c"), cohort("c", "b")].concat();
    refused(
        &(cycle + &queue("q", "nominalQuota: 1", "")),
        "Cohort b: spec.parentName: the cohort is its own ancestor",
    );
    let chain = |prefix: &str, cohorts: usize| {
        let links =
            (1..cohorts).map(|n| cohort(&format!("{prefix}{}", n - 1), &format!("{prefix}{n}")));
        queue("q", "nominalQuota: 1", &format!("cohortName: {prefix}0")) + &String::from_iter(links)
    };
    assert_eq!(try_import(&chain("c", 14)).unwrap().queues.len(), 15);
    refused(
        &chain("c", 15),
        "ClusterQueue q: its cohorts are nested too deeply",
    );
    refused(&chain(&"c".repeat(62), 4), "at most 253 characters");
}
