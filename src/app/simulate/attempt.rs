//! A running job's pods. They are created gated, as by a workload's controller, and run on the node that the
//! dispatcher releases them to.

use std::sync::Arc;

use muster_api::usage::{self, Account, Outcome};
use muster_api::{ResourceList, Span, Time};
use muster_dispatch::{BookingRequest, Dispatcher};
use muster_workload::view::{Gate, Phase, Pod, Uid};
use smol_str::format_smolstr;

use super::history::{Ending, NodeUsage, Run};
use super::scenario::Job;

pub struct Attempt {
    /// The gang has one item, whose task groups list the pods.
    pub request: BookingRequest,
    /// What the gang asked for, without a flavor.
    size: ResourceList,
    /// When and how the attempt ends, unless it is evicted first.
    pub planned_end: (Time, Ending),
    /// Since when each pod has been past the gate, by its group and its index there.
    released: Vec<Vec<Option<Time>>>,
    pods_created: usize,
    usage: Vec<NodeUsage>,
}

impl Attempt {
    pub fn begin(
        mut request: BookingRequest,
        size: ResourceList,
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
            size,
            planned_end,
            released: vec![Vec::new(); sizes.len()],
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
        let uid = format_smolstr!("{}-{:09}", self.request.sort_key.name, self.pods_created);
        let info = self.request.gang.items[0].groups[group]
            .requirements
            .info
            .clone();
        let pod = Pod {
            uid,
            created: now,
            info,
            gate: Gate::Closed,
            ..Pod::default()
        };
        dispatcher.set_pod(None, Some(&pod));
        self.released[group].push(None);
        self.group_pods(group).push(Arc::new(pod));
    }

    /// The pod's group, and its index in that group.
    fn find(&self, uid: &Uid) -> Option<(usize, usize)> {
        let mut groups = self.request.gang.groups().enumerate();
        groups.find_map(|(at, group)| {
            Some((
                at,
                group.pods.binary_search_by(|pod| pod.uid.cmp(uid)).ok()?,
            ))
        })
    }

    /// Starts a pod whose gate is lifted. The dispatcher has already counted the pod on its node.
    pub fn release(&mut self, pod: &Pod, now: Time) {
        if let Some((group, index)) = self.find(&pod.uid) {
            self.group_pods(group)[index] = Arc::new(Pod {
                gate: Gate::Open,
                phase: Phase::Running,
                ..pod.clone()
            });
            self.released[group][index] = Some(now);
        }
    }

    fn stop(&mut self, pod: &Pod, released: Option<Time>, now: Time, dispatcher: &mut Dispatcher) {
        dispatcher.set_pod(Some(pod), None);
        let Some(from) = released else { return };
        let requests = pod.info.requests();
        let amount = match self.usage.last_mut() {
            Some(last) if (&last.node, last.from, last.until) == (&pod.node, from, now) => {
                return Arc::make_mut(&mut last.amount).add(requests);
            }
            Some(last) if *last.amount == *requests => last.amount.clone(),
            _ => Arc::new(requests.clone()),
        };
        self.usage.push(NodeUsage {
            node: pod.node.clone(),
            from,
            until: now,
            amount,
        });
    }

    /// Stops a pod. Its replacement waits at the gate.
    pub fn shrink(&mut self, uid: &Uid, now: Time, dispatcher: &mut Dispatcher) {
        if let Some((group, index)) = self.find(uid) {
            let pod = self.group_pods(group).remove(index);
            let released = self.released[group].remove(index);
            self.stop(&pod, released, now, dispatcher);
            self.create_pod(group, now, dispatcher);
        }
    }

    /// What the dispatcher learns of the attempt as it ends.
    pub fn as_run(
        &self,
        job: &Job,
        timeout: Option<Span>,
        ending: Ending,
        now: Time,
    ) -> usage::Run {
        usage::Run {
            name: job.name.clone(),
            account: Account {
                queue: job.queue.clone(),
                user: self.request.sort_key.user.clone(),
                flavor: self.request.flavor.clone().unwrap_or_default(),
            },
            image: job.image.clone(),
            timeout,
            request: self.size.clone(),
            admitted: self.request.admitted,
            ended: now,
            outcome: match ending {
                Ending::Evicted => Outcome::Evicted,
                Ending::Completed | Ending::Killed => Outcome::Finished,
            },
            ..usage::Run::default()
        }
    }

    pub fn end(mut self, ending: Ending, now: Time, dispatcher: &mut Dispatcher) -> Run {
        let request = std::mem::take(&mut self.request);
        let released = std::mem::take(&mut self.released);
        for (pod, released) in request.pods().zip(released.into_iter().flatten()) {
            self.stop(pod, released, now, dispatcher);
        }
        Run {
            from: request.admitted,
            until: now,
            ending,
            flavor: request.flavor,
            usage: self.usage,
        }
    }
}
