//! Many HTTP clients under a tight budget, while slots are freed, pools and jobs come and go, and clients
//! hang up. Only success or a typed refusal is allowed: no hang, no foreign byte, and all back at the end.
//!
//! `SEGMENTRY_STRESS_REQUESTS` and `SEGMENTRY_SEED` give the long form.

#![cfg(feature = "server")]

#[path = "../common/mod.rs"]
mod common;

use std::{env, thread, time::Duration};

use common::{Reply, Server, eventually};
use fastrand::Rng;
use serde_json::{Value, json};

const CLIENTS: u64 = 8;
const PAGE: usize = 4096;
const ROWS: u64 = 1500;

/// What clients that get in each other's way may be told.
const EXPECTED_REFUSALS: [&str; 16] = [
    "slot_not_found",
    "slot_conflict",
    "slot_not_active",
    "insufficient_slot_budget",
    "exceeds_slot_pages",
    "insufficient_managed_memory",
    "below_minimum_memory",
    "page_not_found",
    "pool_not_found",
    "pool_exists",
    "pool_destroyed",
    "insufficient_network_buffers",
    "exclusive_timeout",
    "no_buffer",
    "job_not_found",
    "limit_exceeded",
];

/// The reply of a success, or `None` for an expected refusal.
#[track_caller]
fn granted(reply: Reply) -> Option<Reply> {
    if reply.status != 200 {
        assert!(EXPECTED_REFUSALS.iter().any(|code| reply.json()["code"] == *code), "{}", reply.text());
    }
    (reply.status == 200).then_some(reply)
}

struct Actor<'a> {
    server: &'a Server,
    /// No other client uses this owner's name.
    name: String,
    rng: Rng,
    pages_verified: u64,
    outputs_verified: u64,
}

impl Actor<'_> {
    fn act(&mut self) -> Option<()> {
        let Self { server, name, rng, .. } = self;
        let (slot, pool) = (format!("s{}", rng.u8(..3)), format!("p{}", rng.u8(..4)));
        let (owner, buffers) =
            (format!("/slots/{slot}/owners/{name}"), format!("/network/pools/{pool}/buffers"));
        let reply = match rng.u8(..100) {
            0..6 => server.post("/slots", json!({"id": slot, "managed_memory": "256k"})),
            6 => server.delete(&format!("/slots/{slot}")),
            7..25 => return self.write_and_verify(&format!("{owner}/pages")),
            25..38 => server.delete(&format!("{owner}/pages?count={}", rng.u8(..40))),
            38..41 => server.post(&format!("{owner}/reservation"), json!({"bytes": rng.u16(..20_000)})),
            41..46 => server.delete(&format!("{owner}/reservation")),
            46..48 => server.post(&format!("/slots/{slot}/shared/cache/leases"), json!({"fraction": 0.1})),
            48..52 => server.delete(&format!("/slots/{slot}/shared/cache/leases")),
            52..56 => server.post(
                "/network/pools",
                json!({"id": pool, "required": rng.u8(1..9), "max": 16, "overdraft": 2}),
            ),
            56..58 => server.delete(&format!("/network/pools/{pool}")),
            58..68 => server.post(&buffers, json!({"count": rng.u8(1..9), "wait_ms": rng.u8(..3)})),
            68..79 => server.delete(&format!("{buffers}?count={}", rng.u8(..30))),
            79..82 => server.post(&format!("/network/exclusive/{name}"), json!({"count": rng.u8(..4)})),
            82..87 => server.delete(&format!("/network/exclusive/{name}")),
            87..92 => {
                let _connection = match rng.u8(..3) {
                    0 => server.begin("POST", &buffers, r#"{"count": 99, "wait_ms": 600000}"#),
                    1 => server.begin("GET", "/stream", ""),
                    _ => server.begin("POST", "/slots/s0/owners/ghost/pages", r#"{"count": 1}"#),
                };
                thread::sleep(Duration::from_micros(rng.u64(..2000)));
                return Some(());
            }
            92..96 => return self.run_job(slot),
            96 => server.send("GET", "/metrics", &[], b""),
            _ => {
                server.assert_books_balance();
                return Some(());
            }
        };
        granted(reply).map(drop)
    }

    fn write_and_verify(&mut self, pages: &str) -> Option<()> {
        let owner = granted(self.server.post(pages, json!({"count": self.rng.u8(1..6)})))?.json();
        let page = format!("{pages}/{}", owner["pages"].as_u64().unwrap() - 1);
        assert_eq!(granted(self.server.get(&page))?.bytes, [0; PAGE], "a fresh page shows bytes");

        let mut pattern = vec![0; self.rng.usize(1..=PAGE)];
        self.rng.fill(&mut pattern);
        granted(self.server.send("PUT", &format!("/api/v1{page}"), &[], &pattern))?;
        pattern.resize(PAGE, 0);
        assert_eq!(granted(self.server.get(&page))?.bytes, pattern, "a page has changed");
        self.pages_verified += 1;
        Some(())
    }

    fn run_job(&mut self, slot: String) -> Option<()> {
        let join = |kind| json!({"kind": kind, "left": "dataset-1", "right": "dataset-1", "left_key": "id", "right_key": "id"});
        let mut request: Value = match self.rng.u8(..4) {
            0 => {
                json!({"kind": "sort", "input": "dataset-1", "key": "key", "parallelism": self.rng.u8(1..3)})
            }
            1 => join("hash_join"),
            2 => join("sort_merge_join"),
            _ => json!({"kind": "stream", "consumer_rate": 1000, "duration": "20ms"}),
        };
        if self.rng.bool() {
            request["slot"] = slot.into();
        }
        let path =
            format!("/jobs/{}", granted(self.server.post("/jobs", request))?.json()["id"].as_str().unwrap());
        if self.rng.u8(..3) == 0 {
            self.server.delete(&path).ok();
        }
        // Other clients may sit on the buffers that the job waits for, so it is cancelled if it takes long.
        let job = granted(self.server.get(&format!("{path}?wait_ms=1000")))?.json();
        if job["state"] == "failed" {
            assert!(EXPECTED_REFUSALS.iter().any(|code| job["error_code"] == *code), "{job}");
        } else if job["state"] == "finished" && job["kind"] != "stream" {
            assert_eq!(self.server.get(&format!("{path}/output")).text().lines().count() as u64, ROWS + 1);
            self.outputs_verified += 1;
        }
        while granted(self.server.delete(&path)).is_some() {}
        Some(())
    }
}

#[test]
fn the_books_hold_under_clients_that_get_in_each_others_way() {
    let setting = |name, default: u64| env::var(name).map_or(default, |text| text.parse().unwrap());
    let (requests, seed) = (setting("SEGMENTRY_STRESS_REQUESTS", 4000), setting("SEGMENTRY_SEED", 1));
    let server = Server::start(
        "--managed-memory 1m --network-memory 512k --segment-size 4k --slots 8 --buffer-timeout 20ms",
    );
    server.post("/datasets/generate", json!({"rows": ROWS, "width": 100})).ok();

    let verified = thread::scope(|scope| {
        let start = |client| {
            let (name, rng) = (format!("client-{client}"), Rng::with_seed(seed * CLIENTS + client));
            let mut actor = Actor { server: &server, name, rng, pages_verified: 0, outputs_verified: 0 };
            scope.spawn(move || {
                for _ in 0..requests / CLIENTS {
                    actor.act();
                }
                (actor.pages_verified, actor.outputs_verified)
            })
        };
        let clients: Vec<_> = (0..CLIENTS).map(start).collect();
        let counts = clients.into_iter().map(|client| client.join().unwrap());
        counts.fold((0, 0), |sum, (pages, outputs)| (sum.0 + pages, sum.1 + outputs))
    });
    println!("verified (pages, job outputs): {verified:?}");
    assert!(verified.0 > 0 && verified.1 > 0);

    server.post("/reset", json!({})).ok();
    eventually(|| {
        Some(server.state())
            .filter(|state| state["network"]["pools"] == json!([]) && state["temp_bytes"] == 0)
    });
    server.assert_all_returned();
}
