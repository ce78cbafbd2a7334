//! One run of `muster controller`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use super::{Cluster, Json, muster, yaml};

const ACCOUNT: &str = "system:serviceaccount:muster-system:muster";
const KUBECONFIG: &str = "kubeconfig-controller";

/// Becomes the command in its arguments, and leaves behind a shell that kills it when stdin closes. Statics are never
/// dropped and the tests may be killed, so only the pipe can be relied on. A line on stdin dismisses that shell.
const TETHER: &str = r#"exec 3<&0; (read -r _ <&3 || kill -KILL $$) & exec "$@" 3<&- </dev/null"#;

pub struct Controller(Child);

fn log_path(cluster: &Cluster) -> PathBuf {
    cluster.state.join("muster.log")
}

/// What all runs on this cluster have logged.
pub fn log(cluster: &Cluster) -> String {
    let pods = [
        "logs",
        "--namespace=muster-system",
        "--selector=app.kubernetes.io/name=muster",
        "--tail=-1",
    ];
    own_log(cluster).unwrap_or_else(|| cluster.kubectl(&pods, "").unwrap_or_else(|error| error))
}

/// `None` if no run was a process of this test binary.
pub fn own_log(cluster: &Cluster) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(log_path(cluster)).ok()?).into_owned())
}

impl Controller {
    /// Gives the controller's account what an install with these flags would, and no more.
    pub fn grant_rights(cluster: &Cluster, flags: &[&str]) {
        let install = [
            "install",
            "--print",
            "--image=none",
            "--no-tenant-roles",
            "--no-public-queues",
        ];
        let flags = flags
            .iter()
            .copied()
            .filter(|flag| *flag != "--no-leader-election");
        let printed = muster(None, &Vec::from_iter(install.into_iter().chain(flags))).unwrap();
        let is_wanted = |text: &&str| {
            text.contains("\nkind: Namespace\n") || text.contains("apiVersion: rbac.")
        };
        let objects = Vec::from_iter(printed.split("\n---\n").filter(is_wanted));
        cluster
            .kubectl(&["apply", "-f", "-"], &objects.join("\n---\n"))
            .unwrap();
        let config =
            yaml(&fs::read_to_string(&cluster.kubeconfig).unwrap()).set("users.0.user.as", ACCOUNT);
        let config = config.set("contexts.0.context.namespace", "muster-system");
        fs::write(cluster.state.join(KUBECONFIG), config.to_string()).unwrap();
        // Without its lease it would exit, where for other rights it tries again.
        let question = [
            "auth",
            "can-i",
            "get",
            "leases/muster",
            "--namespace=muster-system",
            "--as",
            ACCOUNT,
        ];
        assert!(
            (0..100).any(|_| cluster.kubectl(&question, "").is_ok()),
            "the rights did not take effect"
        );
    }

    pub fn start(cluster: &Cluster, flags: &[&str]) -> Self {
        Self::start_with(&cluster.state.join(KUBECONFIG), &log_path(cluster), flags)
    }

    pub fn start_with(kubeconfig: &Path, log: &Path, flags: &[&str]) -> Self {
        Self::start_binary(env!("CARGO_BIN_EXE_muster"), kubeconfig, log, flags)
    }

    pub fn start_binary(binary: &str, kubeconfig: &Path, log: &Path, flags: &[&str]) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        let mut command = Command::new("sh");
        command
            .args(["-c", TETHER, "sh", binary, "controller"])
            .args(flags);
        command
            .env("KUBECONFIG", kubeconfig)
            .env("NO_COLOR", "1")
            .current_dir(kubeconfig.parent().unwrap());
        Self(
            command
                .stdin(Stdio::piped())
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
    }

    /// Such as `TERM`. It must not have been seen to end.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.0.id());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    }

    /// How it ended, if it has.
    pub fn exit(&mut self) -> Option<ExitStatus> {
        let status = self.0.try_wait().unwrap()?;
        self.dismiss_tether();
        Some(status)
    }

    /// Once the process is reaped, its id may become another's.
    fn dismiss_tether(&mut self) {
        if let Some(mut stdin) = self.0.stdin.take() {
            let _ = writeln!(stdin);
        }
    }
}

impl Drop for Controller {
    /// `kill -9`.
    fn drop(&mut self) {
        let _ = self.0.kill();
        self.dismiss_tether();
        let _ = self.0.wait();
    }
}
