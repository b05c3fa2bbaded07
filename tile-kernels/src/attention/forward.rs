//! Attention over whole sequences.

use tile_dsl::launch::Outliving;
use tile_dsl::prelude::*;

use super::parts::{Inputs, Owned, Running, dots, load_head};
use super::repair::attention_repair;
use super::{Attention, M, N, Problem, Side, chunks_of};
use crate::{Call, Context, Operation};

#[kernel]
fn attention_forward<E: Float>(mut out: Owned<'_, E, M>, log_sums: Option<Owned<'_, f32, M>>, x: Inputs<'_, E>) {
    let (here, Known(chunks)) = (out.spot(), x.chunks);
    let there = here.across(x.offsets, x.k.extent(2)).at_head(here.head / x.group.0);
    let (queries, keys, values) = (here.rows(x.q), there.rows(x.k), there.rows(x.v));
    let sight = x.window.of_tile(here.index, queries.extent(0), keys.extent(0));
    let (first, end) = sight.reach();
    let q = load_head::<E, M>(queries, here.index, chunks);
    let mut running = Running::new(chunks);
    for j in first..end {
        let scores = sight.mask(dots(&q, &load_head::<E, N>(keys, j, chunks)), j, f32::NEG_INFINITY);
        running.add(scores, x.scale, || load_head(values, j, chunks));
    }
    out.store(&running.mean());
    if let Some(mut log_sums) = log_sums {
        log_sums.store_column(running.log_sums(x.scale));
    }
}

/// `out = softmax(q * k.t() * scale) * v` for each head. A query that sees no key gives zeros.
///
/// Each is `[batch, head, position, column]`. `q` may have several heads for each of `k` and `v`. The tiles are
/// `[queries, keys]`.
#[track_caller]
pub fn attention<'a, E: Float>(
    out: impl Into<ArrayViewMut<'a, E, 4>>,
    q: impl Into<ArrayView<'a, E, 4>>,
    k: impl Into<ArrayView<'a, E, 4>>,
    v: impl Into<ArrayView<'a, E, 4>>,
) -> Call<Attention<'a, E, Forward<'a, E>>> {
    let (problem, pass) =
        (Problem::new([q.into(), k.into(), v.into()]), Forward { out: out.into(), log_sums: None, is_finite: false });
    Call::new("attention", Attention { problem, pass })
}

/// The outputs of [`attention`].
pub struct Forward<'a, E> {
    out: ArrayViewMut<'a, E, 4>,
    log_sums: Option<ArrayViewMut<'a, f32, 3>>,
    is_finite: bool,
}

impl<'a, E> Call<Attention<'a, E, Forward<'a, E>>> {
    /// Also writes the logarithm of each softmax's divisor, as `[batch, head, position]`, for the backward pass.
    pub fn log_sums(mut self, log_sums: impl Into<ArrayViewMut<'a, f32, 3>>) -> Self {
        self.operation.pass.log_sums = Some(log_sums.into());
        self
    }

    /// Saves the short launch that keeps a hidden NaN or infinity in `v` from the queries of its tile.
    pub fn assume_finite(mut self) -> Self {
        self.operation.pass.is_finite = true;
        self
    }
}

impl<E: Float> Operation for Attention<'_, E, Forward<'_, E>> {
    fn run(self, context: &Context) -> Result<(), Error> {
        let Attention { problem, pass: Forward { mut out, log_sums, is_finite } } = self;
        let shape @ [batch, heads, queries, columns] = problem.check(context)?;
        context.same_shape(("out", &out.shape()), ("q", &shape))?;
        if let Some(log_sums) = &log_sums {
            problem.check_log_sums(context, log_sums.shape())?;
        }
        let log_sums = log_sums.map(|sums| sums.reshape([batch, heads, queries, 1])).transpose()?;
        let (gpu, (width, chunks)) = (problem.q.device().hardware(), chunks_of::<E>(columns));
        let [m, n] = context.tiles_or(match gpu {
            None if queries <= 32 => [32, 128],
            None => [128, 128],
            Some(_) if size_of::<E>() == 4 => [32, if columns <= 128 { 32 } else { 16 }],
            Some(gpu) if gpu.capability != (9, 0) && columns > 128 => [64, 32],
            Some(gpu) if batch * heads * queries.div_ceil(128) * 2 <= gpu.multiprocessors as usize => [64, 64],
            Some(_) if queries <= 64 => [64, 64],
            // With a product in flight for each of several chunks, 128 keys would need too many registers.
            Some(gpu) if gpu.capability == (9, 0) && chunks == 1 => [128, 128],
            Some(_) => [128, 64],
        })?;
        let side = Side::Queries;
        let (inputs, log_sums) = (problem.inputs(side, chunks), log_sums.map(|sums| problem.owned(side, sums)));
        let (inputs, log_sums) = (|| Outliving::new(inputs), Outliving::new(log_sums));
        let forward = attention_forward::<E>(problem.owned(side, out.view_mut()), log_sums, inputs());
        context.launch(forward.extents([m, n, width]))?;
        if is_finite || problem.window.before.or(problem.window.after).is_none() {
            return Ok(());
        }
        // Blocks this light all start at once.
        let repair = attention_repair::<E>(problem.owned(side, out), inputs());
        repair
            .extents([1, 32 / size_of::<E>(), width, m])
            .warps((width * chunks * size_of::<E>()).div_ceil(256).next_power_of_two() as u32)
            .stages(1)
            .launch()
    }
}
