//! A partition's or gate's segments, from being promised to being in hand.

use std::time::Duration;

use super::{Interrupt, Stop};
use crate::{
    Refusal,
    network::{
        ExclusiveBuffers, ExclusiveRequest, LocalPool, NetworkBufferPool, PoolConfig, sizing::PoolSpec,
    },
};

/// Segments that are booked. Other pools may still be using some of them.
pub(crate) struct Booking {
    pool: LocalPool,
    required: u32,
    exclusive: Option<ExclusiveRequest>,
}

impl Booking {
    /// Books at once, or is refused.
    pub fn new(network: &NetworkBufferPool, spec: &PoolSpec) -> Result<Self, Refusal> {
        let PoolSpec { ref name, required, max, subpartitions, exclusive } = *spec;
        let pool = network
            .create_pool(name, PoolConfig { max, subpartitions, ..PoolConfig::requiring(required) })?;
        let exclusive = (exclusive > 0).then(|| network.request_exclusive(name, exclusive)).transpose()?;
        Ok(Self { pool, required, exclusive })
    }

    /// Waits until all that was booked is in hand, for at most `timeout` at a time.
    pub fn collect(
        self,
        stop: &Stop,
        timeout: Duration,
    ) -> Result<(LocalPool, Option<ExclusiveBuffers>), Interrupt> {
        let Self { pool, required, exclusive } = self;
        if let Some(request) = &exclusive {
            stop.wait_for(request.filled(), timeout)?;
        }
        let exclusive = exclusive.map(ExclusiveRequest::finish).transpose()?;
        // A pool takes segments only on demand, and then keeps its required ones for life.
        let mut buffers = Vec::new();
        for missing in (1..=required).rev() {
            buffers
                .push(stop.wait_for(pool.request(None), timeout)?.ok_or_else(|| pool.refuse_dry(missing))??);
        }
        drop(buffers);
        Ok((pool, exclusive))
    }
}
