//! The inner loops: on tensor cores, with scales, and with a vector on either side.

use tile_dsl::prelude::*;

use super::product::{Factors, Share};
use super::{K, M, N, Place, Sums};

/// The depth that one scale covers, and the rows or columns of a square block of them.
pub const SCALE_BLOCK: usize = 128;

/// An element whose products are summed in `f32`, and which `A` holds exactly: `A` itself, or a narrower float.
#[diagnostic::on_unimplemented(
    message = "a matrix of `{A}` cannot be multiplied by one of `{Self}`",
    note = "both hold `f32`, `tf32`, `f16`, `bf16`, `e4m3` or `e5m2`, and the right one may be narrower than the left"
)]
pub trait Weight<A>: Factor {}

impl<A: Factor<Accumulator = f32>> Weight<A> for A {}

macro_rules! narrower {
    ($($A:ident: $($B:ident)*;)*) => {$($(impl Weight<$A> for $B {})*)*};
}

narrower! {
    f32: f16 bf16 e4m3 e5m2;
    f16: e4m3 e5m2;
    bf16: e4m3 e5m2;
}

/// Both are `[batch, row, column]`.
#[derive(Parameter)]
pub struct Matrices<'a, A: Element, B: Element> {
    pub a: &'a Tensor_3<A, -1, -1, -1>,
    pub b: &'a Tensor_3<B, -1, -1, -1>,
    /// Whether sums of 8-bit floats may stay in the tensor cores' narrow accumulator.
    pub fast: Known<bool>,
    pub scales: Option<Scales<'a>>,
}

/// Each is `[block of the depth, row or column]`. An axis that one scale covers has been broadcast.
#[derive(Parameter)]
pub struct Scales<'a> {
    pub a: &'a Tensor_2<f32, -1, -1>,
    pub b: &'a Tensor_2<f32, -1, -1>,
    /// Whether they change along the depth, and so apply to each step.
    pub by_depth: Known<bool>,
    /// Whether each of `b` covers a block of columns.
    pub b_by_blocks: Known<bool>,
}

impl Scales<'_> {
    /// Those of the rows, and those of the columns.
    fn of(&self, place: Place, block: Val<i32>) -> [Sums; 2] {
        // A share may run past the depth, where the sums are zero.
        let block = block.min(self.a.extent(0) - 1);
        let (b, width) = (self.b.at(block), SCALE_BLOCK as i32);
        let columns = match self.b_by_blocks {
            Known(false) => place.for_columns(b),
            Known(true) if resolved(N) <= width => full(shape![M, N], b.get(place.index.1 * resolved(N) / width)),
            Known(true) => b.gather((place.columns() / width).min(b.extent(0) - 1)).spread(Axis::<0>),
        };
        [place.for_rows(self.a.at(block)), columns]
    }
}

impl<A: Factor<Accumulator = f32>, B: Element> Factors for Matrices<'static, A, B> {
    fn size(&self) -> (Val<i32>, Val<i32>) {
        (self.a.extent(1), self.b.extent(2))
    }

    #[device]
    fn sums(self, place: Place, share: Share) -> Sums {
        assert_eq!(self.a.extent(2), self.b.extent(1));
        let (a, b) =
            (place.own_rows(place.matrix(self.a)).tiles(shape![M, K]), place.matrix(self.b).tiles(shape![K, N]));
        let ((i, j), (first, steps), zeros) = (place.index, share.steps(a.count(1)), full(shape![M, N], 0.0f32));
        let multiply = |a: Tile_2<A, M, K>, b: Tile_2<A, K, N>, sums| {
            if self.fast.0 { fast::mma(a, b, sums) } else { mma(a, b, sums) }
        };
        let each_step = self.scales.as_ref().filter(|scales| scales.by_depth.0);
        let mut sums = zeros;
        for step in 0..steps {
            let k = first + step;
            let (a, b) = (a.load((i, k)), b.load((k, j)).cast::<A>());
            sums = match each_step {
                Some(scales) => {
                    let product = multiply(a, b, zeros);
                    let [rows, columns] = scales.of(place, k / (SCALE_BLOCK as i32 / resolved(K)));
                    product.mul_add(rows * columns, sums)
                }
                None => multiply(a, b, sums),
            };
        }
        match &self.scales {
            Some(scales) if each_step.is_none() => {
                scales.of(place, val(0)).into_iter().fold(sums, |sums, scale| sums * scale)
            }
            _ => sums,
        }
    }
}

/// A product that is taken one row at a time, or one column at a time if `N` is 1. It reads the matrix once for each,
/// straight into registers. Both are `[batch, row or column, depth]`.
#[derive(Parameter)]
pub struct Vectors<'a, A: Element, B: Element> {
    pub rows: &'a Tensor_3<A, -1, -1, -1>,
    pub columns: &'a Tensor_3<B, -1, -1, -1>,
}

impl<A: Element, B: Element> Factors for Vectors<'static, A, B> {
    fn size(&self) -> (Val<i32>, Val<i32>) {
        (self.rows.extent(1), self.columns.extent(1))
    }

    fn sums(self, place: Place, share: Share) -> Sums {
        let (rows, columns, (i, j)) = (place.matrix(self.rows), place.matrix(self.columns), place.index);
        if resolved(M) == 1 {
            dots::<_, _, N>(columns, j, rows.at(i), share).spread(Axis::<0>)
        } else {
            dots::<_, _, M>(rows, i, columns.at(j), share).spread(Axis::<1>)
        }
    }
}

/// Each thread keeps its own sums, and they meet only at the end.
#[device]
fn dots<W: Element, X: Element, const L: i32>(
    matrix: &Tensor_2<W, -1, -1>,
    index: Val<i32>,
    vector: &Tensor_1<X, -1>,
    share: Share,
) -> Tile_1<f32, L> {
    assert_eq!(matrix.extent(1), vector.extent(0));
    let (matrix, vector) =
        (matrix.tiles(shape![L, K]).padded(W::default()), vector.tiles(shape![K]).padded(X::default()));
    let (first, steps) = share.steps(vector.count(0));
    let mut sums = full(shape![L, K], 0.0f32);
    for step in 0..steps {
        let x: Tile_2<f32, L, K> = vector.load(first + step).cast::<f32>().spread(Axis::<0>);
        sums = matrix.load((index, first + step)).cast::<f32>().mul_add(x, sums);
    }
    reduce_sum(sums, Axis::<1>)
}
