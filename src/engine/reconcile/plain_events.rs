//! Sends Events about the user's own object or pods, where `kubectl describe` shows them.

use muster_api::Existing;
use muster_dialects::KubeEvent;

use super::outbox::Outbox;
use crate::cache::{Cache, work_key};

/// How many pods of a gang get an Event. The others have the condition.
const MAX_PODS: usize = 8;

pub fn emit(work: &Existing, events: Vec<KubeEvent>, cache: &Cache, out: &mut Outbox) {
    if !work.is_gang_of_pods() {
        return out.emit(work, events);
    }
    let key = work_key(&out.key().namespace, work);
    let keys = cache.plain().bare_pods(&key);
    let pods = keys
        .iter()
        .filter_map(|pod| cache.index().pod(&pod.namespace, &pod.uid));
    for pod in pods.filter(|pod| pod.is_live()).take(MAX_PODS) {
        let pod = Existing {
            name: pod.name.to_string(),
            uid: pod.uid.to_string(),
            ..work.clone()
        };
        out.emit(&pod, events.clone());
    }
}
