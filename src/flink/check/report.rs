//! What a check answers.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Fix, NetworkNeed};
use crate::flink::{Explained, Lines, MemoryModel, Notice, Refusal, SlotSplit, Version};

/// The result of a check.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
#[schema(as = CheckReport)]
pub struct Report {
    /// Flink accepts the config and the job starts, in every answer.
    pub ok: bool,
    /// What the config was read as. Absent if it could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    /// The answer of the version that was asked for or implied.
    #[serde(flatten)]
    pub answer: Answer,
    /// Flink 1.20's answer, if no version was asked for and it differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_version: Option<Answer>,
    /// Overrides that make it all fit: the lines of the first of `fixes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    pub fix: Option<Lines>,
    /// The fix with its price and, if that shrinks something, one that grows the process instead.
    pub fixes: Vec<Fix>,
}

/// What one version of Flink does.
#[derive(Clone, Debug, Default, Serialize, ToSchema)]
#[schema(as = CheckAnswer)]
pub struct Answer {
    /// That version.
    pub flink_version: Version,
    /// The answer in a sentence.
    pub verdict: String,
    /// The TaskManager that it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryModel>,
    /// Instead of `memory`: why it starts none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Refusal>,
    /// Where each figure of `memory` comes from.
    pub figures: Vec<Explained>,
    /// One slot's managed memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slot: Option<SlotSplit>,
    /// What has no effect.
    pub notices: Vec<Notice>,
    /// With a plan: what the job needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<NetworkNeed>,
}

impl Answer {
    /// Flink accepts the config, and the job starts.
    pub(super) fn is_ok(&self) -> bool {
        self.error.is_none() && self.network.as_ref().is_none_or(|network| network.fits)
    }

    pub(super) fn refused(self, refusal: Refusal) -> Self {
        Self { verdict: format!("Flink refuses this config: {refusal}."), error: Some(refusal), ..self }
    }

    pub(super) fn outcome(&self) -> impl PartialEq {
        (
            self.memory,
            self.error.as_ref().map(|error| error.code),
            self.network.as_ref().map(|network| network.required_segments),
        )
    }
}

pub fn verdict(network: Option<&NetworkNeed>) -> String {
    let Some(need) = network else { return "Flink accepts this config.".into() };
    let NetworkNeed {
        required_segments: required,
        available_segments: available,
        required_slots,
        available_slots,
        ..
    } = *need;
    let needs = format!(
        "the busiest TaskManager needs {}{required} network segments and has {available}",
        if need.exact { "" } else { "up to " }
    );
    if !need.batch && u64::from(required_slots) > available_slots {
        format!("The job does not fit: it needs {required_slots} slots and there are {available_slots}.")
    } else if !need.fits {
        format!(
            "The job {} not fit: {needs}, {} too few.",
            if need.exact { "does" } else { "may" },
            required - available
        )
    } else if let Some(restore) = need.restore_segments.filter(|&restore| restore > available) {
        format!("The job starts: {needs}. But restoring an unaligned checkpoint may need {restore}.")
    } else {
        format!("The job fits: {needs}.")
    }
}
