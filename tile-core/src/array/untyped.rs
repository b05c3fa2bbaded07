//! Views whose element and rank are known only at run time, for the kernels that expressions become.

use std::array;

use tile_ir::{MAX_RANK, TensorArgument};

use super::layout::Layout;
use super::{Array, ArrayView, ArrayViewMut};
use crate::device::Buffer;
use crate::{Element, Error};

/// A view that lies within its buffer. Its axes past the rank have extent 1.
#[derive(Clone, Copy)]
pub struct AnyView<'a> {
    buffer: &'a Buffer,
    element: tile_ir::Element,
    rank: usize,
    layout: Layout<MAX_RANK>,
}

fn padded<T: Copy>(values: &[T], rest: T) -> [T; MAX_RANK] {
    array::from_fn(|axis| values.get(axis).copied().unwrap_or(rest))
}

impl<'a> AnyView<'a> {
    /// Refuses a view that leaves the buffer. The offset and the strides count elements.
    pub fn new(
        buffer: &'a Buffer,
        element: tile_ir::Element,
        offset: i64,
        shape: &[usize],
        strides: &[i64],
    ) -> Result<Self, Error> {
        let len = buffer.bytes() / element.bytes();
        let layout = Layout::strided(offset as usize, padded(shape, 1), padded(strides, 0), len)?;
        Ok(AnyView { buffer, element, rank: shape.len(), layout })
    }

    pub(super) fn of<const R: usize>(buffer: &'a Buffer, element: tile_ir::Element, layout: Layout<R>) -> Self {
        let Layout { offset, shape, strides } = layout;
        let layout = Layout { offset, shape: padded(&shape, 1), strides: padded(&strides, 0) };
        AnyView { buffer, element, rank: R, layout }
    }

    pub fn buffer(&self) -> &'a Buffer {
        self.buffer
    }

    pub fn element(&self) -> tile_ir::Element {
        self.element
    }

    pub fn offset(&self) -> i64 {
        self.layout.offset
    }

    pub fn shape(&self) -> &[usize] {
        &self.layout.shape[..self.rank]
    }

    pub fn strides(&self) -> &[i64] {
        &self.layout.strides[..self.rank]
    }

    pub(crate) fn argument(&self) -> TensorArgument {
        self.layout.argument(self.buffer.address(), self.element.bytes())
    }

    /// # Panics
    /// If it has another element or rank.
    pub fn typed<E: Element, const R: usize>(self) -> ArrayView<'a, E, R> {
        assert_eq!((self.element, self.rank), (E::ELEMENT, R));
        let Layout { offset, shape, strides } = self.layout;
        let (shape, strides) = (array::from_fn(|axis| shape[axis]), array::from_fn(|axis| strides[axis]));
        ArrayView::new(self.buffer, Layout { offset, shape, strides })
    }

    /// # Safety
    /// The view must not overlap itself, and nothing else may use its elements while the result lasts.
    pub unsafe fn typed_mut<E: Element, const R: usize>(self) -> ArrayViewMut<'a, E, R> {
        ArrayViewMut::new(self.buffer, self.typed::<E, R>().layout)
    }
}

impl<'a, E: Element, const R: usize> From<ArrayView<'a, E, R>> for AnyView<'a> {
    fn from(view: ArrayView<'a, E, R>) -> Self {
        AnyView::of(view.buffer, E::ELEMENT, view.layout)
    }
}

impl<E: Element, const R: usize> Array<E, R> {
    /// The row-major array that fills a buffer.
    ///
    /// # Panics
    /// If the buffer has another size.
    #[doc(hidden)]
    pub fn filling(buffer: Buffer, shape: [usize; R]) -> Result<Self, Error> {
        Array::over(shape, |len| {
            assert_eq!(buffer.bytes(), len * size_of::<E>());
            Ok(buffer)
        })
    }
}
