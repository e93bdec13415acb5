//! The JSON of a plan in any of its forms, found among the text around it.

use serde::Deserialize;

use crate::flink::CheckError;

/// The largest plan. That of a SQL job with a thousand operators has about 2 MiB.
pub const MAX_PLAN_BYTES: usize = 16 << 20;

pub const EXPECTED: &str = "give the reply of /jobs/:id or /jobs/:id/plan, or an execution plan";

/// Any of the three files, and the plan within the first two.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Document {
    pub plan: Option<Box<Document>>,
    #[serde(rename = "stream-graph")]
    pub stream_graph: Option<Box<Document>>,
    #[serde(rename = "pending-operators")]
    pub pending_operators: u32,
    #[serde(rename = "type")]
    pub mode: Option<String>,
    pub vertices: Vec<Details>,
    pub nodes: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    pub id: Id,
    pub name: Option<String>,
    pub slot_sharing_group_id: Option<String>,
    pub max_parallelism: Option<i32>,
}

#[derive(Deserialize)]
pub struct Node {
    pub id: Id,
    pub parallelism: i32,
    #[serde(default, alias = "contents")]
    pub description: String,
    /// Only an operator has it, not a vertex.
    #[serde(rename = "type")]
    pub operator_name: Option<String>,
    #[serde(default)]
    pub operator: String,
    #[serde(default, alias = "predecessors")]
    pub inputs: Vec<Input>,
}

#[derive(Deserialize)]
pub struct Input {
    pub id: Id,
    #[serde(default)]
    pub num: u32,
    #[serde(default)]
    pub ship_strategy: String,
    #[serde(default)]
    pub exchange: String,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(untagged, expecting = "an id is a string or a whole number")]
pub enum Id {
    Text(String),
    Number(i64),
}

pub fn invalid(problem: String) -> CheckError {
    CheckError::Invalid(format!("the plan cannot be read: {problem}"))
}

pub fn parse(text: &str) -> Result<Document, CheckError> {
    CheckError::limit(text.len(), MAX_PLAN_BYTES, "bytes of plan")?;
    let start = json_start(text).ok_or_else(|| invalid(format!("it holds no JSON object; {EXPECTED}")))?;
    let (skipped_lines, json) = (text[..start].matches('\n').count(), &text[start..]);
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        // serde quotes the offending value, and a file given by mistake may hold secrets.
        let message = error.inner().to_string();
        let problem = message.split(" at line ").next().unwrap_or_default();
        let problem = problem.rfind(", expected ").map_or(problem, |at| &problem[at + 2..]);
        let problem = problem.replace("i32", "a whole number").replace("u32", "a whole number");
        let place = if error.inner().is_data() { format!(" ({})", error.path()) } else { String::new() };
        invalid(format!("{problem} on line {}{place}; {EXPECTED}", error.inner().line() + skipped_lines))
    })
}

/// Where the plan starts. Logs and `EXPLAIN` have other braces before it, and may start it within a line.
fn json_start(text: &str) -> Option<usize> {
    let mut braces = text.match_indices('{').map(|(at, _)| (at, text[at + 1..].trim_start()));
    let first = braces.clone().next().map(|(at, _)| at);
    let starts_text = |&at: &usize| text[..at].trim_start_matches('\u{feff}').trim().is_empty();
    let opens_plan =
        |rest: &str| ["\"nodes\"", "\"plan\"", "\"jid\""].iter().any(|key| rest.starts_with(key));
    first
        .filter(starts_text)
        .or_else(|| braces.find(|(_, rest)| opens_plan(rest)).map(|(at, _)| at))
        .or(first)
}
