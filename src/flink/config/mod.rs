//! A Flink config, read as Flink reads it.
//!
//! Configs hold passwords, so a [`Config`] keeps only the options that we explain, and no message quotes
//! a line of the file.

mod file;
mod format;
pub(super) mod keys;
mod manifest;
mod notice;
mod value;
mod yaml;

use std::{collections::BTreeMap, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::keys::Key;
pub(super) use self::value::{Parse, Value};
pub use self::{
    format::{ConfigFile, MAX_CONFIG_BYTES},
    notice::{Notice, NoticeKind},
};
use super::{CheckError, Lines, Refusal, RefusalCode, Suspect};

/// The most settings in a file and its overrides together.
const MAX_SETTINGS: usize = 10_000;
/// The most notices about the reading of one config.
const MAX_NOTICES: usize = 100;

/// The Flink whose rules apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema, strum::Display)]
#[schema(as = FlinkVersion)]
pub enum Version {
    /// Flink 1.20.
    #[serde(rename = "1.20")]
    #[strum(to_string = "1.20")]
    V1,
    /// Flink 2.x.
    #[default]
    #[serde(rename = "2")]
    #[strum(to_string = "2")]
    V2,
}

/// Takes `1.20` and `2`, and whole release numbers such as `2.3.0`.
impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('.').collect::<Vec<_>>()[..] {
            ["1", "20", ..] => Ok(Self::V1),
            ["2", ..] => Ok(Self::V2),
            _ => Err("the Flink version is 1.20 or 2"),
        }
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Where a setting comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Origin {
    /// A line of the file.
    #[strum(to_string = "line {0}")]
    Line(u32),
    /// The TaskManager's memory in a FlinkDeployment, on this line.
    #[strum(to_string = "the TaskManager's memory, line {0}")]
    PodMemory(u32),
    /// A `-D` override.
    #[strum(to_string = "-D override")]
    Override,
    /// The `config.yaml` that Flink ships.
    #[strum(to_string = "stock config")]
    Stock,
}

impl Origin {
    /// The line of the file, if it is in the file.
    pub fn line(self) -> Option<u32> {
        match self {
            Self::Line(line) | Self::PodMemory(line) => Some(line),
            Self::Override | Self::Stock => None,
        }
    }
}

impl Serialize for Origin {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Setting {
    pub value: Value,
    pub origin: Origin,
}

/// The settings that one version of Flink sees.
#[derive(Clone, Debug, Default)]
pub struct Config {
    version: Version,
    /// By the key as written.
    settings: BTreeMap<String, Setting>,
    settings_seen: usize,
    notices: Vec<Notice>,
    /// What was read, for people.
    source: String,
    is_legacy_file: bool,
    /// The version that the file itself is meant for.
    implied_version: Option<Version>,
}

impl Config {
    /// Reads a file, or without one Flink's stock config, and applies `-D` overrides in order.
    ///
    /// Without a `version`, it is the one that the file implies, or else Flink 2.
    pub fn load(
        file: Option<ConfigFile<'_>>,
        overrides: &[(String, String)],
        version: Option<Version>,
    ) -> Result<Self, CheckError> {
        let mut config = Self { version: version.unwrap_or_default(), ..Self::default() };
        match file {
            Some(file) => config.read(file)?,
            None => {
                config.source = "Flink's stock config.yaml, as no config was given".into();
                config.set_stock();
            }
        }
        config.version = version.or(config.implied_version).unwrap_or_default();
        if config.is_legacy_file && config.version == Version::V2 {
            let detail = "Flink 2 does not read flink-conf.yaml; make it a config.yaml, in standard YAML";
            return Err(Refusal::of_file(RefusalCode::ConfigFileNotRead, detail).into());
        }
        config.apply(overrides.iter().map(|(key, value)| (key, value)));
        CheckError::limit(config.settings_seen, MAX_SETTINGS, "settings")?;
        Ok(config)
    }

    /// The config that a running cluster reports. Keys that we do not explain are dropped.
    pub(super) fn from_settings<K: AsRef<str>, V: AsRef<str>>(
        settings: impl IntoIterator<Item = (K, V)>,
        version: Version,
    ) -> Self {
        let mut config = Self { version, implied_version: Some(version), ..Self::default() };
        config.apply(settings);
        config
    }

    /// The settings as a `config.yaml`. It is safe to show: a value that may be anything else is left out.
    pub(super) fn to_yaml(&self) -> String {
        let line = |(key, setting): (&String, &Setting)| {
            let text = &setting.value.text;
            let weights = key == keys::CONSUMER_WEIGHTS.name && super::model::parse_weights(text).is_some();
            let text = if weights { text } else { setting.value.shown()? };
            let plain = text.starts_with(|c: char| c.is_ascii_alphanumeric()) && !weights;
            Some(format!(
                "{key}: {}\n",
                if plain { text.to_owned() } else { serde_json::json!(text).to_string() }
            ))
        };
        self.settings.iter().filter_map(line).collect()
    }

    /// The Flink whose rules apply.
    pub(super) fn version(&self) -> Version {
        self.version
    }

    /// This config with more overrides.
    pub(super) fn with(&self, lines: &Lines) -> Self {
        let mut config = Self { settings_seen: 0, ..self.clone() };
        config.apply(lines);
        config
    }

    /// Whether the file says which version it is for.
    pub(super) fn implies_version(&self) -> bool {
        self.implied_version.is_some()
    }

    /// Whether the versions can differ at all, which takes a file or an option that only 1.20 reads.
    pub(super) fn reads_more_than_v2(&self) -> bool {
        self.is_legacy_file || keys::ALL.iter().any(|&key| key.only_v1 && self.has(key))
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    fn set_stock(&mut self) {
        self.set(keys::PROCESS.name, Value::text(keys::STOCK_PROCESS_SIZE), Origin::Stock);
        self.set(keys::SLOTS.name, Value::text("1"), Origin::Stock);
    }

    fn apply<K: AsRef<str>, V: AsRef<str>>(&mut self, overrides: impl IntoIterator<Item = (K, V)>) {
        for (key, value) in overrides {
            self.set(key.as_ref(), Value::text(value.as_ref()), Origin::Override);
        }
    }

    fn set(&mut self, key: &str, value: Value, origin: Origin) {
        self.settings_seen += 1;
        if self.settings_seen > MAX_SETTINGS {
            return;
        }
        if keys::find(key).is_none() {
            if let Some((kind, predicate)) = notice::about_stranger(key) {
                self.note(kind, key, origin, &predicate);
            }
        } else if let Some(lost) = self.settings.insert(key.to_owned(), Setting { value, origin })
            && lost.origin != Origin::Stock
        {
            self.note(
                NoticeKind::Shadowed,
                key,
                lost.origin,
                &format!("has no effect: it is set again ({origin})"),
            );
        }
    }

    fn note(&mut self, kind: NoticeKind, key: &str, origin: Origin, predicate: &str) {
        if self.notices.len() < MAX_NOTICES {
            self.notices.push(Notice::new(kind, key, origin, predicate));
        }
    }

    fn remark(&mut self, message: &str) {
        self.notices.push(Notice::remark(message));
    }

    /// The setting under exactly this name.
    pub(super) fn named(&self, name: &str) -> Option<&Setting> {
        self.settings.get(name)
    }

    /// The setting that Flink reads for an option, and its name as written.
    pub(super) fn setting(&self, key: Key) -> Option<(&'static str, &Setting)> {
        let read = !key.only_v1 || self.version == Version::V1;
        key.spellings().filter(|_| read).find_map(|name| Some((name, self.settings.get(name)?)))
    }

    pub(super) fn has(&self, key: Key) -> bool {
        self.setting(key).is_some()
    }

    /// An option's value, or its default.
    pub(super) fn get<T: Parse>(&self, key: Key) -> Result<Option<T>, Refusal> {
        let Some((_, setting)) = self.setting(key) else {
            return Ok(key.default.and_then(|default| T::parse(&Value::text(default))));
        };
        T::parse(&setting.value).map(Some).ok_or_else(|| {
            let meant = T::meant(&setting.value);
            let advice = match &meant {
                Some(meant) => format!(": write {meant}"),
                None if setting.value.text.contains('$') => ", and no variable is expanded here".into(),
                None => String::new(),
            };
            let works = meant.as_deref().or(key.usual);
            self.refuse_value(RefusalCode::InvalidValue, key, &format!("{}{advice}", T::EXPECTED), works)
        })
    }

    /// Which of `choices` an option names, in any letter case.
    pub(super) fn choice(&self, key: Key, choices: &[&'static str]) -> Result<Option<&'static str>, Refusal> {
        let Some((_, setting)) = self.setting(key) else { return Ok(key.default) };
        let named = |text: &str| choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text));
        named(&setting.value.text).map(Some).ok_or_else(|| {
            let works = named(setting.value.text.trim_matches(['"', '\'', ' '])).or(key.default);
            self.refuse_value(
                RefusalCode::InvalidValue,
                key,
                &format!("one of {}", choices.join(", ")),
                works,
            )
        })
    }

    /// Refuses one option's value. `expected` completes "Flink takes ...".
    pub(super) fn refuse_value(
        &self,
        code: RefusalCode,
        key: Key,
        expected: &str,
        works: Option<&str>,
    ) -> Refusal {
        let mut refusal = self.refuse(code, &[key], String::new());
        if let Some(Suspect { key, value, origin }) = refusal.settings.first() {
            let found = value.as_ref().map_or("has another form".into(), |value| format!("is `{value}`"));
            refusal.detail = format!("{key} ({origin}) {found}, but Flink takes {expected}");
        }
        works.into_iter().fold(refusal, |refusal, value| refusal.repaired_by(key.name, value))
    }

    /// A refusal that names those of the suspects that are set.
    pub(super) fn refuse(&self, code: RefusalCode, suspects: &[Key], detail: String) -> Refusal {
        let mut settings: Vec<_> = suspects
            .iter()
            .filter_map(|&key| self.setting(key))
            .map(|(key, Setting { value, origin })| Suspect {
                key: key.into(),
                value: value.shown().map(Into::into),
                origin: *origin,
            })
            .collect();
        settings.sort_by(|a, b| a.key.cmp(&b.key));
        let keys = settings.iter().map(|suspect| suspect.key.clone()).collect();
        Refusal { code, keys, detail, settings, repair: Lines::new() }
    }
}
