//! The gradients of attention. One kernel owns queries and another keys, so nothing is added atomically and the result
//! repeats. Each works the weights out again from the forward pass's `log_sums`.

use std::f32::consts::LOG2_E;

use tile_dsl::LaunchOptions;
use tile_dsl::prelude::*;

use super::parts::{Head, Inputs, Owned, Spot, add_weighted, dots, load_head};
use super::{Attention, M, N, Problem, Side, chunks_of};
use crate::{Call, Context, Operation};

/// A multiple of both `M` and `N`.
const PADDED: i32 = chosen(3);

/// Where a sequence's tiles of `size` start among the notes. Each sequence starts a tile of its own there, so that
/// notes are read in aligned vectors.
fn first_note(spot: Spot, size: i32) -> Val<i32> {
    let first = spot.sequence.map_or(val(0), |(at, (start, _))| start / resolved(PADDED) + at);
    first * (resolved(PADDED) / size)
}

/// Also writes two rows of `notes` for each head: what turns a query's scores into the logarithms of its weights, and
/// the mean, under those weights, of their gradients. No partition pads segments, so it stores through atomics.
#[kernel]
fn attention_query_gradients<E: Float>(
    mut dq: Owned<'_, E, M>,
    notes: &Atomic_4<f32, -1, -1, 2, -1>,
    x: Inputs<'_, E>,
    out: &Tensor_4<E, -1, -1, -1, -1>,
    d_out: &Tensor_4<E, -1, -1, -1, -1>,
    log_sums: &Tensor_4<f32, -1, -1, -1, -1>,
) {
    let (here, Known(chunks)) = (dq.spot(), x.chunks);
    let there = here.across(x.offsets, x.k.extent(2)).at_head(here.head / x.group.0);
    let (keys, values) = (there.rows(x.k), there.rows(x.v));
    let sight = x.window.of_tile(here.index, here.rows(x.q).extent(0), keys.extent(0));
    let (first, end) = sight.reach();
    let [q, out, d_out] = [x.q, out, d_out].map(|tensor| load_head::<E, M>(here.rows(tensor), here.index, chunks));
    let products =
        (0..chunks).map(|chunk| reduce_sum(out[chunk].cast::<f32>() * d_out[chunk].cast::<f32>(), Axis::<1>));
    let mean = products.reduce(|a, b| a + b).expect("there is a chunk");
    let log_sums = here.rows(log_sums).tiles(shape![M, 1]).padded(0.0f32).load((here.index, 0));
    let (shift, index) = (log_sums.reshape(shape![M]) * -LOG2_E, first_note(here, resolved(M)) + here.index);
    for (row, note) in (0..).zip([shift, mean]) {
        notes.at(here.batch).at(here.head).at(val(row)).tiles(shape![M]).store(index, note);
    }
    let mut sums: Head<f32, M> = vec![Default::default(); chunks];
    for j in first..end {
        let k = load_head::<E, N>(keys, j, chunks);
        let weights = fast::exp2(dots(&q, &k).mul_add(x.scale * LOG2_E, shift.spread(Axis::<1>)));
        let d_weights = dots(&d_out, &load_head::<E, N>(values, j, chunks));
        // The mask comes last, as zero times a hidden value may be NaN.
        add_weighted(&mut sums, sight.mask(weights * (d_weights - mean.spread(Axis::<1>)), j, 0.0), &k);
    }
    dq.store(&scaled(sums, x.scale));
}

/// Its tiles are transposed, with a row for each key. Wide heads have registers for one gradient at a time.
#[kernel]
fn attention_key_gradients<E: Float>(
    dk: Option<Owned<'_, E, M>>,
    dv: Option<Owned<'_, E, M>>,
    x: Inputs<'_, E>,
    d_out: &Tensor_4<E, -1, -1, -1, -1>,
    notes: &Tensor_4<f32, -1, -1, 2, -1>,
) {
    let (here, Known(chunks)) = (dk.as_ref().or(dv.as_ref()).expect("there is an output").spot(), x.chunks);
    let across = here.across(x.offsets, x.q.extent(2));
    let queries = across.rows(x.q);
    let sight = x.window.turned().of_tile(here.index, here.rows(x.k).extent(0), queries.extent(0));
    let (first, end) = sight.reach();
    let [k, v] = [x.k, x.v].map(|tensor| load_head::<E, M>(here.rows(tensor), here.index, chunks));
    let (has_dk, has_dv) = (dk.is_some(), dv.is_some());
    let [mut for_k, mut for_v]: [Head<f32, M>; 2] =
        [has_dk, has_dv].map(|has| vec![Default::default(); chunks * has as usize]);
    for member in 0..val(x.group.0) {
        let there = across.at_head(here.head * x.group.0 + member);
        for j in first..end {
            let [q, d_out] = [x.q, d_out].map(|tensor| load_head::<E, N>(there.rows(tensor), j, chunks));
            let note = |row: i32| -> Tile_2<f32, M, N> {
                let notes = notes.at(there.batch).at(there.head).at(val(row)).tiles(shape![N]);
                notes.padded(0.0f32).load(first_note(there, resolved(N)) + j).spread(Axis::<0>)
            };
            let weights = fast::exp2(dots(&k, &q).mul_add(x.scale * LOG2_E, note(0)));
            add_weighted(&mut for_v, sight.mask(weights, j, 0.0), &d_out);
            add_weighted(&mut for_k, sight.mask(weights * (dots(&v, &d_out) - note(1)), j, 0.0), &q);
        }
    }
    if let Some(mut dk) = dk {
        dk.store(&scaled(for_k, x.scale));
    }
    if let Some(mut dv) = dv {
        dv.store(&for_v);
    }
}

fn scaled(head: Head<f32, M>, scale: Val<f32>) -> Head<f32, M> {
    (0..head.len()).map(|chunk| head[chunk] * scale).collect()
}

/// Writes the gradients of `q`, `k` and `v`, given that of `out`. `out` and `log_sums` are from
/// [`attention`](super::attention) with the same window, scale and sequences.
///
/// The tiles are the queries or keys that a block owns, the keys in a step, and the queries in a step.
#[track_caller]
pub fn attention_backward<'a, E: Float>(
    gradients: [impl Into<ArrayViewMut<'a, E, 4>>; 3],
    inputs: [impl Into<ArrayView<'a, E, 4>>; 3],
    out: impl Into<ArrayView<'a, E, 4>>,
    log_sums: impl Into<ArrayView<'a, f32, 3>>,
    d_out: impl Into<ArrayView<'a, E, 4>>,
) -> Call<Attention<'a, E, Backward<'a, E>>> {
    let gradients = gradients.map(Into::into);
    let pass = Backward { gradients, out: out.into(), log_sums: log_sums.into(), d_out: d_out.into() };
    Call::new("attention_backward", Attention { problem: Problem::new(inputs.map(Into::into)), pass })
}

/// The other arguments of [`attention_backward`].
pub struct Backward<'a, E> {
    gradients: [ArrayViewMut<'a, E, 4>; 3],
    out: ArrayView<'a, E, 4>,
    log_sums: ArrayView<'a, f32, 3>,
    d_out: ArrayView<'a, E, 4>,
}

impl<E: Float> Operation for Attention<'_, E, Backward<'_, E>> {
    fn run(self, context: &Context) -> Result<(), Error> {
        let Attention { problem, pass } = self;
        let ([dq, dk, dv], shape @ [.., columns]) = (&pass.gradients, problem.check(context)?);
        for (name, other) in [("dq", dq.shape()), ("out", pass.out.shape()), ("d_out", pass.d_out.shape())] {
            context.same_shape((name, &other), ("q", &shape))?;
        }
        context.same_shape(("dk", &dk.shape()), ("k", &problem.k.shape()))?;
        context.same_shape(("dv", &dv.shape()), ("v", &problem.v.shape()))?;
        problem.check_log_sums(context, pass.log_sums.shape())?;
        // A block of keys holds two sums, which leaves it the registers for shorter steps.
        let tiles = context.tiles_or(match (problem.q.device().hardware(), columns) {
            (None, _) => [128, 128, 128],
            (Some(_), ..=32) if size_of::<E>() == 4 => [32, 32, 16],
            (Some(gpu), 129..) if size_of::<E>() == 4 && gpu.shared_bytes < 128 << 10 => [8, 16, 8],
            (Some(_), _) if size_of::<E>() == 4 => [16, 16, 8],
            (Some(gpu), ..=64) if gpu.capability == (9, 0) => [128, 64, 64],
            (Some(gpu), ..=128) if gpu.capability == (9, 0) => [128, 64, 32],
            (Some(gpu), _) if gpu.capability == (9, 0) => [64, 32, 32],
            (Some(_), ..=64) => [64, 32, 32],
            (Some(_), ..=128) => [64, 32, 16],
            (Some(_), _) => [32, 16, 16],
        })?;
        pass.launch(context, &problem, tiles)
    }
}

impl<E: Float> Backward<'_, E> {
    fn launch(self, context: &Context, problem: &Problem<'_, E>, [m, keys, n]: [usize; 3]) -> Result<(), Error> {
        let Backward { gradients: [dq, dk, dv], out, log_sums, d_out } = self;
        let [batch, heads, queries, columns] = dq.shape();
        let (log_sums, (width, chunks)) = (log_sums.reshape([batch, heads, queries, 1])?, chunks_of::<E>(columns));
        let (padded, sequences) = (m.max(n), problem.sequences.map_or(1, |[queries, _]| queries.count()));
        let mut notes = dq.device().scratch([batch, heads, 2, (queries / padded + sequences) * padded])?;
        let (dq, inputs) = (problem.owned(Side::Queries, dq), problem.inputs(Side::Queries, chunks));
        let kernel = attention_query_gradients::<E>(dq, notes.atomic(), inputs, out, d_out, log_sums);
        context.launch(kernel.extents([m, keys, width, padded]))?;

        let (inputs, [dk, dv]) =
            (problem.inputs(Side::Keys, chunks), [dk, dv].map(|it| Some(problem.owned(Side::Keys, it))));
        // Without `wgmma`, the keys and values stay in registers too, which four warps lack for a wide head.
        let is_tight = columns > 64 && m == 64 && notes.device().hardware().is_some_and(|gpu| gpu.capability != (9, 0));
        let options = LaunchOptions { warps: is_tight.then_some(8), ..Default::default() };
        let launch = |dk, dv| {
            let kernel = attention_key_gradients::<E>(dk, dv, inputs, d_out, &notes);
            context.launch(kernel.extents([m, n, width, padded]).options(&options))
        };
        if columns <= 128 { launch(dk, dv) } else { launch(dk, None).and_then(|()| launch(None, dv)) }
    }
}
