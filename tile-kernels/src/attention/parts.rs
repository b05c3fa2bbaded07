//! What the attention kernels share: heads in chunks, the running softmax, windows, and where a block's rows lie.

use std::f32::consts::{LN_2, LOG2_E};

use tile_dsl::prelude::*;

use super::{D, M, MAX_COLUMNS, N};

const WIDEST: i32 = MAX_COLUMNS as i32;

/// From here on, scaled scores are at least 4 apart, and rounding one soon overflows or underflows its own weight.
const COARSE: f32 = (1 << 25) as f32;

/// `L` rows of a head, in chunks of `D` columns. So a head of 96 is three chunks of 32, and wastes no products.
pub type Head<E, const L: i32> = Vec<Tile_2<E, L, D>>;

/// What hangs over is zero, so no sum has a length to keep track of. [`Sight`] hides such keys.
pub fn load_head<E: Float, const L: i32>(rows: &Tensor_2<E, -1, -1>, index: Val<i32>, chunks: usize) -> Head<E, L> {
    (0..chunks as i32).map(|chunk| rows.tiles(shape![L, D]).padded(E::default()).load((index, chunk))).collect()
}

pub fn store_head<E: Float, const L: i32, const W: i32>(
    rows: &mut Tensor_2<E, L, -1>,
    index: Val<i32>,
    head: &[Tile_2<f32, M, W>],
) {
    for (chunk, tile) in (0..).zip(head) {
        rows.tiles_mut(shape![M, W]).store((index, chunk), tile.cast::<E>());
    }
}

/// The dot product of each row of `a` with each row of `b`.
pub fn dots<E: Float>(a: &[Tile_2<E, M, D>], b: &[Tile_2<E, N, D>]) -> Tile_2<f32, M, N> {
    (0..a.len()).fold(full(shape![M, N], 0.0f32), |sums, chunk| mma(a[chunk], b[chunk].transpose(), sums))
}

/// Adds `weights * rows` to `sums`.
pub fn add_weighted<E: Float>(sums: &mut [Tile_2<f32, M, D>], weights: Tile_2<f32, M, N>, rows: &[Tile_2<E, N, D>]) {
    let weights = weights.cast::<E>();
    (0..sums.len()).for_each(|chunk| sums[chunk] = mma(weights, rows[chunk], sums[chunk]));
}

/// A weighted sum of values, whose weights are the softmax of the scores so far. It works in base 2.
#[derive(Carry)]
pub struct Running {
    top: Tile_1<f32, M>,
    total: Tile_1<f32, M>,
    sums: Head<f32, M>,
}

impl Running {
    /// `top` starts finite, so that a row whose scores are all masked gets weights of zero, and no NaN.
    pub fn new(chunks: usize) -> Self {
        Running { top: full(shape![M], f32::MIN), total: Default::default(), sums: vec![Default::default(); chunks] }
    }

    /// Takes in more scores, and then their values.
    pub fn add<E: Float>(&mut self, scores: Tile_2<f32, M, N>, scale: Val<f32>, values: impl FnOnce() -> Head<E, N>) {
        let scale = scale * LOG2_E;
        let (highest, factor) = (reduce_max(scores, Axis::<1>), |top| factor_at(top, scale));
        let top = self.top.max(highest * factor(highest * scale));
        let weights = fast::exp2(scores.mul_add(factor(top).spread(Axis::<1>), (-top).spread(Axis::<1>)));
        let decay = fast::exp2(self.top - top);
        (self.top, self.total) = (top, self.total.mul_add(decay, reduce_sum(weights, Axis::<1>)));
        let values = values();
        (0..self.sums.len()).for_each(|chunk| self.sums[chunk] *= decay.spread(Axis::<1>));
        add_weighted(&mut self.sums, weights, &values);
    }

    /// The result, which is zero for a row that saw nothing.
    pub fn mean(&self) -> Head<f32, M> {
        let share = select(self.total.eq(0.0), 0.0f32, fast::recip(self.total));
        (0..self.sums.len()).map(|chunk| self.sums[chunk] * share.spread(Axis::<1>)).collect()
    }

    /// The natural logarithm of the sum of the exponentials of each row's scaled scores.
    pub fn log_sums(&self, scale: Val<f32>) -> Tile_1<f32, M> {
        let scale = scale * LOG2_E;
        let top = select(self.top.abs().lt(COARSE), self.top, self.top * (scale * fast::recip(raised(scale))));
        (top + fast::log2(self.total)) * LN_2
    }
}

/// The factor of the scores in a row whose largest, once scaled, is `top`. A product with a power of two is exact.
fn factor_at(top: Tile_1<f32, M>, scale: Val<f32>) -> Tile_1<f32, M> {
    select(top.abs().lt(COARSE), full(shape![M], scale), raised(scale))
}

/// The next power of two.
fn raised(scale: Val<f32>) -> Val<f32> {
    ((scale.bitcast::<u32>() + 0x007f_ffff) & 0xff80_0000).bitcast()
}

/// How far a row sees to either side of the column that it lines up with. The last row lines up with the last column.
#[derive(Clone, Copy, Parameter)]
pub struct Window {
    pub before: Option<Val<i32>>,
    pub after: Option<Val<i32>>,
}

/// What the rows of one tile see: row `r` sees the columns from `r + low` to `r + high`.
#[derive(Clone, Copy)]
pub struct Sight {
    first_row: Val<i32>,
    columns: Val<i32>,
    low: Option<Val<i32>>,
    high: Option<Val<i32>>,
}

impl Window {
    /// The same pairs, as the columns see the rows.
    pub fn turned(self) -> Window {
        Window { before: self.after, after: self.before }
    }

    pub fn of_tile(self, index: Val<i32>, rows: Val<i32>, columns: Val<i32>) -> Sight {
        let lead = columns - rows;
        Sight {
            first_row: index * resolved(M),
            columns,
            low: self.before.map(|n| lead - n),
            high: self.after.map(|n| lead + n),
        }
    }
}

impl Sight {
    /// The columns that the first row sees.
    pub fn seen(self) -> (Val<i32>, Val<i32>) {
        let end = self.high.map_or(self.columns, |high| (self.first_row + high + 1).max(0).min(self.columns));
        (self.low.map_or(val(0), |low| (self.first_row + low).max(0).min(end)), end)
    }

    /// The first tile of `N` columns of which any row sees any, and the end of those.
    pub fn reach(self) -> (Val<i32>, Val<i32>) {
        let count = self.columns.div_ceil(resolved(N));
        (
            self.low.map_or(val(0), |low| (self.first_row + low).max(0) / resolved(N)),
            self.high.map_or(count, |high| (self.first_row + resolved(M) + high).div_ceil(resolved(N)).min(count)),
        )
    }

    /// Tile `index` along the columns, with `hidden` wherever the row does not see the column.
    pub fn mask(self, mut tile: Tile_2<f32, M, N>, index: Val<i32>, hidden: f32) -> Tile_2<f32, M, N> {
        let rows = iota(shape![M]) + self.first_row;
        let columns: Tile_2<i32, M, N> = (iota(shape![N]) + index * resolved(N)).spread(Axis::<0>);
        if let Some(low) = self.low {
            tile = select(columns.ge((rows + low).spread(Axis::<1>)), tile, hidden);
        }
        if let Some(high) = self.high {
            tile = select(columns.le((rows + high).spread(Axis::<1>)), tile, hidden);
        }
        select(columns.lt(self.columns), tile, hidden)
    }
}

/// A block's `L` rows of one head of an output. One field holds them.
#[derive(Parameter, Carry)]
pub struct Owned<'a, E: Element, const L: i32> {
    /// `[batch, head, position, column]`.
    pub batched: Option<&'a mut Tensor_4<E, 1, 1, L, -1>>,
    /// `[position, head, column]`, for sequences that lie end to end.
    pub packed: Option<&'a mut Segment<Tensor_3<E, L, 1, -1>>>,
}

/// Where those rows lie.
#[derive(Clone, Copy)]
pub struct Spot {
    pub head: Val<i32>,
    /// Which tile of its sequence it is.
    pub index: Val<i32>,
    pub batch: Val<i32>,
    /// Which packed sequence it is in, with the start and the end.
    pub sequence: Option<(Val<i32>, Bounds)>,
}

type Bounds = (Val<i32>, Val<i32>);

impl<E: Float, const L: i32> Owned<'_, E, L> {
    pub fn spot(&self) -> Spot {
        if let Some(piece) = &self.packed {
            let (index, head, _) = piece.tile_index();
            return Spot { head, index, batch: val(0), sequence: Some((piece.index(), piece.bounds())) };
        }
        let (batch, head, index, _) = self.batched.as_ref().expect("one field holds the rows").tile_index();
        Spot { head, index, batch, sequence: None }
    }

    /// The first row, in a tile as wide as any head.
    pub fn first_row(&self) -> Tile_1<f32, WIDEST> {
        let batched = self.batched.as_ref().map(|piece| piece.load_at((0, 0, 0, 0), shape![1, 1, 1, WIDEST]));
        let packed = self.packed.as_ref().map(|piece| piece.load_at((0, 0, 0), shape![1, 1, WIDEST]));
        let row = batched.map(|row| row.reshape(shape![WIDEST])).or(packed.map(|row| row.reshape(shape![WIDEST])));
        row.expect("one field holds the rows").cast()
    }

    pub fn store<const W: i32>(&mut self, head: &[Tile_2<f32, M, W>]) {
        self.store_at(val(0), head);
    }

    /// Stores tile number `index` of the rows.
    pub fn store_at<const W: i32>(&mut self, index: Val<i32>, head: &[Tile_2<f32, M, W>]) {
        if let Some(piece) = &mut self.batched {
            store_head(piece.at_mut(0).at_mut(0), index, head);
        }
        if let Some(piece) = &mut self.packed {
            for (chunk, tile) in (0..).zip(head) {
                piece.tiles_mut(shape![M, 1, W]).store((index, 0, chunk), tile.cast::<E>().reshape(shape![M, 1, W]));
            }
        }
    }

    /// Stores one number for each row.
    pub fn store_column(&mut self, column: Tile_1<f32, M>) {
        self.store(&[column.reshape(shape![M, 1])]);
    }
}

impl Spot {
    /// The rows of this block's sequence in a tensor of `[batch, head, position, column]`.
    pub fn rows<E: Element>(self, tensor: &Tensor_4<E, -1, -1, -1, -1>) -> &Tensor_2<E, -1, -1> {
        let rows = tensor.at(self.batch).at(self.head);
        self.sequence.map_or(rows, |(_, (start, end))| rows.slice((start..end, ..)))
    }

    /// The same sequence on the other side, keys for queries or queries for keys, where `offsets` cut so many
    /// `positions`.
    #[device]
    pub fn across(self, offsets: Option<&Tensor_1<i32, -1>>, positions: Val<i32>) -> Spot {
        let sequence = self.sequence.zip(offsets).map(|((at, _), offsets)| {
            let (start, end) = (offsets.get(at), offsets.get(at + 1));
            assert!(end <= positions, "in attention, one of the `sequences` ends past the last position of its array");
            (at, (start, end))
        });
        Spot { sequence, ..self }
    }

    pub fn at_head(self, head: Val<i32>) -> Spot {
        Spot { head, ..self }
    }
}

/// The inputs of attention, each `[batch, head, position, column]`. Packed sequences are a batch of one.
#[derive(Parameter)]
pub struct Inputs<'a, E: Element> {
    pub q: &'a Tensor_4<E, -1, -1, -1, -1>,
    pub k: &'a Tensor_4<E, -1, -1, -1, -1>,
    pub v: &'a Tensor_4<E, -1, -1, -1, -1>,
    /// What cuts the side that the output is not on into sequences.
    pub offsets: Option<&'a Tensor_1<i32, -1>>,
    pub window: Window,
    pub scale: Val<f32>,
    /// How many heads of queries share one of keys.
    pub group: Known<i32>,
    pub chunks: Known<usize>,
}
