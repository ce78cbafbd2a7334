//! One controller with a log, a kubeconfig and an address of its own.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::ExitStatus;

use tempfile::TempDir;

use crate::harness::*;

pub struct Replica<'a> {
    t: &'a Scenario,
    pub process: Controller,
    folder: TempDir,
}

impl<'a> Replica<'a> {
    /// `kubeconfig` is merged into the administrator's. Its lease is in the scenario's namespace.
    pub fn start(t: &'a Scenario, kubeconfig: impl FnOnce(Value) -> Value, flags: &[&str]) -> Self {
        let (folder, admin) = (
            TempDir::new().unwrap(),
            fs::read_to_string(&t.lab.cluster.kubeconfig).unwrap(),
        );
        let (path, config) = (folder.path().join("kubeconfig"), kubeconfig(yaml(&admin)));
        fs::write(
            &path,
            config
                .set("contexts.0.context.namespace", t.namespace.as_str())
                .to_string(),
        )
        .unwrap();
        let process = Controller::start_with(
            &path,
            &folder.path().join("log"),
            &[flags, &["--no-policy"]].concat(),
        );
        Self { t, process, folder }
    }

    /// One that serves the scenario's namespace, once it is ready.
    pub fn ready(t: &'a Scenario, kubeconfig: impl FnOnce(Value) -> Value, flags: &[&str]) -> Self {
        let own = ["--listen=127.0.0.1:0", "--watch-namespace", &t.namespace];
        let replica = Self::start(t, kubeconfig, &[&own, flags].concat());
        replica.until("/readyz", 200, &["ok"]);
        replica
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Waits for these words in its log, and returns the rest of their line.
    #[track_caller]
    pub fn logs(&self, words: &str) -> String {
        self.t.lab.wait(words, || {
            let log = self.log();
            let rest = log
                .split_once(words)
                .and_then(|(_, rest)| rest.split_once('\n'));
            rest.map(|(rest, _)| rest.to_owned()).ok_or(log.clone())
        })
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let address = self.logs("probes at ");
        let (mut stream, mut answer) = (
            TcpStream::connect(address.split('"').next().unwrap()).unwrap(),
            String::new(),
        );
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        (
            answer[9..12].parse().unwrap(),
            answer.split_once("\r\n\r\n").unwrap().1.to_owned(),
        )
    }

    #[track_caller]
    pub fn until(&self, path: &str, code: u16, words: &[&str]) -> String {
        self.t.lab.wait(
            &format!("{code} and {words:?} from {path}"),
            || match self.get(path) {
                (got, body) if got == code && words.iter().all(|word| body.contains(word)) => {
                    Ok(body)
                }
                (got, body) => Err(format!("{got} {body}\n{}", self.log())),
            },
        )
    }

    #[track_caller]
    pub fn leads(&self) {
        self.until("/metrics", 200, &["\nmuster_leader 1\n"]);
    }

    #[track_caller]
    pub fn exits(&mut self) -> ExitStatus {
        self.t.lab.wait("the controller to exit", || {
            self.process.exit().ok_or(String::new())
        })
    }
}
