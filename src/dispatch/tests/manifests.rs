//! Drives the dispatcher with objects as users write them, for tests of node fit. Pods are bound only when a test says so.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::testing::{amounts, yaml};
use muster_api::{Labels, Time, Why, WrapperStatus, WrapperTopology};
use muster_workload::testing::{raw, try_validate};
use muster_workload::view::{Gate, Node, Pod, Rank, Raw};
use serde_json::Value;
use smol_str::SmolStr;

use super::world::key;
use crate::{
    Assignment, BookingRequest, ClusterDevices, Decision, Dispatcher, FitKind, FitUpdate, Gang,
    GangBuilder, PendingGang, SortKey, TaskGroupBooking,
};

pub const QUEUE: &str = "root.default";

#[derive(Clone, Default)]
pub struct Cluster {
    pub dispatcher: Dispatcher,
    pub devices: ClusterDevices,
    pub nodes: BTreeMap<SmolStr, Node>,
    pub running: BTreeMap<String, BookingRequest>,
    /// For the next wrappers.
    pub topology: Option<WrapperTopology>,
    pub priority: i32,
    pods_made: usize,
}

/// An item that is a Job of one-CPU pods with the label `app: <name>`. `spec` has further fields of their spec.
pub fn job(name: &str, pods: usize, spec: &str) -> String {
    item(name, pods, spec, "null")
}

pub fn item(name: &str, pods: usize, spec: &str, topology: &str) -> String {
    let containers = if spec.contains("containers:") {
        ""
    } else {
        "containers: [{name: main, resources: {requests: {cpu: 1}}}], "
    };
    let template =
        format!("{{metadata: {{labels: {{app: {name}}}}}, spec: {{{containers}{spec}}}}}");
    let job = format!(
        "{{apiVersion: batch/v1, kind: Job, spec: {{parallelism: {pods}, completions: {pods}, template: {template}}}}}"
    );
    format!("{{name: {name}, template: {job}, taskGroups: [{{name: main, topology: {topology}}}]}}")
}

impl Cluster {
    pub fn add_node(&mut self, name: &str, cpu: usize, labels: &str) {
        let mut labels: Labels = yaml(&format!("{{{labels}}}"));
        labels.insert("kubernetes.io/hostname".into(), name.into());
        let allocatable = amounts(&format!("{{cpu: {cpu}, pods: 110}}"));
        self.set_node(
            name,
            Node {
                labels,
                allocatable,
                ready: true,
                ..Node::default()
            },
        );
    }

    pub fn set_node(&mut self, name: &str, node: Node) {
        self.dispatcher.set_node(&name.into(), Some(node.clone()));
        self.nodes.insert(name.into(), node);
    }

    pub fn set_queue(&mut self, spec: &str) {
        self.dispatcher.set_queue(QUEUE, Some(Ok(yaml(spec))));
    }

    /// `fields` are the object's fields other than its metadata.
    pub fn apply(&mut self, kind: FitKind, name: &str, fields: &str) {
        self.set(
            kind,
            name,
            Some(&raw(&format!("{{metadata: {{name: {name}}}, {fields}}}"))),
        );
    }

    pub fn set(&mut self, kind: FitKind, name: &str, object: Option<&Raw>) {
        let is_namespaced = matches!(
            kind,
            FitKind::VolumeClaims | FitKind::ResourceClaims | FitKind::ResourceClaimTemplates
        );
        let update = FitUpdate {
            kind,
            namespace: &if is_namespaced { "team" } else { "" }.into(),
            name: &name.into(),
            object,
        };
        update.apply_to(&mut self.devices.catalog);
        self.dispatcher.set_fit_object(update).unwrap();
    }

    /// A bound pod of no wrapper.
    pub fn add_pod(&mut self, node: &str, metadata: &str, spec: &str, status: &str) -> Pod {
        let text = format!(
            "{{metadata: {{{metadata}}}, spec: {{nodeName: {node}, {spec}}}, status: {{{status}}}}}"
        );
        let mut pod = Pod::read(&raw(&text), None).unwrap();
        pod.info = pod
            .info
            .with_devices(&self.devices.catalog)
            .map_or(pod.info, Arc::new);
        self.dispatcher.set_pod(None, Some(&pod));
        pod
    }

    pub fn gang(&self, name: &str, items: &[String]) -> Gang {
        let builder = GangBuilder {
            namespace: "team",
            wrapper: name,
            queue: &self.dispatcher.queues().effective_spec(QUEUE),
            defaults: Default::default(),
            priority_classes: &BTreeMap::new(),
            runtime_classes: &BTreeMap::new(),
            devices: &self.devices,
            topology: self.topology.as_ref(),
            plural: &|_| None,
        };
        builder.gang(
            &try_validate(&format!("[{}]", items.join(", "))).unwrap(),
            &WrapperStatus::default(),
        )
    }

    pub fn pending(&self, name: &str, gang: Gang) -> PendingGang {
        let sort_key = SortKey {
            priority: self.priority,
            name: name.into(),
            ..SortKey::default()
        };
        PendingGang {
            queues: QUEUE.into(),
            sort_key,
            gang: Some(Arc::new(gang)),
            ..PendingGang::default()
        }
    }

    /// A wrapper that is not admitted leaves the queue again.
    pub fn submit(&mut self, name: &str, items: &[String]) -> Result<Assignment, Why> {
        let mut gang = self.gang(name, items);
        let pending = self.pending(name, gang.clone());
        self.dispatcher
            .set_pending(&key(name), Some(pending.clone()));
        let Some(Decision::Admit(_, assignment)) = self.dispatcher.cycle(Time::default()).pop()
        else {
            let why = self.dispatcher.why(&key(name)).unwrap();
            self.dispatcher.set_pending(&key(name), None);
            return Err(why);
        };
        gang.items
            .iter_mut()
            .for_each(|item| item.may_start = item.due);
        let request = BookingRequest {
            queues: QUEUE.into(),
            sort_key: pending.sort_key,
            running: true,
            gang,
            ..BookingRequest::default()
        };
        self.running.insert(name.into(), request);
        self.tell(name);
        Ok(assignment)
    }

    /// Where a wrapper's pods would go, as in "a=2 b=1", or why it would wait. It changes nothing.
    pub fn outcome(&self, items: &[String]) -> String {
        match self.clone().submit("tried", items) {
            Ok(assignment) => {
                let of_group = |group: &muster_api::GroupAssignment| {
                    Vec::from_iter(
                        group
                            .nodes
                            .iter()
                            .map(|(node, count)| format!("{node}={count}")),
                    )
                    .join(" ")
                };
                Vec::from_iter(assignment.items.iter().flatten().map(of_group)).join(", ")
            }
            Err(why) => format!("{}: {}", why.reason, why.message),
        }
    }

    pub fn tell(&mut self, name: &str) {
        self.dispatcher
            .set_booking(&key(name), self.running[name].clone());
    }

    /// Creates gated pods with these indexes for the only group of an item.
    pub fn create_pods(
        &mut self,
        name: &str,
        item: usize,
        indexes: impl IntoIterator<Item = usize>,
    ) {
        let group = &mut self.running.get_mut(name).unwrap().gang.items[item].groups[0];
        for index in indexes {
            self.pods_made += 1;
            let rank = Some(Rank {
                index: index as u32,
                job: 0,
                jobs: 1,
            });
            let (uid, info) = (
                format!("p{}", self.pods_made).into(),
                group.requirements.info.clone(),
            );
            group.pods.push(Arc::new(Pod {
                uid,
                info,
                rank,
                gate: Gate::Closed,
                ..Pod::default()
            }));
        }
        self.tell(name);
    }

    fn groups_mut(&mut self, name: &str) -> impl Iterator<Item = &mut TaskGroupBooking> {
        let items = &mut self.running.get_mut(name).unwrap().gang.items;
        items.iter_mut().flat_map(|item| &mut item.groups)
    }

    fn replace(&mut self, name: &str, new: &Arc<Pod>) {
        self.groups_mut(name)
            .flat_map(|group| &mut group.pods)
            .filter(|pod| pod.uid == new.uid)
            .for_each(|pod| *pod = new.clone());
    }

    /// Runs a cycle, and returns the pods that it lets through the gate.
    pub fn release(&mut self, name: &str) -> Vec<Arc<Pod>> {
        let released = self
            .dispatcher
            .cycle(Time::default())
            .into_iter()
            .filter_map(|decision| match decision {
                Decision::Release(_, pod) => Some(pod),
                _ => None,
            });
        let released = Vec::from_iter(released);
        released.iter().for_each(|pod| self.replace(name, pod));
        self.tell(name);
        released
    }

    pub fn bind(&mut self, name: &str, pod: &Pod) {
        self.replace(
            name,
            &Arc::new(Pod {
                is_bound: true,
                gate: Gate::Open,
                ..pod.clone()
            }),
        );
        self.tell(name);
    }

    pub fn delete_pod(&mut self, name: &str, gone: &Pod) {
        self.dispatcher.set_pod(Some(gone), None);
        self.groups_mut(name)
            .for_each(|group| group.pods.retain(|pod| pod.uid != gone.uid));
        self.tell(name);
    }

    pub fn label(&self, pod: &Pod, key: &str) -> &str {
        &self.nodes[pod.node.as_ref().unwrap()].labels[key]
    }

    /// The wrappers that one of a higher priority evicts.
    pub fn victims_of(&self, items: &[String]) -> Vec<SmolStr> {
        let mut copy = Self {
            priority: self.priority + 1,
            ..self.clone()
        };
        let pending = PendingGang {
            preempting: true,
            ..copy.pending("urgent", copy.gang("urgent", items))
        };
        copy.dispatcher.set_pending(&key("urgent"), Some(pending));
        let decisions = copy.dispatcher.cycle(Time::default()).into_iter();
        decisions
            .filter(|decision| matches!(decision, Decision::Evict(_)))
            .map(|decision| decision.key().uid.clone())
            .collect()
    }
}

pub fn from_json(object: &Value) -> Raw {
    serde_json::from_str(&object.to_string()).unwrap()
}

#[track_caller]
pub fn assert_says(outcome: &str, words: &str) {
    assert!(outcome.contains(words), "{outcome:?} lacks {words:?}");
}
