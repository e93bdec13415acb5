//! Config lines that make a job fit, each set checked by deriving the model again.

use serde::Serialize;
use strum::IntoEnumIterator;
use utoipa::ToSchema;

use super::network::Deployment;
use crate::{
    MemorySize,
    flink::{
        CheckError, Config, Figure, Job, Lines, MemoryModel, Origin,
        config::keys::{self, Key},
        model::{LEAST_LEFT, MIB},
    },
};

/// The most repairs in a row, each of which may uncover the next fault.
const MAX_ROUNDS: usize = 40;

/// Settings that work, and their price.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = ConfigFix)]
pub struct Fix {
    /// Config keys and their values.
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    pub lines: Lines,
    /// The figures that change. Empty if Flink refused the config before.
    pub changes: Vec<Change>,
    /// The model with these lines.
    pub memory: MemoryModel,
    /// What to do about a line that would have no effect in this kind of file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// A figure that a fix changes.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[schema(as = FigureChange)]
pub struct Change {
    /// Its name in the model.
    pub name: Figure,
    /// Its name for people.
    pub label: String,
    /// Bytes or a count, without the fix.
    pub before: u64,
    /// With it.
    pub after: u64,
}

/// Where more network memory comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Funding {
    /// From task heap and managed memory; the process grows only if those are too small.
    Within,
    /// From a larger process; nothing shrinks.
    Growth,
}

impl Change {
    /// A size that grows by less than a MiB was only rounded.
    fn matters(&self) -> bool {
        let may_be_rounded = matches!(self.name, Figure::TaskHeap | Figure::Managed | Figure::ManagedPerSlot);
        self.after < self.before || self.after - self.before >= if may_be_rounded { MIB } else { 1 }
    }
}

impl Fix {
    fn new(config: &Config, lines: Lines) -> Option<Self> {
        let memory = config.with(&lines).memory_model().ok()?;
        let before = config.memory_model().unwrap_or(memory);
        let changes = Figure::iter().map(|name| Change {
            name,
            label: name.to_string(),
            before: before.get(name),
            after: memory.get(name),
        });
        let changes = changes.filter(Change::matters).collect();
        Some(Self { note: pod_memory_note(config, &lines, memory.total_process), lines, changes, memory })
    }
}

/// The operator overwrites a process size in `flinkConfiguration` with the TaskManager's memory.
fn pod_memory_note(config: &Config, lines: &Lines, bytes: u64) -> Option<String> {
    let Origin::PodMemory(line) = config.setting(keys::PROCESS)?.1.origin else { return None };
    let quantity = if bytes.is_multiple_of(MIB) { format!("{}Mi", bytes / MIB) } else { bytes.to_string() };
    lines.contains_key(keys::PROCESS.name).then(|| {
        format!("A FlinkDeployment ignores process.size: set the TaskManager's memory on line {line} to {quantity} instead.")
    })
}

/// What a fix has to reach: that each config, a file as one version sees it, starts and runs the job.
pub struct Goal<'a> {
    pub configs: &'a [Config],
    pub job: Option<&'a Job>,
    pub task_managers: Option<u32>,
}

impl Goal<'_> {
    /// A fix that starts from `lines` and, if it shrinks something, one that grows the process instead.
    pub fn fixes(&self, lines: &Lines) -> Vec<Fix> {
        let Some(first) = self.reach(lines.clone(), Funding::Within) else { return Vec::new() };
        let shrinks = first.changes.iter().any(|change| change.after < change.before);
        let second = shrinks.then(|| self.reach(lines.clone(), Funding::Growth)).flatten();
        let second = second.filter(|second| second.lines != first.lines);
        [first].into_iter().chain(second).collect()
    }

    fn reach(&self, mut lines: Lines, funding: Funding) -> Option<Fix> {
        for _ in 0..MAX_ROUNDS {
            let mut repairs = self.configs.iter().map(|config| self.repair(&config.with(&lines), funding));
            match repairs.find(|repair| repair.as_ref().is_none_or(|repair| !repair.is_empty())) {
                Some(repair) => lines.extend(repair?),
                None => return Fix::new(self.configs.first()?, lines),
            }
        }
        None
    }

    /// The lines that mend the first fault: none if there is no fault, `None` if no lines can.
    fn repair(&self, config: &Config, funding: Funding) -> Option<Lines> {
        let model = match config.memory_model() {
            Ok(model) => model,
            Err(refusal) => return Some(refusal.repair).filter(|lines| !lines.is_empty()),
        };
        let Some(job) = self.job else { return Some(Lines::new()) };
        let deployment = match Deployment::new(job, config, &model, self.task_managers) {
            Ok(deployment) => deployment,
            Err(CheckError::Refused(refusal)) if !refusal.repair.is_empty() => return Some(refusal.repair),
            Err(_) => return None,
        };
        if !deployment.has_slots() {
            let slots = job.slots().div_ceil(deployment.cluster.task_managers);
            return Some([(keys::SLOTS.name.to_owned(), slots.to_string())].into());
        }
        let required = deployment.required();
        if required <= model.network_segments {
            return Some(Lines::new());
        }
        let wanted = deployment.restore().unwrap_or(required);
        let inside = [wanted, required]
            .into_iter()
            .filter(|_| funding == Funding::Within)
            .find_map(|segments| within(config, &model, segments));
        inside.or_else(|| by_growth(config, &model, wanted))
    }
}

impl Config {
    /// Lines that give each TaskManager at least this many network segments, if any can.
    pub fn fix_for_segments(&self, segments: u64) -> Option<Fix> {
        let model = self.memory_model().ok()?;
        Fix::new(self, within(self, &model, segments).or_else(|| by_growth(self, &model, segments))?)
    }
}

/// Takes from the task heap down to half, then from managed memory down to half, then from both to the least.
fn within(config: &Config, now: &MemoryModel, segments: u64) -> Option<Lines> {
    let exact = segments.checked_mul(now.segment_size).filter(|&bytes| bytes < now.total_flink)?;
    [MIB, 1].into_iter().find_map(|unit| {
        let network = exact.next_multiple_of(unit);
        let (mut missing, mut parts) = (network.saturating_sub(now.network), [now.task_heap, now.managed]);
        for (part, keep) in [(0, now.task_heap / 2), (1, now.managed / 2), (0, 0), (1, 0)] {
            let taken = missing.min(parts[part].saturating_sub(keep.max(LEAST_LEFT)));
            parts[part] -= taken;
            missing -= taken;
        }
        let rounded = |after: u64, before| if after < before { after / unit * unit } else { after };
        let (heap, managed) = (rounded(parts[0], now.task_heap), rounded(parts[1], now.managed));
        let rest = now.task_heap + now.managed + now.network - heap - managed;
        let good = |model: &MemoryModel| {
            model.network >= exact
                && model.task_heap >= heap
                && model.managed >= managed
                && model.total_process <= now.total_process
        };
        [network, rest].into_iter().filter(|_| missing == 0).find_map(|network| {
            let heap = config.has(keys::TASK_HEAP).then_some((keys::TASK_HEAP, heap));
            let sizes =
                [(keys::MANAGED, managed), (keys::NETWORK_MAX, network), (keys::NETWORK_MIN, network)];
            fewest_lines(config, heap.into_iter().chain(sizes).collect(), good)
        })
    })
}

/// Grows the totals that are set by the least that leaves task heap and managed memory as they are.
fn by_growth(config: &Config, now: &MemoryModel, segments: u64) -> Option<Lines> {
    let exact = segments.checked_mul(now.segment_size).filter(|&bytes| bytes < 1 << 60)?;
    let (network, managed) = (exact.next_multiple_of(MIB), now.managed.next_multiple_of(MIB));
    let flink = (now.total_flink - now.network - now.managed).checked_add(network + managed)?;
    let has_flink = [keys::FLINK, keys::OLD_HEAP, keys::OLD_HEAP_MB].into_iter().any(|key| config.has(key));
    let flink = if config.has(keys::TASK_HEAP) { flink } else { flink.checked_next_multiple_of(MIB)? };
    let good = |model: &MemoryModel| {
        model.network >= exact && model.task_heap >= now.task_heap && model.managed >= now.managed
    };
    let mut process = flink.checked_add(now.total_process - now.total_flink)?;
    for _ in 0..MAX_ROUNDS {
        let totals = [
            has_flink.then_some((keys::FLINK, flink)),
            config.has(keys::PROCESS).then_some((keys::PROCESS, process)),
        ];
        let parts = [(keys::MANAGED, managed), (keys::NETWORK_MAX, network), (keys::NETWORK_MIN, network)];
        if let Some(lines) =
            fewest_lines(config, parts.into_iter().chain(totals.into_iter().flatten()).collect(), good)
        {
            return Some(lines);
        }
        // JVM overhead takes its fraction of whatever is added.
        process = process.checked_add(process / 64)?.checked_next_multiple_of(16 * MIB)?;
    }
    None
}

/// The sizes as lines, without those that make no difference. `None` if even all of them are not good.
fn fewest_lines(
    config: &Config,
    sizes: Vec<(Key, u64)>,
    good: impl Fn(&MemoryModel) -> bool,
) -> Option<Lines> {
    let works = |lines: &Lines| config.with(lines).memory_model().ok().filter(&good);
    let mut lines: Lines =
        sizes.iter().map(|&(key, bytes)| (key.name.to_owned(), MemorySize(bytes).to_string())).collect();
    let process = works(&lines)?.total_process;
    for (key, _) in sizes {
        let mut fewer = lines.clone();
        fewer.remove(key.name);
        if works(&fewer).is_some_and(|model| model.total_process <= process) {
            lines = fewer;
        }
    }
    Some(lines)
}
