//! Flink's three ways from text to settings: `config.yaml`, `flink-conf.yaml` and `FLINK_PROPERTIES`.

use super::{
    Config, NoticeKind, Origin, Value, Version,
    format::PROPERTIES,
    keys,
    value::trim,
    yaml::{self, Content, Dialect, Node},
};
use crate::flink::{CheckError, Refusal, RefusalCode};

/// Each part of a key is cut to this length, which no option of Flink's comes near.
const MAX_KEY_BYTES: usize = 256;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Text within a file, and where.
#[derive(Clone, Copy)]
pub struct Excerpt<'a> {
    pub text: &'a str,
    /// The file's line on which it starts.
    pub line: u32,
    /// Whether its lines are lines of the file, rather than `\n` in a quoted string.
    pub literal: bool,
}

impl<'a> Excerpt<'a> {
    pub fn whole(text: &'a str) -> Self {
        Self { text, line: 1, literal: true }
    }

    pub fn of(node: &'a Node) -> Option<Self> {
        let literal = matches!(node.content, Content::Scalar { literal: true, .. });
        Some(Self { text: node.text()?, line: node.line, literal })
    }

    /// Lines as Java's `readLine` ends them.
    fn lines(self) -> impl Iterator<Item = (Origin, &'a str)> {
        let lines = self.text.lines().flat_map(|line| line.split('\r'));
        (0..)
            .zip(lines)
            .map(move |(index, line)| (Origin::Line(self.line + if self.literal { index } else { 0 }), line))
    }
}

impl Config {
    /// Reads a `config.yaml`.
    pub(super) fn read_standard(&mut self, excerpt: Excerpt<'_>) -> Result<(), CheckError> {
        // Blank lines in front make the parser count lines as the surrounding file does.
        let text = "\n".repeat(excerpt.line as usize - 1) + excerpt.text.trim_start_matches(BYTE_ORDER_MARK);
        let Some(root) = yaml::parse(&text, Dialect::Flink)?.pop() else { return Ok(()) };
        if !matches!(root.content, Content::Null | Content::Map { .. }) {
            return Err(yaml::invalid(
                root.line,
                "a config is lines of `key: value`, with a space after the colon",
            )
            .into());
        }
        let plan = root.at(&["plan"]).unwrap_or(&root);
        if plan
            .at(&["nodes"])
            .is_some_and(|nodes| nodes.items().iter().any(|node| node.at(&["parallelism"]).is_some()))
        {
            return Err(CheckError::Invalid(
                "the config is a job's plan; give it as the plan (--plan)".into(),
            ));
        }
        let mut first_null = None;
        self.flatten(&root, "", Dialect::Flink, &mut first_null)?;
        first_null.map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    /// Sets what a mapping holds, joining nested keys with dots.
    pub(super) fn flatten(
        &mut self,
        node: &Node,
        prefix: &str,
        dialect: Dialect,
        first_null: &mut Option<Refusal>,
    ) -> Result<(), Refusal> {
        let Content::Map { entries, flow } = &node.content else { return Ok(()) };
        let entries = match dialect {
            Dialect::Flink => entries.iter().map(|(key, value)| (&**key, &**value)).collect(),
            Dialect::Manifest => node.entries(),
        };
        for (key, value) in entries {
            let name = match &key.content {
                Content::Scalar { value, is_text, .. } if *is_text || dialect == Dialect::Manifest => {
                    &value.text
                }
                Content::Null => "null",
                _ => return Err(yaml::invalid(key.line, "a key must be text; quote it")),
            };
            let name = [prefix, &name[..name.floor_char_boundary(MAX_KEY_BYTES)]].concat();
            let origin = Origin::Line(key.line);
            match &value.content {
                Content::Map { .. } => {
                    if keys::find(&name).is_some_and(|key| key != keys::CONSUMER_WEIGHTS && key.name == name)
                    {
                        self.note(
                            NoticeKind::Ignored,
                            &name,
                            origin,
                            "has no effect: it holds a mapping, not a value",
                        );
                    }
                    self.flatten(value, &(name + "."), dialect, first_null)?;
                }
                Content::Null => {
                    let shown = yaml::nameable(&name, *flow).filter(|_| !holds_secret(prefix));
                    first_null.get_or_insert_with(|| null_value(shown, key.line));
                }
                Content::List(_) => self.set(&name, Value::text("[...]"), origin),
                Content::Scalar { value, .. } if dialect == Dialect::Flink => {
                    self.set(&name, value.clone(), origin)
                }
                Content::Scalar { value, .. } => self.set(&name, Value::text(&value.text), origin),
            }
        }
        Ok(())
    }

    /// Reads a `flink-conf.yaml`, which is not YAML.
    pub(super) fn read_legacy(&mut self, excerpt: Excerpt<'_>) {
        self.is_legacy_file = true;
        self.implied_version = Some(Version::V1);
        if excerpt.text.contains('\0') {
            self.remark("The file looks like UTF-16. Flink reads a flink-conf.yaml as UTF-8, and finds no setting in it.");
        }
        for (origin, raw) in excerpt.lines() {
            let line = trim(raw.split('#').next().unwrap_or_default());
            let named = line.trim_start_matches(BYTE_ORDER_MARK);
            let named = named.split([':', '=', ' ', '\t']).next().unwrap_or_default();
            match line.split_once(": ").map(|(key, value)| (trim(key), trim(value))) {
                _ if line.starts_with(BYTE_ORDER_MARK) && keys::find(named).is_some() => {
                    let why = "is lost: the file's byte order mark becomes part of this key. Save the file without one";
                    self.note(NoticeKind::ByteOrderMark, named, origin, why);
                }
                Some((key, value)) if !value.is_empty() => self.set(key, Value::text(value), origin),
                _ if keys::find(named).is_some() => {
                    let why = "is skipped: a line of flink-conf.yaml needs a colon, a space and a value";
                    self.note(NoticeKind::Skipped, named, origin, why);
                }
                _ if line == "taskmanager:" => {
                    let why = "has no effect, nor has what is nested in it: flink-conf.yaml takes only whole dotted keys. \
                        Nested YAML belongs in a file named config.yaml";
                    self.note(NoticeKind::Skipped, named, origin, why);
                }
                _ => {}
            }
        }
    }

    /// Reads the official image's `FLINK_PROPERTIES`, on top of the config that the image ships.
    pub(super) fn read_properties(&mut self, excerpt: Excerpt<'_>, slots: Option<Excerpt<'_>>) {
        self.source = format!("{PROPERTIES}, on top of the image's stock config");
        self.set_stock();
        if let Some(slots) = slots {
            self.set(keys::SLOTS.name, Value::text(slots.text), Origin::Line(slots.line));
        }
        for (origin, raw) in excerpt.lines() {
            let line: String = raw.chars().filter(|c| !c.is_ascii_whitespace()).collect();
            let named = line.split([':', '=']).next().unwrap_or_default();
            match line.split_once(':') {
                // Two words that became one key: the second may be a value, which no notice may name.
                _ if !raw.contains(named) && keys::find(named).is_none() => {}
                Some((key, value)) if key == named => self.set(key, Value::text(value), origin),
                _ if keys::find(named).is_some() => {
                    self.note(
                        NoticeKind::Skipped,
                        named,
                        origin,
                        "is skipped: FLINK_PROPERTIES takes `key: value`",
                    );
                }
                _ => {}
            }
        }
    }
}

/// Whether a key that is nested under this prefix may be a secret that ends in a colon.
fn holds_secret(prefix: &str) -> bool {
    ["password.", "secret.", "token.", "key."].iter().any(|word| prefix.to_ascii_lowercase().ends_with(word))
}

fn null_value(key: Option<&str>, line: u32) -> Refusal {
    let detail = format!(
        "line {line} gives {} no value, and one such key fails the whole file; remove it, or give it a value such as \"\"",
        key.map_or("a key".into(), |key| format!("`{key}`"))
    );
    Refusal::of_file(RefusalCode::NullValue, detail)
}
