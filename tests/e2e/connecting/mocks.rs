//! Servers on loopback that stand between a client and the test's own API server. None contacts anything else.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, thread};

use k8s_openapi::ByteString;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use crate::harness::*;

/// Serves each connection on its own thread, for as long as the tests run.
pub fn serve(answer: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> SocketAddr {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            _ = stream.set_nodelay(true);
            thread::spawn(move || answer(stream));
        }
    });
    address
}

pub fn base64(text: &str) -> String {
    json!(ByteString(text.into())).text("").to_owned()
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `GET /version HTTP/1.1`.
    pub line: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Request {
    pub fn read(stream: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let header = |line: String| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.into()))
        };
        let mut request = Self {
            line,
            headers: lines.filter_map(header).collect(),
            body: String::new(),
        };
        let length = request.header("content-length").parse().unwrap_or(0);
        reader.take(length).read_to_string(&mut request.body)?;
        Ok(request)
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        let found = self.headers.iter().find(|(key, _)| key == name);
        found.map_or("", |(_, value)| value)
    }

    /// The headers that say who asks.
    pub fn identity(&self) -> Vec<(String, String)> {
        let all = self.headers.iter().cloned();
        all.filter(|(name, _)| name == "authorization" || name.starts_with("impersonate-"))
            .collect()
    }
}

pub struct ApiServer {
    address: String,
    tls: Arc<ClientConfig>,
    pub admin_token: String,
}

#[allow(deprecated, reason = "ring is the provider that kube is built with")]
fn ring() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn authority(cluster: &Cluster) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(cluster.state.join("ca.crt")).unwrap())
        .unwrap();
    roots
}

impl ApiServer {
    pub fn of(cluster: &Cluster) -> Self {
        let config = yaml(&fs::read_to_string(&cluster.kubeconfig).unwrap());
        let tls = ClientConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(authority(cluster));
        Self {
            address: config
                .text("clusters.0.cluster.server")
                .replace("https://", ""),
            tls: tls.with_no_client_auth().into(),
            admin_token: config.text("users.0.user.token").into(),
        }
    }

    /// Returns the answer, after which the server closes the connection.
    fn send(&self, request: &Request) -> io::Result<impl Read + use<>> {
        let tls = ClientConnection::new(self.tls.clone(), "127.0.0.1".try_into().unwrap());
        let mut stream = StreamOwned::new(tls.unwrap(), TcpStream::connect(&self.address)?);
        stream.sock.set_nodelay(true)?;
        let headers = String::from_iter(
            request
                .headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        let text = format!(
            "{}\r\n{headers}connection: close\r\n\r\n{}",
            request.line, request.body
        );
        stream.write_all(text.as_bytes())?;
        Ok(stream)
    }

    /// Who the API server takes the sender of these headers for. Null if it refuses them.
    pub fn user(&self, mut headers: Vec<(String, String)>) -> Value {
        let body = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"})
            .to_string();
        headers.push(("content-length".into(), body.len().to_string()));
        let line = "POST /apis/authentication.k8s.io/v1/selfsubjectreviews HTTP/1.0".into();
        let mut answer = String::new();
        _ = self
            .send(&Request {
                line,
                headers,
                body,
            })
            .unwrap()
            .read_to_string(&mut answer);
        let review: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
        review.at("status.userInfo").clone()
    }
}

/// An ID token that a [`Front`] accepts as `oidc:NAME` for so many seconds.
pub fn id_token(name: &str, seconds: i64) -> String {
    let claims = json!({"exp": jiff::Timestamp::now().as_second() + seconds});
    format!(
        "s3cret.{}.{name}",
        base64(&claims.to_string()).trim_end_matches('=')
    )
}

fn user_of_id_token(header: &str) -> Option<String> {
    let (claims, name) = header.strip_prefix("Bearer s3cret.")?.split_once('.')?;
    let padded = format!("{claims:=<0$}", claims.len().next_multiple_of(4));
    let ByteString(claims) = serde_json::from_value(padded.into()).ok()?;
    let end = serde_json::from_slice::<Value>(&claims).ok()?.number("exp");
    (jiff::Timestamp::now().as_second() < end).then(|| format!("oidc:{name}"))
}

/// One more address of the API server, which records the requests that it passes on.
///
/// The lab's API server knows neither client certificates nor OIDC, so the front checks those and impersonates their
/// user, as an authenticating proxy does. The user of a certificate is named after the length of its chain.
pub struct Front {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    revoked: Arc<OnceLock<String>>,
}

impl Front {
    pub fn start(cluster: &Cluster) -> Self {
        let clients =
            WebPkiClientVerifier::builder_with_provider(authority(cluster).into(), ring())
                .allow_unauthenticated();
        let tls = ServerConfig::builder_with_provider(ring())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(
                vec![CertificateDer::from_pem_file(cluster.state.join("api.crt")).unwrap()],
                PrivateKeyDer::from_pem_file(cluster.state.join("api.key")).unwrap(),
            );
        let (tls, server) = (Arc::new(tls.unwrap()), ApiServer::of(cluster));
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let revoked = Arc::<OnceLock<String>>::default();
        let (record, refused) = (requests.clone(), revoked.clone());
        let pass_on = move |request: Request, mut client: &mut dyn Write, server: &ApiServer| {
            record.lock().unwrap().push(request.clone());
            io::copy(&mut server.send(&request)?, &mut client).map(drop)
        };
        let address = serve(move |mut stream| {
            const TLS_HANDSHAKE: u8 = 22;
            let mut first = [0];
            stream.peek(&mut first)?;
            if first != [TLS_HANDSHAKE] {
                return pass_on(Request::read(&stream)?, &mut stream, &server);
            }
            let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream);
            let mut request = Request::read(&mut stream)?;
            let of_certificate = stream
                .conn
                .peer_certificates()
                .map(|chain| format!("certificate:{}", chain.len()));
            let user = of_certificate.or(user_of_id_token(request.header("authorization")));
            if let Some(user) = user.filter(|user| refused.get() != Some(user)) {
                request.headers.retain(|(name, _)| name != "authorization");
                request.headers.extend([
                    (
                        "authorization".into(),
                        format!("Bearer {}", server.admin_token),
                    ),
                    ("impersonate-user".into(), user),
                    ("impersonate-group".into(), "system:masters".into()),
                ]);
            }
            let result = pass_on(request, &mut stream, &server);
            stream.conn.send_close_notify();
            result.and(stream.flush())
        });
        Self {
            address,
            requests,
            revoked,
        }
    }

    /// The API server then gets this user's token as it is, and refuses it.
    pub fn revoke(&self, user: &str) {
        self.revoked.set(user.into()).unwrap();
    }

    /// The requests since the last call.
    pub fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

/// An HTTP and SOCKS5 proxy that connects to one front, whatever it is asked for. It refuses the login `jo:s3cret-old`.
pub struct Proxy {
    pub address: SocketAddr,
    last_use: Arc<Mutex<Option<String>>>,
}

impl Proxy {
    pub fn start(front: SocketAddr) -> Self {
        let last_use = Arc::<Mutex<Option<String>>>::default();
        let record = last_use.clone();
        let address = serve(move |mut client| {
            let mut first = [0];
            client.peek(&mut first)?;
            let asked = if first == [5] {
                accept_socks(&mut client)?
            } else {
                accept_connect(&mut client)?
            };
            *record.lock().unwrap() = Some(asked);
            let server = TcpStream::connect(front)?;
            server.set_nodelay(true)?;
            let copy = |mut from: TcpStream, mut to: TcpStream| {
                _ = io::copy(&mut from, &mut to);
                to.shutdown(Shutdown::Write)
            };
            let (from, to) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || copy(from, to));
            copy(server, client)
        });
        Self { address, last_use }
    }

    /// How it was used since the last call, if it was.
    pub fn take(&self) -> Option<String> {
        self.last_use.lock().unwrap().take()
    }
}

fn accept_connect(client: &mut TcpStream) -> io::Result<String> {
    let request = Request::read(&*client)?;
    let login = request
        .header("proxy-authorization")
        .trim_start_matches("Basic ");
    let ByteString(login) = serde_json::from_value(login.into())?;
    let login = String::from_utf8(login).unwrap();
    if login == "jo:s3cret-old" {
        client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")?;
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let asked = request.line.split(':').next().unwrap();
    Ok(format!("{asked} {login}").trim().into())
}

/// Takes no login, and only IPv4 addresses.
fn accept_socks(client: &mut TcpStream) -> io::Result<String> {
    let mut greeting = [0; 2];
    client.read_exact(&mut greeting)?;
    client.read_exact(&mut vec![0; greeting[1].into()])?;
    client.write_all(&[5, 0])?;
    client.read_exact(&mut [0; 10])?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    Ok("SOCKS5".into())
}
