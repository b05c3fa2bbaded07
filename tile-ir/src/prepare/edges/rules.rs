//! What each op does with overhang: the lengths of its result, and the masks and checks that it needs.

use super::analysis::{Analysis, Mask};
use super::length::{Bound, Culprits, Length};
use crate::prepare::terms::Term;
use crate::{Access, BinaryOp, Comparison, EdgeOp, Element, Inst, Op, Reduction, Shape, UnaryOp, Value};

impl Analysis<'_> {
    /// The lengths of the result of an op that has no regions.
    pub(super) fn apply_rules(&mut self, inst: Inst) -> Vec<Length> {
        let data = &self.graph[inst];
        let shape = data.results.first().map_or(Shape::SCALAR, |&result| self.graph.type_of(result).shape);
        let mut fresh: Vec<Length> = shape.extents().map(|extent| self.terms.any_length(extent)).collect();
        match &data.op {
            Op::Load(_) | Op::Atomic(..) => self.loaded(inst, fresh),
            &Op::Edge(EdgeOp::Moved(movement, axis)) => self.moved(inst, movement, axis.into(), fresh),
            &Op::Edge(EdgeOp::SureLength(axis)) => {
                self.needs.entry(inst).or_default().result = Some(self.operand(inst, 0, axis.into()).shortest());
                fresh
            }
            Op::Edge(EdgeOp::Skipping) => self.skipping(inst),
            &Op::Edge(EdgeOp::Length(axis)) => {
                self.length(inst, axis.into());
                fresh
            }
            &Op::Edge(op) => (0..shape.rank()).map(|axis| self.edge_op(op, inst, axis, fresh[axis])).collect(),
            Op::Broadcast(axes) => {
                axes.iter().enumerate().for_each(|(from, &to)| fresh[usize::from(to)] = self.operand(inst, 0, from));
                fresh
            }
            Op::Permute(axes) => axes.iter().map(|&axis| self.operand(inst, 0, axis.into())).collect(),
            Op::Reshape => self.reshape(inst, shape, fresh),
            &Op::Reduce(reduction, axis) => self.reduce(inst, reduction, axis.into()),
            Op::Mma | Op::FastMma => self.mma(inst),
            Op::Mask(_) => self.lengths(data.operands[0]).iter().map(|length| length.computed()).collect(),
            // A store with an order is a scatter or an atomic, and has skipped its tile's overhang.
            Op::Store(access) if access.order.is_none() => {
                self.store(inst, access);
                fresh
            }
            op if op.is_element_wise() || matches!(op, Op::InlinePtx(_)) => {
                (0..shape.rank()).map(|axis| self.element_wise(inst, axis)).collect()
            }
            _ => fresh,
        }
    }

    fn edge_op(&mut self, op: EdgeOp, inst: Inst, axis: usize, any: Length) -> Length {
        let operands = &self.graph[inst].operands;
        match op {
            EdgeOp::Ragged => {
                let unmarked = self.lengths(operands[0]).len() + 1 - operands.len();
                let Some(marked) = axis.checked_sub(unmarked) else { return self.operand(inst, 0, axis) };
                let length = self.term(operands[1 + marked]);
                let zeroed = self.graph.producer(operands[0]).is_some_and(|load| {
                    matches!(load.op, Op::Load(_)) && self.graph.constant(load.operands[0]) == Some(0)
                });
                let loads = Culprits::default().with((length != any.size).then_some(inst));
                Length { zeroed, loads, ..any.with_range([length; 2]) }
            }
            EdgeOp::Filled => {
                let (length, fill) = (self.operand(inst, 0, axis), self.term(operands[1]));
                self.mask(inst, 0, axis, length.shortest(), fill);
                if self.terms.fits_any(&length) {
                    return any;
                }
                let is_padded = self.terms.constant(fill) == Some(0) && !self.is_mask(operands[0]);
                with_bound(length.whole(), Bound::ZeroFrom, if is_padded { length.shortest() } else { any.size })
            }
            EdgeOp::InBounds => {
                let (length, fill) = (self.term(operands[axis]), self.terms.bool(false));
                if length != any.size {
                    self.needs.entry(inst).or_default().masks.push(Mask { operand: 0, axis, length, fill });
                }
                with_bound(any, Bound::ZeroFrom, length)
            }
            _ => unreachable!("{op:?} has a rule of its own"),
        }
    }

    fn element_wise(&mut self, inst: Inst, axis: usize) -> Length {
        let data = &self.graph[inst];
        let operand = |position| self.operand(inst, position, axis);
        let (first, is_mask) = (operand(0), self.is_mask(data.results[0]));
        match data.op {
            _ if let Some(&total) = self.flow.updates.get(&inst) => self.update(inst, total, axis),
            Op::Cast if is_mask || self.is_mask(data.operands[0]) => {
                Length { zeroed: first.zeroed, ..first.computed() }
            }
            Op::Cast => first,
            Op::Unary(UnaryOp::Not) if is_mask => {
                let [shortest, longest, false_from, true_from] = first.bounds;
                Length { bounds: [shortest, longest, true_from, false_from], ..first.computed() }
            }
            Op::Binary(op @ (BinaryOp::And | BinaryOp::Or)) if is_mask => {
                // Where one side settles the result, the other's overhang does not matter.
                let (second, settled) =
                    (operand(1), if op == BinaryOp::And { Bound::ZeroFrom } else { Bound::TrueFrom });
                let end = self.terms.least(first.bound(settled), second.bound(settled), first.size);
                let [first, second] = [first, second].map(|side| self.terms.cover(side, end, inst));
                with_bound(self.terms.combine(first, second, inst), settled, end)
            }
            Op::Select => {
                let arms = [(operand(1), Bound::ZeroFrom), (operand(2), Bound::TrueFrom)];
                arms.into_iter().fold(first, |length, (arm, unused)| {
                    let arm = self.terms.cover(arm, first.bound(unused), inst);
                    self.terms.combine(length, arm, inst)
                })
            }
            _ => (1..data.operands.len()).fold(first.computed(), |length, position| {
                self.terms.combine(length, self.operand(inst, position, axis), inst)
            }),
        }
    }

    /// An op that adds a term to the carried tile in operand `position`.
    fn update(&mut self, inst: Inst, position: usize, axis: usize) -> Length {
        let data = &self.graph[inst];
        let element = self.graph.type_of(data.results[0]).element;
        let neutral = match data.op {
            Op::Binary(BinaryOp::Min | BinaryOp::Max) if element.is_float() => f32::NAN,
            Op::Binary(BinaryOp::Min) => f32::INFINITY,
            Op::Binary(BinaryOp::Max) => f32::NEG_INFINITY,
            _ => 0.0,
        };
        let operand = |position| self.operand(inst, position, axis);
        let total = operand(position);
        let (term, masks) = match (&data.op, position) {
            (Op::MulAdd(_), 2) => {
                let (x, y) = (operand(0), operand(1));
                let product = self.terms.combine(x, y, inst);
                (product, vec![(0, product, neutral), (1, product, neutral)])
            }
            (Op::MulAdd(_), _) => {
                let (factor, addend) = (operand(1 - position), operand(2));
                (self.terms.scaled_term(factor, addend, inst), vec![(1 - position, factor, 1.0), (2, addend, neutral)])
            }
            _ => (operand(1 - position), vec![(1 - position, operand(1 - position), neutral)]),
        };
        if self.terms.fits_any(&term) {
            return total.computed();
        }
        // A total that can have no other length than the term's never brings its overhang back.
        if total.only.unwrap_or(total.range()) == term.range() {
            return Length { resumable: total.resumable, ..term.computed().blaming(&total) };
        }
        for (operand, length, fill) in masks.into_iter().chain((!total.resumable).then_some((position, total, neutral)))
        {
            let fill = self.fill(element, fill);
            self.mask(inst, operand, axis, length.shortest(), fill);
        }
        if self.terms.fits_any(&total) {
            return Length { resumable: total.resumable, ..term.computed() };
        }
        self.terms.accumulate(total, term)
    }

    fn reshape(&mut self, inst: Inst, shape: Shape, mut lengths: Vec<Length>) -> Vec<Length> {
        let tile = self.graph[inst].operands[0];
        let axes = self.graph.type_of(tile).shape.extents().zip(self.lengths(tile).iter().copied());
        let (units, from): (Vec<_>, Vec<_>) = axes.partition(|&(extent, _)| extent == 1);
        let (unit_axes, into): (Vec<_>, Vec<_>) = (0..shape.rank()).partition(|&axis| shape.extent(axis) == 1);

        // Each group is the fewest axes from the two sides that hold the same number of elements.
        let (mut from, mut into) = (&from[..], &into[..]);
        while !from.is_empty() {
            let (mut taken, mut made) = (1, 1);
            loop {
                let taken_elements: u32 = from[..taken].iter().map(|&(extent, _)| extent).product();
                match taken_elements.cmp(&into[..made].iter().map(|&axis| shape.extent(axis)).product()) {
                    std::cmp::Ordering::Less => taken += 1,
                    std::cmp::Ordering::Greater => made += 1,
                    std::cmp::Ordering::Equal => break,
                }
            }
            let extents: Vec<u32> = into[..made].iter().map(|&axis| shape.extent(axis)).collect();
            let group =
                if taken + made == 2 { vec![from[0].1] } else { self.terms.regroup(&from[..taken], &extents, inst) };
            into.iter().zip(group).for_each(|(&axis, length)| lengths[axis] = length);
            (from, into) = (&from[taken..], &into[made..]);
        }

        let mut units = units.into_iter().map(|(_, length)| length);
        unit_axes.into_iter().zip(&mut units).for_each(|(axis, unit)| lengths[axis] = unit);
        if let Some(first) = lengths.first_mut() {
            *first = units.fold(*first, |length, unit| self.terms.absorb_unit(length, unit));
        } else if let Some(unit) = units.reduce(|length, unit| self.terms.absorb_unit(length, unit)) {
            let has_data = self.terms.compare(Comparison::Eq, unit.shortest(), unit.size);
            self.require(inst, has_data, &unit, || "a tile that is past the edge cannot become a scalar".into());
        }
        lengths
    }

    fn reduce(&mut self, inst: Inst, reduction: Reduction, axis: usize) -> Vec<Length> {
        let tile = self.graph[inst].operands[0];
        let mut lengths: Vec<Length> = self.lengths(tile).iter().map(|length| length.computed()).collect();
        let length = lengths.remove(axis);
        let certain = self.terms.is_certain(&length);
        self.require(inst, certain, &length, || format!("the length of axis {axis}, which this reduces, is in doubt"));
        let identity = match (reduction, self.graph.type_of(tile).element) {
            (Reduction::Sum, _) | (Reduction::Max, Element::Bool) => 0.0,
            (Reduction::Product, _) => 1.0,
            (Reduction::Max, _) => f32::NEG_INFINITY,
            (Reduction::Min, _) => f32::INFINITY,
        };
        let fill = self.fill(self.graph.type_of(tile).element, identity);
        self.mask(inst, 0, axis, length.shortest(), fill);
        lengths
    }

    fn mma(&mut self, inst: Inst) -> Vec<Length> {
        let (a, b) = (self.operand(inst, 0, 1), self.operand(inst, 1, 0));
        let inner = self.terms.combine(a, b, inst);
        let is_padded = |side: &Length| side.is_full() && side.is_exact() && side.bound(Bound::ZeroFrom) != side.size;
        let equal = match [(a, b), (b, a)].into_iter().find(|(side, other)| is_padded(side) && !other.is_full()) {
            // Where only padding meets the overhang, the product is the same whichever length is meant.
            Some((padded, other)) => {
                let reaches = self.terms.compare(Comparison::Le, padded.bound(Bound::ZeroFrom), other.shortest());
                let certain = self.terms.is_certain(&other);
                self.terms.binary(BinaryOp::And, reaches, certain)
            }
            None if a.is_exact() && b.is_exact() => self.terms.compare(Comparison::Eq, a.shortest(), b.shortest()),
            None => self.terms.is_certain(&inner),
        };
        self.require(inst, equal, &a.blaming(&b), || "the inner lengths of this `mma` differ or are in doubt".into());
        // Both sides need zeros, for the other's overhang may hold an infinity.
        let zero = self.fill(self.graph.type_of(self.graph[inst].operands[0]).element, 0.0);
        for (operand, axis, own) in [(0, 1, a), (1, 0, b)] {
            self.mask(inst, operand, axis, if own.is_exact() { own } else { inner }.shortest(), zero);
        }
        (0..2)
            .map(|axis| self.terms.combine(self.operand(inst, axis, axis), self.operand(inst, 2, axis), inst))
            .collect()
    }

    fn store(&mut self, inst: Inst, access: &Access) {
        let operands = access.operands(&self.graph[inst].operands);
        let enabled = self.term(operands.enabled);
        let (mut filled, mut writes_nothing) = (self.terms.bool(true), self.terms.not(enabled));
        let mut short: Option<Length> = None;
        for (axis, (&start, &end)) in operands.starts.iter().zip(operands.ends).enumerate() {
            let (length, start, end) = (self.operand(inst, 0, axis), self.term(start), self.term(end));
            let empty = self.terms.compare(Comparison::Le, end, start);
            writes_nothing = self.terms.binary(BinaryOp::Or, writes_nothing, empty);
            if !length.is_full() && length.shortest() != end {
                let reaches = self.terms.compare(Comparison::Ge, length.shortest(), end);
                filled = self.terms.binary(BinaryOp::And, filled, reaches);
                short = Some(short.map_or(length, |short| short.blaming(&length)));
            }
        }
        if let Some(short) = short {
            let (harmless, name) =
                (self.terms.binary(BinaryOp::Or, filled, writes_nothing), &self.tensors[access.tensor].name);
            self.require(inst, harmless, &short, || format!("this store would write a tile's overhang into `{name}`"));
        }
    }

    pub(super) fn operand(&self, inst: Inst, position: usize, axis: usize) -> Length {
        self.lengths(self.graph[inst].operands[position])[axis]
    }

    pub(super) fn is_mask(&self, tile: Value) -> bool {
        self.graph.type_of(tile).element == Element::Bool
    }

    fn fill(&mut self, element: Element, number: f32) -> Term {
        self.terms.apply(Op::Constant(element.encode(number)), &[], element)
    }

    pub(super) fn mask(&mut self, inst: Inst, operand: usize, axis: usize, length: Term, fill: Term) {
        let own = self.operand(inst, operand, axis);
        let already_so = own.zeroed && own.shortest() == length && self.terms.constant(fill) == Some(0);
        if length != own.size && !already_so {
            self.needs.entry(inst).or_default().masks.push(Mask { operand, axis, length, fill });
        }
    }

    pub(super) fn require(&mut self, inst: Inst, condition: Term, blamed: &Length, problem: impl FnOnce() -> String) {
        if self.terms.is_true(condition) {
            return;
        }
        let mut message = problem();
        let causes = [
            (blamed.mixes, "tiles of different lengths were combined, or a ragged axis was reshaped, at"),
            (blamed.loads, "the overhang comes from a load at"),
        ];
        for (culprits, cause) in causes {
            let mut lines: Vec<String> = culprits.iter().map(|inst| self.graph[inst].location.to_string()).collect();
            lines.dedup();
            if !lines.is_empty() {
                message += &format!("; {cause} {}", lines.join(" or "));
            }
        }
        message += "; say what the overhang holds, with `padded(v)` on the view or `filled(v)` on the tile";
        self.needs.entry(inst).or_default().check = Some((condition, message));
    }
}

pub(super) fn with_bound(mut length: Length, bound: Bound, term: Term) -> Length {
    length.bounds[bound as usize] = term;
    length
}
