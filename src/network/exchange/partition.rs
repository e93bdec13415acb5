//! A producer's end of an edge.

use std::sync::Arc;

use super::{Interrupt, Stop, Stopwatch, inbox::Inbox};
use crate::network::{Buffer, LocalPool};

/// Where one producer writes. Consumers see the end only after [`finish`](Self::finish).
pub(crate) struct ResultPartition {
    subpartitions: Vec<Subpartition>,
    pool: LocalPool,
    /// This producer's number in each consumer's gate.
    channel: usize,
    stop: Arc<Stop>,
    blocked: Arc<Stopwatch>,
}

struct Subpartition {
    /// Neither empty nor full.
    filling: Option<Buffer>,
    inbox: Arc<Inbox>,
}

impl ResultPartition {
    pub(super) fn new(
        pool: LocalPool,
        inboxes: &[Arc<Inbox>],
        channel: usize,
        stop: Arc<Stop>,
        blocked: Arc<Stopwatch>,
    ) -> Self {
        let subpartitions =
            inboxes.iter().map(|inbox| Subpartition { filling: None, inbox: inbox.clone() }).collect();
        Self { subpartitions, pool, channel, stop, blocked }
    }

    /// Writes a record for one consumer, and blocks while the pool is dry. Key and value are each below 4 GiB.
    #[inline]
    pub fn emit(&mut self, consumer: usize, key: &[u8], value: &[u8]) -> Result<(), Interrupt> {
        let header = (key.len() as u64 | (value.len() as u64) << 32).to_le_bytes();
        if let Some(buffer) = &mut self.subpartitions[consumer].filling {
            let mut buffer = buffer.view_mut();
            if header.len() + key.len() + value.len() < buffer.remaining() {
                buffer.append(&header);
                buffer.append(key);
                buffer.append(value);
                return Ok(());
            }
        }
        [&header, key, value].into_iter().try_for_each(|part| self.write_across(consumer, part))
    }

    /// Sends the buffers that are partly filled.
    pub fn flush(&mut self) {
        for Subpartition { filling, inbox } in &mut self.subpartitions {
            if let Some(buffer) = filling.take() {
                inbox.send(self.channel, buffer);
            }
        }
    }

    pub fn finish(mut self) {
        self.flush();
        self.subpartitions.iter().for_each(|subpartition| subpartition.inbox.close_channel());
    }

    fn write_across(&mut self, consumer: usize, mut bytes: &[u8]) -> Result<(), Interrupt> {
        while !bytes.is_empty() {
            let mut buffer =
                self.subpartitions[consumer].filling.take().map_or_else(|| self.request(consumer), Ok)?;
            bytes = &bytes[buffer.view_mut().append(bytes)..];
            let subpartition = &mut self.subpartitions[consumer];
            match buffer.view_mut().remaining() {
                0 => subpartition.inbox.send(self.channel, buffer),
                _ => subpartition.filling = Some(buffer),
            }
        }
        Ok(())
    }

    fn request(&self, consumer: usize) -> Result<Buffer, Interrupt> {
        self.stop.check()?;
        let subpartition = Some(consumer as u32);
        loop {
            match self.pool.try_request(subpartition)? {
                Some(buffer) => return Ok(buffer),
                None => self.blocked.time(|| self.stop.wait(self.pool.available()))?,
            }
        }
    }
}
