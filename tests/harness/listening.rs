//! A controller that serves its probes on a free loopback port.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::Cluster;
use super::controller::{self, Controller};

const ANNOUNCEMENT: &str = "probes at ";

pub(super) struct Listening {
    pub process: Controller,
    /// All runs on a cluster share one log.
    earlier_runs: usize,
    address: Option<String>,
}

fn addresses(cluster: &Cluster) -> Vec<String> {
    let log = controller::own_log(cluster).unwrap_or_default();
    let lines = log
        .split(ANNOUNCEMENT)
        .skip(1)
        .filter_map(|rest| rest.split_once(['\n', '"']));
    lines.map(|(address, _)| address.to_owned()).collect()
}

impl Listening {
    pub fn start(cluster: &Cluster, flags: &[&str]) -> Self {
        let earlier_runs = addresses(cluster).len();
        let process = Controller::start(cluster, &[flags, &["--listen=127.0.0.1:0"]].concat());
        Self {
            process,
            earlier_runs,
            address: None,
        }
    }

    /// `None` until it has logged one.
    pub fn address(&mut self, cluster: &Cluster) -> Option<String> {
        if self.address.is_none() {
            self.address = addresses(cluster).into_iter().nth(self.earlier_runs);
        }
        self.address.clone()
    }
}

/// The body of an answer with the code 200.
pub(super) fn get(address: &str, path: &str) -> Result<String, String> {
    let mut answer = String::new();
    let exchange = TcpStream::connect(address).and_then(|mut stream| {
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        stream.read_to_string(&mut answer)
    });
    exchange.map_err(|cause| format!("{address}: {cause}"))?;
    let body = answer
        .split_once("\r\n\r\n")
        .filter(|(head, _)| head.starts_with("HTTP/1.0 200"));
    body.map(|(_, body)| body.to_owned()).ok_or(answer.clone())
}
