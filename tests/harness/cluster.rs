//! The local cluster of `tests/lab/cluster serve`, with Muster's CRDs installed.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::api::Api;
use super::{DEFINITION, Json, ordering};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Copy, PartialEq)]
pub enum Nodes {
    /// Each test registers its own.
    Simulated,
    /// All tests share the one real node, which has Spark's images and lab.local/muster:test.
    Real,
}

pub struct Cluster {
    pub api: Api,
    pub nodes: Nodes,
    pub kubeconfig: PathBuf,
    pub state: PathBuf,
    pub kubectl: PathBuf,
    /// It stops when its stdin closes, so it cannot outlive this process.
    _serve: Child,
}

impl Cluster {
    /// Starts `tests/lab/cluster`, and returns it with its first line. It stops when its stdin closes, so it cannot
    /// outlive this process.
    pub fn start_script(arguments: impl FnOnce(&mut Command) -> &mut Command) -> (Child, String) {
        let mut command = Command::new(Path::new(PROJECT).join("tests/lab/cluster"));
        let mut child = arguments(&mut command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        (child, line)
    }

    /// `definitions` are CRDs to install beside Muster's own.
    pub fn start(nodes: Nodes, definitions: &[Value]) -> Self {
        Self::empty(nodes).with_definitions(definitions)
    }

    /// As `start`, with simulated nodes and one more flag for the API server.
    pub fn with_api_flag(flag: &str, definitions: &[Value]) -> Self {
        Self::serve(Nodes::Simulated, &[&format!("--api-flag={flag}")])
            .with_definitions(definitions)
    }

    fn with_definitions(self, definitions: &[Value]) -> Self {
        self.install(&format!("{PROJECT}/crds"), "");
        definitions
            .iter()
            .for_each(|definition| self.define(definition));
        self
    }

    /// With nothing of Muster's installed.
    pub fn empty(nodes: Nodes) -> Self {
        let image = std::env::var("MUSTER_IMAGE").map_or_else(
            |_| format!("--muster={}", env!("CARGO_BIN_EXE_muster")),
            |archive| format!("--image={archive}"),
        );
        let real = ["--real-node", "--spark", &image];
        Self::serve(nodes, if nodes == Nodes::Real { &real } else { &[] })
    }

    /// With nothing of Muster's installed, and an API server that serves mutating admission policies.
    pub fn with_mutating_policies() -> Self {
        Self::serve(Nodes::Simulated, &["--next"])
    }

    /// With nothing of Muster's installed, in a network namespace of its own. It needs root.
    pub fn isolated() -> Self {
        Self::serve(Nodes::Simulated, &["--isolated"])
    }

    /// With these objects in etcd before anything else starts, as after a restore from a backup. It has no CRDs.
    pub fn restored(objects: &[Value]) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        objects
            .iter()
            .for_each(|object| writeln!(&file, "{object}").unwrap());
        Self::serve(
            Nodes::Simulated,
            &["--restore", file.path().to_str().unwrap()],
        )
    }

    fn serve(nodes: Nodes, flags: &[&str]) -> Self {
        let (serve, line) = Self::start_script(|script| script.arg("serve").args(flags));
        let paths: Value = serde_json::from_str(&line)
            .expect("the cluster did not start; its own words are above");
        let [kubeconfig, kubectl, state] =
            ["kubeconfig", "kubectl", "state"].map(|key| PathBuf::from(paths.text(key)));
        Self {
            api: Api::connect(&kubeconfig),
            nodes,
            kubeconfig,
            state,
            kubectl,
            _serve: serve,
        }
    }

    /// Installs a CRD, and waits until its kind is served.
    pub fn define(&self, definition: &Value) {
        self.install("-", &definition.to_string());
        ordering::note_answer("GET", &DEFINITION.path(""), None);
    }

    pub fn apply_policy(&self) {
        self.kubectl(&["apply", "-f", &format!("{PROJECT}/crds/policy")], "")
            .unwrap();
    }

    fn install(&self, file: &str, input: &str) {
        let names = self
            .kubectl(&["apply", "-o", "name", "-f", file], input)
            .unwrap();
        // Not --for=condition, which fails outright on a CRD whose conditions are still null.
        let established =
            r#"--for=jsonpath={.status.conditions[?(@.type=="Established")].status}=True"#;
        let arguments: Vec<_> = ["wait", "--timeout=60s", established]
            .into_iter()
            .chain(names.lines())
            .collect();
        self.kubectl(&arguments, "").unwrap();
    }

    /// Its stdout if it succeeds, else its stderr.
    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let mut command = Command::new(&self.kubectl);
        command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() {
            Ok(text(output.stdout))
        } else {
            Err(text(output.stderr))
        }
    }
}
