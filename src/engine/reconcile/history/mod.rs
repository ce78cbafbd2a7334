//! Keeps the history of usage and runs in UsageRecords: a new leader reads them once, and then saves its changes.
//!
//! One request is under way at a time. A save writes its new pages, then `current`, and then deletes the pages that
//! `current` no longer lists. Dispatch waits for none of it.

mod record;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use muster_api::usage::{Account, CURRENT, Holding, NAMES, Run, UsageSpec, Used};
use muster_api::{Resources, Span, Time};
use muster_dispatch::Dispatcher;
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Key, Meta};
use serde::Deserialize;
use smol_str::SmolStr;
use tracing::error;

use self::record::{KEPT_RUNS, add_runs, identity, turn_pages};
use crate::protocol::{Action, Collection, Purpose, Reply, Request};
use crate::writes::Writes;

/// The time from a change until it is saved.
const SAVE_DELAY: Span = Span::seconds(5);
const REREAD_DELAY: Span = Span::seconds(60);
const RECORDS_PER_LIST: &str = "20";
/// Beyond this many accounts, the counters begin again.
const MAX_COUNTED_ACCOUNTS: usize = 10_000;

type Records = BTreeMap<SmolStr, UsageSpec>;

enum Phase {
    /// With the token that continues the list.
    Listing(Records, String),
    Listed(Records),
    Saving,
}

/// With `None`, the record is deleted.
type Write = (SmolStr, Option<UsageSpec>);

pub struct History {
    phase: Phase,
    has_list_failed: bool,
    current: UsageSpec,
    /// The runs that have ended since the last save began.
    runs: Vec<Run>,
    writes: VecDeque<Write>,
    /// The `Meter::version` that the last save had.
    saved_version: u64,
    /// When the next list or save may begin, and when a request may be tried again.
    due: Option<Time>,
    retry_at: Option<Time>,
    /// What this leader has saved, for the metrics.
    counted: BTreeMap<Account, Used>,
}

#[derive(Deserialize)]
struct List {
    metadata: ListMeta,
    items: Vec<Listed>,
}

#[derive(Deserialize)]
struct ListMeta {
    #[serde(default)]
    r#continue: String,
}

#[derive(Deserialize)]
struct Listed {
    metadata: Meta,
    #[serde(default)]
    spec: UsageSpec,
}

fn by_queue(holdings: &[Holding]) -> BTreeMap<(&SmolStr, &SmolStr), Resources> {
    let mut sums = BTreeMap::<_, Resources>::new();
    for Holding { account, resources } in holdings {
        sums.entry((&account.queue, &account.flavor))
            .or_default()
            .add(&resources.into());
    }
    sums
}

fn action((name, spec): &Write) -> Action {
    match spec {
        Some(_) => Action::SaveUsage(name.clone()),
        None => Action::DeleteUsage(name.clone()),
    }
}

fn request((name, spec): &Write) -> Request {
    let path = Collection::of(&NAMES).object_path("", name);
    match spec {
        Some(spec) => Request::apply(&path, &spec.object(name)),
        None => Request::delete_by_name(path),
    }
}

impl Default for History {
    fn default() -> Self {
        Self {
            phase: Phase::Listing(Records::new(), String::new()),
            has_list_failed: false,
            current: UsageSpec::default(),
            runs: Vec::new(),
            writes: VecDeque::new(),
            saved_version: 0,
            due: None,
            retry_at: None,
            counted: BTreeMap::new(),
        }
    }
}

impl History {
    pub fn record(&mut self, key: &Key, run: Run, dispatcher: &mut Dispatcher) {
        dispatcher.record_run(key, &run);
        if self.runs.len() == 2 * KEPT_RUNS {
            self.runs.drain(..KEPT_RUNS);
        }
        self.runs.push(run);
    }

    /// Whether predictions and budgets still lack a history that is about to come.
    pub fn is_awaited(&self) -> bool {
        !matches!(self.phase, Phase::Saving) && !self.has_list_failed
    }

    pub fn next_run(&self) -> Option<Time> {
        self.retry_at
            .or(self.due.filter(|_| self.writes.is_empty()))
    }

    /// What each account has used since this replica began to lead.
    pub fn counted(&self, dispatcher: &Dispatcher, now: Time) -> BTreeMap<Account, Used> {
        let mut all = dispatcher.meter().untaken(now);
        for (account, used) in &self.counted {
            all.entry(account.clone()).or_default().add(used);
        }
        all
    }

    pub fn replied(
        &mut self,
        action: &Action,
        reply: &Reply,
        dispatcher: &mut Dispatcher,
        now: Time,
    ) {
        let Phase::Listing(records, token) = &mut self.phase else {
            let is_gone = action.is_deletion() && reply.is_not_found();
            if reply.error().is_none() || is_gone {
                self.writes.pop_front();
            }
            return;
        };
        let list = match reply {
            Reply::Done { body, .. } => {
                serde_json::from_str::<List>(body).map_err(|cause| cause.to_string())
            }
            _ => Err(reply
                .error()
                .map(|cause| cause.to_string())
                .unwrap_or_default()),
        };
        match list {
            Ok(list) => {
                records.extend(
                    list.items
                        .into_iter()
                        .map(|one| (one.metadata.name, one.spec)),
                );
                *token = list.metadata.r#continue;
                if token.is_empty() {
                    self.phase = Phase::Listed(std::mem::take(records));
                }
            }
            Err(cause) => {
                self.phase = Phase::Listing(Records::new(), String::new());
                // A lost answer is soon tried again, and says nothing of the records.
                if reply.objection().is_none() && !reply.is_not_found() && reply.error().is_some() {
                    return;
                }
                self.due = Some(now + REREAD_DELAY);
                if !std::mem::replace(&mut self.has_list_failed, true) {
                    error!(
                        "cannot read the {}, so no usage is saved for now: {cause}",
                        NAMES.definition_name()
                    );
                    dispatcher.do_without_history();
                }
            }
        }
    }

    /// Gives the dispatcher the history once it has been read. `ended_between` is as in `Wrappers`.
    pub fn restore(
        &mut self,
        dispatcher: &mut Dispatcher,
        ended_between: impl FnOnce((Time, Time), &Dispatcher) -> Vec<Run>,
    ) {
        let (Phase::Listed(records), Some(began)) = (&mut self.phase, dispatcher.meter().began())
        else {
            return;
        };
        self.current = records.get(CURRENT).cloned().unwrap_or_default();
        let is_listed = |name: &&SmolStr| {
            *name == CURRENT || self.current.pages.iter().any(|page| page.name == **name)
        };
        let left_over = records.keys().filter(|name| !is_listed(name));
        self.writes = left_over.map(|name| (name.clone(), None)).collect();
        let stored = UsageSpec::joined(std::mem::take(records));
        let mut unlisted = stored
            .as_ref()
            .map(|stored| ended_between((stored.at, began), dispatcher))
            .unwrap_or_default();
        let known = BTreeSet::from_iter(self.runs.iter().map(identity));
        unlisted.retain(|run| !known.contains(&identity(run)));
        dispatcher.restore_history(stored.as_ref(), &unlisted, &self.runs);
        self.runs.splice(..0, unlisted);
        // With the same holdings, the stored record is still true. It may know more of the users than a new leader does,
        // since the pods of a deleted wrapper name none.
        let is_unchanged =
            by_queue(&self.current.holdings) == by_queue(&dispatcher.meter().holdings());
        self.saved_version = if is_unchanged {
            dispatcher.meter().version()
        } else {
            u64::MAX
        };
        (self.phase, self.due) = (Phase::Saving, None);
    }

    fn has_changed(&self, dispatcher: &Dispatcher) -> bool {
        !self.runs.is_empty() || self.saved_version != dispatcher.meter().version()
    }

    fn take_changes(&mut self, dispatcher: &mut Dispatcher, now: Time) {
        let totals = dispatcher.take_totals(now);
        if self.counted.len() > MAX_COUNTED_ACCOUNTS {
            self.counted.clear();
        }
        for ((_, account), used) in &totals.0 {
            self.counted.entry(account.clone()).or_default().add(used);
        }
        let current = &mut self.current;
        current.totals.add(&totals);
        add_runs(current, std::mem::take(&mut self.runs));
        (current.at, current.holdings) = (now, dispatcher.meter().holdings());
        current.estimate_margin = Some(dispatcher.estimate_margin());
        (self.saved_version, self.due) = (dispatcher.meter().version(), None);
    }

    fn begin_save(&mut self, dispatcher: &mut Dispatcher, now: Time) {
        self.take_changes(dispatcher, now);
        let changes = turn_pages(&mut self.current);
        let added = changes
            .added
            .into_iter()
            .chain([(CURRENT.into(), self.current.clone())]);
        self.writes
            .extend(added.map(|(name, spec)| (name, Some(spec))));
        self.writes
            .extend(changes.dropped.into_iter().map(|name| (name, None)));
    }

    /// For a leader that stops: the requests that save all that has changed, in order.
    pub fn finish(&mut self, dispatcher: &mut Dispatcher, now: Time) -> Vec<(Action, Request)> {
        if matches!(self.phase, Phase::Saving) && self.has_changed(dispatcher) {
            self.begin_save(dispatcher, now);
        }
        self.writes
            .iter()
            .map(|write| (action(write), request(write)))
            .collect()
    }

    /// Must be called after a cycle.
    pub fn run(&mut self, dispatcher: &mut Dispatcher, writes: &mut Writes, now: Time) {
        if matches!(self.phase, Phase::Saving) {
            let due = self.due.or(Some(now + SAVE_DELAY));
            self.due = due.filter(|_| self.has_changed(dispatcher));
            if self.writes.is_empty() && self.due.is_some_and(|due| due <= now) {
                self.begin_save(dispatcher, now);
            }
        } else {
            self.due.take_if(|due| *due <= now);
        }
        let clock = Clock::at(now);
        let mut send = |action, request: &dyn Fn() -> Request| {
            let key = Key::default();
            writes.send(Purpose { key, action }, &clock, || Some(request()));
        };
        match (&self.phase, self.writes.front()) {
            (Phase::Listing(_, token), _) if self.due.is_none() => {
                let query = [("limit", RECORDS_PER_LIST), ("continue", token)];
                send(Action::ListUsage, &|| {
                    Request::list(&Collection::of(&NAMES).path(""), &query)
                })
            }
            (Phase::Saving, Some(write)) => send(action(write), &|| request(write)),
            _ => {}
        }
        self.retry_at = clock.next_deadline();
    }
}
