//! Flavors, and what comes with them: topologies and ProvisioningRequests.

use super::*;

type Groups<'a> = &'a [(&'a str, &'a [&'a str])];

const SPOT: &str = "tolerations: [{key: spot, operator: Exists}]";

/// A ClusterQueue with a LocalQueue. Each group has one resource, and a quota of 2 in each flavor.
fn flavored(name: &str, groups: Groups, more: &str) -> String {
    let groups = groups.iter().map(|(resource, flavors)| {
        let quota =
            |name| format!("{{name: {name}, resources: [{{name: {resource}, nominalQuota: 2}}]}},");
        let flavors = String::from_iter(flavors.iter().map(quota));
        format!("{{coveredResources: [{resource}], flavors: [{flavors}]}},")
    });
    let spec = format!(
        "namespaceSelector: {{}}, resourceGroups: [{}], {more}",
        String::from_iter(groups)
    );
    object("ClusterQueue", name, &spec)
        + &object(
            "LocalQueue",
            &format!("team/{name}"),
            &format!("clusterQueue: {name}"),
        )
}

fn import_with_flavors(documents: &[String]) -> Imported {
    let flavors = [
        (
            "fixed",
            "nodeLabels: {pool: batch, spot: 'false'}".to_owned(),
        ),
        (
            "spot",
            format!(
                "nodeLabels: {{pool: batch, spot: 'true'}}, {SPOT}, nodeTaints: [{{key: spot, effect: NoSchedule}}]"
            ),
        ),
        ("a100", "nodeLabels: {gpu: a100}".into()),
        ("h100", "nodeLabels: {gpu: h100}".into()),
        (
            "tainted",
            "nodeTaints: [{key: a, effect: NoSchedule}]".into(),
        ),
        ("racked", "topologyName: racks".into()),
        ("zoned", "topologyName: zones".into()),
    ];
    let flavors = flavors.map(|(name, spec)| object("ResourceFlavor", name, &spec));
    import(&[&flavors[..], documents].concat())
}

fn with(groups: Groups, more: &str) -> Imported {
    import_with_flavors(&[flavored("a", groups, more)])
}

#[test]
fn one_flavor_gives_its_labels_and_tolerations_to_the_queue() {
    let imported = with(&[("cpu", &["spot"])], "");
    imported.has(
        "root.a",
        &format!("{{flavors: null, max: {{cpu: '2'}}, nodeSelector: {{pool: batch, spot: 'true'}}, {SPOT}}}"),
    );
    assert_eq!(imported.noted(), [""; 0]);
    assert_eq!(
        with(&[("cpu", &["tainted"])], "").noted(),
        ["ResourceFlavor tainted spec.nodeTaints"]
    );
}

#[test]
fn several_flavors_keep_their_order_labels_and_quotas() {
    let imported = with(&[("cpu", &["spot", "fixed"])], "");
    let quota = "guaranteed: {cpu: '2'}, max: {cpu: '2'}";
    imported.has(
        "root.a",
        &format!(
            "{{max: null, guaranteed: null, nodeSelector: null, tolerations: null, flavors: [
                {{name: spot, nodeSelector: {{pool: batch, spot: 'true'}}, {SPOT}, {quota}}},
                {{name: fixed, nodeSelector: {{pool: batch, spot: 'false'}}, {quota}}}]}}"
        ),
    );
    assert_eq!(imported.noted(), [""; 0]);
    assert!(
        imported
            .notes
            .iter()
            .any(|note| note.message.contains("each pod set"))
    );
}

#[test]
fn a_cohort_lists_the_flavors_of_all_members_and_limits_each() {
    let member = |name, groups| flavored(name, groups, "cohortName: c");
    let imported = import_with_flavors(&[
        member("a", &[("cpu", &["plain"]), ("gpu", &["h100", "a100"])]),
        member("b", &[("cpu", &["plain"]), ("gpu", &["a100"])]),
        member("cpus", &[("cpu", &["plain"])]),
    ]);
    imported.has(
        "root.c",
        "{max: {cpu: '6'}, flavors: [
            {name: a100, guaranteed: {gpu: '4'}, max: {gpu: '4'}},
            {name: h100, guaranteed: {gpu: '2'}, max: {gpu: '2'}},
            {name: plain}]}",
    );
    imported.has(
        "root.c.b",
        "{max: {cpu: '6'}, flavors: [{name: a100, nodeSelector: {gpu: a100}, guaranteed: {gpu: '2'}, max: {gpu: '4'}}]}",
    );
    imported.has(
        "root.c.cpus",
        "{max: {cpu: '6', gpu: '0'}, flavors: [{name: plain, max: {cpu: '6'}}]}",
    );
    assert_eq!(imported.noted(), [""; 0]);
}

#[test]
fn the_labels_of_a_devices_only_flavor_go_only_to_the_pods_that_ask_for_the_device() {
    let imported = with(&[("gpu", &["a100"]), ("cpu", &["fixed"])], "");
    imported.has(
        "root.a",
        "{nodeSelector: {pool: batch, spot: 'false'}, guaranteed: {cpu: '2', gpu: '2'},
          flavors: [{name: a100, nodeSelector: {gpu: a100}, max: {gpu: '2'}}]}",
    );
    assert_eq!(imported.noted(), [""; 0]);
}

#[test]
fn of_two_groups_with_several_flavors_the_devices_keep_theirs() {
    let groups: Groups = &[("cpu", &["fixed", "spot"]), ("gpu", &["h100", "a100"])];
    let imported = with(groups, "cohortName: c");
    imported.has(
        "root.c.a",
        &format!("{{max: {{cpu: '4'}}, nodeSelector: {{pool: batch}}, {SPOT}}}"),
    );
    assert_eq!(imported.spec("root.c.a")["flavors"][1]["max"]["gpu"], "2");
    let fields = ["", "[0]", "[1]", "[1]"]
        .map(|end| format!("ClusterQueue a spec.resourceGroups[0].flavors{end}"));
    assert_eq!(
        imported.noted(),
        [&fields[..], &["Cohort c spec.resourceGroups".into()]].concat()
    );
}

#[test]
fn no_cohort_limits_by_flavor_what_a_member_takes_from_another_group() {
    let imported = import_with_flavors(&[
        flavored(
            "a",
            &[("cpu", &["plain"]), ("gpu", &["h100", "a100"])],
            "cohortName: c",
        ),
        flavored("b", &[("cpu", &["a100"])], "cohortName: c"),
    ]);
    imported.has(
        "root.c",
        "{max: {cpu: '4'}, flavors: [
            {name: a100, guaranteed: {gpu: '2'}, max: {gpu: '2'}},
            {name: h100, guaranteed: {gpu: '2'}, max: {gpu: '2'}}]}",
    );
    imported.has(
        "root.c.b",
        "{guaranteed: {cpu: '2'}, flavors: [{name: a100, nodeSelector: {gpu: a100}, max: {cpu: '2'}}]}",
    );
    let said = |words| {
        imported
            .notes
            .iter()
            .any(|note| note.to_string().contains(words))
    };
    assert!(said(
        "Cohort c: spec.resourceGroups: Muster cannot count cpu by flavor for ClusterQueue a"
    ));
}

#[test]
fn flavors_that_a_queue_cannot_name_or_hold_are_named() {
    let named = |name: &str| object("ResourceFlavor", name, "");
    let imported = import(&[
        named("a.b"),
        named("a-b"),
        flavored("a", &[("cpu", &["a.b", "a-b"])], ""),
    ]);
    let flavors = &imported.spec("root.a")["flavors"];
    assert!(
        flavors[0]["name"].as_str().unwrap().starts_with("a-b-") && flavors[1]["name"] == "a-b"
    );
    assert_eq!(imported.noted(), ["ResourceFlavor a.b metadata.name"]);

    let names = Vec::from_iter((0..17).map(|number| format!("f{number}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let imported = import(&[
        names.iter().copied().map(named).collect(),
        flavored("a", &[("cpu", &names)], "cohortName: c"),
        flavored("b", &[("cpu", &names[16..])], "cohortName: c"),
    ]);
    assert_eq!(
        imported.spec("root.c.a")["flavors"]
            .as_array()
            .unwrap()
            .len(),
        16
    );
    imported.has("root.c", "flavors: null");
    assert_eq!(
        imported.noted(),
        [
            "ClusterQueue a spec.resourceGroups[0].flavors",
            "Cohort c spec.resourceGroups"
        ]
    );
}

#[test]
fn only_an_order_of_flavors_other_than_kueues_default_is_named() {
    for (setting, is_noted) in [
        ("whenCanBorrow: MayStopSearch", false),
        ("whenCanBorrow: Borrow", false),
        ("whenCanBorrow: TryNextFlavor", true),
        ("whenCanPreempt: TryNextFlavor", false),
        ("whenCanPreempt: Preempt", true),
        ("preference: BorrowingOverPreemption", false),
        ("preference: PreemptionOverBorrowing", true),
    ] {
        let imported = with(
            &[("cpu", &["fixed", "spot"])],
            &format!("flavorFungibility: {{{setting}}}"),
        );
        let field = setting.split(':').next().unwrap();
        let note = is_noted.then(|| format!("ClusterQueue a spec.flavorFungibility.{field}"));
        assert_eq!(imported.noted(), Vec::from_iter(note));
    }
}

#[test]
fn a_queue_whose_flavor_or_topology_is_missing_is_held() {
    for flavor in ["absent", "racked"] {
        let imported = with(&[("cpu", &[flavor])], "");
        imported.has("root.a", "state: Held");
        assert_eq!(
            imported.noted(),
            ["ClusterQueue a spec.resourceGroups[0].flavors[0]"]
        );
    }
}

#[test]
fn the_first_topology_gives_the_levels() {
    let imported = import_with_flavors(&[
        object(
            "Topology",
            "racks",
            "levels: [{nodeLabel: block}, {nodeLabel: rack}]",
        ),
        object("Topology", "zones", "levels: [{nodeLabel: zone}]"),
        flavored("a", &[("cpu", &["fixed", "racked", "zoned"])], ""),
    ]);
    imported.has("root.a", "{topologyLevels: [block, rack], state: null}");
    assert_eq!(
        imported.noted(),
        [
            "ClusterQueue a spec.resourceGroups[0].flavors[2]",
            "Topology racks",
            "Topology zones"
        ]
    );
}

fn with_check(flavors: &[&str], rule: &str, config: &str) -> Imported {
    let check = |name| {
        let reference =
            format!("{{apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: {name}}}");
        let spec =
            format!("controllerName: kueue.x-k8s.io/provisioning-request, parameters: {reference}");
        object("AdmissionCheck", name, &spec)
    };
    import_with_flavors(&[
        ["grow", "other", "unconfigured"].map(check).concat(),
        object(
            "AdmissionCheck",
            "approval",
            "controllerName: example.com/approval",
        ),
        object(
            "ProvisioningRequestConfig",
            "grow",
            &format!("provisioningClassName: atomic, {config}"),
        ),
        object(
            "ProvisioningRequestConfig",
            "other",
            "provisioningClassName: queued",
        ),
        flavored(
            "a",
            &[("cpu", flavors)],
            &format!("admissionChecksStrategy: {{admissionChecks: [{rule}]}}"),
        ),
    ])
}

const OF_EVERY_CONFIG: &str = "ProvisioningRequestConfig grow spec.provisioningClassName";

#[test]
fn a_provisioning_check_becomes_a_pool_for_each_of_its_flavors() {
    let config = "parameters: {ValidUntilSeconds: '60'}, retryStrategy: {backoffLimitCount: 3}";
    let imported = with_check(
        &["fixed", "spot"],
        "{name: grow, onFlavors: [spot]}",
        config,
    );
    imported.has(
        "root.a",
        "{state: null, elasticPools: [{
            nodeLabels: {pool: batch, spot: 'true'}, taints: [{key: spot, value: '', effect: NoSchedule}],
            provisioningClass: atomic, provisioningParameters: {ValidUntilSeconds: '60'}}]}",
    );
    assert_eq!(imported.noted(), [OF_EVERY_CONFIG]);
    let on_all = with_check(&["a100", "h100"], "{name: grow}", "");
    on_all.has(
        "root.a",
        "elasticPools: [{nodeLabels: {gpu: a100}, provisioningClass: atomic}, {nodeLabels: {gpu: h100}, provisioningClass: atomic}]",
    );
}

#[test]
fn what_a_pool_cannot_do_of_a_check_is_named() {
    for rule in [
        "{name: approval}",
        "{name: unconfigured}",
        "{name: grow}, {name: other}",
    ] {
        with_check(&["spot"], rule, "").has("root.a", "state: Held");
    }
    for setting in [
        "managedResources: [gpu]",
        "retryStrategy: {backoffLimitCount: 0}",
        "podSetUpdates: {nodeSelector: []}",
        "podSetMergePolicy: IdenticalPodTemplates",
    ] {
        let field = format!(
            "ProvisioningRequestConfig grow spec.{}",
            setting.split(':').next().unwrap()
        );
        let mut noted = with_check(&["spot"], "{name: grow}", setting).noted();
        noted.retain(|note| note != OF_EVERY_CONFIG);
        assert_eq!(noted, [field]);
    }
    assert_eq!(
        with_check(&["plain", "spot"], "{name: grow, onFlavors: [spot]}", "").noted(),
        [
            "ClusterQueue a spec.admissionChecksStrategy",
            OF_EVERY_CONFIG
        ]
    );
}
