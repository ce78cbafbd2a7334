//! Reads only the work that can affect one waiting wrapper, where there is too much to read all of it.
//!
//! That is all work that runs, the work that waits in the same queue, and the work that has a reservation. Any other
//! gang could not start when the controller last tried it, and keeps nothing from this one.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use muster_api::WrapperSpec;
use muster_dialects::Dialect;
use muster_engine::{Collection, Request};
use serde::Deserialize;

use super::Session;
use super::session::FROM_CACHE;
use crate::app::api_error::ApiError;
use crate::app::report::Work;

/// Up to this many objects of a kind are read whole.
const FEW: u64 = 1000;

fn selectors(dialect: &dyn Dialect, queue: &str) -> [String; 3] {
    let is_native = *dialect.names() == WrapperSpec::NAMES;
    let at = if is_native {
        "status"
    } else {
        "status.wrapper"
    };
    [
        format!("{at}.state!=Pending,{at}.state!=Completed,{at}.state!=Failed"),
        format!("{at}.state=Pending,{at}.queue={queue}"),
        format!("{at}.state=Pending,{at}.reservedAt!="),
    ]
}

impl Session {
    /// `None` if the cluster does not have the kind.
    async fn count(&self, of: &Collection) -> Result<Option<u64>, ApiError> {
        #[derive(Deserialize)]
        struct Page {
            metadata: Rest,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Rest {
            remaining_item_count: Option<u64>,
        }
        let first = Request::list(&of.path(""), &[("limit", "1")]);
        match self.call::<Page>(first).await {
            Err(error) if error.code == Some(404) => Ok(None),
            page => Ok(Some(1 + page?.metadata.remaining_item_count.unwrap_or(0))),
        }
    }

    async fn competitors_of_kind(
        &self,
        dialect: &Arc<dyn Dialect>,
        count: Option<u64>,
        queue: &str,
    ) -> Result<Vec<Work>, ApiError> {
        let of = Collection::of(dialect.names());
        let select = async |selector: String| {
            let query = [("fieldSelector", selector.as_str()), FROM_CACHE];
            self.list(&of, "", &query).await
        };
        let lists = match count {
            None => Vec::new(),
            Some(..=FEW) => vec![self.list(&of, "", &[]).await?],
            Some(_) => try_join_all(selectors(&**dialect, queue).map(select)).await?,
        };
        let objects = lists.into_iter().flatten();
        Ok(objects.map(|object| Work::new(dialect, object)).collect())
    }

    /// With `asked` itself. `None` if all work must be read instead: there is little of it, the user may not list every
    /// namespace, or the API server is too old to select by these fields.
    pub(super) async fn competitors(&self, asked: &Work) -> Option<Vec<Work>> {
        let queue = &asked.record.as_ref()?.queue;
        let dialects = muster_dialects::known();
        let count =
            async |dialect: &Arc<dyn Dialect>| self.count(&Collection::of(dialect.names())).await;
        let counts = try_join_all(dialects.iter().map(count)).await.ok()?;
        if queue.is_empty() || counts.iter().all(|count| *count <= Some(FEW)) {
            return None;
        }
        let kinds = dialects.iter().zip(counts);
        let reads = kinds.map(|(dialect, count)| self.competitors_of_kind(dialect, count, queue));
        let all = try_join_all(reads).await.ok()?.into_iter().flatten();
        let by_key = all
            .chain([asked.clone()])
            .map(|work| (work.object.meta.key(), work));
        Some(BTreeMap::from_iter(by_key).into_values().collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_crd_of_every_dialect_offers_the_fields_that_are_selected() {
        for dialect in muster_dialects::known() {
            let definition = dialect.definition();
            let mut versions = definition["spec"]["versions"].as_array().unwrap().iter();
            let stored = versions.find(|version| version["storage"] == true).unwrap();
            let offered = stored["selectableFields"].as_array().unwrap();
            for term in selectors(&*dialect, "root.a").join(",").split(',') {
                let field = term.split(['!', '=']).next().unwrap();
                let wanted = json!({"jsonPath": format!(".{field}")});
                assert!(offered.contains(&wanted), "{:?} {field}", dialect.names());
            }
        }
    }
}
