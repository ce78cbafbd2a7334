//! Pools that grow through ProvisioningRequests. The tests play the autoscaler.

use std::sync::Once;

use crate::LAB;
use crate::harness::*;

const REQUEST: Kind = Kind::new("autoscaling.x-k8s.io/v1", "ProvisioningRequest");
const TEMPLATE: Kind = Kind::new("v1", "PodTemplate");
const CLASS: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";
const CONSUMES: &str = "autoscaling.x-k8s.io/consume-provisioning-request";

/// Has the fields of the spec that Muster must write, and drops any other.
fn request_definition() -> Value {
    let set = "{type: object, required: [podTemplateRef, count], properties: {count: {type: integer, minimum: 1},
        podTemplateRef: {type: object, required: [name], properties: {name: {type: string}}}}}";
    let spec = format!(
        "{{type: object, required: [provisioningClassName, podSets], properties: {{provisioningClassName: {{type: string}},
        parameters: {{type: object, additionalProperties: {{type: string}}}},
        podSets: {{type: array, minItems: 1, maxItems: 32, items: {set}}}}}}}"
    );
    definition(REQUEST).with(
        "spec.versions.0.schema.openAPIV3Schema.properties.spec",
        &spec,
    )
}

/// Gives the queue a pool whose nodes have the label `class: burst`.
fn with_pool(t: Scenario) -> Scenario {
    let pool = json!({
        "nodeLabels": t.node_labels().set("class", "burst").set("size", "large"),
        "provisioningClass": CLASS,
        "provisioningParameters": {"ValidUntilSeconds": "600"},
    });
    t.set_queue(&json!({"elasticPools": [pool]}).to_string());
    t
}

fn scenario() -> Scenario {
    static DEFINED: Once = Once::new();
    let t = LAB.shared();
    DEFINED.call_once(|| LAB.cluster.define(&request_definition()));
    with_pool(t)
}

fn add_node(t: &Scenario, class: &str, size: &str) {
    let labels = json!({"metadata": {"labels": {"class": class, "size": "large"}}});
    t.patch(NODE, &t.node(size), labels);
}

/// Waits for a request that the autoscaler has not answered yet.
#[track_caller]
fn next_request(t: &Scenario) -> Value {
    t.lab.wait("a new ProvisioningRequest", || {
        let mut all = t.list(REQUEST).into_iter();
        all.find(|request| request["status"].is_null())
            .ok_or("there is none".into())
    })
}

fn answer(t: &Scenario, request: &Value, condition: &str, status: &str, message: &str) {
    let condition =
        json!({"type": condition, "status": status, "reason": "Test", "message": message});
    t.patch(
        REQUEST,
        request.name(),
        json!({"status": {"conditions": [condition]}}),
    );
}

fn provision(t: &Scenario, request: &Value, size: &str) {
    add_node(t, "burst", size);
    answer(t, request, "Provisioned", "True", "");
}

#[track_caller]
fn until_nothing_is_left(t: &Scenario) {
    t.lab.wait("requests and templates to go", || {
        match [REQUEST, TEMPLATE]
            .map(|kind| t.list(kind))
            .concat()
            .first()
        {
            None => Ok(()),
            Some(object) => Err(object.to_string()),
        }
    });
}

#[track_caller]
fn until_provisioning(w: &Submitted, words: &str) -> Value {
    w.until(|record| record["reason"] == "Provisioning" && record.text("message").contains(words))
}

#[test]
fn pods_of_several_sizes_stay_gated_until_all_their_nodes_have_come_and_are_then_packed() {
    let t = scenario();
    let sizes = [job("small", 2, endless("2")), job("large", 2, endless("3"))];
    let w = t.submit(wrapper("work", sizes));
    // Cluster Autoscaler says so once the cloud has accepted, and the nodes come later. In the order of the items, the
    // small pods would take the first node, and one large pod would then have none.
    answer(&t, &next_request(&t), "Provisioned", "True", "");
    t.until_pods(4, is_gated);
    add_node(&t, "burst", "cpu: 6");
    w.until(|record| {
        record
            .text("message")
            .contains("all the nodes that were requested")
    });
    t.catch_up();
    t.until_pods(4, is_gated);
    add_node(&t, "burst", "cpu: 4");
    w.runs_attempt(1);
    t.until_pods(4, is_running);
}

#[test]
fn items_are_created_only_at_provisioned_and_their_pods_name_the_request() {
    let t = scenario();
    t.set_queue(
        "{tolerations: [{key: team, operator: Exists}],
          flavors: [{name: burst, nodeSelector: {class: burst}, tolerations: [{key: spot, operator: Exists}]}]}",
    );
    let w = t.submit(wrapper(
        "work",
        [config_map("settings"), job("train", 2, endless("2"))],
    ));
    let request = next_request(&t);
    let spec = &request["spec"];
    assert_eq!(
        (
            spec.text("provisioningClassName"),
            spec.text("parameters.ValidUntilSeconds")
        ),
        (CLASS, "600")
    );
    assert_eq!(
        (spec.list("podSets").len(), spec.number("podSets.0.count")),
        (1, 2)
    );
    let pod = t.get(TEMPLATE, spec.text("podSets.0.podTemplateRef.name"))["template"].take();
    assert_eq!(
        pod["spec"]["nodeSelector"],
        t.node_labels().set("class", "burst").set("size", "large")
    );
    assert_mentions(pod.at("spec.tolerations"), &["team", "spot"]);
    assert_eq!(pod.text("spec.containers.0.resources.requests.cpu"), "2");

    answer(&t, &request, "Provisioned", "False", "the zone is full");
    until_provisioning(&w, "the zone is full");
    t.until_usage("{cpu: 4, pods: 2}");
    assert!(t.list(JOB).is_empty() && t.find(CONFIG_MAP, "settings").is_none());

    provision(&t, &request, "cpu: 4");
    w.runs_attempt(1);
    let first = t.running_pods("train", 2);
    for pod in &first {
        let annotations = pod.at("metadata.annotations");
        assert_eq!(annotations[CONSUMES], request.name());
        assert_eq!(
            annotations["autoscaling.x-k8s.io/provisioning-class-name"],
            CLASS
        );
    }
    answer(&t, &request, "BookingExpired", "True", "");
    w.stays("Running");
    t.finish("train", 2);
    w.reaches("Completed");
    until_nothing_is_left(&t);
}

#[test]
fn a_pod_that_replaces_another_does_not_name_the_request() {
    let t = scenario();
    let w = t.submit(wrapper("work", [deployment("web", 1, endless("1"))]));
    provision(&t, &next_request(&t), "cpu: 4");
    w.runs_attempt(1);
    let first = t.running_pods("web", 1).remove(0);
    assert!(first.at("metadata.annotations")[CONSUMES].is_string());
    t.delete(POD, first.name());
    let second = t.until_pods(1, |pod| is_running(pod) && pod.uid() != first.uid());
    assert!(second[0].at("metadata.annotations")[CONSUMES].is_null());
}

#[test]
fn after_three_failed_tries_the_wrapper_runs_in_the_next_flavor_and_has_used_no_retry() {
    let t = scenario();
    add_node(&t, "fixed", "cpu: 4");
    // Stock is the same for all queues, so the flavor has a name of its own.
    let flavors = [(t.namespace.as_str(), "burst"), ("fixed", "fixed")]
        .map(|(name, class)| json!({"name": name, "nodeSelector": {"class": class}}));
    t.set_queue(&json!({"flavors": flavors}).to_string());
    let (requests, jobs) = (t.record(REQUEST), t.record(JOB));
    let restart = "{policy: Never, backoff: {initial: 1s, growth: Constant}}";
    let w = t.submit(gang("work", 2, endless("1")).with("spec.restart", restart));
    for condition in ["Failed", "BookingExpired", "CapacityRevoked"] {
        answer(&t, &next_request(&t), condition, "True", "out of stock");
    }
    let record = w.runs_attempt(2);
    assert_eq!(
        (record.text("flavor"), record.number("retries")),
        ("fixed", 0)
    );
    assert_mentions(
        record.at("history.0"),
        &["ProvisioningFailed", "3 tries", "out of stock"],
    );
    assert_eq!((requests.created().len(), jobs.created().len()), (3, 1));
    until_nothing_is_left(&t);
}

#[test]
fn a_gang_whose_nodes_never_come_or_are_taken_back_asks_again_in_a_new_attempt() {
    let t = scenario();
    let w = t.submit(gang("work", 1, endless("1")));
    let first = next_request(&t);
    answer(&t, &first, "Provisioned", "True", "");
    w.until(|record| record.text("message").contains("Unschedulable"));
    answer(&t, &first, "BookingExpired", "True", "too late");

    let second = next_request(&t);
    assert!(t.list(JOB).is_empty());
    provision(&t, &second, "cpu: 1");
    assert_mentions(
        w.runs_attempt(2).at("history.0"),
        &["ProvisioningFailed", "too late"],
    );
    answer(&t, &second, "CapacityRevoked", "True", "time is up");
    let record = w.until(|record| record.text("history.1.message").contains("time is up"));
    assert_eq!(record.number("retries"), 0);
}

#[test]
fn a_later_item_asks_for_its_nodes_when_it_is_due_and_only_if_it_needs_any() {
    let t = scenario();
    add_node(&t, "fixed", "cpu: 2");
    let requests = t.record(REQUEST);
    let after = |before: &str, template| item(template).set("after", vec![before]);
    let w = t.submit(wrapper(
        "work",
        [
            item(job("fetch", 1, instant("1"))),
            after("fetch", job("train", 2, endless("4"))),
            after("train", job("publish", 1, instant("1"))),
        ],
    ));
    let request = next_request(&t);
    assert_eq!(request.number("spec.podSets.0.count"), 2);
    let record = w.until(|record| record.text("message").contains(request.name()));
    assert_eq!(record.item("fetch")["state"], "Complete");
    assert!(t.find(JOB, "train").is_none());
    provision(&t, &request, "cpu: 8");
    t.finish("train", 2);
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
    assert_eq!(requests.created().len(), 1);
    until_nothing_is_left(&t);
}

#[test]
fn plain_work_stays_suspended_or_gated_until_provisioned() {
    let t = scenario();
    let train = t.queue_plain(suspended(job("train", 2, endless("2"))));
    let request = next_request(&t);
    train.says("False", "Provisioning", &[request.name()]);
    assert_eq!(train.get()["spec"]["suspend"], true);
    t.until_usage("{cpu: 4, pods: 2}");
    provision(&t, &request, "cpu: 4");
    for pod in t.running_pods("job", 2) {
        assert_eq!(pod.at("metadata.annotations")[CONSUMES], request.name());
    }

    let lone = t.queue_plain(pod("lone", gated(endless("1"))));
    let request = next_request(&t);
    lone.says("False", "Provisioning", &[request.name()]);
    assert!(is_gated(&lone.get()));
    provision(&t, &request, "cpu: 1");
    assert_eq!(
        lone.until(is_running).at("metadata.annotations")[CONSUMES],
        request.name()
    );
}

#[test]
fn no_request_outlives_a_suspension_a_preemption_a_timeout_or_its_wrapper() {
    let t = scenario();
    t.set_queue("{max: {cpu: 2}, preemption: {lowerPriority: true}}");
    let w = t.submit(gang("work", 2, endless("1")));
    next_request(&t);
    w.set_spec("suspend: true");
    until_nothing_is_left(&t);
    t.until_usage("{}");

    w.set_spec("suspend: false");
    let request = next_request(&t);
    let urgent = t.submit(gang("urgent", 2, endless("1")).set("spec.priority", 5));
    t.until_gone(REQUEST, request.name());
    w.until(|record| record.text("history.1.reason") == "Preempted");
    w.delete();

    let request = next_request(&t);
    urgent.set_spec("timeouts: {provisioning: 1s}");
    t.until_gone(REQUEST, request.name());
    urgent.until(|record| {
        record
            .text("history.0.message")
            .contains("no nodes within 1s")
    });
    urgent.set_spec("timeouts: {provisioning: 1h}");
    urgent.delete();
    until_nothing_is_left(&t);
}

#[test]
fn the_api_server_takes_the_template_of_a_pod_with_gpus_huge_pages_a_host_port_and_a_spread() {
    let t = scenario();
    let spread =
        "[{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]";
    let pod = endless("1")
        .with(
            &format!("{MAIN}.resources.limits"),
            "{nvidia.com/gpu: 8, hugepages-2Mi: 1Gi}",
        )
        .with(
            &format!("{MAIN}.ports"),
            "[{containerPort: 80, hostPort: 80}]",
        )
        .with("spec.topologySpreadConstraints", spread);
    t.submit(gang("work", 2, pod));
    let name = next_request(&t)
        .text("spec.podSets.0.podTemplateRef.name")
        .to_owned();
    let pod = t.get(TEMPLATE, &name)["template"].take();
    assert_eq!(
        pod.at(MAIN)["resources"]["limits"],
        yaml("{nvidia.com/gpu: '8', hugepages-2Mi: 1Gi}")
    );
    assert_eq!(pod.at(MAIN).number("ports.0.hostPort"), 80);
    assert_eq!(pod.at("spec.topologySpreadConstraints"), &yaml(spread));
}

#[test]
fn a_refusal_of_the_request_is_quoted() {
    let t = scenario();
    t.quota("none", "hard: {count/podtemplates: 0}");
    let w = t.submit(gang("work", 1, endless("1")));
    until_provisioning(&w, "refused its PodTemplate");
    t.delete(RESOURCE_QUOTA, "none");
    next_request(&t);
}

#[test]
fn a_wrapper_waits_for_the_crd_and_a_restart_neither_repeats_nor_leaks_its_request() {
    let t = with_pool(LAB.exclusive());
    let [kept, stopped] = ["kept", "stopped"].map(|name| t.submit(gang(name, 1, endless("1"))));
    until_provisioning(&kept, "is not installed");
    t.lab.cluster.define(&request_definition());
    let requests = t.record(REQUEST);
    let [request, _] = [&kept, &stopped].map(|w| {
        let record = until_provisioning(w, "no autoscaler has accepted it");
        t.get(REQUEST, record.text("provisioning.0.requests.0.name"))
    });

    t.kill_controller();
    stopped.set_spec("suspend: true");
    // What was asked for is still seen to once the queue has no such pool.
    t.patch(QUEUE, &t.queue, yaml("spec: {elasticPools: null}"));
    provision(&t, &request, "cpu: 1");
    t.restart_controller(&[]);
    kept.runs_attempt(1);
    t.finish("kept", 1);
    until_nothing_is_left(&t);
    assert_eq!(requests.created().len(), 2);
}
