//! Key prefixes: most comparisons look at one word and never at the record.

/// How many bytes of a key a prefix holds.
pub(super) const PREFIX_BYTES: usize = 7;

/// The last byte of the prefix of a key that has more bytes than the prefix holds.
const CONTINUES: u8 = PREFIX_BYTES as u8 + 1;

/// Greater than the prefix of any key.
pub(super) const END: u64 = u64::MAX;

/// The first bytes of `key`, then its length or [`CONTINUES`]. Unequal prefixes order as their keys do.
#[inline]
pub(super) fn prefix(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(&word) => u64::from_be_bytes(word) & !0xff | u64::from(CONTINUES),
        None => {
            (0..).zip(key).fold(key.len() as u64, |word, (i, &byte)| word | u64::from(byte) << (56 - 8 * i))
        }
    }
}

/// Whether keys that share this prefix may still differ.
#[inline]
pub(super) fn continues(prefix: u64) -> bool {
    prefix as u8 == CONTINUES
}
