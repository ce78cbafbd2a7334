//! Which item kinds and APIs the cluster serves, and whether their objects can be watched.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::crd::Names;
use muster_api::{GroupKind, Span, Time};
use muster_workload::view::Object;
use smol_str::SmolStr;

use crate::protocol::{Collection, Served, WatchError};

/// A CRD that is applied together with a wrapper takes a moment to be served.
pub const NEW_CRD_GRACE: Span = Span::seconds(2);

/// Why objects of a kind cannot be created or seen.
#[derive(Debug, thiserror::Error)]
pub enum KindError {
    #[error("{0} is cluster-scoped, and items are created only in a namespace")]
    ClusterScoped(GroupKind),
    #[error("the server does not have the kind {0}; is its CRD installed?")]
    NotServed(GroupKind),
    #[error("the cluster's CRD of {kind} is not Muster's, so it cannot be an item")]
    ForeignCrd {
        kind: GroupKind,
        is_past_grace: bool,
    },
    /// A back end's kind, which is waited for however long it is missing.
    #[error("the CRD of {0} is not installed")]
    NotInstalledYet(GroupKind),
    #[error("Muster cannot watch {0}: {1}")]
    CannotWatch(GroupKind, WatchError),
    #[error("Muster is looking up {0}")]
    LookingUp(GroupKind),
}

impl KindError {
    pub fn is_permanent(&self) -> bool {
        matches!(
            self,
            Self::ClusterScoped(_)
                | Self::NotServed(_)
                | Self::ForeignCrd {
                    is_past_grace: true,
                    ..
                }
        )
    }
}

#[derive(Debug, Default)]
struct Kind {
    served: Option<Served>,
    /// The namespaces in which the kind has been listed. An empty one stands for all.
    listed_in: BTreeSet<SmolStr>,
    /// The last error of its discovery or watch.
    error: Option<WatchError>,
    discovered_at: Time,
}

#[derive(Debug, Default)]
pub struct Kinds {
    known: BTreeMap<GroupKind, Kind>,
    served_apis: Vec<&'static Names>,
}

impl Kinds {
    pub fn discovered(
        &mut self,
        kind: &GroupKind,
        result: Result<Option<Served>, WatchError>,
        now: Time,
    ) {
        let (served, error) = (result.clone().unwrap_or_default(), result.err());
        self.known.insert(
            kind.clone(),
            Kind {
                served,
                error,
                discovered_at: now,
                ..Kind::default()
            },
        );
    }

    pub fn listed(&mut self, kind: &GroupKind, namespace: SmolStr, result: Result<(), WatchError>) {
        let known = self.known.entry(kind.clone()).or_default();
        known.listed_in.extend(result.is_ok().then_some(namespace));
        known.error = result.err();
    }

    pub fn remove(&mut self, kind: &GroupKind) {
        self.known.remove(kind);
    }

    pub fn set_served_apis(&mut self, apis: Vec<&'static Names>) {
        self.served_apis = apis;
    }

    /// The APIs whose CRD is Muster's.
    pub fn served_apis(&self) -> &[&'static Names] {
        &self.served_apis
    }

    pub fn collection(&self, kind: &GroupKind) -> Option<Collection> {
        if *kind == GroupKind::POD {
            return Some(Collection::all("v1", "pods"));
        }
        let served = self.known.get(kind)?.served.as_ref()?;
        Some(Collection::all(&served.api_version, &served.plural))
    }

    pub fn plural(&self, kind: &GroupKind) -> Option<SmolStr> {
        Some(self.collection(kind)?.plural.into())
    }

    pub fn path_of(&self, object: &Object) -> Option<String> {
        Some(
            self.collection(&object.kind)?
                .object_path(&object.namespace, &object.name),
        )
    }

    /// Whether the kind is not served, and no error has kept discovery from finding it.
    pub fn is_not_installed(&self, kind: &GroupKind) -> bool {
        self.known
            .get(kind)
            .is_none_or(|known| known.served.is_none() && known.error.is_none())
    }

    /// When discovery last answered for a kind, unless the kind is known to be served.
    pub fn missing_at(&self, kind: &GroupKind) -> Option<Time> {
        self.known.get(kind).map_or(Some(Time::default()), |known| {
            known.served.is_none().then_some(known.discovered_at)
        })
    }

    /// Whether objects of a kind can be created and seen in a namespace. The kind counts as missing only if discovery
    /// has said so well after `needed_since`.
    pub fn check(
        &self,
        kind: &GroupKind,
        namespace: &str,
        needed_since: Time,
    ) -> Result<(), KindError> {
        if *kind == GroupKind::POD {
            return Ok(());
        }
        let Some(known) = self.known.get(kind) else {
            return Err(KindError::LookingUp(kind.clone()));
        };
        match (&known.served, &known.error) {
            (Some(served), _) if !served.namespaced => Err(KindError::ClusterScoped(kind.clone())),
            (Some(_), _) if known.listed_in.contains("") || known.listed_in.contains(namespace) => {
                Ok(())
            }
            (_, Some(error)) => Err(KindError::CannotWatch(kind.clone(), error.clone())),
            (None, _) if known.discovered_at >= needed_since + NEW_CRD_GRACE => {
                Err(KindError::NotServed(kind.clone()))
            }
            _ => Err(KindError::LookingUp(kind.clone())),
        }
    }
}
