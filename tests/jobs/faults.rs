//! Limits, a temp folder that fails, and clients and processes that go away.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::Path,
};

use segmentry::{
    Config, TaskManager,
    jobs::{JobRequest, Jobs, PlanRequest, StreamRequest},
    operator::TempSpace,
};
use serde_json::json;

use crate::{
    SMALL,
    common::{Server, eventually},
    lifecycle::{await_spill, endless_join},
};

fn serve_in(folder: &Path) -> Server {
    Server::spawn(Server::command().args(SMALL.split(' ')).arg("--temp-dir").arg(folder))
}

fn temp_bytes(server: &Server) -> u64 {
    server.state()["temp_bytes"].as_u64().unwrap()
}

fn begin_upload(server: &Server, announced_bytes: u64, sent: &str) -> TcpStream {
    let host = server.url.trim_start_matches("http://");
    let mut connection = TcpStream::connect(host).unwrap();
    let head = format!("Host: {host}\r\nConnection: close\r\nContent-Length: {announced_bytes}");
    connection
        .write_all(format!("POST /api/v1/datasets HTTP/1.1\r\n{head}\r\n\r\n{sent}").as_bytes())
        .unwrap();
    connection
}

#[test]
fn full_temp_space_fails_the_job_or_upload_and_keeps_none_of_it() {
    let server = Server::start(&format!("{SMALL} --temp-limit 3m"));
    let input = server.generate(json!({"rows": 20_000}));
    let before = temp_bytes(&server);
    // The first runs out while it spills, and the second while it writes its output.
    for memory in ["128k", "8m"] {
        let job =
            server.submit(json!({"kind": "sort", "input": input, "key": "key", "managed_memory": memory}));
        let ended = server.await_end(&job);
        assert!(ended["state"] == "failed" && ended["error_code"] == "temp_space_full", "{ended}");
        server.get(&format!("/jobs/{job}/output")).problem(409, "no_output");
        server.assert_all_returned();
    }
    server.upload("", "some,text\n".repeat(200_000)).problem(413, "temp_space_full");
    server.post("/datasets/generate", json!({"rows": u64::MAX})).problem(413, "too_large");
    assert_eq!(temp_bytes(&server), before);
    assert_eq!(server.sorted("k\n2\n1\n", "k"), "k\n1\n2\n");
}

#[test]
fn a_missing_temp_folder_is_named_and_works_again_once_it_is_back() {
    let folder = tempfile::tempdir().unwrap();
    let server = serve_in(folder.path());
    let sort = json!({"kind": "sort", "input": server.dataset("k\n1\n"), "key": "k"});
    std::fs::remove_dir(&folder).unwrap();
    assert!(server.upload("", "k\n1\n").problem(409, "temp_io").contains("temp folder"));
    server.post("/jobs", sort.clone()).problem(409, "temp_io");
    server.assert_all_returned();
    std::fs::create_dir(&folder).unwrap();
    assert_eq!(server.output_of(sort), "k\n1\n");
}

#[test]
fn large_rows_run_in_a_small_slot_and_larger_ones_are_refused() {
    let server = Server::start("--managed-memory 2m --network-memory 1m --slots 1");
    let input = server.generate(json!({"rows": 50, "width": 100_000}));
    for kind in ["hash_join", "sort_merge_join"] {
        let join = json!({"kind": kind, "left": input, "right": input, "left_key": "payload", "right_key": "payload"});
        assert_eq!(server.output_of(join).lines().count(), 51);
    }
    let input = server.generate(json!({"rows": 2, "width": "3m"}));
    let ended = server.await_end(&server.submit(json!({"kind": "sort", "input": input, "key": "key"})));
    assert!(ended["state"] == "failed" && ended["error_code"] == "record_too_large", "{ended}");
    server.assert_all_returned();

    let detail = server.upload("", format!("k\n\"{}", "x".repeat(9 << 20))).problem(413, "too_large");
    assert!(detail.contains("line 2") && detail.contains("8 MiB"), "{detail}");
    assert!(server.upload("", "a,".repeat(20_000)).problem(400, "invalid_argument").contains("16384 fields"));
    let mut reply = String::new();
    begin_upload(&server, 1 << 50, "").read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 413"), "{reply}");
}

#[test]
fn a_client_that_hangs_up_leaves_nothing_behind() {
    let server = Server::start(SMALL);
    let upload = begin_upload(&server, 1 << 30, &"some,text\n".repeat(100_000));
    eventually(|| (temp_bytes(&server) > 0).then_some(()));
    drop(upload);
    eventually(|| (temp_bytes(&server) == 0).then_some(()));

    let generation = server.begin("POST", "/datasets/generate", r#"{"rows": 1000000000, "width": 0}"#);
    eventually(|| (temp_bytes(&server) > 0).then_some(()));
    drop(generation);
    eventually(|| (temp_bytes(&server) == 0).then_some(()));
    assert_eq!(server.get("/datasets").ok(), json!([]));

    let input = server.generate(json!({"rows": 1000, "width": "32k"}));
    let mut download = server.begin("GET", &format!("/datasets/{input}/content"), "");
    download.read_exact(&mut [0; 100]).unwrap();
    server.delete(&format!("/datasets/{input}")).ok();
    drop(download);
    eventually(|| (temp_bytes(&server) == 0).then_some(()));
}

/// The server's files have no names, but Linux lists the open ones.
#[cfg(target_os = "linux")]
#[test]
fn a_truncated_file_fails_its_job_and_aborts_its_download() {
    let folder = tempfile::tempdir().unwrap();
    let server = serve_in(folder.path());
    let input = server.generate(json!({"rows": 20_000}));
    for open in std::fs::read_dir(format!("/proc/{}/fd", server.process.id())).unwrap() {
        let open = open.unwrap().path();
        if open.read_link().is_ok_and(|file| file.starts_with(&folder)) {
            std::fs::File::options().write(true).open(open).unwrap().set_len(1_000_000).unwrap();
        }
    }
    let ended = server.await_end(&server.submit(json!({"kind": "sort", "input": input, "key": "key"})));
    assert!(ended["state"] == "failed" && ended["error_code"] == "corrupt_temp_file", "{ended}");
    server.assert_all_returned();
    let download = server.agent.get(format!("{}/api/v1/datasets/{input}/content", server.url)).call();
    assert!(download.and_then(|mut reply| reply.body_mut().read_to_vec()).is_err());
}

#[test]
fn a_signal_during_a_job_leaves_no_file() {
    use rustix::process::{Pid, Signal, kill_process};

    for signal in [Signal::TERM, Signal::KILL] {
        let folder = tempfile::tempdir().unwrap();
        let mut server = serve_in(folder.path());
        await_spill(&server, &server.submit(endless_join(&server, "hash_join")));
        let _upload = begin_upload(&server, 1 << 30, "k\n1\n");
        kill_process(Pid::from_child(&server.process), signal).unwrap();
        assert_eq!(server.process.wait().unwrap().success(), signal == Signal::TERM);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn datasets_downloads_jobs_and_threads_are_limited() {
    crate::common::allow_many_sockets();
    let config =
        Config { managed_memory: 0, network_memory: 32 << 20, segment_size: 4096, ..Config::default() };
    let jobs = Jobs::new(TaskManager::new(config).unwrap(), TempSpace::default());
    fn until_refused<T>(mut attempt: impl FnMut() -> Result<T, segmentry::jobs::JobError>) -> Vec<T> {
        let granted = std::iter::from_fn(|| attempt().ok()).take(5000).collect();
        assert_eq!(attempt().err().unwrap().code(), "limit_exceeded");
        granted
    }

    assert_eq!(until_refused(|| jobs.upload(&b"k"[..], &Default::default())).len(), 1000);
    assert_eq!(until_refused(|| jobs.content("dataset-1")).len(), 256);
    let idle = StreamRequest { consumers: Some(126), producer_rate: Some(0), ..Default::default() };
    let idle =
        JobRequest::Stream(StreamRequest { duration: serde_json::from_value(json!("1h")).unwrap(), ..idle });
    assert_eq!(until_refused(|| jobs.submit(&idle)).len(), 1024 / 128);
    jobs.reset();

    let instant = JobRequest::Plan(PlanRequest {
        pools: Vec::new(),
        duration: serde_json::from_value(json!("0s")).unwrap(),
    });
    assert_eq!(until_refused(|| jobs.submit(&instant)).len(), 1000);
    jobs.reset();
}
