//! The simulated GPU, as the host sees it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::machine::{Footprint, Grid};
use crate::memory::{Allocation, AllocationTable};
use crate::{Arch, Counters, Error, Kernel};

/// How kernels are run and checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Also refuse what other compilers rely on but the ISA does not promise: a missing proxy fence after `cp.async` or
    /// before a bulk copy overwrites what threads used, and one warp's `wgmma` wait standing for its warpgroup's.
    pub strict: bool,
    /// Track happens-before, to find races and misused asynchronous copies. The other checks are always on.
    pub race_checks: bool,
    /// Picks the order of blocks and warps, and the errors of `.approx` instructions.
    pub seed: u64,
    /// The most warp instructions that one block may run.
    pub step_limit: u32,
    /// Host threads that run blocks; 0 means one per core. With 1, a seed repeats a run exactly.
    pub threads: usize,
}

impl Default for Options {
    fn default() -> Self {
        Options { strict: false, race_checks: true, seed: 0, step_limit: 200_000_000, threads: 0 }
    }
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Blocks in the grid, also with clusters.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Blocks in a cluster. `[1, 1, 1]` leaves it to the kernel's `.reqnctapercluster`.
    pub cluster: [u32; 3],
    /// Dynamic shared memory of each block, in bytes.
    pub shared_bytes: u32,
    /// Programmatic dependent launch: the previous kernel counts as running until `griddepcontrol.wait`.
    pub dependent: bool,
}

impl Launch {
    /// A launch with no clusters and no dynamic shared memory.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Launch { grid, block, cluster: [1; 3], shared_bytes: 0, dependent: false }
    }
}

/// A simulated GPU. Each call finishes before it returns, and calls from several threads take turns.
pub struct Gpu {
    arch: Arch,
    options: Options,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    allocations: AllocationTable,
    allocated_bytes: u64,
    /// What the last launch used, unless a copy has come after it.
    previous: Footprint,
}

impl State {
    fn find(&self, address: u64, bytes: u64) -> Result<(&Allocation, u64), Error> {
        self.allocations
            .get(&Allocation::window_of(address))
            .and_then(|allocation| Some((&**allocation, allocation.offset_of(address, bytes)?)))
            .ok_or(Error::InvalidAddress { address, bytes })
    }
}

impl Gpu {
    /// A GPU with nothing allocated.
    pub fn new(arch: Arch, options: Options) -> Self {
        Gpu { arch, options, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The architecture.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The bytes of all live allocations.
    pub fn allocated_bytes(&self) -> u64 {
        self.state().allocated_bytes
    }

    /// Allocates uninitialised memory, aligned to 256 bytes. It takes host memory only where it is touched.
    pub fn alloc(&self, bytes: u64) -> Result<u64, Error> {
        let mut state = self.state();
        let available = self.arch.limits().memory_bytes - state.allocated_bytes;
        if bytes > available {
            return Err(Error::OutOfMemory { requested: bytes, available });
        }
        // Windows come round again after millions of allocations, when an old one may still be live.
        let mut allocation = Allocation::new(bytes);
        while state.allocations.contains_key(&Allocation::window_of(allocation.address)) {
            allocation = Allocation::new(bytes);
        }
        let address = allocation.address;
        state.allocations.insert(Allocation::window_of(address), Arc::new(allocation));
        state.allocated_bytes += bytes;
        Ok(address)
    }

    /// Frees the allocation that starts at `address`.
    pub fn free(&self, address: u64) -> Result<(), Error> {
        let mut state = self.state();
        let (allocation, 0) = state.find(address, 0)? else { return Err(Error::InvalidAddress { address, bytes: 0 }) };
        state.allocated_bytes -= allocation.len;
        state.allocations.remove(&Allocation::window_of(address));
        Ok(())
    }

    /// Copies from the host.
    pub fn write(&self, address: u64, data: &[u8]) -> Result<(), Error> {
        let mut state = self.state();
        state.previous.clear();
        let (allocation, offset) = state.find(address, data.len() as u64)?;
        allocation.write(offset, data);
        Ok(())
    }

    /// Copies to the host. Bytes that nothing has written read as 0xFF, which is NaN in every float type.
    pub fn read(&self, address: u64, data: &mut [u8]) -> Result<(), Error> {
        let mut state = self.state();
        state.previous.clear();
        let (allocation, offset) = state.find(address, data.len() as u64)?;
        allocation.read(offset, data);
        Ok(())
    }

    /// Sets `bytes` bytes to `value`. Whole pages take no host memory until they are touched.
    pub fn fill(&self, address: u64, bytes: u64, value: u8) -> Result<(), Error> {
        let mut state = self.state();
        state.previous.clear();
        let (allocation, offset) = state.find(address, bytes)?;
        allocation.fill(offset, bytes as usize, value);
        Ok(())
    }

    /// Runs a kernel to its end, with one byte slice for each parameter.
    pub fn launch(&self, kernel: &Kernel, launch: &Launch, parameters: &[&[u8]]) -> Result<(), Error> {
        self.run(kernel, launch, parameters, false).map(drop)
    }

    /// Runs a kernel as [`launch`](Self::launch) does, and counts what it did.
    pub fn profile(&self, kernel: &Kernel, launch: &Launch, parameters: &[&[u8]]) -> Result<Counters, Error> {
        self.run(kernel, launch, parameters, true).map(|counters| counters.expect("a profiled launch has counters"))
    }

    fn run(
        &self,
        kernel: &Kernel,
        launch: &Launch,
        parameters: &[&[u8]],
        profile: bool,
    ) -> Result<Option<Counters>, Error> {
        let state = &mut *self.state();
        let grid = Grid::new(
            (kernel.program(), self.arch, self.options),
            launch,
            parameters,
            &state.allocations,
            &state.previous,
        )
        .map_err(|reason| Error::InvalidLaunch { kernel: kernel.name().into(), reason })?;
        let (result, footprint) = grid.run(profile);
        state.previous = footprint;
        Ok(result?)
    }
}
