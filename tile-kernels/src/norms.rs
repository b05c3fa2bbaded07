//! Layer norm and RMSNorm along rows of any length. RMSNorm is the layer norm that takes no mean away and adds no bias.

use tile_core::prelude::*;

use crate::band::{Along, Band, Banded, Block, Blocks, Cut, PART, PerRow, Round, across};
use crate::sizing::{Appetite, Matrix, N, R, Vector};
use crate::{Call, Context, Operation, Reduction, reduce_rows};

/// The rows whose gradients of the gain and the bias one block sums.
const GROUP: i32 = chosen(3);

/// The rounds of sums in [`normalised`].
fn rounds(is_centred: bool) -> &'static [usize] {
    if is_centred { &[1, 2] } else { &[1] }
}

/// The normalised rows, and what each was multiplied by.
///
/// The variance is taken about the mean. What rounding left of the mean is measured in the same pass and taken away too,
/// or it would be scaled up in a row that is nearly constant.
fn normalised<'a>(band: Band<'a>, x: Along<'a>, is_centred: bool, epsilon: Val<f32>) -> (Along<'a>, PerRow) {
    let square = |x: Block| x * x;
    if !is_centred {
        let [squares] = band.means(0, &|j| [square(x(j))]);
        let scale = fast::rsqrt(squares + epsilon);
        return (band.keep(move |j| x(j) * across(scale)), scale);
    }
    let [mean] = band.means(0, &|j| [x(j)]);
    let x = band.keep(move |j| x(j) - across(mean));
    let [rest, squares] = band.means(1, &|j| [x(j), square(x(j))]);
    let scale = fast::rsqrt(rest.mul_add(-rest, squares).abs() + epsilon);
    (band.keep(move |j| x(j).mul_add(across(scale), across(-rest * scale))), scale)
}

/// Adds `x` to `residual`, and gives the sum as it was stored.
fn added<'a, E: Float>(band: Band<'a>, residual: &'a mut Banded<E>, x: Along<'_>) -> Along<'a> {
    let sum = |j, old: &Blocks<E>| old.load((0, j)).cast::<f32>() + x(j);
    if !band.fits() {
        if band.is_first() {
            band.update(residual, val(0), &sum);
        }
        return band.load_own(residual);
    }
    let held = sum(val(0), residual.tiles(shape![R, N]));
    band.store(residual, &|_| held);
    band.keep(move |_| held.cast::<E>().cast())
}

#[kernel]
fn norm_rows<E: Float, W: Float>(
    y: &mut Banded<E>,
    residual: Option<&mut Banded<E>>,
    x: &Matrix<E>,
    gain: &Vector<W>,
    bias: Option<&Vector<W>>,
    epsilon: Val<f32>,
    round: Round<'_>,
) {
    let band = Band::of(&round, x.extent(1));
    // A short row waits for memory once. A long one has no registers to spare for its gain until it is reduced.
    let (x, early_gain) = (band.load(x), (resolved(N) <= 2048).then(|| band.load_columns(gain)));
    let x = if let Some(residual) = residual { added(band, residual, x) } else { x };
    let (x, _) = normalised(band, x, bias.is_some(), epsilon);
    let gain = early_gain.unwrap_or_else(|| band.load_columns(gain));
    match bias.map(|bias| band.load_columns(bias)) {
        Some(bias) => band.store(y, &|j| x(j).mul_add(gain(j), bias(j))),
        None => band.store(y, &|j| x(j) * gain(j)),
    }
}

/// Each block sums its own rows into a row of partial results for the gain and, in a layer norm, a second for the bias. That
/// needs no atomics, so it gives the same bits on every run.
#[kernel]
fn norm_gradients<E: Float, W: Float>(
    dx: &mut Tensor_2<E, GROUP, PART>,
    mut partials: Vec<&mut Tensor_2<f32, 1, PART>>,
    [dy, x]: [&Matrix<E>; 2],
    gain: &Vector<W>,
    epsilon: Val<f32>,
    round: Round<'_>,
) {
    let (group, is_centred) = (Band::of(&round, x.extent(1)), partials.len() == 2);
    let (gain, next) = (group.load_columns(gain), rounds(is_centred).iter().sum());
    let (mut dgain, mut dbias) = (Block::default(), Block::default());
    for step in 0..dx.extent(0).div_ceil(resolved(R)) {
        let band = group.at(group.index * (resolved(GROUP) / resolved(R)) + step);
        let dy = band.load(dy);
        let (x, scale) = normalised(band, band.load(x), is_centred, epsilon);
        let [along_x, level] = match is_centred {
            true => band.means(next, &|j| [dy(j) * gain(j) * x(j), dy(j) * gain(j)]),
            false => [band.means(next, &|j| [dy(j) * gain(j) * x(j)])[0], PerRow::default()],
        };
        if band.is_last() {
            band.update(dx, step, &|j, _| {
                dy(j).mul_add(gain(j), x(j).mul_add(across(-along_x), across(-level))) * across(scale)
            });
        }
        if band.fits() {
            dgain = dy(val(0)).mul_add(x(val(0)), dgain);
            dbias += dy(val(0));
        } else if band.is_last() {
            for j in 0..band.tiles() {
                sum_columns(&mut partials, j, [dy(j) * x(j), dy(j)], true);
            }
        }
    }
    if group.fits() {
        sum_columns(&mut partials, val(0), [dgain, dbias], false);
    }
}

/// Stores or adds the sums of each term's columns to tile `j` of that term's `sums`, if it has any.
fn sum_columns(sums: &mut [&mut Tensor_2<f32, 1, PART>], j: Val<i32>, terms: [Block; 2], adds: bool) {
    for (sums, term) in sums.iter_mut().zip(terms) {
        let sums = sums.at_mut(0).tiles_mut(shape![N]);
        let sum = reduce_sum(term, Axis::<0>);
        sums.store(j, if adds { sums.load(j) + sum } else { sum });
    }
}

fn check_epsilon(context: &Context, epsilon: f32) -> Result<(), Error> {
    if epsilon >= 0.0 { Ok(()) } else { Err(context.refusal(format!("`epsilon` must be 0 or more, not {epsilon}"))) }
}

fn forward<E: Float, W: Float>(
    context: &Context,
    (mut y, mut residual): (ArrayViewMut<'_, E, 2>, Option<ArrayViewMut<'_, E, 2>>),
    x: ArrayView<'_, E, 2>,
    (gain, bias): (ArrayView<'_, W, 1>, Option<ArrayView<'_, W, 1>>),
    epsilon: f32,
) -> Result<(), Error> {
    context.same_shape(("y", &y.shape()), ("x", &x.shape()))?;
    residual.iter().try_for_each(|residual| context.same_shape(("residual", &residual.shape()), ("x", &x.shape())))?;
    context.one_for_each(("gain", gain.shape()), 1, ("x", x.shape()))?;
    bias.iter().try_for_each(|bias| context.one_for_each(("bias", bias.shape()), 1, ("x", x.shape())))?;
    check_epsilon(context, epsilon)?;
    let cut = Cut::of(context, x)?;
    cut.run(x.device(), rounds(bias.is_some()), |round| {
        let (y, residual) = (y.view_mut().partition(), residual.as_mut().map(|it| it.view_mut().partition()));
        context.launch(norm_rows(y, residual, x, gain, bias, epsilon, round).extents(cut.extents))
    })
}

/// `sums` has the gradient of the gain and, for a layer norm, that of the bias.
fn backward<E: Float, W: Float>(
    context: &Context,
    mut dx: ArrayViewMut<'_, E, 2>,
    sums: Vec<ArrayViewMut<'_, W, 1>>,
    [dy, x]: [ArrayView<'_, E, 2>; 2],
    gain: ArrayView<'_, W, 1>,
    epsilon: f32,
) -> Result<(), Error> {
    context.same_shape(("dx", &dx.shape()), ("x", &x.shape()))?;
    context.same_shape(("dy", &dy.shape()), ("x", &x.shape()))?;
    context.one_for_each(("gain", gain.shape()), 1, ("x", x.shape()))?;
    for (name, sum) in ["dgain", "dbias"].into_iter().zip(&sums) {
        context.one_for_each((name, sum.shape()), 1, ("x", x.shape()))?;
    }
    check_epsilon(context, epsilon)?;
    let (appetite, [rows, width]) = (Appetite::of(x.device()), x.shape());
    // Running sums leave room for half the usual row. Longer rows add to memory, which several do together.
    let own = if 2 * width <= appetite.capacity {
        appetite.whole_rows(x.shape())
    } else {
        [rows.next_power_of_two().min(4), appetite.elements]
    };
    let tile @ [band, columns] = context.tiles_or(own)?;
    // A group is long enough that its partial results are a small share of the traffic.
    let group = (4 * rows / appetite.blocks).next_power_of_two().max(8).max(band);
    let (cut, shape) = (Cut::in_tiles(x, tile, group), [sums.len(), rows.div_ceil(group), width]);
    let mut partials = if width <= columns { x.device().scratch(shape) } else { x.device().zeros(shape) }?;
    let warps = if width <= columns { (columns / 256).clamp(4, 16) } else { (band * columns / 512).clamp(4, 8) } as u32;
    cut.run(x.device(), &[rounds(sums.len() == 2), &[sums.len()]].concat(), |round| {
        let partials = partials.view_mut().chunks(0, 1).map(|rows| rows.at::<2>(0).partition());
        let gradients = norm_gradients(dx.view_mut().partition(), partials, [dy, x], gain, epsilon, round);
        context.launch(gradients.extents([band, columns, cut.extents[2], group]).warps(warps))
    })?;
    let mut sums = sums.into_iter().enumerate();
    sums.try_for_each(|(which, sum)| reduce_rows(sum, partials.at(which).t(), Reduction::Sum).launch())
}

/// Divides each row by the root of `epsilon` plus its mean square, and multiplies it by `gain`. Its tiles, like those of
/// every norm, are `[rows, columns]`.
#[track_caller]
pub fn rms_norm<'a, E: Float, W: Float>(
    y: impl Into<ArrayViewMut<'a, E, 2>>,
    x: impl Into<ArrayView<'a, E, 2>>,
    gain: impl Into<ArrayView<'a, W, 1>>,
    epsilon: f32,
) -> Call<impl Operation + 'a> {
    let (y, x, gain) = (y.into(), x.into(), gain.into());
    Call::new("rms_norm", move |context: &Context| forward(context, (y, None), x, (gain, None), epsilon))
}

/// Adds `x` to `residual`, and sets `y` to the [`rms_norm`] of that, in one kernel.
#[track_caller]
pub fn add_rms_norm<'a, E: Float, W: Float>(
    y: impl Into<ArrayViewMut<'a, E, 2>>,
    residual: impl Into<ArrayViewMut<'a, E, 2>>,
    x: impl Into<ArrayView<'a, E, 2>>,
    gain: impl Into<ArrayView<'a, W, 1>>,
    epsilon: f32,
) -> Call<impl Operation + 'a> {
    let (outputs, x, gain) = ((y.into(), Some(residual.into())), x.into(), gain.into());
    Call::new("add_rms_norm", move |context: &Context| forward(context, outputs, x, (gain, None), epsilon))
}

/// `(x - mean) / sqrt(variance + epsilon) * gain + bias`, with the mean and the variance of each row.
#[track_caller]
pub fn layer_norm<'a, E: Float, W: Float>(
    y: impl Into<ArrayViewMut<'a, E, 2>>,
    x: impl Into<ArrayView<'a, E, 2>>,
    gain: impl Into<ArrayView<'a, W, 1>>,
    bias: impl Into<ArrayView<'a, W, 1>>,
    epsilon: f32,
) -> Call<impl Operation + 'a> {
    let (y, x, weights) = (y.into(), x.into(), (gain.into(), Some(bias.into())));
    Call::new("layer_norm", move |context: &Context| forward(context, (y, None), x, weights, epsilon))
}

/// The gradients of [`rms_norm`], from that of its result and from its inputs.
#[track_caller]
pub fn rms_norm_backward<'a, E: Float, W: Float>(
    dx: impl Into<ArrayViewMut<'a, E, 2>>,
    dgain: impl Into<ArrayViewMut<'a, W, 1>>,
    dy: impl Into<ArrayView<'a, E, 2>>,
    x: impl Into<ArrayView<'a, E, 2>>,
    gain: impl Into<ArrayView<'a, W, 1>>,
    epsilon: f32,
) -> Call<impl Operation + 'a> {
    let (dx, sums, inputs, gain) = (dx.into(), vec![dgain.into()], [dy.into(), x.into()], gain.into());
    Call::new("rms_norm_backward", move |context: &Context| backward(context, dx, sums, inputs, gain, epsilon))
}

/// The gradients of [`layer_norm`], from that of its result and from its inputs.
#[track_caller]
pub fn layer_norm_backward<'a, E: Float, W: Float>(
    dx: impl Into<ArrayViewMut<'a, E, 2>>,
    dgain: impl Into<ArrayViewMut<'a, W, 1>>,
    dbias: impl Into<ArrayViewMut<'a, W, 1>>,
    dy: impl Into<ArrayView<'a, E, 2>>,
    x: impl Into<ArrayView<'a, E, 2>>,
    gain: impl Into<ArrayView<'a, W, 1>>,
    epsilon: f32,
) -> Call<impl Operation + 'a> {
    let (dx, sums, inputs, gain) = (dx.into(), vec![dgain.into(), dbias.into()], [dy.into(), x.into()], gain.into());
    Call::new("layer_norm_backward", move |context: &Context| backward(context, dx, sums, inputs, gain, epsilon))
}
