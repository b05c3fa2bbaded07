//! The tile of each step that is not a reduction.

use tile_core::expr::untyped::AxisSet;
use tile_ir::{BinaryOp, Element, Exit, Selection, Shape, Type, UnaryOp, Value, Values};

use super::Tracer;
use crate::kernel::design::{Action, AxisScalars, Step, StepId, TensorId, gather_axes};

impl Tracer<'_> {
    pub(super) fn step(&mut self, id: StepId) -> Value {
        if let Some(tile) = self.tiles[id] {
            return tile;
        }
        let Step { action, operands, element, axes } = &self.design.steps[id];
        let (element, axes) = (*element, *axes);
        let operand = |&operand: &StepId| {
            // A load has no line of its own, and so counts for that of its first user.
            if let Action::Apply(function) = action {
                self.kernel.set_location(function.location);
            }
            self.step(operand)
        };
        let tiles: Values = operands.iter().map(operand).collect();
        let aligned = |this: &mut Self| -> Values {
            operands.iter().zip(&tiles).map(|(&it, &tile)| this.align(tile, this.design.steps[it].axes, axes)).collect()
        };
        let tile = match action {
            &Action::Constant(bits) => self.kernel.constant(Type::scalar(element), bits),
            &Action::Scalar(scalar) => self.parameters.scalars[scalar],
            Action::Load(tensor, starts) => self.load(*tensor, starts, element),
            Action::Position { factors, offset } => {
                let mut sum = offset.map(|offset| self.parameters.scalars[offset]);
                for axis in axes.iter() {
                    let positions = self.positions(axis);
                    let mut term = self.kernel.cast(positions, element);
                    if let Some(factor) = self.scalar(factors[axis]) {
                        term = self.kernel.binary(BinaryOp::MUL, term, factor);
                    }
                    let term = self.align(term, AxisSet(1 << axis), axes);
                    sum = Some(sum.map_or(term, |sum| self.kernel.binary(BinaryOp::ADD, sum, term)));
                }
                sum.unwrap_or_else(|| self.kernel.integer(element, 0))
            }
            Action::Apply(function) => {
                let operands = aligned(self);
                function.record(self.kernel, &operands)
            }
            &Action::Choose(axis, limit) => {
                let (parts, is_below) = (aligned(self), self.is_below(axis, self.parameters.scalars[limit], axes));
                self.kernel.select(is_below, parts[0], parts[1])
            }
            &Action::Gather { tensor, along, location } => {
                self.kernel.set_location(location);
                self.gather(tensor, along, tiles[0], self.design.steps[operands[0]].axes)
            }
            Action::Library => self.product.as_ref().expect("only an epilogue has this step").sums,
            &Action::Product(factors, depth) => self.product(factors, depth, element),
            Action::Reduce(_) => unreachable!("a sweep has worked it out"),
        };
        // A mapped function may ignore its tiles.
        let shape = self.shape(axes);
        let is_scalar = self.kernel.type_of(tile).is_scalar();
        *self.tiles[id].insert(if is_scalar {
            self.kernel.broadcast(tile, shape)
        } else {
            self.kernel.reshape(tile, shape)
        })
    }

    /// Where the current tile starts along an axis.
    fn start(&mut self, axis: usize) -> Value {
        let size = self.kernel.int(self.tile[axis].cast_signed());
        self.kernel.binary(BinaryOp::MUL, self.index[axis], size)
    }

    fn positions(&mut self, axis: usize) -> Value {
        let (within, start) = (self.within_tile(axis), self.start(axis));
        self.kernel.binary(BinaryOp::ADD, within, start)
    }

    fn load(&mut self, tensor: TensorId, starts: &AxisScalars, element: Element) -> Value {
        if let Some(product) = self.product.as_ref().filter(|_| tensor == 0) {
            let old = (product.old)(self.kernel);
            return self.kernel.cast(old, element);
        }
        let axes = self.design.tensors[tensor].axes;
        let tiles = self.view(tensor).tiles(self.shape_along(axes.iter()));
        if starts.iter().all(Option::is_none) {
            let (index, zero): (Values, _) = (axes.iter().map(|it| self.index[it]).collect(), self.zero(element));
            return self.kernel.load(tiles.padded(zero), &index);
        }
        let corner = |axis| {
            let start = self.start(axis);
            self.scalar(starts[axis]).map_or(start, |first| self.kernel.binary(BinaryOp::SUB, start, first))
        };
        let corner: Values = axes.iter().map(corner).collect();
        self.kernel.load_at(tiles, &corner)
    }

    fn zero(&mut self, element: Element) -> Value {
        self.kernel.constant(Type::scalar(element), 0)
    }

    /// Picks along the axes that the indices vary along, and moves whole runs along the others.
    fn gather(&mut self, tensor: TensorId, along: AxisSet, indices: Value, picking: AxisSet) -> Value {
        let (mut indices, mut mask) = (Values::from_elem(indices, 1), self.kernel.bool(true));
        for axis in gather_axes(along, picking).filter(|&axis| picking.has(axis)) {
            let positions = self.positions(axis);
            indices.push(self.align(positions, AxisSet(1 << axis), picking));
        }
        for axis in self.long(picking).iter() {
            let is_inside = self.is_below(axis, self.extents[axis], picking);
            mask = self.kernel.binary(BinaryOp::And, mask, is_inside);
        }
        let is_valid = self.kernel.contains(self.view(tensor), &indices[..1]);
        let is_off = self.kernel.unary(UnaryOp::Not, mask);
        let is_harmless = self.kernel.binary(BinaryOp::Or, is_off, is_valid);
        self.kernel
            .assert(is_harmless, "an index of `take` is out of range for its axis; if that is meant, `clamp` it");
        let (mask, entry) = (self.kernel.binary(BinaryOp::And, mask, is_valid), along.without(picking));
        let place: Values = entry.iter().map(|axis| self.index[axis]).collect();
        let (view, shape) = (self.view(tensor), self.shape_along(entry.iter()));
        let zero = self.zero(self.design.tensors[tensor].element);
        let picked =
            self.kernel.gather(Selection { view, indices: &indices, mask, entry: shape, place: &place }, Some(zero));

        let order: Vec<_> = self.long(picking).iter().chain(self.long(entry).iter()).collect();
        let picked = self.kernel.reshape(picked, self.shape_along(order.iter().copied()));
        let mut places: Vec<_> = (0..order.len()).collect();
        places.sort_by_key(|&place| order[place]);
        if order.is_sorted() { picked } else { self.kernel.permute(picked, &places) }
    }

    /// Both factors are `[batch, row, column]`.
    fn product(&mut self, factors: [TensorId; 2], depth: u32, accumulator: Element) -> Value {
        let (&[_, rows, columns], &[batch, i, j]) = (&self.tile[..], &self.index[..]) else {
            unreachable!("a product has three axes")
        };
        let shape = |extents: [u32; 2]| Shape::new(&extents).expect("a product's tiles are within the limits");
        let zero = self.zero(self.design.tensors[factors[0]].element);
        let [a, b] = factors.map(|factor| self.kernel.at(self.view(factor), batch));
        let (a, b) = (a.tiles(shape([rows, depth])).padded(zero), b.tiles(shape([depth, columns])).padded(zero));
        let zeros = self.kernel.constant(Type { element: accumulator, shape: shape([rows, columns]) }, 0);
        let (first, steps) = (self.kernel.int(0), self.kernel.count(a, 1));
        let (k, sums) = self.kernel.begin_for(first, steps, &[zeros]);
        let (a, b) = (self.kernel.load(a, &[i, k]), self.kernel.load(b, &[k, j]));
        let sums = self.kernel.mma(a, b, sums[0]);
        self.kernel.end_loop(Exit::yielding(&[sums]))[0]
    }
}
