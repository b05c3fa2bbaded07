//! The TMA maps that a launch passes: what the compiler fixes, and what follows the arguments.

use tile_ir::{Arguments, Axes, TensorId};

/// The most axes that a tensor map has.
pub const MAX_MAP_RANK: usize = 5;

/// The positions along the rows of a map that [slides](TensorMapPlan::axes).
pub(crate) const SLIDING_ROWS: u32 = 1 << 30;

/// So many bytes, [`SLIDING_ROWS`] times over, come back to the same address.
pub(crate) const WRAPPING_STRIDE: u64 = 1 << (64 - SLIDING_ROWS.ilog2());

/// The part of a tiled tensor map that is the same for every launch. Element strides are 1, nothing is interleaved,
/// and loads give zeros outside the tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorMapPlan {
    /// The tensor that it maps.
    pub tensor: TensorId,
    /// The size of an element. Nothing is converted, so an unsigned type of that size serves for all.
    pub element_bytes: u32,
    /// The tensor's axes, innermost first.
    ///
    /// If the last two repeat an earlier one, the map *slides*, so that a box can end where a slice does. The earlier
    /// dimension then has `R` = 2^30 positions. For `n` rows from row `first`, the three coordinates are `R - n`,
    /// `first + n` and `R`. The rows from `n` on are past the end of the first; the first two add up to `R` rows past
    /// the right one; and the third goes back `R` rows, by wrapping round 2^64. Starting the map before the tensor
    /// would save a dimension, but a load faults if the map's own address is not in mapped memory.
    ///
    /// To make room for them, an axis with one position may be left out.
    pub axes: Axes,
    /// The extents of the box that one instruction moves, innermost first.
    pub box_extents: [u32; MAX_MAP_RANK],
    /// The width of the swizzle: 32, 64 or 128.
    pub swizzle_bytes: u32,
}

/// The part of a tensor map that follows a launch's arguments. Entries past its rank are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TensorMapView {
    /// The address of the element whose coordinates are all 0.
    pub address: u64,
    /// The extents, innermost first.
    pub extents: [u64; MAX_MAP_RANK],
    /// The stride of each axis but the innermost, in bytes.
    pub strides: [u64; MAX_MAP_RANK - 1],
}

impl TensorMapPlan {
    /// The rest of the map, for one launch.
    pub fn describe(&self, arguments: &Arguments<'_>) -> TensorMapView {
        let tensor = arguments.tensor(self.tensor);
        let mut view = TensorMapView { address: tensor.address, ..TensorMapView::default() };
        let mut covered = 0u64;
        for (position, axis) in self.axes.iter().map(|&axis| usize::from(axis)).enumerate() {
            let extent = u64::from(tensor.extents[axis]);
            // An axis of one position may have any stride in a view, but not in a map.
            let given = tensor.strides[axis].cast_unsigned().wrapping_mul(self.element_bytes.into());
            let stride = if extent == 1 && position > 0 { covered.next_multiple_of(16) } else { given };
            view.extents[position] = extent;
            if position > 0 {
                view.strides[position - 1] = stride;
            }
            covered = stride * extent;
        }
        let last = self.axes.len() - 1;
        if let Some(rows) = self.axes[..last].iter().position(|&axis| axis == self.axes[last]) {
            view.extents[rows] = SLIDING_ROWS.into();
            view.extents[last - 1] += 1;
            view.extents[last] = u64::from(SLIDING_ROWS) + 1;
            view.strides[last - 1] = WRAPPING_STRIDE - view.strides[rows - 1];
        }
        view
    }
}
