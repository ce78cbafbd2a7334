//! Node labels that mark a resource as unhealthy, and the affinities that keep pods away from them.

use std::str::FromStr;

use muster_api::{Resources, TaintEffect, UnhealthyResource};
use muster_workload::item::{expressions_of_each_term, map_at, required_terms};
use serde_json::{Value, json};

const PREFERENCE_WEIGHT: u32 = 50;
const AUTOPILOT: [&str; 3] = [
    "nvidia.com/gpu:autopilot.ibm.com/gpuhealth=WARN:PreferNoSchedule",
    "nvidia.com/gpu:autopilot.ibm.com/gpuhealth=TESTING:NoSchedule",
    "nvidia.com/gpu:autopilot.ibm.com/gpuhealth=EVICT:NoExecute",
];

#[derive(Clone, clap::Args)]
#[group(id = "codeflare")]
#[command(next_help_heading = "CodeFlare AppWrappers")]
pub struct Settings {
    /// Whether AppWrappers of `workload.codeflare.dev/v1beta1` behave as under MCAD 1 or as under MCAD 2
    #[arg(long, value_name = "N", value_enum, default_value_t)]
    pub mcad_version: crate::mcad::Version,
    /// A node label that marks a resource as unhealthy for v1beta2 AppWrappers, and its effect, named as for a taint.
    /// May be repeated
    #[arg(long = "codeflare-unhealthy", value_name = "RESOURCE:LABEL=VALUE:EFFECT", default_values = AUTOPILOT)]
    pub unhealthy: Vec<UnhealthyLabel>,
    /// Ignore node labels that mark a resource as unhealthy, including the default ones
    #[arg(long = "no-codeflare-unhealthy", conflicts_with = "unhealthy")]
    pub no_unhealthy: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            unhealthy: AUTOPILOT.iter().flat_map(|text| text.parse()).collect(),
            no_unhealthy: false,
            mcad_version: Default::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct UnhealthyLabel {
    on: UnhealthyResource,
    effect: TaintEffect,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "write RESOURCE:LABEL=VALUE:EFFECT, where the effect is PreferNoSchedule, NoSchedule or NoExecute"
)]
pub struct UnhealthyLabelError;

impl FromStr for UnhealthyLabel {
    type Err = UnhealthyLabelError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let [resource, label, effect] = Vec::from_iter(text.split(':')).try_into().ok()?;
            let (key, value) = label
                .split_once('=')
                .filter(|(key, _)| !key.is_empty() && !resource.is_empty())?;
            let on = UnhealthyResource {
                resource: resource.into(),
                key: key.into(),
                value: value.into(),
            };
            Some(Self {
                on,
                effect: serde_json::from_value(effect.into()).ok()?,
            })
        };
        read().ok_or(UnhealthyLabelError)
    }
}

fn preferred_terms(pod: &mut Value) -> Option<&mut Vec<Value>> {
    let affinity = map_at(pod, &["spec", "affinity", "nodeAffinity"])?;
    affinity
        .entry("preferredDuringSchedulingIgnoredDuringExecution")
        .or_insert(json!([]))
        .as_array_mut()
}

impl Settings {
    fn labels(&self) -> impl Iterator<Item = &UnhealthyLabel> {
        self.unhealthy.iter().filter(|_| !self.no_unhealthy)
    }

    /// The labels whose effect is NoExecute, for which running pods must leave the node.
    pub fn to_leave(&self) -> Vec<UnhealthyResource> {
        self.labels()
            .filter(|label| label.effect == TaintEffect::NoExecute)
            .map(|label| label.on.clone())
            .collect()
    }

    /// Keeps a pod template that asks for `request` away from nodes on which any of that is unhealthy.
    pub fn avoid_unhealthy_nodes(&self, pod: &mut Value, request: &Resources) {
        let avoiding = |is_preference: bool| -> Vec<Value> {
            let labels = self
                .labels()
                .filter(|label| (label.effect == TaintEffect::PreferNoSchedule) == is_preference);
            let mut by_key = std::collections::BTreeMap::<_, Vec<_>>::new();
            for UnhealthyLabel { on, .. } in
                labels.filter(|label| !request.get(&label.on.resource).is_zero())
            {
                by_key.entry(&on.key).or_default().push(&on.value);
            }
            by_key
                .into_iter()
                .map(|(key, values)| json!({"key": key, "operator": "NotIn", "values": values}))
                .collect()
        };
        let (required, preferred) = (avoiding(false), avoiding(true));
        if !required.is_empty()
            && let Some(terms) = required_terms(pod)
        {
            expressions_of_each_term(terms)
                .for_each(|expressions| expressions.extend(required.iter().cloned()));
        }
        if !preferred.is_empty()
            && let Some(terms) = preferred_terms(pod)
        {
            terms.push(
                json!({"weight": PREFERENCE_WEIGHT, "preference": {"matchExpressions": preferred}}),
            );
        }
    }
}
