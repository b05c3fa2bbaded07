//! The Rust types that tiles and arrays hold.

use std::fmt::Debug;

use half::{bf16, f16};

use crate::{Error, e4m3, e5m2, i4x8, tf32, u4x8};

mod sealed {
    pub trait Sealed {}
}

/// A type that tiles, tensors and arrays can hold. Those that are not [`Number`]s have no arithmetic: `bool`;
/// [`e4m3`], [`e5m2`] and [`tf32`], which are for storage and for `mma`; and the packed [`i4x8`] and [`u4x8`].
#[diagnostic::on_unimplemented(
    message = "a tile cannot hold `{Self}`",
    label = "not an element type",
    note = "tiles hold `bool`, integers of 8 to 64 bits, `i4x8`, `u4x8`, `e4m3`, `e5m2`, `f16`, `bf16`, `tf32`, `f32` or `f64`; give a literal its type, as in `0.0f32`"
)]
pub trait Element:
    sealed::Sealed + bytemuck::NoUninit + Default + PartialEq + PartialOrd + Debug + Send + Sync + 'static
{
    /// The same type in the IR.
    const ELEMENT: tile_ir::Element;

    #[doc(hidden)]
    const IS_PACKED: bool = false;

    /// The value's bits, zero-extended, as the IR holds constants and scalar arguments.
    #[doc(hidden)]
    fn to_raw(self) -> u64;

    /// The bytes of `values`, as a device holds them.
    fn as_bytes(values: &[Self]) -> &[u8] {
        bytemuck::cast_slice(values)
    }

    /// Makes `count` elements from the bytes that `fill` writes.
    #[doc(hidden)]
    fn read_bytes(count: usize, fill: impl FnOnce(&mut [u8]) -> Result<(), Error>) -> Result<Vec<Self>, Error>;
}

/// An array may be larger than the host's memory, which must not abort the process.
fn zeros<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>, Error> {
    bytemuck::try_zeroed_vec(count).map_err(|()| Error::host_memory(count.saturating_mul(size_of::<T>())))
}

impl sealed::Sealed for bool {}

impl Element for bool {
    const ELEMENT: tile_ir::Element = tile_ir::Element::Bool;

    fn to_raw(self) -> u64 {
        self.into()
    }

    fn read_bytes(count: usize, fill: impl FnOnce(&mut [u8]) -> Result<(), Error>) -> Result<Vec<bool>, Error> {
        // Not every byte is a `bool`, so `fill` cannot be lent the result itself.
        let mut bytes = zeros::<u8>(count)?;
        fill(&mut bytes)?;
        Ok(bytes.into_iter().map(|byte| byte != 0).collect())
    }
}

macro_rules! numbers {
    ($($number:ident is $element:ident with $bits:ident $(, packed is $packed:literal)?;)*) => {$(
        impl sealed::Sealed for $number {}

        impl Element for $number {
            const ELEMENT: tile_ir::Element = tile_ir::Element::$element;
            $(const IS_PACKED: bool = $packed;)?

            fn to_raw(self) -> u64 {
                bytemuck::cast::<$number, $bits>(self).into()
            }

            fn read_bytes(
                count: usize,
                fill: impl FnOnce(&mut [u8]) -> Result<(), Error>,
            ) -> Result<Vec<$number>, Error> {
                let mut values = zeros::<$number>(count)?;
                fill(bytemuck::cast_slice_mut(&mut values))?;
                Ok(values)
            }
        }
    )*};
}

numbers! {
    i8 is I8 with u8;
    u8 is U8 with u8;
    i16 is I16 with u16;
    u16 is U16 with u16;
    i32 is I32 with u32;
    u32 is U32 with u32;
    i64 is I64 with u64;
    u64 is U64 with u64;
    i4x8 is U32 with u32, packed is true;
    u4x8 is U32 with u32, packed is true;
    e4m3 is E4m3 with u8;
    e5m2 is E5m2 with u8;
    f16 is F16 with u16;
    bf16 is Bf16 with u16;
    tf32 is Tf32 with u32;
    f32 is F32 with u32;
    f64 is F64 with u64;
}

/// An element that `mma` multiplies: any but `bool` and the packed ones.
#[diagnostic::on_unimplemented(
    message = "`mma` cannot multiply tiles of `{Self}`",
    label = "not a tile of numbers",
    note = "convert it with `.cast::<i8>()`, or with `unpack` if it is packed; in generic code, bound the element by `Factor`"
)]
pub trait Factor: Element {
    /// What `mma` sums products of this type in.
    type Accumulator: Number;
}

/// An element with arithmetic: an integer, `f16`, `bf16`, `f32` or `f64`.
#[diagnostic::on_unimplemented(
    message = "this op needs a tile of numbers with arithmetic, but the tile holds `{Self}`",
    label = "this element has no arithmetic",
    note = "convert it with `.cast::<i32>()` or `.cast::<f32>()`; in generic code, bound the element by `Number`"
)]
pub trait Number: Factor {}

/// An element with IEEE arithmetic and the maths functions: a [`Float`] or `f64`.
#[diagnostic::on_unimplemented(
    message = "this op needs a tile of `f16`, `bf16`, `f32` or `f64`, but the tile holds `{Self}`",
    label = "not a tile of those floats",
    note = "convert it with `.cast::<f32>()`; in generic code, bound the element by `Real`"
)]
pub trait Real: Number {}

/// A float that is summed in `f32`, and has the `fast::` functions: `f16`, `bf16` or `f32`. [`Real`] allows `f64` too.
#[diagnostic::on_unimplemented(
    message = "this op needs a tile of `f16`, `bf16` or `f32`, but the tile holds `{Self}`",
    label = "not a tile of those floats",
    note = "convert it with `.cast::<f32>()`; in generic code, bound the element by `Float`, or by `Real` to allow `f64` too"
)]
pub trait Float: Real<Accumulator = f32> {}

/// An integer element, of 8 to 64 bits. Its arithmetic wraps.
#[diagnostic::on_unimplemented(
    message = "this op needs a tile of integers, but the tile holds `{Self}`",
    label = "not a tile of integers",
    note = "convert it with `.cast::<i32>()`"
)]
pub trait Integer: Number + Bits {}

/// An element with `&`, `|`, `^` and `!`: `bool` or an integer.
#[diagnostic::on_unimplemented(
    message = "this op needs a tile of `bool`s or integers, but the tile holds `{Self}`",
    label = "not a tile of `bool`s or integers",
    note = "reach a float's bits with `.bitcast::<i32>()`"
)]
pub trait Bits: Element {}

macro_rules! members {
    ($($Trait:ident: $($element:ident)*;)*) => {$($(impl $Trait for $element {})*)*};
}

members! {
    Number: i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64;
    Real: f16 bf16 f32 f64;
    Float: f16 bf16 f32;
    Integer: i8 u8 i16 u16 i32 u32 i64 u64;
    Bits: bool i8 u8 i16 u16 i32 u32 i64 u64;
}

macro_rules! factors {
    ($($($element:ident)* => $Accumulator:ident;)*) => {$($(
        impl Factor for $element {
            type Accumulator = $Accumulator;
        }
    )*)*};
}

factors! {
    i8 u8 i16 u16 i32 => i32;
    u32 => u32;
    i64 => i64;
    u64 => u64;
    e4m3 e5m2 f16 bf16 tf32 f32 => f32;
    f64 => f64;
}
