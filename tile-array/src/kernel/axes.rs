//! A kernel's axes: those of its group in the order of memory, joined wherever every tensor allows it.

use std::cmp::Reverse;

use smallvec::SmallVec;
use tile_core::expr::untyped::{AxisSet, Extents, Linear};
use tile_ir::MAX_RANK;

use crate::plan::group::Group;

pub struct Axes {
    pub extents: Extents,
    /// For each, the innermost axis of the group that it holds, unless its extent is 1.
    sources: SmallVec<[Option<usize>; MAX_RANK]>,
}

impl Axes {
    /// `addresses` are those of all that the group reads and writes, its stores first. The `fixed` axes join no other.
    pub fn joined(group: &Group, addresses: &[Linear], fixed: AxisSet) -> Axes {
        let elements = |address: &&Linear| address.axes().map(|axis| group.extents[axis]).product::<usize>();
        let largest = addresses.iter().rev().max_by_key(elements).expect("a group stores something");
        let mut order: Extents = (0..group.extents.len()).collect();
        order.sort_by_key(|&axis| Reverse(largest.strides[axis].unsigned_abs().wrapping_sub(1)));

        let mut axes = Axes { extents: Extents::new(), sources: SmallVec::new() };
        for inner in order {
            let extent = group.extents[inner];
            let continues = |outer: usize| {
                let is_a_run = |address: &Linear| {
                    address.strides[inner].checked_mul(extent as i64) == Some(address.strides[outer])
                };
                group.reduced.has(outer) == group.reduced.has(inner)
                    && !fixed.has(outer)
                    && !fixed.has(inner)
                    && addresses.iter().all(is_a_run)
            };
            match axes.extents.last_mut().zip(axes.sources.last_mut()) {
                Some((joined, Some(outer))) if continues(*outer) && *joined * extent <= i32::MAX as usize => {
                    (*joined, *outer) = (*joined * extent, inner);
                }
                _ => {
                    axes.extents.push(extent);
                    axes.sources.push(Some(inner));
                }
            }
        }
        axes
    }

    /// The axes of a node that the group reads once through `at`.
    pub fn of_node(shape: &[usize], at: &[Linear]) -> Axes {
        Axes { extents: shape.into(), sources: at.iter().map(|index| index.axes().next()).collect() }
    }

    pub fn all(&self) -> AxisSet {
        (0..self.extents.len()).collect()
    }

    /// The axis of the group that stands for one of these.
    pub fn source(&self, axis: usize) -> Option<usize> {
        self.sources[axis]
    }

    /// Those that hold these axes of the group.
    pub fn holding(&self, axes: AxisSet) -> AxisSet {
        self.all().iter().filter(|&axis| self.sources[axis].is_some_and(|source| axes.has(source))).collect()
    }

    /// A function of the group's indices as one of these axes'.
    pub fn project(&self, linear: &Linear) -> Linear {
        let stride = |axis| self.sources.get(axis).copied().flatten().map_or(0, |source: usize| linear.strides[source]);
        Linear { offset: linear.offset, strides: std::array::from_fn(stride) }
    }
}
