//! A request's way to the API server and back, and what can befall it.

use http::Method;
use muster_api::GroupKind;
use muster_engine::{Input, Purpose, Reply, Request, Served, WatchError};

use super::object::{DEPLOYMENTS, POD_TEMPLATES, REPLICA_SETS, REQUESTS, STATEFUL_SETS, WORKLOADS};
use super::server::{is_creation, is_ungate, target};
use super::trace;
use super::world::{Fault, Step, World};

pub struct Call {
    sender: usize,
    purpose: Purpose,
    request: Request,
    /// Its connection broke on the way, and the sender has been told.
    is_cut_off: bool,
}

impl World {
    pub fn discover(&mut self, sender: usize, kind: GroupKind) {
        let of_dialect = self
            .audit
            .dialects
            .iter()
            .map(|dialect| dialect.names())
            .find(|own| own.group_kind() == kind);
        let collection = match kind.names() {
            ("", "Service") => Some("v1/services".to_owned()),
            ("", "ConfigMap") => Some("v1/configmaps".to_owned()),
            ("apps", "ReplicaSet") => Some(REPLICA_SETS.to_owned()),
            ("apps", "Deployment") => Some(DEPLOYMENTS.to_owned()),
            ("apps", "StatefulSet") if self.has_servers => Some(STATEFUL_SETS.to_owned()),
            ("autoscaling", "HorizontalPodAutoscaler") if self.has_servers => {
                Some("autoscaling/v2/horizontalpodautoscalers".to_owned())
            }
            ("policy", "PodDisruptionBudget") if self.has_servers => {
                Some("policy/v1/poddisruptionbudgets".to_owned())
            }
            ("batch", "Job") => Some("batch/v1/jobs".to_owned()),
            ("networking.k8s.io", "NetworkPolicy") => {
                Some("networking.k8s.io/v1/networkpolicies".to_owned())
            }
            ("kueue.x-k8s.io", "Workload") => Some(WORKLOADS.to_owned()),
            ("", "PodTemplate") => Some(POD_TEMPLATES.to_owned()),
            ("autoscaling.x-k8s.io", "ProvisioningRequest") => Some(REQUESTS.to_owned()),
            _ => of_dialect.map(|names| format!("{}/{}", names.api_version(), names.plural)),
        };
        let served = collection
            .as_ref()
            .and_then(|collection| collection.rsplit_once('/'));
        let served = served.map(|(version, plural)| Served {
            api_version: version.into(),
            plural: plural.into(),
            namespaced: true,
        });
        let busy = WatchError {
            code: None,
            message: "the server is too busy".into(),
        };
        let result = if self.strikes(Fault::Refusal, 30) {
            Err(busy)
        } else {
            Ok(served)
        };
        self.plan(
            1..=5,
            Step::Give(sender, Box::new(Input::Discovered(kind, result))),
        );
    }

    fn answer(&mut self, sender: usize, purpose: Purpose, reply: Reply) {
        let longest = if self.strikes(Fault::SlowCall, 10) {
            5000
        } else {
            10
        };
        self.plan(
            1..=longest,
            Step::Give(sender, Box::new(Input::Replied(purpose, reply))),
        );
    }

    pub fn send(&mut self, sender: usize, purpose: Purpose, request: Request) {
        self.note(|| {
            format!(
                "muster{sender} sends {:?}: {}",
                purpose.action,
                trace::request(&request)
            )
        });
        // To try a refused write again is the only way to learn that the refusal is over.
        if let Some(refusal) = self.veto(&purpose, &request) {
            self.note(|| format!("  it is refused for good with {}", trace::reply(&refusal)));
            self.note_veto(&purpose.key.uid, &request);
            return self.answer(sender, purpose, refusal);
        }
        if request.method != Method::GET && !request.path.contains("dryRun=All") {
            self.last_write = self.now();
        }
        if is_creation(&request) && self.strikes(Fault::DeletionInCreate, 12) {
            return self.delete_in_create(Call {
                sender,
                purpose,
                request,
                is_cut_off: false,
            });
        }
        if self.strikes(Fault::Refusal, 8) {
            let code = self.rng.choice([429, 500, 503]).unwrap();
            self.note(|| format!("  it is refused with {code}"));
            return self.answer(
                sender,
                purpose,
                Reply::Refused {
                    code,
                    message: "try again later".into(),
                },
            );
        }
        let is_cut_off = self.strikes(Fault::LostReply, 12);
        if is_cut_off {
            self.note(|| "  its connection breaks".into());
            self.answer(
                sender,
                purpose.clone(),
                Reply::Lost("connection reset".into()),
            );
            if self.one_in(2) {
                return;
            }
        }
        // A server gives up a request soon after its client has.
        let longest = if !is_cut_off && self.strikes(Fault::SlowCall, 10) {
            1500
        } else {
            10
        };
        self.plan(
            1..=longest,
            Step::Land(Call {
                sender,
                purpose,
                request,
                is_cut_off,
            }),
        );
    }

    /// The work goes while a slow create of its item or its Wrapper is under way, whose reply may be lost too.
    fn delete_in_create(&mut self, mut call: Call) {
        let (audit, uid) = (&self.audit, &call.purpose.key.uid);
        if let Some(work) = audit.works.get(uid).or(audit.plain.works.get(uid)).cloned() {
            self.note(|| format!("  a user deletes {} meanwhile", work.id));
            self.withdraw(&work);
        }
        call.is_cut_off = self.one_in(2);
        let lands = self.within(50..=1500);
        if call.is_cut_off {
            let lost = Input::Replied(call.purpose.clone(), Reply::Lost("timed out".into()));
            self.plan_at(lands, Step::Give(call.sender, Box::new(lost)));
        }
        self.plan_at(lands, Step::Land(call));
    }

    pub fn land(
        &mut self,
        Call {
            sender,
            purpose,
            request,
            is_cut_off,
        }: Call,
    ) {
        if request.method != Method::POST && self.strikes(Fault::Conflict, 8) {
            let mark = self.store.version().to_string();
            self.store.edit(&target(&request).0, |tree| {
                tree["metadata"]["annotations"]["touched"] = mark.into()
            });
            self.spread(None);
        }
        let is_lost_ungate = is_ungate(&request) && self.strikes(Fault::LostUngate, 5);
        if is_lost_ungate {
            self.stall_pod_watches();
        }
        let mut reply = self.store.serve(&request);
        self.note(|| {
            format!(
                "muster{sender} {:?}: {} gets {}",
                purpose.action,
                trace::request(&request),
                trace::reply(&reply)
            )
        });
        self.spread(Some((sender, &purpose.key.uid)));
        if reply.code() == Some(409) {
            self.count("reply 409");
        }
        if request.method != Method::GET && self.strikes(Fault::Crash, 25) {
            return self.crash(sender);
        }
        if self.strikes(Fault::LostReply, 12) {
            self.note(|| "  but the sender hears of a timeout".into());
            reply = Reply::Refused {
                code: 504,
                message: "the request may still be carried out".into(),
            };
        }
        if is_lost_ungate {
            self.note(|| "  but its reply is lost, and the leader is about to be stopped".into());
            reply = Reply::Lost("connection reset".into());
            self.plan(1..=50, Step::Terminate);
        }
        if !is_cut_off {
            self.answer(sender, purpose, reply);
        }
    }
}
