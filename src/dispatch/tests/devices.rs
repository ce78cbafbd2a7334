//! Node fit and quota for pods that claim devices.

use muster_api::testing::{amounts, yaml};
use muster_api::{Reason, Resources};
use muster_workload::testing::raw;

use super::manifests::{Cluster, QUEUE, assert_says, job};
use super::properties::rng;
use super::world::key;
use crate::FitKind::{DeviceClasses, ResourceClaimTemplates, ResourceClaims, ResourceSlices};

const GPUS: &str = "gpu.deviceclass.resource.k8s.io/devices";
const CLASS: &str = "selectors: [cel: {expression: \"device.driver == 'gpu.io'\"}]";

/// Each device is written as its memory and its island.
fn add_slice(cluster: &mut Cluster, name: &str, place: &str, devices: &[(u32, u32)]) {
    let device = |(index, (memory, island)): (usize, &(u32, u32))| {
        format!(
            "{{name: g{index}, attributes: {{island: {{int: {island}}}}}, capacity: {{memory: {{value: {memory}Gi}}}}}}"
        )
    };
    let devices = Vec::from_iter(devices.iter().enumerate().map(device)).join(", ");
    cluster.apply(ResourceSlices, name, &format!("spec: {{driver: gpu.io, pool: {{name: {name}, generation: 1}}, {place}, devices: [{devices}]}}"));
}

fn cluster(nodes: &[&[(u32, u32)]]) -> Cluster {
    let mut cluster = Cluster::default();
    cluster.apply(DeviceClasses, "gpu", &format!("spec: {{{CLASS}}}"));
    for (index, devices) in nodes.iter().enumerate() {
        let name = format!("n{index}");
        add_slice(&mut cluster, &name, &format!("nodeName: {name}"), devices);
        cluster.add_node(&name, 16, "");
    }
    cluster
}

fn choice(count: usize, least_memory: u32) -> String {
    let test =
        format!("device.capacity['gpu.io'].memory.compareTo(quantity('{least_memory}Gi')) >= 0");
    format!("deviceClassName: gpu, count: {count}, selectors: [cel: {{expression: \"{test}\"}}]")
}

/// Defines a template with these `devices`, and returns the part of a pod's spec that claims it.
fn template(cluster: &mut Cluster, name: &str, devices: &str) -> String {
    cluster.apply(
        ResourceClaimTemplates,
        name,
        &format!("spec: {{spec: {{devices: {{{devices}}}}}}}"),
    );
    format!("resourceClaims: [{{name: c, resourceClaimTemplateName: {name}}}]")
}

fn exactly(fields: &str) -> String {
    format!("requests: [{{name: r, exactly: {{{fields}}}}}]")
}

fn gpus(cluster: &mut Cluster, count: usize, least_memory: u32) -> String {
    template(
        cluster,
        &format!("t{count}-{least_memory}"),
        &exactly(&choice(count, least_memory)),
    )
}

fn charged(cluster: &Cluster) -> Resources {
    cluster
        .dispatcher
        .queues()
        .usage(QUEUE)
        .without("cpu")
        .without("pods")
}

#[test]
fn claims_are_fitted_by_their_selectors_and_count_against_max() {
    let mut cluster = cluster(&[&[(40, 0), (80, 0)], &[(40, 0), (40, 0), (80, 0)]]);
    let (any, large) = (gpus(&mut cluster, 1, 0), gpus(&mut cluster, 1, 80));
    assert_eq!(cluster.outcome(&[job("w", 5, &any)]), "n0=2 n1=3");
    assert_says(&cluster.outcome(&[job("w", 6, &any)]), "room for 5 of 6");
    assert_eq!(cluster.outcome(&[job("w", 2, &large)]), "n0=1 n1=1");
    assert_says(
        &cluster.outcome(&[job("w", 3, &large)]),
        "2 short of free devices that match its claims",
    );
    let huge = gpus(&mut cluster, 1, 160);
    assert_says(
        &cluster.outcome(&[job("w", 1, &huge)]),
        "NoSuitableNode: no node can take a pod",
    );
    cluster.set_queue(&format!("max: {{{GPUS}: 3}}"));
    cluster.submit("first", &[job("w", 2, &any)]).unwrap();
    assert_eq!(
        cluster
            .submit("second", &[job("w", 2, &any)])
            .unwrap_err()
            .reason,
        Reason::QueueMaxReached
    );
}

#[test]
fn a_missing_template_or_class_is_named() {
    let mut cluster = cluster(&[&[(40, 0)]]);
    let claim = "resourceClaims: [{name: c, resourceClaimTemplateName: own}]";
    assert_eq!(
        cluster.outcome(&[job("w", 1, claim)]),
        "InputMissing: the ResourceClaimTemplate own does not exist"
    );
    let spec = format!(
        "spec: {{spec: {{devices: {{{}}}}}}}",
        exactly("deviceClassName: gpu")
    );
    let own = format!(
        "{{name: t, template: {{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {{name: own}}, {spec}}}}}"
    );
    assert_eq!(cluster.outcome(&[job("w", 1, claim), own.clone()]), "n0=1");
    assert_says(
        &cluster.outcome(&[job("w", 2, claim), own]),
        "room for 1 of 2",
    );
    let other = template(&mut cluster, "other", &exactly("deviceClassName: tpu"));
    assert_eq!(
        cluster.outcome(&[job("w", 1, &other)]),
        "InputMissing: the DeviceClass tpu does not exist"
    );
}

#[test]
fn a_device_is_taken_while_its_pod_is_there_or_a_claim_without_pods_has_it() {
    let mut cluster = cluster(&[&[(40, 0), (80, 0)]]);
    let (any, large) = (gpus(&mut cluster, 1, 0), gpus(&mut cluster, 1, 80));
    let given = "allocation: {devices: {results: [{driver: gpu.io, pool: n0, device: g1}]}}";
    let of_pod = raw(&format!(
        "{{metadata: {{ownerReferences: [{{kind: Pod, controller: true}}]}}, status: {{{given}}}}}"
    ));
    cluster.set(ResourceClaims, "p-c", Some(&of_pod));
    let pod = cluster.add_pod(
        "n0",
        "namespace: team",
        &any,
        "resourceClaimStatuses: [{name: c, resourceClaimName: p-c}]",
    );
    assert_says(
        &cluster.outcome(&[job("w", 1, &large)]),
        "short of free devices",
    );
    assert_eq!(cluster.outcome(&[job("w", 1, &any)]), "n0=1");
    cluster.dispatcher.set_pod(Some(&pod), None);
    assert_eq!(cluster.outcome(&[job("w", 1, &large)]), "n0=1");
    cluster.apply(ResourceClaims, "kept", &format!("status: {{{given}}}"));
    assert_says(
        &cluster.outcome(&[job("w", 1, &large)]),
        "short of free devices",
    );
}

#[test]
fn first_available_falls_back_and_is_charged_at_its_worst() {
    let mut cluster = cluster(&[&[(80, 0)], &[(40, 0), (40, 0)]]);
    let choices = format!(
        "[{{name: a, {}}}, {{name: b, {}}}]",
        choice(1, 80),
        choice(2, 40)
    );
    let either = template(
        &mut cluster,
        "either",
        &format!("requests: [{{name: r, firstAvailable: {choices}}}]"),
    );
    assert_eq!(cluster.outcome(&[job("w", 2, &either)]), "n0=1 n1=1");
    cluster.submit("w", &[job("w", 2, &either)]).unwrap();
    assert_eq!(charged(&cluster), amounts(&format!("{GPUS}: 4")));
}

#[test]
fn match_attribute_and_distinct_attribute_hold_within_a_claim() {
    let mut cluster = cluster(&[
        &[(40, 0), (40, 1), (40, 2)],
        &[(40, 0), (40, 1), (40, 1), (40, 1)],
    ]);
    let mut with = |kind, count| {
        template(
            &mut cluster,
            kind,
            &format!(
                "{}, constraints: [{kind}: gpu.io/island]",
                exactly(&choice(count, 0))
            ),
        )
    };
    let (same, distinct) = (with("matchAttribute", 2), with("distinctAttribute", 3));
    assert_eq!(cluster.outcome(&[job("w", 1, &same)]), "n1=1");
    assert_says(&cluster.outcome(&[job("w", 2, &same)]), "room for 1 of 2");
    assert_says(
        &cluster.outcome(&[job("w", 2, &distinct)]),
        "room for 1 of 2",
    );
}

#[test]
fn a_shared_claim_is_charged_once_and_keeps_its_pods_on_one_node() {
    let mut cluster = cluster(&[&[(40, 0)], &[(40, 0)]]);
    cluster.apply(
        ResourceClaims,
        "shared",
        &format!("spec: {{devices: {{{}}}}}", exactly(&choice(1, 0))),
    );
    let claim = "resourceClaims: [{name: c, resourceClaimName: shared}]";
    assert_says(
        &cluster.outcome(&[job("w", 17, claim)]),
        "1 out of reach of the devices of its shared claim",
    );
    cluster
        .submit("w", &[job("a", 4, claim), job("b", 4, claim)])
        .unwrap();
    assert_eq!(charged(&cluster), amounts(&format!("{GPUS}: 1")));
    assert_eq!(cluster.outcome(&[job("w", 8, claim)]), "n0=8");
    assert_says(&cluster.outcome(&[job("w", 9, claim)]), "room for 8 of 9");
}

#[test]
fn devices_that_all_nodes_can_use_are_counted_once() {
    let mut cluster = cluster(&[&[], &[]]);
    add_slice(
        &mut cluster,
        "fabric",
        "allNodes: true",
        &[(40, 0), (40, 0)],
    );
    let any = gpus(&mut cluster, 1, 0);
    assert_says(&cluster.outcome(&[job("w", 3, &any)]), "room for 2 of 3");
    cluster
        .submit(
            "first",
            &[job(
                "w",
                1,
                &format!("{any}, nodeSelector: {{kubernetes.io/hostname: n1}}"),
            )],
        )
        .unwrap();
    assert_says(&cluster.outcome(&[job("w", 2, &any)]), "room for 1 of 2");
}

#[test]
fn only_the_newest_generation_of_a_pool_counts() {
    let mut cluster = cluster(&[&[(40, 0), (40, 0)]]);
    let any = gpus(&mut cluster, 1, 0);
    cluster.apply(ResourceSlices, "newer", "spec: {driver: gpu.io, pool: {name: n0, generation: 2}, nodeName: n0, devices: [{name: x, capacity: {memory: {value: 1}}}]}");
    assert_says(&cluster.outcome(&[job("w", 2, &any)]), "room for 1 of 2");
    cluster.set(ResourceSlices, "newer", None);
    assert_eq!(cluster.outcome(&[job("w", 2, &any)]), "n0=2");
}

#[test]
fn tainted_devices_and_partitions_that_overlap_are_not_counted() {
    let mut cluster = cluster(&[&[]]);
    let part = |name, size| {
        format!(
            "{{name: {name}, consumesCounters: [{{counterSet: card, counters: {{memory: {{value: {size}}}}}}}]}}"
        )
    };
    let devices = [
        part("half-a", 1),
        part("half-b", 1),
        part("whole", 2),
        "{name: bad, taints: [{key: hot, effect: NoSchedule}]}".into(),
    ]
    .join(", ");
    let counters = "sharedCounters: [{name: card, counters: {memory: {value: 2}}}]";
    cluster.apply(ResourceSlices, "n0", &format!("spec: {{driver: gpu.io, pool: {{name: n0}}, nodeName: n0, {counters}, devices: [{devices}]}}"));
    let any = template(&mut cluster, "any", &exactly("deviceClassName: gpu"));
    assert_says(&cluster.outcome(&[job("w", 3, &any)]), "room for 2 of 3");
    let tolerant = template(
        &mut cluster,
        "tolerant",
        &exactly("deviceClassName: gpu, tolerations: [{key: hot, operator: Exists}]"),
    );
    assert_eq!(cluster.outcome(&[job("w", 3, &tolerant)]), "n0=3");
}

#[test]
fn a_class_serves_a_plain_request_on_nodes_without_a_device_plugin() {
    let mut cluster = cluster(&[&[(40, 0), (40, 0)], &[]]);
    let mut with_plugin = cluster.nodes["n1"].clone();
    with_plugin.allocatable.add(&amounts("example.com/gpu: 1"));
    cluster.set_node("n1", with_plugin);
    let plain = "containers: [{name: main, resources: {limits: {example.com/gpu: 1}}}]";
    assert_says(&cluster.outcome(&[job("w", 3, plain)]), "room for 1 of 3");
    cluster.apply(
        DeviceClasses,
        "gpu",
        &format!("spec: {{{CLASS}, extendedResourceName: example.com/gpu}}"),
    );
    assert_eq!(cluster.outcome(&[job("w", 3, plain)]), "n0=2 n1=1");
    let claim = gpus(&mut cluster, 1, 0);
    cluster.submit("by-claim", &[job("w", 1, &claim)]).unwrap();
    assert_eq!(
        charged(&cluster),
        amounts(&format!("{{example.com/gpu: 1, {GPUS}: 1}}"))
    );
    assert_says(&cluster.outcome(&[job("w", 3, plain)]), "room for 2 of 3");
}

#[test]
fn a_taint_named_after_a_requested_resource_is_tolerated_only_with_the_admission_plugin() {
    let mut cluster = cluster(&[&[]]);
    let mut node = cluster.nodes["n0"].clone();
    node.allocatable.add(&amounts("example.com/gpu: 1"));
    node.taints = yaml("[{key: example.com/gpu, value: present, effect: NoSchedule}]");
    cluster.set_node("n0", node);
    let plain = [job(
        "w",
        1,
        "containers: [{name: main, resources: {limits: {example.com/gpu: 1}}}]",
    )];
    assert_says(&cluster.outcome(&plain), "1 tainted");
    cluster.devices.tolerates_extended_resources = true;
    assert_eq!(cluster.outcome(&plain), "n0=1");
    assert_says(&cluster.outcome(&[job("w", 1, "")]), "1 tainted");
}

fn warnings(cluster: &Cluster, items: &[String]) -> Vec<String> {
    let (gang, catalog) = (cluster.gang("w", items), &cluster.devices.catalog);
    cluster
        .dispatcher
        .device_warnings(&key("w"), &gang, catalog)
}

#[test]
fn a_selector_that_muster_gives_up_on_at_a_device_is_named_once_the_gang_has_that_node() {
    let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let costly = format!("{ten}.all(a, {ten}.all(b, {ten}.all(c, {ten}.all(d, true))))");
    for (expression, cause) in [
        (costly.as_str(), Some("costs more than Muster allows")),
        ("quantity('1n').sign() > 0", Some("1n is too fine")),
        ("quantity('1m').sign() > 0", None),
    ] {
        let mut cluster = cluster(&[&[(40, 0)]]);
        let request =
            format!("deviceClassName: gpu, selectors: [cel: {{expression: \"{expression}\"}}]");
        let items = [job(
            "w",
            1,
            &template(&mut cluster, "t", &exactly(&request)),
        )];
        cluster.submit("w", &items).unwrap();
        match (&warnings(&cluster, &items)[..], cause) {
            ([warning], Some(cause)) => assert_says(warning, cause),
            (all, cause) => assert_eq!((all, cause), (&[][..], None)),
        }
    }
}

#[test]
fn what_cannot_be_evaluated_is_charged_at_its_worst_and_named() {
    let mut cluster = cluster(&[&[(40, 0), (40, 0)]]);
    let all = [job(
        "w",
        1,
        &template(
            &mut cluster,
            "all",
            &exactly("deviceClassName: gpu, allocationMode: All"),
        ),
    )];
    assert_says(&warnings(&cluster, &all)[0], "All is charged as 32 devices");
    let odd = template(
        &mut cluster,
        "odd",
        &exactly("deviceClassName: gpu, selectors: [cel: {expression: 'unheardOf(device)'}]"),
    );
    assert_eq!(cluster.outcome(&[job("w", 2, &odd)]), "n0=2");
    assert_says(
        &warnings(&cluster, &[job("w", 1, &odd)])[0],
        "cannot evaluate a selector",
    );
    let wrong = template(
        &mut cluster,
        "wrong",
        &exactly(
            "deviceClassName: gpu, selectors: [cel: {expression: \"device.attributes['gpu.io'].absent\"}]",
        ),
    );
    assert_says(
        &cluster.outcome(&[job("w", 1, &wrong)]),
        "its selector has an error",
    );
    cluster.submit("w", &all).unwrap();
    assert_eq!(charged(&cluster), amounts(&format!("{GPUS}: 32")));
    assert_says(
        &cluster.outcome(&[job("w", 1, &odd)]),
        "short of free devices",
    );
}

#[test]
fn preemption_evicts_the_wrapper_that_has_the_matching_device() {
    let mut cluster = cluster(&[&[(40, 0), (80, 0)]]);
    cluster.set_queue("preemption: {lowerPriority: true}");
    let (any, large) = (gpus(&mut cluster, 1, 0), gpus(&mut cluster, 1, 80));
    cluster.submit("has-large", &[job("w", 1, &large)]).unwrap();
    cluster.submit("has-small", &[job("w", 1, &any)]).unwrap();
    assert_eq!(cluster.victims_of(&[job("w", 1, &large)]), ["has-large"]);
}

/// The test binds each wave in a random order, and gives each pod the first free devices that match, as kube-scheduler does.
#[test]
fn in_any_order_of_binding_each_admitted_pod_finds_its_devices() {
    let (mut admitted, mut refused) = (0, 0);
    for case in 0..200 {
        let rng = &mut rng(case);
        let mut free = Vec::from_iter(
            (0..rng.usize(1..4))
                .map(|_| Vec::from_iter((0..rng.usize(1..6)).map(|_| (rng.u32(1..4) * 20, 0)))),
        );
        let mut cluster = cluster(&Vec::from_iter(free.iter().map(Vec::as_slice)));
        let groups = [
            (rng.usize(1..4), rng.usize(1..3), 20),
            (rng.usize(1..3), 1, rng.u32(2..4) * 20),
        ];
        let items = Vec::from_iter(groups.iter().zip(["a", "b"]).map(
            |((pods, count, memory), name)| job(name, *pods, &gpus(&mut cluster, *count, *memory)),
        ));
        if cluster.submit("w", &items).is_err() {
            refused += 1;
            continue;
        }
        (0..2).for_each(|item| cluster.create_pods("w", item, 0..groups[item].0));
        let mut unbound = Vec::new();
        for _ in 0..groups[0].0 + groups[1].0 {
            unbound.extend(cluster.release("w"));
            let pod = unbound.swap_remove(rng.usize(..unbound.len()));
            let (_, count, memory) = groups
                [usize::from(muster_api::Labelled::label(&pod.info.labels, "app") == Some("b"))];
            let devices = &mut free[pod.node.as_ref().unwrap()[1..].parse::<usize>().unwrap()];
            for _ in 0..count {
                let first = devices.iter().position(|(has, _)| *has >= memory);
                devices.remove(first.unwrap_or_else(|| panic!("case {case}")));
            }
            cluster.bind("w", &pod);
        }
        admitted += 1;
    }
    assert!(admitted > 40 && refused > 40, "{admitted} admitted");
}

#[test]
fn a_pod_is_charged_by_its_own_claim_whatever_becomes_of_the_template() {
    let mut cluster = cluster(&[&[(40, 0), (40, 0)]]);
    let claim = template(&mut cluster, "replaced", &exactly(&choice(1, 0)));
    let spec = format!("spec: {{devices: {{{}}}}}", exactly(&choice(2, 0)));
    cluster.set(
        ResourceClaims,
        "p-c",
        Some(&raw(&format!(
            "{{metadata: {{ownerReferences: [{{kind: Pod, controller: true}}]}}, {spec}}}"
        ))),
    );
    for _ in 0..2 {
        let pod = cluster.add_pod(
            "n0",
            "namespace: team",
            &claim,
            "resourceClaimStatuses: [{name: c, resourceClaimName: p-c}]",
        );
        assert_eq!(
            pod.info.requests().without("pods"),
            amounts(&format!("{GPUS}: 2"))
        );
        cluster.set(ResourceClaimTemplates, "replaced", None);
    }
}

#[test]
fn a_pod_that_needs_a_device_of_several_nodes_passes_before_one_that_might_take_it() {
    let mut cluster = cluster(&[&[(40, 0), (40, 0)], &[(40, 0)]]);
    add_slice(&mut cluster, "fabric", "allNodes: true", &[(40, 0)]);
    let items = [
        job("a", 1, &gpus(&mut cluster, 1, 0)),
        job("b", 1, &gpus(&mut cluster, 3, 0)),
    ];
    cluster.submit("w", &items).unwrap();
    (0..2).for_each(|item| cluster.create_pods("w", item, 0..1));
    let first = cluster.release("w");
    assert_eq!(
        Vec::from_iter(first.iter().map(|pod| pod.node.clone().unwrap())),
        ["n0"]
    );
    assert!(cluster.release("w").is_empty());
    cluster.bind("w", &first[0]);
    assert_eq!(cluster.release("w")[0].node.as_deref(), Some("n1"));
}
