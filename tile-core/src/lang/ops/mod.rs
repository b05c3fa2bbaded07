//! The ops on tiles. Each is a trait over all ranks, a method and a free function: `a.max(b)` or `max(a, b)`.
//!
//! Wherever an op takes an [`Operand`](super::Operand), that is a tile of the same shape and element, a `Val` or a
//! plain number. The operators `+ - * / % & | ^ << >> !` and their assigning forms work likewise.

mod arithmetic;
mod combiners;
mod define;
mod folds;
mod maths;
mod modes;
mod moves;
mod operators;
mod random;
mod sources;
mod table;

pub use arithmetic::Truth;
pub use arithmetic::functions::*;
pub use arithmetic::traits::*;
pub use combiners::{Scalars, Zipped, reduce, scan};
pub use folds::functions::*;
pub use folds::traits::*;
pub use maths::functions::*;
pub use maths::traits::*;
pub use modes::{FlushMode, RoundingMode, ftz, rounding};
pub use moves::functions::*;
pub use moves::traits::*;
pub use random::functions::*;
pub use random::philox;
pub use random::traits::*;
pub use sources::{full, get_grid_size, get_tile_block_id, iota, val};
pub use table::functions::*;
pub use table::traits::*;
pub use tile_ir::{Direction, Order};

/// The hardware's approximations. They compute in `f32`, and may flush subnormals to zero.
pub mod fast {
    pub use super::{
        fast_cos as cos, fast_exp as exp, fast_exp2 as exp2, fast_log2 as log2, fast_mma as mma, fast_recip as recip,
        fast_rsqrt as rsqrt, fast_sin as sin, fast_tanh as tanh,
    };
}

/// The traits come unnamed, so that a user's own `Max` or `Select` hides no method.
pub(crate) mod prelude {
    pub use super::arithmetic::functions::*;
    pub use super::arithmetic::methods::*;
    pub use super::folds::functions::*;
    pub use super::folds::methods::*;
    pub use super::maths::functions::*;
    pub use super::maths::methods::*;
    pub use super::moves::functions::*;
    pub use super::moves::methods::*;
    pub use super::random::functions::*;
    pub use super::random::methods::*;
    pub use super::table::functions::*;
    pub use super::table::methods::*;
    pub use super::{Direction, Order, Zipped as _, reduce, scan};
    pub use super::{fast, ftz, full, get_grid_size, get_tile_block_id, iota, philox, rounding, val};
}
