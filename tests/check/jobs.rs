use std::{fs, path::Path};

use segmentry::flink::{CheckRequest, Config, ConfigFile, Job};
use serde_json::{Value, json};

use crate::{cases, fixed, read_json, report, request};

/// A recorded job, with the plan as `/jobs/:id` has it.
fn recorded(case: &Path) -> (CheckRequest, Value) {
    let (expected, mut plan) = (read_json(case.join("expected.json")), read_json(case.join("plan.json")));
    // The recording lists the groups in topological order, which a `Value` would lose.
    let text = fs::read_to_string(case.join("expected.json")).unwrap();
    let mut groups: Vec<_> = expected["slot_sharing_groups"].as_object().unwrap().iter().collect();
    groups.sort_by_key(|(id, _)| text.find(*id));
    plan["vertices"] =
        groups.iter().map(|(id, group)| json!({"id": id, "slotSharingGroupId": group.to_string()})).collect();
    let config = fs::read_to_string(case.join("config.yaml")).unwrap();
    let (version, task_managers) = (&expected["flink_version"], &expected["task_managers"]);
    (
        request(
            json!({"config": config, "plan": plan, "flink_version": version, "task_managers": task_managers}),
        ),
        expected,
    )
}

fn named(name: &str) -> CheckRequest {
    recorded(&Path::new("tests/fixtures/jobs").join(name)).0
}

#[test]
fn no_recorded_run_needs_more_and_on_one_task_manager_none_less() {
    for case in cases("jobs") {
        let (request, expected) = recorded(&case);
        let most =
            expected["required_segments"].as_array().unwrap().iter().filter_map(Value::as_u64).max().unwrap();
        let other = |file| CheckRequest {
            plan: Some(fs::read_to_string(case.join(file)).unwrap()),
            ..request.clone()
        };
        for request in [other("plan.json"), other("execution-plan.json"), request.clone()] {
            let need = request.run().unwrap().answer.network.unwrap();
            assert!(need.required_segments >= most, "{case:?}");
            assert!(need.required_segments == most || !need.exact && need.task_managers > 1, "{case:?}");
            assert_eq!(need.fits, expected["fits"], "{case:?}");
            let pools = request.busiest_task_manager().unwrap();
            assert_eq!(
                pools.iter().map(|pool| u64::from(pool.required + pool.exclusive)).sum::<u64>(),
                need.required_segments
            );
        }
    }
}

#[test]
fn the_worst_placement_is_the_maximum_over_all_choices_of_recorded_slots() {
    let maxima = [
        ("rescale-uneven-2tm", 41),
        ("spread-slots-3tm", 58),
        ("slot-groups-3tm", 52),
        ("groups-random", 70),
        ("two-inputs-random", 99),
        ("balanced-tasks-1", 138),
        ("balanced-tasks-2", 61),
        ("balanced-tasks-3", 68),
        ("adaptive-scheduler", 63),
    ];
    for (name, maximum) in maxima {
        assert_eq!(report(&named(name))["network"]["required_segments"], maximum, "{name}");
    }
}

#[test]
fn a_recorded_placement_gives_the_recorded_pools() {
    for case in cases("jobs") {
        let (request, expected) = recorded(&case);
        let file = ConfigFile { name: "", bytes: request.config.as_ref().unwrap() };
        let config = Config::load(Some(file), &[], request.flink_version).unwrap();
        let job = Job::read(request.plan.as_ref().unwrap(), &config).unwrap();
        let placement: Vec<_> = job
            .vertices
            .iter()
            .map(|vertex| serde_json::from_value(expected["placement"][&vertex.id].clone()).unwrap())
            .collect();
        let pools = job.task_pools(&config.buffer_settings().unwrap(), &placement);
        for task in expected["tasks"].as_array().unwrap() {
            let vertex = job.vertices.iter().position(|vertex| vertex.id == task["vertex"]).unwrap();
            let ours = &pools[vertex][task["subtask"].as_u64().unwrap() as usize];
            let sum = |side: &str, field: &str| {
                task[side].as_array().unwrap().iter().map(|pool| pool[field].as_u64().unwrap()).sum::<u64>()
            };
            assert_eq!(
                ours.required(),
                sum("partitions", "min") + sum("gates", "min") + sum("gates", "exclusive"),
                "{case:?}"
            );
            assert_eq!(
                ours.partitions.iter().map(|pool| u64::from(pool.max)).sum::<u64>(),
                sum("partitions", "max"),
                "{case:?}"
            );
        }
    }
}

#[test]
fn a_fix_grows_the_process_only_when_it_must() {
    let request = named("hash-p48-3tm-too-small");
    assert_eq!(fixed(&request)["memory"]["total_process"], 1 << 30);
    let wide = CheckRequest { parallelism: Some(500), task_managers: None, ..request };
    assert!(fixed(&wide)["memory"]["total_process"].as_u64().unwrap() > 1 << 30);
}

#[test]
fn every_config_that_flink_accepts_gets_a_fix_for_a_job_too_large() {
    for line in fs::read_to_string("tests/fixtures/configs/random.jsonl").unwrap().lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let Some(segments) = case["expected"]["network_segments"].as_u64() else { continue };
        let config = Config::load(
            Some(ConfigFile { name: "", bytes: b"" }),
            &request(json!({"overrides": case["settings"]})).overrides,
            None,
        )
        .unwrap();
        for wanted in [segments + 1, segments * 2 + 7, segments * 40 + 1] {
            assert!(config.fix_for_segments(wanted).expect(line).memory.network_segments >= wanted, "{line}");
        }
    }
}

#[test]
fn too_few_slots_do_not_fit() {
    let request = CheckRequest { task_managers: Some(1), ..named("hash-p8-2tm") };
    assert_eq!(report(&request)["verdict"], "The job does not fit: it needs 8 slots and there are 4.");
    assert_eq!(fixed(&request)["network"]["required_segments"], 80);
}

#[test]
fn the_highest_parallelism_fits_and_the_next_does_not() {
    let request = CheckRequest { task_managers: None, ..named("union-3tm") };
    let highest = request.run().unwrap().answer.network.unwrap().max_parallelism.unwrap();
    let fits =
        |parallelism| CheckRequest { parallelism: Some(parallelism), ..request.clone() }.run().unwrap().ok;
    assert_eq!((fits(highest), fits(highest + 1)), (true, false));
}

#[test]
fn unaligned_checkpoints_add_a_margin() {
    let mut request = named("sql-group-by");
    request.overrides.push(("execution.checkpointing.unaligned.enabled".into(), "true".into()));
    assert_eq!(report(&request)["network"]["restore_segments"], 24 + 4 * (4 * 2 + 2));
}

#[test]
fn a_bad_option_of_the_job_gets_a_fix() {
    let plan = fs::read_to_string("tests/fixtures/jobs/hash-p8/execution-plan.json").unwrap();
    let overrides =
        json!({"execution.runtime-mode": "'BATCH'", "taskmanager.network.sort-shuffle.min-buffers": 0});
    assert_eq!(fixed(&request(json!({"plan": plan, "overrides": overrides})))["network"]["batch"], true);
}

#[test]
fn the_plan_of_a_batch_job_that_has_just_started_is_not_exact() {
    let plan = json!({"plan": {"type": "BATCH", "nodes": [{"id": "source", "parallelism": 2}]}});
    assert_eq!(report(&request(json!({"plan": plan})))["network"]["exact"], false);
}

#[test]
fn a_plan_is_found_among_other_braces() {
    let plan = fs::read_to_string("tests/fixtures/jobs/sql-group-by/execution-plan.json").unwrap();
    let explained =
        format!("Aggregate(group=[{{0}}])\n{{0, 1}}\n== Physical Execution Plan == {plan} |\n1 row in set");
    assert_eq!(report(&request(json!({"plan": explained}))), report(&request(json!({"plan": plan}))));
}
