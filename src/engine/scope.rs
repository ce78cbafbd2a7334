//! The namespaces in which Muster runs work. Pods of all namespaces still count for node fit.

use muster_api::{Reason, Why};
use smol_str::SmolStr;

use super::Engine;
use super::protocol::{Api, Feed, Source};
use crate::settings::Scope;

impl Scope {
    pub(super) fn feeds(&self, source: &Source) -> Vec<Feed> {
        let feed = |namespace: &SmolStr| Feed { source: source.clone(), namespace: namespace.clone() };
        match (self, source) {
            (Self::Listed(names), Source::Items(_) | Source::Objects(Api::Dialect(_) | Api::Schedule)) => {
                names.iter().map(feed).collect()
            }
            _ => vec![feed(&SmolStr::default())],
        }
    }
}

impl Engine {
    pub(super) fn check_scope(&self, namespace: &SmolStr) -> Result<(), Why> {
        let is_watched = match &self.settings.scope {
            Scope::All => true,
            Scope::Listed(names) => names.contains(namespace),
            Scope::Selected(selector) => {
                self.index.namespaces.get(namespace).is_some_and(|known| selector.matches(&known.labels))
            }
        };
        let why = || Why::new(Reason::NamespaceNotAllowed, format!("Muster starts no work in namespace {namespace}"));
        is_watched.then_some(()).ok_or_else(why)
    }
}
