//! The controller's Deployment, from which a user learns its flags.

use clap::Parser;
use muster_engine::Collection;
use muster_workload::view::Raw;
use serde_json::Value;

use super::Session;
use crate::app::api_error::ApiError;
use crate::app::install::NAME;
use crate::app::options::{ControllerFlags, Options};
use crate::app::report::controller_status::ControllerDeployment;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    arguments: ControllerFlags,
}

/// Reads a controller's Deployment, and its options if its flags can be parsed. `None` if it runs something else.
fn read(deployment: &Raw) -> Option<(ControllerDeployment, Option<Options>)> {
    let object: Value = deployment.read().ok()?;
    let pod = &object["spec"]["template"]["spec"];
    let words = pod["containers"].as_array()?.iter().find_map(|container| {
        let all = [&container["command"], &container["args"]]
            .into_iter()
            .filter_map(Value::as_array)
            .flatten();
        let words = Vec::from_iter(
            all.filter_map(Value::as_str)
                .skip_while(|word| *word != "controller"),
        );
        (!words.is_empty()).then_some(words)
    })?;
    let flags = Flags::try_parse_from(words).map(|flags| flags.arguments);
    let process = flags.as_ref().ok().map(|flags| &flags.process);
    let controller = ControllerDeployment {
        namespace: deployment.meta.namespace.to_string(),
        name: deployment.meta.name.to_string(),
        account: pod["serviceAccountName"]
            .as_str()
            .unwrap_or("default")
            .to_owned(),
        replicas: object["spec"]["replicas"].as_u64().unwrap_or(1),
        ready: object["status"]["readyReplicas"].as_u64().unwrap_or(0),
        lease_namespace: process.and_then(|process| process.lease_namespace.clone()),
        elects: process.is_none_or(|process| !process.no_leader_election),
        unread_flags: flags
            .as_ref()
            .err()
            .and_then(|error| Some(error.to_string().lines().next()?.to_owned())),
    };
    Some((controller, flags.ok().map(|flags| flags.options)))
}

/// The Deployments of the controller, and the options of the first. The defaults stand in where there is none to read.
pub async fn controllers(
    session: &Session,
) -> (Result<Vec<ControllerDeployment>, ApiError>, Options) {
    let (deployments, label) = (
        Collection::all("apps/v1", "deployments"),
        format!("app.kubernetes.io/name={NAME}"),
    );
    match session
        .list(&deployments, "", &[("labelSelector", &label)])
        .await
    {
        Ok(found) => {
            let (controllers, options): (Vec<_>, Vec<_>) = found.iter().filter_map(read).unzip();
            (
                Ok(controllers),
                options.into_iter().flatten().next().unwrap_or_default(),
            )
        }
        Err(error) => (Err(error), Options::default()),
    }
}
