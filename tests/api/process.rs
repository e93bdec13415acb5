//! Starting and stopping.

use std::process::Command;

use serde_json::json;

use crate::common::Server;

#[track_caller]
fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn what_cannot_start_says_why() {
    let taken = Server::start("--managed-memory 0 --network-memory 0");
    for (flags, cause) in [
        (format!("--listen {}", taken.url.trim_start_matches("http://")).as_str(), "in use"),
        ("--segment-size 48k", "power of two"),
        ("--managed-memory 1.5g", "--managed-memory"),
        ("--slots 0", "--slots"),
        ("--token=", "token is empty"),
        ("--network-memory 500t", "NetworkBufferPool (required: 524288000 MiB, allocated: "),
        ("--managed-memory 500t", "managed memory (required: 524288000 MiB, allocated: "),
    ] {
        let message = failure(Server::command().args(flags.split(' ')));
        assert!(message.contains(cause), "{flags}: {message}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_mapping_that_the_os_refuses_is_reported() {
    let script =
        r#"ulimit -v 700000; exec "$0" --listen 127.0.0.1:0 --network-memory 0 --managed-memory 768m"#;
    let message = failure(
        Command::new("sh").args(["-c", script, crate::common::BINARY]).env("TOKIO_WORKER_THREADS", "1"),
    );
    assert!(
        message.contains("managed memory (required: 768 MiB, allocated: 0 MiB, missing: 768 MiB)"),
        "{message}"
    );
}

#[test]
fn sizes_need_not_be_multiples_and_flags_win_over_variables() {
    let mut command = Server::command();
    command.env("SEGMENTRY_MANAGED_MEMORY", "100000").env("SEGMENTRY_NETWORK_MEMORY", "1g");
    let state = Server::spawn(command.args(["--network-memory", "70000"])).state();
    assert_eq!(
        json!([state["managed"]["total_bytes"], state["network"]["total_segments"]]),
        json!([100_000, 2])
    );
}

#[test]
fn a_flink_config_sizes_the_pools_and_flags_win_over_it() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config.yaml");
    std::fs::write(&config, "taskmanager:\n  memory.process.size: 1728m\ns3.secret-key: hunter2\n").unwrap();
    let start = |flags: &str| {
        let mut command = Server::command();
        command.arg("--config").arg(&config).args(flags.split(' '));
        command
    };
    let state = Server::spawn(&mut start("-D taskmanager.numberOfTaskSlots=2 --network-memory 1m")).state();
    let sizes = json!([
        state["managed"]["total_bytes"],
        state["default_slot_bytes"],
        state["network"]["total_segments"]
    ]);
    assert_eq!(sizes, json!([536_870_920, 268_435_460, 32]));

    let message = failure(&mut start("-Dtaskmanager.memory.managed.size=1.5g"));
    assert!(message.contains("1536m") && !message.contains("hunter2"), "{message}");
}

#[test]
#[cfg(unix)]
fn a_signal_ends_it_despite_open_streams_and_waiters() {
    use rustix::process::{Pid, Signal, kill_process};

    for signal in [Signal::INT, Signal::TERM] {
        let mut server = Server::start("--managed-memory 0 --network-memory 32k");
        server.post("/network/pools", json!({"id": "p", "required": 1})).ok();
        let _viewer = server.begin("GET", "/stream", "");
        let _waiter = server.begin("POST", "/network/pools/p/buffers", r#"{"count": 2, "wait_ms": 600000}"#);
        server.await_state(|state| state["network"]["pools"][0]["waiters"] == 1);
        kill_process(Pid::from_child(&server.process), signal).unwrap();
        assert!(crate::common::eventually(|| server.process.try_wait().unwrap()).success());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn network_memory_is_resident_at_once_and_managed_memory_only_while_in_use() {
    let server = Server::start("--managed-memory 256m --network-memory 64m --segment-size 1m");
    let resident_mib = |state: &serde_json::Value| state["resident_bytes"].as_u64().unwrap() >> 20;
    let idle = resident_mib(&server.state());
    assert!((64..200).contains(&idle), "{idle} MiB");

    server.post("/slots", json!({"id": "s"})).ok();
    server.post("/slots/s/owners/a/pages", json!({"count": 64})).ok();
    for page in 0..64 {
        server.send("PUT", &format!("/api/v1/slots/s/owners/a/pages/{page}"), &[], &vec![7; 1 << 20]).ok();
    }
    let busy = resident_mib(&server.state());
    assert!(busy >= idle + 64, "{busy} MiB");
    server.delete("/slots/s/owners/a/pages?count=63").ok();
    server.await_state(|state| resident_mib(state) < busy - 48);
    assert_eq!(server.get("/slots/s/owners/a/pages/0").bytes, vec![7; 1 << 20]);
}
