use std::collections::BTreeMap;

use muster_api::testing::yaml;
use muster_api::{ElasticPool, GroupAssignment, Labels, ProvisioningRequest};
use muster_workload::lifecycle::Answer;
use muster_workload::testing::{job, owner, try_validate};
use serde_json::Value;

use super::*;
use crate::testing::gang as gang_of;

/// The requests for items of one group each. A node is in the pool that its name starts with, as `burst-1` is.
fn requests(jobs: &[(u32, &str, &str)], pools: &str) -> Vec<ProvisioningRequest> {
    let item = |(at, (pods, size, _)): (usize, &(u32, &str, &str))| {
        format!("{{name: j{at}, template: {}}}", job(*pods, size))
    };
    let items = Vec::from_iter(jobs.iter().enumerate().map(item)).join(", ");
    let validated = try_validate(&format!("[{items}]")).unwrap();
    let labels = BTreeMap::from(
        ["burst", "fixed"].map(|pool| (pool, yaml::<Labels>(&format!("pool: {pool}")))),
    );
    let planner = Planner {
        owner: &owner(),
        attempt: 1,
        validated: &validated,
        gang: &gang_of(&validated),
        pools: &yaml::<Vec<ElasticPool>>(pools),
        node_labels: &|node| labels.get(node.split('-').next()?),
    };
    let assigned = jobs
        .iter()
        .map(|(.., assigned)| vec![yaml::<GroupAssignment>(assigned)]);
    planner.requests(&Vec::from_iter(assigned.enumerate()), 0)
}

fn counts(requests: &[ProvisioningRequest]) -> Vec<Vec<(&str, u32)>> {
    let sets = requests.iter().map(|request| request.pod_sets.iter());
    sets.map(|sets| sets.map(|set| (set.item.as_str(), set.count)).collect())
        .collect()
}

const BURST: &str = "[{nodeLabels: {pool: burst}, provisioningClass: atomic}]";

#[test]
fn nothing_is_asked_for_a_gang_that_has_its_nodes_or_whose_pool_has_no_class() {
    assert_eq!(requests(&[(2, "cpu: 1", "nodes: {burst-1: 2}")], BURST), []);
    assert_eq!(
        requests(&[(2, "cpu: 1", "{}")], "[{nodeLabels: {pool: burst}}]"),
        []
    );
}

#[test]
fn a_request_counts_the_pods_that_are_planned_on_the_pools_own_nodes_and_no_others() {
    let jobs = [
        (8, "cpu: 1", "nodes: {burst-1: 2, fixed-1: 3}"),
        (1, "cpu: 1", "nodes: {burst-2: 1}"),
        (1, "cpu: 1", "nodes: {fixed-1: 1}"),
    ];
    assert_eq!(counts(&requests(&jobs, BURST)), [[("j0", 5), ("j1", 1)]]);
}

#[test]
fn a_group_goes_to_the_first_pool_that_suits_it_and_lies_in_its_domain() {
    let pools = "[{nodeLabels: {zone: a}, largestNode: {cpu: 2}, provisioningClass: small},
                  {nodeLabels: {zone: a}, provisioningClass: large},
                  {nodeLabels: {zone: b}, provisioningClass: other}]";
    let jobs = [
        (1, "cpu: 1", "{}"),
        (1, "cpu: 4", "{}"),
        (1, "cpu: 1", "domain: b"),
    ];
    let found = requests(&jobs, pools);
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| &it.class_name)),
        ["small", "large", "other"]
    );
    assert_eq!(counts(&found), [[("j0", 1)], [("j1", 1)], [("j2", 1)]]);
}

#[test]
fn more_groups_than_a_request_may_have_get_a_second_request() {
    let found = requests(&[(1, "cpu: 1", "{}"); 33], BURST);
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| it.pod_sets.len())),
        [32, 1]
    );
    assert_ne!(found[0].name, found[1].name);
}

#[test]
fn a_template_has_what_decides_where_its_pods_go_and_nothing_else() {
    const DATA: &str = "{name: data, persistentVolumeClaim: {claimName: data}}";
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: own}}";
    let apart = "{requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, labelSelector: {matchLabels: {app: x}}}]}";
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{labels: {{app: x}}}}, spec: {{
            nodeSelector: {{disk: ssd}}, tolerations: [{{key: spot, operator: Exists}}], affinity: {{podAntiAffinity: {apart}}},
            volumes: [{DATA}, {{name: own, persistentVolumeClaim: {{claimName: own}}}}, {{name: key, secret: {{secretName: key}}}}],
            containers: [
              {{name: a, env: [{{name: TOKEN, value: secret}}], ports: [{{containerPort: 1}}, {{name: p, containerPort: 2, hostPort: 2}}],
                resources: {{requests: {{cpu: 1}}, limits: {{nvidia.com/gpu: 2}}}}}},
              {{name: b, resources: {{requests: {{cpu: 2}}}}}}]}}}}"
    );
    let validated = try_validate(&format!(
        "[{{name: p, template: {pod}}}, {{name: c, template: {claim}}}]"
    ))
    .unwrap();
    let (item, gang) = (&validated.items[0], gang_of(&validated));
    let set = yaml("{item: p, taskGroup: main, count: 1, nodeLabels: {pool: burst}}");
    let pods = (item, &item.groups[0], &gang.items[0].groups[0]);
    let template = &pod_template((&owner(), 1), "name", &set, &validated.items, pods)["template"];
    let expected: Value = yaml(&format!(
        "{{nodeSelector: {{disk: ssd, pool: burst}}, tolerations: [{{key: spot, operator: Exists}}], affinity: {{podAntiAffinity: {apart}}},
          volumes: [{DATA}],
          containers: [{{name: main, image: registry.k8s.io/pause, ports: [{{containerPort: 2, hostPort: 2}}],
            resources: {{requests: {{cpu: '3', nvidia.com/gpu: '2'}}, limits: {{nvidia.com/gpu: '2'}}}}}}]}}"
    ));
    assert_eq!(template["spec"], expected);
    assert_eq!(template["metadata"]["labels"]["app"], "x");
}

#[test]
fn conditions_are_read_in_the_order_of_their_weight_and_quoted() {
    let read = |conditions: &[&str]| {
        answer(&yaml(&format!(
            "status: {{conditions: [{}]}}",
            conditions.join(", ")
        )))
    };
    let provisioned = "{type: Provisioned, status: 'True'}";
    let waiting = |words: &str| Answer::Waiting(words.into());
    assert_eq!(
        answer(&Value::Null),
        waiting("no autoscaler has accepted it yet")
    );
    assert_eq!(
        read(&[
            "{type: Accepted, status: 'True'}",
            "{type: Provisioned, status: 'False', reason: CapacityIsNotFound, message: later}"
        ]),
        waiting("it is not Provisioned yet: CapacityIsNotFound: later")
    );
    assert_eq!(
        read(&[provisioned, "{type: Failed, status: 'False'}"]),
        Answer::Provisioned
    );
    assert_eq!(
        read(&[
            provisioned,
            "{type: BookingExpired, status: 'True', reason: CapacityBookingConsumed}"
        ]),
        Answer::Provisioned
    );
    let expired = "{type: BookingExpired, status: 'True', reason: Late}";
    assert_eq!(
        read(&[provisioned, expired]),
        Answer::Expired("has expired: Late".into())
    );
    assert_eq!(
        read(&[
            provisioned,
            expired,
            "{type: CapacityRevoked, status: 'True'}"
        ]),
        Answer::Revoked("has lost its capacity".into())
    );
    assert_eq!(
        read(&["{type: Failed, status: 'True', message: no stock}"]),
        Answer::Failed("has failed: no stock".into())
    );
}
