//! The commands that install Muster. Each gives all that it printed if it succeeds, else its stderr.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use super::Cluster;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/muster");

static HELM: LazyLock<String> = LazyLock::new(|| tool("helm"));

fn tool(name: &str) -> String {
    let mut lab = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/cluster"));
    output(lab.args(["tool", name]), false)
        .unwrap()
        .trim()
        .to_owned()
}

fn output(command: &mut Command, with_notes: bool) -> Result<String, String> {
    let output = command.output().unwrap();
    let [out, notes] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() {
        Ok(if with_notes { out + &notes } else { out })
    } else {
        Err(notes)
    }
}

/// Nothing is inherited, so neither the user's cluster nor a HELM_* variable has a part in it.
pub fn run_installer(
    program: &str,
    cluster: Option<&Cluster>,
    arguments: &[&str],
) -> Result<String, String> {
    let home = tempfile::tempdir().unwrap();
    let kubeconfig = cluster.map_or(Path::new("absent"), |cluster| &cluster.kubeconfig);
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .env("HOME", home.path())
        .env("KUBECONFIG", kubeconfig);
    output(command.current_dir(&home), cluster.is_some())
}

pub fn helm(cluster: Option<&Cluster>, arguments: &[&str]) -> Result<String, String> {
    run_installer(
        &HELM,
        cluster,
        &[arguments, &["--namespace=muster-system"]].concat(),
    )
}

pub fn helm_3(cluster: &Cluster, arguments: &[&str]) -> Result<String, String> {
    run_installer(
        &tool("helm3"),
        Some(cluster),
        &[arguments, &["--namespace=muster-system"]].concat(),
    )
}

pub fn muster(cluster: Option<&Cluster>, arguments: &[&str]) -> Result<String, String> {
    run_installer(env!("CARGO_BIN_EXE_muster"), cluster, arguments)
}
