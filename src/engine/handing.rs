//! Connects a wrapper's step to its quota back end.

use std::sync::Arc;

use muster_api::{Reason, State, Why, WrapperStatus};
use muster_dispatch::{Claim, Gang};
use muster_workload::item::{BackendAdditions, ValidatedItems};
use muster_workload::lifecycle::{Clock, StepInput, Verdict};
use muster_workload::view::{Key, Object};
use serde_json::{Value, json};

use super::entry::Entry;
use super::protocol::{Act, Purpose, Reply, Request};
use super::{Engine, claim};
use crate::backend;
use crate::backend::{Case, Deed, Offer, Plan};

impl Engine {
    fn offer<'a>(&self, entry: &'a Entry, validated: &'a ValidatedItems, gang: &'a Gang) -> Option<Offer<'a>> {
        let (record, spec) = (&*entry.record, &entry.meaning.translation.spec);
        let cap = self.dispatcher.queues.terms(&record.queue).max_priority.unwrap_or(i32::MAX);
        let priority = self.standing(entry, spec).priority;
        Some(Offer {
            owner: &entry.owner,
            attempt: record.attempt + u32::from(!record.state.has_begun()),
            backend: record.backend.as_ref()?,
            priority: priority.min(cap),
            priority_class: spec.priority_class_name.as_deref().filter(|_| priority <= cap),
            validated,
            gang,
        })
    }

    /// Notes the back end in the record, and returns what must be said of it. The choice stands from an admission until
    /// the wrapper is in line again.
    pub(super) fn choose_backend(&mut self, key: &Key, entry: &mut Entry) -> Vec<String> {
        let (meaning, terms) = (entry.meaning.clone(), self.dispatcher.queues.terms(&entry.record.queue));
        let has_kueue = self.kinds.collection(&backend::WORKLOAD).is_some();
        let asked = meaning.translation.spec.backend.as_ref().filter(|own| !own.integrated || has_kueue);
        let labelled = entry.object.meta.labels.get(muster_api::QUEUE_LABEL);
        let choice = backend::choose(terms.backend.as_ref(), asked, &entry.record.queue, labelled);
        let (chosen, mut warnings) = match choice.filter(|_| entry.outer_key().is_none()) {
            Some((chosen, ignored)) => (Some(chosen), Vec::from_iter(ignored)),
            None if asked.is_none() && meaning.translation.spec.backend.is_some() => {
                (None, vec![format!("the label {} is ignored: Kueue is not installed", muster_api::QUEUE_LABEL)])
            }
            None => (None, Vec::new()),
        };
        if entry.record.state == State::Pending && (chosen.is_some() || entry.record.backend.is_some()) {
            if chosen.is_some() != entry.record.backend.is_some() {
                entry.gang = None;
            }
            Arc::make_mut(&mut entry.record).backend = chosen;
            let gang = self.gang(key, entry, &meaning.validated);
            let name = self.offer(entry, &meaning.validated, &gang).map(|offer| offer.object_name());
            Arc::make_mut(&mut entry.record)
                .backend
                .iter_mut()
                .zip(name)
                .for_each(|(own, name)| own.object_name = name);
        }
        warnings.extend(entry.record.backend.iter().flat_map(|own| backend::caveats(own, &meaning.validated)));
        warnings
    }

    /// `input` has the verdict of everything else.
    pub(super) fn plan_backend(
        &mut self,
        key: &Key,
        entry: &mut Entry,
        input: &StepInput,
        in_line: bool,
    ) -> Option<Plan> {
        let objects: Vec<_> = self.index.objects_of(key).filter(|own| backend::is_own_object(own)).cloned().collect();
        let record = entry.record.clone();
        if record.backend.is_none() && objects.is_empty() {
            return None;
        }
        let is_waiting = record.state == State::Pending;
        // What holds every wrapper up for a moment after a restart must not cost it its place.
        if matches!(&input.verdict, Verdict::Wait(why) if is_waiting && is_passing(why)) {
            return Some(Plan::default());
        }
        let is_open = record.state.is_active() || (is_waiting && in_line && !input.spec.suspend);
        // Kueue would delete a second Workload, and this one's queue must not be got round.
        if let Some((own, chosen)) = input.spec.backend.as_ref().zip(record.backend.as_ref())
            && (is_waiting && own.integrated && own.name == chosen.name && !chosen.integrated)
        {
            let (label, queue) = (muster_api::QUEUE_LABEL, &record.queue);
            let waits = format!("queue {queue} takes work only with the label {label}={}, or without it", chosen.queue);
            return Some(Plan { waits: Some(waits), ..Plan::default() });
        }
        let kind = record.backend.as_ref().filter(|own| is_open && !own.object_name.is_empty()).and_then(backend::kind);
        if let Some(Err(why)) = kind.map(|kind| self.kinds.wait_for(&kind, key, input.clock)) {
            return Some(Plan { waits: Some(why), ..Plan::default() });
        }
        let gang = if is_open { self.gang(key, entry, input.validated) } else { Arc::default() };
        let left = claim::of(input, Some(&gang).filter(|_| !is_waiting).map(|gang| &**gang), &record, &entry.stored);
        let observed = input.observed;
        let mut plan = Plan::new(&Case {
            record: &record,
            offer: self.offer(entry, input.validated, &gang).as_ref().filter(|_| is_open),
            left: &left.gang,
            objects: &objects,
            has_live_pods: observed.creating
                || observed.pods.iter().chain(&observed.charged_only_pods).any(|pod| pod.is_live()),
            flavors: &self.index.flavors,
            now: input.clock.now,
        });
        if plan.deeds.iter().any(|deed| matches!(deed, Deed::Create(_))) {
            for words in [&mut plan.waits, &mut plan.pods_wait].into_iter().flatten() {
                words.extend(entry.backend_refusal.iter().map(|refusal| format!(", but was refused: {refusal}")));
            }
        }
        let backend_additions = plan.backend_additions.take().map(Arc::new);
        if backend_additions.is_some() && entry.backend_additions.is_none() {
            self.dirty.extend(Vec::from_iter(self.relatives(key)));
        }
        entry.backend_additions = backend_additions;
        Some(plan)
    }

    /// `None` while a back end decides and what it adds to pods is not known.
    pub(super) fn backend_additions(&self, entry: &Entry, validated: &ValidatedItems) -> Option<Arc<BackendAdditions>> {
        let outer = self.outer(entry);
        let source = outer.unwrap_or(entry);
        if source.record.backend.is_none() || !source.record.state.is_active() {
            return Some(Arc::default());
        }
        let backend_additions = source.backend_additions.clone()?;
        let Some(member) = outer.and(entry.object.meta.membership()) else { return Some(backend_additions) };
        let own =
            validated.items.iter().flat_map(|item| item.groups.iter().map(|g| (item.name.clone(), g.name.clone())));
        Some(Arc::new(backend_additions.within(&member.item, own)))
    }

    pub(super) fn carry_out(&mut self, key: &Key, record: &WrapperStatus, deeds: Vec<Deed>, clock: &Clock) {
        for deed in deeds {
            match deed {
                Deed::Create(mut object) => {
                    let name = object["metadata"]["name"].as_str().unwrap_or_default().into();
                    self.send(key, Act::Hand(name), clock, |engine| {
                        let kind = backend::kind(record.backend.as_ref()?)?;
                        let collection = engine.kinds.collection(&kind)?;
                        (object["apiVersion"], object["kind"]) = (json!(collection.api_version), json!(kind.kind));
                        Some(Request::create(&collection.path(&key.namespace), &object, false))
                    });
                }
                Deed::Report(object, patch) => self.patch_backend_object(key, &object, "/status", &patch, clock),
                Deed::Relax(object, patch) => self.patch_backend_object(key, &object, "", &patch, clock),
                Deed::Delete(object) => self.send(key, Act::Delete(object.uid.clone()), clock, |engine| {
                    Some(Request::delete(engine.object_path(&object)?, &object.uid, None))
                }),
                Deed::TakeBack(pod) => self.take_back(key, &pod, clock),
            }
        }
    }

    fn patch_backend_object(&mut self, key: &Key, object: &Object, subresource: &str, patch: &Value, clock: &Clock) {
        let version = patch["metadata"]["resourceVersion"].as_str().unwrap_or_default().into();
        self.send(key, Act::Report(object.uid.clone(), version), clock, |engine| {
            Some(Request::merge_patch(&(engine.object_path(object)? + subresource), patch))
        });
    }

    pub(super) fn handed(&mut self, key: &Key, reply: Reply) {
        let refusal = match reply {
            Reply::Refused { code, message } if code != 409 => Some(message),
            _ => None,
        };
        self.entries.entry(key.clone()).and_modify(|entry| entry.backend_refusal = refusal);
    }

    /// Once an object has been seen, another of its name may follow at once.
    pub(super) fn backend_object_seen(&mut self, object: &Object) {
        if let Some(member) = object.as_item().filter(|_| backend::is_own_object(object)) {
            let key = Key { namespace: object.namespace.clone(), uid: member.wrapper.clone() };
            self.writer.pardon(&Purpose { key, act: Act::Hand(object.name.clone()) });
        }
    }
}

fn is_passing(why: &Why) -> bool {
    matches!(why.reason, Reason::InputMissing | Reason::KindUnavailable)
}

impl Plan {
    /// What the back end adds to the verdict of everything else.
    pub(super) fn verdict(&self, state: State, other: Verdict, in_line: bool) -> Verdict {
        let reason = if self.is_replacing { Reason::OldObjectsRemain } else { Reason::BackendWaiting };
        let waits = |words: &String| Verdict::Wait(Why::new(reason, words));
        match (&self.revoked, &self.waits, &self.pods_wait) {
            _ if !in_line || matches!(other, Verdict::Evict(_)) => other,
            (Some(why), ..) => Verdict::Evict(why.clone()),
            (_, Some(words), _) => waits(words),
            (.., Some(words)) if state.is_active() && other == Verdict::Nothing => waits(words),
            _ => other,
        }
    }

    /// The dispatcher does not get to see the pods that must stay gated.
    pub(super) fn hide_held(&self, claim: &mut Claim) {
        let groups = claim.gang.stages.iter_mut().flat_map(|stage| &mut stage.groups);
        groups.for_each(|slots| slots.pods.retain(|pod| !self.held.contains(&pod.uid)));
    }
}
