//! A wrapper of any dialect, as a user reads it from the cluster.

use std::sync::Arc;

use muster_api::crd::Names;
use muster_api::{ItemStatus, State, WrapperStatus, labels};
use muster_dialects::Dialect;
use muster_engine::Collection;
use muster_workload::view::{Membership, Raw};

#[derive(Clone)]
pub struct Work {
    pub dialect: Arc<dyn Dialect>,
    pub object: Raw,
    /// `None` until Muster has written to it, and for what another operator has run.
    pub record: Option<WrapperStatus>,
}

impl Work {
    pub fn new(dialect: &Arc<dyn Dialect>, object: Raw) -> Self {
        Self {
            dialect: dialect.clone(),
            record: dialect.record(&object).ok().flatten(),
            object,
        }
    }

    #[cfg(test)]
    pub fn example(kind: &str, yaml: &str) -> Self {
        let object: Raw =
            serde_json::from_str(&muster_api::testing::yaml::<serde_json::Value>(yaml).to_string())
                .unwrap();
        let all = muster_dialects::known();
        all.iter()
            .map(|dialect| Self::new(dialect, object.clone()))
            .find(|work| work.is_called(kind))
            .unwrap()
    }

    pub fn names(&self) -> &'static Names {
        self.dialect.names()
    }

    pub fn path(&self) -> String {
        Collection::of(self.names())
            .object_path(&self.object.meta.namespace, &self.object.meta.name)
    }

    pub fn items(&self) -> &[ItemStatus] {
        self.record.as_ref().map_or(&[], |record| &record.items)
    }

    /// Selects its pods by label. An item that is a wrapper gives its pods its own UID.
    pub fn pod_selector(&self) -> String {
        let uids = self
            .inner_uids()
            .fold(self.object.meta.uid.to_string(), |uids, uid| {
                format!("{uids},{uid}")
            });
        format!("{} in ({uids})", labels::WRAPPER_UID)
    }

    pub fn item_of(&self, pod: &Membership) -> Option<&ItemStatus> {
        let is_own = pod.wrapper == self.object.meta.uid;
        self.items().iter().find(|item| {
            if is_own {
                pod.item == item.name
            } else {
                pod.wrapper == item.uid
            }
        })
    }

    /// `Ok` if the work has reached or passed `goal`, its final state if it ended otherwise, and `None` while it may
    /// still get there.
    pub fn reached(&self, goal: State) -> Option<Result<(), State>> {
        const WAY: [State; 4] = [
            State::Starting,
            State::Running,
            State::RunningHoldCompletion,
            State::Completed,
        ];
        let is_stale =
            |record: &WrapperStatus| record.observed_generation < self.object.meta.generation;
        if self.dialect.reruns_when_edited() && self.record.as_ref().is_some_and(is_stale) {
            return None;
        }
        let state = self.summary().state;
        let is_past = WAY
            .iter()
            .skip_while(|step| **step != goal)
            .any(|step| *step == state);
        if state == goal || is_past {
            Some(Ok(()))
        } else {
            state.is_final().then_some(Err(state))
        }
    }

    /// As `kubectl get -o name` writes it.
    pub fn reference(&self) -> String {
        format!(
            "{}.{}/{}",
            self.names().kind.to_lowercase(),
            self.names().group,
            self.object.meta.name
        )
    }

    pub fn is_called(&self, kind: &str) -> bool {
        is_called(self.names(), kind)
    }

    /// The UIDs of its items that are wrappers.
    pub fn inner_uids(&self) -> impl Iterator<Item = &str> {
        let dialects = muster_dialects::known();
        let is_wrapper = move |item: &&ItemStatus| {
            dialects
                .iter()
                .any(|dialect| dialect.names().kind == item.kind)
        };
        self.items()
            .iter()
            .filter(|item| !item.uid.is_empty())
            .filter(is_wrapper)
            .map(|item| item.uid.as_str())
    }
}

/// Whether a word is this kind, singular or plural, in any case, and with its group or without.
pub fn is_called(names: &Names, kind: &str) -> bool {
    let (word, group) = kind.split_once('.').unwrap_or((kind, names.group));
    group == names.group
        && [names.kind, names.plural]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(word))
}
