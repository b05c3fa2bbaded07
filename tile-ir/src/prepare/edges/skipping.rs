//! The rules by which gathers, scatters and atomics skip overhang.

use super::analysis::Analysis;
use super::length::{Bound, Length};
use super::rules::with_bound;
use crate::prepare::terms::Term;
use crate::{BinaryOp, Inst, Op};

impl Analysis<'_> {
    /// What an access reads is all data, but for the overhang of its mask.
    pub(super) fn loaded(&mut self, inst: Inst, fresh: Vec<Length>) -> Vec<Length> {
        let data = &self.graph[inst];
        let (_, operands) = data.op.access_in(&data.operands).expect("only accesses come here");
        let zeroed = matches!(data.op, Op::Load(_)) && self.graph.constant(operands.data) == Some(0);
        let picking = operands.picks.first().map_or(&[][..], |&mask| self.lengths(mask));
        let is_padded = zeroed && !self.is_mask(operands.data);
        let mut lengths: Vec<Length> =
            picking.iter().map(|length| Length { zeroed, resumable: false, ..length.computed() }).collect();
        for (any, &end) in fresh.iter().zip(operands.ends).skip(lengths.len()) {
            lengths.push(with_bound(any.whole(), Bound::ZeroFrom, if is_padded { self.term(end) } else { any.size }));
        }
        lengths
    }

    pub(super) fn skipping(&mut self, inst: Inst) -> Vec<Length> {
        let operands = &self.graph[inst].operands;
        let rank = self.graph.type_of(operands[0]).shape.rank();
        let combine = |axis| {
            // Where an `in_bounds` mask is false anyway, the others' overhang does not matter.
            let mask = self.operand(inst, 0, axis);
            let end = mask.bound(Bound::ZeroFrom);
            let length = (0..operands.len()).fold(self.terms.cover(mask, end, inst), |length, position| {
                let tile = self.terms.cover(self.operand(inst, position, axis), end, inst);
                self.terms.combine(length, tile, inst)
            });
            with_bound(length, Bound::ZeroFrom, end)
        };
        let lengths: Vec<Length> = (0..rank).map(combine).collect();
        let off = self.terms.bool(false);
        let problem =
            || "the indices, mask and values of this access differ in length, or one's length is in doubt".into();
        for (axis, length) in self.settle(inst, &lengths, problem).into_iter().enumerate() {
            self.mask(inst, 0, axis, length, off);
        }
        lengths
    }

    pub(super) fn length(&mut self, inst: Inst, axis: usize) {
        let problem = || format!("the length of axis {axis}, whose overhang this skips, is in doubt");
        let length = self.settle(inst, &[self.operand(inst, 0, axis)], problem)[0];
        self.needs.entry(inst).or_default().result = Some(length);
    }

    /// How much of each axis is data. If that is in doubt for any, it is an error, and nothing is.
    fn settle(&mut self, inst: Inst, lengths: &[Length], problem: impl FnOnce() -> String) -> Vec<Term> {
        let Some(blamed) = lengths.iter().copied().reduce(|all, length| all.blaming(&length)) else {
            return Vec::new();
        };
        let certain = lengths.iter().fold(self.terms.bool(true), |all, length| {
            let certain = self.terms.is_certain(length);
            self.terms.binary(BinaryOp::And, all, certain)
        });
        self.require(inst, certain, &blamed, problem);
        let zero = self.terms.int(0);
        lengths.iter().map(|length| self.terms.select(certain, length.shortest(), zero)).collect()
    }
}
