//! What the tests of nominations share.

use super::*;

pub const HOSTNAME: &str = "kubernetes.io/hostname";

impl Scenario {
    /// Adds two nodes, and returns a wrapper of five pods that fit them only if the four small ones share a node.
    pub fn tight_gang(&self, template: impl Fn(&str) -> Value) -> Value {
        // One pod of another test, with no node selector, would be enough to break the gang.
        let reserved =
            json!([{"key": "reserved", "value": self.namespace, "effect": "NoSchedule"}]);
        self.node_with_taints("cpu: 4", reserved.clone());
        self.node_with_taints("cpu: 4", reserved.clone());
        let template = |cpu| template(cpu).set("spec.tolerations", reserved.clone());
        wrapper(
            "work",
            [
                job("small", 4, template("1")),
                job("large", 1, template("4")),
            ],
        )
    }

    /// Adds a `Validating` or `Mutating` admission policy for the status of this namespace's pods, and waits until it keeps
    /// a nomination from being stored.
    pub fn police_pod_status(&self, version: &str, kind: &str, spec: &str) {
        let head = |suffix: &str| {
            let kind = format!("{kind}AdmissionPolicy{suffix}");
            object(
                Kind::new(&format!("admissionregistration.k8s.io/{version}"), &kind),
                &self.namespace,
            )
        };
        let rule = "[{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}]";
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        let policy = head("")
            .with("spec", spec)
            .with("spec.matchConstraints.resourceRules", rule)
            .set("spec.matchConstraints.namespaceSelector", here);
        let mut binding = head("Binding").set("spec.policyName", self.namespace.as_str());
        if kind == "Validating" {
            binding = binding.with("spec.validationActions", "[Deny]");
        }
        for object in [policy, binding] {
            self.kubectl(&["create", "-f", "-"], &object.to_string())
                .unwrap();
        }
        self.create(pod("probe", endless("1")).set("spec.schedulerName", "none"));
        let path = format!("{}/status?dryRun=All", self.path(POD, "probe"));
        self.lab.wait("the policy to take effect", || {
            match self
                .api()
                .call("PATCH", &path, &yaml("status: {nominatedNodeName: any}"))
            {
                Ok(pod) if pod["status"]["nominatedNodeName"] == "any" => Err("it has not".into()),
                _ => Ok(()),
            }
        });
        self.delete(POD, "probe");
    }
}
