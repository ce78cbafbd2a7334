//! Adds volumes, rules about other pods, devices and topology levels to random clusters and work, and checks those rules on
//! the pods that run, without the dispatcher's code.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use muster_api::testing::yaml;
use muster_api::{Labelled, Quantity};
use muster_workload::devices::{DeviceCatalog, class_resource};
use muster_workload::testing::raw;
use muster_workload::view::{Pod, PodInfo};

use super::work::Work;
use super::world::World;
use crate::{FitKind, FitUpdate};

const LEVELS: [&str; 2] = ["zone", "rack"];
/// A node's label says how many of its two devices are large.
const LARGE: &str = "large";

fn objects() -> Vec<(FitKind, &'static str, String)> {
    let template = |selectors| {
        format!(
            "spec: {{spec: {{devices: {{requests: [{{name: r, exactly: {{deviceClassName: gpu, selectors: [{selectors}]}}}}]}}}}}}"
        )
    };
    let in_zone_a = "{required: {nodeSelectorTerms: [matchExpressions: [{key: zone, operator: In, values: [a]}]]}}";
    vec![
        (FitKind::DeviceClasses, "gpu", "spec: {}".into()),
        (FitKind::ResourceClaimTemplates, "any", template("")),
        (
            FitKind::ResourceClaimTemplates,
            LARGE,
            template("cel: {expression: \"device.attributes['gpu.io'].large\"}"),
        ),
        (
            FitKind::Volumes,
            "zonal",
            format!("spec: {{claimRef: {{}}, nodeAffinity: {in_zone_a}}}"),
        ),
        (
            FitKind::VolumeClaims,
            "zonal",
            "spec: {volumeName: zonal}".into(),
        ),
        (FitKind::Volumes, "single", "spec: {claimRef: {}}".into()),
        (
            FitKind::VolumeClaims,
            "single",
            "spec: {volumeName: single, accessModes: [ReadWriteOncePod]}".into(),
        ),
    ]
}

/// Passes an object on as a watch would.
pub fn update(kind: FitKind, name: &str, fields: &str, apply: impl FnOnce(FitUpdate)) {
    let object = Some(&raw(&format!("{{metadata: {{}}, {fields}}}")));
    apply(FitUpdate {
        kind,
        namespace: &"team".into(),
        name: &name.into(),
        object,
    });
}

pub fn add_fit(world: &mut World, rng: &mut Rng) {
    (0..2).for_each(|_| world.add_node(rng.u32(2..9), 0, ["a", "b"][rng.usize(..2)]));
    let mut objects = Vec::from_iter(
        objects()
            .into_iter()
            .map(|(kind, name, fields)| (kind, name.to_owned(), fields)),
    );
    for (name, node) in &mut world.nodes {
        let large = rng.usize(..3);
        node.labels.extend([
            ("rack".into(), format!("r{}", rng.usize(..2))),
            (LARGE.into(), large.to_string()),
        ]);
        node.allocatable
            .set(&class_resource("gpu"), Quantity::ONE.times(2));
        world.dispatcher.set_node(name, Some(node.clone()));
        let [first, second] = [0, 1].map(|index| {
            format!(
                "{{name: g{index}, attributes: {{large: {{bool: {}}}}}}}",
                index + large > 1
            )
        });
        let slice = format!(
            "spec: {{driver: gpu.io, pool: {{name: {name}}}, nodeName: {name}, devices: [{first}, {second}]}}"
        );
        objects.push((FitKind::ResourceSlices, name.to_string(), slice));
    }
    world.fit_objects = objects;
    world.set_fit_objects();
}

/// The pods' label `rule` says what they were given.
pub fn with_fit(mut work: Work, rng: &mut Rng) -> Work {
    let rule = [
        "apart", "spread", "together", "zonal", "single", "any", LARGE, "rack", "slices", "none",
    ][rng.usize(..10)];
    // Affinity and spread look at one wrapper's pods, and anti-affinity at all.
    let (gang, of_rule) = (
        rng.u64(..),
        format!("labelSelector: {{matchLabels: {{rule: {rule}}}}}"),
    );
    let term = |side, more| {
        format!(
            "affinity: {{{side}: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{of_rule}, {more}}}]}}}}"
        )
    };
    let spec = match rule {
        "apart" => term("podAntiAffinity", "topologyKey: zone"),
        "together" => term("podAffinity", "topologyKey: zone, matchLabelKeys: [gang]"),
        "spread" => format!(
            "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [gang], {of_rule}}}]"
        ),
        "zonal" | "single" => format!("volumes: [persistentVolumeClaim: {{claimName: {rule}}}]"),
        "any" | LARGE => {
            format!("resourceClaims: [{{name: c, resourceClaimTemplateName: {rule}}}]")
        }
        _ => String::new(),
    };
    let mut catalog = DeviceCatalog::default();
    objects().iter().for_each(|(kind, name, fields)| {
        update(*kind, name, fields, |update| {
            _ = update.apply_to(&mut catalog)
        })
    });
    for group in &mut work.groups {
        let requirements = Arc::make_mut(&mut group.requirements);
        let labels = yaml(&format!("{{rule: {rule}, gang: 'g{gang}'}}"));
        let info = PodInfo::new(
            "team",
            labels,
            &yaml(&format!("{{{spec}}}")),
            requirements.info.size.clone(),
        );
        requirements.info = Arc::new(info.with_devices(&catalog).unwrap_or(info));
        match rule {
            "slices" => (group.count, group.max) = (2 * rng.u32(1..3), None),
            "apart" | "single" => group.count = 1,
            _ => {}
        }
    }
    match rule {
        "rack" => work.with_topology(&LEVELS, "key: zone", "key: rack"),
        "slices" => work.with_topology(
            &LEVELS,
            "null",
            "{key: zone, mode: Preferred, slice: {size: 2, key: rack}}",
        ),
        _ => work,
    }
}

impl World {
    pub fn set_fit_objects(&mut self) {
        for (kind, name, fields) in &self.fit_objects {
            update(*kind, name, fields, |update| {
                self.dispatcher.set_fit_object(update).unwrap()
            });
        }
    }

    fn label_at(&self, pod: &Pod, key: &str) -> &str {
        &self.nodes[pod.node.as_ref().unwrap()].labels[key]
    }

    /// The pods with a rule that are on nodes, each with its wrapper and its group.
    fn pods_with(&self, rule: &str) -> Vec<(&str, usize, &Pod)> {
        let all = self.wrappers.iter().flat_map(|(name, wrapper)| {
            wrapper
                .pods
                .iter()
                .map(move |(group, pod)| (name.as_str(), *group, &**pod))
        });
        all.filter(|(.., pod)| pod.node.is_some() && pod.info.labels.label("rule") == Some(rule))
            .collect()
    }

    pub fn check_fit(&self) {
        if self.fit_objects.is_empty() {
            return;
        }
        let (zone, rack) = (
            |pod: &Pod| self.label_at(pod, "zone"),
            |pod: &Pod| LEVELS.map(|key| self.label_at(pod, key)),
        );
        let apart = self.pods_with("apart");
        assert_eq!(
            BTreeSet::from_iter(apart.iter().map(|(.., pod)| zone(pod))).len(),
            apart.len(),
            "anti-affinity"
        );
        assert!(self.pods_with("single").len() <= 1, "ReadWriteOncePod");
        assert!(
            self.pods_with("zonal")
                .iter()
                .all(|(.., pod)| zone(pod) == "a"),
            "zonal volume"
        );
        let large = self.pods_with(LARGE);
        for (.., pod) in &large {
            let on_node = large
                .iter()
                .filter(|(.., other)| other.node == pod.node)
                .count();
            assert!(
                on_node <= self.label_at(pod, LARGE).parse().unwrap(),
                "large devices"
            );
        }
        for rule in ["together", "rack", "slices", "spread"] {
            let mut pods = self.pods_with(rule);
            pods.retain(|(.., pod)| pod.deleted.is_none());
            for (name, group, pod) in &pods {
                let of_wrapper = || pods.iter().filter(|(other, ..)| other == name);
                let of_group = || of_wrapper().filter(|(_, other, _)| other == group);
                let in_zone = |wanted: &str| {
                    of_wrapper()
                        .filter(|(.., other)| zone(other) == wanted)
                        .count()
                };
                let in_rack = of_group()
                    .filter(|(.., other)| rack(other) == rack(pod))
                    .count();
                // Removing a pod can leave a skew or a part of a slice, which nothing puts right.
                let is_whole = !self.victims.iter().any(|victim| victim == name)
                    && self.wrappers[*name]
                        .work
                        .groups
                        .iter()
                        .all(|group| group.max.is_none());
                let holds = match rule {
                    "together" => in_zone(zone(pod)) == of_wrapper().count(),
                    "rack" => {
                        in_zone(zone(pod)) == of_wrapper().count() && in_rack == of_group().count()
                    }
                    "slices" => !is_whole || in_rack.is_multiple_of(2),
                    _ => {
                        let group = &self.wrappers[*name].work.groups[0];
                        let zones = self
                            .nodes
                            .values()
                            .map(|node| in_zone(&node.labels["zone"]));
                        !is_whole
                            // Spread counts only the zones that the pod selects.
 || !group.requirements.node_name.is_empty() || !group.requirements.topology_keys().is_empty()
                            || in_zone(zone(pod)) <= zones.min().unwrap() + 1
                    }
                };
                assert!(holds, "{name} breaks its rule {rule}");
            }
        }
    }
}
