//! Finds out whether the API server runs the admission plugin ExtendedResourceToleration.
//!
//! The plugin lets a pod tolerate the NoSchedule taint that is named after each extended resource that it asks for. No
//! API shows it, so a dry run of such a pod does. Nothing is sent in a cluster that has no such taint.

use muster_api::{Span, Taint, TaintEffect, Time, Toleration, is_extended};
use muster_workload::view::Key;
use serde::Deserialize;
use serde_json::json;
use smol_str::SmolStr;
use tracing::{info, warn};

use crate::protocol::{Action, Collection, Purpose, Reply, Request};

/// No node has it, and no ResourceQuota limits it.
const RESOURCE: &str = "muster.dev/toleration-probe";
const REPEAT_AFTER: Span = Span::seconds(600);
/// After a refusal, the next namespace is tried at once, up to so many times in a row.
const TRIES: usize = 8;
const RETRY_AFTER: Span = Span::seconds(60);
/// How long a replica that has just started waits for the first answer before it decides anything.
const FIRST_ANSWER_WAIT: Span = Span::seconds(5);

/// Whether the plugin could make a pod tolerate this taint.
pub fn matters_for(taint: &Taint) -> bool {
    taint.effect == TaintEffect::NoSchedule && is_extended(&taint.key)
}

/// A dry run of a pod that the strictest Pod Security level allows. A ResourceQuota may require an amount of CPU and
/// memory, and a LimitRange may refuse it, so a caller tries with and without.
pub fn request(namespace: &str, states_amounts: bool) -> Request {
    let mut limits = json!({RESOURCE: "1"});
    if states_amounts {
        (limits["cpu"], limits["memory"]) = ("1m".into(), "1Mi".into());
    }
    let container = json!({
        "name": "probe",
        "image": "registry.k8s.io/pause:3.10",
        "resources": {"limits": limits},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "muster-toleration-probe-"},
        "spec": {
            "containers": [container],
            "schedulingGates": [{"name": muster_api::labels::GATE}],
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        },
    });
    Request::create(&Collection::all("v1", "pods").path(namespace), &pod, true)
}

/// Whether the plugin runs. `None` if the reply does not tell.
pub fn answer(reply: &Reply) -> Option<bool> {
    #[derive(Deserialize)]
    struct Pod {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        #[serde(default)]
        tolerations: Vec<Toleration>,
    }
    let Pod { spec } = reply.object()?.read().ok()?;
    Some(spec.tolerations.iter().any(|it| it.key == RESOURCE))
}

#[derive(Default)]
enum Start {
    /// The caches are still being filled.
    #[default]
    Early,
    WaitsUntil(Time),
    Over,
}

/// When the controller asks, and in which namespace.
#[derive(Default)]
pub(crate) struct TolerationProbe {
    start: Start,
    is_wanted: bool,
    is_under_way: bool,
    due: Time,
    /// Chooses the namespace and the form of the pod. It stays at the last that worked.
    refusals: usize,
    refusals_in_a_row: usize,
    known: Option<bool>,
}

impl TolerationProbe {
    /// Notes the taints of a node or an elastic pool.
    pub fn note<'a>(&mut self, taints: impl IntoIterator<Item = &'a Taint>) {
        self.is_wanted = self.is_wanted || taints.into_iter().any(matters_for);
    }

    /// Whether a replica that has just started must wait. It would otherwise take the tainted nodes to be closed to the
    /// work that is there, and might evict other work for it.
    pub fn delays_start(&self) -> bool {
        self.is_wanted && !matches!(self.start, Start::Over)
    }

    /// To be called once the caches are filled. `namespaces` are those in which Muster may create pods.
    pub fn step<'a>(
        &mut self,
        namespaces: impl Iterator<Item = &'a SmolStr>,
        now: Time,
    ) -> Option<(Purpose, Request)> {
        match self.start {
            Start::Early if self.is_wanted => {
                self.start = Start::WaitsUntil(now + FIRST_ANSWER_WAIT)
            }
            Start::WaitsUntil(until) if now < until => {}
            _ => self.start = Start::Over,
        }
        if !self.is_wanted || self.is_under_way || now < self.due {
            return None;
        }
        let mut namespaces = Vec::from_iter(namespaces);
        namespaces.sort_by_key(|name| *name != "default");
        let Some(turn) = (self.refusals / 2).checked_rem(namespaces.len()) else {
            (self.start, self.due) = (Start::Over, now + RETRY_AFTER);
            return None;
        };
        let namespace = namespaces[turn].clone();
        let request = request(&namespace, self.refusals % 2 == 1);
        let key = Key {
            namespace,
            uid: Default::default(),
        };
        self.is_under_way = true;
        Some((
            Purpose {
                key,
                action: Action::ProbeTolerations,
            },
            request,
        ))
    }

    /// Returns the answer if it is new. After a refusal, the last answer stands.
    pub fn replied(&mut self, reply: &Reply, now: Time) -> Option<bool> {
        self.is_under_way = false;
        let Some(runs) = answer(reply) else {
            self.refusals += 1;
            self.refusals_in_a_row += 1;
            if self.refusals_in_a_row.is_multiple_of(TRIES) {
                (self.start, self.due) = (Start::Over, now + RETRY_AFTER);
            }
            if self.refusals_in_a_row == TRIES {
                let cause = reply.error().map(|it| it.to_string()).unwrap_or_default();
                warn!(
                    "cannot find out whether ExtendedResourceToleration runs, because a dry run of a pod fails: {cause}"
                );
            }
            return None;
        };
        (self.start, self.due, self.refusals_in_a_row) = (Start::Over, now + REPEAT_AFTER, 0);
        let is_new = self.known.replace(runs) != Some(runs);
        if is_new {
            info!(runs, "the admission plugin ExtendedResourceToleration");
        }
        is_new.then_some(runs)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        let due = (self.is_wanted && !self.is_under_way).then_some(self.due);
        self.start_deadline().or(due)
    }

    /// When a start stops waiting for the first answer.
    pub fn start_deadline(&self) -> Option<Time> {
        match self.start {
            Start::WaitsUntil(until) => Some(until),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static NAMESPACES: [SmolStr; 2] = [SmolStr::new_static("a"), SmolStr::new_static("default")];

    fn probe_with_taint(key: &str) -> TolerationProbe {
        let mut probe = TolerationProbe::default();
        probe.note([&Taint {
            key: key.into(),
            value: String::new(),
            effect: TaintEffect::NoSchedule,
        }]);
        probe
    }

    fn at(seconds: i64) -> Time {
        Time::default() + Span::seconds(seconds)
    }

    /// The namespace of the request that is due.
    fn asked(probe: &mut TolerationProbe, seconds: i64) -> Option<SmolStr> {
        let (purpose, _) = probe.step(NAMESPACES.iter(), at(seconds))?;
        Some(purpose.key.namespace)
    }

    fn pod_tolerating(key: &str) -> Reply {
        let body =
            json!({"metadata": {}, "spec": {"tolerations": [{"key": key, "operator": "Exists"}]}});
        Reply::Done {
            body: body.to_string(),
            warnings: Vec::new(),
        }
    }

    #[test]
    fn nothing_is_sent_without_a_taint_that_is_named_after_an_extended_resource() {
        for key in ["dedicated", "node.kubernetes.io/unschedulable"] {
            let mut probe = probe_with_taint(key);
            assert!(!probe.delays_start());
            assert_eq!((asked(&mut probe, 0), probe.next_deadline()), (None, None));
        }
    }

    #[test]
    fn a_start_waits_for_the_first_answer_and_a_later_change_is_noticed() {
        let mut probe = probe_with_taint("nvidia.com/gpu");
        assert!(asked(&mut probe, 0).is_some() && asked(&mut probe, 1).is_none());
        assert!(probe.delays_start());
        assert_eq!(probe.replied(&pod_tolerating(RESOURCE), at(1)), Some(true));
        assert!(!probe.delays_start() && asked(&mut probe, 600).is_none());
        assert!(asked(&mut probe, 601).is_some());
        assert_eq!(
            probe.replied(&pod_tolerating("other"), at(601)),
            Some(false)
        );
    }

    #[test]
    fn a_start_does_not_wait_long_for_an_answer() {
        let mut probe = probe_with_taint("nvidia.com/gpu");
        asked(&mut probe, 0);
        assert_eq!(probe.next_deadline(), Some(at(5)));
        asked(&mut probe, 5);
        assert!(!probe.delays_start());
    }

    #[test]
    fn after_a_refusal_other_namespaces_are_tried_and_then_there_is_a_pause() {
        let (mut probe, mut tried) = (probe_with_taint("nvidia.com/gpu"), Vec::new());
        while let Some(namespace) = asked(&mut probe, 0) {
            tried.push(namespace);
            assert_eq!(
                probe.replied(
                    &Reply::Refused {
                        code: 403,
                        message: String::new()
                    },
                    at(0)
                ),
                None
            );
        }
        assert_eq!(tried.join(" "), "default default a a default default a a");
        assert_eq!(
            (probe.delays_start(), probe.next_deadline()),
            (false, Some(at(60)))
        );
    }
}
