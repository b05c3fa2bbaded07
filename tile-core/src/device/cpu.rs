//! The CPU device: host memory, and the IR's interpreter. Its work is done before each call returns.

use std::collections::VecDeque;
use std::mem;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use tile_ir::Arguments;

use super::backend::{allocate_on_host, free_on_host, host_pointer};
use super::{Backend, LaunchOptions, Memo, Origin, PreparedKernel, Queues, RawStream, Report, lock};
use crate::Error;

#[derive(Default)]
pub(super) struct Cpu {
    /// Each origin's first failed check since the last wait. A GPU cannot report it sooner, so neither does this device.
    failures: Mutex<Vec<(Origin, Error)>>,
    /// The addresses and sizes of the latest large allocations to be freed. The system would clear new pages, which
    /// takes as long as most kernels that then fill them.
    spares: Mutex<VecDeque<(u64, usize)>>,
}

/// The sizes of the allocations that are kept for reuse. Together they are no larger than the largest may be.
const SPARE_BYTES: RangeInclusive<usize> = 1 << 20..=512 << 20;

impl Drop for Cpu {
    fn drop(&mut self) {
        self.keep_spares_within(0);
    }
}

impl Cpu {
    fn fail(&self, failure: Error) {
        let (mut failures, origin) = (lock(&self.failures), Origin::current());
        if failures.iter().all(|earlier| earlier.0 != origin) {
            failures.push((origin, failure));
        }
    }

    fn zeros(&self, bytes: usize) -> Result<u64, Error> {
        let after_trimming = || {
            self.keep_spares_within(0);
            allocate_on_host(bytes)
        };
        let address = allocate_on_host(bytes).or_else(after_trimming);
        address.ok_or_else(|| Error::OutOfMemory { device: self.name().to_owned(), bytes })
    }

    fn keep_spares_within(&self, most: usize) {
        let mut spares = lock(&self.spares);
        while spares.iter().map(|spare| spare.1).sum::<usize>() > most
            && let Some((address, bytes)) = spares.pop_front()
        {
            // SAFETY: it was freed, and has just left the list.
            unsafe { free_on_host(address, bytes) };
        }
    }
}

// SAFETY: allocations come from the global allocator, and no work outlasts the call that asked for it.
unsafe impl Queues for Cpu {
    fn name(&self) -> &str {
        "cpu"
    }

    fn description(&self) -> &str {
        "the interpreter, on all cores"
    }

    unsafe fn allocate(&self, _: RawStream, bytes: usize) -> Result<u64, Error> {
        let spare = {
            let mut spares = lock(&self.spares);
            spares.iter().rposition(|spare| spare.1 == bytes).and_then(|position| spares.remove(position))
        };
        spare.map_or_else(|| self.zeros(bytes), |(address, _)| Ok(address))
    }

    fn allocate_zeroed(&self, bytes: usize) -> Option<Result<u64, Error>> {
        Some(self.zeros(bytes))
    }

    unsafe fn free(&self, _: RawStream, address: u64, bytes: usize) -> Result<(), Error> {
        if SPARE_BYTES.contains(&bytes) {
            lock(&self.spares).push_back((address, bytes));
            self.keep_spares_within(*SPARE_BYTES.end());
        } else {
            // SAFETY: the caller's promise.
            unsafe { free_on_host(address, bytes) };
        }
        Ok(())
    }

    unsafe fn fill(&self, _: RawStream, address: u64, bytes: usize, value: u8) -> Result<(), Error> {
        // SAFETY: the caller vouches for the range.
        unsafe { host_pointer(address).write_bytes(value, bytes) };
        Ok(())
    }

    unsafe fn upload(&self, stream: RawStream, to: u64, from: *const u8, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(stream, to, from.expose_provenance() as u64, bytes, None) }
    }

    unsafe fn download(&self, stream: RawStream, to: *mut u8, from: u64, bytes: usize) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.copy(stream, to.expose_provenance() as u64, from, bytes, None) }
    }

    unsafe fn copy(&self, _: RawStream, to: u64, from: u64, bytes: usize, _: Option<u64>) -> Result<(), Error> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { host_pointer(to).copy_from(host_pointer(from), bytes) };
        Ok(())
    }
}

// SAFETY: the interpreter checks every access against its tensor.
unsafe impl Backend for Cpu {
    fn queues(&self) -> &dyn Queues {
        self
    }

    unsafe fn launch(
        &self,
        _: RawStream,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        _: &LaunchOptions,
        _: &mut Memo,
    ) -> Result<(), Error> {
        if let Some(code) = kernel.precompiled() {
            // SAFETY: as below.
            match unsafe { code.run_on_host(kernel, arguments) } {
                Err(failure @ Error::DeviceCheck { .. }) => self.fail(failure),
                outcome => outcome?,
            }
            return Ok(());
        }
        // SAFETY: this device's addresses are host pointers, and the caller vouches for the arguments and the grid.
        if let Err(check) = unsafe { tile_ir::interpret(kernel.program(), arguments) } {
            self.fail(kernel.failed_check(check));
        }
        Ok(())
    }

    fn compile(&self, _: &PreparedKernel, _: &Arguments<'_>, _: &LaunchOptions) -> Result<(), Error> {
        Ok(())
    }

    fn report(&self, kernel: &PreparedKernel, arguments: &Arguments<'_>, _: &LaunchOptions) -> Result<Report, Error> {
        let (kernel, device) = (kernel.name().to_owned(), self.name().to_owned());
        Ok(Report { kernel, device, blocks: arguments.grid.blocks(), code: None })
    }

    fn failed_checks(&self, _: bool) -> Result<Vec<(Origin, Error)>, Error> {
        Ok(mem::take(&mut lock(&self.failures)))
    }
}
