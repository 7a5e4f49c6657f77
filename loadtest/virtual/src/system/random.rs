//! Makes the operating system's random numbers follow from the seed.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use ahash::random_state::{RandomSource, set_random_source};
use anyhow::{anyhow, ensure};
use libc::{c_uint, c_void, size_t, ssize_t};
use rand::rngs::{SysRng, Xoshiro256PlusPlus};
use rand::{Rng, SeedableRng, TryRng};

/// Keeps this stream apart from those that the models and the scenario draw from the same seed.
const STREAM: u64 = u64::from_be_bytes(*b"getrandm");

thread_local! {
    /// `None` while the system's numbers are in use. Other threads keep those, and so cannot disturb a replay.
    static GENERATOR: RefCell<Option<Xoshiro256PlusPlus>> = const { RefCell::new(None) };
}

/// From now on, this thread gets no numbers that are fit for a secret. Call it before the thread builds a hash map.
pub fn seed(seed: u64) -> anyhow::Result<()> {
    let mut expected = Xoshiro256PlusPlus::seed_from_u64(seed ^ STREAM);
    // The first draw makes a trial call, which must not count.
    SysRng.try_next_u64()?;
    GENERATOR.set(Some(expected.clone()));
    ensure!(
        SysRng.try_next_u64()? == expected.next_u64(),
        "cannot replace the random numbers on this system"
    );
    set_random_source(Counter::default()).map_err(|_| anyhow!("a hash map was built before the seed was set"))
}

/// For the maps of `kube`'s stores, whose order would otherwise depend on an address.
#[derive(Default)]
struct Counter(AtomicUsize);

impl RandomSource for Counter {
    fn gen_hasher_seed(&self) -> usize {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}

/// # Safety
///
/// `buffer` must be valid for writes of `length` bytes, as for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: size_t, flags: c_uint) -> ssize_t {
    GENERATOR.with_borrow_mut(|generator| {
        let Some(generator) = generator else {
            // SAFETY: the system call asks no more of its arguments than this function does.
            return unsafe { libc::syscall(libc::SYS_getrandom, buffer, length, flags) } as ssize_t;
        };
        for start in (0..length).step_by(size_of::<u64>()) {
            let bytes = generator.next_u64().to_le_bytes();
            let count = bytes.len().min(length - start);
            // SAFETY: `start + count` is at most `length`, and the caller has promised that so much can be written.
            unsafe { buffer.cast::<u8>().add(start).copy_from_nonoverlapping(bytes.as_ptr(), count) };
        }
        length as ssize_t
    })
}
