//! Whole submissions. What Muster does exactly as Spark does is left to `differential`.

mod executors;
mod files;
mod items;
mod refusals;
mod sizes;

use serde_json::Value;

use super::{Application, Files, Names, Program, Submission, properties};

/// `K.` stands for `spark.kubernetes.`
fn full(key: &str) -> String {
    key.strip_prefix("K.")
        .map_or(key.to_owned(), |rest| format!("spark.kubernetes.{rest}"))
}

/// A JVM application on Spark 4.0, with settings written as in `spark-defaults.conf`, where `;` also ends a line.
pub fn application(settings: &str) -> Application {
    let settings =
        properties::read(&format!("K.container.image spark\n{settings}").replace(';', "\n"))
            .unwrap();
    Application {
        version: "4.0.1".into(),
        namespace: "team".into(),
        name: "pi".into(),
        id: "pi-0".into(),
        names: Names::with_prefix("pi-0"),
        program: Program {
            resource: "local:///pi.jar".into(),
            main_class: "Pi".into(),
            ..Program::default()
        },
        conf: settings
            .into_iter()
            .map(|(key, value)| (full(&key), value))
            .collect(),
        ..Application::default()
    }
}

fn submit(settings: &str) -> Submission {
    application(settings).submit().unwrap()
}

fn properties_of(submission: &Submission) -> Files {
    properties::read(
        submission.conf_map["data"]["spark.properties"]
            .as_str()
            .unwrap(),
    )
    .unwrap()
}

fn template_of(submission: &Submission) -> Value {
    let data = &submission.template_map.as_ref().unwrap()["data"];
    serde_json::from_str(data["podspec-configmap-key"].as_str().unwrap()).unwrap()
}

fn warned(submission: &Submission) -> Vec<String> {
    submission
        .warnings
        .iter()
        .map(|warning| warning.setting.to_string())
        .collect()
}

fn spark_container(pod: &Value) -> &Value {
    pod["spec"]["containers"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
}
