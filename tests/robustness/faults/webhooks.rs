//! What stands between a request and the store: an injector of sidecars, and refusals that last.

use http::Method;
use muster_engine::{Purpose, Reply, Request};
use muster_workload::view::Uid;
use serde_json::{Value, json};

use super::server::{is_ungate, target};
use super::size::Size;
use super::world::World;

/// Each pod in this namespace gets a sidecar.
pub const MESHED: &str = "meshed";
pub const SIDECAR: Size = Size::new(1, 0);
/// The name of the webhook that refuses, which a status must repeat.
pub const WEBHOOK: &str = "policy.example.com";

/// Which of Muster's writes for one work are always refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Veto {
    /// As etcd refuses an object that is too large.
    Status,
    Ungate,
    Deletion,
}

pub fn inject(namespace: &str, pod: &mut Value) {
    if namespace == MESHED {
        let sidecar =
            json!({"name": "proxy", "image": "proxy", "resources": {"requests": SIDECAR.list()}});
        pod["spec"]["containers"]
            .as_array_mut()
            .unwrap()
            .push(sidecar);
    }
}

impl World {
    pub fn veto_of(&self, wrapper: &str) -> Option<Veto> {
        self.audit
            .works
            .get(wrapper)?
            .traits
            .veto
            .filter(|_| !self.is_repaired)
    }

    pub fn note_veto(&mut self, wrapper: &Uid, request: &Request) {
        self.audit
            .vetoed
            .insert((wrapper.clone(), self.audit.wrappers[wrapper].record.attempt));
        if is_ungate(request) {
            self.audit.vetoed_pods.extend(
                self.store
                    .get(&target(request).0)
                    .map(|pod| pod.uid.clone()),
            );
        }
    }

    pub fn veto(&self, purpose: &Purpose, request: &Request) -> Option<Reply> {
        let denial = || {
            (
                400,
                format!("admission webhook \"{WEBHOOK}\" denied the request: it is frozen"),
            )
        };
        let (code, message) = match self.veto_of(&purpose.key.uid)? {
            Veto::Status if request.method == Method::PUT => {
                (500, "etcdserver: request is too large".into())
            }
            Veto::Ungate if is_ungate(request) => denial(),
            Veto::Deletion if request.method == Method::DELETE => denial(),
            _ => return None,
        };
        Some(Reply::Refused { code, message })
    }
}
