//! What is looked at to decide on one piece of plain work, and what comes of it.

use muster_api::{Existing, GroupKind, ItemSpec, State, Why, WrapperStatus};
use muster_workload::lifecycle::Clock;
use muster_workload::plain::{Settings, WantedWrapper};
use muster_workload::view::{Key, Meta, Pod, Raw};

use crate::cache::{Cache, gang_name};

/// What the other reconcilers know.
pub trait Others {
    /// A Wrapper's object and its stored record.
    fn wrapper(&self, key: &Key) -> Option<(&Raw, &WrapperStatus)>;

    /// Whether a pod belongs to a wrapper's selector or to an inherited object, although it has no wrapper's labels.
    fn claims(&self, pod: &Pod) -> bool;
}

/// What a Wrapper may do with the work that it stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    Ready,
    /// It holds the work back, but may not be admitted.
    Waits(Why),
    /// It must leave the work alone.
    Refused(Why),
    /// It has ended, and another gang has taken its name.
    Replaced,
}

pub struct LiveWrapper<'a> {
    pub raw: &'a Raw,
    /// Its large fields are empty while the wrapper is compacted.
    pub record: &'a WrapperStatus,
    pub item: ItemSpec,
    pub work: Existing,
}

pub struct Survey<'a> {
    pub key: &'a Key,
    pub settings: &'a Settings,
    pub cache: &'a Cache,
    pub others: &'a dyn Others,
    pub live: Option<&'a LiveWrapper<'a>>,
    pub has_wrapper: &'a dyn Fn(&Key) -> bool,
    /// The work was there when this replica began to lead.
    pub is_first_look: bool,
    pub clock: &'a Clock,
}

pub struct Finding {
    /// `None` if no Wrapper is to be created, or the present one is to stay as it is.
    pub wanted: Option<WantedWrapper>,
    pub check: Check,
    /// False if the Wrapper is to be deleted.
    pub is_needed: bool,
}

impl Finding {
    pub fn unchanged(check: Check, is_needed: bool) -> Self {
        Self {
            wanted: None,
            check,
            is_needed,
        }
    }
}

impl Survey<'_> {
    pub fn is_pods(&self) -> bool {
        let candidate = self.cache.plain().candidate(self.key);
        gang_name(self.key).is_some()
            || match self.live {
                Some(live) => live.work.is_pods(),
                None => candidate.is_some_and(|found| found.object.kind == GroupKind::POD),
            }
    }

    /// Whether Muster queues any plain work in the namespace.
    pub fn may_queue(&self) -> bool {
        let namespace = &self.key.namespace;
        self.cache.is_in_scope(namespace) && !self.settings.is_exempt(namespace)
    }

    pub fn is_enforced(&self) -> bool {
        let namespace = self.cache.namespace(&self.key.namespace);
        namespace.is_some_and(Settings::is_enforced)
    }

    /// Whether an object at the top of a chain of owners is queued. Once it has a Wrapper, its labels no longer matter.
    pub fn is_queued(&self, object: &Meta) -> bool {
        (self.has_wrapper)(&object.key())
            || (self.may_queue() && (self.settings.is_labelled(object) || self.is_enforced()))
    }

    pub fn has_begun(&self) -> bool {
        self.live.is_some_and(|live| live.record.state.has_begun())
    }

    /// Whether work that is running may go on without waiting. `otherwise` decides for work that has no Wrapper yet.
    pub fn may_adopt(&self, otherwise: bool) -> bool {
        self.live.map_or(otherwise, |live| {
            live.work.was_running && (live.record.attempt, live.record.state) == (0, State::Pending)
        })
    }

    /// The reference to the work. That of a Wrapper never changes.
    pub fn work(&self, new: impl FnOnce() -> Existing) -> Existing {
        self.live.map_or_else(new, |live| live.work.clone())
    }
}
