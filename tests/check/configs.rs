use std::fs;

use segmentry::flink::CheckRequest;
use serde_json::{Value, json};

use crate::{cases, fixed, read_json, report, request};

fn assert_as_recorded(request: &CheckRequest, mut expected: Value, case: &str) {
    let answer = report(request);
    expected.as_object_mut().unwrap().remove("flink_version");
    let Some(error) = answer.get("error") else { return assert_eq!(answer["memory"], expected, "{case}") };
    assert_eq!(json!({"error": error["code"], "keys": error["keys"]}), expected, "{case}");
    if answer.get("config").is_some() && error["code"] != "size_overflow" {
        fixed(request);
    }
}

#[test]
fn recorded_files_give_flinks_answer_and_refusals_a_fix() {
    for case in cases("configs") {
        let name = if case.join("config.yaml").exists() { "config.yaml" } else { "flink-conf.yaml" };
        let config = Some(fs::read(case.join(name)).unwrap());
        let flink_version = (name == "config.yaml").then(Default::default);
        let request =
            CheckRequest { config, config_name: Some(name.into()), flink_version, ..Default::default() };
        assert_as_recorded(&request, read_json(case.join("expected.json")), case.to_str().unwrap());
    }
}

#[test]
fn random_settings_give_flinks_answer_and_refusals_a_fix() {
    for line in fs::read_to_string("tests/fixtures/configs/random.jsonl").unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        assert_as_recorded(
            &request(json!({"config": "", "overrides": case["settings"]})),
            case["expected"].clone(),
            line,
        );
    }
}

#[test]
fn a_refusal_names_the_line_and_a_spelling_that_works() {
    let answer = report(&request(json!({"config": "a: 1\ntaskmanager.memory.process.size: 1.5g"})));
    let detail = "taskmanager.memory.process.size (line 2) is `1.5g`, but Flink takes a whole number and one of \
        the units b, k, m, g or t: write 1536m";
    assert_eq!(answer["error"]["detail"], detail);
}

#[test]
fn what_has_no_effect_is_reported() {
    let config = "\u{feff}taskmanager.numberOfTaskSlots: 4\ntaskmanager.memory.process.size: 1g\n\
        taskmanager.memory.process.size: 2g\ntaskmanager.memory.framwork.heap.size: 1g\n\
        taskmanager.memory.fraction: 0.7\ntaskmanager.memory.network.max: 1g\ntaskmanager.memory.managed.size=1g";
    let answer = report(&request(json!({"config": config, "config_name": "flink-conf.yaml"})));
    let found: Vec<_> =
        answer["notices"].as_array().unwrap().iter().map(|it| json!([it["line"], it["kind"]])).collect();
    let kinds = json!([
        [1, "byte_order_mark"],
        [2, "shadowed"],
        [4, "misspelt"],
        [5, "ignored"],
        [6, "overruled"],
        [7, "skipped"]
    ]);
    assert_eq!(json!(found), kinds);
}

#[test]
fn the_config_is_found_in_manifests() {
    let manifests = [
        (
            "kind: FlinkDeployment\nspec:\n  flinkConfiguration:\n    taskmanager.numberOfTaskSlots: '3'\n  taskManager:\n    resource: {memory: 2Gi}",
            4,
        ),
        (
            "kind: Service\nspec: {}\n---\nkind: ConfigMap\ndata:\n  config.yaml: |\n    taskmanager.memory.process.size: 2g\n    taskmanager.numberOfTaskSlots: 3\n",
            8,
        ),
        (
            "kind: ConfigMap\ndata:\n  flink-conf.yaml: |+\n    taskmanager.numberOfTaskSlots: 3#cores\n    taskmanager.memory.process.size: 2g\n",
            4,
        ),
        (
            "services:\n  tm:\n    command: taskmanager\n    environment:\n      - |\n        FLINK_PROPERTIES=\n        taskmanager.numberOfTaskSlots: 3\n        taskmanager.memory.process.size: 2g\n",
            7,
        ),
        (
            "export FLINK_PROPERTIES=\"taskmanager.memory.process.size:2g\ntaskmanager.numberOfTaskSlots: 3\"\n",
            2,
        ),
    ];
    for (config, slots_line) in manifests {
        let answer = report(&request(json!({"config": config})));
        assert_eq!(
            (&answer["memory"]["total_process"], &answer["memory"]["slots"]),
            (&json!(2u64 << 30), &json!(3)),
            "{config}"
        );
        let slots = answer["figures"].as_array().unwrap().iter().find(|figure| figure["name"] == "slots");
        assert_eq!(slots.unwrap()["line"], slots_line, "{config}");
    }
}

#[test]
fn both_versions_answer_where_they_differ_and_the_fix_suits_both() {
    let request =
        request(json!({"config": "taskmanager.heap.size: 2g\ntaskmanager.memory.process.size: 1728m"}));
    let answer = report(&request);
    assert_eq!((&answer["ok"], &answer["memory"]["slots"]), (&json!(false), &json!(1)));
    assert_eq!(answer["other_version"]["error"]["code"], "flink_exceeds_process");
    fixed(&request);
}

#[test]
fn a_slot_is_split_by_weight() {
    let answer = report(&request(json!({})));
    let all_three = &answer["slot"]["mixes"][3];
    assert_eq!(
        json!([all_three[0]["pages"], all_three[0]["bytes"], all_three[2]["bytes"]]),
        json!([6746, 221064496, 94741927])
    );
}

#[test]
fn the_fix_suits_both_versions_where_both_refuse_alike() {
    let config = "taskmanager.memory.process.size: 1267m\ntaskmanager.memory.managed.size: 4g\ntaskmanager.heap.mb: 1000";
    let request = request(json!({"config": config}));
    assert_eq!(report(&request).get("other_version"), None);
    fixed(&request);
}
