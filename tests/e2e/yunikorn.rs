//! YuniKorn's Application: room for pods that the test creates.

use crate::harness::*;
use crate::scenario;

const APP_ID: &str = "yunikorn.apache.org/app-id";
const GROUP_NAME: &str = "yunikorn.apache.org/task-group-name";

/// It reserves two pods of 1 CPU in the group `workers`.
fn application(name: &str, policy: &str) -> Value {
    let groups = "[{name: workers, minMember: 2, minResource: {cpu: 1}}]";
    object(YUNIKORN, name)
        .with("spec.taskGroups", groups)
        .with("spec.schedulingPolicy", policy)
}

fn worker(t: &Scenario, name: &str, application: &str) -> Value {
    t.plain_pod(name, endless("1"))
        .set(
            "metadata.labels",
            json!({APP_ID: format!("{}-{application}", t.namespace)}),
        )
        .set("metadata.annotations", json!({GROUP_NAME: "workers"}))
}

fn gated(pod: Value) -> Value {
    pod.with("spec.schedulingGates", "[{name: muster.dev/admission}]")
}

#[track_caller]
fn shows(t: &Scenario, name: &str, state: &str) -> Value {
    t.until(YUNIKORN, name, |application| {
        application.text("status.applicationState") == state
    })["status"]
        .take()
}

#[test]
fn gated_pods_that_came_first_start_with_its_admission_and_it_ends_after_them() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    t.submit(gang("ahead", 1, endless("1"))).reaches("Running");
    for name in ["one", "two"] {
        t.create(gated(worker(&t, name, "a")));
    }
    let a = t.submit(application("a", "{parameters: {idleTimeout: '1'}}"));
    a.waits("QueueMaxReached", &["cpu is short by 1"]);
    assert_eq!(
        shows(&t, "a", "Accepted").text("appID"),
        format!("{}-a", t.namespace)
    );
    t.until_pods(2, is_gated);

    t.finish("ahead", 1);
    shows(&t, "a", "Running");
    t.until_usage("{cpu: 2, pods: 2}");
    let pods = t.running_pods("pods", 2);
    t.end_pod(&pods[0], 0);
    t.end_pod(&pods[1], 1);
    assert_mentions(
        shows(&t, "a", "Completed").text("message"),
        &["1 succeeded and 1 failed"],
    );
    t.until_usage("{}");

    t.given(gated(worker(&t, "late", "a")));
    let late = t.get(POD, "late");
    assert!(
        is_gated(&late) && late.label("muster.dev/wrapper").is_empty(),
        "{late}"
    );
}

#[test]
fn it_keeps_its_room_before_its_pods_come_and_while_it_waits_for_more() {
    let t = scenario();
    t.submit(application("a", "{parameters: {idleTimeout: 1h}}"));
    shows(&t, "a", "Starting");
    t.until_usage("{cpu: 2, pods: 2}");
    for name in ["one", "two"] {
        t.create(gated(worker(&t, name, "a")));
    }
    t.finish("pods", 2);
    shows(&t, "a", "Waiting");
    t.until_usage("{cpu: 2, pods: 2}");
    t.create(gated(worker(&t, "three", "a")));
    shows(&t, "a", "Running");
    t.running_pods("pods", 1);
}

#[test]
fn further_pods_wait_for_room_if_they_are_gated_and_are_charged_if_not() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let id = format!("{}-a", t.namespace);
    let plain = |name| t.plain_pod(name, endless("1"));
    t.create(plain("early").set(
        "metadata.labels",
        json!({"applicationId": id, GROUP_NAME: "workers"}),
    ));
    t.until_pods(1, is_running);
    let a = t.submit(application("a", "{}"));
    t.create(gated(plain("annotated")).set(
        "metadata.annotations",
        json!({APP_ID: id, GROUP_NAME: "workers"}),
    ));
    let warning = shows(&t, "a", "Running")["wrapper"]["items"][0]["warnings"][0].to_string();
    assert_mentions(warning, &["lack the scheduling gate"]);

    t.create(gated(worker(&t, "extra", "a")));
    t.create(gated(plain("no-group")).set("metadata.labels", json!({"spark-app-selector": id})));
    t.create(gated(worker(&t, "foreign", "b")));
    t.until(POD, "no-group", |pod| {
        pod.label("muster.dev/task-group") == "ungrouped"
    });
    a.until(|record| record.text("items.0.reason") == "PodsGated");
    t.create(worker(&t, "ungated", "a"));
    t.until_usage("{cpu: 3, pods: 3}");
    t.until_pods(3, is_gated);

    t.set_queue("max: {cpu: 9}");
    t.running_pods("pods", 5);
    assert_eq!(t.until_pods(1, is_gated)[0].name(), "foreign");
    a.delete();
    t.catch_up();
    t.running_pods("pods", 5);
    t.until_usage("{cpu: 5, pods: 5}");
}

#[test]
fn pods_whose_gates_were_being_lifted_at_its_deletion_give_their_room_back_and_join_its_successor()
{
    let t = scenario();
    let name = &t.namespace;
    let refusal = format!(
        "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}
    resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [pods]}}]
  validations: [expression: 'has(object.spec.schedulingGates)']
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec: {{policyName: {name}, validationActions: [Deny]}}"
    );
    t.kubectl(&["create", "-f", "-"], &refusal).unwrap();
    for name in ["one", "two"] {
        t.create(gated(worker(&t, name, "a")));
    }
    let lift = [
        "patch",
        "pod",
        "one",
        "--dry-run=server",
        "--patch",
        r#"{"spec": {"schedulingGates": null}}"#,
    ];
    assert_mentions(
        t.lab
            .wait("the policy", || t.kubectl(&lift, "").map_or_else(Ok, Err)),
        &["denied"],
    );

    let a = t.submit(application("a", "{}"));
    t.until_pods(2, |pod| pod.at("status.nominatedNodeName").is_string());
    t.until_usage("{cpu: 2, pods: 2}");
    a.delete();
    t.until_usage("{}");
    t.kubectl(&["delete", "-f", "-"], &refusal).unwrap();
    t.submit(application("a", "{}"));
    t.running_pods("pods", 2);
}

#[test]
fn room_is_reserved_on_the_nodes_that_a_group_selects_and_tolerates() {
    let t = scenario();
    let node = t.node("{cpu: 2, example.com/fpga: 1}");
    t.set_node(&node, "taints: [{key: fpga, effect: NoSchedule}]");
    let group = yaml("{name: workers, minResource: {example.com/fpga: 1, memory: 1Gi}}");
    let a = t.submit(object(YUNIKORN, "a").set("spec.taskGroups", vec![group.clone()]));
    a.waits("NoSuitableNode", &[]);
    let group = group
        .with("tolerations", "[{key: fpga, operator: Exists}]")
        .with("nodeSelector", "{side: west}");
    t.patch(YUNIKORN, "a", json!({"spec": {"taskGroups": [group]}}));
    a.until(|record| record["observedGeneration"] == 2 && record["reason"] == "NoSuitableNode");
    t.patch(NODE, &node, yaml("metadata: {labels: {side: west}}"));
    shows(&t, "a", "Starting");
    t.until_usage("{example.com/fpga: 1, memory: 1Gi, pods: 1}");
}

#[test]
fn it_is_rejected_when_its_wait_runs_out_in_any_spelling() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let specs = [
        (
            "last",
            "schedulingPolicy: {type: TryOnce, parameters: {timeout: '2'}}",
        ),
        (
            "earlier",
            "policy: {policy: TryOnce, timeout: 2, retrySecond: 0}",
        ),
        ("first", "maxPendingSeconds: 2"),
    ];
    let all = specs.map(|(name, spec)| t.submit(application(name, "{}").with("spec", spec)));
    for each in all {
        each.fails("PendingTimeout", &["within 2s"]);
        shows(&t, each.created.name(), "Rejected");
    }
}

#[test]
fn max_retry_is_admitted_on_a_later_try() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let a = t.submit(application(
        "a",
        "{type: MaxRetry, parameters: {timeout: '1', retrySecond: '1', maxRetry: '99'}}",
    ));
    a.until(|record| record.number("retries") > 0);
    t.set_queue("max: {cpu: 2}");
    shows(&t, "a", "Starting");
}

#[test]
fn it_is_killed_with_its_pods_if_too_few_come() {
    let t = scenario();
    t.given(gated(worker(&t, "alone", "a")));
    t.submit(application(
        "a",
        "{parameters: {placeholderTimeoutInSeconds: '3'}}",
    ))
    .fails("StartTimeout", &["of 2 pods"]);
    shows(&t, "a", "Killed");
    t.until_gone(POD, "alone");
    t.until_usage("{}");
}

#[test]
fn only_a_policy_that_reserves_keeps_later_gangs_back_and_only_if_the_queue_reserves() {
    for (policy, of_queue, passes) in [
        ("TryReserve", "Backfill", false),
        ("TryReserve", "BestEffort", true),
        ("MaxRetry", "Backfill", true),
    ] {
        let t = scenario();
        t.set_queue(&format!(
            "{{max: {{cpu: 2}}, policy: {{name: {of_queue}}}}}"
        ));
        t.submit(gang("ahead", 1, endless("1"))).reaches("Running");
        let policy = format!("{{type: {policy}, parameters: {{timeout: 1h}}}}");
        t.submit(application("a", &policy))
            .waits("QueueMaxReached", &[]);
        let later = t.submit(gang("later", 1, endless("1")));
        let _record = if passes {
            later.reaches("Running")
        } else {
            later.waits("RoomReserved", &[])
        };
    }
}

#[test]
fn only_try_preempt_evicts_and_only_as_the_queue_allows() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let victim = t.submit(gang("victim", 1, endless("1")));
    victim.reaches("Running");
    let urgent = json!({"muster.dev/priority": "9"});
    let a = t.submit(application("a", "type: TryPreempt").set("metadata.annotations", urgent));
    a.waits("QueueMaxReached", &[]);
    t.set_queue("{preemption: {lowerPriority: true}, maxPriority: 0}");
    victim.stays("Running");

    a.set_spec("schedulingPolicy: {type: TryReserve}");
    a.until(|record| record["observedGeneration"] == 2);
    t.set_queue("maxPriority: 9");
    assert_eq!(victim.stays("Running")["attempt"], 1);
    assert_eq!(a.record()["reason"], "QueueMaxReached");

    a.set_spec("schedulingPolicy: {type: TryPreempt}");
    shows(&t, "a", "Starting");
    victim.waits("QueueMaxReached", &[]);
}

#[test]
fn a_preempted_application_loses_its_pods_and_waits_again_unless_it_tries_once() {
    for (policy, state) in [("TryReserve", "Accepted"), ("TryOnce", "Killed")] {
        let t = scenario();
        t.set_queue("{max: {cpu: 2}, preemption: {lowerPriority: true}}");
        t.submit(application(
            "a",
            &format!("{{type: {policy}, parameters: {{timeout: 1h}}}}"),
        ));
        t.create(gated(worker(&t, "one", "a")));
        t.running_pods("pods", 1);
        t.submit(gang("urgent", 1, endless("1")).set("spec.priority", 9))
            .reaches("Running");
        shows(&t, "a", state);
        t.until_gone(POD, "one");
    }
}

#[test]
fn a_missing_queue_leaves_it_new_and_a_bad_policy_rejected() {
    let t = scenario();
    t.create(application("lost", "{}").set("spec.queue", format!("{}.Not_There", t.queue)));
    assert_mentions(shows(&t, "lost", "New").text("message"), &["not-there"]);
    t.submit(application("bad", "type: TryHard"))
        .fails("InvalidSpec", &["spec.schedulingPolicy.type", "TryHard"]);
    assert_mentions(
        t.kubectl(&["get", "app", "bad"], "").unwrap(),
        &["Rejected"],
    );
}

#[test]
fn the_sample_completes() {
    let t = scenario();
    let sample =
        include_str!("../../samples/yunikorn/application.yaml").replace("root.default", &t.queue);
    let sample = sample.replace("default-render", &format!("{}-render", t.namespace));
    t.kubectl(&["apply", "--validate=strict", "-f", "-"], &sample)
        .unwrap();
    assert_mentions(
        shows(&t, "render", "Completed").text("message"),
        &["3 succeeded"],
    );
}
