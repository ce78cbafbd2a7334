//! One step of one wrapper under a back end: what its objects say, and what must be done about them.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{State, System, Time, WrapperStatus};
use muster_dispatch::Gang;
use muster_workload::item::BackendAdditions;
use muster_workload::view::{Object, Phase, Pod, Uid};
use serde_json::{Value, json};

use super::offer::OWN_ITEM;
use super::{Answer, Backend, Flavors, News, Offer, workload};

pub fn is_own_object(object: &Object) -> bool {
    object.as_item().is_some_and(|member| member.item == OWN_ITEM)
}

pub struct Case<'a> {
    pub record: &'a WrapperStatus,
    /// `None` unless it has a back end, and either runs or could be admitted.
    pub offer: Option<&'a Offer<'a>>,
    /// What is still booked of an attempt, with its pods.
    pub left: &'a Gang,
    /// All that Muster has made for a back end, this one or an earlier.
    pub objects: &'a [Arc<Object>],
    pub has_live_pods: bool,
    pub flavors: &'a Flavors,
    pub now: Time,
}

/// Each is safe to repeat.
#[derive(Debug)]
pub enum Deed {
    /// It lacks only `apiVersion` and `kind`.
    Create(Value),
    /// A merge patch of the status, for exactly this version of the object.
    Report(Arc<Object>, Value),
    /// A merge patch of the spec, likewise.
    Relax(Arc<Object>, Value),
    Delete(Arc<Object>),
    TakeBack(Arc<Pod>),
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Why a waiting wrapper may not be admitted, or why nothing of an attempt may be created yet.
    pub waits: Option<String>,
    /// What it waits for is the deletion of an earlier object.
    pub is_replacing: bool,
    /// Why an attempt must end.
    pub revoked: Option<String>,
    pub backend_additions: Option<BackendAdditions>,
    /// Gated pods that must stay so, and why.
    pub held: BTreeSet<Uid>,
    pub pods_wait: Option<String>,
    /// An object whose room was granted for an attempt that has ended. The next must not begin on it.
    pub leftover: Option<String>,
    pub deeds: Vec<Deed>,
}

fn backend_of(object: &Object) -> Option<&'static dyn Backend> {
    let all = [System::Kueue, System::Volcano, System::Coscheduling].map(super::of);
    all.into_iter().find(|backend| backend.kind().as_ref() == Some(&object.kind))
}

/// A gang scheduler that still waited for pods that have ended would place none of those that follow them.
fn relaxed(case: &Case, offer: &Offer, (object, tree): &(Arc<Object>, Value)) -> Option<Deed> {
    let counted = || offer.shares().zip(case.left.groups()).filter(|(share, _)| share.at_once() > 0);
    let needed: u32 = counted().map(|(share, left)| share.at_once().min(left.count)).sum();
    // No pod of a gang is bound until all of them have a node.
    let runs = counted().flat_map(|(_, left)| &left.pods).any(|pod| pod.phase == Phase::Running);
    let is_placed = runs || case.record.state != State::Starting;
    let spec = super::of(offer.backend.name).relax(tree, needed.max(1), is_placed)?;
    let metadata = json!({"resourceVersion": tree["metadata"]["resourceVersion"]});
    Some(Deed::Relax(object.clone(), json!({"metadata": metadata, "spec": spec})))
}

impl Plan {
    pub fn new(case: &Case) -> Self {
        let mut plan = Self::default();
        let name = case.record.backend.as_ref().map_or("", |backend| &backend.object_name);
        let (own, mut others): (Vec<_>, Vec<_>) = case.objects.iter().cloned().partition(|object| object.name == name);
        let own = own.into_iter().next().map(|object| (object.clone(), object.tree()));
        match case.offer {
            Some(offer) if case.record.state == State::Pending => plan.apply(case, offer, own.as_ref(), &others),
            Some(offer) => plan.run(case, offer, own.as_ref(), &mut others),
            // Until its pods are gone, they are what the room is for.
            None if case.has_live_pods => others.clear(),
            None => plan.wind_up(case, own.as_ref()),
        }
        plan.deeds.extend(others.into_iter().filter(|object| !object.deleting).map(Deed::Delete));
        plan
    }

    pub(super) fn report(&mut self, own: Option<&(Arc<Object>, Value)>, status: Option<Value>) {
        self.deeds.extend(own.zip(status).map(|((object, tree), status)| {
            let metadata = json!({"resourceVersion": tree["metadata"]["resourceVersion"]});
            Deed::Report(object.clone(), json!({"metadata": metadata, "status": status}))
        }));
    }

    fn mark(&mut self, case: &Case, offer: &Offer, object: &Value) {
        let backend = super::of(offer.backend.name);
        let additions =
            if offer.backend.integrated { Ok(Vec::new()) } else { backend.additions(offer, object, case.flavors) };
        match additions {
            Ok(additions) => {
                let names = offer.shares().map(|share| (share.item.name.clone(), share.group.name.clone()));
                let groups = names.zip(additions).collect();
                self.backend_additions = Some(BackendAdditions {
                    groups,
                    strip_queue_labels: backend.strip_queue_labels(),
                    ..BackendAdditions::default()
                });
            }
            Err(why) => self.waits = Some(why),
        }
    }

    /// A waiting wrapper.
    fn apply(&mut self, case: &Case, offer: &Offer, own: Option<&(Arc<Object>, Value)>, others: &[Arc<Object>]) {
        let (backend, status) = (super::of(offer.backend.name), offer.backend);
        let Some(kind) = backend.kind().filter(|_| !status.object_name.is_empty()) else { return };
        let which = format!("{} {}", kind.kind, status.object_name);
        let Some((object, tree)) = own else {
            // Two at once would both be charged.
            if let Some(earlier) = others.first() {
                self.is_replacing = true;
                return self.waits = Some(format!("{earlier} must be deleted before the {which} is created"));
            }
            self.deeds.push(Deed::Create(offer.identify(backend.object(offer), &status.object_name)));
            return self.waits = Some(format!("the {which} is being created"));
        };
        let words = match backend.answer(tree) {
            _ if object.deleting => "it is being deleted".into(),
            Answer::Granted => return self.mark(case, offer, tree),
            Answer::Waiting(words) => words,
            Answer::Revoked(words) => {
                self.report(own, backend.report(tree, &News::Yielded, case.now));
                words
            }
            Answer::Spent => {
                self.deeds.push(Deed::Delete(object.clone()));
                "it is being replaced".into()
            }
        };
        let message = format!("{} has not admitted the {which} to its queue {}: {words}", status.name, status.queue);
        self.waits = Some(message.trim_end_matches([':', ' ']).to_owned());
    }

    /// An attempt that is under way.
    fn run(&mut self, case: &Case, offer: &Offer, own: Option<&(Arc<Object>, Value)>, others: &mut Vec<Arc<Object>>) {
        let (backend, status) = (super::of(offer.backend.name), offer.backend);
        let Some(kind) = backend.kind().filter(|_| !status.object_name.is_empty()) else {
            return self.mark(case, offer, &Value::Null);
        };
        let which = format!("{} {}", kind.kind, status.object_name);
        let tree = match own.filter(|(object, _)| !object.deleting).map(|(_, tree)| (tree, backend.answer(tree))) {
            Some((tree, Answer::Granted)) => Ok(tree),
            // Volcano deletes pods itself, which is seen there.
            Some((tree, Answer::Waiting(_))) if !backend.keeps_accounts() => Ok(tree),
            Some((_, Answer::Revoked(words))) => Err(format!("{} evicted the {which}: {words}", status.name)),
            Some(_) => Err(format!("{} no longer admits the {which}", status.name)),
            None => Err(format!("the {which} was deleted")),
        };
        let tree = match tree {
            Ok(tree) => tree,
            Err(why) => {
                others.clear();
                return self.revoked = Some(why);
            }
        };
        self.mark(case, offer, tree);
        self.deeds.extend(own.and_then(|own| relaxed(case, offer, own)));
        if backend.keeps_accounts() {
            let groups = offer.shares().zip(case.left.groups());
            let spare: Vec<_> =
                groups.map(|(share, left)| self.admit_extras(case, offer, share, left, tree, others)).collect();
            let news = News::Runs { offer, is_up: case.record.state != State::Starting, spare: &spare };
            self.report(own, backend.report(tree, &news, case.now));
        }
    }

    /// It has no pods, and is not in line. A Workload is kept where it can be, for its history and its place.
    fn wind_up(&mut self, case: &Case, own: Option<&(Arc<Object>, Value)>) {
        let Some(((object, tree), backend)) = own.and_then(|own| Some((own, backend_of(&own.0)?))) else { return };
        let (record, answer) = (case.record, backend.answer(tree));
        let news = match (record.state, answer) {
            _ if !backend.keeps_accounts() => None,
            (state, _) if state.is_final() => {
                Some(News::Finished { succeeded: state == State::Completed, message: &record.message })
            }
            (State::Requeuing, Answer::Revoked(_)) => Some(News::Yielded),
            (State::Requeuing, Answer::Waiting(_)) if !workload::is_reserved(tree) => return,
            _ => None,
        };
        self.leftover = (record.state != State::Pending).then(|| object.to_string());
        match news {
            Some(news) => self.report(own, backend.report(tree, &news, case.now)),
            None => self.deeds.extend((!object.deleting).then(|| Deed::Delete(object.clone()))),
        }
    }
}
