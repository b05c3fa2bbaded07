//! Several passes over rows of any length. A kernel is written once, for three cases:
//!
//! - Rows that fit a tile are read once, and stay in registers.
//! - Longer ones are read again at each pass, from the cache.
//! - Where those are too few to fill the device, blocks take a part each. No block may wait for another, so the kernel is
//!   launched once for each round of sums, and then once more to write its results.

use std::array::from_fn;

use tile_core::launch::AtomicView;
use tile_core::prelude::*;

use crate::Context;
use crate::sizing::{Appetite, Matrix, N, R, Vector};

/// The columns that one block takes.
pub const PART: i32 = chosen(2);

/// The sums of so many parts are combined at a time.
const PARTS: i32 = 256;

pub type Block = Tile_2<f32, R, N>;
pub type Blocks<E> = Tiles<E, Shape_2<R, N>>;
pub type PerRow = Tile_1<f32, R>;

/// An output whose pieces are bands.
pub type Banded<E> = Tensor_2<E, R, PART>;

/// Gives each tile of a band, by its number.
pub type Along<'a> = Box<dyn Fn(Val<i32>) -> Block + 'a>;

/// Repeats each row's value along the row.
pub fn across<E: Element>(values: Tile_1<E, R>) -> Tile_2<E, R, N> {
    values.spread(Axis::<1>)
}

/// What one launch does. A kernel numbers its sums from 0, and each of these has a column for each part of a row.
#[derive(Parameter)]
pub struct Round<'a> {
    /// Whether a row fits one tile.
    fits: Known<bool>,
    /// The sums that earlier launches worked out.
    finished: Vec<&'a Tensor_2<f32, -1, -1>>,
    /// The next ones, which this launch works out instead of its results.
    open: Vec<&'a Atomic_2<f32, -1, -1>>,
}

pub type RoundOf<'a> = RoundArgs<bool, Vec<ArrayView<'a, f32, 2>>, Vec<AtomicView<'a, f32, 2>>>;

impl RoundOf<'_> {
    pub fn is_last(&self) -> bool {
        self.open.is_empty()
    }

    /// The last round again, for a second kernel.
    pub fn again(&self) -> RoundOf<'_> {
        RoundArgs { fits: self.fits, finished: self.finished.clone(), open: Vec::new() }
    }
}

/// How a matrix is cut into bands.
pub struct Cut {
    shape: [usize; 2],
    /// `R`, `N` and `PART`.
    pub extents: [usize; 3],
}

impl Cut {
    /// Rows are held whole where they can be, unless the caller chose tiles.
    pub fn of<E: Element>(context: &Context, x: ArrayView<'_, E, 2>) -> Result<Cut, Error> {
        let tile @ [rows, _] = context.tiles_or(Appetite::of(x.device()).whole_rows(x.shape()))?;
        Ok(Cut::in_tiles(x, tile, rows))
    }

    /// For a kernel whose blocks each take a `group` of rows.
    pub fn in_tiles<E: Element>(x: ArrayView<'_, E, 2>, [rows, columns]: [usize; 2], group: usize) -> Cut {
        Cut { shape: x.shape(), extents: [rows, columns, Appetite::of(x.device()).part(x.shape(), [group, columns])] }
    }

    /// The bands, and the parts of each.
    pub fn grid(&self) -> [usize; 2] {
        [self.shape[0].div_ceil(self.extents[0]), self.shape[1].div_ceil(self.extents[2]).max(1)]
    }

    /// Calls `launch` for each round. `rounds` says how many sums each pass has.
    pub fn run(
        &self,
        device: &Device,
        rounds: &[usize],
        mut launch: impl FnMut(RoundOf<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let ([rows, width], [_, parts], mut sums) = (self.shape, self.grid(), Vec::new());
        for &count in if parts > 1 { rounds } else { &[] }.iter().chain(&[0]) {
            let mut open = (0..count).map(|_| device.scratch([rows, parts])).collect::<Result<Vec<_>, _>>()?;
            let (fits, finished) = (width <= self.extents[1], sums.iter().map(Array::view).collect());
            launch(RoundArgs { fits, finished, open: open.iter_mut().map(Array::atomic).collect() })?;
            sums.append(&mut open);
        }
        Ok(())
    }
}

/// `R` rows, or one part of them.
#[derive(Clone, Copy)]
pub struct Band<'a> {
    /// Which band of the inputs it is.
    pub index: Val<i32>,
    /// The length of a whole row.
    pub width: Val<i32>,
    part: Val<i32>,
    round: &'a Round<'a>,
}

impl<'a> Band<'a> {
    /// This block's band of rows of `width`, in a grid of bands and parts.
    pub fn of(round: &'a Round<'a>, width: Val<i32>) -> Band<'a> {
        let (index, part, _) = get_tile_block_id();
        let band = Band { index, width, part: val(0), round };
        if band.is_whole() { band } else { Band { part, ..band } }
    }

    /// Band number `index` instead.
    pub fn at(self, index: Val<i32>) -> Band<'a> {
        Band { index, ..self }
    }

    pub fn fits(self) -> bool {
        self.round.fits.0
    }

    fn is_whole(self) -> bool {
        self.is_first() && self.is_last()
    }

    pub fn is_first(self) -> bool {
        self.round.finished.is_empty()
    }

    /// Whether this launch writes the results.
    pub fn is_last(self) -> bool {
        self.round.open.is_empty()
    }

    /// Which tile of the whole row the band's tile `j` is.
    pub fn in_row(self, j: Val<i32>) -> Val<i32> {
        self.part * (resolved(PART) / resolved(N)) + j
    }

    pub fn tiles(self) -> Val<i32> {
        let left = self.width.div_ceil(resolved(N)) - self.in_row(val(0));
        if self.is_whole() { left } else { left.min(resolved(PART) / resolved(N)) }
    }

    /// Works `tile` out now if there is just one, and otherwise whenever it is needed.
    pub fn keep(self, tile: impl Fn(Val<i32>) -> Block + 'a) -> Along<'a> {
        if !self.fits() {
            return Box::new(tile);
        }
        let held = tile(val(0));
        Box::new(move |_| held)
    }

    pub fn load<E: Float>(self, x: &'a Matrix<E>) -> Along<'a> {
        self.keep(move |j| x.tiles(shape![R, N]).load((self.index, self.in_row(j))).cast())
    }

    /// Loads from the block's own piece.
    pub fn load_own<E: Float>(self, piece: &'a Banded<E>) -> Along<'a> {
        self.keep(move |j| piece.tiles(shape![R, N]).load((0, j)).cast())
    }

    /// Loads a value for each column, which all rows share.
    pub fn load_columns<E: Float>(self, x: &'a Vector<E>) -> Along<'a> {
        self.keep(move |j| x.tiles(shape![N]).load(self.in_row(j)).cast::<f32>().spread(Axis::<0>))
    }

    /// Loads a value for each row.
    pub fn load_rows<E: Element>(self, x: &Vector<E>) -> Tile_1<E, R> {
        x.tiles(shape![R]).load(self.index)
    }

    /// The kernel's sums from number `first` on, along whole rows, in one pass. A launch that comes before their round
    /// gets zeros.
    pub fn sums<const K: usize>(self, first: usize, terms: &dyn Fn(Val<i32>) -> [Block; K]) -> [PerRow; K] {
        let Round { finished, open, .. } = self.round;
        if self.fits() {
            terms(val(0)).map(|term| reduce_sum(term, Axis::<1>))
        } else if let Some(parts) = finished.get(first..first + K) {
            totals(parts[0].tiles(shape![R, PARTS]).count(1), &|j| from_fn(|at| self.of_parts(parts[at], j)))
        } else if self.is_whole() || first < finished.len() + open.len() {
            self.pass_on(totals(self.tiles(), terms))
        } else {
            [PerRow::default(); K]
        }
    }

    pub fn means<const K: usize>(self, first: usize, terms: &dyn Fn(Val<i32>) -> [Block; K]) -> [PerRow; K] {
        self.sums(first, terms).map(|sum| sum * self.width.cast::<f32>().recip())
    }

    /// Each row's largest value, and the sum of `exp(x - top)`, in one pass. They are the sums 0 and 1, of one round.
    pub fn top_and_total(self, x: &dyn Fn(Val<i32>) -> Block) -> (PerRow, PerRow) {
        if self.fits() {
            let top = reduce_max(x(val(0)), Axis::<1>);
            return (top, reduce_sum(fast::exp(x(val(0)) - across(top)), Axis::<1>));
        }
        if let [tops, totals] = self.round.finished[..] {
            let count = tops.tiles(shape![R, PARTS]).count(1);
            return running_softmax(count, &|j| self.of_parts(tops, j), &|j, share| share * self.of_parts(totals, j));
        }
        self.pass_on(running_softmax(self.tiles(), x, &|_, share| share).into()).into()
    }

    fn of_parts(self, parts: &Matrix<f32>, j: Val<i32>) -> Tile_2<f32, R, PARTS> {
        parts.tiles(shape![R, PARTS]).load((self.index, j))
    }

    /// Leaves this part's sums for later launches, if there are any.
    fn pass_on<const K: usize>(self, sums: [PerRow; K]) -> [PerRow; K] {
        for (parts, sum) in self.round.open.iter().zip(sums) {
            parts.tiles(shape![R, 1]).store((self.index, self.part), sum.reshape(shape![R, 1]));
        }
        sums
    }

    /// Stores to band number `within` of a piece. `tile` is also given the piece, so it may read what it replaces.
    #[device]
    pub fn update<E: Float, const D: i32>(
        self,
        piece: &mut Tensor_2<E, D, PART>,
        within: Val<i32>,
        tile: &dyn Fn(Val<i32>, &Blocks<E>) -> Block,
    ) {
        let tiles = piece.tiles_mut(shape![R, N]);
        if self.fits() {
            let new = tile(val(0), tiles);
            return tiles.store((within, 0), new.cast::<E>());
        }
        for j in 0..self.tiles() {
            let new = tile(j, tiles);
            tiles.store((within, j), new.cast::<E>());
        }
    }

    /// Stores the results, if this launch is the last.
    pub fn store<E: Float>(self, piece: &mut Banded<E>, tile: &dyn Fn(Val<i32>) -> Block) {
        if self.is_last() {
            self.update(piece, val(0), &|j, _| tile(j));
        }
    }
}

/// The sums along each row of `count` tiles of each term.
#[device]
fn totals<const K: usize, const W: i32>(
    count: Val<i32>,
    terms: &dyn Fn(Val<i32>) -> [Tile_2<f32, R, W>; K],
) -> [PerRow; K] {
    let mut totals = [Tile_2::<f32, R, W>::default(); K];
    for j in 0..count {
        let (old, terms) = (totals, terms(j));
        totals = from_fn(|at| old[at] + terms[at]);
    }
    totals.map(|total| reduce_sum(total, Axis::<1>))
}

/// The largest of each row of `count` tiles, and the sum of `exp(x - top)` once `weigh` has changed each tile of that.
#[device]
fn running_softmax<const W: i32>(
    count: Val<i32>,
    x: &dyn Fn(Val<i32>) -> Tile_2<f32, R, W>,
    weigh: &dyn Fn(Val<i32>, Tile_2<f32, R, W>) -> Tile_2<f32, R, W>,
) -> (PerRow, PerRow) {
    // With a finite start, a tile of nothing but -inf adds 0 and not NaN.
    let (mut top, mut total) = (full(shape![R], f32::MIN), PerRow::default());
    for j in 0..count {
        let tile = x(j);
        let new_top = top.max(reduce_max(tile, Axis::<1>));
        let sum = reduce_sum(weigh(j, fast::exp(tile - new_top.spread(Axis::<1>))), Axis::<1>);
        (top, total) = (new_top, total.mul_add(fast::exp(top - new_top), sum));
    }
    (top, total)
}
