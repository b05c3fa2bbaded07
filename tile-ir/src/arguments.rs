//! What one launch supplies to a kernel.

use crate::{MAX_RANK, ScalarId, TensorId};

/// A strided view of device memory. Entries past the tensor's rank mean nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TensorArgument {
    /// The device address of the element whose indices are all 0. It is aligned to the element.
    pub address: u64,
    /// The extents, each below 2^31.
    pub extents: [u32; MAX_RANK],
    /// The step along each axis, in elements. It may be zero or negative.
    pub strides: [i64; MAX_RANK],
}

impl TensorArgument {
    /// No code depends on more of an address than its remainder by this, the bytes of the widest access.
    pub const ALIGNMENT: u64 = 16;

    /// For a copy with the same strides and the same [alignment](Self::ALIGNMENT), in memory that is so aligned: where its
    /// first element lies, and the size of the whole, in bytes.
    pub fn room_for_copy(&self, rank: usize, element_bytes: usize) -> (usize, usize) {
        let (alignment, mut before, mut after) = (Self::ALIGNMENT as usize, 0, element_bytes);
        for (&extent, &stride) in self.extents[..rank].iter().zip(&self.strides) {
            let Some(steps) = extent.checked_sub(1) else { return (self.address as usize % alignment, alignment) };
            let side = if stride < 0 { &mut before } else { &mut after };
            *side += steps as usize * stride.unsigned_abs() as usize * element_bytes;
        }
        let start = before.next_multiple_of(alignment) + self.address as usize % alignment;
        (start, start + after)
    }
}

/// The logical grid: the number of blocks along each axis, 1 along those not in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid(pub [u32; MAX_RANK]);

impl Grid {
    /// The most blocks that one launch may have, over all axes together.
    pub const MAX_BLOCKS: u64 = i32::MAX as u64;

    /// The number of leading axes that hold all the blocks, which is at least 1.
    pub fn rank(&self) -> usize {
        self.0.iter().rposition(|&size| size != 1).unwrap_or(0) + 1
    }

    /// The number of blocks in all, saturating.
    pub fn blocks(&self) -> u64 {
        self.0.iter().fold(1, |blocks, &size| blocks.saturating_mul(size.into()))
    }
}

/// The arguments and grid of one launch.
#[derive(Clone, Copy, Debug)]
pub struct Arguments<'a> {
    /// One for each tensor parameter.
    pub tensors: &'a [TensorArgument],
    /// The bits of each scalar parameter, zero-extended.
    pub scalars: &'a [u64],
    /// The blocks to run.
    pub grid: Grid,
}

impl Arguments<'_> {
    /// The argument for a tensor parameter.
    pub fn tensor(&self, tensor: TensorId) -> &TensorArgument {
        &self.tensors[tensor.as_u32() as usize]
    }

    /// The bits of a scalar parameter.
    pub fn scalar(&self, scalar: ScalarId) -> u64 {
        self.scalars[scalar.as_u32() as usize]
    }
}
