use std::process::Command;

use crate::common::Server;

#[test]
#[cfg(unix)]
fn the_walk_through_prints_what_the_readme_says() {
    let section = include_str!("../../README.md").split_once("## A walk-through").unwrap().1;
    let script = section.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let server = Server::start("");
    // Whoever has run a scenario first gets other ids.
    server.post("/jobs", serde_json::json!({"kind": "stream", "duration": "1ms"})).ok();
    let mut shell = Command::new("sh");
    let output = shell.args(["-ec", &script.replace("http://127.0.0.1:8080", &server.url)]).output().unwrap();
    assert!(output.status.success(), "{output:?}");

    let printed = String::from_utf8(output.stdout).unwrap();
    let promised: Vec<_> = script.lines().filter_map(|line| line.strip_prefix("#=> ")).collect();
    assert!(promised.len() > 5);
    promised.into_iter().fold(printed.as_str(), |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("{part} is not in what follows:\n{rest}")).1
    });
}
