//! Exchanges arrays with other libraries through DLPack, with no copy.

pub mod abi;

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use self::abi::{DLDataType, DLDevice, DLManagedTensorVersioned, DLTensor, Managed};
use super::layout::Layout;
use super::{Array, ArrayView, ArrayViewMut, Refused};
use crate::device::{Buffer, Use};
use crate::{Device, Element, Error, Event, Stream};

/// Owns a managed tensor, and calls its deleter when dropped. `M` is [`abi::DLManagedTensor`] for libraries from
/// before DLPack 1.0.
#[derive(Debug)]
pub struct Dlpack<M: Managed = DLManagedTensorVersioned> {
    managed: NonNull<M>,
    /// The end of the work on an array of ours, which safe code may import on any stream.
    ready: Option<Event>,
}

// SAFETY: nothing is changed through it, and DLPack lets any thread call a deleter.
unsafe impl<M: Managed> Send for Dlpack<M> {}
// SAFETY: likewise.
unsafe impl<M: Managed> Sync for Dlpack<M> {}

impl<M: Managed> Dlpack<M> {
    /// Takes over another library's tensor.
    ///
    /// # Safety
    /// It must be valid as DLPack defines that, and nothing else may call its deleter. Until then, any other use of its
    /// memory must be ordered with this library's if either writes.
    pub unsafe fn from_raw(tensor: NonNull<M>) -> Self {
        Dlpack { managed: tensor, ready: None }
    }

    /// Hands the tensor to a library that will call its deleter.
    pub fn into_raw(mut self) -> NonNull<M> {
        self.ready = None;
        ManuallyDrop::new(self).managed
    }

    /// The description and the flags.
    fn tensor(&self) -> Result<(DLTensor, u64), Error> {
        // SAFETY: it is live until this is dropped.
        unsafe { M::tensor(self.managed.as_ptr()) }.map_err(|abi::DLPackVersion { major, minor }| {
            Error::Dlpack(format!("it is of version {major}.{minor}; ask its library for version 1"))
        })
    }
}

impl<M: Managed> Drop for Dlpack<M> {
    fn drop(&mut self) {
        // SAFETY: this owns the tensor, and makes no later use of it.
        unsafe { M::deleter(self.managed.as_ptr()).into_iter().for_each(|delete| delete(self.managed.as_ptr())) }
    }
}

impl DLDevice {
    /// How DLPack names a device, as for Python's `__dlpack_device__`.
    pub fn of(device: &Device) -> DLDevice {
        let (device_type, device_id) = match device.name().strip_prefix("cuda:").map(str::parse) {
            Some(Ok(ordinal)) => (abi::DEVICE_CUDA, ordinal),
            _ if device.is_host() => (abi::DEVICE_CPU, 0),
            _ => (abi::DEVICE_EXTENSION, 0),
        };
        DLDevice { device_type, device_id }
    }

    fn reaches(self, memory: DLDevice) -> bool {
        match (self.device_type, memory.device_type) {
            (abi::DEVICE_CPU, abi::DEVICE_CPU | abi::DEVICE_CUDA_HOST) => true,
            (abi::DEVICE_CUDA, abi::DEVICE_CUDA_MANAGED) => true,
            _ => self == memory,
        }
    }
}

/// What an exported tensor points into. The tensor comes first, so its address is that of the whole.
#[repr(C)]
struct Exported<M, const R: usize> {
    managed: M,
    shape: [i64; R],
    strides: [i64; R],
    buffer: Buffer,
    consumer: Stream,
}

/// # Safety
/// `managed` must have come from `into_dlpack` with this rank, and have no later use.
unsafe extern "C" fn delete<M, const R: usize>(managed: *mut M) {
    // SAFETY: the caller's promise.
    let exported = unsafe { Box::from_raw(managed.cast::<Exported<M, R>>()) };
    // The consumer may still have work queued, which the free must follow. If that cannot be arranged, as on a dead
    // device, a leak is the safe way out.
    if exported.consumer.take_back(&exported.buffer).is_err() {
        std::mem::forget(exported);
    }
}

impl<E: Element, const R: usize> Array<E, R> {
    /// Makes `consumer` wait for the work on the array, and gives the end of that.
    fn ready_for(&self, consumer: &Stream) -> Result<Event, Error> {
        if self.buffer.is_shared() {
            return Err(Error::Graph {
                problem: "a graph still uses this array, so it cannot be given to another library",
                remedy: "drop the graph first, or give away a copy from `to_device`",
            });
        }
        consumer.acquire(&[Use::of(&self.buffer, true)])?;
        consumer.event()
    }

    /// Gives the array to a library that will use it on `consumer`, which now waits for the work on the array.
    /// The memory is freed once the tensor's deleter has been called, and what is on that stream by then is done.
    ///
    /// An array that a graph still uses is handed back, as nothing would order its replays with the consumer's work.
    pub fn into_dlpack<M: Managed>(self, consumer: &Stream) -> Result<Dlpack<M>, Refused<Self>> {
        let ready = match self.ready_for(consumer) {
            Ok(ready) => Some(ready),
            Err(error) => return Err(Refused::new(error, self)),
        };
        let address = if self.is_empty() { 0 } else { self.view().argument().address };
        let exported = Box::into_raw(Box::<Exported<M, R>>::new_uninit()).cast::<Exported<M, R>>();
        // SAFETY: the allocation is new, and of this type.
        unsafe {
            let tensor = DLTensor {
                data: ptr::with_exposed_provenance_mut(address as usize),
                device: DLDevice::of(self.device()),
                ndim: R as i32,
                dtype: DLDataType::of(E::ELEMENT),
                shape: (&raw mut (*exported).shape).cast(),
                strides: (&raw mut (*exported).strides).cast(),
                byte_offset: 0,
            };
            exported.write(Exported {
                managed: M::new(tensor, Some(delete::<M, R>)),
                shape: self.shape().map(|extent| extent as i64),
                strides: self.strides(),
                buffer: self.buffer,
                consumer: consumer.clone(),
            });
            Ok(Dlpack { managed: NonNull::new_unchecked(exported.cast()), ready })
        }
    }
}

/// Another library's tensor, with any strides. Dropping it waits for the work that uses it, and calls its deleter.
#[derive(Debug)]
pub struct Imported<E, const R: usize> {
    buffer: Buffer,
    layout: Layout<R>,
    is_read_only: bool,
    element: PhantomData<E>,
}

impl<E: Element, const R: usize> Imported<E, R> {
    /// Takes a tensor that is ready for work on `stream`, which is what Python's `__dlpack__(stream=..)` arranges.
    /// One of another element, rank or device is an error.
    pub fn new<M: Managed>(tensor: Dlpack<M>, stream: &Stream) -> Result<Self, Error> {
        let (DLTensor { data, device, ndim, dtype, shape, strides, byte_offset }, flags) = tensor.tensor()?;
        let held = tile_ir::Element::ALL.into_iter().filter(|&it| it != tile_ir::Element::Tf32);
        let problem = match held.clone().find(|&element| DLDataType::of(element) == dtype) {
            _ if !DLDevice::of(stream.device()).reaches(device) => {
                Some(format!("it is on {device:?}, which {:?} cannot reach; move it there first", stream.device()))
            }
            _ if device.device_type == abi::DEVICE_EXTENSION
                && tensor.ready.as_ref().is_some_and(|ready| ready.device() != stream.device()) =>
            {
                Some("it is on another simulator; copy it with `to_device` first".into())
            }
            None => Some(format!("no array holds its {dtype:?}; convert it first")),
            Some(held) if held != E::ELEMENT => Some(format!("it holds {held}, but {} was asked for", E::ELEMENT)),
            _ if ndim != R as i32 => Some(format!("it has rank {ndim}, but rank {R} was asked for")),
            _ => None,
        };
        problem.map_or(Ok(()), |problem| Err(Error::Dlpack(problem)))?;
        tensor.ready.iter().try_for_each(|ready| stream.wait_for(ready))?;

        // SAFETY: a valid tensor has `ndim` extents, and as many strides unless that pointer is null.
        let read = |list: *mut i64| -> [i64; R] { std::array::from_fn(|axis| unsafe { list.add(axis).read() }) };
        let rows = Layout::contiguous(read(shape).map(|extent| extent.try_into().unwrap_or(usize::MAX)))?;
        let (layout, len) = Layout::spanning(rows.shape, if strides.is_null() { rows.strides } else { read(strides) })?;
        let first = (data.expose_provenance() as u64).wrapping_add(byte_offset);
        let lowest = first.wrapping_sub(layout.offset as u64 * size_of::<E>() as u64);
        // SAFETY: this is the memory from the tensor's lowest element to its highest, which lasts as long as `tensor`.
        let buffer = unsafe { stream.adopt_buffer::<E>(lowest, len, tensor) }?;
        Ok(Imported { buffer, layout, is_read_only: flags & abi::FLAG_READ_ONLY != 0, element: PhantomData })
    }

    /// Borrows it for reading.
    pub fn view(&self) -> ArrayView<'_, E, R> {
        ArrayView::new(&self.buffer, self.layout)
    }

    /// Borrows it for writing. That is an error if it is marked as read-only, or may overlap itself.
    pub fn view_mut(&mut self) -> Result<ArrayViewMut<'_, E, R>, Error> {
        if self.is_read_only {
            return Err(Error::Dlpack("it is marked as read-only; write to a new array".into()));
        }
        Ok(ArrayViewMut::new(&self.buffer, self.layout.exclusive()?))
    }
}
