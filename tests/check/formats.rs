use serde_json::json;

use crate::{report, request};

const DEPLOYMENT: &str =
    "kind: FlinkDeployment\nspec:\n  flinkVersion: v1_18\n  taskManager:\n    resource:\n      memory: ";

#[test]
fn lines_that_another_format_reads_differently_get_a_notice() {
    for (name, config, says) in [
        (
            "settings.txt",
            "taskmanager.numberOfTaskSlots: 4",
            Some("As FLINK_PROPERTIES Flink would accept it"),
        ),
        (
            "a.yaml",
            "a: 1\ntaskmanager.numberOfTaskSlots:4",
            Some("As FLINK_PROPERTIES Flink would accept it"),
        ),
        (
            "",
            "  taskmanager.memory.flink.size: 2g\n  a: 1",
            Some("As FLINK_PROPERTIES Flink would refuse it"),
        ),
        ("flink-conf.prod.yaml", "taskmanager.memory.flink.size: 2g\na: *", Some("As flink-conf.yaml")),
        ("settings.txt", "taskmanager.memory.process.size: 2g", None),
        ("settings.txt", "taskmanager.memory.process.size=2g", None),
        ("prod.yaml", "taskmanager.memory.flink.size: 2g", None),
        ("config.yaml", "taskmanager.numberOfTaskSlots: 4", None),
    ] {
        let notices = report(&request(json!({"config": config, "config_name": name})))["notices"].to_string();
        assert!(says.map_or(notices == "[]", |says| notices.contains(says)), "{config}: {notices}");
    }
}

#[test]
fn properties_are_found_in_scripts_and_env_files() {
    for config in [
        r"FLINK_PROPERTIES=$'a: 1\ntaskmanager.numberOfTaskSlots: 4'",
        "TAG=2.0\nFLINK_PROPERTIES=taskmanager.numberOfTaskSlots: 4\n",
        "set -e\n# FLINK_PROPERTIES='a: 1'\nFLINK_PROPERTIES=\"a: 1\ntaskmanager.numberOfTaskSlots: 4\"\n\
            docker run --env FLINK_PROPERTIES=\"${FLINK_PROPERTIES}\" flink taskmanager",
    ] {
        assert_eq!(report(&request(json!({"config": config})))["memory"]["slots"], 4, "{config}");
    }
    assert!(request(json!({"config": "FLINK_PROPERTIES='a: 1'\nFLINK_PROPERTIES='a: 2'"})).run().is_err());
}

#[test]
fn each_version_reads_its_own_file_of_a_config_map() {
    let config = "kind: ConfigMap\ndata:\n  config.yaml: 'taskmanager.memory.process.size: 2g'\n  \
        flink-conf.yaml: 'taskmanager.memory.process.size: 4g'";
    let answer = report(&request(json!({"config": config})));
    assert_eq!(answer["memory"]["total_process"], 2u64 << 30);
    assert_eq!(answer["other_version"]["memory"]["total_process"], 4u64 << 30);
}

#[test]
fn a_deployments_fix_says_where_the_process_size_goes() {
    let answer = report(&request(json!({"config": format!("{DEPLOYMENT}1.5Gi")})));
    let note =
        "A FlinkDeployment ignores process.size: set the TaskManager's memory on line 6 to 1536Mi instead.";
    assert_eq!(answer["fixes"][0]["note"], note);
    assert!(answer["notices"].to_string().contains("older than 1.20"));
}

#[test]
fn a_template_is_not_taken_for_a_deployment_without_memory() {
    let error = request(json!({"config": DEPLOYMENT.to_owned() + "{{ .Values.memory }}"})).run().unwrap_err();
    assert!(error.to_string().contains("line 6 is no size"), "{error}");
}
