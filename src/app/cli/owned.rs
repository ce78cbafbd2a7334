//! Creates the objects that belong to work that has just been created, such as a Spark application's shipped files.

use muster_engine::{Collection, Request};
use muster_workload::item::Resource;
use serde_json::Value;

use super::error::CommandError;
use super::{drafts, output};
use crate::app::client::Session;
use crate::app::draft::Draft;
use crate::app::draft::spark::set_owner;

/// The work owns them, so they go when it does. If one is refused, the work is deleted, since it could never start.
/// Without a session, nothing is created.
pub async fn create(
    session: Option<&Session>,
    work: &Draft<'_>,
    objects: Vec<Value>,
    dry_run: bool,
) -> Result<Vec<Value>, CommandError> {
    let (namespace, mut created) = (work.meta("namespace"), Vec::new());
    for mut object in objects {
        if !namespace.is_empty() {
            object["metadata"]["namespace"] = namespace.into();
        }
        let Some(session) = session else {
            created.push(object);
            continue;
        };
        set_owner(&mut object, &work.object);
        match drafts::create(session, &Draft::new(object), namespace, dry_run).await {
            Ok((object, warnings)) => {
                warnings.iter().for_each(output::warn);
                created.push(object);
            }
            Err(error) => {
                if !dry_run {
                    remove(session, work).await;
                }
                return Err(work.locate(error).into());
            }
        }
    }
    Ok(created)
}

async fn remove(session: &Session, work: &Draft<'_>) {
    let plural = Resource::from(work.kind()).plural;
    let path = Collection::all(work.api_version(), &plural)
        .object_path(work.meta("namespace"), work.meta("name"));
    if let Err(cause) = session
        .call::<Value>(Request::delete(path, work.meta("uid"), None))
        .await
    {
        output::warn(format!(
            "{} is left, and will never start: {cause}",
            work.reference()
        ));
    }
}
