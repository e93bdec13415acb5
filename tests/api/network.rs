use std::thread;

use serde_json::{Value, json};

use crate::common::Server;

const BUFFERS: &str = "/network/pools/p/buffers";

/// A server of 8 segments, and a pool `p` with all of them out.
fn dry_server(flags: &str) -> Server {
    let server = Server::start(&format!("--managed-memory 0 --network-memory 256k {flags}"));
    server.post("/network/pools", json!({"id": "p", "required": 1})).ok();
    assert_eq!(server.post(BUFFERS, json!({"count": 100})).ok(), json!({"granted": 8}));
    server
}

fn await_pool(server: &Server, field: &str, value: u64) -> Value {
    server.await_state(|state| state["network"]["pools"][0][field] == value)
}

#[test]
fn a_waiting_request_gets_what_is_recycled() {
    let server = dry_server("");
    server.post(BUFFERS, json!({})).problem(409, "no_buffer");
    server.post(BUFFERS, json!({"wait_ms": 5})).problem(409, "no_buffer");
    thread::scope(|scope| {
        let waiter = scope.spawn(|| server.post(BUFFERS, json!({"count": 2, "wait_ms": 60_000})));
        await_pool(&server, "waiters", 1);
        assert_eq!(server.delete(&format!("{BUFFERS}?count=3")).ok(), json!({"recycled": 3}));
        assert_eq!(waiter.join().unwrap().ok(), json!({"granted": 2}));
    });
    assert_eq!(server.post(BUFFERS, json!({"count": 2, "wait_ms": 5})).ok()["granted"], 1);
    assert_eq!(server.delete(BUFFERS).ok(), json!({"recycled": 8}));
}

#[test]
fn a_client_that_leaves_gives_back_what_it_took() {
    let server = dry_server("");
    server.delete(&format!("{BUFFERS}?count=2")).ok();
    let client = server.begin("POST", BUFFERS, r#"{"count": 5, "wait_ms": 600000}"#);
    assert_eq!(await_pool(&server, "waiters", 1)["network"]["pools"][0]["used"], 8);
    drop(client);
    await_pool(&server, "used", 6);

    let client = server.begin("POST", "/network/exclusive/channel", r#"{"count": 4}"#);
    let exclusive = &await_pool(&server, "size", 4)["network"]["exclusive"];
    assert_eq!(exclusive, &json!([{"owner": "channel", "segments": 2, "used": 0, "awaited": 2}]));
    drop(client);
    assert_eq!(await_pool(&server, "size", 8)["network"]["required_segments"], 1);
    server.assert_books_balance();
}

#[test]
fn an_exclusive_request_times_out_and_is_undone() {
    let server = dry_server("--buffer-timeout 20ms");
    server.post("/network/exclusive/channel", json!({"count": 2})).problem(409, "exclusive_timeout");
    assert_eq!(server.state()["network"]["required_segments"], 1);
    server.delete(BUFFERS).ok();
    server.post("/network/exclusive/channel", json!({"count": 2})).ok();
    assert_eq!(server.post("/network/exclusive/channel", json!({"count": 1})).ok()["segments"], 3);
    assert_eq!(server.delete("/network/exclusive/channel?count=9").ok(), json!({"recycled": 3}));
}

#[test]
fn waiters_hold_no_thread_are_limited_and_end_with_their_pool() {
    #[cfg(unix)]
    crate::common::allow_many_sockets();
    let server = dry_server("");
    let _clients: Vec<_> =
        (0..999).map(|_| server.begin("POST", BUFFERS, r#"{"wait_ms": 600000}"#)).collect();
    thread::scope(|scope| {
        let last = scope.spawn(|| server.post(BUFFERS, json!({"wait_ms": 600_000})));
        await_pool(&server, "waiters", 1000);
        server.post(BUFFERS, json!({"wait_ms": 600_000})).problem(429, "limit_exceeded");
        server.delete("/network/pools/p").ok();
        last.join().unwrap().problem(409, "pool_destroyed");
    });
    server.delete(BUFFERS).ok();
    server.assert_all_returned();
}

#[test]
fn reset_refuses_a_waiting_exclusive_request_instead_of_filling_it() {
    let server = dry_server("");
    thread::scope(|scope| {
        let waiter = scope.spawn(|| server.post("/network/exclusive/channel", json!({"count": 4})));
        await_pool(&server, "size", 4);
        server.post("/reset", json!({})).ok();
        waiter.join().unwrap().problem(409, "pool_destroyed");
    });
    server.assert_all_returned();
}
