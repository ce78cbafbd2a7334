//! The entries of all wrappers.
//!
//! Most wrappers only wait, or have finished. Between their steps they are *compacted*: all that can be worked out
//! again from their object is dropped, which is most of their memory.

use std::collections::{BTreeMap, VecDeque};

use muster_api::State;
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::entry::Entry;
use crate::cache::{Index, in_namespace};
use crate::settings::Settings;

/// How many entries may stay expanded within a run, so that a wrapper which is admitted in the run that it arrives in
/// is translated only once.
const MAX_EXPANDED: usize = 256;

pub struct Store {
    entries: BTreeMap<Key, Box<Entry>>,
    /// The wrappers whose stored state is Starting. Only these can be affected by a ResourceQuota event.
    starting: BTreeMap<Key, ()>,
    /// The entries that may be expanded, oldest first.
    expanded: VecDeque<Key>,
    /// The kinds of item that are wrappers themselves.
    nestable_kinds: Vec<&'static str>,
}

impl Store {
    pub fn new(settings: &Settings) -> Self {
        let nestable = settings
            .dialects
            .iter()
            .filter(|dialect| dialect.can_be_item());
        Self {
            entries: BTreeMap::new(),
            starting: BTreeMap::new(),
            expanded: VecDeque::new(),
            nestable_kinds: nestable.map(|dialect| dialect.names().kind).collect(),
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key).map(|entry| &**entry)
    }

    /// The stored state must not be changed through this or `edit`, but by `remove` and `insert`.
    pub fn get_mut(&mut self, key: &Key) -> Option<&mut Entry> {
        self.entries.get_mut(key).map(|entry| &mut **entry)
    }

    /// Lends an entry together with all the others.
    pub fn edit<T>(&mut self, key: &Key, edit: impl FnOnce(&mut Entry, &Self) -> T) -> Option<T> {
        let (key, mut entry) = self.entries.remove_entry(key)?;
        let result = edit(&mut entry, self);
        self.entries.insert(key, entry);
        Some(result)
    }

    pub fn insert(&mut self, key: &Key, entry: Box<Entry>) {
        if entry.stored.state == State::Starting {
            self.starting.insert(key.clone(), ());
        }
        self.entries.insert(key.clone(), entry);
    }

    pub fn remove(&mut self, key: &Key) -> Option<Box<Entry>> {
        self.starting.remove(key);
        self.entries.remove(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Entry)> {
        self.entries.iter().map(|(key, entry)| (key, &**entry))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Key, &mut Entry)> {
        self.entries
            .iter_mut()
            .map(|(key, entry)| (key, &mut **entry))
    }

    pub fn keys_in<'a>(&'a self, namespace: &'a SmolStr) -> impl Iterator<Item = &'a Key> {
        in_namespace(&self.entries, namespace).map(|(key, _)| key)
    }

    pub fn starting_in<'a>(&'a self, namespace: &'a SmolStr) -> impl Iterator<Item = &'a Key> {
        in_namespace(&self.starting, namespace).map(|(key, _)| key)
    }

    pub fn note_expanded(&mut self, key: &Key, index: &Index) {
        self.expanded.push_back(key.clone());
        self.compact_down_to(MAX_EXPANDED, index);
    }

    pub fn compact_down_to(&mut self, count: usize, index: &Index) {
        while self.expanded.len() > count
            && let Some(key) = self.expanded.pop_front()
        {
            if let Some(entry) = self.entries.get_mut(&key)
                && entry.is_idle()
                && !index.pods_of(&key).any(|pod| pod.is_live())
            {
                // An inner wrapper's step reads the items of the outer one's record.
                let keeps_record = entry
                    .stored
                    .items
                    .iter()
                    .any(|item| self.nestable_kinds.contains(&&*item.kind));
                entry.compact(keeps_record);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::leader;
    use muster_api::WrapperSpec;
    use serde_json::{Value, json};

    #[test]
    fn a_wrapper_that_was_compacted_before_it_had_a_status_is_admitted_with_its_items() {
        let spec = "{items: [{name: room, taskGroups: [{name: main, minMember: 0, minResource: {cpu: 1}}]}]}";
        let wrapper = |n| {
            format!("{{metadata: {{namespace: a, name: w{n:04}, uid: w{n:04}}}, spec: {spec}}}")
        };
        let (_, sent) = leader(
            &WrapperSpec::NAMES,
            &Vec::from_iter((0..2 * MAX_EXPANDED).map(wrapper)),
        );
        let written: Vec<Value> = sent
            .iter()
            .map(|(_, request)| serde_json::from_str(&request.body).unwrap())
            .collect();
        assert_eq!(written[0]["metadata"]["name"], "w0000");
        for status in written.iter().map(|object| &object["status"]) {
            assert_eq!(
                (&status["state"], &status["items"][0]["name"]),
                (&json!("Starting"), &json!("room"))
            );
        }
    }
}
