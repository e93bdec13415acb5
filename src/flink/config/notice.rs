//! What a config says in vain. Flink ignores all of it without a word.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Config, Origin, Version, keys};

/// The most typing errors in a key that we still take for a misspelling.
const MAX_TYPOS: usize = 2;

/// A setting that has no effect, or something else about a config that may surprise.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[schema(as = ConfigNotice)]
pub struct Notice {
    /// Why it has no effect.
    pub kind: NoticeKind,
    /// The key as written.
    pub key: Option<String>,
    /// The line of the file that sets it.
    pub line: Option<u32>,
    /// All of that as a sentence.
    pub message: String,
}

/// The kinds of [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    /// A later line, an override or a newer name wins.
    Shadowed,
    /// Flink has no such option, but one much like it.
    Misspelt,
    /// This version of Flink does not read the option.
    Ignored,
    /// A byte order mark became part of the key.
    ByteOrderMark,
    /// The line is not of a form that Flink reads.
    Skipped,
    /// Flink reads the option, but others decide the size.
    Overruled,
    /// The TaskManager starts, but a task will fail on this value.
    Invalid,
    /// Not about one key.
    Remark,
}

impl Notice {
    /// `predicate` completes a sentence that starts with the key.
    pub(crate) fn new(kind: NoticeKind, key: &str, origin: Origin, predicate: &str) -> Self {
        let stop = if predicate.ends_with('?') { "" } else { "." };
        let message = format!("{} ({origin}) {predicate}{stop}", key.escape_debug());
        Self { kind, key: Some(key.to_owned()), line: origin.line(), message }
    }

    pub(crate) fn remark(message: impl Into<String>) -> Self {
        Self { kind: NoticeKind::Remark, key: None, line: None, message: message.into() }
    }
}

impl Config {
    /// What has no effect whatever the sizes come to.
    pub(crate) fn notices(&self) -> Vec<Notice> {
        let mut notices = self.notices.clone();
        for (name, setting) in &self.settings {
            let Some(key) = keys::find(name) else { continue };
            let mut note =
                |kind, predicate: &str| notices.push(Notice::new(kind, name, setting.origin, predicate));
            if key.only_v1 && self.version == Version::V2 {
                note(NoticeKind::Ignored, "has no effect: Flink 2 no longer reads it, though 1.20 does");
            } else if let Some(winner) = self.settings.get(key.name).filter(|_| key.old_name == Some(name)) {
                note(
                    NoticeKind::Shadowed,
                    &format!("has no effect: its new name {} ({}) wins", key.name, winner.origin),
                );
            }
        }
        notices
    }
}

/// Why a key that is not one of ours deserves a notice, if it does.
pub fn about_stranger(name: &str) -> Option<(NoticeKind, String)> {
    if let Some((_, successor)) = keys::REMOVED.iter().find(|(removed, _)| *removed == name) {
        let advice = successor.map(|key| format!("; use {}", key.name)).unwrap_or_default();
        return Some((
            NoticeKind::Ignored,
            format!("has no effect: neither Flink 1.20 nor 2 reads it{advice}"),
        ));
    }
    if keys::NEIGHBOURS.contains(&name) || !keys::is_nameable(&name.replace('\u{a0}', "")) {
        return None;
    }
    let typed = letters(name);
    let typos = |known: &'static str| {
        let meant = letters(known);
        let lacks_size =
            meant.strip_suffix("size") == Some(&typed) || typed.strip_suffix("size") == Some(&meant);
        let close = meant.len().abs_diff(typed.len()) <= MAX_TYPOS;
        let typos = if lacks_size { 1 } else { close.then(|| strsim::osa_distance(&meant, &typed))? };
        (typos <= MAX_TYPOS).then_some((typos, known))
    };
    match keys::ALL.iter().filter_map(|key| key.spellings().filter_map(typos).min()).min() {
        Some((_, meant)) => Some((NoticeKind::Misspelt, format!("has no effect: did you mean {meant}?"))),
        None => name.starts_with(keys::MEMORY_PREFIX).then(|| {
            let hint = match name.strip_prefix(keys::MEMORY_PREFIX) {
                Some("network.size") => "; set network.min and network.max to one size",
                Some("jvm-overhead.size") => "; set jvm-overhead.min and jvm-overhead.max to one size",
                Some("heap.size") => "; did you mean task.heap.size?",
                _ => "",
            };
            (NoticeKind::Misspelt, format!("has no effect: Flink has no such option{hint}"))
        }),
    }
}

/// A key without its letter case and separators, which people misremember most.
fn letters(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}
