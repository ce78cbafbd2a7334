//! A running `muster ui`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command};

use super::*;

pub struct Dashboard {
    process: Child,
    pub port: u16,
}

impl Dashboard {
    /// Port 0 is any free one.
    pub fn start(kubeconfig: &Path, port: u16, arguments: &[&str]) -> Self {
        let mut process = start_muster(
            kubeconfig,
            &[&["ui", &format!("--port={port}")], arguments].concat(),
        );
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        match line
            .split(['/', ':', ' '])
            .find_map(|word| word.trim().parse().ok())
        {
            Some(port) => Self { process, port },
            None => panic!("it printed no address: {line} {:?}", Ran::of(process, "")),
        }
    }

    /// Such as `STOP`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.process.id());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// The whole answer, with its status line and headers.
    pub fn request(&self, method: &str, path: &str, host: &str) -> String {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        write!(
            stream,
            "{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
        )
        .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    /// Waits until a page has all of these words, and returns it.
    #[track_caller]
    pub fn until(&self, lab: &Lab, path: &str, words: &[&str]) -> String {
        lab.wait(&format!("{path} to say {words:?}"), || {
            let page = self.request("GET", path, "localhost");
            if words.iter().all(|word| page.contains(word)) {
                Ok(page)
            } else {
                Err(page)
            }
        })
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
