//! Follows a driver pod to its end, and prints what Spark would.

use std::process::ExitCode;
use std::time::Duration;

use muster_engine::{Collection, Request};
use serde_json::Value;

use crate::app::cli::error::CommandError;
use crate::app::cli::output;
use crate::app::client::Session;
use crate::app::report::spark_driver::{DriverPod, Outcome};
use crate::app::report::text::{safe, safe_lines};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub fn pod_path(namespace: &str, name: &str) -> String {
    Collection::all("v1", "pods").object_path(namespace, name)
}

fn log(message: &str) {
    let now = jiff::Zoned::now().strftime("%y/%m/%d %H:%M:%S");
    output::note(&format!("{now} INFO {}", safe_lines(message)));
}

/// `container` is the one that runs Spark.
pub async fn run(
    session: &Session,
    created: Value,
    container: &str,
    waits: bool,
) -> Result<ExitCode, CommandError> {
    let mut pod = DriverPod(created);
    let (path, uid) = (
        pod_path(&session.namespace, pod.name()),
        pod.uid().to_owned(),
    );
    let application = format!(
        "{} with submission ID {}:{}",
        pod.app_id(),
        session.namespace,
        pod.name()
    );
    log(&format!(
        "State changed, new state: {}",
        pod.describe(container)
    ));
    if !waits {
        log(&format!(
            "Deployed Spark application {application} into Kubernetes"
        ));
        return Ok(ExitCode::SUCCESS);
    }
    log(&format!(
        "Waiting for application {application} to finish..."
    ));
    let mut told = String::new();
    let outcome = loop {
        let line = safe(&pod.status_line());
        if line != told {
            log(&line);
            told = line;
        }
        if let Some(outcome) = pod.outcome(container) {
            break outcome;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        match session
            .call(Request::get(path.clone()))
            .await
            .map(DriverPod)
        {
            Ok(latest) if latest.uid() == uid => pod = latest,
            Err(error) if error.is_transient() => {}
            Err(error) if error.code != Some(404) => return Err(error.into()),
            _ => break Outcome::Stopped(pod.why_stopped()),
        }
    };
    match outcome {
        Outcome::Exited(code) => {
            log(&format!(
                "Container final statuses: {}",
                pod.describe(container)
            ));
            if let Some(why) = pod.disruption() {
                log(&format!("The driver was stopped: {why}"));
            }
            log(&format!("Application {application} finished"));
            if let Some(page) = session.history_page(&pod).await {
                log(&format!("History: {page}"));
            }
            Ok(code.into())
        }
        Outcome::Stopped(why) => Err(CommandError::DriverStopped { application, why }),
        Outcome::NeverAdmitted(why) => {
            session
                .call::<Value>(Request::delete(path, &uid, None))
                .await?;
            Err(CommandError::DriverStopped { application, why })
        }
    }
}
