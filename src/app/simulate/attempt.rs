//! A running job's pods. They are created gated, as by a workload's controller, and run on the node that the
//! dispatcher releases them to.

use std::collections::HashMap;
use std::sync::Arc;

use muster_api::Time;
use muster_dispatch::{BookingRequest, Dispatcher};
use muster_workload::view::{Gate, Phase, Pod, Uid};

use super::history::{Ending, NodeUsage, Run};

pub struct Attempt {
    /// The gang has one item, whose task groups list the pods.
    pub request: BookingRequest,
    /// When and how the attempt ends, unless it is evicted first.
    pub planned_end: (Time, Ending),
    /// For each live pod: its group, and since when it has been past the gate.
    pods: HashMap<Uid, (usize, Option<Time>)>,
    pods_created: usize,
    usage: Vec<NodeUsage>,
}

impl Attempt {
    pub fn begin(
        mut request: BookingRequest,
        planned_end: (Time, Ending),
        dispatcher: &mut Dispatcher,
    ) -> Self {
        request.gang.items[0].may_start = true;
        let (sizes, now) = (
            Vec::from_iter(
                request
                    .gang
                    .groups()
                    .map(|group| group.max.unwrap_or(group.count)),
            ),
            request.admitted,
        );
        let mut attempt = Self {
            request,
            planned_end,
            pods: HashMap::new(),
            pods_created: 0,
            usage: Vec::new(),
        };
        for (group, size) in sizes.into_iter().enumerate() {
            (0..size).for_each(|_| attempt.create_pod(group, now, dispatcher));
        }
        attempt
    }

    fn group_pods(&mut self, group: usize) -> &mut Vec<Arc<Pod>> {
        &mut self.request.gang.items[0].groups[group].pods
    }

    fn create_pod(&mut self, group: usize, now: Time, dispatcher: &mut Dispatcher) {
        self.pods_created += 1;
        // Padded, so that a group's pods are in the order of their UIDs.
        let uid = Uid::from(format!(
            "{}-{:09}",
            self.request.sort_key.name, self.pods_created
        ));
        let info = self.request.gang.items[0].groups[group]
            .requirements
            .info
            .clone();
        let pod = Pod {
            uid: uid.clone(),
            created: now,
            info,
            gate: Gate::Closed,
            ..Pod::default()
        };
        dispatcher.set_pod(None, Some(&pod));
        self.pods.insert(uid, (group, None));
        self.group_pods(group).push(Arc::new(pod));
    }

    /// The pod's group, and its index in that group.
    fn find(&mut self, uid: &Uid) -> Option<(usize, usize)> {
        let group = self.pods.get(uid)?.0;
        Some((
            group,
            self.group_pods(group)
                .binary_search_by(|pod| pod.uid.cmp(uid))
                .ok()?,
        ))
    }

    /// Starts a pod whose gate is lifted. The dispatcher has already counted the pod on its node.
    pub fn release(&mut self, pod: &Pod, now: Time) {
        if let Some((group, index)) = self.find(&pod.uid) {
            self.group_pods(group)[index] = Arc::new(Pod {
                gate: Gate::Open,
                phase: Phase::Running,
                ..pod.clone()
            });
            self.pods.insert(pod.uid.clone(), (group, Some(now)));
        }
    }

    fn stop(&mut self, pod: &Pod, now: Time, dispatcher: &mut Dispatcher) {
        dispatcher.set_pod(Some(pod), None);
        let Some((_, Some(from))) = self.pods.remove(&pod.uid) else {
            return;
        };
        let amount = pod.info.requests();
        match self
            .usage
            .last_mut()
            .filter(|last| (&last.node, last.from, last.until) == (&pod.node, from, now))
        {
            Some(last) => last.amount.add(amount),
            None => self.usage.push(NodeUsage {
                node: pod.node.clone(),
                from,
                until: now,
                amount: amount.clone(),
            }),
        }
    }

    /// Stops a pod. Its replacement waits at the gate.
    pub fn shrink(&mut self, uid: &Uid, now: Time, dispatcher: &mut Dispatcher) {
        if let Some((group, index)) = self.find(uid) {
            let pod = self.group_pods(group).remove(index);
            self.stop(&pod, now, dispatcher);
            self.create_pod(group, now, dispatcher);
        }
    }

    pub fn end(mut self, ending: Ending, now: Time, dispatcher: &mut Dispatcher) -> Run {
        let request = std::mem::take(&mut self.request);
        request
            .pods()
            .for_each(|pod| self.stop(pod, now, dispatcher));
        Run {
            from: request.admitted,
            until: now,
            ending,
            usage: self.usage,
        }
    }
}
