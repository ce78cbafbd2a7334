//! `muster describe`.

use muster_api::Time;
use muster_engine::Collection;
use muster_workload::view::{Pod, Raw};

use super::error::CommandError;
use super::flags::Targets;
use super::output::{show, warn};
use crate::app::api_error::ApiError;
use crate::app::client::{Connection, Found, Route, Session, runtime};
use crate::app::report::Work;
use crate::app::report::describe::describe;

async fn of_work(session: &Session, work: &Work, now: Time) -> String {
    let seen = |what: &str, list: Result<Vec<Raw>, ApiError>| {
        list.inspect_err(|cause| warn(format!("its {what} cannot be read: {cause}")))
            .unwrap_or_default()
    };
    let meta = &work.object.meta;
    let events = async |fields: String| {
        session
            .list(
                &Collection::all("v1", "events"),
                &meta.namespace,
                &[("fieldSelector", &fields)],
            )
            .await
    };
    let (pods, own, others) = tokio::join!(
        session.pods_with_gated(work),
        events(work.event_selector()),
        events(format!(
            "type=Warning,involvedObject.uid!={}",
            work.event_uid()
        )),
    );
    let pods = Vec::from_iter(
        seen("pods", pods)
            .iter()
            .filter_map(|pod| Pod::read(pod, None).ok()),
    );
    let events = seen("events", own.and_then(|own| Ok([own, others?].concat())));
    describe(
        work,
        &pods,
        &Vec::from_iter(events.iter().filter_map(|event| event.read().ok())),
        now,
    )
}

pub fn run(connection: &Connection, targets: &Targets) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let (session, all) = targets.find(connection, Route::Part).await?;
        for (index, found) in all.iter().enumerate() {
            let (gap, now) = (
                if index > 0 { "\n\n" } else { "" },
                jiff::Timestamp::now().into(),
            );
            let text = match found {
                Found::Work(work) => of_work(&session, work, now).await,
                Found::Schedule(schedule) => schedule.describe(now),
            };
            if !show(&format!("{gap}{text}"))? {
                break;
            }
        }
        Ok(())
    })
}
