//! Products of float matrices: plain, batched, grouped and scaled.

use tile_dsl::launch::Arg;
use tile_dsl::prelude::*;

use super::factors::{Matrices, MatricesArgs, SCALE_BLOCK, ScalesArgs, Vectors, VectorsArgs, Weight};
use super::product::Output;
use super::sizing::Size;
use super::{Epilogue, Matmul, Multiply, as_batch};
use crate::{Call, Context, copy};

/// `c = a * b`, summed in `f32`, for matrices or for batches of them. A batch of one serves every matrix of the other.
///
/// The tiles are `[rows, columns, depth]`. Those with a 1 are the matrix-vector path.
#[track_caller]
pub fn matmul<'a, C: Float, A: Factor<Accumulator = f32>, B: Weight<A>, const R: usize>(
    c: impl Into<ArrayViewMut<'a, C, R>>,
    a: impl Into<ArrayView<'a, A, R>>,
    b: impl Into<ArrayView<'a, B, R>>,
) -> Call<Matmul<'a, C, Dense<'a, A, B, R, R>, R>> {
    const { assert!(R == 2 || R == 3, "`matmul` takes matrices, or batches of them at rank 3") };
    Matmul::call("matmul", c.into(), Dense { a: a.into(), b: b.into(), groups: None, scales: None, fast: false })
}

/// Multiplies each segment of the rows of `a` by its own matrix of `b`. Rows in no segment are left alone.
///
/// The tiles are `[rows, columns, depth]`.
#[track_caller]
pub fn grouped_matmul<'a, C: Float, A: Factor<Accumulator = f32>, B: Weight<A>>(
    c: impl Into<ArrayViewMut<'a, C, 2>>,
    a: impl Into<ArrayView<'a, A, 2>>,
    b: impl Into<ArrayView<'a, B, 3>>,
    groups: &'a Segments,
) -> Call<Matmul<'a, C, Dense<'a, A, B, 2, 3>, 2>> {
    let factors = Dense { a: a.into(), b: b.into(), groups: Some(groups), scales: None, fast: false };
    Matmul::call("grouped_matmul", c.into(), factors)
}

/// The factors of [`matmul`] and [`grouped_matmul`], of ranks `R` and `S`.
pub struct Dense<'a, A, B, const R: usize, const S: usize> {
    a: ArrayView<'a, A, R>,
    b: ArrayView<'a, B, S>,
    groups: Option<&'a Segments>,
    scales: Option<[ArrayView<'a, f32, 2>; 2]>,
    fast: bool,
}

impl<'a, C, A, B, T, Inputs, const R: usize, const S: usize> Call<Matmul<'a, C, Dense<'a, A, B, R, S>, R, T, Inputs>> {
    /// Scales the factors, as those of 8 bits need. Every matrix of a batch has the same scales.
    ///
    /// | `a` | `b` | One scale for each |
    /// |---|---|---|
    /// | `[1, 1]` | `[1, 1]` | Matrix |
    /// | `[rows, 1]` | `[1, columns]` | Row of `a`, or column of `b` |
    /// | `[rows, depth / 128]` | `[depth / 128, columns]` | 128 of the depth in those |
    /// | | `[depth / 128, columns / 128]` | Square block of `b` |
    pub fn scales(mut self, a: impl Into<ArrayView<'a, f32, 2>>, b: impl Into<ArrayView<'a, f32, 2>>) -> Self {
        self.operation.factors.scales = Some([a.into(), b.into()]);
        self
    }

    /// Lets sums of 8-bit floats stay in the tensor cores' accumulator of about 14 bits, as `fast::mma` does.
    pub fn fast_sums(mut self) -> Self {
        self.operation.factors.fast = true;
        self
    }
}

impl<'a, A: Factor<Accumulator = f32>, B: Element, const R: usize, const S: usize> Multiply<'a>
    for Dense<'a, A, B, R, S>
{
    fn check(&self, context: &Context, c: &[usize]) -> Result<(), Error> {
        let (c, a, b) = (("c", c), ("a", &self.a.shape()[..]), ("b", &self.b.shape()[..]));
        let [[batch, rows, columns], [a_batch, a_rows, depth], [b_batch, b_rows, b_columns]] =
            [c.1, a.1, b.1].map(as_batch);
        context.agree(depth == b_rows, a, b, "`a` needs a column for each row of `b`")?;
        context.agree(rows == a_rows, c, a, "they must have as many rows")?;
        context.agree(columns == b_columns, c, b, "they must have as many columns")?;
        let rule = "a factor needs a matrix for each of `c`, or one for all";
        context.agree(a_batch == batch || a_batch == 1, c, a, rule)?;
        match self.groups {
            Some(groups) => {
                let offsets = ("groups", &groups.offsets().shape()[..]);
                context.agree(
                    groups.count() == b_batch,
                    offsets,
                    b,
                    "each two neighbouring offsets need a matrix of `b`",
                )?;
            }
            None => context.agree(b_batch == batch || b_batch == 1, c, b, rule)?,
        }
        let Some([for_a @ [a_rows, a_blocks], for_b @ [b_blocks, b_columns]]) =
            self.scales.map(|it| it.map(|it| it.shape()))
        else {
            return Ok(());
        };
        let blocks = [1, depth.div_ceil(SCALE_BLOCK)];
        let holds = [1, rows].contains(&a_rows) && blocks.contains(&a_blocks);
        let rule = "scales go by rows or by none, and by 128 columns or by none";
        context.agree(holds, ("a's scales", &for_a), a, rule)?;
        let holds = blocks.contains(&b_blocks) && [1, columns, columns.div_ceil(SCALE_BLOCK)].contains(&b_columns);
        let rule = "scales go by 128 rows or by none, and by columns, by 128 columns or by none";
        context.agree(holds, ("b's scales", &for_b), b, rule)
    }

    fn multiply<C: Float, T: Epilogue>(
        self,
        context: &Context,
        output: Output<'a, C, T, impl Arg<'a, fn(T)>>,
    ) -> Result<(), Error> {
        let (a, b) = (batch_of(self.a)?, batch_of(self.b)?);
        let (device, [batch, rows, columns], depth) = (a.device(), output.c.shape(), a.shape()[2]);
        let mut size = Size { batch, rows, columns, depth };
        if let Some(groups) = self.groups {
            (size.batch, size.rows) = (groups.count(), rows.div_ceil(groups.count().max(1)));
        }
        let tables = self.scales.filter(|_| depth > 0).map(|[a, b]| [(a.t(), rows), (b, columns)]);
        let copies = tables.iter().flatten().map(|&(table, length)| by_steps(table, length));
        let copies = copies.collect::<Result<Vec<_>, _>>()?;
        let tables = tables.map(|tables| [0, 1].map(|at| copies[at].as_ref().map_or(tables[at].0, Array::view)));
        let scales = tables.map(|tables| spread_scales(tables, [rows, columns])).transpose()?;
        let fast = self.fast && size_of::<A>() == 1;
        let needs_second_tile =
            output.accumulate || size_of::<A>() == 1 && !fast || scales.is_some_and(|scales| scales.by_depth);
        let takes_vectors = R == S && scales.is_none();
        let tiles = context.tiles_or(match (rows, columns) {
            (1, _) if takes_vectors => size.vector_tiles(device, size_of::<A>(), b.strides()[2] != 1 || columns == 1),
            (_, 1) if takes_vectors => {
                let [one, length, step] = size.vector_tiles(device, size_of::<A>(), a.strides()[1] != 1);
                [length, one, step]
            }
            _ => size.tiles(device, size_of::<A>(), output.spare_tiles + usize::from(needs_second_tile)),
        })?;
        if tiles[2] > SCALE_BLOCK && scales.is_some_and(|scales| scales.by_depth) {
            return Err(context.refusal(format!("tiles of {tiles:?} are deeper than the 128 that one scale covers")));
        }
        let (splits, factors) = (size.splits(device, tiles), MatricesArgs { a, b, fast, scales });
        if const { R != S } {
            output.launch_grouped::<Matrices<A, B>>(
                context,
                factors,
                tiles,
                (splits, self.groups.expect("it has them")),
            )
        } else if takes_vectors && tiles[..2].contains(&1) {
            output.launch::<Vectors<A, B>>(
                context,
                VectorsArgs { rows: a, columns: b.permute([0, 2, 1]) },
                tiles,
                splits,
            )
        } else {
            output.launch::<Matrices<A, B>>(context, factors, tiles, splits)
        }
    }
}

/// A matrix or a batch as a batch. One that only repeats a matrix becomes that one, which TMA can load.
fn batch_of<E: Element, const R: usize>(view: ArrayView<'_, E, R>) -> Result<ArrayView<'_, E, 3>, Error> {
    let view = view.broadcast(as_batch(&view.shape()))?;
    Ok(if view.strides()[0] == 0 && view.shape()[0] > 1 { view.slice((..1, .., ..)) } else { view })
}

type Table<'a> = ArrayView<'a, f32, 2>;

/// A step reads one row of a table of scales, with one for each of `length` rows or columns. If those are not
/// neighbours, this gives a copy in which they are.
fn by_steps(table: Table<'_>, length: usize) -> Result<Option<Array<f32, 2>>, Error> {
    let ([blocks, width], [_, stride]) = (table.shape(), table.strides());
    if blocks == 1 || width == 1 || width != length || stride.unsigned_abs() <= 1 {
        return Ok(None);
    }
    let mut turned = table.device().scratch(table.shape())?;
    copy(&mut turned, table).launch()?;
    Ok(Some(turned))
}

/// Each table is `[block of the depth, row or column]`.
fn spread_scales<'a>(
    [a, b]: [Table<'a>; 2],
    [rows, columns]: [usize; 2],
) -> Result<ScalesArgs<Table<'a>, Table<'a>, bool, bool>, Error> {
    let (blocks, b_by_blocks) = (a.shape()[0].max(b.shape()[0]), b.shape()[1] != columns);
    let columns = if b_by_blocks { columns.div_ceil(SCALE_BLOCK) } else { columns };
    Ok(ScalesArgs {
        a: a.broadcast([blocks, rows])?,
        b: b.broadcast([blocks, columns])?,
        by_depth: blocks > 1,
        b_by_blocks,
    })
}
