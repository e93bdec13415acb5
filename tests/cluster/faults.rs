//! A JobManager that is down, restarting or sending nonsense.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::{
    await_cluster, await_status,
    clusters::{items, pipeline},
    common::Server,
    first_round, hosts,
    mock::{Fault, Flink, Mock},
    network, tasks, watch,
};

#[test]
fn without_a_cluster_the_route_says_how_to_get_one() {
    let server = Server::spawn(Server::command().env("SEGMENTRY_FLINK", ""));
    assert!(server.get("/cluster").problem(404, "no_cluster").contains("--flink"));
    assert!(server.send("GET", "/cluster", &[], b"").text().contains("--flink"));
    assert!(!server.metrics().contains("segmentry_cluster"));
}

#[test]
fn each_kind_of_outage_is_named_and_recovered_from() {
    let mock = Mock::start(Flink::recorded("2.3.0"));
    let server = watch(&mock);
    for (fault, code) in [
        (Fault::HangUp, "unreachable"),
        (Fault::Reply(503, r#"{"errors": ["leader election"]}"#), "unavailable"),
        (Fault::Reply(500, ""), "failed"),
        (Fault::Reply(200, "<html>Sign in</html>"), "bad_reply"),
        (Fault::Reply(200, r#"{"taskmanagers": [{"id": "#), "bad_reply"),
        (Fault::Reply(200, r#"{"taskmanagers": 7}"#), "bad_reply"),
        (Fault::Endless, "too_large"),
    ] {
        await_status(&server, "ok");
        mock.break_at("", fault);
        let down = await_status(&server, "down");
        assert_eq!(down["error"]["code"], code);
        // The last that was seen stays, with its age, but is not passed on to Prometheus as new.
        assert_eq!(network(&down, "required_segments"), [96, 64]);
        assert!(down["age_ms"].is_u64());
        let metrics = server.metrics();
        assert!(
            metrics.contains("segmentry_cluster_up 0") && !metrics.contains("task_manager="),
            "{metrics}"
        );
        mock.state().fault = None;
    }
    assert_eq!(await_status(&server, "ok")["error"], Value::Null);
    let history = server.get("/cluster/task-managers/localhost:39357-c583fb/history").ok();
    assert_eq!(items(&history["points"]).filter(|point| point["required_segments"].is_null()).count(), 7);
}

#[test]
fn the_pause_grows_while_the_job_manager_is_down() {
    let mock = Mock::start(Flink::default());
    let down = await_cluster(&watch(&mock), |cluster| cluster["pause_ms"].as_u64() >= Some(160));
    assert_eq!((&down["error"]["code"], &down["requests"]), (&json!("not_found"), &json!(1)));
    assert_eq!((&down["task_managers"], &down["age_ms"]), (&json!([]), &Value::Null));
}

#[test]
fn a_job_manager_that_never_answers_does_not_disturb_the_hosted_pools() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = Server::start(&format!("--flink {}", silent.local_addr().unwrap()));
    let _held = silent.accept().unwrap();
    server.post("/slots", json!({"id": "s"})).ok();
    assert_eq!(server.post("/slots/s/owners/sort/pages", json!({"count": 3})).ok()["pages"], 3);
    assert_eq!(first_round(&server)["error"]["code"], "timeout");
}

#[test]
fn any_other_request_may_fail_and_what_was_known_is_kept() {
    let mock = Mock::start(Flink::recorded("2.3.0"));
    let server = watch(&mock);
    let (job, vertex) = ("22eee0c3139f935ea7afffc4610d12fb", "0a448493b4782967b150582570326227");
    for path_end in ["/jobs/overview", job, vertex, "c583fb/metrics", &format!("{vertex}/metrics")] {
        await_status(&server, "ok");
        mock.break_at(path_end, Fault::Reply(200, "{}"));
        let partial = await_status(&server, "partial");
        assert_eq!(partial["gaps"][0]["code"], "bad_reply");
        assert_eq!(network(&partial, "required_segments"), [96, 64], "{path_end}");
        assert_eq!(network(&partial, "used_segments"), [256, 144], "{path_end}");
        assert_eq!(tasks(&partial).count(), 18);
        mock.state().fault = None;
    }
}

#[test]
fn optional_requests_may_fail_from_the_start() {
    for path_end in ["/config", "/metrics"] {
        let mock = Mock::start(Flink::recorded("2.3.0"));
        mock.break_at(path_end, Fault::Reply(500, ""));
        let cluster = first_round(&watch(&mock));
        assert_eq!(network(&cluster, "required_segments"), [96, 64], "{path_end}");
        assert_eq!((tasks(&cluster).count(), &cluster["flink_version"]), (18, &json!("2.3.0")));
    }
}

#[test]
fn a_job_that_cannot_be_read_puts_the_counts_in_doubt() {
    let mut flink = Flink::idle(1, 4, 4096);
    flink.add_job("good", "RUNNING", &pipeline(2, 1), |_| vec![0]);
    flink.add_job("huge", "RUNNING", &pipeline(2, u32::MAX.into()), |_| vec![0]);
    let mut cycle = pipeline(2, 1);
    cycle["nodes"][0]["inputs"] = json!([{"id": "v1", "ship_strategy": "HASH", "exchange": "pipelined"}]);
    flink.add_job("cycle", "RUNNING", &cycle, |_| vec![0]);
    let server = watch(&Mock::start(flink));
    let cluster = first_round(&server);
    assert_eq!((&cluster["status"], network(&cluster, "required_segments")), (&json!("partial"), vec![3]));
    assert!(hosts(&cluster).all(|host| host["network"]["doubts"] == json!(["job_unread"])));
    server.get("/cluster/jobs/huge/check-request").problem(409, "plan_unread");
}

#[test]
fn absurd_values_anywhere_in_a_reply_never_take_the_cluster_down() {
    fn spoil(value: &mut Value, random: &mut fastrand::Rng) {
        let absurd =
            [json!(-1), json!(0), json!(u64::MAX), json!(1e300), json!("NaN"), json!("7"), json!(null)];
        match value {
            Value::Array(list) => list.iter_mut().for_each(|item| spoil(item, random)),
            Value::Object(fields) => fields.values_mut().for_each(|field| spoil(field, random)),
            Value::Number(_) if random.u8(..6) == 0 => *value = random.choice(absurd).unwrap(),
            _ => {}
        }
    }
    for seed in 0..12 {
        let (mut flink, mut random) = (Flink::recorded("2.3.0"), fastrand::Rng::with_seed(seed));
        flink.replies.values_mut().for_each(|reply| spoil(reply, &mut random));
        for value in flink.metrics.values_mut().flat_map(|metrics| metrics.values_mut()) {
            *value = random
                .choice([value.as_str(), "-1", "0", "1e300", "Infinity", "", "5.3E8"])
                .unwrap()
                .to_owned();
        }
        let server = watch(&Mock::start(flink));
        let cluster = first_round(&server);
        assert_eq!(items(&cluster["task_managers"]).count(), 2, "seed {seed}: {cluster}");
        assert!(server.metrics().contains("segmentry_cluster_up 1"), "seed {seed}");
    }
}
