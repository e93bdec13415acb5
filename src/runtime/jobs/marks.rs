//! Finds the bytes that give CSV its shape, a chunk at a time.
//!
//! Fields and rows are so short that a call to `memchr` for each costs more than its search.

use wide::u8x32;

const CHUNK_BYTES: usize = 32;

/// A bit for each byte of `chunk` that is one of `wanted`, the first byte's lowest.
#[inline(always)]
fn matches<const N: usize>(chunk: &[u8; CHUNK_BYTES], wanted: [u8; N]) -> u32 {
    let equal = |byte| u8x32::from_array(*chunk).simd_eq(u8x32::splat(byte));
    wanted.into_iter().fold(u8x32::splat(0), |found, byte| found | equal(byte)).to_bitmask()
}

/// Where the first of the `wanted` bytes is.
#[inline(always)]
pub(super) fn find<const N: usize>(wanted: [u8; N], bytes: &[u8]) -> Option<usize> {
    find_and_count(wanted, [], bytes).map(|(at, _)| at)
}

/// Where the first of the `wanted` bytes is, and how many of the `counted` ones stand before it.
#[inline(always)]
pub(super) fn find_and_count<const N: usize, const M: usize>(
    wanted: [u8; N],
    counted: [u8; M],
    bytes: &[u8],
) -> Option<(usize, usize)> {
    let ((chunks, rest), mut count) = (bytes.as_chunks(), 0);
    for (number, chunk) in chunks.iter().enumerate() {
        let found = matches(chunk, wanted);
        let before_first = !found & found.wrapping_sub(1);
        count += (matches(chunk, counted) & before_first).count_ones() as usize;
        if found != 0 {
            return Some((number * CHUNK_BYTES + found.trailing_zeros() as usize, count));
        }
    }
    for (at, byte) in (bytes.len() - rest.len()..).zip(rest) {
        if wanted.iter().any(|wanted| wanted == byte) {
            return Some((at, count));
        }
        count += usize::from(counted.iter().any(|counted| counted == byte));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_found_and_counted_at_every_place_in_a_chunk_and_after_the_last() {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in 0..4 * CHUNK_BYTES {
            let plain: Vec<_> = (0..len).map(|_| b"a,\xAC\0"[rng.usize(..4)]).collect();
            assert_eq!(find(*b"\n\"", &plain), None);
            for at in 0..len {
                let mut bytes = plain.clone();
                (bytes[rng.usize(at..len)], bytes[at]) = (b'\n', b'"');
                let commas = bytes[..at].iter().filter(|&&byte| byte == b',').count();
                assert_eq!(find_and_count(*b"\n\"", *b",", &bytes), Some((at, commas)));
            }
        }
    }
}
