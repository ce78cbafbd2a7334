//! The top of the controller: passes inputs to the parts, runs them in order, and collects their outputs.
//!
//! Nothing is decided unless this replica leads and every cache is filled.

use std::sync::Arc;
use std::time::Duration;

use muster_api::Time;
use muster_workload::view::Key;
use serde_json::{Value, json};

use crate::cluster::{Change, Cluster};
use crate::leader::{Handover, Leadership};
use crate::metrics::{Gauges, Metrics};
use crate::protocol::{Action, Input, Output, Purpose, Reply, Source};
use crate::reconcile::{Reconcilers, Replica, Written};
use crate::settings::Settings;
use crate::watches::{NotReady, Watches};
use crate::writes::Writes;

pub struct Engine {
    metrics: Arc<Metrics>,
    watches: Watches,
    leadership: Leadership,
    cluster: Cluster,
    reconcilers: Reconcilers,
    writes: Writes,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        let (settings, metrics) = (Arc::new(settings), Arc::new(Metrics::default()));
        Self {
            watches: Watches::start(settings.clone(), metrics.clone()),
            leadership: Leadership::default(),
            cluster: Cluster::new(settings.clone()),
            reconcilers: Reconcilers::new(settings, metrics.clone()),
            writes: Writes::new(metrics.clone()),
            metrics,
        }
    }

    /// Records an input. Nothing is decided until `run`, so that a burst of inputs is dealt with once.
    pub fn handle(&mut self, input: Input, now: Time) {
        let updates = match input {
            Input::Watched(watch, event) => {
                if watch.source == Source::Pods && event.is_outage() {
                    self.leadership.note_outage(now);
                }
                self.watches.handle(&watch, event, now)
            }
            Input::Discovered(kind, result) => vec![self.watches.discovered(kind, result, now)],
            Input::Replied(purpose, reply) => return self.replied(&purpose, &reply, now),
        };
        for update in updates {
            let changes = self.cluster.apply(update, self.is_leading(), now);
            self.notify(changes, now);
        }
    }

    fn notify(&mut self, changes: Vec<Change>, now: Time) {
        let replica = self.replica();
        for change in changes {
            self.reconcilers
                .notify(change, &mut self.cluster, &mut self.writes, replica, now);
        }
    }

    /// A reply can come long before the watch shows the write. The watch's version is raised to the reply's, or the
    /// next leader could take over without having seen the write, and give the same room away again.
    fn replied(&mut self, purpose: &Purpose, reply: &Reply, now: Time) {
        let (namespace, replica) = (&purpose.key.namespace, self.replica());
        if purpose.action == Action::ProbeTolerations {
            self.metrics.replied(&purpose.action.method(), reply.code());
            let change = self.cluster.tolerations_probed(reply, now);
            return self.notify(Vec::from_iter(change), now);
        }
        self.writes.finish(purpose, reply, now);
        if let Action::Ungate(_) | Action::LabelPod(_) = purpose.action
            && let Some(pod) = reply.object()
        {
            self.watches.note_pod_version(pod.meta.version());
        }
        match self.reconcilers.replied(
            purpose,
            reply,
            &mut self.cluster,
            &mut self.writes,
            replica,
            now,
        ) {
            Some(Written::Wrapper { names, version }) => {
                self.watches.note_wrapper_version(names, namespace, version)
            }
            Some(Written::Pod(pod)) => {
                if let Some(changes) = self.cluster.expect_pod(&pod, now) {
                    self.watches.note_pod_version(pod.meta.version());
                    self.notify(changes, now);
                }
            }
            None => {}
        }
    }

    /// Decides all that follows from the inputs so far.
    pub fn run(&mut self, now: Time) -> Vec<Output> {
        // A standby asks too, so that it can take over at once.
        let probe = self
            .watches
            .is_synced()
            .then(|| self.cluster.probe_tolerations(now))
            .flatten();
        let is_ready = self.is_ready();
        if self.leadership.catch_up(&mut self.watches, is_ready, now) {
            self.reconcilers.requeue_all(self.cluster.cache());
        }
        let mut changes = self.cluster.abandon_force_deleted_pods(now);
        if self.is_ready() {
            changes.extend(self.cluster.check_admission_policy());
        }
        if self.may_decide() {
            changes.extend(self.cluster.expire_expectations(now));
        }
        self.notify(changes, now);
        let replica = self.replica();
        self.reconcilers
            .run(&mut self.cluster, &mut self.writes, replica, now);
        self.writes
            .take_lookups()
            .iter()
            .for_each(|kind| self.watches.discover(kind));
        self.watches
            .take_outputs(now)
            .into_iter()
            .chain(probe.map(|(purpose, request)| Output::Send(purpose, request)))
            .chain(self.send_queued(now))
            .collect()
    }

    /// The requests that earlier runs made, and that may go out now because others have been answered.
    pub fn send_queued(&mut self, now: Time) -> impl Iterator<Item = Output> + use<> {
        self.writes
            .release(now)
            .into_iter()
            .map(|(purpose, request)| Output::Send(purpose, request))
    }

    /// For a leader that stops: the requests that save its usage. Each may be sent only if the one before has worked, and
    /// the engine takes no reply to them.
    pub fn save_usage(&mut self, now: Time) -> Vec<Output> {
        let requests = self
            .may_decide()
            .then(|| self.reconcilers.finish_history(&mut self.cluster, now));
        let output = |(action, request)| {
            Output::Send(
                Purpose {
                    key: Key::default(),
                    action,
                },
                request,
            )
        };
        requests.into_iter().flatten().map(output).collect()
    }

    /// When `run` must be called again if no input comes.
    pub fn next_run(&self) -> Option<Time> {
        let deadlines = [
            self.cluster.next_deadline(),
            self.watches.next_retry(),
            self.reconcilers.next_run(&self.cluster),
            self.writes.next_deferred(),
        ];
        let next = deadlines
            .into_iter()
            .flatten()
            .min()
            .filter(|_| self.may_decide());
        next.or(self
            .leadership
            .catch_up_deadline()
            .filter(|_| self.is_ready()))
            .or(self
                .cluster
                .toleration_probe()
                .start_deadline()
                .filter(|_| self.watches.is_synced()))
    }

    /// Starts to take over. There is no way back: a leader that loses its lease exits.
    pub fn lead(&mut self, handover: Handover, now: Time) {
        self.leadership.start(handover, now);
    }

    pub fn is_leading(&self) -> bool {
        self.leadership.is_leading()
    }

    /// Whether every cache is filled.
    pub fn is_ready(&self) -> bool {
        self.watches.is_synced()
            && self.cluster.policy_check().is_ready()
            && !self.cluster.toleration_probe().delays_start()
    }

    fn may_decide(&self) -> bool {
        self.is_leading() && self.is_ready()
    }

    fn replica(&self) -> Replica {
        let present_since = self.leadership.present_since();
        Replica {
            is_leading: self.is_leading(),
            is_ready: self.is_ready(),
            present_since,
        }
    }

    /// Whether every cache is filled, and Muster has the rights to keep it so.
    pub fn check_ready(&self, now: Time) -> Result<(), NotReady> {
        self.watches.check_ready(self.is_ready(), now)
    }

    /// What the next leader must have seen before it decides anything.
    pub fn handover(&self) -> Handover {
        self.leadership.handover(&self.watches)
    }

    /// Whether an admission, or a request that starts a pod, has been sent and may or may not have been carried out.
    pub fn is_admitting(&self) -> bool {
        self.writes.may_have_started_pods() || self.reconcilers.wrappers().is_storing_an_admission()
    }

    /// How many pods the largest wrapper has that the last run stepped.
    pub fn most_pods_stepped(&self) -> usize {
        self.reconcilers.most_pods_stepped()
    }

    /// The body of `/watches`.
    pub fn watch_progress(&self) -> Value {
        json!({"ready": self.is_ready(), "watches": self.watches.progress()})
    }

    /// Counts how long a call of `run` took, which the engine cannot measure without a clock.
    pub fn record_run_time(&self, took: Duration) {
        self.metrics.run_took(took);
    }

    /// Only the leader reports on queues and wrappers, because a standby books nothing.
    pub fn render_metrics(&self, now: Time) -> Result<String, std::fmt::Error> {
        let (is_ready, served) = (
            self.check_ready(now).is_ok(),
            self.cluster.cache().kinds().served_apis(),
        );
        let is_in_force = self.cluster.policy_check().is_in_force();
        let mut gauges = Gauges::of_process(
            self.is_leading(),
            is_ready,
            is_in_force,
            served.iter().copied(),
        );
        if self.is_leading() {
            gauges.count_queues(self.cluster.queues());
            let counted = self.reconcilers.counted_usage(&self.cluster, now);
            gauges.count_usage(self.cluster.dispatcher(), &counted, now);
            gauges.add_measures(self.reconcilers.wrappers().measures());
            gauges.count_wrappers(
                self.cluster.queues(),
                self.reconcilers.wrappers().records(),
                now,
            );
        }
        self.metrics.render(&gauges)
    }
}
