//! Has an edit checked before it ends a run.

use muster_api::names;
use muster_workload::item::{Owner, Renderer};
use muster_workload::lifecycle::Clock;
use muster_workload::view::Key;

use super::Engine;
use super::edit_check::EditCheck;
use super::entry::Entry;
use super::meaning::Meaning;
use super::protocol::{Act, Collection, Request};

impl Engine {
    pub(super) fn new_edit_check(&self, owner: &Owner, queue: &str, meaning: &Meaning) -> EditCheck {
        let (terms, items) = (self.dispatcher.queues.terms(queue), &meaning.validated.items);
        let renderer = Renderer {
            owner,
            attempt: 1,
            queue,
            additional_queues: &[],
            node_selector: &terms.node_selector,
            tolerations: &terms.tolerations,
            backend_additions: &Default::default(),
            items,
        };
        EditCheck::new(&meaning.revision, &renderer)
    }

    pub(super) fn continue_edit_check(&mut self, key: &Key, check: &EditCheck, clock: &Clock) {
        if let Some(pod) = check.next_pod() {
            let path = Collection::all("v1", "pods").path(&key.namespace);
            self.send(key, check.act(), clock, |_| Some(Request::create(&path, pod, true)));
        }
    }

    pub(super) fn check_edit(&mut self, key: &Key, entry: &mut Entry, clock: &Clock) {
        let meaning = entry.meaning.clone();
        let is_new = meaning.revision != entry.record.spec_hash;
        if !entry.dialect.reruns_when_edited() || !(is_new || meaning.invalid_edit.is_some()) {
            return;
        }
        let is_active = entry.record.state.is_active();
        // A ConfigMap may be applied a moment after the edit that names it.
        let absent = entry.absent_maps.iter().filter(|name| is_active && !entry.config_maps.contains_key(*name));
        for name in absent.filter(|name| names::is_plain_name(name)) {
            let path = Collection::all("v1", "configmaps").object_path(&key.namespace, name);
            self.send(key, Act::Input(name.as_str().into()), clock, |_| Some(Request::get(path)));
        }
        if is_active && is_new && meaning.fault.is_none() && !entry.has_unread_inputs() && entry.edit_check.is_none() {
            entry.edit_check = Some(Box::new(self.new_edit_check(&entry.owner, &entry.record.queue, &meaning)));
        }
        entry.edit_check.iter().for_each(|check| self.continue_edit_check(key, check, clock));
    }
}
