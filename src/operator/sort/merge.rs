//! Merges sorted runs with a tree of losers.

use std::{hint::select_unpredictable, mem};

use super::{buffer::Scan, key};
use crate::operator::{
    error::Result,
    record::Record,
    region::Region,
    spill::{Reader, Spill},
    workspace::Workspace,
};

enum Run {
    Spilled(Reader),
    InMemory(Scan),
}

/// A run, and the address of its current record.
struct Source {
    run: Run,
    at: usize,
}

impl Source {
    #[inline(always)]
    fn records(&self) -> &Region {
        match &self.run {
            Run::Spilled(reader) => reader.window(),
            Run::InMemory(scan) => scan.records(),
        }
    }

    /// Steps to the next record and returns its prefix.
    #[inline(always)]
    fn advance(&mut self, scratch: &mut Vec<u8>) -> Result<u64> {
        let next = match &mut self.run {
            Run::Spilled(reader) => reader.advance()?.inspect(|&at| reader.window().prefetch_beyond(at)),
            Run::InMemory(scan) => scan.advance(),
        };
        let Some(at) = next else { return Ok(key::END) };
        self.at = at;
        Ok(key::prefix(self.records().key_part(at, 0, key::PREFIX_BYTES + 1, scratch)))
    }
}

/// The current record of a source, as the tree knows it.
#[derive(Clone, Copy)]
struct Head {
    prefix: u64,
    source: usize,
}

/// Reads several runs as one. Equal keys come in the order of their runs.
pub(super) struct Merge {
    sources: Vec<Source>,
    /// The winner, then the loser at each inner node. Source `i` is the leaf `sources.len() + i`.
    tree: Vec<Head>,
    /// Whether the winner was handed out, so that its source must step on.
    taken: bool,
}

impl Merge {
    /// Opens `runs`, at least one, with windows that take at most `pages` together. `last` follows them.
    pub fn open(
        runs: Vec<Spill>,
        last: Option<Scan>,
        pages: usize,
        workspace: &mut Workspace,
    ) -> Result<Self> {
        let window_pages = (pages / runs.len()).min(workspace.read_pages());
        let spilled =
            runs.into_iter().map(|run| Run::Spilled(Reader::new(run, workspace.region(window_pages))));
        let sources: Vec<_> =
            spilled.chain(last.map(Run::InMemory)).map(|run| Source { run, at: 0 }).collect();
        let tree = vec![Head { prefix: key::END, source: 0 }; sources.len()];
        let mut merge = Self { sources, tree, taken: false };
        merge.tree[0] = merge.play(1)?;
        Ok(merge)
    }

    /// Fills the tree below `node` and returns its winner.
    fn play(&mut self, node: usize) -> Result<Head> {
        if let Some(source) = node.checked_sub(self.sources.len()) {
            return Ok(Head { prefix: self.sources[source].advance(&mut Vec::new())?, source });
        }
        let (left, right) = (self.play(2 * node)?, self.play(2 * node + 1)?);
        let (winner, loser) = if self.precedes(left, right) { (left, right) } else { (right, left) };
        self.tree[node] = loser;
        Ok(winner)
    }

    #[inline(always)]
    pub fn next<'a>(&'a mut self, scratch: &'a mut Vec<u8>) -> Result<Option<Record<'a>>> {
        let mut winner = self.tree[0];
        if mem::replace(&mut self.taken, true) {
            winner.prefix = self.sources[winner.source].advance(scratch)?;
            let mut node = (self.sources.len() + winner.source) / 2;
            while node > 0 {
                let rival = self.tree[node];
                let lost = self.precedes(rival, winner);
                self.tree[node] = select(lost, winner, rival);
                winner = select(lost, rival, winner);
                node /= 2;
            }
            self.tree[0] = winner;
        }
        let source = &self.sources[winner.source];
        Ok((winner.prefix != key::END).then(|| source.records().record(source.at, scratch)))
    }

    #[inline]
    fn precedes(&self, a: Head, b: Head) -> bool {
        if a.prefix == b.prefix { self.precedes_on_tie(a, b) } else { a.prefix < b.prefix }
    }

    fn precedes_on_tie(&self, a: Head, b: Head) -> bool {
        if !key::continues(a.prefix) {
            return a.source < b.source;
        }
        let (left, right) = (&self.sources[a.source], &self.sources[b.source]);
        let keys = left.records().compare_keys(left.at, right.records(), right.at);
        keys.then(a.source.cmp(&b.source)).is_lt()
    }

    pub fn into_windows(self) -> impl Iterator<Item = Region> {
        self.sources.into_iter().filter_map(|source| match source.run {
            Run::Spilled(reader) => Some(reader.into_window()),
            Run::InMemory(_) => None,
        })
    }
}

/// Picks without a branch, which would be mispredicted every other time.
#[inline]
fn select(first: bool, a: Head, b: Head) -> Head {
    Head {
        prefix: select_unpredictable(first, a.prefix, b.prefix),
        source: select_unpredictable(first, a.source, b.source),
    }
}
