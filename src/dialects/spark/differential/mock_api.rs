//! An API server on loopback that accepts every object, and keeps it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::{Value, json};

pub struct MockApi {
    pub url: String,
    written: Receiver<Value>,
}

impl MockApi {
    /// Its threads end with the test's process.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, written) = channel();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let sender = sender.clone();
                std::thread::spawn(move || answer(&stream, &sender));
            }
        });
        Self { url, written }
    }

    /// What was written since the last call.
    pub fn objects(&self) -> Vec<Value> {
        self.written.try_iter().collect()
    }
}

fn answer(mut stream: &TcpStream, written: &Sender<Value>) -> std::io::Result<()> {
    let mut request = BufReader::new(stream);
    let mut length = 0;
    for line in request
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
    {
        if let Some(number) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = number.trim().parse().unwrap();
        }
    }
    let mut body = vec![0; length];
    request.read_exact(&mut body)?;
    let (status, reply) = match serde_json::from_slice::<Value>(&body) {
        Ok(mut object) => {
            written.send(object.clone()).unwrap();
            object["metadata"]["uid"] = "1".into();
            ("200 OK", object)
        }
        Err(_) => (
            "404 Not Found",
            json!({"apiVersion": "v1", "kind": "Status", "code": 404}),
        ),
    };
    let reply = reply.to_string();
    let headers = format!(
        "Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close",
        reply.len()
    );
    write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{reply}")
}
