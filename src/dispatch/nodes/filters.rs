//! The conditions that a node must meet to take a pod, like kube-scheduler's filter plugins.
//!
//! To add one, implement `NodeFilter` and list it in `FILTERS`. Put what it reads of a pod into `PodRequirements`, which
//! `GangBuilder` fills. That makes it part of the scheduling signature, so that no cache mixes up pods that differ in it.
//! Placement, reservations, preemption and the waiting messages all use this list. Elastic pools have no nodes to filter,
//! so see to `PodRequirements::fits_pool` and `Gang::node_kind` too. A filter that reads a new kind of object also needs a
//! watch and a right for it: follow how the engine handles RuntimeClasses.

use muster_api::{Taint, TaintEffect};

use super::view::{NodeView, PodToPlace};
use crate::model::ClusterEvent;

/// Why a node takes no pod. Waiting messages count nodes by these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FitError<'a> {
    /// The pod does not ask for this node, so messages leave the node out.
    NotSelected,
    TooSmall,
    Tainted(&'a Taint),
    /// One bit for each resource of the pod's request that the node has too little of.
    Insufficient(u64),
    /// Another pod's anti-affinity matches this pod's labels. A pod with the same signature and other labels may fit.
    OthersAntiAffinity,
    /// Any other cause, in words that follow a number of nodes, as in "3 cordoned".
    Other(&'static str),
}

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
pub const FILTERS: [&dyn NodeFilter; 7] = [
    &NodeAffinity,
    &NodeSize,
    &NodeReady,
    &TaintToleration,
    &NodeResources,
    &NodePorts,
    &PodAntiAffinity,
];

const UNLIMITED: usize = usize::MAX;

fn require(condition: bool, error: FitError) -> Result<usize, FitError> {
    if condition { Ok(UNLIMITED) } else { Err(error) }
}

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
    // Most nodes lack resources, which is much quicker to see than what the first filters look for.
    let mut room = UNLIMITED;
    for filter in FILTERS.into_iter().rev() {
        let Ok(more) = filter.room(pod, node) else {
            return 0;
        };
        room = room.min(more);
    }
    room
}

/// Whether a node could take the pod if other pods left it.
pub fn is_suitable(pod: &PodToPlace, node: &NodeView) -> bool {
    FILTERS.iter().all(|filter| {
        filter.requeue_on() == ClusterEvent::NodeRoomFreed || filter.room(pod, node).is_ok()
    })
}

/// `nodeName`, `nodeSelector`, required node affinity, and the label of a required topology.
struct NodeAffinity;

impl NodeFilter for NodeAffinity {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        require(
            pod.requirements.selects(&node.info.name, &node.node.labels),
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

/// Required anti-affinity on `kubernetes.io/hostname`: the pod's own, and that of the pods on the node.
struct PodAntiAffinity;

pub const ANTI_AFFINITY: &str = "barred by anti-affinity";

impl NodeFilter for PodAntiAffinity {
    #[inline]
    fn room<'a>(&self, pod: &PodToPlace, node: &NodeView<'a>) -> Result<usize, FitError<'a>> {
        let (pod, has_own) = (pod.info, !pod.info.repels.is_empty());
        require(
            !has_own || !node.has_pod(|other| pod.repels(other)),
            FitError::Other(ANTI_AFFINITY),
        )?;
        require(
            !node.may_have_anti_affinity() || !node.has_pod(|other| other.repels(pod)),
            FitError::OthersAntiAffinity,
        )?;
        Ok(if has_own && pod.repels(pod) {
            1
        } else {
            UNLIMITED
        })
    }

    fn requeue_on(&self) -> ClusterEvent {
        ClusterEvent::NodeRoomFreed
    }
}
