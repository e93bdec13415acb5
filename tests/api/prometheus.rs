//! The files in `deploy/`, against a real Prometheus.

use std::{
    fs::{self, File},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::common::{Client, Server, eventually, free_address};

struct Prometheus(Child);

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[track_caller]
fn succeeds(command: &mut Command) {
    let output = command.output().expect("the program is on PATH");
    assert!(output.status.success(), "{output:?}");
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value =
        serde_json::from_str(include_str!("../../deploy/grafana/dashboards/segmentry.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let fill_in = |query: &str| {
        query.replace("$instance", ".*").replace("$__rate_interval", "1m").replace("$__range", "15m")
    };
    targets.flatten().map(|target| fill_in(target["expr"].as_str().unwrap())).collect()
}

#[test]
#[ignore = "needs promtool"]
fn the_alert_rules_fire_when_they_should() {
    succeeds(Command::new("promtool").args(["test", "rules", "deploy/prometheus/alerts.test.yml"]));
}

#[test]
#[ignore = "needs Prometheus and promtool"]
fn every_query_of_the_grafana_dashboard_returns_data_during_a_job() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name).display().to_string();
    fs::write(file("token"), "secret\n").unwrap();
    let server =
        Server::start(&format!("--managed-memory 64m --network-memory 8m --token-file {}", file("token")));
    let headers = [("authorization", "Bearer secret"), ("content-type", "application/json")];
    let post = |path: &str, body: Value| {
        server.send("POST", &format!("/api/v1{path}"), &headers, body.to_string().as_bytes()).ok()
    };
    post("/slots", json!({"id": "s1"}));
    post("/slots/s1/owners/%5C%22odd%0A/pages", json!({"count": 3}));
    post("/jobs", json!({"kind": "stream", "consumer_rate": 100, "duration": "2m"}));

    fs::write(file("metrics"), server.send("GET", "/metrics", &headers, b"").bytes).unwrap();
    succeeds(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(file("metrics")).unwrap()));

    let config = include_str!("../../deploy/prometheus/prometheus.yml")
        .replace("/run/segmentry/token", &file("token"))
        .replace("segmentry:8080", server.url.trim_start_matches("http://"));
    fs::write(file("prometheus.yml"), config).unwrap();
    fs::copy("deploy/prometheus/alerts.yml", file("alerts.yml")).unwrap();
    let address = free_address();
    let mut command = Command::new("prometheus");
    command.args(["--config.file", &file("prometheus.yml"), "--storage.tsdb.path", &file("data")]);
    let _prometheus = Prometheus(
        command.arg(format!("--web.listen-address={address}")).stderr(Stdio::null()).spawn().unwrap(),
    );

    let prometheus = Client::new(format!("http://{address}/api/v1/query"));
    let queries = dashboard_queries();
    assert!(queries.len() > 20);
    for query in queries {
        println!("{query}");
        eventually(|| {
            let mut reply = prometheus.agent.get(&prometheus.url).query("query", &query).call().ok()?;
            let reply: Value = reply.body_mut().read_json().ok()?;
            reply["data"]["result"].as_array()?.iter().any(|series| series["value"][1] != "NaN").then_some(())
        });
    }
}
