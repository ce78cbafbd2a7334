//! `--status` and `--kill`, which take a submission's id: `[namespace:]driver`, where the name may end in `*`.

use muster_api::{Span, names};
use muster_dialects::spark::{ROLE_LABEL, Role};
use muster_engine::{Collection, Request};
use serde_json::Value;

use super::follow::pod_path;
use crate::app::cli::error::CommandError;
use crate::app::cli::output;
use crate::app::client::{Connection, Session};
use crate::app::draft::spark::SparkFlagError;
use crate::app::report::spark_driver::DriverPod;
use crate::app::report::text::safe_lines;

#[derive(Clone, Copy)]
pub enum Operation {
    Status,
    /// With a grace period in seconds, or else the pod's own.
    Kill(Option<u32>),
}

impl Operation {
    /// `grace` is a number of seconds, or a duration such as `2m`.
    pub fn kill(grace: Option<&str>) -> Result<Self, SparkFlagError> {
        let seconds = |text: &str| {
            let of_span = || u32::try_from(text.parse::<Span>().ok()?.as_millis() / 1000).ok();
            let message =
                "spark.kubernetes.appKillPodDeletionGracePeriod: write a time such as 30s";
            text.parse()
                .ok()
                .or_else(of_span)
                .ok_or(SparkFlagError::Setting(message.into()))
        };
        grace.map(seconds).transpose().map(Self::Kill)
    }
}

pub fn checked_namespace(name: &str) -> Result<&str, CommandError> {
    Some(name)
        .filter(|name| names::dns_label(name) == *name)
        .ok_or_else(|| CommandError::BadNamespace(name.into()))
}

pub async fn run(
    connection: &Connection,
    operation: Operation,
    id: &str,
    namespace: &str,
) -> Result<(), CommandError> {
    let (namespace, name) = id.split_once(':').unwrap_or((namespace, id));
    let session = Session::open(connection, Some(checked_namespace(namespace)?)).await?;
    let selector = format!("{ROLE_LABEL}={}", Role::Driver);
    let mut drivers = session
        .list(
            &Collection::all("v1", "pods"),
            namespace,
            &[("labelSelector", &selector)],
        )
        .await?;
    drivers.retain(|pod| {
        name.strip_suffix('*')
            .map_or(pod.meta.name == name, |start| {
                pod.meta.name.starts_with(start)
            })
    });
    if drivers.is_empty() {
        output::note(if name.ends_with('*') {
            "No applications found."
        } else {
            "Application not found."
        });
    }
    for driver in drivers {
        let pod = DriverPod(driver.read()?);
        let Operation::Kill(grace) = operation else {
            output::note(&safe_lines(&format!(
                "Application status (driver): {}",
                pod.describe("")
            )));
            continue;
        };
        match session
            .call::<Value>(Request::delete(
                pod_path(namespace, pod.name()),
                pod.uid(),
                grace,
            ))
            .await
        {
            Err(error) if error.code != Some(404) => return Err(error.into()),
            _ => output::note(&format!("Deleting driver pod: {}.", pod.name())),
        }
    }
    Ok(())
}
