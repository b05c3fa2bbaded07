//! A compiled kernel, and how to launch it.

use tile_ir::{Arguments, Grid, ScalarId, TensorId};

use crate::facts::Guards;
use crate::{Choices, TensorMapPlan};

/// PTX with its launch plan.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The module's text, all ASCII.
    pub ptx: String,
    /// The name of its one entry.
    pub entry: String,
    /// Threads in a block, all along x.
    pub threads: u32,
    /// Dynamic shared memory for a block.
    pub shared_bytes: u32,
    /// Blocks in a cluster, all along x. The PTX says so too.
    pub cluster: u32,
    /// The entry's first parameters, each of 128 bytes.
    pub tensor_maps: Vec<TensorMapPlan>,
    /// Its other parameters, in order.
    pub parameters: Vec<Parameter>,
    /// Whether it waits for the kernel ahead of it by itself, and so may be launched before that has ended.
    pub is_dependent: bool,
    /// What was chosen, for people.
    pub choices: Choices,
    /// The launches that it can run.
    pub guards: Guards,
    /// The axis of the grid along which the blocks of a cluster are neighbours.
    pub paired_axis: Option<u8>,
    /// The blocks that the device holds at once, if the kernel is persistent.
    pub resident_blocks: Option<u32>,
}

impl Compiled {
    /// Whether these arguments agree with those it was compiled for, in every fact that the compiler asked about.
    /// Running it on any others is undefined.
    pub fn accepts(&self, arguments: &Arguments<'_>) -> bool {
        self.guards.hold(arguments)
    }

    /// Whether [`accepts`](Self::accepts) reads any scalar argument. Of an address it reads only the lowest four bits.
    pub fn is_specialised_on_scalars(&self) -> bool {
        self.guards.read_scalars()
    }

    /// The size of the hardware grid along x. It is 1 along y and z.
    pub fn blocks(&self, arguments: &Arguments<'_>) -> u32 {
        let blocks = turns(&arguments.grid, self.paired_axis) * u64::from(self.cluster);
        blocks.min(self.resident_blocks.unwrap_or(u32::MAX).into()) as u32
    }
}

/// So many resident blocks, rounded down to whole clusters but not to none.
pub fn whole_clusters(blocks: u32, cluster: u32) -> u32 {
    (blocks / cluster).max(1) * cluster
}

/// How many clusters it takes to cover a grid, if their blocks are neighbours along `paired_axis`.
fn turns(grid: &Grid, paired_axis: Option<u8>) -> u64 {
    let mut grid = *grid;
    if let Some(axis) = paired_axis {
        grid.0[usize::from(axis)] = grid.0[usize::from(axis)].div_ceil(2);
    }
    grid.blocks()
}

/// Where a launch reports a failed check: it lowers the `u64` at `address` to `tag` plus the check's number.
#[derive(Clone, Copy, Debug)]
pub struct ErrorWord {
    /// A device address.
    pub address: u64,
    /// Tells this launch from others.
    pub tag: u64,
}

/// One parameter of a PTX entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    /// The address of a tensor.
    Address(TensorId),
    /// The extent of a tensor's axis.
    Extent(TensorId, u8),
    /// The low 32 bits of a tensor's stride along an axis, in elements.
    NarrowStride(TensorId, u8),
    /// A tensor's stride along an axis, in elements.
    WideStride(TensorId, u8),
    /// A scalar argument, zero-extended to 32 bits.
    Scalar(ScalarId),
    /// A scalar argument of 64 bits.
    WideScalar(ScalarId),
    /// The number of blocks along an axis of the grid.
    GridSize(u8),
    /// With `GridShift`, divides by that number: `n / size == mul_hi(2 * n, multiplier) >> shift` for `n < 2^31`.
    /// With the flag set, the divisor is the number of pairs of blocks.
    GridMultiplier(u8, bool),
    /// See `GridMultiplier`.
    GridShift(u8, bool),
    /// The number of blocks in the grid, or of pairs along the given axis.
    Turns(Option<u8>),
    /// [`ErrorWord::address`]
    ErrorAddress,
    /// [`ErrorWord::tag`]
    ErrorTag,
}

impl Parameter {
    /// Its size.
    pub fn bytes(&self) -> usize {
        match self {
            Parameter::Address(_)
            | Parameter::WideStride(..)
            | Parameter::WideScalar(_)
            | Parameter::ErrorAddress
            | Parameter::ErrorTag => 8,
            _ => 4,
        }
    }

    /// Its value for one launch, in the low [`Parameter::bytes`] of the result.
    #[inline]
    pub fn value(&self, arguments: &Arguments<'_>, error: ErrorWord) -> u64 {
        let size =
            |axis: u8, paired: bool| u64::from(arguments.grid.0[usize::from(axis)]).div_ceil(1 + u64::from(paired));
        let shift = |axis, paired| size(axis, paired).next_power_of_two().trailing_zeros();
        match *self {
            Parameter::Address(tensor) => arguments.tensor(tensor).address,
            Parameter::Extent(tensor, axis) => arguments.tensor(tensor).extents[usize::from(axis)].into(),
            Parameter::NarrowStride(tensor, axis) | Parameter::WideStride(tensor, axis) => {
                arguments.tensor(tensor).strides[usize::from(axis)].cast_unsigned()
            }
            Parameter::Scalar(scalar) | Parameter::WideScalar(scalar) => arguments.scalar(scalar),
            Parameter::GridSize(axis) => size(axis, false),
            Parameter::GridMultiplier(axis, paired) => {
                (1u64 << (31 + shift(axis, paired))).div_ceil(size(axis, paired).max(1))
            }
            Parameter::GridShift(axis, paired) => shift(axis, paired).into(),
            Parameter::Turns(paired_axis) => turns(&arguments.grid, paired_axis),
            Parameter::ErrorAddress => error.address,
            Parameter::ErrorTag => error.tag,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grid_multiplier_divides_exactly() {
        let error = ErrorWord { address: 0, tag: 0 };
        let top = i32::MAX as u32;
        for size in (1..300).chain([65_535, 65_537, 70_001, (1 << 30) - 1, 1 << 30, (1 << 30) + 1, top]) {
            let arguments = Arguments { tensors: &[], scalars: &[], grid: Grid([size, 1, 1, 1, 1, 1]) };
            let multiplier = u32::try_from(Parameter::GridMultiplier(0, false).value(&arguments, error)).unwrap();
            let shift = Parameter::GridShift(0, false).value(&arguments, error);
            for n in [0, 1, size - 1, size, top / size * size - 1, top / size * size, top] {
                let quotient = (2 * u64::from(n) * u64::from(multiplier)) >> 32 >> shift;
                assert_eq!(quotient, u64::from(n / size), "{n} / {size}");
            }
        }
    }
}
