//! The right input's values for one key, which are read once for each left record of that key.

use crate::operator::{
    OperatorError,
    error::Result,
    region::Region,
    spill::{Reader, Spill, Writer},
    workspace::Workspace,
};
use crate::record;

/// Its pages are in `values`, or lent to `writer` and then `reader` when the values outgrow them.
pub(super) struct Group {
    key: Vec<u8>,
    values: Region,
    writer: Option<Writer>,
    reader: Option<Reader>,
    scratch: Vec<u8>,
}

impl Group {
    pub fn new(workspace: &mut Workspace) -> Self {
        let values = workspace.region(workspace.window_pages());
        Self { key: Vec::new(), values, writer: None, reader: None, scratch: Vec::new() }
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Forgets the last key's values, which must have been read.
    #[inline]
    pub fn start(&mut self, key: &[u8]) {
        if let Some(reader) = self.reader.take() {
            self.values = reader.into_window();
        }
        self.values.clear();
        key.clone_into(&mut self.key);
    }

    #[inline]
    pub fn push(&mut self, value: &[u8], workspace: &mut Workspace) -> Result<()> {
        let record = (&[][..], value);
        if let Some(writer) = &mut self.writer {
            return writer.push(record, workspace);
        }
        let bytes = self.values.len() + record::size(record);
        if workspace.reserve(&mut self.values, bytes) {
            self.values.push(record);
            return workspace.check();
        }
        let writer = Writer::new(Spill::new(workspace.create_file()?), self.values.take());
        self.writer.insert(writer).push(record, workspace)
    }

    /// Hands each value to `emit` as one result of the join.
    #[inline]
    pub fn for_each<E: From<OperatorError>>(
        &mut self,
        workspace: &Workspace,
        mut emit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some(writer) = self.writer.take() {
            let (spill, window) = writer.finish(workspace)?;
            self.reader = Some(Reader::new(spill, window));
        }
        if let Some(reader) = &mut self.reader {
            reader.rewind();
            while let Some((_, value)) = reader.next(&mut self.scratch)? {
                workspace.count_out()?;
                emit(value)?;
            }
        }
        let mut at = 0;
        while at < self.values.len() {
            let record = self.values.record(at, &mut self.scratch);
            at += record::size(record);
            workspace.count_out()?;
            emit(record.1)?;
        }
        Ok(())
    }
}
