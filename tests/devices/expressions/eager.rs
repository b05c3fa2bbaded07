//! Arrays of rank 3 in plain Rust, on which each operation runs at once. The random expressions must agree with them.

use std::array;

pub type Index = [usize; 3];

#[derive(Clone, Debug)]
pub struct Eager {
    pub shape: Index,
    /// In row-major order.
    pub values: Vec<i64>,
}

pub fn with(mut index: Index, axis: usize, position: usize) -> Index {
    index[axis] = position;
    index
}

pub fn count(shape: Index) -> usize {
    shape.iter().product()
}

impl Eager {
    pub fn new(shape: Index, element: impl Fn(Index) -> i64) -> Eager {
        let index = |flat| [flat / shape[2] / shape[1], flat / shape[2] % shape[1], flat % shape[2]];
        Eager { shape, values: (0..count(shape)).map(|flat| element(index(flat))).collect() }
    }

    /// An axis of extent 1 repeats.
    pub fn at(&self, index: Index) -> i64 {
        let [i, j, k] = array::from_fn(|axis| if self.shape[axis] == 1 { 0 } else { index[axis] });
        assert!(i < self.shape[0] && j < self.shape[1] && k < self.shape[2]);
        self.values[(i * self.shape[1] + j) * self.shape[2] + k]
    }

    pub fn map(&self, function: impl Fn(i64) -> i64) -> Eager {
        Eager { shape: self.shape, values: self.values.iter().copied().map(function).collect() }
    }

    pub fn zip(&self, other: &Eager, function: impl Fn(i64, i64) -> i64) -> Eager {
        let shape = array::from_fn(|axis| if self.shape[axis] == 1 { other.shape[axis] } else { self.shape[axis] });
        Eager::new(shape, |index| function(self.at(index), other.at(index)))
    }

    /// The array with so many positions along an axis, each from the one that `source` names, or else `fill`.
    pub fn pick(&self, axis: usize, extent: usize, fill: i64, source: impl Fn(usize) -> Option<usize>) -> Eager {
        let element = |index: Index| source(index[axis]).map_or(fill, |position| self.at(with(index, axis, position)));
        Eager::new(with(self.shape, axis, extent), element)
    }

    pub fn permute(&self, axes: Index) -> Eager {
        let source = |index: Index| array::from_fn(|axis| index[axes.iter().position(|&it| it == axis).unwrap()]);
        Eager::new(axes.map(|axis| self.shape[axis]), |index| self.at(source(index)))
    }

    /// The elements along an axis through an index.
    pub fn line(&self, index: Index, axis: usize) -> Vec<i64> {
        (0..self.shape[axis]).map(|position| self.at(with(index, axis, position))).collect()
    }

    pub fn reduce(&self, axis: usize, combine: impl Fn(&[i64]) -> i64) -> Eager {
        Eager::new(with(self.shape, axis, 1), |index| combine(&self.line(index, axis)))
    }

    pub fn running_sums(&self, axis: usize) -> Eager {
        let (mut sums, step) = (self.clone(), self.shape[axis + 1..].iter().product::<usize>());
        for flat in (0..sums.values.len()).filter(|flat| flat / step % self.shape[axis] > 0) {
            sums.values[flat] += sums.values[flat - step];
        }
        sums
    }

    pub fn concatenate(&self, other: &Eager, axis: usize) -> Eager {
        let first = self.shape[axis];
        Eager::new(with(self.shape, axis, first + other.shape[axis]), |index| match index[axis].checked_sub(first) {
            None => self.at(index),
            Some(position) => other.at(with(index, axis, position)),
        })
    }

    pub fn matmul(&self, other: &Eager) -> Eager {
        let batch = if self.shape[0] == 1 { other.shape[0] } else { self.shape[0] };
        Eager::new([batch, self.shape[1], other.shape[2]], |[b, i, j]| {
            (0..self.shape[2]).map(|k| self.at([b, i, k]) * other.at([b, k, j])).sum()
        })
    }
}
