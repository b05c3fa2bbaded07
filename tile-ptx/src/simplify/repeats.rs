//! Loads a broadcast view once, and repeats it in registers.

use tile_ir::{Access, AccessOperands, Axes, BinaryOp, Comparison, Op, Type, Value, Values};

use super::Simplify;
use crate::facts::Property;
use crate::step::BodyExt;

impl Simplify<'_, '_, '_> {
    /// A load along a stride of 0 becomes a smaller one, which then suits any layout. Only the axes after the contiguous
    /// one are asked about: repeats along the others are whole vectors, which the cache serves.
    pub(super) fn fold_repeats(&mut self, access: &Access, operands: &[Value], ty: Type) -> Option<Value> {
        let (named, body, oracle) = (access.operands(operands), self.copier.body(), &mut self.facts.prover.oracle);
        if !named.picks.is_empty() {
            return None;
        }
        let unit_axis = oracle.form(access.tensor).unit_axis;
        let long = (0..ty.shape.rank()).rev().filter(|&axis| ty.shape.extent(axis) > 1);
        let axis = long.take_while(|&axis| Some(access.axes[axis]) != unit_axis).find(|&axis| {
            body.integer(named.starts[axis]) == Some(0)
                && oracle.has(access.tensor, Property::Repeats(access.axes[axis]))
        })?;
        let kept: Axes = (0..ty.shape.rank() as u8).filter(|&other| usize::from(other) != axis).collect();
        let others = || kept.iter().map(|&axis| usize::from(axis));
        let [starts, ends]: [Values; 2] =
            [named.starts, named.ends].map(|edges| others().map(|it| edges[it]).collect());
        let load = Op::Load(Access { axes: others().map(|axis| access.axes[axis]).collect(), ..access.clone() });
        // A box that is empty along the axis may lie anywhere along the others.
        let zero = self.constant(0, Type::I32);
        let has_data = self.make(Op::Compare(Comparison::Gt), &[named.ends[axis], zero], Type::BOOL);
        let enabled = self.make(Op::Binary(BinaryOp::And), &[named.enabled, has_data], Type::BOOL);
        let operands = AccessOperands { enabled, starts: &starts, ends: &ends, ..named }.to_values();
        let once = self.make(load, &operands, ty.with_shape(ty.shape.without(axis)));
        let repeated = self.make(Op::Broadcast(kept), &[once], ty);
        Some(self.make(Op::Mask(axis as u8), &[repeated, named.ends[axis], named.data], ty))
    }
}
