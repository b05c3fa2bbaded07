//! Where a view's elements lie in its buffer.
//!
//! Every index of a layout lands inside the buffer that it was made for, and each operation keeps that so. This is
//! also why their arithmetic cannot overflow.

use std::array;
use std::ops::{Bound, Range};

use tile_ir::{MAX_RANK, TensorArgument};

/// The largest extent of one axis.
const MAX_EXTENT: usize = i32::MAX as usize;

/// The most elements in an array or a view, so that a size in bytes fits `i64` for any element.
const MAX_ELEMENTS: u64 = 1 << 59;

/// Why a shape, or a view of an array, is not possible.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutError {
    /// An extent is 2^31 or more.
    #[error("an extent is at most {MAX_EXTENT}, but the shape is {0:?}; split the long axis in two")]
    ExtentTooLarge(Vec<usize>),

    /// The extents' product does not fit.
    #[error("the shape {0:?} is too large: its non-zero extents may multiply to at most 2^59")]
    TooLarge(Vec<usize>),

    /// The shape and the data disagree.
    #[error("the shape {shape:?} holds {} elements, but {given} were given", shape.iter().product::<usize>())]
    Count {
        /// The shape.
        shape: Vec<usize>,
        /// The number of elements offered for it.
        given: usize,
    },

    /// No strides give the view its new shape.
    #[error(
        "a view of shape {shape:?} and strides {strides:?} cannot become {to:?} without a copy; \
         reshape before transposing or slicing, or copy it into a new array"
    )]
    Reshape {
        /// The view's shape.
        shape: Vec<usize>,
        /// The view's strides.
        strides: Vec<i64>,
        /// The shape that was asked for.
        to: Vec<usize>,
    },

    /// The shapes do not line up.
    #[error("{shape:?} cannot be broadcast to {to:?}: counting from the last axis, each extent must be equal or 1")]
    Broadcast {
        /// The view's shape.
        shape: Vec<usize>,
        /// The shape that was asked for.
        to: Vec<usize>,
    },

    /// Explicit strides leave the array.
    #[error(
        "a view of shape {shape:?} and strides {strides:?} from element {offset} leaves its array of {len} elements"
    )]
    OutOfBounds {
        /// The view's first element.
        offset: usize,
        /// The view's shape.
        shape: Vec<usize>,
        /// The view's strides.
        strides: Vec<i64>,
        /// The array's size.
        len: usize,
    },

    /// Explicit strides could make two indices of a mutable view meet.
    #[error(
        "a mutable view of shape {shape:?} and strides {strides:?} may overlap itself; \
         each stride must step past everything that the smaller strides reach"
    )]
    Overlap {
        /// The view's shape.
        shape: Vec<usize>,
        /// The view's strides.
        strides: Vec<i64>,
    },
}

/// An offset, extents and strides, all counted in elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout<const R: usize> {
    pub offset: i64,
    pub shape: [usize; R],
    pub strides: [i64; R],
}

impl<const R: usize> Layout<R> {
    /// The row-major layout.
    pub fn contiguous(shape: [usize; R]) -> Result<Self, LayoutError> {
        const { assert!(R <= MAX_RANK, "an array has at most 6 axes") };
        let strides = row_major(&shape)?;
        Ok(Layout { offset: 0, shape, strides: array::from_fn(|axis| strides[axis]) })
    }

    /// The row-major layout of exactly `count` elements.
    pub fn holding(shape: [usize; R], count: usize) -> Result<Self, LayoutError> {
        let layout = Self::contiguous(shape)?;
        if layout.len() == count { Ok(layout) } else { Err(LayoutError::Count { shape: shape.to_vec(), given: count }) }
    }

    /// Explicit strides over a buffer of `len` elements.
    pub fn strided(offset: usize, shape: [usize; R], strides: [i64; R], len: usize) -> Result<Self, LayoutError> {
        let is_empty = Self::contiguous(shape)?.len() == 0;
        // A stride that is never taken is not checked, so it must not reach any arithmetic.
        let taken: [i64; R] = array::from_fn(|axis| if is_empty || shape[axis] == 1 { 0 } else { strides[axis] });
        let reaches = (0..R).map(|axis| (shape[axis] as i128 - 1) * i128::from(taken[axis]));
        let lowest = offset as i128 + reaches.clone().filter(|&reach| reach < 0).sum::<i128>();
        let highest = offset as i128 + reaches.filter(|&reach| reach > 0).sum::<i128>();
        if lowest < 0 || highest + i128::from(!is_empty) > len as i128 {
            return Err(LayoutError::OutOfBounds { offset, shape: shape.to_vec(), strides: strides.to_vec(), len });
        }
        Ok(Layout { offset: offset as i64, shape, strides: taken })
    }

    /// Explicit strides over just the elements from the lowest to the highest, and how many those are.
    pub fn spanning(shape: [usize; R], strides: [i64; R]) -> Result<(Self, usize), LayoutError> {
        if Self::contiguous(shape)?.len() == 0 {
            return Ok((Self::contiguous(shape)?, 0));
        }
        let reaches = (0..R).map(|axis| (shape[axis] as i128 - 1) * i128::from(strides[axis]));
        let len = 1 + reaches.clone().map(i128::abs).sum::<i128>();
        let offset = -reaches.filter(|&reach| reach < 0).sum::<i128>();
        let [offset, len] = [offset, len].map(|count| count.min(MAX_ELEMENTS.into()) as usize);
        Ok((Self::strided(offset, shape, strides, len)?, len))
    }

    /// Refuses a layout whose axes do not nest, which is the only way that two indices can meet.
    pub fn exclusive(self) -> Result<Self, LayoutError> {
        let mut reach = 0;
        for axis in self.axes_by_stride() {
            let stride = self.strides[axis].abs();
            if stride <= reach && self.len() > 0 {
                return Err(LayoutError::Overlap { shape: self.shape.to_vec(), strides: self.strides.to_vec() });
            }
            reach += stride * (self.shape[axis] as i64 - 1);
        }
        Ok(self)
    }

    /// The axes longer than 1, from the smallest stride to the largest.
    pub fn axes_by_stride(&self) -> impl Iterator<Item = usize> {
        let mut axes: [usize; R] = array::from_fn(|axis| axis);
        axes.sort_unstable_by_key(|&axis| self.strides[axis].abs());
        axes.into_iter().filter(|&axis| self.shape[axis] > 1)
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the elements follow each other in memory, in row-major order.
    pub fn is_contiguous(&self) -> bool {
        let inner = |axis: usize| self.shape[axis + 1..].iter().product::<usize>() as i64;
        self.len() == 0 || (0..R).all(|axis| self.shape[axis] == 1 || self.strides[axis] == inner(axis))
    }

    /// Visits the offset of each element, in row-major order.
    pub fn for_each_offset(&self, mut visit: impl FnMut(i64)) {
        walk(self.offset, &self.shape, &self.strides, &mut visit);
    }

    #[track_caller]
    pub fn permute(self, axes: [usize; R]) -> Self {
        assert!((0..R).all(|axis| axes.contains(&axis)), "{axes:?} must name each axis of {:?} once", self.shape);
        Layout { shape: axes.map(|axis| self.shape[axis]), strides: axes.map(|axis| self.strides[axis]), ..self }
    }

    pub fn transpose(self) -> Self {
        self.permute(array::from_fn(|axis| R - 1 - axis))
    }

    #[track_caller]
    pub fn slice(mut self, bounds: [(Bound<usize>, Bound<usize>); R]) -> Self {
        let shape = self.shape;
        for (axis, bounds) in bounds.into_iter().enumerate() {
            match range_within(&shape, axis, bounds) {
                Ok(range) => self = self.narrow(axis, range),
                Err(problem) => panic!("{problem}"),
            }
        }
        self
    }

    #[track_caller]
    pub fn step(mut self, axis: usize, step: usize) -> Self {
        assert!(step > 0, "a step must be 1 or more; `broadcast` repeats elements");
        self.shape[axis] = self.extent(axis).div_ceil(step);
        if self.shape[axis] > 1 {
            self.strides[axis] *= step as i64;
        }
        self
    }

    #[track_caller]
    pub fn reverse(mut self, axis: usize) -> Self {
        let extent = self.extent(axis);
        if extent > 1 {
            self.offset = self.narrow(axis, extent - 1..extent).offset;
            self.strides[axis] *= -1;
        }
        self
    }

    /// The indices of `axis` below `index`, and the rest.
    #[track_caller]
    pub fn split_at(self, axis: usize, index: usize) -> (Self, Self) {
        assert!(index <= self.extent(axis), "cannot split axis {axis} of {:?} at {index}", self.shape);
        (self.narrow(axis, 0..index), self.narrow(axis, index..self.shape[axis]))
    }

    #[track_caller]
    pub fn chunks(self, axis: usize, size: usize) -> impl ExactSizeIterator<Item = Self> + DoubleEndedIterator {
        assert!(size > 0, "a chunk must have 1 or more indices");
        let extent = self.extent(axis);
        (0..extent).step_by(size).map(move |start| self.narrow(axis, start..start + size.min(extent - start)))
    }

    /// Fixes `axis` at `index` and drops it. `S` is one less than `R`.
    #[track_caller]
    pub fn index<const S: usize>(self, axis: usize, index: usize) -> Layout<S> {
        assert!(index < self.extent(axis), "the index {index} is outside axis {axis} of {:?}", self.shape);
        let kept: [usize; S] = array::from_fn(|other| other + usize::from(other >= axis));
        Layout {
            offset: self.narrow(axis, index..index + 1).offset,
            shape: kept.map(|axis| self.shape[axis]),
            strides: kept.map(|axis| self.strides[axis]),
        }
    }

    pub fn broadcast<const S: usize>(self, shape: [usize; S]) -> Result<Layout<S>, LayoutError> {
        Layout::contiguous(shape)?;
        let refusal = || LayoutError::Broadcast { shape: self.shape.to_vec(), to: shape.to_vec() };
        let added = S.checked_sub(R).ok_or_else(refusal)?;
        let mut strides = [0; S];
        for axis in 0..R {
            if self.shape[axis] == shape[added + axis] {
                strides[added + axis] = self.strides[axis];
            } else if self.shape[axis] != 1 {
                return Err(refusal());
            }
        }
        Ok(Layout { offset: self.offset, shape, strides })
    }

    /// Splits any axis, and merges neighbours whose strides continue each other.
    pub fn reshape<const S: usize>(self, shape: [usize; S]) -> Result<Layout<S>, LayoutError> {
        let result = Layout { offset: self.offset, ..Layout::holding(shape, self.len())? };
        if self.is_contiguous() {
            return Ok(result);
        }
        let strides = reshaped(&self.shape, &self.strides, &shape).ok_or_else(|| LayoutError::Reshape {
            shape: self.shape.to_vec(),
            strides: self.strides.to_vec(),
            to: shape.to_vec(),
        })?;
        Ok(Layout { strides: array::from_fn(|axis| strides[axis]), ..result })
    }

    /// This layout as a kernel sees it, over a buffer at `address`.
    #[inline]
    pub fn argument(&self, address: u64, element_bytes: usize) -> TensorArgument {
        let address = address + self.offset as u64 * element_bytes as u64;
        let mut argument = TensorArgument { address, ..TensorArgument::default() };
        argument.extents[..R].copy_from_slice(&self.shape.map(|extent| extent as u32));
        argument.strides[..R].copy_from_slice(&self.strides);
        argument
    }

    #[track_caller]
    fn extent(&self, axis: usize) -> usize {
        assert!(axis < R, "there is no axis {axis} in {:?}", self.shape);
        self.shape[axis]
    }

    /// Keeps a range of `axis`, which must lie within it.
    pub fn narrow(mut self, axis: usize, range: Range<usize>) -> Self {
        self.shape[axis] = range.len();
        // An empty view has no first element, and moving to where it would be could leave the buffer.
        if self.len() > 0 {
            self.offset += range.start as i64 * self.strides[axis];
        }
        self
    }
}

/// The strides of a row-major array. Every shape passes through here, so this is where the limits are checked.
#[inline]
pub fn row_major(shape: &[usize]) -> Result<[i64; MAX_RANK], LayoutError> {
    if shape.iter().any(|&extent| extent > MAX_EXTENT) {
        return Err(LayoutError::ExtentTooLarge(shape.to_vec()));
    }
    let (mut strides, mut size) = ([0; MAX_RANK], 1u64);
    for axis in (0..shape.len()).rev() {
        strides[axis] = size as i64;
        size = size.saturating_mul(shape[axis].max(1) as u64);
    }
    if size > MAX_ELEMENTS { Err(LayoutError::TooLarge(shape.to_vec())) } else { Ok(strides) }
}

/// The strides that give a view's elements, of which there are some, another shape with the same row-major order.
pub fn reshaped(shape: &[usize], strides: &[i64], to: &[usize]) -> Option<[i64; MAX_RANK]> {
    let (mut old_axes, mut result) = ((0..shape.len()).rev().filter(|&axis| shape[axis] > 1), [0; MAX_RANK]);
    // The evenly spaced elements that the new axes have yet to share out, and their spacing.
    let (mut left, mut stride) = (1, 0);
    for axis in (0..to.len()).rev() {
        while left % to[axis] != 0 {
            match old_axes.next()? {
                old if left == 1 => (left, stride) = (shape[old], strides[old]),
                old if strides[old] == stride * left as i64 => left *= shape[old],
                _ => return None,
            }
        }
        result[axis] = stride;
        left /= to[axis];
        stride *= to[axis] as i64;
    }
    Some(result)
}

/// The indices of an axis that lie between two bounds, or why they are no range of it.
#[inline]
pub fn range_within(
    shape: &[usize],
    axis: usize,
    bounds: (Bound<usize>, Bound<usize>),
) -> Result<Range<usize>, String> {
    let start = match bounds.0 {
        Bound::Included(start) => start,
        Bound::Excluded(start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match bounds.1 {
        Bound::Included(end) => end.saturating_add(1),
        Bound::Excluded(end) => end,
        Bound::Unbounded => shape[axis],
    };
    match start <= end && end <= shape[axis] {
        true => Ok(start..end),
        false => Err(format!("{start}..{end} is not a range within axis {axis} of {shape:?}")),
    }
}

/// Visits the offset of each element of a view of any rank, in row-major order.
pub fn walk(offset: i64, shape: &[usize], strides: &[i64], visit: &mut impl FnMut(i64)) {
    match shape {
        [] => visit(offset),
        [extent] => (0..*extent as i64).for_each(|index| visit(offset + index * strides[0])),
        _ if shape.contains(&0) => {}
        [extent, inner @ ..] => {
            (0..*extent as i64).for_each(|index| walk(offset + index * strides[0], inner, &strides[1..], visit))
        }
    }
}
