//! Arrays in device memory, and views that borrow them.

mod cell;
mod copy_tile;
mod display;
pub mod dlpack;
mod download;
mod layout;
mod methods;
mod ranks;
mod refused;
#[doc(hidden)]
mod untyped;

use std::marker::PhantomData;

pub use cell::ArrayCell;
pub use copy_tile::{copy_tile, memory_order};
pub use layout::LayoutError;
pub(crate) use layout::range_within;
#[doc(hidden)]
pub use layout::{reshaped, row_major, walk};
pub use ranks::{OneAbove, Ranges, Rank};
pub use refused::Refused;
use tile_ir::TensorArgument;
#[doc(hidden)]
pub use untyped::AnyView;

use self::layout::Layout;
use crate::device::Buffer;
use crate::{Device, Element, Error};

/// Owns device memory that holds elements of type `E` along `R` axes, in row-major order.
///
/// Make one with [`Device::upload`] or [`Device::zeros`]. It may be dropped while launches that use it are queued.
pub struct Array<E, const R: usize> {
    buffer: Buffer,
    layout: Layout<R>,
    element: PhantomData<E>,
}

/// Borrows some elements of an [`Array`] for reading, with any strides. Making one copies nothing.
#[derive(Clone, Copy)]
pub struct ArrayView<'a, E, const R: usize> {
    buffer: &'a Buffer,
    layout: Layout<R>,
    element: PhantomData<E>,
}

/// Borrows some elements of an [`Array`] for writing. No two of its indices name the same element.
pub struct ArrayViewMut<'a, E, const R: usize> {
    buffer: &'a Buffer,
    layout: Layout<R>,
    element: PhantomData<E>,
}

impl Device {
    /// Whether its addresses are the host's own pointers.
    pub(crate) fn is_host(&self) -> bool {
        self.name() == "cpu"
    }

    /// Copies `values`, in row-major order, to a new array of this shape.
    pub fn upload<E: Element, const R: usize>(&self, shape: [usize; R], values: &[E]) -> Result<Array<E, R>, Error> {
        let layout = Layout::holding(shape, values.len())?;
        Ok(Array { buffer: Buffer::holding(self, E::as_bytes(values))?, layout, element: PhantomData })
    }

    /// Makes an array of this shape that holds zeros, or `false`.
    pub fn zeros<E: Element, const R: usize>(&self, shape: [usize; R]) -> Result<Array<E, R>, Error> {
        Array::over(shape, |len| Buffer::zeroed(self, len * size_of::<E>()))
    }
}

impl<E: Element, const R: usize> Array<E, R> {
    /// A row-major array in the buffer that `make` returns for so many elements.
    pub(crate) fn over(shape: [usize; R], make: impl FnOnce(usize) -> Result<Buffer, Error>) -> Result<Self, Error> {
        let layout = Layout::contiguous(shape)?;
        Ok(Array { buffer: make(layout.len())?, layout, element: PhantomData })
    }

    /// Borrows the whole array for reading.
    pub fn view(&self) -> ArrayView<'_, E, R> {
        ArrayView::new(&self.buffer, self.layout)
    }

    /// Borrows the whole array for writing.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, E, R> {
        ArrayViewMut::new(&self.buffer, self.layout)
    }

    /// Borrows a range of each axis for writing; short for `view_mut().slice(ranges)`.
    #[track_caller]
    pub fn slice_mut(&mut self, ranges: impl Ranges<R>) -> ArrayViewMut<'_, E, R> {
        self.view_mut().slice(ranges)
    }

    /// The view whose index `i` names element `offset + i[0] * strides[0] + ..` of this array, in row-major order.
    pub fn strided<const S: usize>(
        &self,
        offset: usize,
        shape: [usize; S],
        strides: [i64; S],
    ) -> Result<ArrayView<'_, E, S>, Error> {
        Ok(ArrayView::new(&self.buffer, Layout::strided(offset, shape, strides, self.len())?))
    }

    /// As [`strided`](Self::strided), for writing. Each stride must step past all that the smaller ones reach.
    pub fn strided_mut<const S: usize>(
        &mut self,
        offset: usize,
        shape: [usize; S],
        strides: [i64; S],
    ) -> Result<ArrayViewMut<'_, E, S>, Error> {
        Ok(ArrayViewMut::new(&self.buffer, Layout::strided(offset, shape, strides, self.len())?.exclusive()?))
    }

    /// Gives the same elements a new shape.
    pub fn into_shape<const S: usize>(self, shape: [usize; S]) -> Result<Array<E, S>, Refused<Self>> {
        match self.layout.reshape(shape) {
            Ok(layout) => Ok(Array { layout, buffer: self.buffer, element: PhantomData }),
            Err(error) => Err(Refused::new(error, self)),
        }
    }

    /// Replaces every element, in row-major order, after the work that is already queued.
    pub fn copy_from_slice(&mut self, values: &[E]) -> Result<(), Error> {
        Layout::holding(self.shape(), values.len())?;
        self.buffer.write(E::as_bytes(values))
    }
}

impl<'a, E: Element, const R: usize> ArrayViewMut<'a, E, R> {
    /// Gives up the right to write.
    pub fn into_view(self) -> ArrayView<'a, E, R> {
        ArrayView::new(self.buffer, self.layout)
    }

    /// Borrows the same elements for reading.
    pub fn view(&self) -> ArrayView<'_, E, R> {
        ArrayView::new(self.buffer, self.layout)
    }

    /// Lends the same elements for writing, so that this view can be used again afterwards.
    pub fn view_mut(&mut self) -> ArrayViewMut<'_, E, R> {
        ArrayViewMut::new(self.buffer, self.layout)
    }
}

macro_rules! views {
    ($($view:ident)*) => {$(
        impl<'a, E: Element, const R: usize> $view<'a, E, R> {
            fn new(buffer: &'a Buffer, layout: Layout<R>) -> Self {
                $view { buffer, layout, element: PhantomData }
            }

            /// The memory that this view borrows.
            pub fn buffer(&self) -> &'a Buffer {
                self.buffer
            }

            /// The device address of the element whose indices are all 0, for [`Device::enqueue`].
            pub fn address(&self) -> u64 {
                self.argument().address
            }

            /// This view as a kernel sees it, for [`Device::launch`].
            #[doc(hidden)]
            #[inline]
            pub fn argument(&self) -> TensorArgument {
                self.layout.argument(self.buffer.address(), size_of::<E>())
            }
        }
    )*};
}

views!(ArrayView ArrayViewMut);

impl<'a, E: Element, const R: usize> From<&'a Array<E, R>> for ArrayView<'a, E, R> {
    fn from(array: &'a Array<E, R>) -> Self {
        array.view()
    }
}

impl<'a, E: Element, const R: usize> From<&'a mut Array<E, R>> for ArrayViewMut<'a, E, R> {
    fn from(array: &'a mut Array<E, R>) -> Self {
        array.view_mut()
    }
}
