use serde_json::json;

use crate::common::Server;

/// The values of the series whose name and labels begin so.
fn values(metrics: &str, start: &str) -> Vec<f64> {
    let lines = metrics.lines().filter(|line| line.starts_with(start));
    lines.map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()).collect()
}

#[test]
fn a_series_ends_with_its_owner_and_counters_stay() {
    let server = Server::start("--managed-memory 4m --network-memory 1m");
    server.post("/slots", json!({"id": "s1"})).ok();
    server.post("/slots/s1/owners/sort/pages", json!({"count": 3})).ok();
    server
        .post("/slots/s1/owners/sort/pages", json!({"count": 30}))
        .problem(409, "insufficient_managed_memory");
    server.post("/network/pools", json!({"id": "p1", "required": 2})).ok();
    server.post("/network/pools/p1/buffers", json!({"count": 2})).ok();
    let metrics = server.metrics();
    assert_eq!(values(&metrics, r#"segmentry_owner_pages{slot="s1",owner="sort"}"#), [3.0]);
    assert_eq!(values(&metrics, r#"segmentry_pool_used_segments{pool="p1"}"#), [2.0]);

    server.post("/reset", json!({})).ok();
    let metrics = server.metrics();
    assert!(!metrics.contains("s1") && !metrics.contains("p1"), "{metrics}");
    assert_eq!(values(&metrics, r#"segmentry_refusals_total{code="insufficient_managed_memory"}"#), [1.0]);
    let route = r#"method="POST",route="/api/v1/slots/{slot}/owners/{owner}/pages""#;
    assert_eq!(
        values(&metrics, &format!("segmentry_http_request_duration_seconds_count{{{route}")),
        [1.0, 1.0]
    );
}

#[test]
fn any_name_is_a_series_of_its_own() {
    let server = Server::start("--managed-memory 4m --network-memory 0");
    server.post("/slots", json!({"id": "s"})).ok();
    let names =
        [("a%5Cb", r"a\\b"), ("a%5C%5Cb", r"a\\\\b"), ("%5C%22%7D%0A", r#"\\\"}\n"#), ("end%5C", r"end\\")];
    for (count, (encoded, label)) in (1..).zip(names) {
        server.post(&format!("/slots/s/owners/{encoded}/pages"), json!({"count": count})).ok();
        let series = format!(r#"segmentry_owner_pages{{slot="s",owner="{label}"}}"#);
        assert_eq!(values(&server.metrics(), &series), [f64::from(count)], "{series}");
    }
}

#[test]
fn past_the_cap_the_smallest_owners_are_summed() {
    let server = Server::start("--managed-memory 64m --network-memory 0 --segment-size 4k");
    server.post("/slots", json!({"id": "s"})).ok();
    for owner in 0..1010 {
        server.post(&format!("/slots/s/owners/{owner}/pages"), json!({"count": 1})).ok();
    }
    server.post("/slots/s/owners/zzz/pages", json!({"count": 9})).ok();
    let metrics = server.metrics();
    let pages = values(&metrics, "segmentry_owner_pages{");
    assert_eq!((pages.len(), pages.iter().sum()), (1001, 1019.0));
    assert_eq!(values(&metrics, r#"segmentry_owner_pages{slot="s",owner="zzz"}"#), [9.0]);
}
