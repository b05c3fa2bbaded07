//! Attention: forward, backward, and decoding over a paged cache.

mod backward;
mod decode;
mod forward;
mod parts;
mod repair;

pub use backward::{Backward, attention_backward};
pub use decode::{Decode, PagedCache, decode_attention};
pub use forward::{Forward, attention};
use tile_dsl::launch::Arg;
use tile_dsl::prelude::*;

use self::parts::{Inputs, InputsArgs, Owned, OwnedArgs, WindowArgs};
use crate::{Call, Context};

/// The rows that a block owns, those of the other side that it takes in a step, and the width of a head's chunks.
const M: i32 = chosen(0);
const N: i32 = chosen(1);
const D: i32 = chosen(2);

/// A wider head's sums do not fit a block's registers.
const MAX_COLUMNS: usize = 256;

/// With fewer positions, no sum of them and a window can overflow.
const MAX_POSITIONS: usize = 1 << 29;

/// A `Pass` of attention, [`Forward`] or [`Backward`].
pub struct Attention<'a, E, Pass> {
    problem: Problem<'a, E>,
    pass: Pass,
}

impl<'a, E, Pass> Call<Attention<'a, E, Pass>> {
    /// Hides from each query the keys after its own. The last query lines up with the last key.
    pub fn causal(self) -> Self {
        self.window(usize::MAX, 0)
    }

    /// Shows each query only its own key, and so many before and after it. They line up as for [`causal`](Self::causal).
    /// A key that an earlier call has hidden stays so.
    pub fn window(mut self, before: usize, after: usize) -> Self {
        let window = &mut self.operation.problem.window;
        for (side, reach) in [(&mut window.before, before), (&mut window.after, after)] {
            *side = side.iter().copied().chain((reach < MAX_POSITIONS).then_some(reach as i32)).min();
        }
        self
    }

    /// Sets the positive factor of the scores, which is otherwise one over the root of a head's size.
    pub fn scale(mut self, scale: f32) -> Self {
        self.operation.problem.scale = Some(scale);
        self
    }

    /// Cuts the positions of a batch of one into sequences of any lengths, each of which sees only itself. Positions in
    /// no sequence are left alone.
    pub fn sequences(mut self, queries: &'a Segments, keys: &'a Segments) -> Self {
        self.operation.problem.sequences = Some([queries, keys]);
        self
    }
}

/// What both passes take.
struct Problem<'a, E> {
    q: ArrayView<'a, E, 4>,
    k: ArrayView<'a, E, 4>,
    v: ArrayView<'a, E, 4>,
    window: WindowArgs<Option<i32>, Option<i32>>,
    scale: Option<f32>,
    sequences: Option<[&'a Segments; 2]>,
}

/// Whose rows a kernel's blocks own.
#[derive(Clone, Copy)]
enum Side {
    Queries,
    Keys,
}

impl<'a, E: Float> Problem<'a, E> {
    fn new([q, k, v]: [ArrayView<'a, E, 4>; 3]) -> Self {
        Problem { q, k, v, window: WindowArgs { before: None, after: None }, scale: None, sequences: None }
    }

    /// Gives the shape of `q`.
    fn check(&self, context: &Context) -> Result<[usize; 4], Error> {
        let (q, k) = (("q", &self.q.shape()[..]), ("k", &self.k.shape()[..]));
        context.same_shape(k, ("v", &self.v.shape()))?;
        context.agree(q.1[0] == k.1[0], q, k, "their batches must be as long")?;
        context.agree(q.1[2].max(k.1[2]) < MAX_POSITIONS, q, k, "each must have under 2^29 positions")?;
        check_head(context, q, k, k.1[1])?;
        check_scale(context, self.scale, q.1[3])?;
        if let Some([queries, keys]) = self.sequences.map(|both| both.map(|it| it.offsets().shape())) {
            context.agree(q.1[0] == 1, q, k, "`sequences` cuts a batch of one")?;
            context.same_shape(("the queries' offsets", &queries), ("the keys'", &keys))?;
        }
        Ok(self.q.shape())
    }

    fn check_log_sums(&self, context: &Context, shape: [usize; 3]) -> Result<(), Error> {
        let q = self.q.shape();
        context.agree(shape == q[..3], ("log_sums", &shape), ("q", &q), "there is one for each query of each head")
    }

    fn inputs(&self, side: Side, chunks: usize) -> impl Arg<'_, fn(Inputs<'static, E>)> + Copy {
        let &Problem { q, k, v, window, scale, sequences } = self;
        let offsets = sequences.map(|both| both[1 - side as usize].offsets());
        let (scale, group) = (scale.unwrap_or(usual_scale(q.shape()[3])), (q.shape()[1] / k.shape()[1]) as i32);
        InputsArgs { q, k, v, offsets, window, scale, group, chunks }
    }

    fn owned<'b, O: Float, const L: i32>(
        &'b self,
        side: Side,
        view: ArrayViewMut<'b, O, 4>,
    ) -> impl Arg<'b, fn(Owned<'static, O, L>)> {
        let Some(sequences) = self.sequences else {
            return OwnedArgs { batched: Some(view.partition::<1, 1, L, -1>()), packed: None };
        };
        let packed = view.at::<3>(0).permute([1, 0, 2]).partition::<L, 1, -1>().segments(sequences[side as usize]);
        OwnedArgs { batched: None, packed: Some(packed) }
    }
}

/// Both shapes end in a head's columns, and the queries' heads are their second axis.
fn check_head(context: &Context, q: (&str, &[usize]), k: (&str, &[usize]), key_heads: usize) -> Result<(), Error> {
    let columns = q.1[q.1.len() - 1];
    context.agree(k.1.last() == Some(&columns), q, k, "their heads must have as many columns")?;
    context.agree((1..=MAX_COLUMNS).contains(&columns), q, k, "a head has from 1 to 256 columns")?;
    let rule = "each head of keys must serve as many heads of queries, and at least one";
    context.agree(q.1[1] > 0 && q.1[1].is_multiple_of(key_heads), q, k, rule)
}

/// The kernels scale the largest score, and masked ones, so the factor must keep their order.
fn check_scale(context: &Context, scale: Option<f32>, columns: usize) -> Result<f32, Error> {
    match scale.unwrap_or(usual_scale(columns)) {
        scale if scale > 0.0 && scale.is_finite() => Ok(scale),
        scale => Err(context.refusal(format!("the scale must be positive and finite, not {scale}"))),
    }
}

fn usual_scale(columns: usize) -> f32 {
    (columns as f32).sqrt().recip()
}

/// The width and the number of the chunks of a head. Each chunk of a block's own rows stays in registers if it is narrow,
/// so there are at most three, and multiply-adds, which need far more of a chunk in each thread, get the widest.
fn chunks_of<E>(columns: usize) -> (usize, usize) {
    let padded = match columns {
        _ if size_of::<E>() == 4 => columns.next_power_of_two().max(32),
        ..=128 => columns.next_multiple_of(32),
        _ => columns.next_multiple_of(64),
    };
    let width = (1 << padded.trailing_zeros()).min(128);
    (width, padded / width)
}
