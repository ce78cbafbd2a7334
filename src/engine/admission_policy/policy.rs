//! A policy that leaves Muster's own requests alone, and the objects that it is installed as.

use std::collections::BTreeMap;

use muster_api::GroupKind;
use muster_dialects::is_muster;
use muster_workload::item::Resource;
use muster_workload::plain::SYSTEM_PREFIXES;
use serde_json::{Value, json};

use super::bindings::Binding;

/// A name, and its CEL expression.
pub type Named = (&'static str, String);

pub enum Effect {
    /// CEL expressions that must hold, each with the expression of its refusal.
    Validate(Vec<(String, String)>),
    /// The CEL expression of a JSON patch.
    Mutate(String),
}

pub struct Policy {
    pub name: String,
    pub kinds: Vec<GroupKind>,
    pub operations: &'static [&'static str],
    pub bindings: Vec<Binding>,
    /// Beside those that leave out the cluster's own namespaces and Muster's own requests.
    pub conditions: Vec<Named>,
    pub variables: Vec<Named>,
    pub effect: Effect,
}

fn named(all: impl IntoIterator<Item = Named>) -> Value {
    all.into_iter()
        .map(|(name, expression)| json!({"name": name, "expression": expression}))
        .collect()
}

impl Policy {
    pub fn mutates(&self) -> bool {
        matches!(self.effect, Effect::Mutate(_))
    }

    fn rules(&self) -> Value {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for kind in &self.kinds {
            groups
                .entry(&kind.group)
                .or_default()
                .push(Resource::from(kind.clone()).plural);
        }
        let rule = |(group, resources)| {
            json!({
                "apiGroups": [group],
                "apiVersions": ["*"],
                "resources": resources,
                "operations": self.operations,
                "scope": "Namespaced",
            })
        };
        groups.into_iter().map(rule).collect()
    }

    /// The policy and its bindings. What the API server would fill in is spelled out, so that the stored objects equal
    /// these.
    pub fn objects(&self, version: &str, namespaces: &Value) -> Vec<Value> {
        let is_system = format!(
            "{}.exists(prefix, request.namespace.startsWith(prefix))",
            json!(SYSTEM_PREFIXES)
        );
        let conditions = [
            ("not-a-system-namespace", format!("!{is_system}")),
            ("not-muster", format!("!({})", is_muster())),
        ];
        let mut spec = json!({
            "failurePolicy": "Fail",
            "matchConstraints": {
                "matchPolicy": "Equivalent",
                "namespaceSelector": namespaces,
                "objectSelector": {},
                "resourceRules": self.rules(),
            },
            "matchConditions": named(self.conditions.iter().cloned().chain(conditions)),
        });
        if !self.variables.is_empty() {
            spec["variables"] = named(self.variables.iter().cloned());
        }
        let mut binding = json!({"policyName": self.name});
        let kind = match &self.effect {
            Effect::Validate(checks) => {
                let validation = |(holds, refusal): &(String, String)| json!({"expression": holds, "messageExpression": refusal, "reason": "Forbidden"});
                spec["validations"] = checks.iter().map(validation).collect();
                binding["validationActions"] = json!(["Deny"]);
                "ValidatingAdmissionPolicy"
            }
            Effect::Mutate(patch) => {
                spec["mutations"] =
                    json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}]);
                spec["reinvocationPolicy"] = "IfNeeded".into();
                "MutatingAdmissionPolicy"
            }
        };
        let object = |kind: &str, name: &str, spec: Value| {
            json!({
                "apiVersion": format!("admissionregistration.k8s.io/{version}"),
                "kind": kind,
                "metadata": {"name": name, "labels": {"app.kubernetes.io/name": "muster"}},
                "spec": spec,
            })
        };
        let bindings = self.bindings.iter().map(|one| {
            let mut spec = binding.clone();
            spec["matchResources"] = one.match_resources(self.mutates());
            object(
                &format!("{kind}Binding"),
                &format!("{}.{}", self.name, one.name()),
                spec,
            )
        });
        [object(kind, &self.name, spec)]
            .into_iter()
            .chain(bindings)
            .collect()
    }
}
