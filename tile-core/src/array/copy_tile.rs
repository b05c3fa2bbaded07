//! The order of a view's axes in memory, and the tile that copies one view to another.

use std::array;
use std::cmp::Reverse;

/// The axes from the longest stride to the shortest.
pub fn memory_order<const RANK: usize>(strides: [i64; RANK]) -> [usize; RANK] {
    let mut axes = array::from_fn(|axis| axis);
    axes.sort_by_key(|&axis| Reverse(strides[axis].unsigned_abs()));
    axes
}

/// A tile of up to so many `elements` for a copy between views with these `strides`, the destination's first. It grows in
/// turn along the closest-packed axes of either, so that both move whole sectors.
pub fn copy_tile<const RANK: usize>(shape: [usize; RANK], strides: [[i64; RANK]; 2], elements: usize) -> [usize; RANK] {
    let (mut tile, orders) = ([1; RANK], strides.map(memory_order));
    for side in (0..elements.ilog2() as usize).map(|doubling| doubling % 2) {
        let has_room = |axis: &usize| tile[*axis] < shape[*axis] && strides[side][*axis] != 0;
        if let Some(axis) = orders[side].into_iter().rev().chain(orders[0].into_iter().rev()).find(has_room) {
            tile[axis] *= 2;
        }
    }
    tile
}
