//! Reads Kueue's quota objects from a cluster.

use muster_engine::Collection;
use muster_workload::view::Raw;

use super::Session;
use crate::app::api_error::FetchError;
use crate::app::import::{GROUP, Kind};

/// All objects of a kind, in the newest version that the cluster serves. `None` if it serves none.
pub async fn read_kueue(session: &Session, kind: Kind) -> Result<Option<Vec<Raw>>, FetchError> {
    for version in kind.versions() {
        let collection = Collection::all(&format!("{GROUP}/{version}"), kind.plural());
        let what = format!("{}.{GROUP}", kind.plural());
        match session.list(&collection, "", &[]).await {
            Ok(objects) => return Ok(Some(objects)),
            Err(cause) if cause.code == Some(404) => {}
            Err(cause) if cause.code == Some(403) => return Err(FetchError::Forbidden(what)),
            Err(cause) => return Err(FetchError::List { what, cause }),
        }
    }
    Ok(None)
}
