//! Which watches run: the cluster's own kinds always, and the others while the cluster serves them.

use muster_api::crd::{Names, is_established};
use muster_api::{GroupKind, QueueSpec, Span, Time, labels};
use muster_workload::view::Meta;
use serde_json::Value;
use smol_str::SmolStr;
use tracing::{error, info, warn};

use super::Engine;
use super::protocol::{Api, Collection, Event, Feed, Output, Served, Source};
use crate::backend::{FLAVORS, WORKLOAD};

/// Longer than a watch pauses between two tries.
const TROUBLE_LASTS: Span = Span::seconds(65);

#[derive(Debug, Default)]
pub struct FeedState {
    pub(super) collection: Collection,
    /// The highest resourceVersion that it has shown, or that a write has returned.
    pub latest: u64,
    /// A list is not in the order of versions, so until it ends, objects older than `latest` may be missing.
    pub is_listing: bool,
    /// Its last error, unless an event has come since.
    pub trouble: Option<(Option<u16>, String, Time)>,
}

impl Engine {
    pub(super) fn watch(&mut self, source: Source, collection: Collection) {
        for feed in self.settings.scope.feeds(&source) {
            self.feeds.insert(feed.clone(), FeedState { collection: collection.clone(), ..FeedState::default() });
            self.list_again(&feed);
        }
    }

    pub(super) fn list_again(&mut self, feed: &Feed) {
        let Some(state) = self.feeds.get(feed) else { return };
        // A kind that is found late holds up only the wrappers that have it.
        if feed.source.is_essential() {
            self.unsynced.insert(feed.clone());
        }
        self.outputs.push(Output::Watch(feed.clone(), state.collection.clone()));
    }

    fn unwatch(&mut self, source: &Source, now: Time) {
        for feed in self.settings.scope.feeds(source) {
            self.unsynced.remove(&feed);
            self.feeds.remove(&feed);
            self.mirror.forget(&feed).into_iter().for_each(|change| self.changed(source, change, now));
            self.outputs.push(Output::Unwatch(feed));
        }
    }

    /// The reply to a write can come long before the watch shows it.
    pub(super) fn note_written(&mut self, names: &Names, meta: &Meta) {
        let Some(api) = self.served.iter().find(|api| self.settings.names(**api) == names) else { return };
        self.note_version(Source::Objects(*api), meta);
    }

    pub(super) fn note_version(&mut self, source: Source, meta: &Meta) {
        for namespace in [SmolStr::default(), meta.namespace.clone()] {
            let feed = self.feeds.entry(Feed { source: source.clone(), namespace });
            feed.and_modify(|state| state.latest = state.latest.max(meta.version()));
        }
    }

    /// Whether every cache is filled, and Muster has the right to keep it so.
    pub fn check_ready(&self, now: Time) -> Result<(), String> {
        let troubles = self.feeds.iter().filter(|(feed, _)| feed.source.is_essential()).filter_map(|(feed, state)| {
            let (code, message, at) = state.trouble.as_ref()?;
            let counts = self.unsynced.contains(feed) || (matches!(code, Some(401 | 403)) && now < *at + TROUBLE_LASTS);
            counts.then(|| format!("cannot watch {}: {message}", state.collection.plural))
        });
        let unfilled = (!self.is_ready()).then(|| format!("{} caches are still being filled", self.unsynced.len()));
        troubles.chain(unfilled).next().map_or(Ok(()), Err)
    }

    pub(super) fn start_watches(&mut self) {
        self.watch(Source::Nodes, Collection::all("v1", "nodes"));
        self.watch(Source::Namespaces, Collection::all("v1", "namespaces"));
        self.watch(Source::Pods, Collection::all("v1", "pods"));
        self.watch(Source::Quotas, Collection::all("v1", "resourcequotas"));
        self.watch(Source::LimitRanges, Collection::all("v1", "limitranges"));
        self.watch(Source::DisruptionBudgets, Collection::all("policy/v1", "poddisruptionbudgets"));
        self.watch(Source::PriorityClasses, Collection::all("scheduling.k8s.io/v1", "priorityclasses"));
        self.watch(Source::RuntimeClasses, Collection::all("node.k8s.io/v1", "runtimeclasses"));
        self.watch(Source::Queues, Collection::of(&QueueSpec::NAMES));
        super::guard::Guard::watches().into_iter().for_each(|(source, collection)| self.watch(source, collection));
        for api in self.settings.apis() {
            let name = Some(self.settings.names(api).definition_name());
            let definitions = Collection::all("apiextensions.k8s.io/v1", "customresourcedefinitions");
            self.watch(Source::Definition(api), Collection { name, ..definitions });
        }
        let own: Vec<_> =
            self.settings.dialects.iter().flat_map(|dialect| dialect.own_kinds()).chain([WORKLOAD]).collect();
        for kind in self
            .settings
            .allowed
            .iter()
            .map(|allowed| &allowed.kind)
            .chain(&own)
            .filter(|kind| **kind != GroupKind::POD)
        {
            self.unsynced.extend(self.settings.scope.feeds(&Source::Items(kind.clone())));
            self.kinds.look_for(kind);
        }
    }

    pub(super) fn discovered(&mut self, kind: GroupKind, result: Result<Option<Served>, String>, now: Time) {
        let source = Source::Items(kind.clone());
        match &result {
            Ok(Some(served)) if served.namespaced => {
                let all = Collection::all(&served.api_version, &served.plural);
                self.watch(source, Collection { label: Some(labels::WRAPPER_UID), ..all });
                if kind == WORKLOAD {
                    self.watch(Source::Flavors, Collection::all(&served.api_version, FLAVORS));
                }
            }
            _ => self.unsynced.retain(|feed| feed.source != source),
        }
        let waiters = self.kinds.discovered(&kind, result, now);
        self.reshape(waiters);
    }

    pub(super) fn watched(&mut self, feed: &Feed, event: Event, now: Time) {
        let Some(state) = self.feeds.get_mut(feed) else { return };
        let before = state.trouble.take();
        let news = match &event {
            Event::Listed => {
                state.is_listing = false;
                Some(Ok(()))
            }
            Event::Failed { code, message } => {
                state.trouble = Some((*code, message.clone(), now));
                if feed.source == Source::Pods && code.is_none_or(|code| code >= 500) {
                    self.present_since = now;
                }
                // These are routine: history was compacted, or a new kind's cache is still being filled.
                if !matches!(code, Some(410 | 429)) {
                    warn!("cannot watch {}: {message}", state.collection.plural);
                    self.metrics.watch_failed(&state.collection.plural);
                }
                Some(Err(message.clone()))
            }
            Event::Applied(raw) | Event::Deleted(raw) => {
                state.latest = state.latest.max(raw.meta.version());
                None
            }
            Event::Listing => {
                (state.trouble, state.is_listing) = (before, true);
                None
            }
        };
        let (source, not_found) = (&feed.source, matches!(event, Event::Failed { code: Some(404), .. }));
        self.mirror.changes(feed, event).into_iter().for_each(|change| self.changed(source, change, now));
        match (source, news) {
            (Source::Items(kind), Some(_)) if not_found => {
                self.unwatch(source, now);
                self.dirty.extend(self.kinds.forget(kind));
            }
            // A kind that cannot be watched holds up only the wrappers that have it.
            (Source::Items(kind), Some(news)) => {
                self.unsynced.remove(feed);
                self.dirty.extend(self.kinds.watched(kind, &feed.namespace, news));
            }
            (Source::Flavors, Some(_)) if not_found => self.unwatch(source, now),
            (Source::Guard(part), Some(news)) => self.guard.watched(*part, news),
            (Source::Queues, Some(_)) if not_found => error!("the Queue CRD is missing; run muster install"),
            (_, Some(Ok(()))) => drop(self.unsynced.remove(feed)),
            _ => {}
        }
    }

    pub(super) fn definition_changed(&mut self, api: Api, definition: Option<Value>, now: Time) {
        let (names, source, definition) =
            (self.settings.names(api), Source::Objects(api), definition.unwrap_or_default());
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let established = is_established(&definition);
        // Two dialects may be versions of one CRD. Any but the stored one would show the other's objects, pruned.
        let musters = list(&definition["spec"]["versions"]).into_iter().find(|version| {
            let schema = &version["schema"]["openAPIV3Schema"];
            version["storage"] == true
                && version["served"] == true
                && schema.pointer(self.settings.own_field(api)).is_some()
        });
        let has_record = musters.as_ref().is_some_and(|version| version["name"] == names.version);
        let name = names.definition_name();
        if established && has_record {
            if self.served.insert(api) {
                info!(version = names.version, "serving {name}");
                self.watch(source, Collection::of(names));
            }
        } else if self.served.remove(&api) {
            error!("no longer serving {name}: its CRD is gone, or has no room for Muster's record");
            self.unwatch(&source, now);
        } else if established && musters.is_none() {
            warn!("not serving {name}: its CRD is not Muster's");
        }
    }
}
