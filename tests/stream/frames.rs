use std::{thread, time::Duration};

use super::*;

#[test]
fn a_new_viewer_gets_the_whole_state_and_then_each_change() {
    let server = with_slot();
    allocate(&server, "sort", 3).ok();
    Viewer::of(&server).until(|frame| pages_in(frame) == json!({"sort": 3}));

    let mut viewer = Viewer::of(&server);
    let (first, state) = (viewer.until(|_| true), server.state());
    for part in ["segment_size", "managed", "slots", "network", "totals"] {
        assert_eq!(first[part], state[part], "{part}");
    }
    allocate(&server, "two%0A%0Adata:%20lines", 1).ok();
    viewer.until(|frame| pages_in(frame) == json!({"sort": 3, "two\n\ndata: lines": 1}));
}

/// The sampler looks for a cheap sign of change, and must miss none.
#[test]
fn every_kind_of_change_brings_a_frame() {
    let server = with_slot();
    let mut viewer = Viewer::of(&server);
    for (method, path, body) in [
        ("POST", "/slots/s/owners/a/reservation", json!({"bytes": 100})),
        ("DELETE", "/slots/s/owners/a/reservation?bytes=1", json!({})),
        ("POST", "/slots/s/shared/cache/leases", json!({"fraction": 0.5})),
        ("POST", "/slots/s/shared/cache/leases", json!({"fraction": 0.5})),
        ("DELETE", "/slots/s/shared/cache/leases", json!({})),
        ("POST", "/network/pools", json!({"id": "p", "required": 2})),
        ("POST", "/network/pools/p/buffers", json!({})),
        ("DELETE", "/network/pools/p/buffers", json!({})),
        ("POST", "/network/exclusive/channel", json!({"count": 2})),
        ("POST", "/slots/s/deactivate", json!({})),
    ] {
        if method == "POST" { server.post(path, body) } else { server.delete(path) }.ok();
        let state = server.state();
        viewer.until(|frame| frame["slots"] == state["slots"] && frame["network"] == state["network"]);
    }
    let version = Viewer::of(&server).until(|_| true)["lists_version"].clone();
    server.post("/datasets/generate", json!({"rows": 1})).ok();
    viewer.until(|frame| frame["lists_version"] != version);
}

#[test]
fn an_idle_server_sends_next_to_nothing() {
    let server = with_slot();
    let mut viewer = Viewer::of(&server);
    let before = viewer.until(|frame| frame["slots"][0]["id"] == "s")["sequence"].as_u64().unwrap();
    thread::sleep(Duration::from_secs(2));
    let after = Viewer::of(&server).until(|_| true)["sequence"].as_u64().unwrap();
    // Resident memory may still be settling, and is read once a second.
    assert!(after - before <= 3, "{} frames", after - before);
}

#[test]
fn the_page_map_shows_who_holds_each_address() {
    let server = with_slot();
    for (owner, count) in [("b", 2), ("gone", 4), ("a", 3), ("b", 1)] {
        allocate(&server, owner, count).ok();
    }
    server.delete("/slots/s/owners/gone/pages").ok();
    let frame = Viewer::of(&server).until(|frame| pages_in(frame) == json!({"a": 3, "b": 3}));
    assert_eq!(
        frame["page_map"],
        json!({"pages_per_step": 1, "runs": [[1, 2], [-1, 4], [0, 3], [1, 1], [-1, 2038]]})
    );
}

#[test]
fn frames_stay_small_however_many_jobs_have_ended() {
    let server = Server::start(SMALL);
    let input = server.post("/datasets/generate", json!({"rows": 10})).ok()["id"].clone();
    for _ in 0..10 {
        let job = server.post("/jobs", json!({"kind": "sort", "input": input, "key": "key"})).ok();
        server.get(&format!("/jobs/{}?wait_ms=60000", job["id"].as_str().unwrap())).ok();
    }
    let is_last = |job: &Value| job["id"] == "job-10" && job["state"] == "finished";
    let frame = Viewer::of(&server).until(|frame| frame["jobs"].as_array().unwrap().iter().any(is_last));
    assert_eq!(frame["jobs"].as_array().unwrap().len(), 3);
}

#[test]
fn a_frame_too_large_keeps_the_largest_owners_and_the_totals() {
    let server = with_slot();
    // Each of these names takes 6 kB as JSON.
    for owner in 0..400 {
        allocate(&server, &format!("{}{owner}", "%01".repeat(1000)), 1).ok();
    }
    allocate(&server, "largest", 2).ok();
    let frame = Viewer::of(&server).until(|frame| pages_in(frame)["largest"] == 2);
    let listed = frame["slots"][0]["owners"].as_array().unwrap().len();
    assert!(listed < 400 && frame.to_string().len() < 2_300_000);
    assert_eq!(frame["left_out"], json!({"slots": 0, "owners": 401 - listed, "pools": 0}));
    assert_eq!(frame["point"]["managed"]["held"], 402 << 15);
}
