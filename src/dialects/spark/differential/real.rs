//! Runs real Spark, with nothing of this machine's settings and no server but the mock.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::mock_api::MockApi;
use crate::spark::{Application, Files, Role};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// The first two cut the cost of a short run.
const JVM_OPTIONS: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
                           -Dkubernetes.auth.tryKubeConfig=false -Dkubernetes.auth.tryServiceAccount=false";

pub struct Spark {
    pub version: String,
    home: PathBuf,
    java: PathBuf,
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn directory(path: PathBuf, files: &Files) -> PathBuf {
    fs::create_dir(&path).unwrap();
    files
        .iter()
        .for_each(|(name, text)| fs::write(path.join(name), text).unwrap());
    path
}

impl Spark {
    pub fn install(versions: &[&str]) -> Vec<Self> {
        let line = output(
            Command::new(format!("{PROJECT}/tests/lab/cluster"))
                .arg("spark")
                .args(versions),
        );
        let folders: Value = serde_json::from_str(&line).unwrap();
        let path = |folder: &Value| PathBuf::from(folder.as_str().unwrap());
        let release = |version: &&str| Self {
            version: (*version).to_owned(),
            home: path(&folders["spark"][version]),
            java: path(&folders["java"]),
        };
        versions.iter().map(release).collect()
    }

    fn command(&self, program: PathBuf, scratch: &Path) -> Command {
        let mut command = Command::new("timeout");
        command
            .arg("300")
            .arg(program)
            .current_dir(scratch)
            .env_clear();
        command
            .env("HOME", scratch)
            .env("SPARK_HOME", &self.home)
            .env("JAVA_HOME", &self.java);
        command.envs([
            ("PATH", "/usr/bin:/bin"),
            ("LC_ALL", "C.UTF-8"),
            ("JAVA_TOOL_OPTIONS", JVM_OPTIONS),
        ]);
        command.envs([
            ("SPARK_LOCAL_IP", "127.0.0.1"),
            ("HADOOP_USER_NAME", "submitter"),
        ]);
        command
    }

    /// Returns the objects that `spark-submit` creates. `app` gains the settings that lead to the mock.
    pub fn submit(&self, app: &mut Application) -> Vec<Value> {
        let (api, scratch) = (MockApi::start(), TempDir::new().unwrap());
        app.conf
            .insert("spark.master".into(), format!("k8s://{}", api.url));
        app.conf.insert(
            "spark.kubernetes.submission.waitAppCompletion".into(),
            "false".into(),
        );
        for text in app.conf.values_mut().chain([&mut app.program.resource]) {
            *text = text.replace("http://files", &api.url);
        }
        let mut command = self.command(self.home.join("bin/spark-submit"), scratch.path());
        command.env(
            "SPARK_CONF_DIR",
            directory(scratch.path().join("conf"), &app.conf_files),
        );
        if !app.hadoop_files.is_empty() {
            command.env(
                "HADOOP_CONF_DIR",
                directory(scratch.path().join("hadoop"), &app.hadoop_files),
            );
        }
        let mut conf = app.conf.clone();
        conf.insert("spark.kubernetes.namespace".into(), app.namespace.clone());
        conf.entry("spark.app.name".into())
            .or_insert(app.name.clone());
        for role in [Role::Driver, Role::Executor]
            .into_iter()
            .filter(|role| !app.template(*role).is_null())
        {
            let (file, template) = (
                scratch.path().join(format!("{role}.json")),
                app.template(role),
            );
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
            fs::write(&file, pod.to_string()).unwrap();
            conf.insert(role.key("podTemplateFile"), file.display().to_string());
        }
        command.args(["--deploy-mode", "cluster"]);
        command.args(
            conf.iter()
                .flat_map(|(key, value)| ["--conf".into(), format!("{key}={value}")]),
        );
        let program = &app.program;
        let options = [
            ["--class", &program.main_class],
            ["--proxy-user", &program.proxy_user],
        ];
        command.args(
            options
                .into_iter()
                .filter(|[_, value]| !value.is_empty())
                .flatten(),
        );
        output(command.arg(&program.resource).args(&program.arguments));
        api.objects()
    }

    /// For each submission's objects: the `properties` as Spark reads them, the first `executor`, and the `initial`
    /// number of them. One JVM does all.
    pub fn read_as_the_driver<'a>(
        &self,
        submissions: impl Iterator<Item = &'a Value>,
    ) -> Vec<Value> {
        let (api, scratch) = (MockApi::start(), TempDir::new().unwrap());
        let mut command = self.command(self.java.join("bin/java"), scratch.path());
        command.env(
            "SPARK_CONF_DIR",
            directory(scratch.path().join("conf"), &Files::new()),
        );
        command.arg("-cp").arg(self.home.join("jars/*"));
        command
            .arg(format!(
                "{PROJECT}/src/dialects/spark/differential/FirstExecutor.java"
            ))
            .arg(&api.url);
        for (index, objects) in submissions.enumerate() {
            let maps = ["conf", "template"]
                .into_iter()
                .filter_map(|map| objects[map]["data"].as_object())
                .flatten();
            let files = maps
                .map(|(name, text)| (name.clone(), text.as_str().unwrap().to_owned()))
                .collect();
            command.arg(directory(scratch.path().join(index.to_string()), &files));
        }
        output(&mut command)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
