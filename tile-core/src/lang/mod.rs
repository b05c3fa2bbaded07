//! The typed language that kernels are written in.
//!
//! Shapes and elements live in types, so rustc checks them. At run time a tile is only the name of an IR value, and
//! each op is a thin generic shell that records itself with the thread's tracer.

pub(crate) mod chosen;
pub(crate) mod control;
mod doctests;
pub mod ops;
pub(crate) mod parameter;
pub(crate) mod print;
pub(crate) mod rules;
mod shape;
mod tensor;
mod tile;
pub(crate) mod tracer;
#[doc(hidden)]
pub mod untyped;

pub use chosen::{chosen, resolved};
pub use control::{Carry, Maybe, Step, TracedRange};
pub use parameter::{Known, Parameter};
pub use shape::*;
pub use tensor::*;
pub use tile::*;
pub use tracer::TraceError;

/// The language's part of the crate's prelude.
pub(crate) mod prelude {
    tile_macro::variadic! {
        @for N in 0..=6 {
            pub use super::{Atomic_~N, Shape_~N, Tensor_~N, Tile_~N};
        }
    }

    pub use super::ops::prelude::*;
    pub use super::{AtomicElement, Item, MemoryOrder, Rows, Segment, chosen, inline_ptx, resolved};
    pub use super::{Axis, Carry, Known, Maybe, Operand, Parameter, Shape, Tensor, Tile, Tiles, Val, load_tile_like};
}
