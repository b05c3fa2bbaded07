//! The ops, with the order of their operands and their meaning.

use smallvec::SmallVec;

use crate::{Access, AtomicOp, CheckId, MAX_RANK, Movement, Pick, ScalarId, TensorId};

/// A list of distinct axes.
pub type Axes = SmallVec<[u8; MAX_RANK]>;

/// Which way an inexact result goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// To the nearest value, and on a tie to the even one.
    #[default]
    NearestEven,
    /// Toward zero.
    Zero,
    /// Toward negative infinity.
    Down,
    /// Toward positive infinity.
    Up,
}

/// How an IEEE operation rounds. `f32` takes every mode and `f64` every direction; the builder makes the rest
/// out of those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FloatMode {
    /// The direction.
    pub rounding: Rounding,
    /// Whether subnormal operands and results become a zero of the same sign.
    pub flush_to_zero: bool,
}

impl FloatMode {
    /// To nearest even with subnormals kept, as in Rust. Integer ops carry this mode too.
    pub const DEFAULT: FloatMode = FloatMode { rounding: Rounding::NearestEven, flush_to_zero: false };
}

/// Element-wise ops of one operand. The `Fast` ones are the hardware's approximations: they take `f32` alone, and
/// may flush subnormals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    /// Negation of any number; integers wrap.
    Neg,
    /// Magnitude of any number; integers wrap.
    Abs,
    /// Complement of a `bool` or an integer.
    Not,
    /// How many of an integer's bits are set.
    CountOnes,
    /// How many clear bits an integer starts with.
    LeadingZeros,
    /// An integer's bits in the opposite order.
    ReverseBits,
    /// A `bool` as it is, with the hint that it seldom holds. A device may put off the work of a `Select`'s true arm
    /// until such a mask asks for it.
    Unlikely,
    /// IEEE square root.
    Sqrt(FloatMode),
    /// The whole number in the given direction, for `f32` and `f64`.
    Round(Rounding),
    /// 2 to the power of the operand, within 2 ULP.
    FastExp2,
    /// Base-2 logarithm.
    FastLog2,
    /// Reciprocal, within 1 ULP.
    FastRecip,
    /// Reciprocal square root, within 2 ULP.
    FastRsqrt,
    /// Hyperbolic tangent, with a relative error up to 2^-11.
    FastTanh,
    /// Sine, with an absolute error up to 2^-20.5 within 2π of zero.
    FastSin,
    /// Cosine, likewise.
    FastCos,
}

impl UnaryOp {
    /// Whether this is one of the hardware's approximations.
    pub fn is_approximate(self) -> bool {
        use UnaryOp::{FastCos, FastExp2, FastLog2, FastRecip, FastRsqrt, FastSin, FastTanh};
        matches!(self, FastExp2 | FastLog2 | FastRecip | FastRsqrt | FastTanh | FastSin | FastCos)
    }
}

/// Element-wise ops whose two operands and result have one type. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    /// Sum.
    Add(FloatMode),
    /// Difference.
    Sub(FloatMode),
    /// Product.
    Mul(FloatMode),
    /// The upper half of two integers' full product.
    MulHigh,
    /// Quotient. For integers it truncates, and `x / 0` is 0.
    Div(FloatMode),
    /// Integer remainder, with the sign of the dividend; `x % 0` is `x`.
    Rem,
    /// The smaller number. A NaN loses to a number, and -0 is below +0.
    Min,
    /// The larger number. A NaN loses to a number, and -0 is below +0.
    Max,
    /// Conjunction of `bool`s or of integers' bits.
    And,
    /// Disjunction of `bool`s or of integers' bits.
    Or,
    /// Exclusive disjunction of `bool`s or of integers' bits.
    Xor,
    /// Left shift, by a count masked to the width.
    Shl,
    /// Right shift, by a count masked to the width. It is arithmetic for signed integers.
    Shr,
}

impl BinaryOp {
    /// `+` as in Rust.
    pub const ADD: BinaryOp = BinaryOp::Add(FloatMode::DEFAULT);
    /// `-` as in Rust.
    pub const SUB: BinaryOp = BinaryOp::Sub(FloatMode::DEFAULT);
    /// `*` as in Rust.
    pub const MUL: BinaryOp = BinaryOp::Mul(FloatMode::DEFAULT);
    /// `/` as in Rust.
    pub const DIV: BinaryOp = BinaryOp::Div(FloatMode::DEFAULT);
}

/// A comparison as in Rust: only `Ne` holds for a NaN. `bool`s take `Eq` and `Ne` alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    /// `==`
    Eq,
    /// `!=`
    Ne,
    /// `<`
    Lt,
    /// `<=`
    Le,
    /// `>`
    Gt,
    /// `>=`
    Ge,
}

/// How a reduction combines `bool`s (`Min` and `Max` only), or numbers that are their own accumulator. Others are widened first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum, in an unspecified order.
    Sum,
    /// The product, in an unspecified order.
    Product,
    /// The smallest element, or NaN if there is one.
    Min,
    /// The largest element, or NaN if there is one.
    Max,
}

impl Reduction {
    /// The number that it combines with any other to that other. In an integer type, an infinity becomes a limit.
    pub fn identity(self) -> f32 {
        match self {
            Reduction::Sum => -0.0,
            Reduction::Product => 1.0,
            Reduction::Min => f32::INFINITY,
            Reduction::Max => f32::NEG_INFINITY,
        }
    }
}

/// Ops that speak of a tile's overhang. Only a traced kernel has them: [`prepare`](crate::prepare) lowers them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EdgeOp {
    /// `[x, lengths..]`: `x`, of which only so many positions along each of its last axes are data. It marks a load.
    Ragged,
    /// `[x, fill]`: `x` with its overhang turned into data that holds the scalar `fill`.
    Filled,
    /// `[lengths..]`: the mask of the positions that are below the length on every axis.
    InBounds,
    /// `[mask, tiles..]`: `mask`, made false wherever it or one of `tiles` hangs over. Its axes are their first ones.
    Skipping,
    /// `[x]`: how many positions along an axis are data.
    Length(u8),
    /// `[x]`: how many positions along an axis are surely data. Unlike `Length`, it is no error if more may be.
    SureLength(u8),
    /// `[x, sources.., start?]`: `x`, whose elements came from `sources` by this movement along an axis. It takes its
    /// lengths from theirs, and forgets its own.
    Moved(Movement, u8),
    /// `[condition]`, a scalar without which the block has no piece, and ends. It has no result. Unlike a `return`, it
    /// leaves later checks free to move to the host.
    Present,
}

/// What an instruction does. Operands are listed in brackets. Element-wise ops take operands of the result's shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A tile of any shape whose elements all have these bits, zero-extended.
    Constant(u64),
    /// The `i32` tile 0, 1, 2, ... of rank 1.
    Iota,
    /// A scalar parameter.
    Scalar(ScalarId),
    /// The extent of a tensor's axis.
    Extent(TensorId, u8),
    /// This block's index along an axis of the grid.
    BlockIndex(u8),
    /// The number of blocks along an axis of the grid.
    GridSize(u8),
    /// `[limit, index]`: the scalar `limit - index * scale`, worked out with no wrapping and clamped to `0..=size`.
    /// It says how much of a tile of `size` positions lies below `limit`. Both numbers are powers of two.
    Span {
        /// The distance between the corners of neighbouring indices.
        scale: u32,
        /// The tile's extent.
        size: u32,
    },

    /// `[x]`
    Unary(UnaryOp),
    /// `[x, y]`
    Binary(BinaryOp),
    /// `[x, y, z]`: `x * y + z`, rounded once. Integers wrap.
    MulAdd(FloatMode),
    /// `[x, y]`, giving `bool`s.
    Compare(Comparison),
    /// `[mask, if_true, if_false]`
    Select,
    /// `[x]`, converted to the result's element as `as` does, rounding once. A number becomes `bool` by `!= 0`,
    /// and an 8-bit float saturates.
    Cast,
    /// `[x]`, whose bits are read as another number type of the same size.
    Bitcast,
    /// `[words, positions]`: the 4-bit integer at each `i32` position of each `u32`, cast to the result's element.
    /// Position 0 is the lowest, and only three bits of a position count.
    Nibble {
        /// Whether it is an `i4` or a `u4`.
        signed: bool,
    },

    /// `[x]`, repeated along new axes. Axis `a` of `x` becomes axis `axes[a]`, with the same extent; `axes` rises.
    Broadcast(Axes),
    /// `[x]`, in another shape with the same row-major order.
    Reshape,
    /// `[x]`: axis `a` of the result is axis `axes[a]` of `x`.
    Permute(Axes),
    /// `[x]`: some or all of its elements, in any shape that holds so many.
    Pick(Pick),
    /// The `bool`s that say where the row-major index has this bit set. The bit is given as a mask.
    IndexBit(u32),
    /// `[x]`, combined along an axis, which is dropped.
    Reduce(Reduction, u8),
    /// `[a, b, acc]` of shapes `[M, K]`, `[K, N]` and `[M, N]`: `a * b + acc`. `a` and `b` have one element type;
    /// `acc` has their [accumulator](crate::Element::accumulator). Sums of 8-bit floats move to `f32` at least every
    /// 128 steps of `K`.
    Mma,
    /// [`Op::Mma`] of 8-bit floats, whose sums may stay in a tensor core's narrower accumulator.
    FastMma,
    /// `[x, length, fill]`: `x` with the scalar `fill` at each position from `length` on along an axis.
    Mask(u8),

    /// See [`AccessOperands`](crate::AccessOperands).
    Load(Access),
    /// See [`AccessOperands`](crate::AccessOperands). It has no result.
    Store(Access),
    /// A store's operands: updates each element in one step, and gives what it held, or zero where nothing is touched.
    /// [`AtomicOp::CompareAndSwap`] adds the expected tile as a last operand.
    Atomic(AtomicOp, Access),
    /// `[meaning, inputs..]`: `meaning`. A GPU instead runs this PTX on each position of `inputs`.
    InlinePtx(&'static str),
    /// `[condition]`: reports the check unless it holds in every element, and goes on either way. It has no result.
    /// A traced kernel may add `[left.., right..]`, two equally long lists of scalars for a launch error to show.
    Check(CheckId),
    /// See [`EdgeOp`].
    Edge(EdgeOp),

    /// `[start, end, carried..]`: runs its body, whose parameters are `[index, carried..]`, for each index in
    /// `start..end`. The results are the last carried values.
    For,
    /// `[carried..]`: runs its body, whose parameters are `[carried..]`, until an exit leaves it. The results have
    /// the carried types.
    Loop,
    /// `[condition]`: runs its first region if the scalar holds, and else its second.
    If,
}

impl Op {
    /// Whether this is [`Op::Mma`] or [`Op::FastMma`].
    pub fn is_mma(&self) -> bool {
        matches!(self, Op::Mma | Op::FastMma)
    }

    /// Whether each element of the result depends only on the operands' elements at the same position.
    pub fn is_element_wise(&self) -> bool {
        use Op::{Binary, Bitcast, Cast, Compare, MulAdd, Select, Unary};
        matches!(self, Unary(_) | Binary(_) | MulAdd(_) | Compare(_) | Select | Cast | Bitcast | Op::Nibble { .. })
    }
}
