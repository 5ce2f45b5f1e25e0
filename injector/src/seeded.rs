//! Chance as a pure function, so that a seed means the same in every process and release.

/// Mixes `value` into `key`, with the finaliser of SplitMix64.
#[inline]
pub fn mix(key: u64, value: u64) -> u64 {
    let mut bits = key.wrapping_add(value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Mixes `bytes` into `key`.
pub fn mix_bytes(key: u64, bytes: &[u8]) -> u64 {
    words(bytes).fold(mix(key, bytes.len() as u64), mix)
}

/// `bytes` as little-endian words, the last one padded with zeros.
pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks(8).map(|chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        u64::from_le_bytes(word)
    })
}
