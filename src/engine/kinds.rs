//! Which of the allowed item kinds the cluster serves. A kind that is missing is looked for again when it is needed.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::{GroupKind, Span, Time};
use muster_workload::lifecycle::Clock;
use muster_workload::view::Key;
use smol_str::SmolStr;

use super::agenda::Agenda;
use super::protocol::{Collection, Served};

/// A CRD that is applied together with a wrapper takes a moment to be served.
pub const GRACE: Span = Span::seconds(2);
const BETWEEN_LOOKS: Span = Span::seconds(1);
const WHILE_MISSING: Span = Span::seconds(5);
const AFTER_FAILURE: Span = Span::seconds(10);

#[derive(Clone, Debug, PartialEq)]
pub enum Lack {
    /// It may come.
    ForNow(String),
    ForGood(String),
}

#[derive(Debug, Default)]
struct Kind {
    served: Option<Served>,
    /// The namespaces in which it has been listed. An empty one stands for all.
    synced: BTreeSet<SmolStr>,
    /// The last error of its discovery or watch.
    trouble: Option<String>,
    looked: Time,
    looking: bool,
    waiters: BTreeSet<Key>,
}

#[derive(Debug, Default)]
pub struct Kinds {
    known: BTreeMap<GroupKind, Kind>,
    wanted: Vec<GroupKind>,
    /// Kinds whose discovery failed. No wrapper may need one, while its orphans still have Muster's finalizer.
    pub retries: Agenda<GroupKind>,
}

impl Kinds {
    pub fn look_for(&mut self, kind: &GroupKind) {
        if !std::mem::replace(&mut self.known.entry(kind.clone()).or_default().looking, true) {
            self.wanted.push(kind.clone());
        }
    }

    pub fn take_wanted(&mut self, now: Time) -> impl Iterator<Item = GroupKind> {
        while let Some(kind) = self.retries.pop_due(now) {
            self.look_for(&kind);
        }
        self.wanted.drain(..)
    }

    /// Each of these three returns the wrappers that were waiting for news of the kind.
    pub fn discovered(&mut self, kind: &GroupKind, result: Result<Option<Served>, String>, now: Time) -> BTreeSet<Key> {
        let (served, trouble) = (result.clone().unwrap_or_default(), result.err());
        if trouble.is_some() {
            self.retries.add(kind, now + AFTER_FAILURE)
        } else {
            self.retries.remove(kind)
        }
        self.known
            .insert(kind.clone(), Kind { served, trouble, looked: now, ..Kind::default() })
            .unwrap_or_default()
            .waiters
    }

    pub fn watched(&mut self, kind: &GroupKind, namespace: &SmolStr, result: Result<(), String>) -> BTreeSet<Key> {
        let known = self.known.entry(kind.clone()).or_default();
        known.synced.extend(result.is_ok().then(|| namespace.clone()));
        known.trouble = result.err();
        std::mem::take(&mut known.waiters)
    }

    pub fn forget(&mut self, kind: &GroupKind) -> BTreeSet<Key> {
        self.known.remove(kind).unwrap_or_default().waiters
    }

    pub fn plural(&self, kind: &GroupKind) -> Option<SmolStr> {
        Some(self.collection(kind)?.plural.into())
    }

    pub fn collection(&self, kind: &GroupKind) -> Option<Collection> {
        if *kind == GroupKind::POD {
            return Some(Collection::all("v1", "pods"));
        }
        let served = self.known.get(kind)?.served.as_ref()?;
        Some(Collection::all(&served.api_version, &served.plural))
    }

    /// As `need`, for a kind that is waited for however long it is missing.
    pub fn wait_for(&mut self, kind: &GroupKind, key: &Key, clock: &Clock) -> Result<(), String> {
        let known = self.known.entry(kind.clone()).or_default();
        if known.served.is_some() || known.trouble.is_some() {
            return self.need(kind, key, clock.now, clock).map_err(|(Lack::ForNow(why) | Lack::ForGood(why))| why);
        }
        known.waiters.insert(key.clone());
        if clock.passed(known.looked + WHILE_MISSING) {
            self.look_for(kind);
        }
        Err(format!("the CRD of {kind} is not installed"))
    }

    /// Whether objects of a kind can be created and seen, for a wrapper that has needed it since `asked`.
    pub fn need(&mut self, kind: &GroupKind, key: &Key, asked: Time, clock: &Clock) -> Result<(), Lack> {
        if *kind == GroupKind::POD {
            return Ok(());
        }
        let known = self.known.entry(kind.clone()).or_default();
        let is_current = known.looked >= asked + GRACE;
        match (&known.served, &known.trouble) {
            (Some(served), _) if !served.namespaced => {
                return Err(Lack::ForGood(format!(
                    "{kind} is cluster-scoped, and items are created only in a namespace"
                )));
            }
            (Some(_), _) if known.synced.contains("") || known.synced.contains(&key.namespace) => return Ok(()),
            (None, None) if is_current => {
                return Err(Lack::ForGood(format!("the server does not have the kind {kind}; is its CRD installed?")));
            }
            _ => {}
        }
        known.waiters.insert(key.clone());
        let lack = Lack::ForNow(match &known.trouble {
            Some(trouble) => format!("Muster cannot watch {kind}: {trouble}"),
            None => format!("Muster is looking up {kind}"),
        });
        if known.served.is_none() && clock.passed(known.looked + BETWEEN_LOOKS) {
            self.look_for(kind);
        }
        Err(lack)
    }
}
