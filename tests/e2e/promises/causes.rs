//! Status gives a cause in the words of whatever refused.

use crate::harness::*;
use crate::kubeflow::driver_of;
use crate::scenario;
use crate::sharing::running;

/// Has the API server refuse an operation on the scenario's objects of one resource, and waits until it does.
fn forbid(
    t: &Scenario,
    operation: &str,
    (group, resource): (&str, &str),
    is_refused: impl Fn() -> bool,
) {
    let kind = |name| {
        object(
            Kind::new("admissionregistration.k8s.io/v1", name),
            &t.namespace,
        )
    };
    let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    let scope = json!({"matchLabels": {"kubernetes.io/metadata.name": t.namespace}});
    let policy = kind("ValidatingAdmissionPolicy")
        .set(
            "spec.matchConstraints",
            json!({"resourceRules": [rule], "namespaceSelector": scope}),
        )
        .set(
            "spec.validations",
            json!([{"expression": "false", "message": "frozen for the audit"}]),
        );
    let binding = kind("ValidatingAdmissionPolicyBinding").set(
        "spec",
        json!({"policyName": t.namespace, "validationActions": ["Deny"]}),
    );
    t.kubectl(&["apply", "-f", "-"], &format!("{policy}\n{binding}"))
        .unwrap();
    t.lab.wait("the policy", || {
        is_refused()
            .then_some(())
            .ok_or("it is not in force".into())
    });
}

fn allow(t: &Scenario) {
    t.kubectl(
        &[
            "delete",
            "validatingadmissionpolicybinding,validatingadmissionpolicy",
            &t.namespace,
        ],
        "",
    )
    .unwrap();
}

#[test]
fn a_job_whose_pods_are_refused_says_why() {
    let t = scenario();
    let w = t.submit(gang(
        "work",
        1,
        endless("1").set("spec.serviceAccountName", "nobody"),
    ));
    let record = w.until(|record| record["reason"] == "Blocked");
    assert_mentions(
        record.text("message"),
        &[
            "0 of 1 pods are up",
            "FailedCreate",
            "serviceaccount \"nobody\" not found",
        ],
    );
}

#[test]
fn a_pod_that_its_node_cannot_start_is_explained_by_the_nodes_event() {
    let t = scenario();
    let w = t.submit(wrapper(
        "work",
        [pod(
            "task",
            endless("1").set(
                "spec.initContainers",
                json!([container("wait", "sleep 600")]),
            ),
        )],
    ));
    let pod = t.until(POD, "task", |pod| !pod.text("spec.nodeName").is_empty());
    let about = json!({"kind": "Pod", "namespace": t.namespace, "name": "task", "uid": pod.uid()});
    let event = json!({"type": "Warning", "reason": "FailedMount", "message": "secret \"keys\" not found", "involvedObject": about});
    t.create(
        object(Kind::new("v1", "Event"), "mount")
            .set("", event)
            .set(
                "lastTimestamp",
                jiff::Timestamp::now().strftime("%FT%TZ").to_string(),
            ),
    );
    w.until(|record| {
        record
            .text("message")
            .contains("Pod task: FailedMount: secret \"keys\" not found")
    });
}

#[test]
fn a_driver_whose_executors_would_be_refused_says_why() {
    let t = scenario();
    let invalid =
        "executor: {instances: 1, tolerations: [{key: spot, operator: Exists, value: 'yes'}]}";
    let w = t.submit(kubeflow_spark("pi").with("spec", invalid));
    driver_of(&t, 1);
    let record = w.until(|record| record["reason"] == "Blocked");
    assert_mentions(
        record.text("message"),
        &["dry run", "spec.tolerations[0]", "must be empty"],
    );
}

#[test]
fn a_gate_that_may_not_be_lifted_is_reported_in_the_words_of_the_refusal() {
    let t = scenario();
    t.create(t.plain_pod("probe", endless("1m")));
    let label = ["label", "--dry-run=server", "pod", "probe", "a=b"];
    forbid(&t, "UPDATE", ("", "pods"), || {
        t.kubectl(&label, "").is_err()
    });
    let w = t.submit(gang("work", 1, endless("1")));
    let record = w.until(|record| record.text("message").contains("frozen for the audit"));
    assert_mentions(
        record.text("message"),
        &["refuses to lift the scheduling gate of Pod work-"],
    );
    allow(&t);
    w.until(|record| record["state"] == "Running" && record.text("message").is_empty());
}

#[test]
fn a_deletion_that_is_refused_is_reported() {
    let t = scenario();
    let w = running(&t, gang("work", 1, endless("1")));
    forbid(&t, "DELETE", ("batch", "jobs"), || {
        t.kubectl(&["delete", "--dry-run=server", "job", "work"], "")
            .is_err()
    });
    w.set_spec("suspend: true");
    let record = w.until(|record| record.text("message").contains("frozen for the audit"));
    assert_mentions(record.text("message"), &["refuses to delete Job work"]);
    allow(&t);
    t.until_gone(JOB, "work");
}

#[test]
fn the_log_of_a_crashed_pod_outlives_its_attempt() {
    let t = scenario();
    let crashing = pod(
        "crash",
        script("1", "echo the checkpoint is corrupt; sleep 1; exit 1"),
    );
    let w = t.submit(
        wrapper("stream", [crashing])
            .with("spec.restart", "{policy: Always, backoff: {initial: 1h}}"),
    );
    w.reaches("Requeuing");
    t.until_gone(POD, "crash");
    assert_mentions(
        t.muster(&["logs", "stream", "--previous"], "").ok(),
        &["the checkpoint is corrupt"],
    );
}
