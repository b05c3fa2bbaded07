//! The cross-entropy of rows of logits, of any length, against one label for each.

use tile_core::Launch;
use tile_core::prelude::*;

use crate::band::{Band, Banded, Block, Cut, PerRow, Round, RoundOf, across};
use crate::sizing::{Matrix, N, R, Vector};
use crate::{Call, Context, Operation};

/// What the loss and its gradient need to know of a band.
#[derive(Clone, Copy)]
struct Scores {
    labels: Tile_1<i32, R>,
    top: PerRow,
    total: PerRow,
}

impl Scores {
    #[device]
    fn of<I: Integer>(band: Band<'_>, logits: &dyn Fn(Val<i32>) -> Block, labels: &Vector<I>) -> Scores {
        let labels = band.load_rows(labels);
        let is_ignored = labels.lt(I::default());
        let is_valid = is_ignored | (labels.cast::<u64>() < band.width.cast::<u64>());
        let labels_in_range = reduce_all(is_valid, Axis::<0>);
        assert!(
            labels_in_range,
            "in `cross_entropy`, a label is past the end of its row of `logits`; keep each of `labels` below the number \
             of columns, or make it negative to ignore its row"
        );
        let (top, total) = band.top_and_total(logits);
        Scores { labels: select(is_ignored | !is_valid, -1, labels.cast::<i32>()), top, total }
    }

    fn is_label(self, band: Band<'_>, j: Val<i32>) -> Tile_2<bool, R, N> {
        iota(shape![N]).spread(Axis::<0>).eq(across(self.labels - band.in_row(j) * resolved(N)))
    }

    /// The band's first row is `first` of `matrix`. A short row holds its label's logit too near to be worth a load.
    fn losses<E: Float, const D: i32, const W: i32>(
        self,
        band: Band<'_>,
        logits: &dyn Fn(Val<i32>) -> Block,
        (matrix, first): (&Tensor_2<E, D, W>, Val<i32>),
    ) -> PerRow {
        let counts = self.labels.ge(0);
        let picked = if band.fits() && resolved(N) <= 4096 {
            reduce_sum(select(self.is_label(band, val(0)), logits(val(0)), 0.0), Axis::<1>)
        } else {
            matrix.masked(counts).gather((iota(shape![R]) + first, self.labels)).cast::<f32>()
        };
        select(counts, self.top - picked + self.total.ln(), 0.0)
    }

    /// The gradient of tile `j` of the logits, given that of the losses.
    fn gradient(self, band: Band<'_>, j: Val<i32>, logits: Block, dlosses: PerRow) -> Block {
        let share = fast::exp(logits - across(self.top)) * across(dlosses * fast::recip(self.total));
        select(across(self.labels.ge(0)), select(self.is_label(band, j), share - across(dlosses), share), 0.0)
    }
}

/// Only the last round has `losses`, and it has one block for each band.
#[kernel]
fn cross_entropy_losses<E: Float, I: Integer>(
    losses: Option<&mut Tensor_1<f32, R>>,
    matrix: &Matrix<E>,
    labels: &Vector<I>,
    round: Round<'_>,
) {
    let band = Band::of(&round, matrix.extent(1));
    let logits = band.load(matrix);
    let scores = Scores::of(band, &logits, labels);
    if let Some(losses) = losses {
        losses.store(scores.losses(band, &logits, (matrix, band.index * resolved(R))));
    }
}

#[kernel]
fn cross_entropy_gradient<E: Float, I: Integer>(
    dlogits: &mut Banded<E>,
    dlosses: &Vector<f32>,
    logits: &Matrix<E>,
    labels: &Vector<I>,
    round: Round<'_>,
) {
    let band = Band::of(&round, logits.extent(1));
    let (logits, dlosses) = (band.load(logits), band.load_rows(dlosses));
    let scores = Scores::of(band, &logits, labels);
    band.store(dlogits, &|j| scores.gradient(band, j, logits(j), dlosses));
}

/// It has `losses` only where a block has whole rows.
#[kernel]
fn cross_entropy_overwrite<E: Float, I: Integer>(
    losses: Option<&mut Tensor_1<f32, R>>,
    piece: &mut Banded<E>,
    labels: &Vector<I>,
    (scale, width): (Val<f32>, Val<i32>),
    round: Round<'_>,
) {
    let band = Band::of(&round, if losses.is_some() { piece.extent(1) } else { width });
    let logits = band.load_own(piece);
    let scores = Scores::of(band, &logits, labels);
    if let Some(losses) = losses {
        losses.store(scores.losses(band, &logits, (piece, val(0))));
    }
    drop(logits);
    band.update(piece, val(0), &|j, old| scores.gradient(band, j, old.load((0, j)).cast(), full(shape![R], scale)));
}

/// Checks the vectors beside the logits.
fn plan<E: Float>(
    context: &Context,
    losses: (&str, [usize; 1]),
    logits: ArrayView<'_, E, 2>,
    labels: [usize; 1],
) -> Result<Cut, Error> {
    context.one_for_each(losses, 0, ("logits", logits.shape()))?;
    context.one_for_each(("labels", labels), 0, ("logits", logits.shape()))?;
    Cut::of(context, logits)
}

/// Each warp loads its rows' labels, so it takes many logits for them.
fn sized<'a>(kernel: Launch<'a>, cut: &Cut) -> Launch<'a> {
    let (kernel, elements) = (kernel.extents(cut.extents), cut.extents[0] * cut.extents[1]);
    if elements < 4096 { kernel.warps(elements.div_ceil(1024) as u32) } else { kernel }
}

/// One round of the losses.
fn launch_losses<E: Float, I: Integer>(
    (context, cut): (&Context, &Cut),
    losses: ArrayViewMut<'_, f32, 1>,
    (logits, labels): (ArrayView<'_, E, 2>, ArrayView<'_, I, 1>),
    round: RoundOf<'_>,
) -> Result<(), Error> {
    let is_last = round.is_last();
    let kernel = sized(cross_entropy_losses(is_last.then(|| losses.partition()), logits, labels, round), cut);
    context.launch(if is_last { kernel } else { kernel.grid(cut.grid()) })
}

/// Each row's loss, `-ln(softmax(logits)[label])`. A row with a negative label has a loss and a gradient of zero, and a
/// label past the end fails a check. Its tiles are `[rows, columns]`.
#[track_caller]
pub fn cross_entropy<'a, E: Float, I: Integer>(
    losses: impl Into<ArrayViewMut<'a, f32, 1>>,
    logits: impl Into<ArrayView<'a, E, 2>>,
    labels: impl Into<ArrayView<'a, I, 1>>,
) -> Call<impl Operation + 'a> {
    let (mut losses, logits, labels) = (losses.into(), logits.into(), labels.into());
    Call::new("cross_entropy", move |context: &Context| {
        let cut = plan(context, ("losses", losses.shape()), logits, labels.shape())?;
        cut.run(labels.device(), &[2], |round| {
            launch_losses((context, &cut), losses.view_mut(), (logits, labels), round)
        })
    })
}

/// The gradient of [`cross_entropy`], from that of each loss and from its inputs.
#[track_caller]
pub fn cross_entropy_backward<'a, E: Float, I: Integer>(
    dlogits: impl Into<ArrayViewMut<'a, E, 2>>,
    dlosses: impl Into<ArrayView<'a, f32, 1>>,
    logits: impl Into<ArrayView<'a, E, 2>>,
    labels: impl Into<ArrayView<'a, I, 1>>,
) -> Call<impl Operation + 'a> {
    let (mut dlogits, dlosses, logits, labels) = (dlogits.into(), dlosses.into(), logits.into(), labels.into());
    Call::new("cross_entropy_backward", move |context: &Context| {
        context.same_shape(("dlogits", &dlogits.shape()), ("logits", &logits.shape()))?;
        let cut = plan(context, ("dlosses", dlosses.shape()), logits, labels.shape())?;
        cut.run(labels.device(), &[2], |round| {
            context.launch(sized(
                cross_entropy_gradient(dlogits.view_mut().partition(), dlosses, logits, labels, round),
                &cut,
            ))
        })
    })
}

/// [`cross_entropy`] that also overwrites the logits with the gradient of `scale` times the sum of the losses, so that a
/// large vocabulary needs no second array.
#[track_caller]
pub fn cross_entropy_in_place<'a, E: Float, I: Integer>(
    losses: impl Into<ArrayViewMut<'a, f32, 1>>,
    logits: impl Into<ArrayViewMut<'a, E, 2>>,
    labels: impl Into<ArrayView<'a, I, 1>>,
    scale: f32,
) -> Call<impl Operation + 'a> {
    let (mut losses, mut logits, labels) = (losses.into(), logits.into(), labels.into());
    Call::new("cross_entropy_in_place", move |context: &Context| {
        let cut = plan(context, ("losses", losses.shape()), logits.view(), labels.shape())?;
        let (is_whole, numbers) = (cut.grid()[1] == 1, (scale, logits.shape()[1] as i32));
        cut.run(labels.device(), &[2], |round| {
            if !round.is_last() {
                return launch_losses((context, &cut), losses.view_mut(), (logits.view(), labels), round);
            }
            // A label's logit may lie in another block's part, so it is read before any is overwritten.
            if !is_whole {
                launch_losses((context, &cut), losses.view_mut(), (logits.view(), labels), round.again())?;
            }
            let (losses, logits) = (is_whole.then(|| losses.view_mut().partition()), logits.view_mut().partition());
            context.launch(sized(cross_entropy_overwrite(losses, logits, labels, numbers, round), &cut))
        })
    })
}
