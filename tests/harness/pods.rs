//! Waiting for a scenario's pods, and ending them on the test's command.

use jiff::Timestamp;

use super::*;

pub fn is_live(pod: &Value) -> bool {
    !matches!(pod.text("status.phase"), "Succeeded" | "Failed")
}

pub fn is_running(pod: &Value) -> bool {
    pod.text("status.phase") == "Running" && pod.at("metadata.deletionTimestamp").is_null()
}

pub fn is_gated(pod: &Value) -> bool {
    !pod.list("spec.schedulingGates").is_empty()
}

fn summary(pod: &Value) -> String {
    let (phase, node) = (pod.text("status.phase"), pod.text("spec.nodeName"));
    format!(
        "\n  {} {phase} node={node:?} gated={}",
        pod.name(),
        is_gated(pod)
    )
}

impl Scenario {
    /// Waits until exactly `count` pods of the namespace pass the test.
    #[track_caller]
    pub fn until_pods(&self, count: usize, test: impl Fn(&Value) -> bool) -> Vec<Value> {
        self.lab.wait(&format!("{count} such pods"), || {
            let all = self.list(POD);
            let found: Vec<_> = all.iter().filter(|pod| test(pod)).cloned().collect();
            if found.len() == count {
                Ok(found)
            } else {
                Err(all.iter().map(summary).collect())
            }
        })
    }

    /// Waits until the item of this name has exactly `count` running pods.
    #[track_caller]
    pub fn running_pods(&self, item: &str, count: usize) -> Vec<Value> {
        self.until_pods(count, |pod| {
            pod.label("muster.dev/item") == item && is_running(pod)
        })
    }

    /// Waits until the item has `count` running pods, and makes them succeed.
    #[track_caller]
    pub fn finish(&self, item: &str, count: usize) {
        self.running_pods(item, count)
            .iter()
            .for_each(|pod| self.end_pod(pod, 0));
    }

    /// Waits until the item has one running pod, and makes it fail.
    #[track_caller]
    pub fn fail(&self, item: &str) {
        self.end_pod(&self.running_pods(item, 1)[0], 1);
    }

    /// Ends every container of a pod that runs on a simulated node.
    #[track_caller]
    pub fn end_pod(&self, pod: &Value, code: i32) {
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        let containers: Vec<_> = pod
            .list("status.containerStatuses")
            .iter()
            .map(|each| ended(each, code))
            .collect();
        let conditions = json!([{"type": "Ready", "status": "False"}]);
        self.set_pod_status(
            pod,
            json!({"phase": phase, "conditions": conditions, "containerStatuses": containers}),
        );
    }

    /// Ends one container, and leaves the pod Running.
    #[track_caller]
    pub fn end_container(&self, pod: &Value, name: &str, code: i32) {
        let each = |status: &Value| {
            if status["name"] == name {
                ended(status, code)
            } else {
                status.clone()
            }
        };
        let containers: Vec<_> = pod
            .list("status.containerStatuses")
            .iter()
            .map(each)
            .collect();
        self.set_pod_status(pod, json!({"containerStatuses": containers}));
    }

    #[track_caller]
    fn set_pod_status(&self, pod: &Value, status: Value) {
        self.patch(
            POD,
            &format!("{}/status", pod.name()),
            json!({"metadata": {"uid": pod.uid()}, "status": status}),
        );
    }

    /// As `kubectl drain` does it, which gives the pod the condition DisruptionTarget.
    #[track_caller]
    pub fn evict(&self, pod: &Value) {
        let eviction = object(Kind::new("policy/v1", "Eviction"), pod.name());
        self.write(
            "POST",
            &format!("{}/eviction", self.path(POD, pod.name())),
            &eviction,
        )
        .unwrap();
    }

    /// A pod for this scenario's nodes that no wrapper makes.
    pub fn plain_pod(&self, name: &str, template: Value) -> Value {
        pod(name, template).set("spec.nodeSelector", self.node_labels())
    }
}

fn ended(container: &Value, code: i32) -> Value {
    let reason = if code == 0 { "Completed" } else { "Error" };
    let mut container = container.clone().set("ready", false).set("started", false);
    container["state"] = json!({"terminated": {"exitCode": code, "reason": reason, "finishedAt": Timestamp::now().to_string()}});
    container
}
