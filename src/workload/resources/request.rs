//! A pod's effective request and limit, as the API server defaults them and as quota and scheduler count them.
//!
//! Templates are not defaulted, only pods are, so the steps run here in the API server's order: limits stand in for
//! requests, and LimitRanges fill what is still missing. Pod-level requests are filled in before the LimitRanges up to
//! Kubernetes 1.36, and after them from 1.37. The larger of the two results is taken, so that no pod exceeds its booking.

use muster_api::{Quantity, ResourceList, Resources};

use super::pod_spec::Container;
use super::{PodSpec, Requirements};

/// What a namespace's LimitRanges give to a container that names no amount.
pub type ContainerDefaults = Requirements;

/// What one pod counts for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct EffectiveResources {
    pub requests: Resources,
    pub limits: Resources,
    /// The QoS class is BestEffort.
    pub best_effort: bool,
    /// Quota keys such as `limits.cpu` that a container leaves unset, each with the first such container.
    /// A ResourceQuota that names one of them refuses the pod.
    pub unset: Vec<(&'static str, String)>,
}

const COMPUTE: [&str; 2] = ["cpu", "memory"];

fn is_pod_level(name: &str) -> bool {
    COMPUTE.contains(&name) || name.starts_with("hugepages-")
}

fn fill(list: &mut ResourceList, from: &ResourceList) {
    for (name, amount) in from {
        list.entry(name.clone()).or_insert(*amount);
    }
}

fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(&spec.init_containers)
}

/// The larger of the running total and the peak while init containers run.
fn aggregate(spec: &PodSpec, side: impl Fn(&Requirements) -> &ResourceList) -> Resources {
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for init in &spec.init_containers {
        let mut step = Resources::from(side(&init.resources));
        step.add(&running);
        peak.raise_to(&step);
        if init.is_sidecar() {
            running = step;
        }
    }
    for container in &spec.containers {
        running.add(&side(&container.resources).into());
    }
    running.raise_to(&peak);
    running
}

fn total(spec: &PodSpec, side: impl Fn(&Requirements) -> &ResourceList) -> Resources {
    let mut total = aggregate(spec, &side);
    for (name, amount) in side(&spec.resources)
        .iter()
        .filter(|(name, _)| is_pod_level(name))
    {
        total.set(name, *amount);
    }
    total
}

/// The pod-level requests, with those filled in that pod-level limits call for.
fn pod_requests(spec: &PodSpec) -> ResourceList {
    let mut requests = spec.resources.requests.clone();
    if spec.resources.limits.is_empty() {
        return requests;
    }
    let sum = aggregate(spec, |resources| &resources.requests);
    for name in COMPUTE {
        if containers(spec).any(|container| container.resources.requests.contains_key(name)) {
            requests.entry(name.into()).or_insert(sum.get(name));
        }
    }
    fill(&mut requests, &spec.resources.limits);
    requests
}

fn unset(spec: &PodSpec) -> Vec<(&'static str, String)> {
    let keys = [
        "requests.cpu",
        "requests.memory",
        "limits.cpu",
        "limits.memory",
    ];
    let lacks = |container: &Container, key: &str| match key.split_once('.') {
        Some(("limits", name)) => !container.resources.limits.contains_key(name),
        Some((_, name)) => !container.resources.requests.contains_key(name),
        None => false,
    };
    keys.into_iter()
        .filter_map(|key| Some((key, containers(spec).find(|c| lacks(c, key))?.name.clone())))
        .collect()
}

impl EffectiveResources {
    /// For a template: what a pod made from it will count for. `overhead` is its RuntimeClass's.
    pub fn of_template(
        template: &PodSpec,
        defaults: &ContainerDefaults,
        overhead: Option<&ResourceList>,
    ) -> Self {
        let mut spec = template.clone();
        for Container { resources, .. } in
            spec.containers.iter_mut().chain(&mut spec.init_containers)
        {
            fill(&mut resources.requests, &resources.limits);
        }
        let early = pod_requests(&spec);
        for Container { resources, .. } in
            spec.containers.iter_mut().chain(&mut spec.init_containers)
        {
            fill(&mut resources.limits, &defaults.limits);
            fill(&mut resources.requests, &defaults.requests);
        }
        spec.resources.requests = pod_requests(&spec);
        for (name, amount) in early {
            spec.resources
                .requests
                .entry(name)
                .and_modify(|late| *late = amount.max(*late));
        }
        if let Some(overhead) = overhead {
            spec.overhead = overhead.clone();
        }
        let mut effective = Self::of_pod(&spec);
        if !has_pod_level(&spec) {
            effective.unset = unset(&spec);
        }
        effective
    }

    /// For a stored pod, which the API server has already defaulted.
    pub fn of_pod(spec: &PodSpec) -> Self {
        let mut requests = total(spec, |resources| &resources.requests);
        let mut limits = total(spec, |resources| &resources.limits);
        requests.add(&(&spec.overhead).into());
        for (name, amount) in &spec.overhead {
            if !limits.get(name).is_zero() {
                limits.set(name, limits.get(name).plus(*amount));
            }
        }
        let asks = |resources: &Requirements| {
            let amounts = COMPUTE
                .iter()
                .flat_map(|name| [resources.requests.get(*name), resources.limits.get(*name)]);
            amounts.flatten().any(|amount| *amount > Quantity::ZERO)
        };
        let asking = if has_pod_level(spec) {
            asks(&spec.resources)
        } else {
            containers(spec).any(|c| asks(&c.resources))
        };
        Self {
            requests,
            limits,
            best_effort: !asking,
            unset: Vec::new(),
        }
    }
}

fn has_pod_level(spec: &PodSpec) -> bool {
    spec.resources
        .requests
        .keys()
        .chain(spec.resources.limits.keys())
        .any(|name| is_pod_level(name))
}

#[cfg(test)]
mod tests {
    use muster_api::testing::{amounts, yaml};

    use super::*;

    fn effective(spec: &str, defaults: &str) -> EffectiveResources {
        EffectiveResources::of_template(&yaml(spec), &yaml(defaults), None)
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        let spec = "
            overhead: {cpu: 250m}
            initContainers:
              - resources: {requests: {cpu: 5}}
              - {restartPolicy: Always, resources: {requests: {cpu: 1}}}
              - resources: {requests: {cpu: 5}}
            containers: [resources: {requests: {cpu: 2}}]";
        assert_eq!(effective(spec, "{}").requests, amounts("cpu: 6250m"));
    }

    #[test]
    fn a_limit_beats_a_default_request_and_an_explicit_zero_stays() {
        let spec =
            "containers: [resources: {limits: {cpu: 2, memory: 1Gi}, requests: {memory: 0}}, {}]";
        let pod = effective(spec, "{requests: {cpu: 100m}, limits: {cpu: 1}}");
        assert_eq!(pod.requests, amounts("cpu: 2100m"));
        assert_eq!(pod.limits, amounts("{cpu: 3, memory: 1Gi}"));
    }

    #[test]
    fn pod_level_resources_replace_cpu_and_memory_only() {
        let spec = "
            resources: {limits: {cpu: 4, memory: 2Gi}}
            containers: [resources: {requests: {cpu: 1}, limits: {example.com/fpga: 1}}]";
        let pod = effective(spec, "{}");
        assert_eq!(
            pod.requests,
            amounts("{cpu: 1, memory: 2Gi, example.com/fpga: 1}")
        );
        assert_eq!(pod.unset, []);
    }

    #[test]
    fn pod_level_requests_are_the_larger_of_those_before_and_after_a_limit_ranges_defaults() {
        let cpu = |containers: &str| {
            effective(
                &format!("{{resources: {{limits: {{cpu: 4}}}}, containers: {containers}}}"),
                "requests: {cpu: 1}",
            )
            .requests
        };
        assert_eq!(
            cpu("[{resources: {requests: {cpu: 2}}}, {}]"),
            amounts("cpu: 3")
        );
        assert_eq!(cpu("[{}]"), amounts("cpu: 4"));
    }

    #[test]
    fn overhead_is_added_only_to_a_limit_that_exists() {
        let pod = effective(
            "{overhead: {cpu: 1, memory: 1Mi}, containers: [resources: {limits: {cpu: 1}}]}",
            "{}",
        );
        assert_eq!(pod.limits, amounts("cpu: 2"));
    }

    #[test]
    fn a_container_without_an_amount_is_named() {
        let spec = "containers: [{name: a, resources: {limits: {cpu: 1, memory: 1}}}, {name: b}]";
        let pod = effective(spec, "requests: {cpu: 1, memory: 1}");
        assert_eq!(
            pod.unset,
            [("limits.cpu", "b".into()), ("limits.memory", "b".into())]
        );
        assert!(!pod.best_effort && effective("containers: [{}]", "{}").best_effort);
    }
}
