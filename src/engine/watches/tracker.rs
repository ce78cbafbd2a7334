//! Remembers which objects each watch has shown, so that a deletion that happened while a watch was broken still
//! becomes an update.

use std::collections::{BTreeMap, HashMap};

use muster_workload::view::{Key, Raw, Uid};
use smol_str::SmolStr;

use super::update::ObjectUpdate;
use crate::protocol::{Event, WatchId};

#[derive(Debug, Default)]
struct Known {
    /// By namespace and name: the UID, and the number of the list that last showed the object.
    objects: BTreeMap<(SmolStr, SmolStr), (Uid, u32)>,
    list: u32,
    is_listed: bool,
    version: u64,
}

/// What one watch has shown.
#[derive(Debug, Default, PartialEq)]
pub struct Progress {
    /// Whether its last list has ended.
    pub is_listed: bool,
    pub objects: usize,
    /// The highest resourceVersion of any event.
    pub version: u64,
}

#[derive(Debug, Default)]
pub struct ObjectTracker(HashMap<WatchId, Known>);

fn vanished((namespace, name): (SmolStr, SmolStr), uid: Uid) -> ObjectUpdate {
    ObjectUpdate {
        key: Key { namespace, uid },
        name,
        new: None,
        last: None,
    }
}

impl ObjectTracker {
    pub fn updates(&mut self, id: &WatchId, event: Event) -> Vec<ObjectUpdate> {
        let known = self.0.entry(id.clone()).or_default();
        let place = |raw: &Raw| (raw.meta.namespace.clone(), raw.meta.name.clone());
        if let Event::Applied(raw) | Event::Deleted(raw) = &event {
            known.version = known.version.max(raw.meta.version());
        }
        match event {
            Event::Listing => {
                known.list += 1;
                known.is_listed = false;
                Vec::new()
            }
            Event::Listed => {
                known.is_listed = true;
                let unlisted = known
                    .objects
                    .extract_if(.., |_, (_, list)| *list != known.list);
                unlisted
                    .map(|(place, (uid, _))| vanished(place, uid))
                    .collect()
            }
            Event::Applied(raw) => {
                let before = known
                    .objects
                    .insert(place(&raw), (raw.meta.uid.clone(), known.list));
                let replaced = before
                    .filter(|(uid, _)| *uid != raw.meta.uid)
                    .map(|(uid, _)| vanished(place(&raw), uid));
                replaced
                    .into_iter()
                    .chain([ObjectUpdate::applied(raw)])
                    .collect()
            }
            Event::Deleted(raw) => {
                known.objects.remove(&place(&raw));
                vec![ObjectUpdate {
                    key: raw.meta.key(),
                    name: raw.meta.name.clone(),
                    new: None,
                    last: Some(raw),
                }]
            }
            Event::Failed { .. } => Vec::new(),
        }
    }

    pub fn progress(&self, id: &WatchId) -> Progress {
        let Some(known) = self.0.get(id) else {
            return Progress::default();
        };
        Progress {
            is_listed: known.is_listed,
            objects: known.objects.len(),
            version: known.version,
        }
    }

    /// Every object of a watch that has been stopped counts as deleted.
    pub fn forget(&mut self, id: &WatchId) -> Vec<ObjectUpdate> {
        let known = self.0.remove(id).unwrap_or_default();
        known
            .objects
            .into_iter()
            .map(|(place, (uid, _))| vanished(place, uid))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Source;
    use muster_workload::testing::raw;

    #[test]
    fn what_a_new_list_lacks_or_has_replaced_is_gone() {
        let (mut tracker, id) = (
            ObjectTracker::default(),
            WatchId {
                source: Source::Pods,
                namespace: "".into(),
            },
        );
        let applied = |name: &str, uid: &str| {
            Event::Applied(raw(&format!("metadata: {{name: {name}, uid: {uid}}}")))
        };
        let first = [
            Event::Listing,
            applied("kept", "k"),
            applied("lost", "l"),
            applied("new", "old"),
            Event::Listed,
        ];
        let second = [
            Event::Listing,
            applied("kept", "k"),
            applied("new", "young"),
            Event::Listed,
        ];
        let updates = first
            .into_iter()
            .chain(second)
            .flat_map(|event| tracker.updates(&id, event));
        let words = updates.map(|update| {
            format!(
                "{}{}",
                if update.new.is_some() { '+' } else { '-' },
                update.key.uid
            )
        });
        assert_eq!(
            Vec::from_iter(words).join(" "),
            "+k +l +old +k -old +young -l"
        );
    }

    #[test]
    fn a_deletion_moves_the_version_and_the_count_and_a_new_list_is_unfinished_until_it_ends() {
        let (mut tracker, id) = (
            ObjectTracker::default(),
            WatchId {
                source: Source::Pods,
                namespace: "".into(),
            },
        );
        let pod = |name: &str, version: u32| {
            raw(&format!(
                "metadata: {{name: {name}, resourceVersion: '{version}'}}"
            ))
        };
        let mut after = |event| {
            tracker.updates(&id, event);
            let Progress {
                is_listed,
                objects,
                version,
            } = tracker.progress(&id);
            (is_listed, objects, version)
        };
        assert_eq!(after(Event::Applied(pod("a", 7))), (false, 1, 7));
        assert_eq!(after(Event::Applied(pod("b", 5))), (false, 2, 7));
        assert_eq!(after(Event::Listed), (true, 2, 7));
        assert_eq!(after(Event::Deleted(pod("b", 9))), (true, 1, 9));
        assert_eq!(after(Event::Listing), (false, 1, 9));
    }
}
