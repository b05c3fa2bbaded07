//! One fused kernel: its design, its arguments and its code.

mod axes;
mod describe;
pub mod design;
mod parameters;
mod sizing;
mod trace;

pub use describe::describe;
pub use parameters::{Arguments, Parameters};
pub use sizing::Appetite;
use tile_core::expr::untyped::Extents;
use tile_ir::{Element, MAX_RANK};

use self::design::Design;
use crate::library::Routine;
use crate::plan::memory::Region;

pub struct Kernel {
    pub design: Design,
    /// One for each of the design's.
    pub tensors: Vec<Tensor>,
    /// The bits of each of the design's.
    pub scalars: Vec<u64>,
    pub extents: Extents,
    pub grid: [usize; MAX_RANK],
    /// The product or scan that it starts with.
    pub routine: Option<(&'static str, Routine)>,
}

impl Kernel {
    pub fn outputs(&self) -> impl Iterator<Item = &Tensor> {
        self.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Written { .. }))
    }

    /// Whether its blocks, and the tiles that each loops over, are few enough to count in an `i32`.
    pub fn is_countable(&self) -> bool {
        let tiles =
            |axis: usize| self.design.tile.get(axis).map_or(1, |&size| self.extents[axis].div_ceil(size as usize));
        let (blocks, swept) =
            (self.grid.iter().product::<usize>(), self.design.reduced.iter().map(tiles).product::<usize>());
        blocks + swept <= i32::MAX as usize
    }
}

pub struct Tensor {
    pub region: Region,
    pub element: Element,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It is read for what it held before the stage.
    Old,
    /// It is read for what an earlier kernel of the stage has stored.
    New,
    /// It is written, and read at most where each element is then written. It may be one of the stage's writes.
    Written { write: Option<usize> },
}
