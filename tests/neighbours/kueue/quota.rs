//! Kueue's objects for a scenario. Its ClusterQueue and its flavor are named after its namespace.

use crate::harness::*;

pub const LOCAL_QUEUE: Kind = Kind::new("kueue.x-k8s.io/v1beta2", "LocalQueue");
pub const WORKLOAD: Kind = Kind::new("kueue.x-k8s.io/v1beta2", "Workload");
/// The name of each scenario's LocalQueue.
pub const LOCAL: &str = "local";

pub fn in_local_queue(object: Value) -> Value {
    object.set(
        "metadata.labels",
        json!({"kueue.x-k8s.io/queue-name": LOCAL}),
    )
}

impl Scenario {
    /// Makes a flavor of the scenario's nodes, a ClusterQueue in which higher priority preempts, and a LocalQueue.
    pub fn kueue_quota(&self, cpu: &str) {
        let name = &self.namespace;
        self.create(object(RESOURCE_FLAVOR, name).set("spec.nodeLabels", self.node_labels()));
        let resources = json!([{"name": "cpu", "nominalQuota": cpu}, {"name": "memory", "nominalQuota": "1Ti"}]);
        let spec = json!({
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": name, "resources": resources}]}],
        });
        self.create(object(CLUSTER_QUEUE, name).set("spec", spec));
        self.create(object(LOCAL_QUEUE, LOCAL).set("spec.clusterQueue", name.as_str()));
        self.until(LOCAL_QUEUE, LOCAL, |queue| queue["status"].holds("Active"));
    }

    /// Waits until a Workload that this object owns passes the test.
    #[track_caller]
    pub fn until_workload(&self, owner: &Value, test: impl Fn(&Value) -> bool) -> Value {
        self.lab
            .wait(&format!("a Workload of {}", owner.name()), || {
                let mut owned = self.list(WORKLOAD);
                owned.retain(|workload| {
                    workload.text("metadata.ownerReferences.0.uid") == owner.uid()
                });
                let seen = || {
                    owned
                        .iter()
                        .map(|workload| format!("{:#}", workload["status"]))
                        .collect()
                };
                owned
                    .iter()
                    .find(|workload| test(workload))
                    .cloned()
                    .ok_or_else(seen)
            })
    }

    /// Waits until the ClusterQueue has given out exactly this much CPU.
    #[track_caller]
    pub fn until_kueue_usage(&self, cpu: &str) {
        self.until(CLUSTER_QUEUE, &self.namespace, |queue| {
            let resources = queue.list("status.flavorsReservation.0.resources");
            resources
                .iter()
                .any(|used| used["name"] == "cpu" && millis(&used["total"]) == millis(&json!(cpu)))
        });
    }

    /// Has Kueue run a plain Job of high priority, which preempts what is in its way. Delete it to make room again.
    pub fn urgent_job(&self, name: &str, cpu: &str) -> Value {
        let class = format!("{}-{name}", self.namespace);
        self.create(object(PRIORITY_CLASS, &class).set("value", 1000));
        self.create(in_local_queue(job(
            name,
            1,
            endless(cpu).set("spec.priorityClassName", class),
        )))
    }
}
