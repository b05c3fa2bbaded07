//! The typed tile language, its tracer, arrays, launches and the CPU device.

pub mod array;
pub mod device;
mod element;
mod error;
#[doc(hidden)]
pub mod export;
pub mod expr;
mod floats;
pub mod lang;
pub mod launch;
mod packed;
#[doc(hidden)]
pub mod stored;
pub mod tune;

pub use self::device::{Device, Event, Form, Graph, Hardware, LaunchOptions, Pinned, Report, Stream};
pub use array::{Array, ArrayCell, ArrayView, ArrayViewMut, Refused, dlpack};
pub use element::{Bits, Element, Factor, Float, Integer, Number, Real};
pub use error::Error;
pub use expr::Expr;
pub use floats::{e4m3, e5m2, tf32};
pub use launch::{Ahead, Launch};
pub use packed::{Packed, i4x8, u4x8};
pub use stored::FileProblem;
pub use tile_macro::{Carry, Parameter, device, kernel};

/// Everything that kernels and the code that launches them usually need.
pub mod prelude {
    pub use half::{bf16, f16};

    pub use tile_macro::{Carry, Parameter, device, kernel};

    pub use crate::lang::prelude::*;
    pub use crate::launch::{Ahead, Segments, TensorList, TensorListMut, UniqueIds};
    pub use crate::{
        Array, ArrayCell, ArrayView, ArrayViewMut, Bits, Device, Element, Error, Expr, Factor, Float, Form, Graph,
        Integer, Launch, Number, Packed, Real, e4m3, e5m2, i4x8, shape, tf32, tune, u4x8,
    };
}

/// What the macros' output calls. It is no part of the stable interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::lang::control::*;
    pub use crate::lang::parameter::{Parameter, declare};
    pub use crate::lang::print::print;
    pub use crate::launch::{Arg, Launch, Passed, launch};
}
