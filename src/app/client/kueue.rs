//! Reads Kueue's quota objects from a cluster.

use muster_workload::view::Raw;

use super::Session;
use crate::app::api_error::FetchError;
use crate::app::import::{GROUP, Kind};

/// All objects of a kind, in the newest version that the cluster serves. `None` if it serves none.
pub async fn read_kueue(session: &Session, kind: Kind) -> Result<Option<Vec<Raw>>, FetchError> {
    let plural = kind.plural();
    let objects = session
        .list_first_served(GROUP, kind.versions(), plural)
        .await;
    objects.map_err(|error| FetchError::unlisted(&format!("{plural}.{GROUP}"), error))
}
