//! Zeroing many segments at once.

use super::Batch;

/// More than this is not going to stay in the processor's cache.
const CACHEABLE_BYTES: usize = 32 << 20;

impl Batch {
    /// Every segment whole. Each is zeroed when its turn comes, so that its user finds it in the cache.
    pub fn slices(&mut self) -> impl ExactSizeIterator<Item = &mut [u8]> + DoubleEndedIterator {
        let exceeds_cache = self.len() * self.segment_size() > CACHEABLE_BYTES;
        let zero = if exceeds_cache { zero_past_cache } else { |bytes: &mut [u8]| bytes.fill(0) };
        self.range_mut(0..self.len()).map(move |segment| segment.into_slice_with(zero))
    }
}

/// Ordinary stores first read each line that they overwrite, which doubles the traffic to memory.
#[cfg(target_arch = "x86_64")]
fn zero_past_cache(bytes: &mut [u8]) {
    use std::arch::x86_64::{__m128i, _mm_setzero_si128, _mm_sfence, _mm_stream_si128};

    let (head, words, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(bytes);
    head.fill(0);
    tail.fill(0);
    // SAFETY: each word is aligned and ours, SSE2 is part of x86-64, and the fence comes before any other access.
    unsafe {
        words.iter_mut().for_each(|word| _mm_stream_si128(word, _mm_setzero_si128()));
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn zero_past_cache(bytes: &mut [u8]) {
    bytes.fill(0);
}
