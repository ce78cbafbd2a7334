//! Nodes: manifests, and the short form for many that are alike.

use muster_api::{Labels, PODS, Quantity, ResourceList, Resources, Taint};
use muster_workload::view::Node;
use serde::Deserialize;

use super::Reader;
use super::error::{InputError, Problem};
use super::manifests::name_of;
use crate::app::manifest::Cursor;

/// The kubelet's default.
const PODS_PER_NODE: u32 = 110;

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "nodes such as {count: 4, allocatable: {cpu: 8}}"
)]
struct NodeGroup {
    name: Option<String>,
    count: Option<u32>,
    allocatable: ResourceList,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    taints: Vec<Taint>,
}

/// More lenient than the controller's view, since a manifest that a person wrote has no kubelet to complete it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: Labels,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: Option<ResourceList>,
    capacity: Option<ResourceList>,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

fn with_pods(mut allocatable: ResourceList) -> Resources {
    allocatable
        .entry(PODS.into())
        .or_insert(Quantity::ONE.times(PODS_PER_NODE));
    (&allocatable).into()
}

impl Reader {
    pub(super) fn read_node(&mut self, manifest: &Cursor) -> Result<(), InputError> {
        let (
            name,
            (
                Manifest {
                    metadata,
                    spec,
                    status,
                },
                _,
            ),
        ) = (name_of(manifest)?, manifest.read_known()?);
        let missing = || Problem::Missing.at(&manifest.at("status").at("allocatable"));
        let node = Node {
            labels: metadata.labels,
            taints: spec.taints,
            allocatable: with_pods(status.allocatable.or(status.capacity).ok_or_else(missing)?),
            cordoned: spec.unschedulable,
            ready: metadata.deletion_timestamp.is_none()
                && status
                    .conditions
                    .iter()
                    .all(|c| c.r#type != "Ready" || c.status == "True"),
        };
        if node.cordoned || !node.ready {
            self.warn_once(
                manifest.place(),
                "this node is cordoned or not ready, and stays so",
            );
        }
        if self.scenario.nodes.insert(name.into(), node).is_some() {
            self.warn_once(
                manifest.place(),
                "this replaces an earlier Node of the same name",
            );
        }
        self.check_node_limit(0)
            .map_err(|problem| problem.at(manifest))
    }

    pub(super) fn read_nodes(&mut self, entry: &Cursor) -> Result<(), InputError> {
        let NodeGroup {
            name,
            count,
            allocatable,
            labels,
            taints,
        } = entry.read()?;
        let (prefix, count) = (
            name.as_deref().unwrap_or("node"),
            count.unwrap_or(1) as usize,
        );
        self.check_node_limit(count)
            .map_err(|problem| problem.at(&entry.at("count")))?;
        self.add_expanded_size(entry, count)?;
        let (nodes, number) = (
            &mut self.scenario.nodes,
            self.last_node_numbers.entry(prefix.into()).or_default(),
        );
        let node = Node {
            labels,
            taints,
            allocatable: with_pods(allocatable),
            cordoned: false,
            ready: true,
        };
        let names = std::iter::repeat_with(|| {
            *number += 1;
            format!("{prefix}-{number}")
        });
        for name in Vec::from_iter(
            names
                .filter(|name| !nodes.contains_key(name.as_str()))
                .take(count),
        ) {
            let mut node = node.clone();
            node.labels
                .entry("kubernetes.io/hostname".into())
                .or_insert_with(|| name.clone());
            nodes.insert(name.into(), node);
        }
        Ok(())
    }
}
