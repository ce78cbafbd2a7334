//! Reads the user's own objects and pods that Wrappers stand for.

use std::collections::{BTreeMap, BTreeSet};

use muster_api::labels;
use muster_engine::{Collection, Request};
use muster_workload::view::Raw;

use super::{Session, discover};
use crate::app::api_error::ApiError;
use crate::app::report::plain::{Plain, gang_of};
use crate::app::report::spark_driver::DriverPod;
use crate::app::report::{Kind, Work};

/// The objects of one kind, by their namespace and by their name or that of their gang.
type ByName = BTreeMap<(String, String), Vec<Raw>>;

impl Session {
    /// Reads an object of the session's namespace. `None` if it does not exist, or the cluster lacks its kind.
    pub(super) async fn object(&self, kind: Kind, name: &str) -> Result<Option<Raw>, ApiError> {
        let api_version = match kind.group {
            "" => "v1".into(),
            group if kind.is_built_in() => format!("{group}/v1"),
            _ => match discover(&self.client, &kind.group_kind()).await? {
                Some(served) => served.api_version,
                None => return Ok(None),
            },
        };
        let path = Collection::all(&api_version, &kind.plural()).object_path(&self.namespace, name);
        match self.call(Request::get(path)).await {
            Err(error) if error.code == Some(404) => Ok(None),
            object => object.map(Some),
        }
    }

    /// Lists what all of this work, which is of one kind, may consist of.
    async fn candidates(
        &self,
        all: &[(&Work, &Plain)],
        selector: &str,
    ) -> Result<ByName, ApiError> {
        let mut by_name = ByName::new();
        let Some((first, plain)) = all.first() else {
            return Ok(by_name);
        };
        let (namespace, is_gang) = (&first.object.meta.namespace, plain.kind == Kind::GANG);
        let is_one_namespace = all
            .iter()
            .all(|(work, _)| work.object.meta.namespace == *namespace);
        let namespace = if is_one_namespace {
            namespace.as_str()
        } else {
            ""
        };
        let fields = match all {
            [_] if !is_gang => format!("metadata.name={}", plain.existing.name),
            _ => String::new(),
        };
        let query = [("labelSelector", selector), ("fieldSelector", &fields)];
        for object in self.list(&plain.collection(), namespace, &query).await? {
            let meta = &object.meta;
            let name = if is_gang {
                gang_of(meta)
            } else {
                Some(meta.name.as_str())
            };
            if let Some(name) = name {
                let key = (meta.namespace.to_string(), name.to_owned());
                by_name.entry(key).or_default().push(object);
            }
        }
        Ok(by_name)
    }

    /// For each piece of work, those of its own objects that match a label selector. Only plain work has any. It costs
    /// one list for each kind.
    pub async fn own_objects(
        &self,
        all: &[Work],
        selector: &str,
    ) -> Vec<Result<Vec<Raw>, ApiError>> {
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for (work, plain) in all
            .iter()
            .filter_map(|work| Some((work, work.plain.as_ref()?)))
        {
            kinds.entry(plain.kind).or_default().push((work, plain));
        }
        let mut lists = BTreeMap::new();
        for (kind, all) in kinds {
            lists.insert(kind, self.candidates(&all, selector).await);
        }
        let objects = |work: &Work| {
            let Some((plain, list)) = work.plain.as_ref().zip(lists.get(&work.kind())) else {
                return Ok(Vec::new());
            };
            let meta = &work.object.meta;
            let key = (meta.namespace.to_string(), work.name().to_owned());
            let named = list
                .as_ref()
                .map_err(Clone::clone)?
                .get(&key)
                .into_iter()
                .flatten();
            Ok(named
                .filter(|object| plain.is(&object.meta, meta))
                .cloned()
                .collect())
        };
        all.iter().map(objects).collect()
    }

    /// Keeps the plain work whose own object matches a label selector, and the gangs whose pods all do. Also returns
    /// why some objects could not be read.
    pub async fn matching(&self, all: Vec<Work>, selector: &str) -> (Vec<Work>, BTreeSet<String>) {
        let (mut found, mut unread) = (Vec::new(), BTreeSet::new());
        let mut count = |objects: Result<Vec<Raw>, ApiError>| {
            let objects = objects.map_err(|error| unread.insert(error.message));
            objects.map_or(0, |objects| objects.len())
        };
        let (mut gangs, mut matches) = (Vec::new(), Vec::new());
        let lists = self.own_objects(&all, selector).await;
        for (work, objects) in all.into_iter().zip(lists) {
            match count(objects) {
                0 => {}
                pods if work.kind() == Kind::GANG => {
                    gangs.push(work);
                    matches.push(pods);
                }
                _ => found.push(work),
            }
        }
        let sizes = self.own_objects(&gangs, "").await.into_iter().map(count);
        for ((gang, matches), size) in gangs.into_iter().zip(matches).zip(sizes) {
            found.extend((matches == size).then_some(gang));
        }
        (found, unread)
    }

    /// Lists the work of every dialect that matches a label selector. The Wrapper of plain work does not have the
    /// user's labels, so the work's own objects decide.
    pub async fn selected_work(&self, namespace: &str, selector: &str) -> super::Listing {
        let mut listing = self.work(namespace, &[("labelSelector", selector)]).await;
        if !selector.trim().is_empty() && listing.kinds_read > 0 {
            listing.work.retain(|work| work.plain.is_none());
            let wrappers = self
                .wrappers(namespace, ("labelSelector", labels::OBJECT))
                .await;
            let (found, unread) = self.matching(wrappers.unwrap_or_default(), selector).await;
            listing.work.extend(found);
            let errors = unread.into_iter().map(|message| ApiError {
                code: None,
                message,
            });
            listing.unread.extend(errors);
        }
        listing
    }
}

impl Session {
    /// The page of a driver's application in the history server, if its Wrapper names one and the user may read that.
    pub async fn history_page(&self, driver: &DriverPod) -> Option<String> {
        let selector = crate::app::report::plain::wrappers_named(driver.app_id())?;
        let wrapper = self
            .wrappers(&self.namespace, ("labelSelector", &selector))
            .await
            .ok()?
            .pop()?;
        wrapper
            .object
            .meta
            .annotations
            .get(muster_api::labels::HISTORY_URL)
            .cloned()
    }
}
