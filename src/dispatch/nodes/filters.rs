//! The conditions that a node must meet to take a pod, like kube-scheduler's filter plugins. Each looks at one node alone.
//! `domain_rules.rs` has the conditions that depend on the pods of other nodes.
//!
//! To add one, implement `NodeFilter` and list it in `FILTERS`. Put what it reads of a pod into `PodRequirements`, which
//! `GangBuilder` fills. That makes it part of the scheduling signature, so that no cache mixes up pods that differ in it.
//! Placement, reservations, preemption and the waiting messages all use this list. Elastic pools have no nodes to filter,
//! so see to `PodRequirements::fits_pool` and `Gang::node_kind` too. A filter that reads a new kind of object
//! needs a `FitKind` for it.

use muster_api::{Taint, TaintEffect};
use muster_workload::resources::HOSTNAME;
use muster_workload::view::PodInfo;

use super::fit_error::{ANTI_AFFINITY, FitError, UNLIMITED, require};
use super::view::{NodeView, PodToPlace};
use super::{devices, volumes};
use crate::model::ClusterEvent;

pub trait NodeFilter: Sync {
    /// How many such pods the node can take, as far as this filter is concerned.
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>>;

    /// The event after which a node that this filter has refused may pass. `NodeChanged` always counts as well.
    /// `NodeRoomFreed` also marks a filter as depending on other pods, so that `is_suitable` leaves it out.
    fn requeue_on(&self) -> ClusterEvent {
        ClusterEvent::NodeChanged
    }
}

/// A node's message gives the first filter that refuses it, so those that depend on other pods come last.
pub const FILTERS: [&dyn NodeFilter; 10] = [
    &NodeAffinity,
    &NodeSize,
    &NodeReady,
    &TaintToleration,
    &VolumeReach,
    &NodeResources,
    &NodePorts,
    &PodAntiAffinity,
    &VolumeCount,
    &Devices,
];

/// How many such pods a node can take, which is at least one, or why it can take none.
#[inline]
pub fn check<'a>(pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
    let mut room = UNLIMITED;
    for filter in FILTERS {
        room = room.min(filter.room(pod, node)?);
    }
    Ok(room)
}

/// How many such pods a node can take.
pub fn room(pod: &PodToPlace, node: &NodeView) -> usize {
    // Most nodes lack resources, which is much quicker to see than what the other filters look for.
    match NodeResources.room(pod, node) {
        Ok(_) => check(pod, node).unwrap_or(0),
        Err(_) => 0,
    }
}

/// Whether a node could take the pod if other pods left it.
pub fn is_suitable(pod: &PodToPlace, node: &NodeView) -> bool {
    FILTERS.iter().all(|filter| {
        filter.requeue_on() == ClusterEvent::NodeRoomFreed || filter.room(pod, node).is_ok()
    })
}

/// `nodeName`, `nodeSelector`, required node affinity, and the labels of a required topology.
struct NodeAffinity;

impl NodeFilter for NodeAffinity {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        require(
            pod.selects(node.id)
                && pod.has_levels(node.id)
                && pod
                    .requirements
                    .allows_node(&node.info.name, &node.node.labels)
                && pod.stays_in(&node.node.labels),
            FitError::NotSelected,
        )
    }
}

struct NodeSize;

impl NodeFilter for NodeSize {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        require(
            pod.request
                .iter()
                .all(|(column, asked)| node.allocatable(*column) >= *asked),
            FitError::TooSmall,
        )
    }
}

struct NodeReady;

impl NodeFilter for NodeReady {
    #[inline]
    fn room<'a>(&self, _: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        require(node.node.ready, FitError::Other("not ready"))
    }
}

/// Taints, and the cordon, which a pod can tolerate like a taint.
struct TaintToleration;

impl NodeFilter for TaintToleration {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        let cordon = || Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            value: String::new(),
            effect: TaintEffect::NoSchedule,
        };
        require(
            !node.node.cordoned || pod.requirements.tolerates(&cordon()),
            FitError::Other("cordoned"),
        )?;
        pod.requirements
            .blocking_taint(&node.node.taints)
            .map_or(Ok(UNLIMITED), |taint| Err(FitError::Tainted(taint)))
    }
}

struct NodeResources;

impl NodeFilter for NodeResources {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        let (mut room, mut insufficient) = (UNLIMITED, 0);
        for (bit, (column, asked)) in (0..).zip(&pod.request) {
            let free = node.free(*column);
            if free < *asked {
                insufficient |= 1u64 << bit.min(u64::BITS - 1);
            } else if room > 1 {
                // A 128-bit division is slow, and most nodes have room for one pod at most.
                room = if free < 2 * asked {
                    1
                } else {
                    room.min((free / asked).try_into().unwrap_or(UNLIMITED))
                };
            }
        }
        if insufficient == 0 {
            Ok(room)
        } else {
            Err(FitError::Insufficient(insufficient))
        }
    }

    fn requeue_on(&self) -> ClusterEvent {
        ClusterEvent::NodeRoomFreed
    }
}

struct NodePorts;

impl NodeFilter for NodePorts {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        if pod.info.host_ports.is_empty() {
            return Ok(UNLIMITED);
        }
        require(
            !node.has_pod(|other| pod.info.shares_port_with(other)),
            FitError::Other("using the host port"),
        )
        .and(Ok(1))
    }

    fn requeue_on(&self) -> ClusterEvent {
        ClusterEvent::NodeRoomFreed
    }
}

/// Required anti-affinity between the pods of one node: the pod's own, and that of the others.
struct PodAntiAffinity;

impl NodeFilter for PodAntiAffinity {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        let repels = |pod: &PodInfo, other: &PodInfo| {
            pod.repels.iter().any(|term| {
                (term.topology_key == HOSTNAME || node.label(&term.topology_key).is_some())
                    && node.nodes().selects(pod, term, other)
            })
        };
        let (pod, has_own) = (pod.info, !pod.info.repels.is_empty());
        require(
            !has_own || !node.has_pod(|other| repels(pod, other)),
            FitError::Other(ANTI_AFFINITY),
        )?;
        require(
            !node.may_have_anti_affinity() || !node.has_pod(|other| repels(other, pod)),
            FitError::OthersAntiAffinity,
        )?;
        Ok(if has_own && repels(pod, pod) {
            1
        } else {
            UNLIMITED
        })
    }

    fn requeue_on(&self) -> ClusterEvent {
        ClusterEvent::NodeRoomFreed
    }
}

/// The node affinity of bound volumes, and where a storage class can make or find new ones.
struct VolumeReach;

impl NodeFilter for VolumeReach {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        pod.volumes
            .as_ref()
            .map_or(Ok(UNLIMITED), |needs| volumes::room_by_reach(needs, node))
    }
}

/// The limits of CSI drivers, and the free volumes of a class that makes none.
struct VolumeCount;

impl NodeFilter for VolumeCount {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        let Some(needs) = &pod.volumes else {
            return Ok(UNLIMITED);
        };
        Ok(volumes::room_by_attach_limits(pod, node)?
            .min(volumes::room_by_free_volumes(pod, needs, node)?))
    }

    fn requeue_on(&self) -> ClusterEvent {
        ClusterEvent::NodeRoomFreed
    }
}

struct Devices;

impl NodeFilter for Devices {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        if pod.info.devices.is_none() {
            return Ok(UNLIMITED);
        }
        require(
            pod.missing_device_object.is_none(),
            FitError::Other("without its devices"),
        )?;
        devices::room(pod, node)
    }

    fn requeue_on(&self) -> ClusterEvent {
        ClusterEvent::NodeRoomFreed
    }
}
