//! Reads what `muster why` needs to explain one piece of work.

use muster_api::{State, labels};
use muster_engine::{Collection, Request};
use muster_workload::view::Raw;
use serde_json::Value;

use super::doctor::denied;
use super::{Session, read_snapshot, try_send};
use crate::app::api_error::FetchError;
use crate::app::report::Work;
use crate::app::report::schedule::Schedule;
use crate::app::report::why::{
    Descendants, Explanation, FailedPod, Holdup, Remedy, ScheduleExplanation, excerpt,
};

/// How much of a log's end is searched for the cause.
const LOG_LINES: u32 = 1000;
const LOG_BYTES: u32 = 1 << 22;

async fn descendants(session: &Session, work: &Work) -> Descendants {
    let (meta, mut descendants) = (&work.object.meta, Descendants::default());
    let own = format!("{}={}", labels::WRAPPER_UID, meta.uid);
    descendants.inner = session
        .work(&meta.namespace, &[("labelSelector", &own)])
        .await
        .work;
    match session.pods(work).await {
        Ok(pods) => descendants.pods = pods,
        Err(error) => descendants
            .unseen
            .push(format!("its pods cannot be read: {error}")),
    }
    descendants
}

async fn log(
    session: &Session,
    namespace: &str,
    pod: &str,
    container: &str,
) -> Result<String, FetchError> {
    let pod = Collection::all("v1", "pods").object_path(namespace, pod);
    let path =
        format!("{pod}/log?container={container}&tailLines={LOG_LINES}&limitBytes={LOG_BYTES}");
    Ok(try_send(&session.client, Request::get(path)).await?.0)
}

/// Adds an excerpt of a failed pod's log, from the pod or else from the copy that the controller saved.
async fn quote_log(
    session: &Session,
    work: &Work,
    cause: &mut FailedPod,
) -> Result<(), FetchError> {
    let namespace = &work.object.meta.namespace;
    let text = match &cause.container {
        Some(container) => log(session, namespace, &cause.pod, container).await?,
        None if cause.gone => {
            // A later attempt's pod can have the name of the one whose log was saved.
            let attempt = work
                .record
                .as_ref()
                .map(|record| record.attempt.to_string());
            let saved = session.saved_logs(work).await?.into_iter().find(|saved| {
                saved.pod == cause.pod
                    && (cause.item.contains('/') || Some(&saved.attempt) == attempt.as_ref())
            });
            let Some(saved) = saved else { return Ok(()) };
            cause.log_command = Some(format!(
                "muster logs --previous -n {namespace} {}",
                work.reference()
            ));
            saved.text
        }
        None => return Ok(()),
    };
    // A program that was killed for memory logged no error, so an earlier one in its log would mislead.
    cause.log = if cause.reason == "OOMKilled" {
        excerpt::end(&text)
    } else {
        excerpt::cause(&text)
    };
    Ok(())
}

async fn refused_executors(session: &Session, driver: &Raw) -> Result<Option<Holdup>, FetchError> {
    let (meta, pod) = (&driver.meta, driver.read::<Value>()?);
    for container in pod["spec"]["containers"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|one| one["name"].as_str())
    {
        if let Some(message) =
            excerpt::refusal(&log(session, &meta.namespace, &meta.name, container).await?)
        {
            let what = format!("the executors of pod {}", meta.name);
            return Ok(Some(Holdup {
                what,
                reason: "Refused".into(),
                message: format!("its log says: {message}"),
            }));
        }
    }
    Ok(None)
}

async fn withhold_forbidden(session: &Session, remedies: &mut [Remedy]) {
    let needs = remedies
        .iter()
        .filter_map(|remedy| remedy.needs.clone())
        .collect();
    // Where rights cannot be reviewed, the API server will tell the user who runs the command.
    let lacking = denied(session, None, needs).await.unwrap_or_default();
    let is_forbidden = |remedy: &&mut Remedy| {
        remedy
            .needs
            .as_ref()
            .is_some_and(|right| lacking.contains(right))
    };
    remedies
        .iter_mut()
        .filter(is_forbidden)
        .for_each(Remedy::withhold_command);
}

async fn of_started(session: &Session, work: &Work) -> Explanation {
    let descendants = descendants(session, work).await;
    let mut answer = Explanation::of_started(work, &descendants, jiff::Timestamp::now().into());
    let unread = |pod: &str, error| format!("the log of pod {pod} cannot be read: {error}");
    if let Some(cause) = answer.failures.first_mut()
        && let Err(error) = quote_log(session, work, cause).await
    {
        answer.unseen.push(unread(&cause.pod, error));
    }
    for driver in descendants.drivers_without_executors(work) {
        match refused_executors(session, driver).await {
            Ok(holdup) => answer.holdups.extend(holdup),
            Err(error) => answer.unseen.push(unread(&driver.meta.name, error)),
        }
    }
    answer
}

/// The session's namespace should be the work's, since a user without cluster-wide rights reads only that one.
pub async fn why(session: &Session, work: &Work) -> Result<Explanation, FetchError> {
    let is_ours = work.dialect.record(&work.object).is_ok() && work.object.meta.deleted.is_none();
    let mut answer = match is_ours
        && work
            .record
            .as_ref()
            .is_none_or(|record| record.state == State::Pending)
    {
        true => Explanation::of_waiting(work, &read_snapshot(session, &[], Some(work)).await?),
        false => of_started(session, work).await,
    };
    withhold_forbidden(session, &mut answer.remedies).await;
    Ok(answer)
}

pub async fn why_schedule(
    session: &Session,
    schedule: &Schedule,
) -> Result<ScheduleExplanation, FetchError> {
    let latest = match schedule.runs.first() {
        Some(run) => Some(why(session, run).await?),
        None => None,
    };
    let mut answer = ScheduleExplanation::new(schedule, latest, jiff::Timestamp::now().into());
    withhold_forbidden(session, &mut answer.remedies).await;
    Ok(answer)
}
