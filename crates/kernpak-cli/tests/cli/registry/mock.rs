//! A small registry in memory, which counts bytes and fails on request.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use sha2::{Digest, Sha256};

use super::BASIC;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The request is answered as usual.
    Spare,
    Status(u16),
    /// The connection closes halfway through the answer, or in place of one with no body.
    Cut,
    /// One byte of the answer is wrong.
    Corrupt,
    /// Half of the answer is sent, and then nothing until the client leaves.
    Stall,
}

#[derive(Default)]
pub struct State {
    /// Blobs by digest, and manifests by digest and by tag.
    pub stored: HashMap<String, Vec<u8>>,
    /// For a method and a part of a path, what becomes of the next such requests.
    pub faults: HashMap<(&'static str, &'static str), VecDeque<Fault>>,
    /// Whether requests need a token, which takes a password.
    pub wants_token: bool,
    pub is_stalled: bool,
    /// The bytes of all bodies.
    pub received: usize,
    pub served: usize,
}

pub struct Mock {
    pub host: String,
    state: Arc<Mutex<State>>,
}

struct Request {
    method: String,
    path: String,
    headers: HashMap<String, String>,
    body: Vec<u8>,
}

impl Mock {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { host: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = Arc::clone(&mock.state);
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(stream, &state)));
        mock
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn fail(&self, method: &'static str, path: &'static str, faults: &[Fault]) {
        self.state().faults.insert((method, path), faults.iter().copied().collect());
    }

    pub fn has_faults_left(&self) -> bool {
        self.state().faults.values().any(|faults| !faults.is_empty())
    }
}

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}"))
}

fn read(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let header =
        |line: String| line.split_once(": ").map(|(key, value)| (key.to_lowercase(), value.to_owned()));
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let words: Vec<_> = first.split(' ').collect();
    Ok(Request { method: words[0].into(), path: words[1].replace("%3A", ":"), headers, body })
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let request = read(&stream)?;
    let mut state = state.lock().unwrap();
    let applies = |(method, path): &(&str, &str)| request.method == *method && request.path.contains(path);
    let fault = state.faults.iter_mut().find(|(key, _)| applies(key)).and_then(|(_, next)| next.pop_front());
    let (status, header, mut body) = match fault {
        Some(Fault::Status(status)) => (status, String::new(), b"trouble".to_vec()),
        Some(Fault::Cut) if request.method != "GET" => return Ok(()),
        _ => state.answer(request),
    };
    let length = body.len();
    match fault {
        Some(Fault::Cut | Fault::Stall) => body.truncate(length / 2),
        Some(Fault::Corrupt) => body[length / 2] ^= 1,
        _ => {}
    }
    state.served += body.len();
    write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {length}\r\n{header}\r\n")?;
    stream.write_all(&body)?;
    if fault == Some(Fault::Stall) {
        state.is_stalled = true;
        drop(state);
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}

impl State {
    /// A status, a header line and a body.
    fn answer(&mut self, Request { method, path, headers, body }: Request) -> (u16, String, Vec<u8>) {
        self.received += body.len();
        let (empty, name) =
            (|status| (status, String::new(), Vec::new()), path.rsplit(['/', '=']).next().unwrap());
        let authorization = headers.get("authorization").map_or("", String::as_str);
        let location = "Location: /v2/ops/blobs/uploads/1\r\n".to_owned();
        match method.as_str() {
            _ if path.starts_with("/token") && authorization.ends_with(BASIC) => {
                (200, String::new(), br#"{"token": "granted"}"#.into())
            }
            _ if self.wants_token && authorization != "Bearer granted" => (
                401,
                format!("WWW-Authenticate: Bearer realm=\"http://{}/token\"\r\n", headers["host"]),
                Vec::new(),
            ),
            "POST" => (202, location, Vec::new()),
            "PUT" if path.contains("/blobs/") && digest(&body) != name => empty(400),
            "PUT" => {
                self.stored.extend([digest(&body), name.into()].map(|key| (key, body.clone())));
                (201, location, Vec::new())
            }
            _ => match self.stored.get(name) {
                Some(_) if method == "HEAD" => empty(200),
                Some(bytes) => (200, format!("Docker-Content-Digest: {}\r\n", digest(bytes)), bytes.clone()),
                None => empty(if path == "/v2/" { 200 } else { 404 }),
            },
        }
    }
}
