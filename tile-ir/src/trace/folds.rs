//! Reductions and scans that [`Op::Reduce`] does not cover, as trees of neighbouring pairs.
//!
//! Each level drops the lowest bit of the axis. Pairs stay in order, so a combiner need only be associative.

use super::{Combiner, KernelBuilder};
use crate::{BinaryOp, Comparison, EdgeOp, Element, Movement, Op, Reduction, Type, Value, Values};

/// Which way a scan runs along its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Each position combines those up to it.
    Forward,
    /// Each position combines those from the last back to it.
    Reverse,
}

/// Gives what an earlier and a later group of tiles combine to.
type Combine<'a> = &'a dyn Fn(&mut KernelBuilder, &[Value], &[Value]) -> Values;

impl KernelBuilder {
    /// The mean along `axis` of the positions that are data.
    pub fn mean(&mut self, x: Value, axis: usize) -> Value {
        let element = self.type_of(x).element;
        let wide = self.cast(x, element.accumulator());
        let (sum, length) = (self.reduce(Reduction::Sum, wide, axis), self.length(wide, axis));
        let count = self.cast(length, element.accumulator());
        let mean = self.binary(BinaryOp::DIV, sum, count);
        self.cast(mean, element)
    }

    /// The first position along `axis` that holds a NaN, or else the `Min` or `Max`. With no data it is `i32::MAX`.
    pub fn position_of(&mut self, extreme: Reduction, x: Value, axis: usize) -> Value {
        let Type { element, shape } = self.type_of(x);
        let (x, positions) = (self.cast(x, element.accumulator()), self.positions(shape, axis));
        self.extreme_with_position(extreme, [x, positions], axis)[1]
    }

    /// The `Min` or `Max` of `x` along `axis`, and the least of the integer `positions` at which it lies.
    pub fn extreme_with_position(&mut self, extreme: Reduction, [x, positions]: [Value; 2], axis: usize) -> [Value; 2] {
        let best = self.reduce(extreme, x, axis);
        let spread = self.spread(best, axis, self.type_of(x).shape);
        let candidates = self.positions_at(spread, [x, positions]);
        [best, self.reduce(Reduction::Min, candidates, axis)]
    }

    /// `positions` where `x` is the extreme `best` or a NaN, and the largest integer elsewhere.
    pub fn positions_at(&mut self, best: Value, [x, positions]: [Value; 2]) -> Value {
        let mut is_best = self.compare(Comparison::Eq, x, best);
        if self.type_of(x).element.is_float() {
            let is_nan = self.compare(Comparison::Ne, x, x);
            is_best = self.binary(BinaryOp::Or, is_best, is_nan);
        }
        let nowhere = self.identity(Reduction::Min, self.type_of(positions).element);
        self.select(is_best, positions, nowhere)
    }

    /// The scalar that `reduction` combines with any other to that other.
    pub fn identity(&mut self, reduction: Reduction, element: Element) -> Value {
        self.constant(Type::scalar(element), element.encode(reduction.identity()))
    }

    /// One step of `reduction`, at each position of two tiles of numbers.
    pub fn reduce_pair(&mut self, reduction: Reduction, earlier: Value, later: Value) -> Value {
        let op = match reduction {
            Reduction::Sum => BinaryOp::ADD,
            Reduction::Product => BinaryOp::MUL,
            Reduction::Min => BinaryOp::Min,
            Reduction::Max => BinaryOp::Max,
        };
        let mut result = self.binary(op, earlier, later);
        if self.type_of(result).element.is_float() && matches!(op, BinaryOp::Min | BinaryOp::Max) {
            for side in [later, earlier] {
                let is_nan = self.compare(Comparison::Ne, side, side);
                result = self.select(is_nan, side, result);
            }
        }
        result
    }

    /// The running `reduction` along `axis`. Narrow types are combined in their accumulator and cast back once.
    pub fn scan(&mut self, reduction: Reduction, x: Value, axis: usize, direction: Direction) -> Value {
        let combine = |this: &mut Self, earlier: &[Value], later: &[Value]| {
            Values::from_elem(this.reduce_pair(reduction, earlier[0], later[0]), 1)
        };
        let element = self.type_of(x).element;
        let (wide, identity) = (self.cast(x, element.accumulator()), self.identity(reduction, element.accumulator()));
        let scanned = self.running(&[wide], &[identity], axis, direction, &combine)[0];
        self.cast(scanned, element)
    }

    /// `tiles`, which have one shape, combined together along `axis`, which is dropped. `identity` has a scalar for each.
    pub fn reduce_by(&mut self, combiner: Combiner, tiles: &[Value], identity: &[Value], axis: usize) -> Values {
        let (shape, mut level) = (self.type_of(tiles[0]).shape, self.without_overhang(tiles, identity, axis));
        for _ in 0..shape.axis_bits(axis) {
            let [earlier, later] = self.pairs(&level, axis, Direction::Forward);
            level = self.combine(combiner, &earlier, &later);
        }
        let drop_axis = |total| {
            let total = self.reshape(total, shape.without(axis));
            self.moved(total, Movement::Reduced, axis, tiles)
        };
        level.into_iter().map(drop_axis).collect()
    }

    /// As [`KernelBuilder::reduce_by`], but gives the running results.
    pub fn scan_by(
        &mut self,
        combiner: Combiner,
        tiles: &[Value],
        identity: &[Value],
        axis: usize,
        direction: Direction,
    ) -> Values {
        self.running(tiles, identity, axis, direction, &|this, earlier, later| this.combine(combiner, earlier, later))
    }

    /// How many positions along `axis` are data. It is an error if that is in doubt.
    pub(super) fn length(&mut self, x: Value, axis: usize) -> Value {
        self.value(Op::Edge(EdgeOp::Length(axis as u8)), &[x], Type::I32)
    }

    /// `tiles` with `fills` where they hang over along `axis`, and with no lengths.
    pub(super) fn without_overhang(&mut self, tiles: &[Value], fills: &[Value], axis: usize) -> Values {
        let together = self.moved(tiles[0], Movement::Kept, axis, tiles);
        let length = self.length(together, axis);
        let fill = |(&tile, &fill)| {
            let filled = self.value(Op::Mask(axis as u8), &[tile, length, fill], self.type_of(tile));
            self.moved(filled, Movement::Kept, axis, &[])
        };
        tiles.iter().zip(fills).map(fill).collect()
    }

    /// The earlier and the later of each pair of neighbours.
    fn pairs(&mut self, tiles: &[Value], axis: usize, direction: Direction) -> [Values; 2] {
        let first = u32::from(direction == Direction::Reverse);
        [first, 1 - first].map(|side| tiles.iter().map(|&tile| self.pick(tile, axis, 1, side)).collect())
    }

    /// Totals go up the tree, and what precedes each node then comes down it. The way down moves no data between
    /// threads, for each has what it needs from the way up.
    fn running(
        &mut self,
        tiles: &[Value],
        identity: &[Value],
        axis: usize,
        direction: Direction,
        combine: Combine<'_>,
    ) -> Values {
        let (mut totals, mut levels) = (self.without_overhang(tiles, identity, axis), Vec::new());
        for _ in 0..self.type_of(tiles[0]).shape.axis_bits(axis) {
            let [earlier, later] = self.pairs(&totals, axis, direction);
            totals = combine(self, &earlier, &later);
            levels.push((earlier, totals.clone()));
        }
        if !levels.is_empty() {
            let root = self.type_of(totals[0]).shape;
            totals = identity.iter().map(|&identity| self.broadcast(identity, root)).collect();
        }
        while let Some((earlier, both)) = levels.pop() {
            let after_earlier = combine(self, &totals, &earlier);
            // The last level gives what each position includes, and not what precedes it.
            let mut sides = if levels.is_empty() {
                [after_earlier, combine(self, &totals, &both)]
            } else {
                [totals, after_earlier]
            };
            if direction == Direction::Reverse {
                sides.reverse();
            }
            totals = sides[0].iter().zip(&sides[1]).map(|(&even, &odd)| self.merge([even, odd], axis, 1)).collect();
        }
        totals.into_iter().map(|total| self.moved(total, Movement::Kept, axis, tiles)).collect()
    }
}
