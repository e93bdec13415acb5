use serde_json::json;

use crate::common::Server;

const SMALL: &str = "--managed-memory 4m --network-memory 0";

#[test]
fn pages_are_allocated_shown_and_released() {
    let server = Server::start(SMALL);
    let slot = server.send("POST", "/api/v1/slots", &[], b"").ok();
    assert_eq!(json!([slot["id"], slot["state"], slot["total_bytes"]]), json!(["slot-1", "active", 1 << 20]));

    let pages = "/slots/slot-1/owners/a%2Fb%20%C3%A9/pages";
    assert_eq!(server.post(pages, json!({"count": 3})).ok()["name"], "a/b é");
    assert_eq!(server.delete(&format!("{pages}?count=1")).ok(), json!({"released": 1}));
    let owner = &server.state()["slots"][0]["owners"][0];
    assert_eq!(json!([owner["pages"], owner["peak_bytes"]]), json!([2, 3 << 15]));
    assert_eq!(server.delete(pages).ok(), json!({"released": 2}));
    assert_eq!(server.delete(pages).ok(), json!({"released": 0}));

    let slot = server.get("/slots/slot-1").ok();
    assert_eq!(json!([slot["owners"], slot["empty"]]), json!([[], true]));
    assert_eq!(server.get("/slots/slot-1/share?fraction=0.29").ok(), json!({"pages": 9, "bytes": 304_087}));
}

#[test]
fn a_page_keeps_its_owners_bytes_and_shows_the_next_owner_none() {
    let server = Server::start(SMALL);
    server.post("/slots", json!({"id": "s", "managed_memory": "32k"})).ok();
    server.post("/slots/s/owners/a/pages", json!({"count": 1})).ok();
    let put =
        |n, bytes: &[u8]| server.send("PUT", &format!("/api/v1/slots/s/owners/a/pages/{n}"), &[], bytes);
    put(0, b"top secret").ok();
    put(0, b"TOP").ok();
    put(0, &[1; 32769]).problem(413, "too_large");
    put(1, b"x").problem(404, "page_not_found");
    assert_eq!(server.get("/slots/s/owners/a/pages/0").bytes, [&b"TOP secret"[..], &[0; 32758]].concat());

    server.delete("/slots/s/owners/a/pages").ok();
    server.post("/slots/s/owners/b/pages", json!({"count": 1})).ok();
    assert_eq!(server.get("/slots/s/owners/b/pages/0").bytes, [0; 32768]);
}

#[test]
fn the_fix_of_a_refusal_makes_the_request_fit() {
    let server = Server::start(SMALL);
    let attempt = |id: &str, size: &serde_json::Value| {
        server.post("/slots", json!({"id": id, "managed_memory": size})).ok();
        server.post(&format!("/slots/{id}/owners/cache/reservation"), json!({"bytes": 900_001})).ok();
        server.post(&format!("/slots/{id}/owners/sort/pages"), json!({"count": 8}))
    };
    let refused = attempt("tight", &json!("1m"));
    assert!(refused.problem(409, "insufficient_managed_memory").starts_with("Could not allocate 8 pages"));
    let problem = refused.json();
    assert_eq!(problem["shortage"]["top_holders"], json!([{"name": "cache", "bytes": 900_001}]));
    let event = &server.get("/events?after=1").ok()[0];
    assert_eq!((&event["refusal"]["shortage"], &event["fix"]), (&problem["shortage"], &problem["fix"]));
    attempt("roomy", &problem["fix"]["value"]).ok();

    let detail =
        server.post("/network/pools", json!({"required": 9})).problem(409, "insufficient_network_buffers");
    assert!(detail.ends_with("with --network-memory 288k (in Flink, taskmanager.memory.network.min: 288k)."));
}

#[test]
fn freeing_a_slot_reports_what_was_held_and_returns_all_of_it() {
    let server = Server::start(SMALL);
    server.post("/slots", json!({"id": "s"})).ok();
    server.post("/slots/s/owners/sort/pages", json!({"count": 2})).ok();
    server.post("/slots/s/owners/join/reservation", json!({"bytes": "3k"})).ok();
    assert_eq!(server.delete("/slots/s/owners/join/reservation?bytes=1k").ok(), json!({"bytes": 1024}));
    for fraction in [0.25, 0.5] {
        assert_eq!(
            server.post("/slots/s/shared/cache/leases", json!({"fraction": fraction})).ok()["bytes"],
            1 << 18
        );
    }
    let report = server.delete("/slots/s").ok();
    assert_eq!(
        json!([report["leaked_pages"], report["leaked_reserved_bytes"]]),
        json!([2, 2048 + (1 << 18)])
    );
    assert_eq!(json!([report["owners"][0]["name"], report["shared"][0]["leases"]]), json!(["sort", 2]));
    server.assert_all_returned();
    server.delete("/slots/s").problem(404, "slot_not_found");
}

#[test]
fn only_an_inactive_slot_times_out_and_a_retry_changes_nothing() {
    let server = Server::start(&format!("{SMALL} --slot-timeout 20ms"));
    server.post("/slots", json!({"id": "kept"})).ok();
    assert_eq!(server.post("/slots", json!({"id": "kept", "active": false})).ok()["state"], "active");
    server.post("/slots", json!({"id": "kept", "job": "another"})).problem(409, "slot_conflict");
    server.post("/slots", json!({"id": "doomed", "active": false})).ok();
    let state = server.await_state(|state| state["slots"].as_array().unwrap().len() == 1);
    assert_eq!(state["slots"][0]["id"], "kept");
}

#[test]
fn reset_releases_everything_and_is_no_leak() {
    let server = Server::start("--managed-memory 4m --network-memory 1m");
    server.post("/slots", json!({"id": "s"})).ok();
    server.post("/slots/s/owners/sort/pages", json!({"count": 2})).ok();
    server.post("/network/exclusive/channel", json!({"count": 2})).ok();
    server.post("/network/pools", json!({"id": "p", "required": 2})).ok();
    server.post("/network/pools/p/buffers", json!({"count": 5})).ok();
    assert_eq!(server.post("/reset", json!({})).ok()["totals"]["leaks"], 0);
    server.assert_all_returned();
}
