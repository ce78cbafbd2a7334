//! `muster` finds a cluster as kubectl does.
//!
//! Most tests run both programs with the same files, variables and flags. They compare which server each reached,
//! through which proxy, in which namespace, and who the API server takes the sender for.

mod files;
mod flags;
mod mocks;
mod oidc;
mod plugins;
mod proxies;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use self::mocks::{ApiServer, Front, Proxy};
use crate::LAB;
use crate::harness::*;

const MUSTER: &str = env!("CARGO_BIN_EXE_muster");
/// The default kubeconfig, since the test's folder is the home folder too.
const DEFAULT: &str = ".kube/config";

/// A user's machine: a folder, two servers called `first` and `second`, and a proxy that leads to `first`.
struct Machine {
    t: Scenario,
    folder: TempDir,
    server: ApiServer,
    first: Front,
    second: Front,
    proxy: Proxy,
    /// The tokens of two service accounts.
    alice: String,
    bob: String,
}

/// Where a program's request for wrappers arrived.
#[derive(Debug, PartialEq)]
struct Arrival {
    server: &'static str,
    proxy: Option<String>,
    namespace: String,
    user: Value,
}

impl Arrival {
    /// Such as `carol+dev in one at first through SOCKS5`.
    fn summary(&self) -> String {
        let name = self.user.text("username");
        let name = name
            .rsplit_once(':')
            .filter(|_| name.starts_with("system:"))
            .map_or(name, |(_, last)| last);
        let groups = self.user.list("groups").iter().map(|group| group.text(""));
        let who = Vec::from_iter(
            [name]
                .into_iter()
                .chain(groups.filter(|group| !group.starts_with("system:"))),
        );
        let proxy = self.proxy.as_ref().map(|how| format!(" through {how}"));
        format!(
            "{} in {} at {}{}",
            who.join("+"),
            self.namespace,
            self.server,
            proxy.unwrap_or_default()
        )
    }
}

/// A command that does not end by itself.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The harness's kubectl is a script that sets KUBECONFIG. Its last word before the arguments is the real program.
fn real_kubectl(cluster: &Cluster) -> PathBuf {
    let script = fs::read_to_string(&cluster.kubectl).unwrap();
    let (_, end) = script.split_once("KUBERC=off ").unwrap();
    end.trim_end()
        .trim_end_matches(" \"$@\"")
        .trim_matches('\'')
        .into()
}

impl Machine {
    fn new() -> Self {
        let t = LAB.shared();
        let cluster = &t.lab.cluster;
        let [alice, bob] = ["alice", "bob"].map(|name| {
            t.create(object(SERVICE_ACCOUNT, name));
            let path = t.path(SERVICE_ACCOUNT, name) + "/token";
            t.api()
                .must("POST", &path, &json!({"spec": {}}))
                .text("status.token")
                .to_owned()
        });
        let first = Front::start(cluster);
        let machine = Self {
            folder: tempfile::tempdir().unwrap(),
            server: ApiServer::of(cluster),
            second: Front::start(cluster),
            proxy: Proxy::start(first.address),
            first,
            alice,
            bob,
            t,
        };
        // The lab's server certificate is valid for clients too.
        for (own, lab) in [
            ("ca.crt", "ca.crt"),
            ("client.crt", "api.crt"),
            ("client.key", "api.key"),
        ] {
            machine.write(own, fs::read_to_string(cluster.state.join(lab)).unwrap());
        }
        fs::create_dir(machine.path("bin")).unwrap();
        std::os::unix::fs::symlink(real_kubectl(cluster), machine.path("bin/kubectl")).unwrap();
        machine.write(DEFAULT, machine.config());
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn write(&self, name: &str, content: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content.to_string()).unwrap();
    }

    /// Makes the default kubeconfig one whose current user has just these fields.
    fn set_user(&self, user: Value) {
        self.write(
            DEFAULT,
            self.config()
                .set("users.0.user", Value::Null)
                .set("users.0.user", user),
        );
    }

    /// The context `one` is current, with `admin` at `first`. The context `two` has `bob` at `second`.
    fn config(&self) -> Value {
        let cluster = |name, front: &Front| {
            let (server, authority) = (
                format!("https://{}", front.address),
                mocks::base64(&self.read("ca.crt")),
            );
            json!({"name": name, "cluster": {"server": server, "certificate-authority-data": authority}})
        };
        let user = |name, token| json!({"name": name, "user": {"token": token}});
        let context = |name, cluster, user| json!({"name": name, "context": {"cluster": cluster, "user": user, "namespace": name}});
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [cluster("first", &self.first), cluster("second", &self.second)],
            "users": [user("admin", &self.server.admin_token), user("alice", &self.alice), user("bob", &self.bob)],
            "contexts": [context("one", "first", "admin"), context("two", "second", "bob")],
            "current-context": "one",
        })
    }

    /// `line` has variables and arguments, such as `KUBECONFIG=a:b list --as=carol`. Nothing is inherited.
    fn command(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.folder)
            .env_clear()
            .env("HOME", self.folder.path())
            .env("PATH", self.path("bin"))
            // Not a URL. Without a cluster, kubectl would otherwise try localhost:8080, which is not the test's.
            .env("KUBERNETES_MASTER", "127.0.0.1:0/none");
        for word in line.split_whitespace() {
            match word.split_once('=').filter(|_| !word.starts_with('-')) {
                Some((name, value)) => command.env(name, value),
                None => command.arg(word),
            };
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn start(&self, line: &str) -> Running {
        Running(self.command(MUSTER, line).spawn().unwrap())
    }

    /// Runs muster, which must print no credential.
    #[track_caller]
    fn muster(&self, line: &str, input: &str) -> Ran {
        let ran = Ran::of(self.command(MUSTER, line).spawn().unwrap(), input);
        for secret in [
            &self.server.admin_token,
            &self.alice,
            &self.bob,
            "s3cret",
            "PRIVATE KEY",
        ] {
            assert!(
                !ran.out.contains(secret) && !ran.err.contains(secret),
                "{ran:#?}"
            );
        }
        ran
    }

    /// What the servers have seen since the last call. `None` if no request for wrappers came from a known user.
    fn arrival(&self) -> Option<Arrival> {
        let proxy = self.proxy.take();
        let seen = [("first", self.first.take()), ("second", self.second.take())];
        seen.iter().find_map(|(server, requests)| {
            let (request, namespace) = requests.iter().find_map(|request| {
                let (start, _) = request.line.split_once("/wrappers")?;
                Some((request, start.split_once("/namespaces/")?.1.to_owned()))
            })?;
            let identity = request.identity();
            assert!(
                requests.iter().all(|other| other.identity() == identity),
                "{requests:#?}"
            );
            let user = self.server.user(identity);
            (!user.is_null()).then(|| Arrival {
                server,
                proxy: proxy.clone(),
                namespace,
                user,
            })
        })
    }

    fn of_kubectl(&self, line: &str) -> (Option<Arrival>, Ran) {
        let mut kubectl = self.command(
            self.path("bin/kubectl"),
            &format!("get wrappers.muster.dev {line}"),
        );
        let ran = Ran::of(kubectl.spawn().unwrap(), "");
        (self.arrival(), ran)
    }

    #[track_caller]
    fn of_muster(&self, line: &str) -> (Option<Arrival>, Ran) {
        let ran = self.muster(&format!("list {line}"), "");
        (self.arrival(), ran)
    }

    /// `expected` is the [`Arrival::summary`].
    #[track_caller]
    fn both_reach(&self, line: &str, expected: &str) -> Arrival {
        let (theirs, kubectl) = self.of_kubectl(line);
        assert_eq!(
            theirs.as_ref().map(Arrival::summary).as_deref(),
            Some(expected),
            "kubectl {line}: {kubectl:#?}"
        );
        let (ours, muster) = self.of_muster(line);
        assert_eq!(ours, theirs, "muster {line}: {muster:#?}");
        ours.unwrap()
    }

    /// `words` are in muster's error.
    #[track_caller]
    fn both_refuse(&self, line: &str, words: &[&str]) {
        let (theirs, kubectl) = self.of_kubectl(line);
        assert!(
            theirs.is_none() && kubectl.code != 0,
            "kubectl {line}: {theirs:?} {kubectl:#?}"
        );
        let (ours, muster) = self.of_muster(line);
        assert!(
            ours.is_none() && muster.code == 1,
            "muster {line}: {ours:?} {muster:#?}"
        );
        assert_mentions(muster.err, words);
    }

    /// Waits until `first` gets a request that passes the test, and returns all the requests up to then.
    #[track_caller]
    fn until_request(
        &self,
        what: &str,
        test: impl Fn(&mocks::Request) -> bool,
    ) -> Vec<mocks::Request> {
        let mut all = Vec::new();
        self.t.lab.wait(what, || {
            all.extend(self.first.take());
            all.iter()
                .any(&test)
                .then_some(())
                .ok_or(format!("{:?}", all.last()))
        });
        all
    }

    /// `cp` writes the script, since a file that this process has open for writing while another test starts a
    /// program cannot be run ("Text file busy").
    fn write_script(&self, name: &str, body: &str) {
        self.write(
            "script.txt",
            format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n"),
        );
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut copy = Command::new("cp");
        assert!(
            copy.arg(self.path("script.txt"))
                .arg(self.path(name))
                .status()
                .unwrap()
                .success()
        );
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
}
