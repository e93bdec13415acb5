//! Starts the real binary on a free port of loopback, and talks to it.

#![allow(dead_code)]

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    ops::Deref,
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use ureq::{Agent, http};

pub const BINARY: &str = env!("CARGO_BIN_EXE_segmentry");

/// Killed when dropped.
pub struct Server {
    pub process: Child,
    pub stdout: BufReader<ChildStdout>,
    client: Client,
}

pub struct Client {
    /// Such as `http://127.0.0.1:40123`.
    pub url: String,
    pub agent: Agent,
}

pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub bytes: Vec<u8>,
}

impl Server {
    /// Runs `segmentry serve` with `flags`, which are split at spaces.
    pub fn start(flags: &str) -> Self {
        Self::spawn(Self::command().args(flags.split_whitespace()))
    }

    pub fn command() -> Command {
        let mut command = Command::new(BINARY);
        command.arg("serve").env("SEGMENTRY_LISTEN", "127.0.0.1:0").env("RUST_LOG", "error");
        command
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(process.stdout.take().unwrap());
        let mut line = String::new();
        stdout.read_line(&mut line).unwrap();
        let url =
            line.split_whitespace().find(|word| word.starts_with("http://")).expect("the server's address");
        Self { process, stdout, client: Client::new(url.to_owned()) }
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Client {
    pub fn new(url: String) -> Self {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None).max_redirects(0);
        let agent = config.timeout_global(Some(Duration::from_secs(120))).build().into();
        Self { url, agent }
    }

    /// Any request, to a path from the server's root.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let reply = match body {
            [] => self.agent.run(request.body(()).unwrap()),
            _ => self.agent.run(request.body(body).unwrap()),
        };
        let (parts, body) = reply.unwrap().into_parts();
        let mut bytes = Vec::new();
        body.into_reader().read_to_end(&mut bytes).unwrap();
        Reply { status: parts.status.as_u16(), headers: parts.headers, bytes }
    }

    /// `path` is under `/api/v1`, here and in the next three.
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", &format!("/api/v1{path}"), &[], b"")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        let json = [("content-type", "application/json")];
        self.send("POST", &format!("/api/v1{path}"), &json, body.to_string().as_bytes())
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", &format!("/api/v1{path}"), &[], b"")
    }

    /// Sends a request and does not read the reply. Dropping the connection hangs up.
    pub fn begin(&self, method: &str, path: &str, body: &str) -> TcpStream {
        let host = self.url.trim_start_matches("http://");
        let mut connection = TcpStream::connect(host).unwrap();
        let head =
            format!("Host: {host}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        connection
            .write_all(format!("{method} /api/v1{path} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes())
            .unwrap();
        connection
    }

    pub fn state(&self) -> Value {
        self.get("/state").ok()
    }

    pub fn metrics(&self) -> String {
        self.send("GET", "/metrics", &[], b"").text()
    }

    /// Polls the state until `holds`, and returns it.
    #[track_caller]
    pub fn await_state(&self, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(|| Some(self.state()).filter(&holds))
    }

    #[track_caller]
    pub fn assert_books_balance(&self) {
        let audit = self.get("/audit").ok();
        assert_eq!(audit["ok"], true, "{audit}");
    }

    /// Nothing is held, and the books balance.
    #[track_caller]
    pub fn assert_all_returned(&self) {
        let state = self.state();
        assert_eq!(state["managed"]["unassigned_bytes"], state["managed"]["total_bytes"], "{state}");
        assert_eq!(state["network"]["available_segments"], state["network"]["total_segments"], "{state}");
        assert_eq!(state["network"]["required_segments"], 0, "{state}");
        self.assert_books_balance();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("{}: {}", self.status, self.text()))
    }

    /// The JSON of a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{}: {}", self.status, self.text());
        self.json()
    }

    /// The detail of a problem with that status and code.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> String {
        let problem = self.json();
        assert_eq!((self.status, problem["code"].as_str()), (status, Some(code)), "{problem}");
        assert_eq!(self.headers["content-type"], "application/problem+json");
        problem["detail"].as_str().unwrap().to_owned()
    }
}

/// Polls until there is a value. The deadline only turns a hang into a failure.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "it never came about");
        thread::sleep(Duration::from_millis(10));
    }
}

/// The usual soft limit on open files is 256 or 1024.
#[cfg(unix)]
pub fn allow_many_sockets() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: current.map(|files| files.max(4096)), maximum }).unwrap();
}

/// For a program that must be told where to listen.
pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}
