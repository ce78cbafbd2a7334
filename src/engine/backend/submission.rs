//! A gang as it is submitted to a back end.

use muster_api::{BackendStatus, PODS, Resources, labels, names};
use muster_dispatch::{Gang, TaskGroupBooking};
use muster_workload::item::{Group, Item, Owner, ValidatedItems};
use muster_workload::view::Object;
use serde_json::{Value, json};

/// The item label of a back end's objects. No item can have this name.
const OWN_ITEM: &str = "muster.backend";

/// Whether Muster made an object for a back end.
pub fn is_own_object(object: &Object) -> bool {
    object
        .as_item()
        .is_some_and(|member| member.item == OWN_ITEM)
}

pub struct Submission<'a> {
    pub owner: &'a Owner,
    /// The attempt that is under way, or else the next one.
    pub attempt: u32,
    pub backend: &'a BackendStatus,
    pub priority: i32,
    pub priority_class: Option<&'a str>,
    pub validated: &'a ValidatedItems,
    /// The whole gang, as at admission.
    pub gang: &'a Gang,
}

/// One task group of a submission.
#[derive(Clone, Copy)]
pub struct SubmittedGroup<'a> {
    pub item: &'a Item,
    pub group: &'a Group,
    pub booking: &'a TaskGroupBooking,
}

impl SubmittedGroup<'_> {
    /// A DNS label that no other group of the gang has.
    pub fn name(&self) -> String {
        match &*self.booking.name {
            name if !name.contains('/') => name.to_owned(),
            name => names::shortened(&format!(
                "{}-{}",
                name.replace('/', "-"),
                names::digest(name, 4)
            )),
        }
    }

    pub fn request(&self) -> Resources {
        self.booking.request().without(PODS)
    }

    pub fn is_first(&self) -> bool {
        self.item.after.is_empty()
    }

    /// The pods that exist before any of the gang runs, and that the back end will know as the gang's.
    pub fn at_once(&self) -> u32 {
        let is_seen = self.is_first() && self.item.made_by.is_none() && self.group.is_rendered;
        if is_seen {
            self.group.at_once.min(self.booking.count)
        } else {
            0
        }
    }
}

impl Submission<'_> {
    pub fn groups(&self) -> impl Iterator<Item = SubmittedGroup<'_>> + Clone {
        let items = self.validated.items.iter().zip(&self.gang.items);
        items.flat_map(|(item, gang_item)| {
            item.groups
                .iter()
                .zip(&gang_item.groups)
                .map(move |(group, booking)| SubmittedGroup {
                    item,
                    group,
                    booking,
                })
        })
    }

    /// Counts only the pods that exist at once. A gang scheduler that waited for later ones would wait for ever.
    pub fn min_member(&self) -> u32 {
        self.groups()
            .map(|submitted| submitted.at_once())
            .sum::<u32>()
            .max(1)
    }

    /// The name of an object that stands for `what`, among this wrapper's.
    pub fn name_for(&self, what: &str) -> String {
        let start: String = self.owner.name.chars().take(52).collect();
        let digest = names::digest(&format!("{}/{what}", self.owner.uid), 10);
        format!("{}-{digest}", start.trim_end_matches(['-', '.']))
    }

    /// Gives an object its name, its owner, and the labels by which Muster watches it.
    pub fn identify(&self, mut object: Value, name: &str) -> Value {
        let mut labels = self.owner.labels(self.attempt, OWN_ITEM);
        labels.remove(labels::ATTEMPT);
        muster_workload::item::add_to_map(&mut object, &["metadata", "labels"], &labels);
        object["metadata"]["name"] = name.into();
        object["metadata"]["ownerReferences"] = json!([self.owner.reference()]);
        object
    }
}
