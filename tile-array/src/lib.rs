//! The operations of array expressions, and their evaluation as fused tile kernels.
//!
//! An evaluation goes through these stages:
//!
//! 1. `plan::lower` turns trees into one graph, in which equal work is one node and views are maps on its edges.
//! 2. `plan::fuse` shares the nodes out among kernels.
//! 3. `kernel::describe` parts each kernel into its design, which is all that shapes its code, and its arguments.
//! 4. `plan` stages a result in a temporary where a kernel would overwrite what is still to be read.
//! 5. `run` launches the kernels. `kernel::trace` writes each design as tile IR, once in a process.

// The macros name the crate that users depend on.
extern crate tile_core as tile_dsl;

mod evaluation;
mod explanation;
mod kernel;
mod library;
mod ops;
mod plan;
mod run;
mod statements;

pub use evaluation::Evaluation;
pub use explanation::Explanation;
pub use ops::{Elementwise, Exactly, HasAxis, Multiplies, Norm, Products, Rearrangements, Reductions, Sources};
pub use statements::{Assign, Evaluate};

/// What expressions need. The traits come unnamed, so that a user's own types hide none of their methods.
#[doc(hidden)]
pub mod prelude {
    pub use crate::{Assign as _, Elementwise as _, Evaluate as _, Evaluation, Norm, Products as _};
    pub use crate::{Rearrangements as _, Reductions as _, Sources as _};
}

/// Implements a trait for everything that stands for an array in an expression. None of them is used up by a call.
macro_rules! for_all_operands {
    ($Trait:ident) => {
        for_all_operands!($Trait: &tile_core::Expr<'a, E, R>, &'a tile_core::Array<E, R>, tile_core::ArrayView<'a, E, R>,
            &'a tile_core::ArrayViewMut<'_, E, R>, tile_core::ArrayCell<'a, E, R>);
    };
    ($Trait:ident: $($Operand:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, E: tile_core::Element, const R: usize> $Trait<'a, E, R> for $Operand {}
    )*};
}

use for_all_operands;
