//! What one candidate costs.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::Measure;
use crate::device::{Buffer, lock};
use crate::launch::Rehearsal;
use crate::{Device, Error, Launch};

/// A candidate is timed until this has passed, and within these numbers of runs.
const BUDGET: Duration = Duration::from_millis(25);
const LEAST_RUNS: usize = 3;
const MOST_RUNS: usize = 101;

/// A candidate whose fastest run takes so many times the best cost is given up.
const HOPELESS: u64 = 3;

/// Filling this much before a run empties the L2 cache of an A100 or an H100, as a real workload would. It also keeps
/// the GPU busy while the host queues the run, so that the time between the events is the kernel's alone.
const FLUSH_BYTES: usize = 64 << 20;

/// The cost of a candidate, or the check that it failed while running. It leaves the arguments as they were.
pub(super) fn cost(launch: &Launch<'_>, best: Option<u64>) -> Result<Result<(Measure, u64), Error>, Error> {
    /// Two trials at once would each time the other.
    static ALONE: Mutex<()> = Mutex::new(());

    let unpacked = launch.unpack()?;
    let (device, _alone) = (launch.device()?, lock(&ALONE));
    let runs = || {
        let rehearsal = Rehearsal::new(unpacked)?;
        rehearsal.restore()?;
        if let Some(count) = device.backend().count(device, &mut || rehearsal.run()) {
            return Ok((Measure::Operations, count?));
        }
        // The first run is slow, and shows whether a check fails.
        rehearsal.run()?;
        device.synchronize()?;
        Ok((Measure::Nanoseconds, median_time(device, &rehearsal, best)?))
    };
    match device.trial(runs)? {
        Err(failure @ Error::DeviceCheck { .. }) => Ok(Err(failure)),
        outcome => outcome.map(Ok),
    }
}

fn median_time(device: &Device, rehearsal: &Rehearsal<'_>, best: Option<u64>) -> Result<u64, Error> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < LEAST_RUNS || times.len() < MOST_RUNS && began.elapsed() < BUDGET {
        rehearsal.restore()?;
        let _flush = match Buffer::zeroed(device, if device.is_host() { 0 } else { FLUSH_BYTES }) {
            Err(Error::OutOfMemory { .. }) => None,
            flush => Some(flush?),
        };
        let start = device.event()?;
        rehearsal.run()?;
        times.push(device.event()?.since(&start)?.as_nanos() as u64);
        if times.len() > 1 && best.is_some_and(|best| times.iter().all(|&time| time / HOPELESS > best)) {
            break;
        }
    }
    device.synchronize()?;
    times.sort_unstable();
    Ok(times[(times.len() - 1) / 2])
}
