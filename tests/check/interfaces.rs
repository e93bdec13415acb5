use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::common::{BINARY, Server};

const JOB: &str = "tests/fixtures/jobs/hash-p48-3tm-too-small";

fn check(arguments: &str) -> (i32, String) {
    let output = Command::new(BINARY).arg("check").args(arguments.split_whitespace()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_exit_status_suits_a_gate() {
    let job = format!("{JOB}/config.yaml --plan {JOB}/plan.json");
    for (arguments, status, says) in [
        ("", 0, "stock config"),
        (&job, 1, "taskmanager.memory.network.min: 114m"),
        (&format!("{job} -Dtaskmanager.memory.process.size=2g"), 0, "The job fits"),
        ("-D taskmanager.memory.process.size=2Gi", 1, "write 2g"),
        ("-Dhunter2", 2, "-D takes key=value"),
        ("-D key hunter2", 2, "-D takes key=value"),
        ("- --plan -", 2, "cannot come from one file"),
        (&format!("{JOB}/plan.json"), 2, "the config is a job's plan"),
        ("missing.yaml", 2, "cannot read missing.yaml"),
        (&format!("--plan {JOB}/config.yaml"), 2, "no JSON object"),
    ] {
        let (code, text) = check(arguments);
        assert!(code == status && text.contains(says), "{arguments}: {code} {text}");
    }
}

#[test]
fn rest_and_the_command_line_give_one_answer() {
    let server = Server::start("");
    let read = |file| fs::read_to_string(format!("{JOB}/{file}")).unwrap();
    let reply = server.post("/check", json!({"config": read("config.yaml"), "plan": read("plan.json")})).ok();
    let (_, printed) = check(&format!("{JOB}/config.yaml --plan {JOB}/plan.json --json"));
    assert_eq!(reply, serde_json::from_str::<Value>(&printed).unwrap());
    server.post("/check", json!({"plan": {}})).problem(400, "invalid_argument");
    server.post("/check", json!({"config": "#".repeat(2 << 20)})).problem(413, "too_large");
}
