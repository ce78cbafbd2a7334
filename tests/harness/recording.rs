//! Every change to some objects, in order, for what must hold at all moments and not only at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use tokio::task::JoinHandle;

use super::*;

#[derive(Clone, Debug)]
pub struct Change {
    pub object: Value,
    pub deleted: bool,
}

pub struct Recording {
    lab: &'static Lab,
    query: String,
    changes: Arc<Mutex<Vec<Change>>>,
    watch: JoinHandle<()>,
}

impl Recording {
    /// `query` lists the objects, and ends in `?` or `&`. It records from now, or from just after `created` was.
    pub(super) fn start(lab: &'static Lab, query: String, created: Option<&Value>) -> Self {
        let (first, revision) = match created {
            Some(object) => (vec![object.clone()], object.revision()),
            None => {
                let list = lab.cluster.api.must("GET", &query, &Value::Null);
                (list.list("items").to_vec(), list.revision())
            }
        };
        let first = first.into_iter().map(|object| Change {
            object,
            deleted: false,
        });
        let changes = Arc::new(Mutex::new(Vec::from_iter(first)));
        let sink = changes.clone();
        let watch = lab.cluster.api.watch(
            &format!("{query}watch=true&resourceVersion={revision}"),
            move |mut event| {
                assert_ne!(event["type"], "ERROR", "{event}");
                sink.lock().unwrap().push(Change {
                    deleted: event["type"] == "DELETED",
                    object: event["object"].take(),
                });
            },
        );
        Self {
            lab,
            query,
            changes,
            watch,
        }
    }

    /// How many changes have arrived so far.
    pub fn count(&self) -> usize {
        self.changes.lock().unwrap().len()
    }

    /// All changes up to now. It waits for the watch to catch up with the API server.
    #[track_caller]
    pub fn changes(&self) -> Vec<Change> {
        let list = self.lab.cluster.api.must("GET", &self.query, &Value::Null);
        let current: BTreeSet<_> = list
            .list("items")
            .iter()
            .map(|object| object.revision())
            .collect();
        self.lab.wait("a watch to catch up", || {
            assert!(
                !self.watch.is_finished(),
                "the watch of {} has ended",
                self.query
            );
            let changes = self.changes.lock().unwrap().clone();
            let until_list = changes
                .iter()
                .filter(|change| change.object.revision() <= list.revision());
            let last: BTreeMap<_, _> = until_list
                .map(|change| (change.object.uid(), change))
                .collect();
            let seen: BTreeSet<_> = last
                .values()
                .filter(|c| !c.deleted)
                .map(|c| c.object.revision())
                .collect();
            if seen == current {
                Ok(changes)
            } else {
                Err(format!("revisions {seen:?}, not {current:?}"))
            }
        })
    }

    /// Each object as it was first seen, in order of creation. A name that was used twice is there twice.
    #[track_caller]
    pub fn created(&self) -> Vec<Value> {
        let mut uids = BTreeSet::new();
        let objects = self.changes().into_iter().map(|change| change.object);
        objects
            .filter(|object| uids.insert(object.uid().to_owned()))
            .collect()
    }

    #[track_caller]
    pub fn created_names(&self) -> Vec<String> {
        self.created()
            .iter()
            .map(|object| object.name().to_owned())
            .collect()
    }

    /// The largest value that `measure` has had, over the objects that existed at one moment.
    #[track_caller]
    pub fn peak(&self, measure: impl Fn(&[&Value]) -> usize) -> usize {
        let (changes, mut existing) = (self.changes(), BTreeMap::new());
        let moments = changes.iter().map(|Change { object, deleted }| {
            if *deleted {
                existing.remove(object.uid());
            } else {
                existing.insert(object.uid(), object);
            }
            measure(&Vec::from_iter(existing.values().copied()))
        });
        moments.max().unwrap_or_default()
    }

    /// For a recording of pods: the most that were live at once.
    #[track_caller]
    pub fn most_live(&self) -> usize {
        self.peak(|pods| pods.iter().filter(|pod| is_live(pod)).count())
    }

    /// For a recording of pods: the most that were live and past the gate at once, stopping or not.
    #[track_caller]
    pub fn most_started(&self) -> usize {
        self.peak(|pods| {
            pods.iter()
                .filter(|pod| is_live(pod) && !is_gated(pod))
                .count()
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.watch.abort();
    }
}
