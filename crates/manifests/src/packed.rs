//! An object at rest.

use anyhow::anyhow;
use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Higher levels gain little on a few kilobytes.
const LEVEL: u8 = 2;

/// Compressed JSON. A pod takes under a kilobyte this way, and over ten with its own type.
#[derive(Default, PartialEq)]
pub struct Packed(Box<[u8]>);

impl Packed {
    pub fn new(object: &impl Serialize) -> serde_json::Result<Self> {
        // A copy, since an allocator may keep the spare capacity of a vector that is shrunk.
        Ok(Self(compress_to_vec(&serde_json::to_vec(object)?, LEVEL).as_slice().into()))
    }

    pub fn unpack<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let json = decompress_to_vec(&self.0).map_err(|error| anyhow!("{error}"))?;
        Ok(serde_json::from_slice(&json)?)
    }
}
