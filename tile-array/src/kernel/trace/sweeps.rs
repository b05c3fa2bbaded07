//! The passes over the reduced axes, and the stores.
//!
//! Pass `n` works out the reductions that have `n` others below them. Whatever varies along the reduced axes is stored
//! in the last pass, after its loads, so a kernel that works in place never reads what it has written.

use tile_core::expr::untyped::{AxisSet, Fold};
use tile_ir::{BinaryOp, Exit, Op, Reduction, Value, Values};

use super::Tracer;
use crate::kernel::design::{Action, StepId, Sweep, TensorId};

/// A reduction under way. It has one tile of totals, or tiles of extremes and of their positions.
#[derive(Clone, Copy)]
struct Running {
    step: StepId,
    fold: Fold,
    /// The axes of those tiles.
    axes: AxisSet,
}

impl Tracer<'_> {
    pub(super) fn sweep_all(&mut self) {
        let (design, levels, passes) = (self.design, self.design.levels(), self.design.passes());
        let (swept, unswept): (Vec<_>, Vec<_>) = design.stores.iter().partition(|store| design.is_swept(store.0));
        for pass in 0..passes {
            let mut running = Vec::new();
            for (id, step) in design.steps.iter().enumerate() {
                match step.action {
                    Action::Reduce(fold) if levels[id] == pass + 1 => {
                        running.push(Running { step: id, fold, axes: step.axes.or(design.reduced) });
                    }
                    // What is the same all along a row is worked out before the loop.
                    _ if levels[id] == pass && step.axes.and(design.reduced).is_empty() => _ = self.step(id),
                    _ => {}
                }
            }
            self.sweep(&running, if pass + 1 == passes { &swept } else { &[] });
        }
        self.store_all(&unswept);
    }

    fn store_all(&mut self, stores: &[(TensorId, StepId)]) {
        let tiles: Values = stores.iter().map(|&(to, step)| self.spread(step, self.design.tensors[to].axes)).collect();
        stores.iter().zip(tiles).for_each(|(&(tensor, _), tile)| self.store(tensor, tile));
    }

    fn sweep(&mut self, running: &[Running], stores: &[(TensorId, StepId)]) {
        let results = match self.design.sweep {
            Sweep::Loop(looped) | Sweep::Share(looped) => self.sweep_in_a_loop(looped, running, stores),
            Sweep::Whole => {
                let terms = running.iter().map(|&reduction| (reduction, self.terms(reduction))).collect();
                self.store_all(stores);
                terms
            }
        };
        for (reduction, tiles) in results {
            self.tiles[reduction.step] = self.across_tile(reduction, tiles).last().copied();
        }
    }

    fn sweep_in_a_loop(
        &mut self,
        looped: AxisSet,
        running: &[Running],
        stores: &[(TensorId, StepId)],
    ) -> Vec<(Running, Values)> {
        let unreduced = if self.design.reduces_each_tile { self.design.reduced } else { AxisSet::default() };
        let carried = running.iter().map(|it| Running { axes: it.axes.without(unreduced), ..*it });
        let mut totals: Vec<(Running, Values)> =
            carried.map(|reduction| (reduction, self.identities(reduction))).collect();
        let flat = |totals: &[(Running, Values)]| totals.iter().flat_map(|it| it.1.clone()).collect::<Values>();
        let refill = |totals: &mut [(Running, Values)], tiles: Values| {
            totals.iter_mut().flat_map(|it| &mut it.1).zip(tiles).for_each(|(total, tile)| *total = tile);
        };

        let (outside, index) = (self.tiles.clone(), self.index.clone());
        let (counts, [start, end]) = self.range(looped);
        let (mut number, tiles) = self.kernel.begin_for(start, end, &flat(&totals));
        refill(&mut totals, tiles);
        for (axis, &count) in looped.iter().rev().zip(counts.iter().skip(1).rev()) {
            self.index[axis] = self.kernel.binary(BinaryOp::Rem, number, count);
            number = self.kernel.binary(BinaryOp::DIV, number, count);
        }
        looped.iter().take(1).for_each(|axis| self.index[axis] = number);
        for (&reduction, (_, totals)) in running.iter().zip(&mut totals) {
            let terms = self.terms(reduction);
            let terms = if self.design.reduces_each_tile { self.across_tile(reduction, terms) } else { terms };
            *totals = self.combine(reduction.fold, totals, &terms);
        }
        self.store_all(stores);
        let tiles = self.kernel.end_loop(Exit::yielding(&flat(&totals)));
        refill(&mut totals, tiles);
        (self.tiles, self.index) = (outside, index);
        totals
    }

    /// Which of how many blocks that share a row this is.
    pub(super) fn share(&mut self) -> (Value, Value) {
        let axis = self.design.reduced.iter().next().expect("a row has an axis");
        (self.kernel.block_index(axis), self.kernel.grid_size(axis))
    }

    /// The number of tiles along each of some axes, and the range of this block's, counted in row-major order.
    fn range(&mut self, looped: AxisSet) -> (Values, [Value; 2]) {
        let count = |axis: usize| {
            let size = self.kernel.int(self.tile[axis].cast_signed());
            self.kernel.div_ceil(self.extents[axis], size)
        };
        let (counts, one): (Values, _) = (looped.iter().map(count).collect(), self.kernel.int(1));
        let all = counts.iter().fold(one, |all, &count| self.kernel.binary(BinaryOp::MUL, all, count));
        if let Sweep::Loop(_) = self.design.sweep {
            return (counts, [self.kernel.int(0), all]);
        }
        let (share, shares) = self.share();
        let each = self.kernel.div_ceil(all, shares);
        let start = self.kernel.binary(BinaryOp::MUL, share, each);
        let end = self.kernel.binary(BinaryOp::ADD, start, each);
        (counts, [start, self.kernel.binary(BinaryOp::Min, end, all)])
    }

    /// The scalar that stands for no element, for each operand.
    fn fills(&mut self, Running { step, fold, .. }: Running) -> Values {
        let (Fold::Value(reduction) | Fold::Position(reduction)) = fold;
        let operands = self.design.steps[step].operands.iter().zip([reduction, Reduction::Min]);
        operands.map(|(&it, reduction)| self.kernel.identity(reduction, self.design.steps[it].element)).collect()
    }

    fn identities(&mut self, reduction: Running) -> Values {
        let shape = self.shape(reduction.axes);
        self.fills(reduction).into_iter().map(|fill| self.kernel.broadcast(fill, shape)).collect()
    }

    /// The operands' tiles, with the identity where they hang over.
    fn terms(&mut self, reduction: Running) -> Values {
        let (design, axes) = (self.design, reduction.axes);
        let operands = design.steps[reduction.step].operands.iter().zip(self.fills(reduction));
        let masked = |(&operand, fill): (&StepId, Value)| {
            self.long(design.reduced).iter().fold(self.spread(operand, axes), |tile, axis| {
                let (length, op) =
                    (self.length_below(axis, self.extents[axis]), Op::Mask(self.place(axis, axes) as u8));
                self.kernel.value(op, &[tile, length, fill], self.kernel.type_of(tile))
            })
        };
        operands.map(masked).collect()
    }

    /// Reduces tiles along whichever of the reduced axes they still have.
    fn across_tile(&mut self, Running { fold, axes, .. }: Running, mut tiles: Values) -> Values {
        for axis in self.long(axes.and(self.design.reduced)).iter().rev() {
            let place = self.place(axis, axes);
            tiles = match fold {
                Fold::Value(reduction) => Values::from_elem(self.kernel.reduce(reduction, tiles[0], place), 1),
                Fold::Position(extreme) => {
                    self.kernel.extreme_with_position(extreme, [tiles[0], tiles[1]], place)[..].into()
                }
            };
        }
        tiles
    }

    fn combine(&mut self, fold: Fold, totals: &[Value], terms: &[Value]) -> Values {
        let (Fold::Value(reduction) | Fold::Position(reduction)) = fold;
        let mut combined = Values::from_elem(self.kernel.reduce_pair(reduction, totals[0], terms[0]), 1);
        if let Fold::Position(_) = fold {
            let [old, new] = [totals, terms].map(|side| self.kernel.positions_at(combined[0], [side[0], side[1]]));
            combined.push(self.kernel.binary(BinaryOp::Min, old, new));
        }
        combined
    }
}
