//! Maps between the indices of two arrays. Transposes, slices, steps, diagonals and broadcasts are all such maps.

use std::array;

use smallvec::SmallVec;
use tile_ir::MAX_RANK;

/// The number `offset + strides[0] * i[0] + ..`, for an index `i`. An axis of extent 1 has the stride 0, so that equal
/// functions are equal values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub offset: i64,
    pub strides: [i64; MAX_RANK],
}

/// For each axis of a source, the index that is read there.
pub type Affine = SmallVec<[Linear; 2]>;

impl Linear {
    /// These strides over an array of this shape.
    pub fn new(offset: i64, strides: &[i64], shape: &[usize]) -> Linear {
        let stride = |axis| if shape.get(axis).is_some_and(|&extent| extent > 1) { strides[axis] } else { 0 };
        Linear { offset, strides: array::from_fn(stride) }
    }

    /// The index along one axis of an array of this shape.
    pub fn along(axis: usize, shape: &[usize]) -> Linear {
        Linear { offset: 0, strides: array::from_fn(|other| (other == axis && shape[axis] > 1).into()) }
    }

    /// The map that reads each element of an array of this shape where it lies.
    pub fn identity(shape: &[usize]) -> Affine {
        (0..shape.len()).map(|axis| Linear::along(axis, shape)).collect()
    }

    /// NumPy's broadcast: the last axes line up, and an extent of 1 repeats.
    pub fn broadcast(from: &[usize], to: &[usize]) -> Affine {
        let row = |(axis, &extent)| match extent {
            1 => Linear::default(),
            _ => Linear::along(axis + to.len() - from.len(), to),
        };
        from.iter().enumerate().map(row).collect()
    }

    /// `self + factor * other`.
    pub fn plus(self, factor: i64, other: &Linear) -> Linear {
        let strides = array::from_fn(|axis| self.strides[axis] + factor * other.strides[axis]);
        Linear { offset: self.offset + factor * other.offset, strides }
    }

    /// The same number as a function of the index that `map` takes.
    pub fn after(&self, map: &[Linear]) -> Linear {
        let start = Linear { offset: self.offset, ..Linear::default() };
        self.strides.iter().zip(map).fold(start, |sum, (&stride, index)| sum.plus(stride, index))
    }

    /// The axes that it depends on.
    pub fn axes(&self) -> impl Iterator<Item = usize> {
        (0..MAX_RANK).filter(|&axis| self.strides[axis] != 0)
    }
}
