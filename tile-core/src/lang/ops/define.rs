//! Turns each entry of the op table into a trait, its impls for every rank, a method and a free function.

use tile_ir::{KernelBuilder, Value};

use crate::lang::Tile;
use crate::lang::tracer::{Input, apply, record};

/// An entry reads:
///
/// ```text
/// /// What it does.
/// Trait of Bound: name[more generics](first, operand, operand: Type; other: Type) -> Result
///     where [bounds], checks [constants] = |kernel| what to record, as in "statements of a kernel";
/// ```
///
/// `T` is the first operand's type, whose element has the `Bound`. An operand with no type is any `Operand` like
/// `T`. In the body, the operands are IR values, and so is a `Position` that is named after `kernel`.
/// The checks run when the user's call is built. Name a
/// computed shape by a generic, as in `AxisOf<T::Shape, Without = S>`, or rustc reports a mistake twice. The
/// statements are the op's example, which runs as a doctest.
macro_rules! ops {
    ($(
        $(#[$doc:meta])*
        $Trait:ident of $Bound:ident: $name:ident $([$($generics:tt)*])?
        ($first:ident $(, $operand:ident $(: $Operand:ty)?)* $(; $($other:ident: $Other:ty),*)?) -> $Result:ty
        $(where [$($bounds:tt)*])? $(, checks [$($check:expr),*])? = |$kernel:ident $(, $place:ident)?| $body:expr
        $(, as in $example:literal)?;
    )*) => {
        pub(super) mod traits {
            use super::*;

            tile_macro::variadic! {$(
                #[doc = concat!("The tiles that have [`", stringify!($name), "`](super::functions::", stringify!($name), ").")]
                #[diagnostic::on_unimplemented(
                    message = "`{Self}` is not a tile",
                    label = "this op takes a tile first",
                    note = "`val(x)` makes a tile of rank 0 from a number, and `load` reads one from a tensor"
                )]
                pub trait $Trait: Tile {
                    @self T {
                        $(#[cfg_attr(not(doctest), $doc)])*
                        $(#[cfg_attr(not(doctest), doc = concat!("\n```\n", $example, "\n```"))])?
                        #[track_caller]
                        fn $name<$($($generics)*)?>(
                            self $(, $operand: ops!(type T $(, $Operand)?))* $($(, $other: $Other)*)?
                        ) -> $Result
                        where
                            T::Element: $Bound, $($($bounds)*)?
                        {
                            let $first = self;
                            ops!(body [$first $($operand)*] [$($($check),*)?] |$kernel $(, $place)?| $body)
                        }
                    }
                }

                @for N in 0..=6 {
                    #[diagnostic::do_not_recommend]
                    impl<E: Element, @const D> $Trait for Tile_~N<E, @each D> {}
                }
            )*}
        }

        pub(super) mod methods {
            pub use super::traits::{$($Trait as _),*};
        }

        pub(super) mod functions {
            use super::*;

            $(
                $(#[$doc])*
                $(#[doc = concat!("\n```\n# tile_dsl::__in_kernel! {\n", $example, "\n# }\n```")])?
                #[track_caller]
                pub fn $name<$($($generics)*,)? T: Tile<Element: $Bound> + traits::$Trait>(
                    $first: T $(, $operand: ops!(type T $(, $Operand)?))* $($(, $other: $Other)*)?
                ) -> $Result
                $(where $($bounds)*)?
                {
                    // This does not call the method, so that a failed check is traced to the user's own call.
                    ops!(body [$first $($operand)*] [$($($check),*)?] |$kernel $(, $place)?| $body)
                }
            )*
        }
    };

    (type $T:ident) => { impl Operand<$T::Element, $T::Shape> };
    (type $T:ident, $Operand:ty) => { $Operand };

    (body [$($operand:ident)*] [$($check:expr),*] |$kernel:ident $(, $place:ident)?| $body:expr) => {{
        $(let () = $check;)*
        let inputs = [$($operand.input()),*];
        $(let inputs = [&inputs[..], &$place.inputs()].concat();)?
        super::super::define::Outcome::record(&inputs, &|$kernel, values| {
            let &[$($operand,)* $(ref $place @ ..)?] = values else { unreachable!("each input has a value") };
            $body
        })
    }};
}

/// What an op gives: a tile or a pair of them.
pub(super) trait Outcome {
    type Values;

    #[track_caller]
    fn record(inputs: &[Input], op: &dyn Fn(&mut KernelBuilder, &[Value]) -> Self::Values) -> Self;
}

impl<T: Tile> Outcome for T {
    type Values = Value;

    fn record(inputs: &[Input], op: &dyn Fn(&mut KernelBuilder, &[Value]) -> Value) -> T {
        T::from_handle(apply(inputs, op))
    }
}

impl<A: Tile, B: Tile> Outcome for (A, B) {
    type Values = [Value; 2];

    fn record(inputs: &[Input], op: &dyn Fn(&mut KernelBuilder, &[Value]) -> [Value; 2]) -> (A, B) {
        let [first, second] = record(|tracer| {
            let operands = tracer.values(inputs);
            op(&mut tracer.kernel, &operands).map(|result| tracer.handle(result))
        });
        (A::from_handle(first), B::from_handle(second))
    }
}

pub(super) use ops;
