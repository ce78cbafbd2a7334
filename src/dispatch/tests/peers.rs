//! Node fit for pod affinity, anti-affinity and topology spread, and the order in which such pods pass the gate.

use std::collections::BTreeMap;

use muster_api::testing::yaml;

use super::manifests::{Cluster, assert_says, job};
use super::properties::rng;

fn zones(cpus: &[(&str, usize)]) -> Cluster {
    let mut cluster = Cluster::default();
    for (name, cpu) in cpus {
        cluster.add_node(name, *cpu, &format!("zone: {}", &name[..1]));
    }
    cluster
}

fn term(side: &str, app: &str, more: &str) -> String {
    let term =
        format!("{{topologyKey: zone, labelSelector: {{matchLabels: {{app: {app}}}}}, {more}}}");
    format!("affinity: {{{side}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
}

fn spread(skew: usize, more: &str) -> String {
    let selector = "labelSelector: {matchLabels: {app: w}}";
    format!(
        "topologySpreadConstraints: [{{maxSkew: {skew}, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, {selector}, {more}}}]"
    )
}

#[test]
fn anti_affinity_by_zone_allows_one_pod_in_each() {
    let cluster = zones(&[("a1", 4), ("a2", 4), ("b1", 4)]);
    let apart = term("podAntiAffinity", "w", "");
    assert_eq!(cluster.outcome(&[job("w", 2, &apart)]), "a1=1 b1=1");
    let outcome = cluster.outcome(&[job("w", 3, &apart)]);
    assert_says(&outcome, "room for 2 of 3");
    assert_says(&outcome, "1 barred by anti-affinity on zone");
}

#[test]
fn another_pods_anti_affinity_closes_its_zone_to_the_namespaces_that_it_selects() {
    let mut cluster = zones(&[("a1", 1), ("a2", 1), ("b1", 4)]);
    cluster.add_pod(
        "a2",
        "namespace: other",
        &term(
            "podAntiAffinity",
            "w",
            "namespaceSelector: {matchLabels: {noisy: 'yes'}}",
        ),
        "",
    );
    cluster
        .dispatcher
        .set_namespace_labels(&"team".into(), Some(yaml("noisy: 'no'")));
    assert_eq!(cluster.outcome(&[job("w", 1, "")]), "a1=1");
    cluster
        .dispatcher
        .set_namespace_labels(&"team".into(), Some(yaml("noisy: 'yes'")));
    assert_eq!(cluster.outcome(&[job("w", 1, "")]), "b1=1");
    assert_eq!(cluster.outcome(&[job("quiet", 1, "")]), "a1=1");
}

#[test]
fn affinity_follows_a_pod_that_exists_and_waits_without_one() {
    let (mut cluster, near) = (
        zones(&[("a1", 1), ("b1", 4)]),
        term("podAffinity", "cache", ""),
    );
    assert_says(
        &cluster.outcome(&[job("w", 1, &near)]),
        "2 without a pod that its affinity wants in their zone",
    );
    cluster.add_pod("b1", "namespace: team, labels: {app: cache}", "", "");
    assert_eq!(cluster.outcome(&[job("w", 1, &near)]), "b1=1");
}

#[test]
fn pods_that_want_one_another_take_a_zone_that_holds_them_all() {
    let cluster = zones(&[("a1", 1), ("a2", 1), ("b1", 2), ("b2", 2)]);
    assert_eq!(
        cluster.outcome(&[job("w", 3, &term("podAffinity", "w", ""))]),
        "b1=2 b2=1"
    );
    let items = [
        job("w", 3, &term("podAffinity", "launcher", "")),
        job("launcher", 1, ""),
    ];
    assert_eq!(cluster.outcome(&items), "b1=2 b2=1, b2=1");
}

#[test]
fn a_pod_stays_gated_until_the_pod_that_it_wants_is_bound() {
    let mut cluster = zones(&[("a1", 4)]);
    cluster
        .submit(
            "w",
            &[
                job("w", 2, &term("podAffinity", "launcher", "")),
                job("launcher", 1, ""),
            ],
        )
        .unwrap();
    cluster.create_pods("w", 0, 0..2);
    assert!(cluster.release("w").is_empty());
    cluster.create_pods("w", 1, 0..1);
    let launcher = cluster.release("w");
    assert_eq!((launcher.len(), cluster.release("w").len()), (1, 0));
    cluster.bind("w", &launcher[0]);
    assert_eq!(cluster.release("w").len(), 2);
}

#[test]
fn spread_counts_a_zone_without_room_unless_the_pod_does_not_select_it() {
    let cluster = zones(&[("a1", 8), ("b1", 8), ("c1", 0)]);
    assert_eq!(cluster.outcome(&[job("w", 2, &spread(1, ""))]), "a1=1 b1=1");
    assert_says(
        &cluster.outcome(&[job("w", 3, &spread(1, ""))]),
        "2 past the maxSkew of its spread over zone",
    );
    let terms =
        "{nodeSelectorTerms: [matchExpressions: [{key: zone, operator: NotIn, values: [c]}]]}";
    let not_c = |more| {
        format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}, {}",
            spread(1, more)
        )
    };
    assert_eq!(cluster.outcome(&[job("w", 4, &not_c(""))]), "a1=2 b1=2");
    for stricter in ["nodeAffinityPolicy: Ignore", "minDomains: 3"] {
        assert_says(
            &cluster.outcome(&[job("w", 4, &not_c(stricter))]),
            "room for 2 of 4",
        );
    }
}

#[test]
fn spread_leaves_out_stopping_pods_and_those_of_other_revisions() {
    let mut cluster = zones(&[("a1", 4), ("b1", 0)]);
    cluster.add_pod(
        "a1",
        "namespace: team, labels: {app: w}, deletionTimestamp: '2026-01-01T00:00:00Z'",
        "",
        "",
    );
    assert_eq!(cluster.outcome(&[job("w", 1, &spread(1, ""))]), "a1=1");
    cluster.add_pod(
        "a1",
        "namespace: team, labels: {app: w, pod-template-hash: old}",
        "",
        "",
    );
    assert_says(&cluster.outcome(&[job("w", 1, &spread(1, ""))]), "maxSkew");
    assert_eq!(
        cluster.outcome(&[job(
            "w",
            1,
            &spread(1, "matchLabelKeys: [pod-template-hash]")
        )]),
        "a1=1"
    );
}

#[test]
fn preemption_evicts_the_pod_whose_anti_affinity_is_in_the_way_on_another_node() {
    let mut cluster = zones(&[("a1", 1), ("a2", 2), ("a3", 3)]);
    cluster.set_queue("preemption: {lowerPriority: true}");
    cluster
        .submit("shy", &[job("shy", 1, &term("podAntiAffinity", "w", ""))])
        .unwrap();
    cluster.submit("harmless", &[job("other", 2, "")]).unwrap();
    assert_eq!(cluster.victims_of(&[job("w", 3, "")]), ["shy"]);
}

/// The test binds each wave in a random order, and holds each pod to the skew as kube-scheduler would, with the other
/// nominated pods of its node counted.
#[test]
fn a_spread_gang_is_admitted_exactly_if_it_can_be_and_its_pods_keep_the_skew_in_any_order() {
    let (mut admitted, mut refused) = (0, 0);
    for case in 0..300 {
        let (rng, mut cluster) = (&mut rng(case), Cluster::default());
        let (mut rooms, mut counts) = (
            BTreeMap::<String, usize>::new(),
            BTreeMap::<String, usize>::new(),
        );
        for index in 0..rng.usize(2..7) {
            let (name, zone, cpu) = (
                format!("n{index}"),
                ["a", "b", "c"][rng.usize(..3)],
                rng.usize(0..5),
            );
            cluster.add_node(&name, cpu, &format!("zone: {zone}"));
            *rooms.entry(zone.into()).or_default() += cpu;
            let others = rng.usize(..5) / 3;
            *counts.entry(zone.into()).or_default() += others;
            (0..others).for_each(|_| {
                _ = cluster.add_pod(&name, "namespace: team, labels: {app: w}", "", "")
            });
        }
        let (skew, pods) = (rng.usize(1..3), rng.usize(1..9));
        let ceiling = rooms
            .iter()
            .map(|(zone, room)| counts[zone] + room)
            .min()
            .unwrap()
            + skew;
        let most: usize = rooms
            .iter()
            .map(|(zone, room)| ceiling.saturating_sub(counts[zone]).min(*room))
            .sum();
        let outcome = cluster.submit("w", &[job("w", pods, &spread(skew, ""))]);
        assert_eq!(outcome.is_ok(), pods <= most, "case {case}: {outcome:?}");
        if outcome.is_err() {
            refused += 1;
            continue;
        }
        cluster.create_pods("w", 0, 0..pods);
        let mut unbound = Vec::new();
        for _ in 0..pods {
            unbound.extend(cluster.release("w"));
            let pod = unbound.swap_remove(rng.usize(..unbound.len()));
            let (zone, beside) = (
                cluster.label(&pod, "zone"),
                unbound
                    .iter()
                    .filter(|other| other.node == pod.node)
                    .count(),
            );
            assert!(
                counts[zone] + beside < counts.values().min().unwrap() + skew,
                "case {case}"
            );
            *counts.get_mut(zone).unwrap() += 1;
            cluster.bind("w", &pod);
        }
        admitted += 1;
    }
    assert!(admitted > 50 && refused > 50);
}

#[test]
fn the_new_nodes_of_a_pool_are_in_the_zone_that_the_pool_names() {
    let mut cluster = zones(&[("a1", 8), ("b1", 0)]);
    cluster.set_queue("elasticPools: [nodeLabels: {zone: b}]");
    let apart = term("podAntiAffinity", "w", "");
    assert_eq!(cluster.outcome(&[job("w", 2, &apart)]), "a1=1");
    assert_says(&cluster.outcome(&[job("w", 3, &apart)]), "room for 2 of 3");
    assert_eq!(cluster.outcome(&[job("w", 16, &spread(1, ""))]), "a1=8");
    assert_says(
        &cluster.outcome(&[job("w", 18, &spread(1, ""))]),
        "room for 17 of 18",
    );
    assert_eq!(
        cluster.outcome(&[job("w", 9, &term("podAffinity", "w", ""))]),
        ""
    );
    let near = term("podAffinity", "launcher", "");
    assert_says(&cluster.outcome(&[job("w", 1, &near)]), "NoSuitableNode");
    assert_eq!(
        cluster.outcome(&[
            job("w", 1, &near),
            job("launcher", 1, "nodeSelector: {zone: b}")
        ]),
        ", "
    );
}

#[test]
fn a_pod_that_selects_itself_still_follows_another_group_that_it_selects() {
    let term =
        "{topologyKey: zone, labelSelector: {matchExpressions: [{key: app, operator: Exists}]}}";
    let near_any = format!(
        "affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
    );
    let in_zone_a = format!(
        "{}, nodeSelector: {{zone: a}}",
        self::term("podAffinity", "fixed", "")
    );
    let items = [job("w", 2, &near_any), job("fixed", 1, &in_zone_a)];
    assert_says(
        &zones(&[("a1", 2), ("b1", 2)]).outcome(&items),
        "room for 1 of 2",
    );
    let mut cluster = zones(&[("a1", 3), ("b1", 2)]);
    assert_eq!(cluster.outcome(&items), "a1=2, a1=1");
    cluster.submit("w", &items).unwrap();
    cluster.create_pods("w", 0, 0..2);
    assert!(cluster.release("w").is_empty());
}
