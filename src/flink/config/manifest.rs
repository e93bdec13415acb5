//! Finds the config inside a FlinkDeployment, a ConfigMap, a pod or a Compose file.

use super::{
    Config, Origin, Value, Version,
    file::Excerpt,
    format::{LEGACY_FILE, PROPERTIES, STANDARD_FILE},
    keys,
    yaml::{self, Dialect, Node},
};
use crate::{MemorySize, flink::CheckError};

const SLOTS_VARIABLE: &str = "TASK_MANAGER_NUMBER_OF_TASK_SLOTS";

impl Config {
    /// Reads a text that wraps a config. False if it is no such thing, and nothing was read.
    pub(super) fn read_manifest(&mut self, text: &str) -> Result<bool, CheckError> {
        if !["apiVersion", "FlinkDeployment", "ConfigMap", "services", PROPERTIES]
            .iter()
            .any(|mark| text.contains(mark))
        {
            return Ok(false);
        }
        let Ok(documents) = yaml::parse(text, Dialect::Manifest) else { return Ok(false) };
        let objects: Vec<&Node> = documents
            .iter()
            .flat_map(|document| {
                [document].into_iter().chain(document.at(&["items"]).map_or(&[][..], Node::items))
            })
            .map(|object| &**object)
            .filter(|object| is_manifest(object))
            .collect();
        if objects.is_empty() {
            return Ok(false);
        }
        let of_kind =
            |kind| objects.iter().copied().filter(move |object| text_at(object, "kind") == Some(kind));
        // Of a map that has both files, each version reads its own.
        let names = match self.version {
            Version::V1 => [LEGACY_FILE, STANDARD_FILE],
            Version::V2 => [STANDARD_FILE, LEGACY_FILE],
        };
        let files = of_kind("ConfigMap").filter_map(|map| {
            names.into_iter().find_map(|name| Some((name, Excerpt::of(map.at(&["data", name])?)?)))
        });
        if let Some(deployment) = only(of_kind("FlinkDeployment").collect(), "FlinkDeployments")? {
            self.source = "a FlinkDeployment".into();
            self.read_deployment(deployment)?;
        } else if let Some(container) = task_manager_container(&objects)? {
            let properties = variable(container, PROPERTIES).unwrap_or(Excerpt::whole(""));
            self.read_properties(properties, variable(container, SLOTS_VARIABLE));
            if files.count() > 0 {
                self.remark(
                    "The file's ConfigMap was not read. If the pod mounts it, it replaces the stock config.",
                );
            }
        } else if let Some((name, file)) = only(files.collect(), "ConfigMaps with a Flink config")? {
            self.source = format!("the {name} of a ConfigMap");
            if name == LEGACY_FILE { self.read_legacy(file) } else { self.read_standard(file)? }
        } else {
            return Err(CheckError::Invalid(format!(
                "the file has no FlinkDeployment, no ConfigMap with a config.yaml or {LEGACY_FILE}, and no {PROPERTIES}"
            )));
        }
        Ok(true)
    }

    /// Layers a FlinkDeployment as the Kubernetes operator does.
    fn read_deployment(&mut self, deployment: &Node) -> Result<(), CheckError> {
        let version = deployment.at(&["spec", "flinkVersion"]).and_then(Node::text);
        self.implied_version =
            version.map(|name| if name.starts_with("v1_") { Version::V1 } else { Version::V2 });
        if version.is_some_and(|name| name.starts_with("v1_") && name != "v1_20") {
            self.remark(
                "The flinkVersion is older than 1.20, whose rules were used. Its defaults may differ.",
            );
        }
        if let Some(settings) = deployment.at(&["spec", "flinkConfiguration"]) {
            self.flatten(settings, "", Dialect::Manifest, &mut None)?;
        }
        let at = |path: &[&str]| deployment.at(&["spec", "taskManager"])?.at(path);
        let has = |kind| at(&["resources", kind]).is_some_and(|amounts| !amounts.entries().is_empty());
        let memory = if has("requests") || has("limits") {
            at(&["resources", "requests", "memory"]).or_else(|| at(&["resources", "limits", "memory"]))
        } else {
            at(&["resource", "memory"])
        };
        if let Some(memory) = memory {
            let memory = Excerpt::of(memory).ok_or_else(|| {
                let line = memory.line;
                CheckError::Invalid(format!("the TaskManager's memory on line {line} is no size; if the file is a template, render it first"))
            })?;
            let text = operator_size(memory.text).map_or(memory.text.to_owned(), |size| size.to_string());
            self.set(keys::PROCESS.name, Value::text(text), Origin::PodMemory(memory.line));
        }
        Ok(())
    }
}

fn is_manifest(object: &Node) -> bool {
    let has = |key| object.at(&[key]).is_some();
    let is_compose = object.at(&["services"]).is_some_and(|services| {
        services.entries().iter().any(|(_, service)| {
            ["image", "build", "environment"].iter().any(|key| service.at(&[key]).is_some())
        })
    });
    has("kind") && (has("apiVersion") || has("spec") || has("data"))
        || is_compose
        || variable(object, PROPERTIES).is_some()
}

fn text_at<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.at(&[key])?.text()
}

pub fn only<T>(mut found: Vec<T>, what: &str) -> Result<Option<T>, CheckError> {
    if found.len() > 1 {
        return Err(CheckError::Invalid(format!("the file has {} {what}; check one at a time", found.len())));
    }
    Ok(found.pop())
}

/// The container or service whose `FLINK_PROPERTIES` a TaskManager gets.
fn task_manager_container<'a>(objects: &[&'a Node]) -> Result<Option<&'a Node>, CheckError> {
    let mut containers: Vec<(&str, &Node)> = Vec::new();
    for &object in objects {
        let services = object.at(&["services"]).map(Node::entries).unwrap_or_default();
        containers
            .extend(services.into_iter().map(|(name, service)| (name.text().unwrap_or_default(), service)));
        let pod = object
            .at(&["spec", "template", "spec", "containers"])
            .or_else(|| object.at(&["spec", "containers"]));
        let pod = pod.map_or(&[][..], Node::items).iter().map(|container| &**container);
        containers.extend(
            pod.chain([object]).map(|container| (text_at(container, "name").unwrap_or_default(), container)),
        );
    }
    let runs = |role: &str, (name, container): &(&str, &Node)| {
        let commands = ["command", "args"].into_iter().filter_map(|key| container.at(&[key]));
        let words = commands
            .flat_map(|command| command.items().iter().filter_map(|word| word.text()).chain(command.text()));
        words.chain([*name]).any(|word| word.contains(role))
    };
    containers.retain(|(_, container)| {
        [PROPERTIES, SLOTS_VARIABLE].iter().any(|name| variable(container, name).is_some())
    });
    containers.retain(|container| runs("taskmanager", container) || !runs("jobmanager", container));
    if containers.iter().any(|container| runs("taskmanager", container)) {
        containers.retain(|container| runs("taskmanager", container));
    }
    containers.dedup_by_key(|(_, container)| {
        [PROPERTIES, SLOTS_VARIABLE].map(|name| variable(container, name).map(|value| value.text))
    });
    Ok(only(containers, "TaskManagers with different settings")?.map(|(_, container)| container))
}

/// An environment variable, in any of the forms that Compose and Kubernetes have.
fn variable<'a>(container: &'a Node, name: &str) -> Option<Excerpt<'a>> {
    let environment = container.at(&["environment"]).or_else(|| container.at(&["env"])).unwrap_or(container);
    environment.at(&[name]).and_then(Excerpt::of).or_else(|| {
        environment.items().iter().rev().find_map(|item| match Excerpt::of(item) {
            Some(item) => Some(Excerpt { text: item.text.strip_prefix(name)?.strip_prefix('=')?, ..item }),
            None => item.at(&["value"]).filter(|_| text_at(item, "name") == Some(name)).and_then(Excerpt::of),
        })
    })
}

/// A pod's memory as the operator converts it: Flink's reading first, so that `2G` is 2 GiB, then Kubernetes'.
fn operator_size(text: &str) -> Option<MemorySize> {
    text.parse().ok().or_else(|| {
        let quantity = text.split_whitespace().collect::<String>().to_ascii_uppercase();
        let quantity = quantity.strip_suffix('B').unwrap_or(&quantity);
        // A fraction leaves a decimal point in the number that Flink is then given, so only whole amounts pass.
        let (count, unit) =
            quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit()).unwrap_or(quantity.len()));
        let power = |letter| "KMGTPE".find(letter).map(|index| index as u32 + 1);
        let factor = match unit.chars().collect::<Vec<_>>()[..] {
            [] => 1,
            [letter] => 1000u64.pow(power(letter)?),
            [letter, 'I'] => 1024u64.pow(power(letter)?),
            _ => 10u64.checked_pow(unit.strip_prefix('E')?.parse().ok()?)?,
        };
        count.parse::<u64>().ok()?.checked_mul(factor).map(MemorySize)
    })
}
