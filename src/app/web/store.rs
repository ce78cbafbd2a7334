//! What the dashboard keeps of the cluster: a summary of each wrapper, the queues, their usage, and what pods take of
//! nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use muster_api::crd::Names;
use muster_api::usage::UsageSpec;
use muster_api::{Resources, Time};
use muster_engine::Event;
use muster_workload::view::{Meta, Node, Raw};
use smol_str::SmolStr;

use super::slot::Slot;
use super::stage::Stage;
use crate::app::report::controller_status::ControllerStatus;
use crate::app::report::queues::{Charge, QueueTree};
use crate::app::report::{Kind, Summary, Work};

/// The key of a row. It sorts as the list of work does: the newest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub created: Reverse<Time>,
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl Id {
    fn of(meta: &Meta) -> Self {
        let created = Reverse(meta.created.unwrap_or_default());
        Self {
            created,
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum WatchState {
    #[default]
    Loading,
    Current,
    /// The cluster does not have the kind.
    Absent,
    Forbidden(String),
    /// The watch has failed. The rows are the last that were seen.
    Broken(String),
}

/// The objects of one watch.
pub struct Table<T> {
    pub rows: BTreeMap<Id, T>,
    pub reading: WatchState,
    /// The namespace that is watched, or empty for all.
    pub namespace: String,
    /// A list under way. It replaces the rows only when it is whole.
    listed: Option<BTreeMap<Id, T>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            rows: BTreeMap::new(),
            reading: WatchState::Loading,
            namespace: String::new(),
            listed: None,
        }
    }
}

impl WatchState {
    /// Why the rows may be out of date.
    pub fn fault(&self) -> Option<&str> {
        if let Self::Broken(cause) = self {
            Some(cause)
        } else {
            None
        }
    }
}

impl<T> Table<T> {
    /// Rows from before an outage are not current until they have been listed again.
    pub fn outdate(&mut self) {
        if self.reading == WatchState::Current {
            self.reading = WatchState::Broken("it is being read again".into());
        }
    }

    pub fn apply(&mut self, event: Event, keep: impl Fn(Raw) -> Option<T>) {
        match event {
            Event::Listing => self.listed = Some(BTreeMap::new()),
            Event::Listed => {
                (self.rows, self.reading) =
                    (self.listed.take().unwrap_or_default(), WatchState::Current)
            }
            Event::Applied(object) => {
                let (rows, id) = (
                    self.listed.as_mut().unwrap_or(&mut self.rows),
                    Id::of(&object.meta),
                );
                _ = match keep(object) {
                    Some(row) => rows.insert(id, row),
                    None => rows.remove(&id),
                };
            }
            Event::Deleted(object) => _ = self.rows.remove(&Id::of(&object.meta)),
            // A 410 only means that the resourceVersion has expired, and a new list follows.
            Event::Failed {
                code: Some(410), ..
            } => {}
            Event::Failed {
                code: Some(404), ..
            } => (self.rows, self.reading) = (BTreeMap::new(), WatchState::Absent),
            Event::Failed {
                code: Some(403),
                message,
            } => {
                (self.rows, self.reading) = (BTreeMap::new(), WatchState::Forbidden(message));
            }
            Event::Failed { message, .. } => self.reading = WatchState::Broken(message),
        }
    }
}

pub struct Row {
    /// The kind and the name under which it is shown.
    pub kind: Kind,
    pub name: SmolStr,
    pub created: Time,
    pub summary: Summary,
    pub stage: Stage,
    /// When its record entered its state.
    pub changed: Option<Time>,
    pub request: Resources,
    pub flavor: Option<SmolStr>,
    pub charge: Option<Charge>,
    pub user: SmolStr,
    pub slot: Option<Slot>,
    /// What a search looks through, in lower case.
    pub words: Box<str>,
}

impl Row {
    pub fn of(work: &Work) -> Self {
        let (summary, meta) = (work.summary(), &work.object.meta);
        let Summary {
            reason,
            message,
            queue,
            ..
        } = &summary;
        let (kind, state, stage) = (
            work.kind().name,
            summary.word(),
            Stage::of_summary(&summary),
        );
        let words = format!(
            "{}/{} {kind} {state} {stage:?} {reason} {queue} {} {message}",
            meta.namespace,
            work.title(),
            work.flavor().unwrap_or_default()
        );
        let changed = work.record.as_ref().map(|record| record.since);
        let request = work
            .record
            .as_ref()
            .map(|record| (&record.request).into())
            .unwrap_or_default();
        Self {
            kind: work.kind(),
            name: work.name().into(),
            created: work.created().unwrap_or_default(),
            flavor: work.flavor().map(Into::into),
            words: words.to_lowercase().into(),
            request,
            charge: work.charge(),
            user: work.user(),
            slot: Slot::of(work),
            summary,
            stage,
            changed,
        }
    }
}

/// The API server does not answer, or refuses everything.
pub struct Outage {
    pub since: Time,
    /// `None` if no answer came.
    pub code: Option<u16>,
    pub message: String,
}

/// Whether the controller has `root.default`, by the flags of its Deployment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DefaultQueue {
    #[default]
    Unread,
    On,
    Off,
    /// The user may not read the flags.
    Assumed,
}

#[derive(Default)]
pub struct Store {
    /// One for each dialect.
    pub work: Vec<(&'static Names, Table<Row>)>,
    pub queues: Table<Raw>,
    pub default_queue: DefaultQueue,
    /// `None` until it has been looked for.
    pub controller: Option<ControllerStatus>,
    /// One for each API group.
    pub subtrees: BTreeMap<&'static str, Table<Raw>>,
    pub nodes: Table<Node>,
    /// The UsageRecords, without their runs.
    pub usage: Table<UsageSpec>,
    /// Live pods, each with its node and what it asks for.
    pub pods: Table<(SmolStr, Resources)>,
    pub outage: Option<Outage>,
}

pub struct NodeUse<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    pub used: Resources,
}

impl Store {
    pub fn new(kinds: impl Iterator<Item = &'static Names>) -> Self {
        Self {
            work: kinds.map(|names| (names, Table::default())).collect(),
            ..Self::default()
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = (&'static Names, &Id, &Row)> {
        self.work
            .iter()
            .flat_map(|(names, table)| table.rows.iter().map(|(id, row)| (*names, id, row)))
    }

    pub fn is_loading(&self) -> bool {
        self.work
            .iter()
            .any(|(_, table)| table.reading == WatchState::Loading)
    }

    /// Ends an outage. All tables are stale until they have been listed again.
    pub fn resume(&mut self) {
        (self.outage, self.controller) = (None, None);
        self.work.iter_mut().for_each(|(_, table)| table.outdate());
        self.subtrees
            .values_mut()
            .chain([&mut self.queues])
            .for_each(Table::outdate);
        self.nodes.outdate();
        self.usage.outdate();
        self.pods.outdate();
    }

    fn has_all_work(&self) -> bool {
        let is_whole =
            |table: &Table<Row>| table.reading == WatchState::Current && table.namespace.is_empty();
        self.work
            .iter()
            .all(|(_, table)| is_whole(table) || table.reading == WatchState::Absent)
    }

    pub fn controller_status(&self) -> Option<ControllerStatus> {
        Some(
            self.controller
                .clone()?
                .given(self.rows().filter_map(|(.., row)| row.changed)),
        )
    }

    pub fn tree(&self) -> QueueTree {
        let subtrees = self.subtrees.values().flat_map(|table| table.rows.values());
        let charges = self.rows().filter_map(|(.., row)| row.charge.as_ref());
        let has_default = matches!(self.default_queue, DefaultQueue::On | DefaultQueue::Assumed);
        QueueTree::charged(self.queues.rows.values(), subtrees, charges, has_default)
            .marked(self.has_all_work())
    }

    /// The usage of each node, sorted by name.
    pub fn node_use(&self) -> Vec<NodeUse<'_>> {
        let idle = self.nodes.rows.iter().map(|(id, node)| NodeUse {
            name: &id.name,
            node,
            used: Resources::NONE,
        });
        let mut nodes = BTreeMap::from_iter(idle.map(|node| (node.name, node)));
        for (name, request) in self.pods.rows.values() {
            if let Some(node) = nodes.get_mut(name.as_str()) {
                node.used.add(request);
            }
        }
        nodes.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use muster_workload::testing::raw;

    use super::*;

    fn names_after(table: &mut Table<()>, events: impl IntoIterator<Item = Event>) -> String {
        events
            .into_iter()
            .for_each(|event| table.apply(event, |_| Some(())));
        table.rows.keys().map(|id| id.name.as_str()).collect()
    }

    #[test]
    fn a_new_list_replaces_the_rows_only_when_it_is_whole_and_lost_rights_remove_them() {
        let applied = |name| Event::Applied(raw(&format!("{{metadata: {{name: {name}}}}}")));
        let failed = |code| Event::Failed {
            code,
            message: "no".into(),
        };
        let table = &mut Table::default();
        assert_eq!(
            names_after(
                table,
                [Event::Listing, applied("a"), Event::Listed, applied("b")]
            ),
            "ab"
        );
        assert_eq!(
            names_after(
                table,
                [failed(None), Event::Listing, applied("b"), applied("c")]
            ),
            "ab"
        );
        assert_eq!(table.reading, WatchState::Broken("no".into()));
        assert_eq!(names_after(table, [Event::Listed]), "bc");
        assert_eq!(table.reading, WatchState::Current);
        table.outdate();
        assert!(table.reading.fault().is_some());
        assert_eq!(names_after(table, [failed(Some(403))]), "");
    }
}
