//! YAML as a tree with line numbers, typed and refused as by Flink's parser, SnakeYAML Engine.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    rc::Rc,
};

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StructureStyle, Tag};

use super::{Value, keys};
use crate::flink::{CheckError, Refusal, RefusalCode};

/// How deep mappings and lists may nest. A pod template reaches about 12.
pub const MAX_DEPTH: usize = 64;
/// How many nodes a file may have, counting an alias as all that it stands for.
pub const MAX_NODES: usize = 200_000;
/// Flink's own limit on aliases of mappings and lists.
const FLINK_MAX_ALIASES: usize = 50;
/// How many comments may touch a closing quote, which YAML forbids and Flink allows.
const MAX_TOUCHING_COMMENTS: usize = 16;

/// Whose rules a text is held to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Flink,
    /// Kubernetes and Compose, which allow several documents, any tag and `<<`.
    Manifest,
}

pub struct Node {
    pub line: u32,
    pub content: Content,
    /// Nodes in this one with aliases expanded, and how deep they go.
    extent: (usize, usize),
}

pub enum Content {
    Null,
    /// `is_text` unless it is a number or a boolean. A `literal` (`|`) has the lines that the file has.
    Scalar {
        value: Value,
        is_text: bool,
        literal: bool,
    },
    List(Vec<Rc<Node>>),
    Map {
        entries: Vec<(Rc<Node>, Rc<Node>)>,
        flow: bool,
    },
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { value, .. } => Some(&value.text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Rc<Node>] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    /// A manifest's entries, with those merged in by `<<` first, so that the last of a name wins.
    pub fn entries(&self) -> Vec<(&Node, &Node)> {
        let Content::Map { entries, .. } = &self.content else { return Vec::new() };
        let (merged, own): (Vec<_>, Vec<_>) = entries
            .iter()
            .map(|(key, value)| (&**key, &**value))
            .partition(|(key, _)| key.text() == Some("<<"));
        let sources = merged
            .iter()
            .flat_map(|(_, value)| value.items().iter().rev().map(|item| &**item).chain([*value]));
        sources.flat_map(Node::entries).chain(own).collect()
    }

    /// The node at a path of keys in a manifest.
    pub fn at(&self, path: &[&str]) -> Option<&Node> {
        let found = path.iter().try_fold(self, |node, name| {
            node.entries().into_iter().rfind(|(key, _)| key.text() == Some(name)).map(|(_, value)| value)
        });
        found.filter(|node| !matches!(node.content, Content::Null))
    }
}

/// Reads every document of a text.
pub fn parse(text: &str, dialect: Dialect) -> Result<Vec<Rc<Node>>, CheckError> {
    let mut text = text.to_owned();
    if let Some(at) = text.find(is_unprintable) {
        return Err(invalid(line_at(&text, at), "a control character is not allowed").into());
    }
    let mut mended = 0;
    let events = loop {
        let options =
            granit_parser::options! { emit_anchor_events: true, bom_inside_document_as_content: true };
        let error = match Parser::new_from_str_with_options(&text, options).collect::<Result<Vec<_>, _>>() {
            Ok(events) => break events,
            Err(error) => error,
        };
        match (error.kind(), error.marker().byte_offset()) {
            (ErrorKind::CommentNotSeparated, Some(at))
                if mended < MAX_TOUCHING_COMMENTS && text.is_char_boundary(at) =>
            {
                text.insert(at, ' ');
                mended += 1;
            }
            _ => return Err(syntax_error(&error)),
        }
    };
    let mut tree =
        Tree { dialect, open: Vec::new(), documents: Vec::new(), anchors: HashMap::new(), aliases: 0 };
    let mut tabs = Tabs { text: &text, checked: 0, stray: None };
    for (event, span) in &events {
        match (event, span.byte_range()) {
            (Event::Scalar { style, .. }, Some(range)) => {
                tabs.allow(range, matches!(style, ScalarStyle::Plain { .. }))
            }
            (Event::Comment { .. }, Some(range)) => tabs.allow(range, false),
            _ => {}
        }
        tree.add(event, span.start.line() as u32)?;
    }
    tabs.allow(text.len()..text.len(), false);
    match tabs.stray {
        Some(at) if dialect == Dialect::Flink => {
            Err(invalid(line_at(&text, at), "Flink's parser takes no tab here; use spaces").into())
        }
        _ => Ok(tree.documents),
    }
}

pub fn invalid(line: u32, problem: &str) -> Refusal {
    Refusal::of_file(RefusalCode::InvalidYaml, format!("line {line} is not YAML that Flink reads: {problem}"))
}

pub fn line_at(text: &str, offset: usize) -> u32 {
    text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count() as u32 + 1
}

/// Never passes on the parser's excerpt of the text, not even one character of it.
fn syntax_error(error: &ScanError) -> CheckError {
    let problem = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(),
        ErrorKind::UnexpectedCharacter { .. } => {
            "a value starts with a sign that YAML reserves; quote it".into()
        }
        ErrorKind::MappingValueNotAllowed => {
            "it is indented wrongly, or a value holds `: ` and needs quotes".into()
        }
        ErrorKind::MissingAnchorOrAliasName | ErrorKind::UnknownAnchor => {
            "a value that starts with `*` or `&` needs quotes".into()
        }
        ErrorKind::SimpleKeyExpected => {
            "a setting is written `key: value`, with a space after the colon".into()
        }
        kind => kind.to_string(),
    };
    invalid(error.marker().line() as u32, &problem).into()
}

fn too_deep() -> CheckError {
    CheckError::TooLarge(format!("a check takes at most {MAX_DEPTH} levels of YAML"))
}

fn is_unprintable(c: char) -> bool {
    c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}') || matches!(c, '\u{fffe}' | '\u{ffff}')
}

/// Finds the first tab between tokens, which is good YAML but stops Flink's parser.
struct Tabs<'a> {
    text: &'a str,
    checked: usize,
    stray: Option<usize>,
}

impl Tabs<'_> {
    /// Passes over a comment or a scalar, where tabs may stand.
    fn allow(&mut self, range: Range<usize>, plain: bool) {
        let Some(inside) = self.text.get(range.clone()).filter(|_| range.start >= self.checked) else {
            return;
        };
        let before = self.text[self.checked..range.start].find('\t').map(|at| self.checked + at);
        // A plain scalar may hold and end in tabs, but not indent its next line with them.
        let indents =
            plain && inside.lines().skip(1).any(|line| line.trim_start_matches(' ').starts_with('\t'));
        self.stray = self.stray.or(before).or(indents.then_some(range.end));
        let after = &self.text[range.end..];
        let trails = plain && !inside.is_empty();
        self.checked =
            self.text.len() - if trails { after.trim_start_matches([' ', '\t']) } else { after }.len();
    }
}

/// A mapping or list whose end has not come yet.
struct Open {
    line: u32,
    anchor: usize,
    is_map: bool,
    flow: bool,
    children: Vec<Rc<Node>>,
}

struct Tree {
    dialect: Dialect,
    open: Vec<Open>,
    documents: Vec<Rc<Node>>,
    anchors: HashMap<usize, Rc<Node>>,
    aliases: usize,
}

impl Tree {
    fn add(&mut self, event: &Event<'_>, line: u32) -> Result<(), CheckError> {
        let strict = self.dialect == Dialect::Flink;
        let tag = event.tag().filter(|_| strict).map(|tag| known_tag(tag, line)).transpose()?.flatten();
        let (node, anchor) = match event {
            Event::DocumentStart { .. } if strict && !self.documents.is_empty() => {
                return Err(invalid(line, "a second document starts here").into());
            }
            Event::Anchor { name, .. } if strict && name.contains(['.', '/', '*', '&']) => {
                return Err(invalid(line, "an anchor's name cannot hold `.`, `/`, `*` or `&`").into());
            }
            Event::MappingStart { style, anchor_id, .. } | Event::SequenceStart { style, anchor_id, .. } => {
                // A set is written as a mapping, but is one value.
                let is_map = matches!(event, Event::MappingStart { .. }) && tag != Some("set");
                let flow = *style == StructureStyle::Flow;
                self.open.push(Open { line, anchor: *anchor_id, is_map, flow, children: Vec::new() });
                return Ok(());
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let Some(open) = self.open.pop() else { return Ok(()) };
                (Rc::new(close(&open, strict)?), open.anchor)
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let content =
                    scalar(value, *style, tag).ok_or_else(|| invalid(line, "a value belies its tag"))?;
                (Rc::new(Node { line, content, extent: (1, 0) }), *anchor_id)
            }
            Event::Alias { anchor_id, .. } => (self.alias(*anchor_id, line)?, 0),
            _ => return Ok(()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        self.open.last_mut().map_or(&mut self.documents, |open| &mut open.children).push(node);
        Ok(())
    }

    fn alias(&mut self, anchor: usize, line: u32) -> Result<Rc<Node>, Refusal> {
        // An alias inside its own anchor has no node yet, and stands for nothing that we read.
        let cycle = || Rc::new(Node { line, content: Content::List(Vec::new()), extent: (1, 0) });
        let node = self.anchors.get(&anchor).cloned().unwrap_or_else(cycle);
        self.aliases += usize::from(matches!(node.content, Content::List(_) | Content::Map { .. }));
        if self.dialect == Dialect::Flink && self.aliases > FLINK_MAX_ALIASES {
            return Err(invalid(line, "more than 50 aliases stand for mappings or lists"));
        }
        Ok(node)
    }
}

fn close(open: &Open, strict: bool) -> Result<Node, CheckError> {
    let nodes = open.children.iter().map(|child| child.extent.0).sum::<usize>() + 1;
    let depth = open.children.iter().map(|child| child.extent.1).max().unwrap_or(0) + 1;
    CheckError::limit(nodes, MAX_NODES, "YAML nodes, with aliases expanded")?;
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    let content = if open.is_map {
        let entries: Vec<_> =
            open.children.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect();
        let mut seen = HashSet::new();
        let repeats = entries
            .iter()
            .filter_map(|(key, _)| Some((key.text()?, key.line)))
            .find(|(key, _)| !seen.insert(*key));
        if let Some((key, line)) = repeats.filter(|_| strict) {
            let lacks_values = entries.iter().any(|(_, value)| matches!(value.content, Content::Null));
            return Err(duplicate(nameable(key, open.flow && lacks_values), line).into());
        }
        Content::Map { entries, flow: open.flow }
    } else {
        Content::List(open.children.clone())
    };
    Ok(Node { line: open.line, content, extent: (nodes, depth) })
}

/// The key, if a message may name it. In braces it may be part of a value, such as a password, without its quotes.
pub fn nameable(key: &str, in_braces: bool) -> Option<&str> {
    (keys::find(key).is_some() || !in_braces && keys::is_nameable(key)).then_some(key)
}

fn duplicate(key: Option<&str>, line: u32) -> Refusal {
    let name = key.map_or("a key".into(), |key| format!("`{key}`"));
    let detail =
        format!("line {line} repeats {name}, which its mapping already has; merge the two or drop one");
    Refusal {
        keys: key.into_iter().map(Into::into).collect(),
        ..Refusal::of_file(RefusalCode::DuplicateKey, detail)
    }
}

/// The name of a tag that Flink knows, or `None` for the bare `!`.
fn known_tag(tag: &Tag, line: u32) -> Result<Option<&'static str>, Refusal> {
    const KNOWN: [&str; 9] = ["str", "int", "float", "bool", "null", "binary", "map", "seq", "set"];
    let name = tag.suffix_in_namespace("tag:yaml.org,2002:");
    match KNOWN.into_iter().find(|known| name.as_deref() == Some(known)) {
        None if tag.original() != "!" => Err(invalid(line, "a value that starts with `!` needs quotes")),
        known => Ok(known),
    }
}

/// Types a scalar by YAML 1.2's core schema. `None` if it is not what its tag says.
fn scalar(text: &str, style: ScalarStyle, tag: Option<&str>) -> Option<Content> {
    let is_bool = matches!(text, "true" | "True" | "TRUE" | "false" | "False" | "FALSE");
    let kind = match tag {
        Some(tag) => tag,
        None if !matches!(style, ScalarStyle::Plain { .. }) => "str",
        None if matches!(text, "" | "~" | "null" | "Null" | "NULL") => "null",
        None if is_bool => "bool",
        None if integer(text).is_some() => "int",
        None if is_float(text) => "float",
        None => "str",
    };
    let value = match kind {
        "null" => return Some(Content::Null),
        "bool" if !is_bool => return Some(Content::Null),
        "int" => Value::text(integer(text)?.to_string()),
        "float" if !is_float(text) => return None,
        // Tagged, `3` is the double 3.0, and no more an integer than that is.
        "float" if integer(text).is_some() => Value { text: format!("{text}.0"), is_double: true },
        "float" => Value { text: text.to_owned(), is_double: true },
        "map" | "seq" | "set" => return None,
        _ => Value::text(text),
    };
    Some(Content::Scalar {
        value,
        is_text: kind == "str",
        literal: matches!(style, ScalarStyle::Literal { .. }),
    })
}

fn integer(text: &str) -> Option<i128> {
    let prefixed = |prefix, radix| {
        let digits = text.strip_prefix(prefix).filter(|digits: &&str| !digits.starts_with(['+', '-']))?;
        i128::from_str_radix(digits, radix).ok()
    };
    prefixed("0x", 16).or_else(|| prefixed("0o", 8)).or_else(|| text.parse().ok())
}

fn is_float(text: &str) -> bool {
    let special =
        matches!(text.trim_start_matches(['+', '-']), ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN");
    special || text.contains(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok()
}
