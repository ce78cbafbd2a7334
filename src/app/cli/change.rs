//! `muster suspend`, `resume` and `delete`. A failure with one piece of work does not stop the rest.

use http::Method;
use muster_api::labels;
use muster_engine::Request;
use muster_workload::view::Meta;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::error::CommandError;
use super::flags::Targets;
use super::output::{all_of, say, warn};
use crate::app::client::{Connection, Found, Route, Session, runtime};
use crate::app::report::{Kind, SuspendError, unmarking};

#[derive(clap::Args)]
pub struct Deletion {
    #[command(flatten)]
    targets: Targets,
    /// Wait until the object is gone. With --wait=false the command returns at once
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait: bool,
}

/// The user's own objects that plain work consists of, each with its path.
async fn own_objects(
    session: &Session,
    found: &Found,
) -> Result<Vec<(String, Meta)>, CommandError> {
    let mut all = Vec::new();
    if let Found::Work(work) = found
        && let Some(plain) = &work.plain
    {
        for objects in session.own_objects(std::slice::from_ref(work), "").await {
            let with_path = |meta: Meta| {
                (
                    plain.collection().object_path(&meta.namespace, &meta.name),
                    meta,
                )
            };
            all.extend(objects?.into_iter().map(|object| with_path(object.meta)));
        }
    }
    Ok(all)
}

fn patch_of(found: &Found, suspend: bool) -> Result<Option<Value>, SuspendError> {
    match found {
        Found::Work(work) if suspend => work.suspension(),
        Found::Work(work) => work.resumption(),
        Found::Schedule(schedule) => Ok(schedule.suspension(suspend)),
    }
}

/// The patches that suspend or resume it, each with its path.
async fn patches(
    session: &Session,
    found: &Found,
    suspend: bool,
) -> Result<Vec<(String, Value)>, CommandError> {
    let mut all = Vec::from_iter(patch_of(found, suspend)?.map(|patch| (found.path(), patch)));
    if !suspend
        && found
            .object()
            .meta
            .label_or_annotation(labels::SUSPEND)
            .is_some()
    {
        let objects = own_objects(session, found).await?.into_iter();
        all.extend(objects.filter_map(|(path, meta)| Some((path, unmarking(&meta)?))));
    }
    Ok(all)
}

fn patch(
    connection: &Connection,
    targets: &Targets,
    suspend: bool,
    [verb, done, unchanged]: [&'static str; 3],
) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let ((session, all), mut results) =
            (targets.find(connection, Route::Wrapper).await?, Vec::new());
        let one = async |found: &Found| {
            let all = patches(&session, found, suspend).await?;
            let word = if all.is_empty() { unchanged } else { done };
            for (path, patch) in all {
                session
                    .call::<IgnoredAny>(Request::merge_patch(&path, &patch))
                    .await?;
            }
            Ok::<_, CommandError>(word)
        };
        let has_ended =
            |found: &Found| matches!(found, Found::Work(work) if work.summary().state.is_final());
        // Work that has ended is an error only if it was asked for by name.
        for found in all
            .iter()
            .filter(|found| targets.are_named() || !has_ended(found))
        {
            let result = one(found).await.map_err(|cause| CommandError::Change {
                verb,
                name: found.reference(),
                cause: cause.into(),
            });
            if let Found::Schedule(schedule) = found
                && suspend
                && result.is_ok()
            {
                let open = schedule
                    .runs
                    .iter()
                    .filter(|run| !run.summary().state.is_final());
                open.for_each(|run| {
                    warn(format!(
                        "its run {} is not suspended with it",
                        run.object.meta.name
                    ))
                });
            }
            results.push(
                result.and_then(|word| say(&format!("{} {word}", found.reference())).map(drop)),
            );
        }
        all_of(results)
    })
}

pub fn suspend(connection: &Connection, targets: &Targets) -> Result<(), CommandError> {
    patch(
        connection,
        targets,
        true,
        ["suspend", "suspended", "is suspended already"],
    )
}

pub fn resume(connection: &Connection, targets: &Targets) -> Result<(), CommandError> {
    patch(
        connection,
        targets,
        false,
        ["resume", "resumed", "is not suspended"],
    )
}

/// Deletes it, and returns the objects that are going, each with its path. Of plain work it deletes the user's own
/// objects, since the controller would only replace their Wrapper.
async fn remove(session: &Session, found: &Found) -> Result<Vec<(String, Meta)>, CommandError> {
    let mut all = own_objects(session, found).await?;
    let (own, count) = ((found.path(), found.object().meta.clone()), all.len());
    all.push(own);
    // The garbage collector removes a Wrapper with its owner, but that of a gang has none.
    let is_collected = matches!(found, Found::Work(work) if count > 0 && work.kind() != Kind::GANG);
    for (path, meta) in &all[..count + usize::from(!is_collected)] {
        let options =
            json!({"propagationPolicy": "Background", "preconditions": {"uid": meta.uid}});
        let request = Request {
            method: Method::DELETE,
            body: options.to_string(),
            ..Request::get(path.clone())
        };
        match session.call::<IgnoredAny>(request).await {
            // A 404 is no error: a wrapper that is an item may have been deleted with its outer wrapper.
            Err(error) if error.code != Some(404) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(all)
}

pub fn delete(
    connection: &Connection,
    Deletion { targets, wait }: &Deletion,
) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let (session, all) = targets.find(connection, Route::OwnName).await?;
        let (mut results, mut going) = (Vec::new(), Vec::new());
        for found in &all {
            results.push(match remove(&session, found).await {
                Ok(objects) => {
                    if *wait && matches!(found, Found::Work(_)) {
                        going.extend(objects);
                    }
                    say(&format!("{} deleted", found.reference())).map(drop)
                }
                Err(cause) => Err(CommandError::Change {
                    verb: "delete",
                    name: found.reference(),
                    cause: cause.into(),
                }),
            });
        }
        for (path, meta) in going {
            results.push(
                session
                    .until_gone(&path, &meta.uid)
                    .await
                    .map_err(Into::into),
            );
        }
        all_of(results)
    })
}
