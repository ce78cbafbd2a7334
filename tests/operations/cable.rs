//! A way to the test's API server that can be cut, so that nothing passes and nothing is refused.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::harness::*;

const SERVER: &str = "clusters.0.cluster.server";

#[derive(Clone, Default)]
pub struct Cable(Arc<AtomicBool>);

impl Cable {
    /// Returns the kubeconfig that goes through it.
    pub fn plug(&self, kubeconfig: Value) -> Value {
        let (listener, cable) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone());
        let (own, server) = (
            listener.local_addr().unwrap(),
            kubeconfig.text(SERVER).replace("https://", ""),
        );
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(&server).unwrap();
                cable.carry(near.try_clone().unwrap(), far.try_clone().unwrap());
                cable.carry(far, near);
            }
        });
        kubeconfig.set(SERVER, format!("https://{own}"))
    }

    fn carry(&self, mut from: TcpStream, mut to: TcpStream) {
        let (is_cut, mut buffer) = (self.0.clone(), vec![0; 1 << 16]);
        thread::spawn(move || {
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                if !is_cut.load(Ordering::SeqCst) && to.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
        });
    }

    pub fn cut(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}
