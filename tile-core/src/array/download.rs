//! Copies any view to the host, in time and memory that follow the view's size and not its array's.

use super::layout::Layout;
use crate::device::Buffer;
use crate::{ArrayView, Element, Error};

/// A gap this short is copied along with its neighbours, which is cheaper than starting another copy.
const SHORT_GAP_BYTES: usize = 256;

/// A view of more runs than this is packed on its device first, unless each run pays for a copy of its own.
const FEW_RUNS: usize = 1024;
const LONG_RUN_BYTES: usize = 256 << 10;
const LONG_HOST_RUN_BYTES: usize = 64;

/// So is a view of this many elements that the host would have to put in order, unless it repeats them.
const MANY_ELEMENTS: usize = 1 << 20;

pub(super) fn to_vec<E: Element, const R: usize>(buffer: &Buffer, layout: Layout<R>) -> Result<Vec<E>, Error> {
    if layout.len() == 0 {
        return buffer.device().synchronize().map(|()| Vec::new());
    }
    // After a split, a gap may be another thread's to write, and in the host's memory reading it would be a data race.
    let device = buffer.device();
    let (short_gap, long_run) =
        if device.is_host() { (0, LONG_HOST_RUN_BYTES) } else { (SHORT_GAP_BYTES, LONG_RUN_BYTES) };
    let Plan { starts, run, staged } = Plan::new(layout, short_gap / size_of::<E>());
    let is_sparse = starts.len() > FEW_RUNS && run * size_of::<E>() < long_run;
    let is_shuffled = !staged.is_contiguous() && (MANY_ELEMENTS..=starts.len() * run).contains(&layout.len());
    if (is_sparse || is_shuffled) && !device.is_recording() {
        match ArrayView::<E, R>::new(buffer, layout).to_device(device) {
            Err(Error::OutOfMemory { .. }) => {}
            packed => return packed?.to_vec(),
        }
    }
    let mut offsets = with_room(starts.len())?;
    starts.for_each_offset(|start| offsets.push(start as usize * size_of::<E>()));
    let runs = E::read_bytes(offsets.len() * run, |bytes| buffer.read(&offsets, bytes))?;
    if staged.is_contiguous() {
        return Ok(runs);
    }
    let mut values = with_room(layout.len())?;
    staged.for_each_offset(|offset| values.push(runs[offset as usize]));
    Ok(values)
}

/// Covers a view with equal runs of memory, which are copied to the host end to end.
struct Plan<const R: usize> {
    /// Where each run starts in the buffer.
    starts: Layout<R>,
    /// The number of elements in a run.
    run: usize,
    /// Where the view's elements lie among the copied runs.
    staged: Layout<R>,
}

impl<const R: usize> Plan<R> {
    fn new(layout: Layout<R>, short_gap: usize) -> Self {
        let (mut starts, mut staged, mut run) = (layout, Layout { offset: 0, ..layout }, 1);
        for axis in layout.axes_by_stride() {
            let stride = layout.strides[axis].unsigned_abs() as usize;
            if stride > run + short_gap {
                break;
            }
            let reach = stride * (layout.shape[axis] - 1);
            if layout.strides[axis] < 0 {
                starts.offset -= reach as i64;
                staged.offset += reach as i64;
            }
            starts.shape[axis] = 1;
            run += reach;
        }
        let mut stride = run;
        for axis in (0..R).rev().filter(|&axis| starts.shape[axis] > 1) {
            staged.strides[axis] = stride as i64;
            stride *= starts.shape[axis];
        }
        Plan { starts, run, staged }
    }
}

/// A broadcast view can be far larger than any memory, which must not abort the process.
fn with_room<T>(count: usize) -> Result<Vec<T>, Error> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).map_err(|_| Error::host_memory(count * size_of::<T>()))?;
    Ok(values)
}
