//! Runs a program on the host. This is the meaning of the language, so it stays plain: each op is one typed loop over
//! a tile or a strip of it, in buffers that are laid out once for the kernel.

mod access;
mod block;
mod directed;
mod floats;
mod integers;
mod lanes;
mod memory;
mod shortcuts;
mod slots;
mod steps;
mod tiles;
mod words;

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use block::Machine;
pub use lanes::evaluate;
pub(crate) use slots::Slots;

use crate::{Arguments, CheckId, Program};

/// Threads take blocks in batches. With this many for each thread, blocks of uneven cost still balance.
const BATCHES_PER_THREAD: u64 = 32;

/// Runs every block of one launch, on all cores. If checks fail it still runs them all, and gives the lowest.
///
/// # Safety
/// [`Program::check`] must have passed `arguments`, and the grid must be the one that the kernel's pieces call for.
/// Each address is a host pointer, and every element that the kernel reaches is valid to read, and to write if the
/// tensor is writable. Those of a writable tensor are reached by no other index or argument, and nothing else uses them
/// or writes to the others during the call. Blocks order their plain accesses to a shared tensor.
pub unsafe fn interpret(program: &Program, arguments: &Arguments<'_>) -> Result<(), CheckId> {
    let blocks = arguments.grid.blocks();
    if blocks == 0 {
        return Ok(());
    }
    let threads = blocks.min(rayon::current_num_threads() as u64);
    let batch = blocks.div_ceil(threads * BATCHES_PER_THREAD);
    let (next, failed) = (AtomicU64::new(0), AtomicU32::new(u32::MAX));
    let work = || {
        // SAFETY: the caller's promises are the machine's, and `next` hands out each block once.
        let mut machine = unsafe { Machine::new(program.kernel(), program.slots(), arguments, &failed) };
        while let first = next.fetch_add(batch, Ordering::Relaxed)
            && first < blocks
        {
            (first..blocks.min(first + batch)).for_each(|block| machine.run_block(block));
        }
    };
    rayon::in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| work()));
        work();
    });
    match failed.into_inner() {
        u32::MAX => Ok(()),
        check => Err(CheckId::from_u32(check)),
    }
}
