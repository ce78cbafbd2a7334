//! Which watches run, and how far each has come. Kubernetes' own kinds are always watched, and the others while the
//! cluster serves them. Raw watch events go in, and `Update`s for the cache come out.

mod discovery;
#[cfg(test)]
mod tests;
mod tracker;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_api::crd::{Names, is_established};
use muster_api::{GroupKind, QueueSpec, Span, Time, labels};
use muster_dispatch::FitKind;
use muster_workload::item::Resource;
use muster_workload::plain;
use muster_workload::view::Raw;
use serde_json::{Value, json};
use smol_str::SmolStr;
use tracing::{error, info, warn};

use self::discovery::Discovery;
use self::tracker::ObjectTracker;
pub use self::update::{ObjectUpdate, Update};
use crate::backend::{FLAVORS, WORKLOAD};
use crate::metrics::Metrics;
use crate::policy_check;
use crate::protocol::{Collection, Event, Output, Served, Source, WatchError, WatchId};
use crate::settings::{Api, Scope, Settings};

/// How long a 401 or 403 makes the replica unready. It is longer than a watch pauses between two tries.
const DENIAL_LASTS: Span = Span::seconds(65);
/// How often a cluster that does not serve the API of devices is asked again.
const DEVICES_RETRY: Span = Span::seconds(60);

#[derive(Clone, Debug, thiserror::Error)]
pub enum NotReady {
    /// For the time before an engine can be asked.
    #[error("it is starting")]
    Starting,
    #[error("cannot watch {resource}: {cause}")]
    CannotWatch { resource: String, cause: WatchError },
    #[error("{0} caches are still being filled")]
    Filling(usize),
}

#[derive(Debug, Default)]
struct Watch {
    collection: Collection,
    /// The highest resourceVersion that the watch has shown, or that a write has returned.
    latest: u64,
    /// A list is not in the order of versions, so until it ends, objects older than `latest` may be missing.
    is_listing: bool,
    /// The last error and its time, unless an event has come since.
    error: Option<(WatchError, Time)>,
}

pub struct Watches {
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    running: BTreeMap<WatchId, Watch>,
    /// The watches whose list must end before anything is decided.
    unsynced: BTreeSet<WatchId>,
    served: BTreeSet<Api>,
    tracker: ObjectTracker,
    discovery: Discovery,
    devices: DeviceApi,
    outputs: Vec<Output>,
}

/// Whether the cluster serves `resource.k8s.io/v1`, which came with Kubernetes 1.34.
#[derive(Clone, Copy, PartialEq)]
enum DeviceApi {
    /// All its kinds are watched, and must be listed before anything is decided.
    Watched,
    AbsentUntil(Time),
    /// One kind is watched to see whether it has come, and nothing waits for that.
    Tried,
}

fn device_kinds() -> impl Iterator<Item = FitKind> {
    FitKind::ALL
        .into_iter()
        .filter(|kind| is_of_devices(&Source::Fit(*kind)))
}

fn is_of_devices(source: &Source) -> bool {
    matches!(source, Source::Fit(kind) if kind.api_version().starts_with("resource.k8s.io/"))
}

fn definition(name: String) -> Collection {
    Collection {
        name: Some(name),
        ..Collection::all("apiextensions.k8s.io/v1", "customresourcedefinitions")
    }
}

impl Watches {
    pub fn start(settings: Arc<Settings>, metrics: Arc<Metrics>) -> Self {
        let mut watches = Self {
            settings: settings.clone(),
            metrics,
            running: BTreeMap::new(),
            unsynced: BTreeSet::new(),
            served: BTreeSet::new(),
            tracker: ObjectTracker::default(),
            discovery: Discovery::default(),
            devices: DeviceApi::Watched,
            outputs: Vec::new(),
        };
        let always = [
            (Source::Nodes, Collection::all("v1", "nodes")),
            (Source::Namespaces, Collection::all("v1", "namespaces")),
            (Source::Pods, Collection::all("v1", "pods")),
            (Source::Quotas, Collection::all("v1", "resourcequotas")),
            (Source::LimitRanges, Collection::all("v1", "limitranges")),
            (
                Source::DisruptionBudgets,
                Collection::all("policy/v1", "poddisruptionbudgets"),
            ),
            (
                Source::PriorityClasses,
                Collection::all("scheduling.k8s.io/v1", "priorityclasses"),
            ),
            (
                Source::RuntimeClasses,
                Collection::all("node.k8s.io/v1", "runtimeclasses"),
            ),
            (Source::Queues, Collection::of(&QueueSpec::NAMES)),
        ];
        for (source, collection) in always.into_iter().chain(policy_check::sources()) {
            watches.watch(&source, &collection);
        }
        FitKind::ALL
            .into_iter()
            .for_each(|kind| watches.watch_fit(kind));
        for api in settings.apis() {
            let name = settings.names(api).definition_name();
            watches.watch(&Source::Definition(api), &definition(name));
        }
        // No wrapper asks for a kind of plain work whose CRD is installed later, so the CRD itself is watched.
        for kind in plain::KINDS.iter().filter(|kind| kind.group.contains('.')) {
            let name = format!(
                "{}.{}",
                Resource::from(kind.group_kind()).plural,
                kind.group
            );
            watches.watch(
                &Source::PlainDefinition(kind.group_kind()),
                &definition(name),
            );
        }
        let allowed = settings.allowed.iter().map(|allowed| allowed.kind.clone());
        let own = settings
            .dialects
            .iter()
            .flat_map(|dialect| dialect.own_kinds())
            .chain([WORKLOAD]);
        for kind in allowed.chain(own).filter(|kind| *kind != GroupKind::POD) {
            watches
                .unsynced
                .extend(watches.ids(&Source::Items(kind.clone())));
            watches.discover(&kind);
        }
        watches
    }

    fn ids(&self, source: &Source) -> Vec<WatchId> {
        let id = |namespace: &SmolStr| WatchId {
            source: source.clone(),
            namespace: namespace.clone(),
        };
        match (&self.settings.scope, source) {
            (
                Scope::Listed(namespaces),
                Source::Items(_) | Source::Objects(Api::Dialect(_) | Api::Schedule),
            ) => namespaces.iter().map(id).collect(),
            _ => vec![id(&SmolStr::default())],
        }
    }

    fn watch(&mut self, source: &Source, collection: &Collection) {
        for id in self.ids(source) {
            self.running.insert(
                id.clone(),
                Watch {
                    collection: collection.clone(),
                    ..Watch::default()
                },
            );
            self.relist(&id);
        }
    }

    fn watch_fit(&mut self, kind: FitKind) {
        self.watch(
            &Source::Fit(kind),
            &Collection::all(kind.api_version(), kind.plural()),
        );
    }

    pub fn relist(&mut self, id: &WatchId) {
        let Some(watch) = self.running.get(id) else {
            return;
        };
        // An item kind that is found late holds up only the wrappers that use it.
        let is_tried = self.devices == DeviceApi::Tried && is_of_devices(&id.source);
        if id.source.is_essential() && !is_tried {
            self.unsynced.insert(id.clone());
        }
        self.outputs
            .push(Output::Watch(id.clone(), watch.collection.clone()));
    }

    /// Returns the deletion of every object that the watches had shown.
    fn unwatch(&mut self, source: &Source) -> Vec<Update> {
        let mut updates = Vec::new();
        for id in self.ids(source) {
            self.unsynced.remove(&id);
            self.running.remove(&id);
            updates.extend(
                self.tracker
                    .forget(&id)
                    .into_iter()
                    .map(|gone| Update::Object(source.clone(), gone)),
            );
            self.outputs.push(Output::Unwatch(id));
        }
        updates
    }

    pub fn discover(&mut self, kind: &GroupKind) {
        self.discovery.request(kind);
    }

    pub fn discovered(
        &mut self,
        kind: GroupKind,
        result: Result<Option<Served>, WatchError>,
        now: Time,
    ) -> Update {
        let source = Source::Items(kind.clone());
        match &result {
            Ok(Some(served)) if served.namespaced => {
                let all = Collection::all(&served.api_version, &served.plural);
                self.watch(
                    &source,
                    &Collection {
                        label: (!plain::is_traced(&kind)).then_some(labels::WRAPPER_UID),
                        ..all
                    },
                );
                if kind == WORKLOAD {
                    self.watch(
                        &Source::Flavors,
                        &Collection::all(&served.api_version, FLAVORS),
                    );
                }
            }
            _ => self.unsynced.retain(|id| id.source != source),
        }
        self.discovery
            .finish(&kind, result.as_ref().ok().map(Option::is_some), now);
        Update::KindDiscovered(kind, result)
    }

    pub fn handle(&mut self, id: &WatchId, event: Event, now: Time) -> Vec<Update> {
        let Some(watch) = self.running.get_mut(id) else {
            return Vec::new();
        };
        if is_of_devices(&id.source)
            && matches!(
                event,
                Event::Failed {
                    code: Some(404),
                    ..
                }
            )
        {
            return self.devices_are_absent(now);
        }
        let earlier_error = watch.error.take();
        let mut list_result = None;
        match &event {
            Event::Listing => (watch.error, watch.is_listing) = (earlier_error, true),
            Event::Listed => (watch.is_listing, list_result) = (false, Some(Ok(()))),
            Event::Applied(raw) | Event::Deleted(raw) => {
                watch.latest = watch.latest.max(raw.meta.version())
            }
            Event::Failed { code, message } => {
                // These two are routine: history was compacted, or a new kind's watch cache is still being filled.
                if !matches!(code, Some(410 | 429)) {
                    warn!("cannot watch {}: {message}", watch.collection.plural);
                    self.metrics.watch_failed(&watch.collection.plural);
                }
                let error = WatchError {
                    code: *code,
                    message: message.clone(),
                };
                (watch.error, list_result) = (Some((error.clone(), now)), Some(Err(error)));
            }
        }
        let mut updates = Vec::new();
        for object in self.tracker.updates(id, event) {
            match &id.source {
                Source::Definition(api) => {
                    updates.extend(self.definition_changed(*api, object.read(Raw::read)))
                }
                Source::PlainDefinition(kind) => {
                    let is_defined = object
                        .read(Raw::read)
                        .is_some_and(|crd| is_established(&crd));
                    let source = Source::Items(kind.clone());
                    let is_watched = self.running.keys().any(|id| id.source == source);
                    self.discovery.expect(kind, is_defined && !is_watched);
                }
                _ => updates.push(Update::Object(id.source.clone(), object)),
            }
        }
        updates.extend(
            list_result
                .into_iter()
                .flat_map(|result| self.listed_or_failed(id, result)),
        );
        updates
    }

    fn devices_are_absent(&mut self, now: Time) -> Vec<Update> {
        if self.devices == DeviceApi::Watched {
            info!("the cluster does not serve resource.k8s.io/v1, so no pod can claim devices");
        }
        self.devices = DeviceApi::AbsentUntil(now + DEVICES_RETRY);
        device_kinds()
            .flat_map(|kind| self.unwatch(&Source::Fit(kind)))
            .collect()
    }

    fn listed_or_failed(&mut self, id: &WatchId, result: Result<(), WatchError>) -> Vec<Update> {
        let is_not_found = result.as_ref().is_err_and(|error| error.code == Some(404));
        match &id.source {
            Source::Items(kind) if is_not_found => {
                self.discovery.forget(kind);
                return self
                    .unwatch(&id.source)
                    .into_iter()
                    .chain([Update::KindRemoved(kind.clone())])
                    .collect();
            }
            // An item kind that cannot be watched holds up only the wrappers that use it.
            Source::Items(kind) => {
                self.unsynced.remove(id);
                return vec![Update::KindListed(
                    kind.clone(),
                    id.namespace.clone(),
                    result,
                )];
            }
            Source::Flavors if is_not_found => return self.unwatch(&id.source),
            Source::AdmissionPolicy(kind) => return vec![Update::PolicyListed(*kind, result)],
            Source::Fit(listed)
                if result.is_ok()
                    && self.devices == DeviceApi::Tried
                    && is_of_devices(&id.source) =>
            {
                info!("the cluster now serves resource.k8s.io/v1");
                self.devices = DeviceApi::Watched;
                device_kinds()
                    .filter(|kind| kind != listed)
                    .for_each(|kind| self.watch_fit(kind));
            }
            Source::Queues if is_not_found => {
                error!("the Queue CRD is missing; run muster install")
            }
            _ if result.is_ok() => drop(self.unsynced.remove(id)),
            _ => {}
        }
        Vec::new()
    }

    /// Serves an API while its CRD is established and has the field for Muster's record.
    fn definition_changed(&mut self, api: Api, definition: Option<Value>) -> Vec<Update> {
        let (names, definition) = (self.settings.names(api), definition.unwrap_or_default());
        let (name, established) = (names.definition_name(), is_established(&definition));
        // Two dialects may be versions of one CRD. Any but the stored one would show the other's objects, pruned.
        let own_version = definition["spec"]["versions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|version| {
                let has_field = version["schema"]["openAPIV3Schema"]
                    .pointer(self.settings.own_field(api))
                    .is_some();
                version["storage"] == true && version["served"] == true && has_field
            });
        let is_served =
            established && own_version.is_some_and(|version| version["name"] == names.version);
        let mut updates = Vec::new();
        if is_served && self.served.insert(api) {
            info!(version = names.version, "serving {name}");
            self.watch(&Source::Objects(api), &Collection::of(names));
        } else if !is_served && self.served.remove(&api) {
            error!("no longer serving {name}: its CRD is gone, or has no room for Muster's record");
            updates = self.unwatch(&Source::Objects(api));
        } else {
            if established && own_version.is_none() {
                warn!("not serving {name}: its CRD is not Muster's");
            }
            return updates;
        }
        updates.push(Update::ServedApis(
            self.served
                .iter()
                .map(|api| self.settings.names(*api))
                .collect(),
        ));
        updates
    }

    pub fn take_outputs(&mut self, now: Time) -> Vec<Output> {
        if matches!(self.devices, DeviceApi::AbsentUntil(until) if until <= now) {
            self.devices = DeviceApi::Tried;
            self.watch_fit(FitKind::DeviceClasses);
        }
        self.outputs.extend(
            self.discovery
                .take_due(now)
                .into_iter()
                .map(Output::Discover),
        );
        std::mem::take(&mut self.outputs)
    }

    pub fn next_retry(&self) -> Option<Time> {
        let devices = match self.devices {
            DeviceApi::AbsentUntil(until) => Some(until),
            _ => None,
        };
        self.discovery.next_retry().into_iter().chain(devices).min()
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced.is_empty()
    }

    /// `is_filled` says whether every cache is filled. A filled cache goes stale if Muster loses its right to watch.
    pub fn check_ready(&self, is_filled: bool, now: Time) -> Result<(), NotReady> {
        for (id, watch) in self
            .running
            .iter()
            .filter(|(id, _)| id.source.is_essential())
        {
            if let Some((error, at)) = &watch.error
                && (self.unsynced.contains(id)
                    || (matches!(error.code, Some(401 | 403)) && now < *at + DENIAL_LASTS))
            {
                return Err(NotReady::CannotWatch {
                    resource: watch.collection.plural.clone(),
                    cause: error.clone(),
                });
            }
        }
        if is_filled {
            Ok(())
        } else {
            Err(NotReady::Filling(self.unsynced.len()))
        }
    }

    pub fn note_pod_version(&mut self, version: u64) {
        self.note_version(&Source::Pods, &SmolStr::default(), version);
    }

    pub fn note_wrapper_version(&mut self, names: &Names, namespace: &SmolStr, version: u64) {
        if let Some(api) = self
            .served
            .iter()
            .find(|api| self.settings.names(**api) == names)
        {
            self.note_version(&Source::Objects(*api), namespace, version);
        }
    }

    fn note_version(&mut self, source: &Source, namespace: &SmolStr, version: u64) {
        for namespace in [SmolStr::default(), namespace.clone()] {
            if let Some(watch) = self.running.get_mut(&WatchId {
                source: source.clone(),
                namespace,
            }) {
                watch.latest = watch.latest.max(version);
            }
        }
    }

    /// The watches of pods and wrappers, from which usage is worked out.
    pub fn positions(&self) -> impl Iterator<Item = Position<'_>> {
        self.running.iter().filter_map(|(id, watch)| {
            let name = match id.source {
                Source::Pods => "pods".into(),
                Source::Objects(api @ Api::Dialect(_)) => {
                    format!(
                        "{}/{}",
                        self.settings.names(api).definition_name(),
                        id.namespace
                    )
                }
                _ => return None,
            };
            Some(Position {
                id,
                name,
                version: watch.latest,
                is_current: !watch.is_listing && watch.error.is_none(),
            })
        })
    }

    /// How far each watch has come, so that it can be compared with a list from the API server.
    pub fn progress(&self) -> Value {
        let describe = |(id, watch): (&WatchId, &Watch)| {
            let (collection, progress) = (&watch.collection, self.tracker.progress(id));
            json!({
                "apiVersion": collection.api_version,
                "resource": collection.plural,
                "namespace": id.namespace,
                "label": collection.label,
                "name": collection.name,
                "listed": progress.is_listed,
                "failing": watch.error.is_some(),
                "objects": progress.objects,
                "resourceVersion": progress.version,
            })
        };
        self.running.iter().map(describe).collect()
    }
}

/// How far one watch has come.
pub struct Position<'a> {
    pub id: &'a WatchId,
    /// The watch's name in a handover, which is stored in the Lease.
    pub name: String,
    pub version: u64,
    /// False during a list or after an error, when `version` proves nothing about older objects.
    pub is_current: bool,
}
