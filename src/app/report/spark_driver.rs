//! A Spark driver's pod in the words of `spark-submit`, whose output tools such as Airflow parse.

use std::cmp::Ordering;

use muster_api::{Reason, json, labels};
use muster_dialects::spark::APP_ID_LABEL;
use muster_workload::view::Pod;
use serde_json::Value;

pub struct DriverPod(pub Value);

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// Spark's container has ended with this code.
    Exited(u8),
    /// It was deleted or evicted before it had a result.
    Stopped(String),
    /// It has waited too long, and will stay at the gate.
    NeverAdmitted(String),
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("N/A")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn container_lines(status: &Value) -> Vec<(&'static str, String)> {
    let state = &status["state"];
    let mut lines = vec![
        ("container name", &status["name"]),
        ("container image", &status["image"]),
    ];
    let (word, details): (_, &[_]) = match () {
        () if state["terminated"].is_object() => (
            "terminated",
            &[
                ("container started at", "startedAt"),
                ("container finished at", "finishedAt"),
                ("exit code", "exitCode"),
                ("termination reason", "reason"),
            ],
        ),
        () if state["running"].is_object() => ("running", &[("container started at", "startedAt")]),
        () => ("waiting", &[("pending reason", "reason")]),
    };
    let name = word.into();
    lines.push(("container state", &name));
    lines.extend(
        details
            .iter()
            .map(|(title, field)| (*title, &state[word][field])),
    );
    let shown = |value: &Value| {
        value
            .as_i64()
            .map_or_else(|| text(value).into(), |number| number.to_string())
    };
    Vec::from_iter(
        lines
            .into_iter()
            .map(|(title, value)| (title, shown(value))),
    )
}

impl DriverPod {
    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    pub fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    pub fn app_id(&self) -> &str {
        text(&self.0["metadata"]["labels"][APP_ID_LABEL])
    }

    fn condition(&self, name: &str, status: &str) -> Option<&Value> {
        let mut all = list(&self.0["status"]["conditions"]).iter();
        all.find(|one| one["type"] == name && one["status"] == status)
    }

    fn container(&self, name: &str) -> &Value {
        let mut all = list(&self.0["status"]["containerStatuses"]).iter();
        all.find(|one| one["name"] == name).unwrap_or(&Value::Null)
    }

    /// Why it has not started, if that is known.
    fn delay(&self) -> Option<&str> {
        let mut containers = list(&self.0["status"]["containerStatuses"]).iter();
        let in_queue = self
            .condition(labels::ADMITTED, "False")
            .and_then(|one| one["message"].as_str());
        in_queue
            .or_else(|| containers.find_map(|one| one["state"]["waiting"]["message"].as_str()))
            .or_else(|| {
                self.condition("PodScheduled", "False")
                    .filter(|one| one["reason"] == "Unschedulable")?["message"]
                    .as_str()
            })
    }

    pub fn status_line(&self) -> String {
        let delay = self
            .delay()
            .map(|words| format!(": {words}"))
            .unwrap_or_default();
        format!(
            "Application status for {} (phase: {}){delay}",
            self.app_id(),
            text(&self.0["status"]["phase"])
        )
    }

    /// Spark's own container comes last, because a parser takes the last exit code for the application's.
    pub fn describe(&self, container: &str) -> String {
        let (meta, spec, status) = (&self.0["metadata"], &self.0["spec"], &self.0["status"]);
        let labels = meta["labels"].as_object().into_iter().flatten();
        let labels = Vec::from_iter(labels.map(|(key, value)| format!("{key} -> {}", text(value))));
        let volumes = Vec::from_iter(list(&spec["volumes"]).iter().map(|one| text(&one["name"])));
        let mut lines = Vec::from(
            [
                ("pod name", self.name()),
                ("namespace", text(&meta["namespace"])),
                ("labels", &labels.join(", ")),
                ("pod uid", self.uid()),
                ("creation time", text(&meta["creationTimestamp"])),
                ("service account name", text(&spec["serviceAccountName"])),
                ("volumes", &volumes.join(", ")),
                ("node name", text(&spec["nodeName"])),
                ("start time", text(&status["startTime"])),
                ("phase", text(&status["phase"])),
            ]
            .map(|(title, value)| (title, value.to_owned())),
        );
        lines.extend(
            self.delay()
                .map(|words| ("waiting because", words.replace('\n', " "))),
        );
        let mut containers = Vec::from_iter(list(&status["containerStatuses"]));
        containers.sort_by_key(|one| one["name"] == container);
        lines.extend(containers.into_iter().flat_map(container_lines));
        String::from_iter(
            lines
                .iter()
                .map(|(title, value)| format!("\n  {title}: {value}")),
        )
    }

    /// Why the cluster or its queue has stopped it, if one has.
    pub fn disruption(&self) -> Option<&str> {
        let condition = self.condition("DisruptionTarget", "True");
        condition
            .map_or(&self.0["status"]["message"], |one| &one["message"])
            .as_str()
    }

    pub fn why_stopped(&self) -> String {
        self.disruption().unwrap_or("its driver was deleted").into()
    }

    /// Whether it was evicted, or deleted before it ended.
    fn was_stopped(&self) -> bool {
        let view = json::read("", &self.0.to_string())
            .ok()
            .and_then(|raw| Pod::read(&raw, None).ok());
        view.is_some_and(|pod| {
            pod.is_disruption_target || pod.end_to_deletion == Some(Ordering::Greater)
        })
    }

    /// `None` while it waits or runs. A sidecar that keeps the pod running does not count.
    pub fn outcome(&self, container: &str) -> Option<Outcome> {
        let code = self.container(container)["state"]["terminated"]["exitCode"].as_i64();
        let waiting = self.condition(labels::ADMITTED, "False");
        match code {
            // A program that handles the signal may exit with 0, and has still not done its work.
            Some(0) if self.was_stopped() => Some(Outcome::Stopped(self.why_stopped())),
            Some(code) => Some(Outcome::Exited(code.try_into().unwrap_or(1))),
            None if self.0["status"]["phase"] == "Failed" => {
                Some(Outcome::Stopped(self.why_stopped()))
            }
            None => waiting
                .filter(|one| one["reason"] == Reason::PendingTimeout.to_string())
                .map(|one| {
                    Outcome::NeverAdmitted(
                        text(&one["message"])
                            .split(';')
                            .next()
                            .unwrap_or_default()
                            .into(),
                    )
                }),
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;

    use super::*;

    fn pod(status: &str) -> DriverPod {
        let metadata = "{name: pi-1a-driver, uid: u, labels: {spark-app-selector: spark-1a, spark-role: driver}}";
        DriverPod(yaml(&format!(
            "{{metadata: {metadata}, spec: {{containers: []}}, status: {status}}}"
        )))
    }

    #[test]
    fn the_result_is_that_of_sparks_container_whatever_a_sidecar_does() {
        let ended =
            |name, code| format!("{{name: {name}, state: {{terminated: {{exitCode: {code}}}}}}}");
        let both = pod(&format!(
            "{{phase: Failed, containerStatuses: [{}, {}]}}",
            ended("spark", 0),
            ended("tail", 9)
        ));
        assert_eq!(both.outcome("spark"), Some(Outcome::Exited(0)));
        let text = both.describe("spark");
        assert!(
            text.rsplit("exit code: ")
                .next()
                .unwrap()
                .starts_with("0\n"),
            "{text}"
        );
        assert!(
            text.contains("pod name: pi-1a-driver\n")
                && text.contains("spark-app-selector -> spark-1a, ")
        );
        let with_sidecar = pod(&format!(
            "{{phase: Running, containerStatuses: [{}]}}",
            ended("spark", 3)
        ));
        assert_eq!(with_sidecar.outcome("spark"), Some(Outcome::Exited(3)));
        assert_eq!(with_sidecar.outcome("other"), None);
    }

    #[test]
    fn an_evicted_driver_has_not_succeeded_even_if_it_exits_with_0() {
        let evicted = pod(
            "{phase: Succeeded, conditions: [{type: DisruptionTarget, status: 'True', message: drained}], \
             containerStatuses: [{name: spark, state: {terminated: {exitCode: 0}}}]}",
        );
        assert_eq!(
            evicted.outcome("spark"),
            Some(Outcome::Stopped("drained".into()))
        );
    }
}
