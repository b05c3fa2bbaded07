//! How each op is written: a name, and then its fixed parts in angle brackets.

use std::fmt;

use crate::{BinaryOp, CheckKind, Comparison, EdgeOp, FloatMode, Op, Reduction, Rounding, UnaryOp};

impl Op {
    /// The op's name in the text form.
    pub fn name(&self) -> &'static str {
        match self {
            Op::Constant(_) => "constant",
            Op::Iota => "iota",
            Op::Scalar(_) => "scalar",
            Op::Extent(..) => "extent",
            Op::BlockIndex(_) => "block_index",
            Op::GridSize(_) => "grid_size",
            Op::Span { .. } => "span",
            Op::Unary(UnaryOp::Neg) => "neg",
            Op::Unary(UnaryOp::Abs) => "abs",
            Op::Unary(UnaryOp::Not) => "not",
            Op::Unary(UnaryOp::CountOnes) => "count_ones",
            Op::Unary(UnaryOp::LeadingZeros) => "leading_zeros",
            Op::Unary(UnaryOp::ReverseBits) => "reverse_bits",
            Op::Unary(UnaryOp::Unlikely) => "unlikely",
            Op::Unary(UnaryOp::Sqrt(_)) => "sqrt",
            Op::Unary(UnaryOp::Round(_)) => "round",
            Op::Unary(UnaryOp::FastExp2) => "fast_exp2",
            Op::Unary(UnaryOp::FastLog2) => "fast_log2",
            Op::Unary(UnaryOp::FastRecip) => "fast_recip",
            Op::Unary(UnaryOp::FastRsqrt) => "fast_rsqrt",
            Op::Unary(UnaryOp::FastTanh) => "fast_tanh",
            Op::Unary(UnaryOp::FastSin) => "fast_sin",
            Op::Unary(UnaryOp::FastCos) => "fast_cos",
            Op::Binary(BinaryOp::Add(_)) => "add",
            Op::Binary(BinaryOp::Sub(_)) => "sub",
            Op::Binary(BinaryOp::Mul(_)) => "mul",
            Op::Binary(BinaryOp::MulHigh) => "mul_high",
            Op::Binary(BinaryOp::Div(_)) => "div",
            Op::Binary(BinaryOp::Rem) => "rem",
            Op::Binary(BinaryOp::Min) => "min",
            Op::Binary(BinaryOp::Max) => "max",
            Op::Binary(BinaryOp::And) => "and",
            Op::Binary(BinaryOp::Or) => "or",
            Op::Binary(BinaryOp::Xor) => "xor",
            Op::Binary(BinaryOp::Shl) => "shl",
            Op::Binary(BinaryOp::Shr) => "shr",
            Op::MulAdd(_) => "mul_add",
            Op::Compare(Comparison::Eq) => "eq",
            Op::Compare(Comparison::Ne) => "ne",
            Op::Compare(Comparison::Lt) => "lt",
            Op::Compare(Comparison::Le) => "le",
            Op::Compare(Comparison::Gt) => "gt",
            Op::Compare(Comparison::Ge) => "ge",
            Op::Select => "select",
            Op::Cast => "cast",
            Op::Bitcast => "bitcast",
            Op::Nibble { signed: true } => "nibble_i4",
            Op::Nibble { signed: false } => "nibble_u4",
            Op::Broadcast(_) => "broadcast",
            Op::Reshape => "reshape",
            Op::Permute(_) => "permute",
            Op::Pick(_) => "pick",
            Op::IndexBit(_) => "index_bit",
            Op::Reduce(Reduction::Product, _) => "reduce_product",
            Op::Reduce(Reduction::Sum, _) => "reduce_sum",
            Op::Reduce(Reduction::Min, _) => "reduce_min",
            Op::Reduce(Reduction::Max, _) => "reduce_max",
            Op::Mma => "mma",
            Op::FastMma => "fast_mma",
            Op::Mask(_) => "mask",
            Op::Load(_) => "load",
            Op::Store(_) => "store",
            Op::Atomic(op, _) => op.name(),
            Op::InlinePtx(_) => "inline_ptx",
            Op::Check(_) => "check",
            Op::Edge(EdgeOp::SureLength(_)) => "sure_length",
            Op::Edge(EdgeOp::Moved(..)) => "moved",
            Op::Edge(EdgeOp::Ragged) => "ragged",
            Op::Edge(EdgeOp::Filled) => "filled",
            Op::Edge(EdgeOp::InBounds) => "in_bounds",
            Op::Edge(EdgeOp::Skipping) => "skipping",
            Op::Edge(EdgeOp::Length(_)) => "length",
            Op::Edge(EdgeOp::Present) => "present",
            Op::For => "for",
            Op::Loop => "loop",
            Op::If => "if",
        }
    }

    /// Every element-wise op in every mode, for readers to find one by its text.
    pub fn all_element_wise() -> Vec<Op> {
        use {BinaryOp::*, Comparison::*, UnaryOp::*};
        let mut ops = vec![Op::Select, Op::Cast, Op::Bitcast];
        ops.extend(
            [Neg, Abs, Not, FastExp2, FastLog2, FastRecip, FastRsqrt, FastTanh, FastSin, FastCos].map(Op::Unary),
        );
        ops.extend([false, true].map(|signed| Op::Nibble { signed }));
        ops.extend([CountOnes, LeadingZeros, ReverseBits, Unlikely].map(Op::Unary));
        ops.extend([MulHigh, Rem, Min, Max, And, Or, Xor, Shl, Shr].map(Op::Binary));
        ops.extend([Eq, Ne, Lt, Le, Gt, Ge].map(Op::Compare));
        for rounding in [Rounding::NearestEven, Rounding::Zero, Rounding::Down, Rounding::Up] {
            ops.push(Op::Unary(Round(rounding)));
            for mode in [false, true].map(|flush_to_zero| FloatMode { rounding, flush_to_zero }) {
                ops.extend([Add(mode), Sub(mode), Mul(mode), Div(mode)].map(Op::Binary));
                ops.extend([Op::Unary(Sqrt(mode)), Op::MulAdd(mode)]);
            }
        }
        ops
    }

    /// The fixed parts, as they are written.
    pub(super) fn attributes(&self) -> Vec<String> {
        use BinaryOp::{Add, Div, Mul, Sub};
        match self {
            Op::Constant(bits) => vec![format!("{bits:#x}")],
            Op::Scalar(scalar) => vec![scalar.to_string()],
            Op::Check(check) => vec![check.to_string()],
            Op::Extent(tensor, axis) => vec![tensor.to_string(), axis.to_string()],
            Op::BlockIndex(axis) | Op::GridSize(axis) | Op::Reduce(_, axis) | Op::Mask(axis) => vec![axis.to_string()],
            Op::Pick(pick) => vec![format!("{:#x}", pick.dropped), format!("{:#x}", pick.flipped)],
            Op::IndexBit(bit) => vec![format!("{bit:#x}")],
            Op::Edge(EdgeOp::Length(axis) | EdgeOp::SureLength(axis)) => vec![axis.to_string()],
            Op::Edge(EdgeOp::Moved(movement, axis)) => vec![format!("{movement:?}").to_lowercase(), axis.to_string()],
            Op::Span { scale, size } => vec![scale.to_string(), size.to_string()],
            Op::Unary(UnaryOp::Round(rounding)) => vec![rounding_name(*rounding).into()],
            Op::Unary(UnaryOp::Sqrt(mode))
            | Op::Binary(Add(mode) | Sub(mode) | Mul(mode) | Div(mode))
            | Op::MulAdd(mode) => {
                let rounding = (mode.rounding != FloatMode::DEFAULT.rounding).then(|| rounding_name(mode.rounding));
                rounding.into_iter().chain(mode.flush_to_zero.then_some("ftz")).map(String::from).collect()
            }
            Op::Broadcast(axes) | Op::Permute(axes) => axes.iter().map(u8::to_string).collect(),
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) => access.attributes(),
            Op::InlinePtx(text) => vec![format!("{text:?}")],
            _ => Vec::new(),
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.attributes()[..] {
            [] => f.write_str(self.name()),
            attributes => write!(f, "{}<{}>", self.name(), attributes.join(", ")),
        }
    }
}

pub(super) fn rounding_name(rounding: Rounding) -> &'static str {
    match rounding {
        Rounding::NearestEven => "nearest",
        Rounding::Zero => "zero",
        Rounding::Down => "down",
        Rounding::Up => "up",
    }
}

pub(super) fn check_kind_name(kind: CheckKind) -> &'static str {
    match kind {
        CheckKind::Assertion => "assertion",
        CheckKind::Access => "access",
        CheckKind::Requirement => "requirement",
    }
}
