//! `muster suspend`, `resume` and `delete`. A failure with one piece of work does not stop the rest.

use std::ops::ControlFlow;

use http::Method;
use muster_engine::Request;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::error::CommandError;
use super::flags::Targets;
use super::output::{all_of, say, warn};
use crate::app::client::{Connection, Found, runtime};
use crate::app::report::SuspendError;

#[derive(clap::Args)]
pub struct Deletion {
    #[command(flatten)]
    targets: Targets,
    /// Wait until the object is gone. With --wait=false the command returns at once
    #[arg(long, value_name = "BOOL", action = clap::ArgAction::Set, default_value_t = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait: bool,
}

fn patch_of(found: &Found, suspend: bool) -> Result<Option<Value>, SuspendError> {
    match found {
        Found::Work(work) if suspend => work.suspension(),
        Found::Work(work) => work.resumption(),
        Found::Schedule(schedule) => Ok(schedule.suspension(suspend)),
    }
}

fn patch(
    connection: &Connection,
    targets: &Targets,
    suspend: bool,
    [verb, done, unchanged]: [&'static str; 3],
) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let ((session, all), mut results) = (targets.find(connection).await?, Vec::new());
        let one = async |found: &Found| {
            let Some(patch) = patch_of(found, suspend)? else {
                return Ok::<_, CommandError>(unchanged);
            };
            let (content_type, body) = ("application/merge-patch+json", patch.to_string());
            let request = Request {
                method: Method::PATCH,
                content_type,
                body,
                ..Request::get(found.path())
            };
            session.call::<IgnoredAny>(request).await?;
            Ok(done)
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

pub fn delete(
    connection: &Connection,
    Deletion { targets, wait }: &Deletion,
) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let ((session, all), mut results, mut going) = (targets.find(connection).await?, Vec::new(), Vec::new());
        for found in &all {
            let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": found.object().meta.uid}});
            let request = Request { method: Method::DELETE, body: options.to_string(), ..Request::get(found.path()) };
            results.push(match session.call::<IgnoredAny>(request).await {
                // A 404 is no error: a wrapper that is an item may have been deleted with its outer wrapper.
                Err(error) if error.code != Some(404) => {
                    Err(CommandError::Change { verb: "delete", name: found.reference(), cause: Box::new(error.into()) })
                }
                _ => {
                    going.extend(if let Found::Work(work) = found { Some(work) } else { None });
                    say(&format!("{} deleted", found.reference())).map(drop)
                }
            });
        }
        for work in going.into_iter().filter(|_| *wait) {
            results.push(
                session.poll(work, async |_| ControlFlow::<()>::Continue(())).await.map(drop).map_err(Into::into),
            );
        }
        all_of(results)
    })
}
