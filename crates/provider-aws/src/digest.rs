use sha2::{Digest, Sha256};

/// A number for names that every replica and every release has to derive alike.
pub fn digest(text: &str) -> u64 {
    let hash = Sha256::digest(text);
    u64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}
