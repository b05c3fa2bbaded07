//! The methods that arrays and their views share.

use std::fmt;

use super::{Array, ArrayCell, ArrayView, ArrayViewMut, OneAbove, Ranges, Rank, display, download};
use crate::{Device, Element, Error};

/// An array lends itself as `&self` and gives shared views. A view passes `self` on, and gives its own kind.
macro_rules! methods {
    ($name:ident $(<$borrow:lifetime>)?, $self:ident: $receiver:ty => $view:ident<$life:lifetime> of $buffer:expr) => {
        impl<$($borrow,)? E: Element, const R: usize> $name<$($borrow,)? E, R> {
            /// The device that holds the elements.
            pub fn device(&self) -> &Device {
                self.buffer.device()
            }

            /// The extent of each axis, outermost first.
            pub fn shape(&self) -> [usize; R] {
                self.layout.shape
            }

            /// The step along each axis, in elements.
            pub fn strides(&self) -> [i64; R] {
                self.layout.strides
            }

            /// The number of elements.
            pub fn len(&self) -> usize {
                self.layout.len()
            }

            /// Whether some extent is 0.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Whether the elements follow each other in memory, in row-major order.
            pub fn is_contiguous(&self) -> bool {
                self.layout.is_contiguous()
            }

            /// Waits for the device, then copies the elements to the host in row-major order.
            ///
            /// Like [`Device::synchronize`], this returns the error of any launch that failed a check.
            pub fn to_vec(&$self) -> Result<Vec<E>, Error> {
                download::to_vec($buffer, $self.layout)
            }

            /// The transpose: the axes in reverse order.
            pub fn t($self: $receiver) -> $view<$life, E, R> {
                $view::new($buffer, $self.layout.transpose())
            }

            /// The view whose axis `i` is axis `axes[i]` of this one.
            ///
            /// # Panics
            /// Unless `axes` names each axis once.
            #[track_caller]
            pub fn permute($self: $receiver, axes: [usize; R]) -> $view<$life, E, R> {
                $view::new($buffer, $self.layout.permute(axes))
            }

            /// A range of each axis: `slice(1..3)` at rank 1, `slice((1..3, ..))` at rank 2.
            ///
            /// # Panics
            /// If a range runs backwards or past its axis.
            #[track_caller]
            pub fn slice($self: $receiver, ranges: impl Ranges<R>) -> $view<$life, E, R> {
                $view::new($buffer, $self.layout.slice(ranges.bounds()))
            }

            /// Indices 0, `step`, `2 * step` and so on of `axis`.
            ///
            /// # Panics
            /// If there is no such axis, or `step` is 0.
            #[track_caller]
            pub fn step($self: $receiver, axis: usize, step: usize) -> $view<$life, E, R> {
                $view::new($buffer, $self.layout.step(axis, step))
            }

            /// The view in which `axis` runs backwards.
            ///
            /// # Panics
            /// If there is no such axis.
            #[track_caller]
            pub fn reverse($self: $receiver, axis: usize) -> $view<$life, E, R> {
                $view::new($buffer, $self.layout.reverse(axis))
            }

            /// Fixes the first axis at `index`, and drops it.
            ///
            /// # Panics
            /// If `index` is outside the axis.
            #[track_caller]
            pub fn at<const S: usize>($self: $receiver, index: usize) -> $view<$life, E, S>
            where
                Rank<R>: OneAbove<S>,
            {
                $self.index_axis(0, index)
            }

            /// Fixes `axis` at `index`, and drops it.
            ///
            /// # Panics
            /// If there is no such axis, or `index` is outside it.
            #[track_caller]
            pub fn index_axis<const S: usize>($self: $receiver, axis: usize, index: usize) -> $view<$life, E, S>
            where
                Rank<R>: OneAbove<S>,
            {
                $view::new($buffer, $self.layout.index(axis, index))
            }

            /// The indices of `axis` below `index`, and the rest. Both parts of a mutable view can be used at once.
            ///
            /// # Panics
            /// If there is no such axis, or `index` is past its extent.
            #[track_caller]
            pub fn split_at($self: $receiver, axis: usize, index: usize) -> ($view<$life, E, R>, $view<$life, E, R>) {
                let (first, second) = $self.layout.split_at(axis, index);
                ($view::new($buffer, first), $view::new($buffer, second))
            }

            /// Splits `axis` into parts of `size` indices, of which the last may be shorter.
            ///
            /// # Panics
            /// If there is no such axis, or `size` is 0.
            #[track_caller]
            pub fn chunks(
                $self: $receiver,
                axis: usize,
                size: usize,
            ) -> impl ExactSizeIterator<Item = $view<$life, E, R>> + DoubleEndedIterator {
                $self.layout.chunks(axis, size).map(move |layout| $view::new($buffer, layout))
            }

            /// The same elements in the same row-major order, in a new shape. It is an error if that needs a copy.
            pub fn reshape<const S: usize>($self: $receiver, shape: [usize; S]) -> Result<$view<$life, E, S>, Error> {
                Ok($view::new($buffer, $self.layout.reshape(shape)?))
            }
        }

        /// Waits for the device, and prints the values as nested lists. It takes a width and a precision. Past 500
        /// elements only the ends of long axes are read and shown, unless the format is `{:#}`. An error that
        /// [`to_vec`](Self::to_vec) would return is printed in their place.
        impl<$($borrow,)? E: Element, const R: usize> fmt::Display for $name<$($borrow,)? E, R> {
            fn fmt(&$self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                display::values(ArrayView::<E, R>::new($buffer, $self.layout), f)
            }
        }

        /// Prints the element, shape, strides and device. It never waits, so logging changes nothing.
        impl<$($borrow,)? E: Element, const R: usize> fmt::Debug for $name<$($borrow,)? E, R> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let (name, shape, strides) = (stringify!($name), self.shape(), self.strides());
                write!(f, "{name}<{}>{shape:?} with strides {strides:?} on {:?}", E::ELEMENT, self.device())
            }
        }
    };
}

methods!(Array, self: &Self => ArrayView<'_> of &self.buffer);
methods!(ArrayView<'a>, self: Self => ArrayView<'a> of self.buffer);
methods!(ArrayViewMut<'a>, self: Self => ArrayViewMut<'a> of self.buffer);
methods!(ArrayCell<'a>, self: Self => ArrayCell<'a> of self.buffer);

/// A cell has none, as a view of it could be read by another thread while the cell is written.
macro_rules! broadcasts {
    ($($name:ident $(<$borrow:lifetime>)?, $self:ident: $receiver:ty => $life:lifetime of $buffer:expr;)*) => {$(
        impl<$($borrow,)? E: Element, const R: usize> $name<$($borrow,)? E, R> {
            /// Repeats axes of extent 1, and adds axes in front, to reach `shape`. The result is read-only.
            pub fn broadcast<const S: usize>(
                $self: $receiver,
                shape: [usize; S],
            ) -> Result<ArrayView<$life, E, S>, Error> {
                Ok(ArrayView::new($buffer, $self.layout.broadcast(shape)?))
            }
        }
    )*};
}

broadcasts! {
    Array, self: &Self => '_ of &self.buffer;
    ArrayView<'a>, self: Self => 'a of self.buffer;
    ArrayViewMut<'a>, self: Self => 'a of self.buffer;
}
