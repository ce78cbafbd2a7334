//! Resource-hours for a period, from the cluster's UsageRecords.

mod formats;
#[cfg(test)]
mod tests;
mod trace;

use std::collections::BTreeMap;

use muster_api::Time;
use muster_api::usage::{Account, DAY, Totals, UsageSpec, Used};
use muster_workload::view::Raw;
use serde::Deserialize;

pub use self::formats::hours_text;
pub use self::trace::trace;
use super::queues::is_within;
use super::text::is_bytes;

const GIB: f64 = (1u64 << 30) as f64;

/// The `spec` of a UsageRecord.
pub fn read(object: &Raw) -> Result<UsageSpec, muster_api::ReadError> {
    #[derive(Deserialize)]
    struct Record {
        #[serde(default)]
        spec: UsageSpec,
    }
    Ok(object.read::<Record>()?.spec)
}

/// All totals of a joined record, with what running work has used since it was saved.
pub fn totals_until(history: &UsageSpec, now: Time) -> Totals {
    let mut totals = history.held_until(now);
    totals.add(&history.totals);
    totals
}

/// Which usage is reported.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The starts of the first and the last day.
    pub first_day: Time,
    pub last_day: Time,
    /// With the queues below it.
    pub queue: Option<String>,
    pub user: Option<String>,
}

impl Scope {
    fn has(&self, time: Time, account: &Account) -> bool {
        (self.first_day..self.last_day + DAY).contains(&time)
            && (self.queue.as_ref()).is_none_or(|name| is_within(&account.queue, name))
            && (self.user.as_ref()).is_none_or(|user| account.user == *user)
    }
}

/// What usage can be summed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Dimension {
    Day,
    Queue,
    User,
    Flavor,
}

/// Such as `2030-01-31`.
pub fn date(day: Time) -> String {
    day.timestamp().strftime("%F").to_string()
}

impl Dimension {
    pub fn name(self) -> &'static str {
        self.into()
    }

    fn of(self, day: Time, account: &Account) -> String {
        match self {
            Self::Day => date(day),
            Self::Queue => account.queue.to_string(),
            Self::User => account.user.to_string(),
            Self::Flavor => account.flavor.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// One for each dimension.
    pub keys: Vec<String>,
    pub resource: String,
    /// In units of the resource, or of `unit` if it has one.
    pub hours: f64,
    pub lost: f64,
}

/// What the hours of a resource are counted in, if not in its own units.
pub fn unit(resource: &str) -> &'static str {
    if is_bytes(resource) { "GiB" } else { "" }
}

pub struct Report {
    pub scope: Scope,
    pub by: Vec<Dimension>,
    /// In the order of their keys.
    pub rows: Vec<Row>,
}

impl Report {
    pub fn new(totals: &Totals, scope: Scope, by: &[Dimension]) -> Self {
        let mut sums = BTreeMap::<Vec<String>, Used>::new();
        for ((day, account), used) in &totals.0 {
            if scope.has(*day, account) {
                let keys = by.iter().map(|one| one.of(*day, account));
                sums.entry(keys.collect()).or_default().add(used);
            }
        }
        let rows = sums.iter().flat_map(|(keys, used)| {
            used.hours.iter().map(|(resource, hours)| {
                let size = if is_bytes(resource) { GIB } else { 1.0 };
                // Sums of floats carry noise far below a millionth of an hour.
                let rounded = |hours: f64| (hours / size * 1e6).round().max(0.0) / 1e6;
                Row {
                    keys: keys.clone(),
                    resource: resource.into(),
                    hours: rounded(hours),
                    lost: rounded(used.lost.get(resource).min(hours)),
                }
            })
        });
        Self {
            rows: rows.filter(|row| row.hours > 0.0).collect(),
            scope,
            by: by.into(),
        }
    }
}
