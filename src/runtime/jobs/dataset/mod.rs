//! Datasets: users' CSV files and made-up ones, checked once and kept in the temp folder.

mod column;
mod generate;
mod layout;
mod number;
mod splitter;
mod upload;

use std::{borrow::Cow, sync::Arc};

use column::Content;
pub(super) use generate::generate;
use number::Number;
pub(super) use upload::read;

use super::{
    DatasetSnapshot, JobError, KeyType,
    error::Result,
    table::{self, Table},
};
use crate::operator::{TempError, TempSpace};

/// The largest upload, and the largest dataset that is generated.
const MAX_DATASET_BYTES: u64 = 64 << 30;
/// How many columns a message lists.
const LISTED_COLUMNS: usize = 50;
/// A sample keeps no more of a key. Keys that differ only after that all go to one subtask.
const SAMPLED_KEY_BYTES: usize = 1024;

pub(super) fn max_bytes(temp: &TempSpace) -> u64 {
    MAX_DATASET_BYTES.min(temp.limit_bytes())
}

pub(super) struct Dataset {
    pub about: DatasetSnapshot,
    pub header: Vec<u8>,
    pub table: Table,
    contents: Vec<Content>,
}

impl Dataset {
    /// The dataset keyed by the column `name`. Without a `key_type`, numbers compare as numbers.
    pub fn keyed_by(self: Arc<Self>, name: &str, key_type: Option<KeyType>) -> Result<Keyed> {
        let column = self.find_column(name)?;
        let subject = format!("The column {:?} of {}", self.about.columns[column], self.about.id);
        let decimal_mark = match (&self.contents[column], key_type) {
            (_, Some(KeyType::Text)) | (Content::Text(_), None) => None,
            (Content::Numbers(mark), _) => Some(*mark),
            (Content::Text(cell), Some(KeyType::Number)) => {
                return Err(JobError::invalid(format!("{subject} has {cell}, which is not a number.")));
            }
            (Content::Unclear(cell), _) => {
                return Err(JobError::invalid(format!(
                    "{subject} has {cell}, which is not a number, or not clearly one. Upload the file without \
                     thousands separators and with ?decimal_comma=true or false, or give the key_type \"text\"."
                )));
            }
        };
        Ok(Keyed { dataset: self, column, decimal_mark })
    }

    /// An exact match wins, so columns that differ only in case or padding can be told apart.
    fn find_column(&self, name: &str) -> Result<usize> {
        let DatasetSnapshot { id, columns, header_line, .. } = &self.about;
        for form in [str::to_owned, |name: &str| name.trim().to_lowercase()] {
            let wanted = form(name);
            let mut matches = (0..columns.len()).filter(|&column| form(&columns[column]) == wanted);
            match (matches.next(), matches.next()) {
                (Some(column), None) => return Ok(column),
                (Some(one), Some(other)) => {
                    let (name, one, other) = (&columns[one], one + 1, other + 1);
                    return Err(JobError::invalid(format!(
                        "The key is ambiguous: columns {one} and {other} of {id} are both named {name:?}."
                    )));
                }
                _ => {}
            }
        }
        let listed: Vec<_> =
            columns.iter().take(LISTED_COLUMNS).map(|name| column::excerpt(name.as_bytes())).collect();
        let more = if columns.len() > LISTED_COLUMNS { " and more" } else { "" };
        let name = column::excerpt(name.as_bytes());
        Err(JobError::invalid(format!(
            "There is no column {name:?} in {id}. Its header, on line {header_line}, has {listed:?}{more}."
        )))
    }
}

/// A dataset as records: each row with a key that compares as bytes.
#[derive(Clone)]
pub(super) struct Keyed {
    pub dataset: Arc<Dataset>,
    column: usize,
    /// `None` for text.
    decimal_mark: Option<u8>,
}

impl Keyed {
    pub fn key_type(&self) -> KeyType {
        if self.decimal_mark.is_some() { KeyType::Number } else { KeyType::Text }
    }

    pub fn describe(&self) -> String {
        let about = &self.dataset.about;
        format!(
            "{} by {:?}",
            about.name.as_ref().unwrap_or(&about.id),
            column::excerpt(about.columns[self.column].as_bytes())
        )
    }

    /// Why keys that look like numbers are not.
    pub fn surprise(&self) -> Option<String> {
        match &self.dataset.contents[self.column] {
            Content::Text(cell) if cell.may_surprise() => Some(format!(", as text because of {cell}")),
            _ => None,
        }
    }

    /// Calls `take` with each row's key, the row, and its position in the file.
    pub fn scan(&self, mut take: impl FnMut(&[u8], &[u8], u64) -> Result<()>) -> Result<()> {
        let (table, mut buffer, mut key) = (&self.dataset.table, Vec::new(), Vec::new());
        for block in &table.blocks[1..] {
            table.read(block, &mut buffer)?;
            let mut position = block.start;
            for row in table::rows(&buffer) {
                take(self.key(row, &mut key)?, row, position)?;
                position += row.len() as u64 + 1;
            }
            if position != block.end {
                return Err(TempError::Corrupt.into());
            }
        }
        Ok(())
    }

    /// The keys and positions of `count` rows, at even distances through the file.
    pub fn sample(&self, count: usize) -> Result<Vec<(Vec<u8>, u64)>> {
        let (table, mut buffer, mut key) = (&self.dataset.table, Vec::new(), Vec::new());
        let start = table.blocks[0].end;
        let mut targets =
            (0..count as u64).map(|n| start + (table.bytes() - start) * n / count as u64).peekable();
        let mut sample = Vec::new();
        for block in &table.blocks[1..] {
            if targets.peek().is_some_and(|target| block.contains(target)) {
                table.read(block, &mut buffer)?;
                let mut position = block.start;
                for row in table::rows(&buffer) {
                    let end = position + row.len() as u64 + 1;
                    while targets.next_if(|&target| target < end).is_some() {
                        let key = self.key(row, &mut key)?;
                        sample.push((key[..key.len().min(SAMPLED_KEY_BYTES)].to_vec(), position));
                    }
                    position = end;
                }
            }
        }
        Ok(sample)
    }

    #[inline]
    fn key<'a>(&self, row: &'a [u8], buffer: &'a mut Vec<u8>) -> Result<&'a [u8], TempError> {
        let value = table::unquote(table::fields(row).nth(self.column).ok_or(TempError::Corrupt)?);
        buffer.clear();
        match (self.decimal_mark, value) {
            (None, Cow::Borrowed(text)) => return Ok(text),
            (None, text) => buffer.extend_from_slice(&text),
            (Some(mark), value) => match value.trim_ascii() {
                [] => {}
                text => Number::parse(text, mark).ok_or(TempError::Corrupt)?.encode(buffer),
            },
        }
        Ok(buffer)
    }
}
