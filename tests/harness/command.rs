//! The `muster` command, as a user runs it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::*;

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Closes its input, and waits for its end.
    pub fn of(mut child: Child, input: &str) -> Self {
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    /// What it printed, if it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.out
    }
}

/// With all three streams piped.
pub fn start_muster(kubeconfig: &Path, arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
    command.args(arguments).env("KUBECONFIG", kubeconfig);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

impl Scenario {
    /// A kubeconfig whose context has this scenario's namespace, for this user or else the administrator.
    pub fn kubeconfig(&self, user: Option<&str>) -> PathBuf {
        let (cluster, namespace) = (&self.lab.cluster, self.namespace.as_str());
        let config = yaml(&fs::read_to_string(&cluster.kubeconfig).unwrap());
        let config = config
            .set("contexts.0.context.namespace", namespace)
            .set("users.0.user.as", user);
        let path = cluster.state.join(format!(
            "kubeconfig-{namespace}-{}",
            user.unwrap_or_default()
        ));
        if !path.exists() {
            fs::write(&path, config.to_string()).unwrap();
        }
        path
    }

    pub fn muster(&self, arguments: &[&str], input: &str) -> Ran {
        self.in_order(arguments, input, || {
            Ran::of(start_muster(&self.kubeconfig(None), arguments), input)
        })
    }

    /// The kubeconfig of a user who may do anything in this scenario's namespace, and nothing outside it.
    pub fn tenant(&self) -> PathBuf {
        let (name, user) = (
            format!("tenant-{}", self.namespace),
            format!("--user=tenant-{}", self.namespace),
        );
        self.kubectl(
            &[
                "create",
                "rolebinding",
                "tenant",
                "--clusterrole=cluster-admin",
                &user,
            ],
            "",
        )
        .unwrap();
        self.lab.wait("the tenant's rights", || {
            self.kubectl(&["auth", "can-i", "list", "pods", "--as", &name], "")
        });
        self.kubeconfig(Some(&name))
    }
}
