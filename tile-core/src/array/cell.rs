//! Views that expressions may both read and write.

use std::marker::PhantomData;

use super::layout::Layout;
use super::{AnyView, Array, ArrayViewMut};
use crate::Element;
use crate::device::Buffer;

/// Borrows some elements of an [`Array`] exclusively, and lets expressions both read and assign them.
///
/// As with a `&Cell`, it is `Copy` and stays on its thread. Evaluation works out where reads and writes meet, so
/// kernels, which cannot, take no cells.
#[derive(Clone, Copy)]
pub struct ArrayCell<'a, E, const R: usize> {
    pub(super) buffer: &'a Buffer,
    pub(super) layout: Layout<R>,
    element: PhantomData<*const E>,
}

impl<'a, E: Element, const R: usize> ArrayCell<'a, E, R> {
    pub(super) fn new(buffer: &'a Buffer, layout: Layout<R>) -> Self {
        ArrayCell { buffer, layout, element: PhantomData }
    }

    #[doc(hidden)]
    pub fn untyped(self) -> AnyView<'a> {
        AnyView::of(self.buffer, E::ELEMENT, self.layout)
    }
}

impl<E: Element, const R: usize> Array<E, R> {
    /// Borrows the whole array for expressions that read it and assign to it.
    pub fn cell(&mut self) -> ArrayCell<'_, E, R> {
        self.view_mut().cell()
    }
}

impl<'a, E: Element, const R: usize> ArrayViewMut<'a, E, R> {
    /// The same elements, for expressions that read them and assign to them.
    pub fn cell(self) -> ArrayCell<'a, E, R> {
        ArrayCell::new(self.buffer, self.layout)
    }
}

impl<'a, E: Element, const R: usize> From<ArrayViewMut<'a, E, R>> for ArrayCell<'a, E, R> {
    fn from(view: ArrayViewMut<'a, E, R>) -> Self {
        view.cell()
    }
}

impl<'a, E: Element, const R: usize> From<&'a mut ArrayViewMut<'_, E, R>> for ArrayCell<'a, E, R> {
    fn from(view: &'a mut ArrayViewMut<'_, E, R>) -> Self {
        view.view_mut().cell()
    }
}

impl<'a, E: Element, const R: usize> From<&'a mut Array<E, R>> for ArrayCell<'a, E, R> {
    fn from(array: &'a mut Array<E, R>) -> Self {
        array.cell()
    }
}
