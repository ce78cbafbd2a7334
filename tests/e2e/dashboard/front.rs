//! A plain HTTP proxy on loopback, for reads of the test's own API server. It can be told to refuse some of them.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;

use tokio::task::JoinHandle;

use crate::harness::*;

#[derive(Default)]
struct State {
    /// The status code, and a part of the paths that get it.
    refusal: Option<(u16, &'static str)>,
    watches: Vec<(String, TcpStream, JoinHandle<()>)>,
}

pub struct Front {
    state: Arc<Mutex<State>>,
    pub kubeconfig: PathBuf,
}

fn head(code: u16) -> String {
    format!("HTTP/1.1 {code} -\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n")
}

fn answer(api: &Api, state: &Mutex<State>, mut stream: TcpStream) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let path = request.first()?.split(' ').nth(1)?;
    let mut state = state.lock().unwrap();
    let refusal = state.refusal.filter(|(_, part)| path.contains(part));
    if refusal.is_none() && path.contains("watch=true") {
        stream.write_all(head(200).as_bytes()).ok()?;
        let copy = stream.try_clone().unwrap();
        let task = api.watch(path, move |event| _ = writeln!(stream, "{event}"));
        state.watches.push((path.into(), copy, task));
        return Some(());
    }
    drop(state);
    let refusal = refusal.map(|(code, _)| {
        Err(Refusal {
            code,
            message: "refused by the front".into(),
        })
    });
    let (code, body) = match refusal.unwrap_or_else(|| api.text("GET", path, &Value::Null)) {
        Ok(body) => (200, body),
        Err(Refusal { code, message }) => (
            code,
            json!({"kind": "Status", "status": "Failure", "code": code, "message": message})
                .to_string(),
        ),
    };
    stream.write_all((head(code) + &body).as_bytes()).ok()
}

impl Front {
    pub fn start(t: &Scenario) -> Self {
        let (listener, state) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            Arc::<Mutex<State>>::default(),
        );
        let kubeconfig = t.kubeconfig(None).with_extension("front");
        let direct = yaml(&std::fs::read_to_string(t.kubeconfig(None)).unwrap());
        let own = format!("http://{}", listener.local_addr().unwrap());
        std::fs::write(
            &kubeconfig,
            direct.set("clusters.0.cluster.server", own).to_string(),
        )
        .unwrap();
        let (api, shared) = (t.api(), state.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || answer(api, &state, stream));
            }
        });
        Self { state, kubeconfig }
    }

    /// Ends the watches whose paths have this part, and refuses such requests from now on.
    pub fn refuse(&self, code: u16, part: &'static str) {
        let mut state = self.state.lock().unwrap();
        state.refusal = Some((code, part));
        for (_, stream, task) in state
            .watches
            .extract_if(.., |(path, ..)| path.contains(part))
        {
            task.abort();
            _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn allow(&self) {
        self.state.lock().unwrap().refusal = None;
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.refuse(503, "");
    }
}
