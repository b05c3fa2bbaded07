//! The meaning of each element-wise op, as a typed loop over whole tiles. A scalar is a tile of one element.

use std::slice;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::floats::{self, Real, flush, in_mode, odd_double, round_to_odd, sum};
use super::words::{self, Word};
use super::{directed, integers};
use crate::{BinaryOp, Comparison, Element, FloatMode, Op, Rounding, UnaryOp};

/// The bits that an element-wise op or [`Op::Span`] gives for these operands, exactly as the interpreter has it.
/// It is `None` for other ops, and for the hardware's approximations, whose bits differ between devices.
///
/// # Panics
/// It may, if the verifier would refuse the operands' number or types.
pub fn evaluate(op: &Op, operands: &[(Element, u64)], result: Element) -> Option<u64> {
    let exact = !matches!(op, Op::Unary(op) if op.is_approximate());
    (exact && (op.is_element_wise() || matches!(op, Op::Span { .. }))).then(|| {
        let (mut inputs, mut out) = ([0u64; 3], 0u64);
        for (input, &(element, bits)) in inputs.iter_mut().zip(operands) {
            words::fill(element, bits, cast_slice_mut(slice::from_mut(input)));
        }
        let held = |position: usize| {
            let width = operands.get(position).map_or(0, |&(element, _)| words::width(element));
            &cast_slice(&inputs[position..])[..width]
        };
        let out = &mut cast_slice_mut(slice::from_mut(&mut out))[..words::width(result)];
        apply(op, operands[0].0, result, [held(0), held(1), held(2)], out);
        words::first_bits(result, out)
    })
}

/// Runs an element-wise op or `Span` whose first operand holds `element`. Inputs that the op lacks are not read.
#[inline(always)]
pub(super) fn apply(op: &Op, element: Element, result: Element, [x, y, z]: [&[Word]; 3], out: &mut [Word]) {
    match *op {
        Op::Unary(UnaryOp::Unlikely) => return out.copy_from_slice(x),
        Op::Unary(_) | Op::Binary(_) | Op::MulAdd(_) if !element.is_float() => {
            integers::apply(op, element, [x, y, z], out)
        }
        Op::Unary(op) if element == Element::F64 => unary_double(op, x, out),
        Op::Binary(op) if element == Element::F64 => binary_double(op, x, y, out),
        Op::Unary(op) => unary_float(op, x, out),
        Op::Binary(op) => binary_float(op, x, y, out),
        Op::MulAdd(mode) => mul_add(mode, element, [x, y, z], out),
        Op::Compare(comparison) => match element.accumulator() {
            Element::F32 => compare::<f32>(comparison, x, y, out),
            Element::Bool | Element::I32 => compare::<i32>(comparison, x, y, out),
            rare => compare_rare(comparison, rare, x, y, out),
        },
        Op::Select if words::width(result) == 2 => return select::<u64>([x, y, z], out),
        Op::Select => return select::<Word>([x, y, z], out),
        Op::Cast if element == result => return out.copy_from_slice(x),
        Op::Cast => cast(element, result, x, out),
        Op::Bitcast if element.bytes() >= size_of::<Word>() && result != Element::Tf32 => {
            return out.copy_from_slice(x);
        }
        Op::Bitcast => return bitcast_narrow(element, result, x, out),
        Op::Nibble { signed } => nibbles(signed, [x, y], result, out),
        Op::Span { scale, size } => map2(x, y, out, |limit: i32, index| {
            (i64::from(limit) - i64::from(index) * i64::from(scale)).clamp(0, size.into()) as i32
        }),
        _ => unreachable!("{op:?} is not element-wise"),
    }
    // An `f32` has over twice the digits of a narrow float, so `+ - * /` and roots lose nothing by rounding twice.
    words::narrow(result, out);
}

#[inline(always)]
fn unary_float(op: UnaryOp, x: &[Word], out: &mut [Word]) {
    match op {
        UnaryOp::Neg => map1(x, out, |x: f32| -x),
        UnaryOp::Abs => map1(x, out, f32::abs),
        UnaryOp::Sqrt(FloatMode::DEFAULT) => map1(x, out, f32::sqrt),
        UnaryOp::Sqrt(mode) => map1(x, out, |x| in_mode(mode, [x], |[x]| x.sqrt())),
        UnaryOp::Round(Rounding::NearestEven) => map1(x, out, f32::round_ties_even),
        UnaryOp::Round(Rounding::Zero) => map1(x, out, f32::trunc),
        UnaryOp::Round(Rounding::Down) => map1(x, out, f32::floor),
        UnaryOp::Round(Rounding::Up) => map1(x, out, f32::ceil),
        // Functions this long are not inlined through `map1`, and would lose their vector instructions.
        UnaryOp::FastExp2 => {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = floats::exp2(f32::from_bits(x)).to_bits();
            }
        }
        UnaryOp::FastLog2 => {
            for (out, &x) in out.iter_mut().zip(x) {
                *out = floats::log2(f32::from_bits(x)).to_bits();
            }
        }
        UnaryOp::FastRecip => map1(x, out, |x| flush(1.0 / flush(x))),
        UnaryOp::FastRsqrt => map1(x, out, |x| 1.0 / flush(x).sqrt()),
        UnaryOp::FastTanh => map1(x, out, libm::tanhf),
        UnaryOp::FastSin => map1(x, out, |x| libm::sinf(flush(x))),
        UnaryOp::FastCos => map1(x, out, libm::cosf),
        _ => unreachable!("{op:?} does not take floats"),
    }
}

#[inline(always)]
fn binary_float(op: BinaryOp, x: &[Word], y: &[Word], out: &mut [Word]) {
    match op {
        BinaryOp::ADD => map2(x, y, out, |x: f32, y| x + y),
        BinaryOp::SUB => map2(x, y, out, |x: f32, y| x - y),
        BinaryOp::MUL => map2(x, y, out, |x: f32, y| x * y),
        BinaryOp::DIV => map2(x, y, out, |x: f32, y| x / y),
        BinaryOp::Add(mode) => map2(x, y, out, |x, y| in_mode(mode, [x, y], |[x, y]| sum(x, y, mode.rounding))),
        BinaryOp::Sub(mode) => map2(x, y, out, |x, y| in_mode(mode, [x, y], |[x, y]| sum(x, -y, mode.rounding))),
        BinaryOp::Mul(mode) => map2(x, y, out, |x, y| in_mode(mode, [x, y], |[x, y]| x * y)),
        BinaryOp::Div(mode) => map2(x, y, out, |x, y| in_mode(mode, [x, y], |[x, y]| x / y)),
        BinaryOp::Min => map2(x, y, out, f32::smaller),
        BinaryOp::Max => map2(x, y, out, f32::larger),
        _ => unreachable!("{op:?} does not take floats"),
    }
}

#[inline(always)]
fn unary_double(op: UnaryOp, x: &[Word], out: &mut [Word]) {
    match op {
        UnaryOp::Neg => map1(x, out, |x: f64| -x),
        UnaryOp::Abs => map1(x, out, f64::abs),
        UnaryOp::Sqrt(FloatMode::DEFAULT) => map1(x, out, f64::sqrt),
        UnaryOp::Sqrt(mode) => map1(x, out, |x| directed::root(x, mode.rounding)),
        UnaryOp::Round(Rounding::NearestEven) => map1(x, out, f64::round_ties_even),
        UnaryOp::Round(Rounding::Zero) => map1(x, out, f64::trunc),
        UnaryOp::Round(Rounding::Down) => map1(x, out, f64::floor),
        UnaryOp::Round(Rounding::Up) => map1(x, out, f64::ceil),
        _ => unreachable!("{op:?} does not take f64"),
    }
}

#[inline(always)]
fn binary_double(op: BinaryOp, x: &[Word], y: &[Word], out: &mut [Word]) {
    match op {
        BinaryOp::ADD => map2(x, y, out, |x: f64, y| x + y),
        BinaryOp::SUB => map2(x, y, out, |x: f64, y| x - y),
        BinaryOp::MUL => map2(x, y, out, |x: f64, y| x * y),
        BinaryOp::DIV => map2(x, y, out, |x: f64, y| x / y),
        BinaryOp::Add(mode) => map2(x, y, out, |x, y| directed::mul_add(x, 1.0, y, mode.rounding)),
        BinaryOp::Sub(mode) => map2(x, y, out, |x, y| directed::mul_add(y, -1.0, x, mode.rounding)),
        BinaryOp::Mul(mode) => map2(x, y, out, |x, y| directed::product(x, y, mode.rounding)),
        BinaryOp::Div(mode) => map2(x, y, out, |x, y| directed::quotient(x, y, mode.rounding)),
        BinaryOp::Min => map2(x, y, out, f64::smaller),
        BinaryOp::Max => map2(x, y, out, f64::larger),
        _ => unreachable!("{op:?} does not take floats"),
    }
}

#[inline(always)]
fn mul_add(mode: FloatMode, element: Element, inputs: [&[Word]; 3], out: &mut [Word]) {
    let wide = |[x, y, z]: [f64; 3]| sum(x * y, z, mode.rounding);
    match element {
        Element::F32 if mode == FloatMode::DEFAULT => map3(inputs, out, f32::mul_add),
        Element::F32 => map3(inputs, out, |x, y, z| in_mode(mode, [x, y, z], wide)),
        Element::F64 if mode == FloatMode::DEFAULT => map3(inputs, out, f64::mul_add),
        Element::F64 => map3(inputs, out, |x, y, z| directed::mul_add(x, y, z, mode.rounding)),
        _ => map3(inputs, out, |x: f32, y, z| round_to_odd(wide([x, y, z].map(f64::from)))),
    }
}

#[inline(always)]
fn compare<T: Pod + PartialOrd>(comparison: Comparison, x: &[Word], y: &[Word], out: &mut [Word]) {
    match comparison {
        Comparison::Eq => map2(x, y, out, |x: T, y| Word::from(x == y)),
        Comparison::Ne => map2(x, y, out, |x: T, y| Word::from(x != y)),
        Comparison::Lt => map2(x, y, out, |x: T, y| Word::from(x < y)),
        Comparison::Le => map2(x, y, out, |x: T, y| Word::from(x <= y)),
        Comparison::Gt => map2(x, y, out, |x: T, y| Word::from(x > y)),
        Comparison::Ge => map2(x, y, out, |x: T, y| Word::from(x >= y)),
    }
}

#[inline(never)]
fn compare_rare(comparison: Comparison, element: Element, x: &[Word], y: &[Word], out: &mut [Word]) {
    match element {
        Element::U32 => compare::<u32>(comparison, x, y, out),
        Element::I64 => compare::<i64>(comparison, x, y, out),
        Element::U64 => compare::<u64>(comparison, x, y, out),
        _ => compare::<f64>(comparison, x, y, out),
    }
}

#[inline(always)]
fn select<T: Pod>([mask, x, y]: [&[Word]; 3], out: &mut [Word]) {
    zip3(mask, cast_slice(x), cast_slice(y), cast_slice_mut(out), |mask, x: T, y: T| if mask != 0 { x } else { y });
}

/// A narrow float comes out as an `f32` that rounds to the right one, and a narrow integer as an `i32` that wraps to it.
#[inline(always)]
fn cast(from: Element, to: Element, x: &[Word], out: &mut [Word]) {
    match (from.accumulator(), to.accumulator()) {
        (Element::F32, Element::F32) | (Element::Bool | Element::I32, Element::I32) => out.copy_from_slice(x),
        (Element::Bool | Element::I32, _) if to == Element::F32 => map1(x, out, |x: i32| x as f32),
        _ => cast_rare(from, to, x, out),
    }
}

#[inline(never)]
fn cast_rare(from: Element, to: Element, x: &[Word], out: &mut [Word]) {
    let saturates = from.is_float() && to.is_integer() && to.bytes() < size_of::<Word>();
    let [least, most] = if saturates { to.limits().map(|limit| limit as i32) } else { [i32::MIN, i32::MAX] };
    macro_rules! from {
        ($source:ident, $as_double:expr) => {
            match to.accumulator() {
                Element::Bool => map1(x, out, |x: $source| Word::from(x != 0 as $source)),
                Element::I32 => map1(x, out, |x: $source| (x as i32).clamp(least, most)),
                Element::U32 => map1(x, out, |x: $source| x as u32),
                Element::I64 => map1(x, out, |x: $source| x as i64),
                Element::U64 => map1(x, out, |x: $source| x as u64),
                Element::F64 => map1(x, out, |x: $source| x as f64),
                _ if to == Element::F32 => map1(x, out, |x: $source| x as f32),
                _ => map1(x, out, |x: $source| round_to_odd($as_double(x))),
            }
        };
    }
    match from.accumulator() {
        Element::F64 => from!(f64, f64::from),
        Element::F32 => from!(f32, f64::from),
        Element::U32 => from!(u32, f64::from),
        Element::I64 => from!(i64, |x: i64| odd_double(x.unsigned_abs()).copysign(x as f64)),
        Element::U64 => from!(u64, odd_double),
        _ => from!(i32, f64::from),
    }
}

#[inline(never)]
fn nibbles(signed: bool, [words, positions]: [&[Word]; 2], result: Element, out: &mut [Word]) {
    let offset = if signed { 8 } else { 0 };
    let nibble = |(word, position): (&Word, &Word)| ((word >> (4 * (position % 8)) & 15) ^ offset).wrapping_sub(offset);
    let integers: Vec<Word> = words.iter().zip(positions).map(nibble).collect();
    cast(Element::I32, result, &integers, out);
}

#[inline(never)]
fn bitcast_narrow(from: Element, to: Element, x: &[Word], out: &mut [Word]) {
    map1(x, out, |x| words::from_bits(to, words::to_bits(from, x)));
}

#[inline(always)]
pub(super) fn map1<T: Pod, R: Pod>(x: &[Word], out: &mut [Word], function: impl Fn(T) -> R) {
    for (out, &x) in cast_slice_mut(out).iter_mut().zip(cast_slice(x)) {
        *out = function(x);
    }
}

#[inline(always)]
pub(super) fn map2<T: Pod, R: Pod>(x: &[Word], y: &[Word], out: &mut [Word], function: impl Fn(T, T) -> R) {
    let (x, y) = (cast_slice(x), cast_slice(y));
    zip3(x, y, y, cast_slice_mut(out), |x, y, _| function(x, y));
}

#[inline(always)]
pub(super) fn map3<T: Pod>([x, y, z]: [&[Word]; 3], out: &mut [Word], function: impl Fn(T, T, T) -> T) {
    zip3(cast_slice(x), cast_slice(y), cast_slice(z), cast_slice_mut(out), function);
}

/// The elements that an op of several operands takes at a time. An operand may hold just one such run, which repeats.
pub(super) const RUN: usize = 64;

#[inline(always)]
fn zip3<X: Copy, Y: Copy, Z: Copy, R>(x: &[X], y: &[Y], z: &[Z], out: &mut [R], function: impl Fn(X, Y, Z) -> R) {
    if out.len() < RUN {
        for (((out, &x), &y), &z) in out.iter_mut().zip(x).zip(y).zip(z) {
            *out = function(x, y, z);
        }
        return;
    }
    let (x, y, z) = (x.as_chunks::<RUN>().0, y.as_chunks::<RUN>().0, z.as_chunks::<RUN>().0);
    for (run, out) in out.as_chunks_mut::<RUN>().0.iter_mut().enumerate() {
        // Every length is a power of two.
        let (x, y, z) = (&x[run & (x.len() - 1)], &y[run & (y.len() - 1)], &z[run & (z.len() - 1)]);
        for at in 0..RUN {
            out[at] = function(x[at], y[at], z[at]);
        }
    }
}
