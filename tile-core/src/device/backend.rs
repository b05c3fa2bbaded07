//! What each kind of device implements.

use std::alloc::{self, Layout};
use std::any::Any;
use std::ptr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tile_ir::Arguments;

use super::{Device, LaunchOptions, Memo, Origin, PreparedKernel, Report};
use crate::Error;

/// A stream of one device. On a GPU it is a `CUstream`, and elsewhere 0.
pub type RawStream = u64;

/// An event of one device. On a GPU it is a `CUevent`, and elsewhere the host's clock in nanoseconds.
pub type RawEvent = u64;

/// The most that `calloc` gives. Asking for more would make the allocator write every zero, and not map them lazily.
const HOST_ALIGNMENT: usize = 16;

/// The size of a GPU, real or simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hardware {
    /// Its compute capability, as major and minor. Only (9, 0) runs Hopper code.
    pub capability: (u32, u32),
    /// How many multiprocessors it has.
    pub multiprocessors: u32,
    /// The most shared memory that one block may use.
    pub shared_bytes: u32,
}

/// Memory, and the streams that work is queued on. The provided methods suit a device whose work is done when each
/// call returns. [`Device`] orders the streams, so nothing here does.
///
/// Each `unsafe` method needs every handle to be a live one of this device, and every range of memory to lie in one
/// allocation, to stay valid until the work is done, and to be ordered with any other use that could conflict.
///
/// # Safety
/// Allocations must be distinct and aligned to 16 bytes. Each stream must do its work in the order of the calls.
#[expect(clippy::missing_safety_doc, reason = "the trait states it for all of them")]
pub unsafe trait Queues: Any + Send + Sync {
    /// The name that opens this device, such as `cuda:0`.
    fn name(&self) -> &str;

    /// What the device is, for people.
    fn description(&self) -> &str;

    /// The `CUcontext` of a GPU. Devices that have one can wait for each other's events and read each other's memory.
    fn context(&self) -> Option<u64> {
        None
    }

    /// Makes that context current on this thread, for another library's call.
    fn bind(&self) -> Result<(), Error> {
        Ok(())
    }

    /// A stream that lasts as long as the device.
    fn default_stream(&self) -> RawStream {
        0
    }

    /// Allocates one or more bytes that hold anything, in a stream's order.
    unsafe fn allocate(&self, stream: RawStream, bytes: usize) -> Result<u64, Error>;

    /// Allocates memory that holds zeros already, if that is cheaper than to fill it.
    fn allocate_zeroed(&self, _bytes: usize) -> Option<Result<u64, Error>> {
        None
    }

    /// Frees a whole allocation after a stream's work.
    unsafe fn free(&self, stream: RawStream, address: u64, bytes: usize) -> Result<(), Error>;

    /// Gives up the memory that is kept for reuse.
    fn trim(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Allocates one or more zeros on the host, which the device can copy while the host goes on.
    fn allocate_pinned(&self, bytes: usize) -> Result<u64, Error> {
        allocate_on_host(bytes).ok_or_else(|| Error::host_memory(bytes))
    }

    /// Frees a whole pinned allocation that no work uses any more.
    unsafe fn free_pinned(&self, address: u64, bytes: usize) -> Result<(), Error> {
        // SAFETY: `allocate_pinned` made it.
        unsafe { free_on_host(address, bytes) };
        Ok(())
    }

    /// Queues the setting of `bytes` bytes to `value`.
    unsafe fn fill(&self, stream: RawStream, address: u64, bytes: usize, value: u8) -> Result<(), Error>;

    /// Queues a copy from the host.
    unsafe fn upload(&self, stream: RawStream, to: u64, from: *const u8, bytes: usize) -> Result<(), Error>;

    /// Queues a copy to the host.
    unsafe fn download(&self, stream: RawStream, to: *mut u8, from: u64, bytes: usize) -> Result<(), Error>;

    /// Queues a copy from this device's memory, or from that of the `peer` context if this device has one too.
    unsafe fn copy(&self, stream: RawStream, to: u64, from: u64, bytes: usize, peer: Option<u64>) -> Result<(), Error>;

    /// Makes a stream that waits for no other.
    fn create_stream(&self) -> Result<RawStream, Error> {
        Ok(0)
    }

    /// Refuses a live stream of another library, unless this device can use it on any thread.
    unsafe fn check_stream(&self, _stream: RawStream) -> Result<(), Error> {
        Ok(())
    }

    /// Destroys a stream from `create_stream`, once its work is done.
    unsafe fn destroy_stream(&self, _stream: RawStream) -> Result<(), Error> {
        Ok(())
    }

    /// Blocks until a stream's work is done. Whatever this returns, none of it is still running.
    unsafe fn wait_for_stream(&self, _stream: RawStream) -> Result<(), Error> {
        Ok(())
    }

    /// Queues a new event. Only a `timed` one can be given to [`elapsed`](Self::elapsed).
    unsafe fn record_event(&self, _stream: RawStream, _timed: bool) -> Result<RawEvent, Error> {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        Ok(START.elapsed().as_nanos() as u64)
    }

    /// Moves an event that is not timed to the end of a stream. Waits that are already queued keep its old place.
    unsafe fn record_again(&self, _stream: RawStream, _event: RawEvent) -> Result<(), Error> {
        Ok(())
    }

    /// Makes a stream's later work wait for an event, which may be another GPU's.
    unsafe fn queue_wait(&self, _stream: RawStream, _event: RawEvent) -> Result<(), Error> {
        Ok(())
    }

    /// Blocks until an event is reached. Whatever this returns, nothing before it is still running.
    unsafe fn wait_for_event(&self, _event: RawEvent) -> Result<(), Error> {
        Ok(())
    }

    /// Whether an event has been reached.
    unsafe fn is_reached(&self, _event: RawEvent) -> Result<bool, Error> {
        Ok(true)
    }

    /// The time from one event to another, or zero. Both have been reached.
    unsafe fn elapsed(&self, start: RawEvent, end: RawEvent) -> Result<Duration, Error> {
        Ok(Duration::from_nanos(end.saturating_sub(start)))
    }

    /// Destroys an event, which may still be queued.
    unsafe fn destroy_event(&self, _event: RawEvent) -> Result<(), Error> {
        Ok(())
    }

    /// Lends `issue` a stream that runs nothing, and returns a graph of what it queued there. A device that has no
    /// graphs returns `None` without calling it.
    fn capture(&self, _issue: &mut dyn FnMut(RawStream) -> Result<(), Error>) -> Result<Option<u64>, Error> {
        Ok(None)
    }

    /// Queues a graph's work.
    unsafe fn launch_graph(&self, _stream: RawStream, _graph: u64) -> Result<(), Error> {
        unreachable!("this device has made no graph")
    }

    /// Destroys a graph, which may still be queued.
    unsafe fn destroy_graph(&self, _graph: u64) -> Result<(), Error> {
        unreachable!("this device has made no graph")
    }
}

/// Runs kernels. [`Device`] does what is the same on every device, so no call here sees an empty grid,
/// or arguments that fail their checks.
///
/// # Safety
/// A launch must touch only the memory that its kernel and arguments describe.
pub unsafe trait Backend: Any + Send + Sync {
    /// The memory and the streams. They are the same at every call.
    fn queues(&self) -> &dyn Queues;

    /// The GPU that it is or simulates.
    fn hardware(&self) -> Option<Hardware> {
        None
    }

    /// Queues a kernel.
    ///
    /// # Safety
    /// As for [`Device::launch`] and for [`Queues`], with the checks passed.
    unsafe fn launch(
        &self,
        stream: RawStream,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
        memo: &mut Memo,
    ) -> Result<(), Error>;

    /// Compiles and loads the code that this launch would run, if that is new. Threads may do so side by side.
    fn compile(&self, kernel: &PreparedKernel, arguments: &Arguments<'_>, options: &LaunchOptions)
    -> Result<(), Error>;

    /// Describes the code that this launch would run.
    fn report(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
    ) -> Result<Report, Error>;

    /// If this, the backend of `device`, counts work and cannot time it: runs `work`, waits, and gives its operations.
    fn count(&self, _device: &Device, _work: &mut dyn FnMut() -> Result<(), Error>) -> Option<Result<u64, Error>> {
        None
    }

    /// Hears that a graph is about to be replayed.
    fn before_replay(&self) {}

    /// Gives up the failures so far, earliest first, with no wait for any launch. For each origin, that is the lowest
    /// check of the earliest launch that failed one. If the caller `has_waited`, its launches are counted afresh.
    /// Calls come one at a time.
    fn failed_checks(&self, has_waited: bool) -> Result<Vec<(Origin, Error)>, Error>;
}

/// Allocates zeros.
pub(super) fn allocate_on_host(bytes: usize) -> Option<u64> {
    assert!(bytes > 0);
    // SAFETY: the layout is not empty.
    let memory =
        ptr::NonNull::new(unsafe { alloc::alloc_zeroed(Layout::from_size_align(bytes, HOST_ALIGNMENT).ok()?) })?;
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(memory.as_ptr(), bytes);
    Some(memory.as_ptr().expose_provenance() as u64)
}

/// With small pages, the first write of a large array spends most of its time in page faults.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(memory: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = memory.align_offset(HUGE_PAGE);
    if let whole @ 1.. = bytes.saturating_sub(skipped) / HUGE_PAGE {
        // SAFETY: the pages lie within the allocation, and this advice changes none of their contents.
        unsafe { libc::madvise(memory.add(skipped).cast(), whole * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    }
}

/// # Safety
/// [`allocate_on_host`] must have made this allocation, of this size, and nothing may use it again.
pub(super) unsafe fn free_on_host(address: u64, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { alloc::dealloc(host_pointer(address), Layout::from_size_align_unchecked(bytes, HOST_ALIGNMENT)) }
}

pub(super) fn host_pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}
