//! Matrix products.
//!
//! One kernel serves all. It is generic over the factors, which bring the inner loop, and over the epilogue.

mod dense;
mod epilogue;
mod factors;
mod int4;
mod product;
mod sizing;

use std::marker::PhantomData;

pub use dense::{Dense, grouped_matmul, matmul};
pub use epilogue::{Epilogue, Place, Sums};
pub use factors::Weight;
pub use int4::{Int4, Int4Weights, int4_matmul};
use tile_dsl::launch::Arg;
use tile_dsl::prelude::*;

use self::product::Output;
use crate::{Call, Context, Operation};

/// The rows and columns of a tile of sums, and the depth of a step.
const M: i32 = chosen(0);
const N: i32 = chosen(1);
const K: i32 = chosen(2);

/// A product of the factors `F` into an output of rank `R`, through the [`Epilogue`] `T` with its `Inputs`.
pub struct Matmul<'a, C, F, const R: usize, T = (), Inputs = ()> {
    c: ArrayViewMut<'a, C, R>,
    factors: F,
    epilogue: (PhantomData<T>, Inputs),
    accumulate: bool,
    splits: Option<usize>,
    spare_tiles: usize,
}

/// The host's side of some factors.
pub trait Multiply<'a> {
    /// Refuses shapes that do not go with each other, or with the result's.
    fn check(&self, context: &Context, c: &[usize]) -> Result<(), Error>;

    /// Chooses tiles, and queues the product.
    fn multiply<C: Float, T: Epilogue>(
        self,
        context: &Context,
        output: Output<'a, C, T, impl Arg<'a, fn(T)>>,
    ) -> Result<(), Error>;
}

impl<'a, C, F, const R: usize> Matmul<'a, C, F, R> {
    #[track_caller]
    fn call(function: &'static str, c: ArrayViewMut<'a, C, R>, factors: F) -> Call<Self> {
        Call::new(
            function,
            Matmul { c, factors, epilogue: (PhantomData, ()), accumulate: false, splits: None, spare_tiles: 0 },
        )
    }
}

impl<'a, C, F, const R: usize> Call<Matmul<'a, C, F, R>> {
    /// Passes each tile of finished sums through `T`, whose argument is `inputs`.
    #[allow(clippy::type_complexity, reason = "an alias cannot hold `impl`")]
    pub fn epilogue<T: Epilogue>(
        self,
        inputs: impl Arg<'a, fn(T)>,
    ) -> Call<Matmul<'a, C, F, R, T, impl Arg<'a, fn(T)>>> {
        self.map(|Matmul { c, factors, accumulate, splits, spare_tiles, .. }| Matmul {
            c,
            factors,
            epilogue: (PhantomData, inputs),
            accumulate,
            splits,
            spare_tiles,
        })
    }
}

impl<C, F, const R: usize, T, Inputs> Call<Matmul<'_, C, F, R, T, Inputs>> {
    /// Adds the results to what `c` holds, after any epilogue.
    pub fn accumulate(mut self) -> Self {
        self.operation.accumulate = true;
        self
    }

    /// Chooses tiles that leave registers for so many more like the sums, for an epilogue that would else spill.
    pub fn spare_tiles(mut self, tiles: usize) -> Self {
        self.operation.spare_tiles = tiles.min(u8::MAX.into());
        self
    }

    /// Overrides how many blocks share the depth of each tile. A second kernel adds their sums in a fixed order.
    pub fn splits(mut self, splits: usize) -> Self {
        self.operation.splits = Some(splits);
        self
    }
}

impl<'a, C: Float, F: Multiply<'a>, const R: usize, T: Epilogue, Inputs: Arg<'a, fn(T)>> Operation
    for Matmul<'a, C, F, R, T, Inputs>
{
    fn run(self, context: &Context) -> Result<(), Error> {
        let Matmul { c, factors, epilogue: (kind, epilogue), accumulate, splits, spare_tiles } = self;
        let shape = c.shape();
        factors.check(context, &shape)?;
        if c.is_empty() {
            return Ok(());
        }
        factors.multiply(
            context,
            Output { c: c.reshape(as_batch(&shape))?, epilogue, accumulate, splits, spare_tiles, kind },
        )
    }
}

/// The shape of a matrix or of a batch, as that of a batch.
fn as_batch(shape: &[usize]) -> [usize; 3] {
    shape.try_into().unwrap_or_else(|_| [1, shape[0], shape[1]])
}
