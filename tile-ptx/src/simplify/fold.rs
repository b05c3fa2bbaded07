//! The rules that replace an op by something simpler. None changes a float's bits.

use smallvec::SmallVec;
use tile_ir::{BinaryOp, Comparison, Element, Op, Type, Value, Values, evaluate};

use super::Simplify;
use crate::facts::{Proof, opposite};
use crate::step::BodyExt;

/// How many ops a rule looks back through.
const REACH: u32 = 8;

impl Simplify<'_, '_, '_> {
    /// The result of a pure op on new values.
    pub(super) fn make(&mut self, op: Op, operands: &[Value], ty: Type) -> Value {
        let mut operands = Values::from(operands);
        // Constants go on the right, so that each rule has one form.
        if is_commutative(&op) && self.bits(operands[0]).is_some() {
            operands.swap(0, 1);
        }
        self.fold(&op, &operands, ty).unwrap_or_else(|| self.copier.pure(op, &operands, ty))
    }

    pub(super) fn constant(&mut self, bits: u64, ty: Type) -> Value {
        self.copier.pure(Op::Constant(bits), &[], ty)
    }

    /// Whether a scalar condition is true all through this launch.
    pub(super) fn holds(&mut self, condition: Value) -> bool {
        self.holds_within(condition, REACH)
    }

    fn holds_within(&mut self, condition: Value, reach: u32) -> bool {
        let body = self.copier.body();
        match body.source(condition) {
            Some((&Op::Constant(bits), _)) => bits != 0,
            Some((&Op::Compare(comparison), &[x, y])) if body.type_of(x).element == Element::I32 => {
                self.facts.compares(body, comparison, x, y, Proof::ForThisLaunch)
            }
            Some((Op::Binary(BinaryOp::And), &[x, y])) if reach > 0 => {
                self.holds_within(x, reach - 1) && self.holds_within(y, reach - 1)
            }
            Some((Op::Binary(BinaryOp::Or), &[x, y])) if reach > 0 => {
                self.holds_within(x, reach - 1) || self.holds_within(y, reach - 1)
            }
            _ => false,
        }
    }

    fn bits(&self, value: Value) -> Option<u64> {
        self.copier.body().constant_bits(value)
    }

    fn integer(&mut self, number: i32, ty: Type) -> Value {
        self.constant(number.cast_unsigned().into(), ty)
    }

    fn always(&mut self, comparison: Comparison, x: Value, y: Value) -> bool {
        self.facts.compares(self.copier.body(), comparison, x, y, Proof::ForAnyLaunch)
    }

    fn fold(&mut self, op: &Op, operands: &[Value], ty: Type) -> Option<Value> {
        let body = self.copier.body();
        let constants: Option<SmallVec<[_; 3]>> =
            operands.iter().map(|&x| Some((body.type_of(x).element, body.constant_bits(x)?))).collect();
        if let Some(bits) = constants.filter(|all| !all.is_empty()).and_then(|all| evaluate(op, &all, ty.element)) {
            return Some(self.constant(bits, ty));
        }
        let grid_rank = self.facts.prover.oracle.grid_rank();
        match (op, operands) {
            (&Op::BlockIndex(axis), _) if usize::from(axis) >= grid_rank => Some(self.integer(0, ty)),
            (&Op::GridSize(axis), _) if usize::from(axis) >= grid_rank => Some(self.integer(1, ty)),
            (&Op::Extent(tensor, axis), _) => {
                let extent = self.kernel.tensors[tensor].extents[usize::from(axis)]?;
                Some(self.constant(extent.into(), ty))
            }
            (Op::Iota, _) if ty.shape.elements() == 1 => Some(self.integer(0, ty)),
            (&Op::Span { scale, size }, &[limit, index]) => self.fold_span(limit, index, scale, size),
            (&Op::Binary(op), &[x, y]) if ty.element == Element::Bool => self.fold_logic(op, x, y),
            (&Op::Binary(op), &[x, y]) if ty.element == Element::I32 => self.fold_integers(op, x, y, ty),
            (&Op::Compare(comparison), &[x, y]) if body.type_of(x).element == Element::I32 => {
                let answer = [opposite(comparison), comparison].into_iter().position(|it| self.always(it, x, y))?;
                Some(self.constant(answer as u64, ty))
            }
            (Op::Load(access), _) => self.fold_repeats(access, operands, ty),
            (Op::Select, &[_, x, y]) if x == y => Some(x),
            (Op::Select, &[mask, x, y]) => self.bits(mask).map(|mask| if mask != 0 { x } else { y }),
            (Op::Cast | Op::Bitcast | Op::Reshape | Op::Broadcast(_), &[x]) if body.type_of(x) == ty => Some(x),
            (Op::Cast, &[x]) => self.fold_into_nibble(x, ty.element),
            (Op::Permute(axes), &[x]) if axes.is_sorted() => Some(x),
            (Op::Reshape | Op::Broadcast(_) | Op::Permute(_) | Op::Pick(_), &[x]) => {
                self.bits(x).map(|bits| self.constant(bits, ty))
            }
            (&Op::Mask(axis), &[x, length, fill]) => {
                let extent = self.integer(ty.shape.extent(axis.into()) as i32, Type::I32);
                let body = self.copier.body();
                let needless = (self.bits(x).is_some() && self.bits(x) == self.bits(fill))
                    || self.facts.compares(body, Comparison::Ge, length, extent, Proof::ForThisLaunch)
                    || self.is_filled(x, axis, length, fill, REACH);
                needless.then_some(x)
            }
            _ => None,
        }
    }

    /// A 4-bit integer goes straight to the type that it is cast to, which is far quicker than by way of a byte.
    fn fold_into_nibble(&mut self, x: Value, element: Element) -> Option<Value> {
        let body = self.copier.body();
        let ((op, operands), from) = (body.source(x)?, body.type_of(x));
        let (op, mut operands) = (op.clone(), Values::from(operands));
        match op {
            Op::Nibble { signed } if from.element == if signed { Element::I8 } else { Element::U8 } => {}
            Op::Permute(_) if matches!(body.source(operands[0]), Some((Op::Nibble { .. }, _))) => {
                operands[0] = self.fold_into_nibble(operands[0], element)?;
            }
            _ => return None,
        }
        Some(self.copier.pure(op, &operands, from.with_element(element)))
    }

    fn fold_span(&mut self, limit: Value, index: Value, scale: u32, size: u32) -> Option<Value> {
        let room = self.facts.room(self.copier.body(), limit, index, scale);
        // With a limit of 0 this is the start of a box, which is usually empty; any other span is usually whole.
        let is_start = self.bits(limit) == Some(0);
        let proof = |likely| if likely { Proof::ForThisLaunch } else { Proof::ForAnyLaunch };
        if self.facts.prover.is_non_negative(&room.times(-1), proof(is_start)) {
            return Some(self.integer(0, Type::I32));
        }
        if self.facts.prover.is_non_negative(&room.offset(-i128::from(size)), proof(!is_start)) {
            return Some(self.integer(size as i32, Type::I32));
        }
        None
    }

    fn fold_logic(&mut self, op: BinaryOp, x: Value, y: Value) -> Option<Value> {
        match (op, self.bits(y)) {
            (BinaryOp::And, Some(0)) | (BinaryOp::Or, Some(1)) => Some(y),
            (BinaryOp::And, Some(1)) | (BinaryOp::Or | BinaryOp::Xor, Some(0)) => Some(x),
            (BinaryOp::And | BinaryOp::Or, _) if x == y => Some(x),
            _ => self.fold_implication(op, x, y),
        }
    }

    fn fold_integers(&mut self, op: BinaryOp, x: Value, y: Value, ty: Type) -> Option<Value> {
        use BinaryOp::{Add, And, Div, Max, Min, Mul, Or, Rem, Shl, Shr, Sub, Xor};
        match (op, self.copier.body().integer(y)) {
            (Add(_) | Sub(_) | Or | Xor | Shl | Shr, Some(0)) | (Mul(_) | Div(_), Some(1)) => Some(x),
            (Mul(_) | And, Some(0)) => Some(y),
            (Sub(_) | Xor, _) if x == y => Some(self.integer(0, ty)),
            (Min | Max, _) if x == y => Some(x),
            (Min | Max, _) if self.always(Comparison::Le, x, y) => Some(if op == Min { x } else { y }),
            (Min | Max, _) if self.always(Comparison::Ge, x, y) => Some(if op == Min { y } else { x }),
            (Div(_) | Rem, Some(divisor)) if divisor > 0 && divisor.count_ones() == 1 => {
                let zero = self.integer(0, ty);
                let body = self.copier.body();
                if op == Rem && ty.is_scalar() && self.facts.is_multiple(body, x, divisor as u32, Proof::ForAnyLaunch) {
                    return Some(zero);
                }
                let (op, operand) = if op == Rem { (And, divisor - 1) } else { (Shr, divisor.ilog2() as i32) };
                let operand = self.integer(operand, ty);
                self.always(Comparison::Ge, x, zero).then(|| self.make(Op::Binary(op), &[x, operand], ty))
            }
            _ => None,
        }
    }

    /// Whether `tile` already holds `fill` from `length` on along `axis`.
    fn is_filled(&mut self, tile: Value, axis: u8, length: Value, fill: Value, reach: u32) -> bool {
        let body = self.copier.body();
        let is_fill = |other| other == fill || (self.bits(other) == Some(0) && self.bits(fill) == Some(0));
        match body.source(tile) {
            _ if reach == 0 => false,
            Some((Op::Load(access), operands)) => {
                let operands = access.operands(operands);
                let end = operands.ends[usize::from(axis)];
                is_fill(operands.data) && self.always(Comparison::Le, end, length)
            }
            Some((Op::Permute(axes), &[x])) => self.is_filled(x, axes[usize::from(axis)], length, fill, reach - 1),
            Some((Op::Cast, &[x])) if self.bits(fill) == Some(0) => self.is_filled(x, axis, length, fill, reach - 1),
            Some((&Op::Mask(other_axis), &[x, other_length, other_fill])) if is_fill(other_fill) => {
                (other_axis == axis && other_length == length) || self.is_filled(x, axis, length, fill, reach - 1)
            }
            _ => false,
        }
    }
}

fn is_commutative(op: &Op) -> bool {
    use BinaryOp::{Add, And, Max, Min, Mul, Or, Xor};
    matches!(op, Op::Binary(Add(_) | Mul(_) | Min | Max | And | Or | Xor))
}
