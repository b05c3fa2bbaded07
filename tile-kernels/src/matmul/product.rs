//! The kernels of every product, whatever its factors, and the launches that split its sums.

use tile_dsl::launch::{Arg, Outliving};
use tile_dsl::prelude::*;

use super::{Epilogue, K, M, N, Place, Sums};
use crate::Context;

/// What is multiplied: a kernel parameter that can work out a tile of sums.
pub trait Factors: Parameter + 'static {
    /// The rows and columns of the result.
    fn size(&self) -> (Val<i32>, Val<i32>);

    /// Sums a `share` of the depth, in steps of `K`.
    fn sums(self, place: Place, share: Share) -> Sums;
}

/// Which of how many parts of the depth a block sums, unless it sums all.
#[derive(Clone, Copy)]
pub struct Share(Option<(Val<i32>, Val<i32>)>);

impl Share {
    /// Its first step and its number of steps, out of `all`. Every share has as many, so the last may run past the edge.
    pub fn steps(self, all: Val<i32>) -> (Val<i32>, Val<i32>) {
        let Some((part, parts)) = self.0 else { return (val(0), all) };
        let each = all.div_ceil(parts);
        (part * each, each)
    }
}

/// With `splits`, `c` has that many matrices of partial sums for each of the batch.
#[kernel]
fn matmul_tiles<C: Float, F: Factors, T: Epilogue>(
    c: &mut Tensor_3<C, 1, M, N>,
    factors: F,
    epilogue: T,
    Known(accumulate): Known<bool>,
    splits: Option<Val<i32>>,
) {
    let (layer, i, j) = c.tile_index();
    let (batch, share) = (splits.map_or(layer, |splits| layer / splits), splits.map(|splits| (layer % splits, splits)));
    let place = Place { batch, index: (i, j), group: None, size: factors.size() };
    finish(c.at_mut(0), factors.sums(place, Share(share)), (epilogue, place), accumulate);
}

/// The partial sums of groups, as `[row, split, column]`.
#[kernel]
fn grouped_matmul_shares<F: Factors>(sums: &mut Segment<Tensor_3<f32, M, 1, N>>, factors: F, splits: Val<i32>) {
    let (i, split, j) = sums.tile_index();
    let place = Place { batch: sums.index(), index: (i, j), group: Some(sums.bounds()), size: factors.size() };
    sums.store(factors.sums(place, Share(Some((split, splits)))).reshape(shape![M, 1, N]));
}

#[kernel]
fn grouped_matmul_tiles<C: Float, F: Factors, T: Epilogue>(
    c: &mut Segment<Tensor_2<C, M, N>>,
    factors: F,
    epilogue: T,
    Known(accumulate): Known<bool>,
) {
    let place = Place { batch: c.index(), index: c.tile_index(), group: Some(c.bounds()), size: factors.size() };
    finish(c, factors.sums(place, Share(None)), (epilogue, place), accumulate);
}

fn finish<C: Float>(
    c: &mut Tensor_2<C, M, N>,
    sums: Sums,
    (epilogue, place): (impl Epilogue, Place),
    accumulate: bool,
) {
    let old = || c.load().cast::<f32>();
    let results = epilogue.update(sums, place, &old);
    c.store(if accumulate { results + old() } else { results }.cast::<C>());
}

/// Partial sums, as `[batch, split, row, column]`. They are added in order, so the result repeats.
#[derive(Parameter)]
struct Partials<'a> {
    sums: &'a Tensor_4<f32, -1, -1, -1, -1>,
}

impl Factors for Partials<'static> {
    fn size(&self) -> (Val<i32>, Val<i32>) {
        (self.sums.extent(2), self.sums.extent(3))
    }

    #[device]
    fn sums(self, place: Place, _: Share) -> Sums {
        let parts = match place.group {
            Some((start, end)) => self.sums.at(0).slice((.., start..end, ..)),
            None => self.sums.at(place.batch),
        };
        let (parts, (i, j)) = (parts.tiles(shape![K, M, N]), place.index);
        let mut total = full(shape![K, M, N], 0.0f32);
        for k in 0..parts.count(0) {
            total += parts.load((k, i, j));
        }
        reduce_sum(total, Axis::<0>)
    }
}

fn adding_tiles(columns: usize) -> [usize; 3] {
    let width = columns.next_power_of_two().min(512);
    [512 / width, width, 4]
}

/// Where a product goes, and what happens to it on the way.
pub struct Output<'a, C, T, Inputs> {
    pub c: ArrayViewMut<'a, C, 3>,
    pub epilogue: Inputs,
    pub accumulate: bool,
    pub splits: Option<usize>,
    pub spare_tiles: usize,
    pub kind: std::marker::PhantomData<T>,
}

impl<'a, C: Float, T: Epilogue, Inputs: Arg<'a, fn(T)>> Output<'a, C, T, Inputs> {
    /// Queues the product of `factors`, whose depth is cut into `splits` parts unless the caller chose.
    pub fn launch<'b, F: Factors>(
        self,
        context: &Context,
        factors: impl Arg<'b, fn(F)>,
        tiles: [usize; 3],
        splits: usize,
    ) -> Result<(), Error> {
        let splits = context.splits(self.splits, splits)?;
        let (Output { c, epilogue, accumulate, .. }, whole) = (self, None::<i32>);
        let (factors, epilogue) = (Outliving::new(factors), Outliving::new(epilogue));
        if splits == 1 {
            return context
                .launch(matmul_tiles::<C, F, T>(c.partition(), factors, epilogue, accumulate, whole).extents(tiles));
        }
        let [batch, rows, columns] = c.shape();
        let mut sums = c.device().scratch::<f32, 3>([batch * splits, rows, columns])?;
        context.launch(
            matmul_tiles::<f32, F, ()>(sums.partition(), factors, (), false, Some(splits as i32)).extents(tiles),
        )?;
        let sums = PartialsArgs { sums: sums.reshape([batch, splits, rows, columns])? };
        matmul_tiles::<C, Partials, T>(c.partition(), sums, epilogue, accumulate, whole)
            .extents(adding_tiles(columns))
            .launch()
    }

    /// Queues a product in which each segment of the rows has its own right factor.
    pub fn launch_grouped<'b, F: Factors>(
        self,
        context: &Context,
        factors: impl Arg<'b, fn(F)>,
        tiles: [usize; 3],
        (splits, groups): (usize, &'a Segments),
    ) -> Result<(), Error> {
        let (splits, [_, rows, columns], device) =
            (context.splits(self.splits, splits)?, self.c.shape(), groups.offsets().device().clone());
        let (c, accumulate) = (self.c.at::<2>(0).partition().segments(groups), self.accumulate);
        let (factors, epilogue) = (Outliving::new(factors), Outliving::new(self.epilogue));
        if splits == 1 {
            return context.launch(grouped_matmul_tiles::<C, F, T>(c, factors, epilogue, accumulate).extents(tiles));
        }
        let mut sums = device.scratch::<f32, 4>([1, splits, rows, columns])?;
        let shares = sums.view_mut().at::<3>(0).permute([1, 0, 2]).partition().segments(groups);
        context.launch(grouped_matmul_shares::<F>(shares, factors, splits as i32).extents(tiles))?;
        let kernel = grouped_matmul_tiles::<C, Partials, T>(c, PartialsArgs { sums: &sums }, epilogue, accumulate);
        kernel.extents(adding_tiles(columns)).launch()
    }
}
