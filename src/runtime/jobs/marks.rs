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

/// Finds where the fields of a block end, at commas and line ends outside quotes.
#[derive(Default)]
pub(super) struct FieldEnds(Vec<u32>);

impl FieldEnds {
    /// Ends are noted in rounds of so many, needed or not, which spares the branch that counting them takes.
    const ROUND: usize = 4;

    pub fn of(&mut self, block: &[u8]) -> &[u32] {
        let (pairs, rest) = block.as_chunks::<{ 2 * CHUNK_BYTES }>();
        let mut last = [0; 2 * CHUNK_BYTES];
        last[..rest.len()].copy_from_slice(rest);
        let (mut count, mut in_quotes) = (0, false);
        for (pair, base) in pairs.iter().chain([&last]).zip((0..).step_by(2 * CHUNK_BYTES)) {
            let (mut ends, quotes) = (pair_matches(pair, *b",\n"), pair_matches(pair, *b"\""));
            if quotes != 0 || in_quotes {
                // Each bit becomes the parity of the quotes up to it.
                let parity = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift);
                let quoted = if in_quotes { !parity } else { parity };
                (ends, in_quotes) = (ends & !quoted, quoted >> 63 == 1);
            }
            while ends != 0 {
                if self.0.len() < count + Self::ROUND {
                    self.0.resize(2 * (count + Self::ROUND), 0);
                }
                for place in &mut self.0[count..][..Self::ROUND] {
                    *place = base + ends.trailing_zeros();
                    count += usize::from(ends != 0);
                    ends &= ends.wrapping_sub(1);
                }
            }
        }
        &self.0[..count]
    }
}

#[inline(always)]
fn pair_matches<const N: usize>(pair: &[u8; 2 * CHUNK_BYTES], wanted: [u8; N]) -> u64 {
    let chunks = pair.as_chunks().0;
    u64::from(matches(&chunks[0], wanted)) | u64::from(matches(&chunks[1], wanted)) << CHUNK_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_end_outside_quotes_wherever_those_lie_in_a_chunk() {
        let (mut rng, mut field_ends) = (fastrand::Rng::with_seed(2), FieldEnds::default());
        for len in 0..1000 {
            let kinds = rng.usize(1..100);
            let block: Vec<_> =
                (0..len).map(|_| *b",\n\"".get(rng.usize(..kinds)).unwrap_or(&b'a')).collect();
            let mut quoted = false;
            let expected: Vec<_> = (0..len as u32)
                .filter(|&at| {
                    quoted ^= block[at as usize] == b'"';
                    !quoted && b",\n".contains(&block[at as usize])
                })
                .collect();
            assert_eq!(field_ends.of(&block), expected);
        }
    }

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
