//! GPU tile kernels as ordinary typed Rust.
//!
//! rustc checks every shape, our own compiler makes PTX, and the NVIDIA driver runs it. With no GPU, the same kernels
//! run on a CPU device and in a PTX simulator.
//!
//! | To | See |
//! |---|---|
//! | Write a kernel | [`kernel`], the types in [`lang`], and the ops in [`lang::ops`] |
//! | Run it | [`Devices::auto`], [`Array`] and [`Launch`] |
//! | Call a tuned one | [`kernels`] |
//! | Write array maths, and no kernel | [`Expr`], and the methods in [`expr`] |
//!
//! The [`prelude`] has all that most programs need. The manual is in this package's `docs` folder; start at
//! `tutorial.md`.

mod devices;

pub use devices::Devices;
pub use tile_core::prelude::{Carry, Parameter, device, kernel};
#[doc(hidden)]
pub use tile_core::{__in_kernel, __on_matrix, __private};
pub use tile_core::{
    Ahead, Array, ArrayCell, ArrayView, ArrayViewMut, Bits, Device, Element, Error, Event, Expr, Factor, FileProblem,
    Float, Form, Graph, Hardware, Integer, Launch, LaunchOptions, Number, Packed, Pinned, Real, Refused, Report,
    Stream, dlpack, e4m3, e5m2, i4x8, lang, launch, shape, tf32, tune, u4x8,
};
pub use tile_cuda::{Export, Gpu, LoadedKernel, Profile, Simulation, sim};
#[cfg(any(feature = "ndarray", feature = "npy", feature = "safetensors"))]
pub use tile_formats::*;
#[doc(inline)]
pub use tile_kernels as kernels;

/// What the methods of arrays and views take and return.
pub mod array {
    pub use tile_core::array::{LayoutError, OneAbove, Ranges, Rank, copy_tile, memory_order};
}

/// Array expressions: their operations, their evaluation, and the bounds that check their ranks.
pub mod expr {
    pub use tile_array::{Assign, Elementwise, Evaluate, Products, Rearrangements, Reductions, Sources};
    pub use tile_array::{Evaluation, Exactly, Explanation, HasAxis, Multiplies, Norm};
    pub use tile_core::expr::{Broadcast, Holds, IntoExpr, Joined, Plain, Ranked};
}

/// What the methods of devices, streams and reports take and return.
pub mod device {
    pub use tile_core::device::{Buffer, CodeReport, Completion, Holder, RawStream, TileLayout, Use};
}

/// Everything that kernels and the code that launches them usually need.
pub mod prelude {
    pub use tile_array::prelude::*;
    pub use tile_core::prelude::*;

    pub use crate::Devices;
}

/// The Rust in each page of the manual runs as a doctest.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($page:ident),*) => {$(
            #[doc = include_str!(concat!("../docs/", stringify!($page), ".md"))]
            mod $page {}
        )*};
    }

    pages!(tutorial, porting, language, promises, runtime, expressions, library, interop, debugging, layouts);

    #[doc = include_str!("../README.md")]
    mod readme {}
}
