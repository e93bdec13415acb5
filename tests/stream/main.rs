//! The stream of frames, history and scenarios, through the real binary.

#![cfg(feature = "server")]

#[path = "../common/mod.rs"]
mod common;
mod frames;
mod history;
mod scenarios;
mod viewers;

use std::io::{BufRead, BufReader, Lines, Read};

use common::Server;
use serde_json::{Value, json};

const SMALL: &str = "--managed-memory 64m --network-memory 4m";

struct Viewer(Lines<BufReader<Box<dyn Read>>>);

impl Viewer {
    fn of(server: &Server) -> Self {
        let reply = server.agent.get(format!("{}/api/v1/stream", server.url)).call().unwrap();
        assert_eq!(reply.status(), 200);
        assert_eq!(reply.headers()["content-type"], "text/event-stream");
        Self(BufReader::new(Box::new(reply.into_body().into_reader()) as Box<dyn Read>).lines())
    }

    /// The next frame of which `holds` is true.
    fn until(&mut self, holds: impl Fn(&Value) -> bool) -> Value {
        let frame = |line: String| Some(serde_json::from_str(line.strip_prefix("data: ")?).unwrap());
        self.0.by_ref().map(Result::unwrap).filter_map(frame).find(holds).expect("the stream goes on")
    }
}

/// A server with the slot `s` of 512 pages.
fn with_slot() -> Server {
    let server = Server::start(SMALL);
    server.post("/slots", json!({"id": "s"})).ok();
    server
}

fn allocate(server: &Server, owner: &str, count: u64) -> common::Reply {
    server.post(&format!("/slots/s/owners/{owner}/pages"), json!({"count": count}))
}

/// Each owner of the first slot, and its pages.
fn pages_in(frame: &Value) -> Value {
    let owners = frame["slots"][0]["owners"].as_array().into_iter().flatten();
    owners.map(|owner| (owner["name"].as_str().unwrap(), owner["pages"].clone())).collect()
}
