//! The UsageRecord kind, in which the controller keeps what each account has used, and the latest runs.
//!
//! The record named `current` is replaced whole, and is true as of its time `at`. What outgrows it moves to *pages*,
//! which never change. A page counts only while `current` lists it, so no crash between two writes counts anything twice.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smol_str::{SmolStr, format_smolstr};

use crate::crd::{Column, Names};
use crate::{GROUP, PODS, ResourceList, Resources, Span, Time, VERSION, is_default};

pub const NAMES: Names = Names {
    group: GROUP,
    version: VERSION,
    kind: "UsageRecord",
    plural: "usagerecords",
    namespaced: false,
};
pub const CURRENT: &str = "current";
pub const DAY: Span = Span::seconds(86_400);
/// For how long totals are kept.
pub const KEPT_DAYS: i64 = 400;

/// A UsageRecord holds a part of the cluster's history: resource-hours for each day, and the latest runs. Only Muster
/// writes these objects. Read them with `muster usage`.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct UsageRecord {
    #[schemars(schema_with = "one_value")]
    spec: Value,
}

/// The API server then neither checks thousands of entries, nor tracks an owner for each.
fn one_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "description": "The history, in a form that is for Muster to read.",
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "x-kubernetes-map-type": "atomic",
    })
}

pub fn definition() -> Value {
    let mut definition = NAMES.definition::<UsageRecord>(&[Column::AGE]);
    let spec = &mut definition["spec"];
    // `kubectl get muster` lists work and queues.
    spec["names"]
        .as_object_mut()
        .and_then(|names| names.remove("categories"));
    spec["versions"][0]
        .as_object_mut()
        .and_then(|version| version.remove("subresources"));
    definition
}

/// The user that work counts for. All work of a namespace whose submitter was not recorded counts as one user's.
pub fn user_or_namespace(user: &str, namespace: &str) -> SmolStr {
    if user.is_empty() {
        format_smolstr!("namespace:{namespace}")
    } else {
        user.into()
    }
}

/// What usage is summed by.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub queue: SmolStr,
    pub user: SmolStr,
    #[serde(skip_serializing_if = "is_default")]
    pub flavor: SmolStr,
}

/// For each resource, its amount in whole units times the hours for which it was held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hours(pub BTreeMap<SmolStr, f64>);

impl Hours {
    pub fn of(amounts: &Resources, span: Span) -> Self {
        let mut hours = Self::default();
        hours.add_held(amounts, span.as_hours());
        hours
    }

    pub fn get(&self, resource: &str) -> f64 {
        self.0.get(resource).copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, hours)| (name.as_str(), *hours))
    }

    fn add_one(&mut self, resource: &str, hours: f64) {
        match self.0.get_mut(resource) {
            Some(sum) => *sum += hours,
            None if hours == 0.0 => {}
            None => _ = self.0.insert(resource.into(), hours),
        }
    }

    pub fn add_held(&mut self, amounts: &Resources, hours: f64) {
        for (resource, amount) in amounts.iter().filter(|(name, _)| *name != PODS) {
            self.add_one(resource, amount.units() * hours);
        }
    }

    pub fn add(&mut self, other: &Self, factor: f64) {
        other
            .iter()
            .for_each(|(resource, hours)| self.add_one(resource, hours * factor));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Used {
    pub hours: Hours,
    /// The part of `hours` whose work was lost to eviction.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: Hours,
}

impl Used {
    pub fn add(&mut self, other: &Self) {
        self.hours.add(&other.hours, 1.0);
        self.lost.add(&other.lost, 1.0);
    }
}

/// An interval cut at each midnight in UTC: the start of each day, and how much of the interval is in it. Days that are
/// no longer kept at its end are left out.
pub fn by_day(from: Time, until: Time) -> impl Iterator<Item = (Time, Span)> {
    let from = from.max(first_of_days(KEPT_DAYS, until));
    std::iter::successors(Some(from.whole_days()), |day| Some(*day + DAY))
        .take_while(move |day| from < until && *day < until)
        .map(move |day| (day, until.min(day + DAY) - from.max(day)))
}

/// The start of a period of so many days, of which today is the last.
pub fn first_of_days(days: i64, now: Time) -> Time {
    let earlier = Span::millis(DAY.as_millis().saturating_mul(days - 1));
    now.whole_days().before(earlier)
}

/// Usage by the start of its day, and by account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<DayTotal>", into = "Vec<DayTotal>")]
pub struct Totals(pub BTreeMap<(Time, Account), Used>);

#[derive(Serialize, Deserialize)]
struct DayTotal {
    day: Time,
    #[serde(flatten)]
    account: Account,
    #[serde(flatten)]
    used: Used,
}

impl From<Vec<DayTotal>> for Totals {
    fn from(list: Vec<DayTotal>) -> Self {
        let mut totals = Self::default();
        list.iter()
            .for_each(|one| totals.entry(one.day, &one.account).add(&one.used));
        totals
    }
}

impl From<Totals> for Vec<DayTotal> {
    fn from(totals: Totals) -> Self {
        let entries = totals.0.into_iter();
        entries
            .map(|((day, account), used)| DayTotal { day, account, used })
            .collect()
    }
}

impl Totals {
    pub fn entry(&mut self, day: Time, account: &Account) -> &mut Used {
        self.0.entry((day, account.clone())).or_default()
    }

    pub fn add(&mut self, other: &Self) {
        for ((day, account), used) in &other.0 {
            self.entry(*day, account).add(used);
        }
    }

    /// Counts amounts that were held for an interval, or with the factor -1 takes them out again.
    pub fn add_held(
        &mut self,
        account: &Account,
        amounts: &Resources,
        (from, until): (Time, Time),
        factor: f64,
    ) {
        for (day, span) in by_day(from, until) {
            let used = self.entry(day, account);
            used.hours.add_held(amounts, span.as_hours() * factor);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// The attempt completed, failed or reached its run timeout.
    #[default]
    Finished,
    Evicted,
    /// The attempt was ended in another way, such as by its deletion or the loss of a node.
    Interrupted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunGroup {
    pub pods: u32,
    /// What is booked for each pod.
    pub resources: ResourceList,
}

/// An attempt that is over.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub namespace: SmolStr,
    pub name: SmolStr,
    #[serde(flatten)]
    pub account: Account,
    #[serde(skip_serializing_if = "is_default")]
    pub image: SmolStr,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Span>,
    /// The gang's size, as in a wrapper's `status.request`.
    pub request: ResourceList,
    /// Empty if the gang is one pod, or has items that come after others.
    #[serde(skip_serializing_if = "is_default")]
    pub groups: Vec<RunGroup>,
    pub submitted: Time,
    pub admitted: Time,
    #[serde(skip_serializing_if = "is_default")]
    pub checkpointed: Option<Time>,
    pub ended: Time,
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Outcome,
}

impl Run {
    pub fn duration(&self) -> Span {
        self.ended - self.admitted
    }
}

/// What an account holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    #[serde(flatten)]
    pub account: Account,
    pub resources: ResourceList,
}

/// A page as `current` lists it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Page {
    pub name: SmolStr,
    /// The last day that it has totals for, if it has any.
    #[serde(skip_serializing_if = "is_default")]
    pub last_day: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub runs: usize,
}

/// A page has only `totals` or `runs`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UsageSpec {
    /// Up to this time, all usage is in the totals of this record and its pages.
    #[serde(skip_serializing_if = "is_default")]
    pub at: Time,
    /// What has been held since then. So the record needs no write for as long as that stays the same.
    #[serde(skip_serializing_if = "is_default")]
    pub holdings: Vec<Holding>,
    #[serde(skip_serializing_if = "is_default")]
    pub totals: Totals,
    /// Oldest first, here and in `pages`.
    #[serde(skip_serializing_if = "is_default")]
    pub runs: Vec<Run>,
    #[serde(skip_serializing_if = "is_default")]
    pub pages: Vec<Page>,
    /// By how much estimated waits are lengthened, as a factor.
    #[serde(skip_serializing_if = "is_default")]
    pub estimate_margin: Option<f64>,
}

impl UsageSpec {
    pub fn object(&self, name: &str) -> Value {
        json!({"apiVersion": NAMES.api_version(), "kind": NAMES.kind, "metadata": {"name": name}, "spec": self})
    }

    /// The record `current`, with the totals and runs of its pages added. `None` if there is no such record.
    pub fn joined(mut records: BTreeMap<SmolStr, Self>) -> Option<Self> {
        let mut all = records.remove(CURRENT)?;
        let latest = std::mem::take(&mut all.runs);
        for page in all.pages.iter().filter_map(|it| records.remove(&it.name)) {
            all.totals.add(&page.totals);
            all.runs.extend(page.runs);
        }
        all.runs.extend(latest);
        Some(all)
    }

    /// What the holdings have added between `at` and a later time.
    pub fn held_until(&self, until: Time) -> Totals {
        let mut totals = Totals::default();
        for Holding { account, resources } in &self.holdings {
            totals.add_held(account, &resources.into(), (self.at, until), 1.0);
        }
        totals
    }
}
