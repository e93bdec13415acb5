//! How a record is laid out, in pages, spill files and network buffers alike: two lengths, the key, the value.

use std::cmp::Ordering;

/// A key and its value.
pub type Record<'a> = (&'a [u8], &'a [u8]);

pub(crate) const HEADER_BYTES: usize = 8;

/// The lengths that stand before a record.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub key_len: usize,
    pub value_len: usize,
}

impl Header {
    #[inline]
    pub fn of((key, value): Record) -> Self {
        Self { key_len: key.len(), value_len: value.len() }
    }

    #[inline]
    pub fn decode(bytes: [u8; HEADER_BYTES]) -> Self {
        let word = u64::from_le_bytes(bytes);
        Self { key_len: word as u32 as usize, value_len: (word >> 32) as usize }
    }

    #[inline]
    pub fn encode(self) -> [u8; HEADER_BYTES] {
        (self.key_len as u64 | (self.value_len as u64) << 32).to_le_bytes()
    }

    /// The bytes that the record takes, header included.
    #[inline]
    pub fn size(self) -> usize {
        HEADER_BYTES + self.key_len + self.value_len
    }
}

/// The bytes that `record` takes, header included.
#[inline]
pub(crate) fn size(record: Record) -> usize {
    Header::of(record).size()
}

/// The record at the start of `bytes`, if all of it is there.
#[inline]
pub(crate) fn parse(bytes: &[u8]) -> Option<Record<'_>> {
    let (header, rest) = bytes.split_first_chunk()?;
    let Header { key_len, value_len } = Header::decode(*header);
    Some(rest.get(..key_len + value_len)?.split_at(key_len))
}

/// Most keys are a word or two, for which a call to `memcmp` costs more than the comparing.
#[inline(always)]
pub(crate) fn compare_keys(a: &[u8], b: &[u8]) -> Ordering {
    let words = |key: &[u8]| {
        let [first, last] = [*key.first_chunk()?, *key.last_chunk()?].map(u64::from_be_bytes);
        Some(u128::from(first) << 64 | u128::from(last))
    };
    match (words(a), words(b)) {
        (Some(x), Some(y)) if a.len() == b.len() && a.len() <= 16 => x.cmp(&y),
        _ => a.cmp(b),
    }
}
