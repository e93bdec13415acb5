//! A report for the terminal. The verdict and the fix come last, where the eye is when the command ends.

use std::fmt::{self, Formatter};

use segmentry::{
    MemorySize,
    flink::{Answer, Figure, Fix, NetworkNeed, Report, SlotSplit},
};

const WIDTH: usize = 100;
const LISTED_EDGES: usize = 5;

pub struct Text<'a>(pub &'a Report);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        if let Some(config) = &report.config {
            writeln!(f, "Config: {config}.\n")?;
        }
        answer(f, &report.answer)?;
        if let Some(other) = &report.other_version {
            writeln!(
                f,
                "\nFlink {} answers differently. Choose one with --flink-version.\n",
                other.flink_version
            )?;
            answer(f, other)?;
        }
        report
            .fixes
            .iter()
            .zip(["Fix", "Or, with a larger process"])
            .try_for_each(|(each, title)| fix(f, each, title))
    }
}

fn answer(f: &mut Formatter<'_>, answer: &Answer) -> fmt::Result {
    if !answer.figures.is_empty() {
        writeln!(f, "One TaskManager of Flink {}", answer.flink_version)?;
        for figure in &answer.figures {
            let depth = match figure.name {
                Figure::TotalFlink | Figure::JvmMetaspace | Figure::JvmOverhead => 1,
                name if name > Figure::TotalFlink && name <= Figure::Network => 2,
                _ => 0,
            };
            let label = "  ".repeat(depth) + &figure.label;
            writeln!(f, "  {label:<22} {:>11}  {}", figure.name.format(figure.value), figure.explanation)?;
        }
        writeln!(f)?;
    }
    if let Some(split) = answer.slot.as_ref().filter(|split| split.bytes > 0) {
        slot(f, split)?;
    }
    list(f, "Notices", answer.notices.iter().map(|notice| &notice.message))?;
    if let Some(need) = &answer.network {
        network(f, need)?;
    }
    wrapped(f, "", &answer.verdict)?;
    for suspect in answer.error.iter().flat_map(|error| &error.settings) {
        writeln!(
            f,
            "  {}: {}  ({})",
            suspect.key,
            suspect.value.as_deref().unwrap_or("..."),
            suspect.origin
        )?;
    }
    Ok(())
}

fn slot(f: &mut Formatter<'_>, split: &SlotSplit) -> fmt::Result {
    writeln!(
        f,
        "One slot's managed memory: {} pages, all for a sole kind of consumer, or else by weight",
        split.pages
    )?;
    for mix in &split.mixes {
        let shares: Vec<_> = mix
            .iter()
            .map(|share| format!("{} {}", share.consumer, MemorySize(share.bytes).human()))
            .collect();
        writeln!(f, "  {}", shares.join(" + "))?;
    }
    writeln!(f)
}

fn network(f: &mut Formatter<'_>, need: &NetworkNeed) -> fmt::Result {
    let mode = if need.batch { "Batch" } else { "Streaming" };
    writeln!(
        f,
        "{mode} job at parallelism {}, in {} of {} slots",
        need.parallelism, need.required_slots, need.available_slots
    )?;
    let certainty = match (need.exact, need.reached) {
        (true, _) => "exact",
        (false, true) => "in the worst placement",
        (false, false) => "at most",
    };
    let rows = [
        ("TaskManagers", Some(need.task_managers.into()), ""),
        ("Segments available", Some(need.available_segments), "on each"),
        ("Segments required", Some(need.required_segments), certainty),
        ("To restore", need.restore_segments, "an unaligned checkpoint"),
        ("For full pools", need.full_size_segments, "with fewer, the job runs with smaller pools"),
        ("Highest parallelism", need.max_parallelism.map(u64::from), "that fits"),
    ];
    for (label, value, note) in rows {
        if let Some(value) = value {
            writeln!(f, "{}", format!("  {label:<22} {value:>11}  {note}").trim_end())?;
        }
    }
    if !need.edges.is_empty() {
        writeln!(f, "\nEdges that take the most\n  {:>8} {:>8}", "output", "input")?;
    }
    for edge in need.edges.iter().take(LISTED_EDGES) {
        writeln!(
            f,
            "  {:>8} {:>8}  {} => {}  ({})",
            edge.output_segments, edge.input_segments, edge.from, edge.to, edge.wiring
        )?;
    }
    writeln!(f)?;
    list(f, "Assumed", need.assumptions.iter())
}

fn fix(f: &mut Formatter<'_>, fix: &Fix, title: &str) -> fmt::Result {
    writeln!(f, "\n{title}:\n")?;
    fix.lines.iter().try_for_each(|(key, value)| writeln!(f, "  {key}: {value}"))?;
    writeln!(f)?;
    if let Some(note) = &fix.note {
        wrapped(f, "  ", note)?;
        writeln!(f)?;
    }
    if fix.changes.is_empty() {
        let parts = [Figure::TotalProcess, Figure::TaskHeap, Figure::Managed, Figure::Network];
        return parts
            .iter()
            .try_for_each(|part| writeln!(f, "  {part:<22} {:>11}", part.format(fix.memory.get(*part))));
    }
    fix.changes.iter().try_for_each(|change| {
        let verb = if change.after < change.before { "shrinks" } else { "grows" };
        writeln!(
            f,
            "  {:<22} {verb:<7} from {} to {}",
            change.label,
            change.name.format(change.before),
            change.name.format(change.after)
        )
    })
}

fn list<'a>(
    f: &mut Formatter<'_>,
    title: &str,
    mut items: impl ExactSizeIterator<Item = &'a String>,
) -> fmt::Result {
    if items.len() == 0 {
        return Ok(());
    }
    writeln!(f, "{title}")?;
    items.try_for_each(|item| wrapped(f, "  - ", item))?;
    writeln!(f)
}

fn wrapped(f: &mut Formatter<'_>, bullet: &str, text: &str) -> fmt::Result {
    let mut line = bullet.to_owned();
    for word in text.split(' ') {
        if line.len() + word.len() > WIDTH && line.len() > bullet.len() {
            writeln!(f, "{}", line.trim_end())?;
            line = " ".repeat(bullet.len());
        }
        line = line + word + " ";
    }
    writeln!(f, "{}", line.trim_end())
}
