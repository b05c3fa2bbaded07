//! Device memory, shared by an array and the graphs that use it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::graph::Node;
use super::order::{Job, Lane, Tracked};
use super::stream::{Target, WAIT_IN_A_GRAPH};
use super::{Device, Queues, RawStream, Stream};
use crate::Error;

/// For what has no memory, such as an empty buffer. It is not null, and is aligned as well as any allocation.
pub(super) const NO_ADDRESS: u64 = 256;

/// The allocation behind an array and its views.
pub struct Buffer(Arc<Memory>);

struct Memory {
    device: Device,
    address: u64,
    bytes: usize,
    source: Source,
    tracked: Tracked,
}

/// Who has the memory when the last handle is dropped.
pub(super) enum Source {
    Device,
    Pinned,
    /// Another library, which goes on with it on this stream.
    Borrowed(Stream),
    /// Another library, when this is dropped.
    Adopted(#[expect(dead_code, reason = "it is only kept")] Box<dyn Any + Send + Sync>),
}

/// A buffer that some work reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct Use<'a> {
    /// The buffer.
    pub buffer: &'a Buffer,
    pub(super) access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Read,
    Write,
    /// A write that needs no earlier contents.
    Create,
}

impl<'a> Use<'a> {
    /// A use of any part of a buffer.
    #[inline]
    pub fn of(buffer: &'a Buffer, writes: bool) -> Use<'a> {
        Use { buffer, access: if writes { Access::Write } else { Access::Read } }
    }

    /// Whether the work may write it.
    #[doc(hidden)]
    #[inline]
    pub fn writes(&self) -> bool {
        self.access != Access::Read
    }
}

impl Buffer {
    /// # Safety
    /// The range must be memory from that source, which this buffer may use and give back.
    pub(super) unsafe fn new(device: &Device, address: u64, bytes: usize, source: Source) -> Buffer {
        let address = if bytes == 0 { NO_ADDRESS } else { address };
        Buffer(Arc::new(Memory { device: device.clone(), address, bytes, source, tracked: Tracked::default() }))
    }

    /// New memory that holds anything. The caller must write all of it before it is read.
    pub(super) fn uninitialised(device: &Device, lane: Lane, bytes: usize) -> Result<Buffer, Error> {
        let stream = device.order().stream(lane);
        // SAFETY: the caller holds the lane's stream.
        let allocate = |queues: &dyn Queues| unsafe { queues.allocate(stream, bytes) };
        let address = match (bytes > 0).then(|| device.call(allocate)) {
            None => NO_ADDRESS,
            // The memory of queued frees can be had again only once they are seen to be done.
            Some(Err(Error::OutOfMemory { .. })) => device.call(|queues| {
                device.order().wait_for_all(queues)?;
                queues.trim()?;
                allocate(queues)
            })?,
            Some(allocated) => allocated?,
        };
        // SAFETY: the allocation is new.
        let buffer = unsafe { Buffer::new(device, address, bytes, Source::Device) };
        buffer.touch(lane)?;
        Ok(buffer)
    }

    /// Counts all the work on a lane so far as a write.
    pub(super) fn touch(&self, lane: Lane) -> Result<(), Error> {
        self.device().submit(lane, &[Use::of(self, true)], Job::Queued, |_, _| Ok(()))
    }

    /// New memory that the node from `initialise` fills, now or in each replay of the graph that is being recorded.
    ///
    /// # Safety
    /// As for [`Device::queue`]. The node must write the whole buffer, and use no other but the `source`.
    pub(super) unsafe fn made_by(
        device: &Device,
        bytes: usize,
        source: Option<&Buffer>,
        initialise: impl FnOnce(u64) -> Node,
    ) -> Result<Buffer, Error> {
        let (lane, is_recorded) =
            device.target(|target| Ok((target.lane(), matches!(target, Target::Recording(_)))))?;
        let buffer = Buffer::uninitialised(device, lane, bytes)?;
        if bytes > 0 {
            let created = Use { buffer: &buffer, access: Access::Create };
            if is_recorded {
                device.order().withhold(&created);
            }
            let uses = [created, source.map_or(created, |source| Use::of(source, false))];
            // SAFETY: the caller's promise.
            unsafe { device.queue(initialise(buffer.address()), &uses[..1 + usize::from(source.is_some())]) }?;
        }
        Ok(buffer)
    }

    /// New memory that holds zeros.
    #[doc(hidden)]
    pub fn zeroed(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        let is_now = device.target(|target| Ok(matches!(target, Target::Lane(_))))?;
        // SAFETY: the allocation is new, and the node fills just that.
        unsafe {
            match (bytes > 0 && is_now).then(|| device.queues().allocate_zeroed(bytes)).flatten() {
                Some(address) => Ok(Buffer::new(device, address?, bytes, Source::Device)),
                None => Buffer::made_by(device, bytes, None, |address| Node::Zero { address, bytes }),
            }
        }
    }

    /// New memory that the caller writes before anything reads it. A graph that is being recorded leaves it unfilled.
    ///
    /// # Safety
    /// No byte may be read before it is written, unless any bits would do.
    #[doc(hidden)]
    pub unsafe fn unfilled(device: &Device, bytes: usize) -> Result<Buffer, Error> {
        Buffer::uninitialised(device, device.target(|target| Ok(target.lane()))?, bytes)
    }

    pub(crate) fn holding(device: &Device, contents: &[u8]) -> Result<Buffer, Error> {
        device.target(|target| {
            let buffer = Buffer::uninitialised(device, target.lane(), contents.len())?;
            buffer.upload(target.lane(), contents)?;
            if let Target::Recording(recording) = target {
                recording.note_upload(&buffer);
            }
            Ok(buffer)
        })
    }

    /// Queues a copy of the whole allocation, no part of which may be lent for writing.
    pub(super) fn duplicate(&self) -> Result<Buffer, Error> {
        let (from, bytes) = (self.address(), self.bytes());
        // SAFETY: both allocations are of that size.
        unsafe { Buffer::made_by(self.device(), bytes, Some(self), |to| Node::Copy { to, from, bytes }) }
    }

    /// Another handle, which keeps the memory alive.
    pub(crate) fn share(&self) -> Buffer {
        Buffer(self.0.clone())
    }

    /// Whether there is another handle, such as a graph's.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// A number that no other live buffer has.
    pub(super) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The device that holds the memory.
    #[inline]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.0.address
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.bytes
    }

    pub(super) fn is_foreign(&self) -> bool {
        matches!(self.0.source, Source::Borrowed(_) | Source::Adopted(_))
    }

    #[inline]
    pub(super) fn tracked(&self) -> &Tracked {
        &self.0.tracked
    }

    /// Replaces all of the contents.
    pub(crate) fn write(&mut self, contents: &[u8]) -> Result<(), Error> {
        self.upload(self.device().lane_to("a graph cannot write an array from the host")?, contents)
    }

    fn upload(&self, lane: Lane, contents: &[u8]) -> Result<(), Error> {
        assert_eq!(contents.len(), self.bytes());
        if contents.is_empty() {
            return Ok(());
        }
        // SAFETY: the destination is the whole allocation, and `contents` is borrowed until the wait is over.
        self.transfer(lane, true, |queues, stream| unsafe {
            queues.upload(stream, self.address(), contents.as_ptr(), contents.len())
        })
    }

    /// Fills `into`, which is not empty, with one equal run from each of `offsets`.
    pub(crate) fn read(&self, offsets: &[usize], into: &mut [u8]) -> Result<(), Error> {
        let run = into.len() / offsets.len();
        assert!(
            run > 0 && run * offsets.len() == into.len() && offsets.iter().all(|offset| offset + run <= self.bytes())
        );
        self.transfer(self.device().lane_to(WAIT_IN_A_GRAPH)?, false, |queues, stream| {
            // SAFETY: the runs lie in the allocation, and `into` is borrowed until the wait is over.
            into.chunks_exact_mut(run).zip(offsets).try_for_each(|(into, &offset)| unsafe {
                queues.download(stream, into.as_mut_ptr(), self.address() + offset as u64, run)
            })
        })?;
        self.device().take_error()
    }

    /// Queues copies and waits for them, even after a failure to queue, as earlier ones may still use the host's memory.
    fn transfer(
        &self,
        lane: Lane,
        writes: bool,
        copy: impl FnOnce(&dyn Queues, RawStream) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.device().submit(lane, &[Use::of(self, writes)], Job::Blocking, |queues, stream| {
            let queued = copy(queues, stream);
            // SAFETY: the stream is live.
            unsafe { queues.wait_for_stream(stream) }.and(queued)
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.device.report_later(self.release());
        }
    }
}

impl Memory {
    /// This works on a dead device too, because a simulator can still give the memory back.
    fn release(&self) -> Result<(), Error> {
        let (order, queues) = (self.device.order(), self.device.queues());
        let hand_over = |lane| order.hand_over(queues, lane, &self.tracked);
        // SAFETY: this is the allocation that the buffer was made with, and every use of it is done or comes before.
        unsafe {
            match &self.source {
                Source::Device => {
                    let (stream, ordered) = hand_over(None);
                    ordered.and(queues.free(stream, self.address, self.bytes))
                }
                Source::Pinned => {
                    let waited = order.wait_for_users(queues, &self.tracked, true);
                    waited.and(queues.free_pinned(self.address, self.bytes))
                }
                Source::Borrowed(stream) => hand_over(Some(stream.lane())).1,
                Source::Adopted(_) => order.wait_for_users(queues, &self.tracked, true),
            }
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:#x} on {:?}", self.bytes(), self.address(), self.device())
    }
}
