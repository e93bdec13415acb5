//! A pipelined exchange in which every consumer reads every producer.

use std::{sync::Arc, time::Duration};

use super::{Booking, InputGate, Interrupt, ResultPartition, Stop, Stopwatch, inbox::Inbox};
use crate::{
    Name, Refusal,
    network::{
        NetworkBufferPool,
        sizing::{BufferSettings, Exchange, PoolSpec},
    },
};

/// A task at one end of an edge.
pub(crate) struct Endpoint {
    /// The name of its pool.
    pub name: String,
    /// Channels between different slots are remote.
    pub slot: Name,
    /// Times its waits on this edge.
    pub waits: Arc<Stopwatch>,
}

/// An edge whose segments are booked.
pub(crate) struct Edge {
    producers: Vec<(Endpoint, Booking)>,
    consumers: Vec<(Endpoint, Booking)>,
    exclusive_per_channel: u32,
}

impl Edge {
    /// Books what Flink would for the same tasks, or is refused and keeps nothing.
    pub fn book(
        network: &NetworkBufferPool,
        producers: Vec<Endpoint>,
        consumers: Vec<Endpoint>,
    ) -> Result<Self, Refusal> {
        let subpartitions = consumers.len() as u32;
        let partition = BufferSettings::default().partition(Exchange::Pipelined, subpartitions);
        let gate = BufferSettings::default().gate(Exchange::Pipelined, producers.len() as u32);
        let mut edge = Self {
            producers: Vec::new(),
            consumers: Vec::new(),
            exclusive_per_channel: gate.exclusive_per_channel,
        };
        for producer in producers {
            let name = producer.name.clone();
            let spec =
                PoolSpec { name, required: partition.min, max: partition.max, subpartitions, exclusive: 0 };
            edge.producers.push((producer, Booking::new(network, &spec)?));
        }
        for consumer in consumers {
            let remote = edge.producers.iter().filter(|(producer, _)| producer.slot != consumer.slot).count();
            let (name, exclusive) = (consumer.name.clone(), gate.exclusive(remote as u32));
            let spec = PoolSpec { name, required: gate.min, max: gate.max, subpartitions: 0, exclusive };
            edge.consumers.push((consumer, Booking::new(network, &spec)?));
        }
        Ok(edge)
    }

    /// Waits for the segments, and gives each producer its partition and each consumer its gate.
    pub fn open(
        self,
        stop: &Arc<Stop>,
        timeout: Duration,
    ) -> Result<(Vec<ResultPartition>, Vec<InputGate>), Interrupt> {
        let (mut inboxes, mut gates) = (Vec::new(), Vec::new());
        for (consumer, booking) in self.consumers {
            let (floating, exclusive) = booking.collect(stop, timeout)?;
            let credits = self
                .producers
                .iter()
                .map(|(producer, _)| (producer.slot != consumer.slot).then_some(self.exclusive_per_channel));
            let inbox = Arc::new(Inbox::new(floating, exclusive, credits));
            gates.push(InputGate::new(inbox.clone(), self.producers.len(), stop.clone(), consumer.waits));
            inboxes.push(inbox);
        }
        let partitions = self.producers.into_iter().enumerate().map(|(channel, (producer, booking))| {
            let (pool, _) = booking.collect(stop, timeout)?;
            Ok(ResultPartition::new(pool, &inboxes, channel, stop.clone(), producer.waits))
        });
        Ok((partitions.collect::<Result<_, Interrupt>>()?, gates))
    }
}
