//! What all the library's tests share.

use std::env;
use std::panic::Location;

use tile_dsl::kernels::{Call, Operation};
use tile_dsl::prelude::*;
use tile_dsl::sim::Counts;

use crate::support::is_simulated;

/// Whether there is time for more cases. `TILE_SWEEP` gives a simulator them all.
pub fn is_quick(device: &Device) -> bool {
    env::var_os("TILE_SWEEP").is_some() || !is_simulated(device)
}

/// An extent of a few tiles on a simulator, and more elsewhere, that is as well aligned.
pub fn enlarged(device: &Device, extent: usize) -> usize {
    if is_simulated(device) { extent } else { 3 * extent }
}

/// The call must be refused with each of `parts`, at the line that made it.
#[track_caller]
pub fn assert_refused(call: Call<impl Operation>, parts: &[&str]) {
    let (error, caller) = (call.launch().unwrap_err().to_string(), Location::caller());
    // rustfmt may give the call a line of its own.
    let is_here = (0..2).any(|later| error.contains(&format!("{}:{}", caller.file(), caller.line() + later)));
    assert!(is_here && parts.iter().all(|part| error.contains(part)), "{error}");
}

/// Runs `work`. On a simulator, its launches must have no bank conflicts, and use 95% of the sectors that they fetch, and
/// of all that they move. It gives their tensor FLOPs there.
#[track_caller]
pub fn at_memory_speed(device: &Device, work: impl FnOnce() -> Result<(), Error>) -> Result<Option<u64>, Error> {
    if !device.name().starts_with("sim") {
        return work().map(|()| None);
    }
    let (profile, mut all) = (device.profile(work)?, Counts::default());
    profile.launches.iter().for_each(|launch| all += launch.total);
    let are_used = |bytes: u64, sectors: u64| 100 * bytes >= 95 * 32 * sectors;
    let is_frugal = are_used(all.load_bytes, all.load_sectors)
        && are_used(all.load_bytes + all.store_bytes, all.load_sectors + all.store_sectors);
    assert!(is_frugal && all.bank_conflicts == 0 && all.instructions > 0, "{profile}");
    Ok(Some(all.tensor_flops))
}

/// Likewise for work that must be on tensor cores.
#[track_caller]
pub fn on_tensor_cores(device: &Device, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    assert_ne!(at_memory_speed(device, work)?, Some(0));
    Ok(())
}
