//! What the compiler knows about a kernel's integers and tensors.
//!
//! [`Facts`] reads `i32` values as linear forms, and answers questions of range and divisibility about them. IR
//! arithmetic wraps, so a sum stands for its value only once it is proven to fit 32 bits. Nothing is learnt from a
//! check or a branch: a fact about a value holds wherever the value can be named.

mod form;
mod guard;
mod linear;
mod objection;
mod prover;
mod wording;

pub use form::{MAX_VECTOR_BYTES, Property, SECTOR_BYTES, TensorForm};
pub use guard::{Guards, Oracle, Quantity, Term};
pub use linear::Linear;
pub use prover::{Meaning, Proof, Prover};
use rustc_hash::FxHashMap;
use tile_ir::{BinaryOp, Comparison, Element, Op, TensorId, Value};

use crate::step::{Body, BodyExt, Step};

/// How far back from a value its form is traced, so that long chains cost neither stack nor time.
const MAX_DEPTH: u32 = 32;

/// The least and greatest element of a tile. For a scalar they are the same form.
#[derive(Clone, Debug)]
pub struct Interval {
    pub least: Linear,
    pub most: Linear,
}

impl From<Linear> for Interval {
    fn from(form: Linear) -> Interval {
        Interval { least: form.clone(), most: form }
    }
}

impl Interval {
    fn plus(&self, factor: i128, other: &Interval) -> Interval {
        let (low, high) = if factor < 0 { (&other.most, &other.least) } else { (&other.least, &other.most) };
        Interval { least: self.least.plus(factor, low), most: self.most.plus(factor, high) }
    }

    fn times(&self, factor: i128) -> Interval {
        Interval::from(Linear::default()).plus(factor, self)
    }
}

/// Facts about the values of one body, which may still be growing.
pub struct Facts<'o, 'a> {
    pub prover: Prover<'o, 'a>,
    /// What each value would be if arithmetic did not wrap.
    unwrapped: FxHashMap<Value, Interval>,
    exact: FxHashMap<Value, Interval>,
    loops: FxHashMap<Value, (Value, Value)>,
    depth: u32,
}

impl<'o, 'a> Facts<'o, 'a> {
    pub fn new(oracle: &'o mut Oracle<'a>) -> Self {
        let (unwrapped, exact, loops) = Default::default();
        Facts { prover: Prover::new(oracle), unwrapped, exact, loops, depth: 0 }
    }

    /// Facts about a finished body.
    pub fn about(body: &Body, oracle: &'o mut Oracle<'a>) -> Self {
        let mut facts = Facts::new(oracle);
        body.walk(body.root(), &mut |_, inst| {
            if inst.op == Step::Tile(Op::For) {
                facts.declare_index(body[inst.regions[0]].parameters[0], inst.operands[0], inst.operands[1]);
            }
        });
        facts
    }

    /// Notes that `index` counts through `start..end`.
    pub fn declare_index(&mut self, index: Value, start: Value, end: Value) {
        self.loops.insert(index, (start, end));
    }

    /// The value of an `i32` scalar.
    pub fn form(&mut self, body: &Body, value: Value) -> Linear {
        self.interval(body, value).least
    }

    /// Bounds on every element of an `i32` tile.
    pub fn interval(&mut self, body: &Body, value: Value) -> Interval {
        if let Some(known) = self.exact.get(&value) {
            return known.clone();
        }
        let mut interval = self.unwrapped(body, value);
        let above = interval.least.offset(-i128::from(i32::MIN));
        let below = Linear::number(i32::MAX).minus(&interval.most);
        if ![above, below].iter().all(|room| self.prover.is_non_negative(room, Proof::ForThisLaunch)) {
            interval = self.unknown(body, value, i32::MIN, i32::MAX);
        }
        self.exact.insert(value, interval.clone());
        interval
    }

    /// Whether an `i32` scalar is a multiple of `factor`, a power of two, which wrapping cannot change.
    pub fn is_multiple(&mut self, body: &Body, value: Value, factor: u32, proof: Proof) -> bool {
        factor == 1 || {
            let form = self.unwrapped(body, value).least;
            self.prover.is_multiple(&form, factor.into(), proof)
        }
    }

    /// `sum - index * scale`, but for a multiple of 2^32.
    pub fn less_scaled(&mut self, body: &Body, sum: Value, index: Value, scale: u32) -> Linear {
        self.unwrapped(body, sum).least.plus(-i128::from(scale), &self.unwrapped(body, index).least)
    }

    pub fn extent(&mut self, tensor: TensorId, axis: u8) -> Linear {
        self.prover.atom(Meaning::Launch(Quantity::Extent(tensor, axis)))
    }

    /// A form that is at least 0 where `a` and `b` stand in the given order, in every element.
    pub fn margin(&mut self, body: &Body, order: Comparison, a: Value, b: Value) -> Option<Linear> {
        let (low, high, gap) = match order {
            Comparison::Le => (a, b, 0),
            Comparison::Lt => (a, b, 1),
            Comparison::Ge => (b, a, 0),
            Comparison::Gt => (b, a, 1),
            Comparison::Eq | Comparison::Ne => return None,
        };
        Some(self.interval(body, high).least.minus(&self.interval(body, low).most).offset(-gap))
    }

    /// Whether a comparison of two `i32` tiles holds in every element.
    pub fn compares(&mut self, body: &Body, comparison: Comparison, a: Value, b: Value, proof: Proof) -> bool {
        let mut holds =
            |order| self.margin(body, order, a, b).is_some_and(|margin| self.prover.is_non_negative(&margin, proof));
        match comparison {
            Comparison::Eq => holds(Comparison::Le) && holds(Comparison::Ge),
            Comparison::Ne => holds(Comparison::Lt) || holds(Comparison::Gt),
            order => holds(order),
        }
    }

    /// The value of an [`Op::Span`] before it is clamped.
    pub fn room(&mut self, body: &Body, limit: Value, index: Value, scale: u32) -> Linear {
        self.form(body, limit).plus(-i128::from(scale), &self.form(body, index))
    }

    fn unknown(&mut self, body: &Body, value: Value, least: i32, most: i32) -> Interval {
        let (least, most) = (Linear::number(least), Linear::number(most));
        if body.type_of(value).is_scalar() {
            self.prover.atom(Meaning::Bounded(value, least, most)).into()
        } else {
            Interval { least, most }
        }
    }

    fn unwrapped(&mut self, body: &Body, value: Value) -> Interval {
        if let Some(known) = self.unwrapped.get(&value) {
            return known.clone();
        }
        self.depth += 1;
        let is_leaf = body.producer(value).is_none_or(|inst| inst.operands.is_empty());
        let derived = if is_leaf || self.depth < MAX_DEPTH { self.derive(body, value) } else { None };
        self.depth -= 1;
        let derived = derived.filter(|interval| interval.least.is_tame() && interval.most.is_tame());
        let interval = derived.unwrap_or_else(|| self.unknown(body, value, i32::MIN, i32::MAX));
        self.unwrapped.insert(value, interval.clone());
        interval
    }

    fn derive(&mut self, body: &Body, value: Value) -> Option<Interval> {
        if let Some(&(start, end)) = self.loops.get(&value) {
            let meaning = Meaning::Bounded(value, self.form(body, start), self.form(body, end).offset(-1));
            return Some(self.prover.atom(meaning).into());
        }
        let shape = body.type_of(value).shape;
        Some(match body.source(value)? {
            (Op::Constant(_), _) => Linear::number(body.integer(value)?).into(),
            (Op::Iota, _) => Interval { least: Linear::default(), most: Linear::number(shape.extent(0) - 1) },
            (Op::Broadcast(_) | Op::Reshape | Op::Permute(_), &[x]) if shape.rank() > 0 => self.unwrapped(body, x),
            (Op::Binary(BinaryOp::Add(_)), &[x, y]) => self.unwrapped(body, x).plus(1, &self.unwrapped(body, y)),
            (Op::Binary(BinaryOp::Sub(_)), &[x, y]) => self.unwrapped(body, x).plus(-1, &self.unwrapped(body, y)),
            (Op::Binary(BinaryOp::Mul(_)), &[x, y]) => {
                let factor = body.integer(y)?;
                self.unwrapped(body, x).times(factor.into())
            }
            (Op::Binary(BinaryOp::Shl), &[x, y]) => {
                let factor = 1 << (body.integer(y)? & 31);
                self.unwrapped(body, x).times(factor)
            }
            (op, operands) if shape.rank() == 0 => self.derive_scalar(body, value, op, operands)?.into(),
            _ => return None,
        })
    }

    fn derive_scalar(&mut self, body: &Body, value: Value, op: &Op, operands: &[Value]) -> Option<Linear> {
        let meaning = match (op, operands) {
            (&Op::Extent(tensor, axis), _) => Meaning::Launch(Quantity::Extent(tensor, axis)),
            (&Op::Scalar(scalar), _) => Meaning::Launch(Quantity::Scalar(scalar)),
            (&Op::GridSize(axis), _) => Meaning::Launch(Quantity::GridSize(axis)),
            (&Op::BlockIndex(axis), _) => {
                let size = self.prover.atom(Meaning::Launch(Quantity::GridSize(axis)));
                Meaning::Bounded(value, Linear::default(), size.offset(-1))
            }
            (&Op::Span { scale, size }, &[limit, index]) => {
                let room = self.room(body, limit, index, scale);
                Meaning::Min(self.prover.atom(Meaning::Max(room, Linear::default())), Linear::number(size))
            }
            (Op::Binary(BinaryOp::Min), &[x, y]) => Meaning::Min(self.form(body, x), self.form(body, y)),
            (Op::Binary(BinaryOp::Max), &[x, y]) => Meaning::Max(self.form(body, x), self.form(body, y)),
            (Op::Binary(BinaryOp::Shr), &[x, y]) => {
                let (divisor, x) = (1 << (body.integer(y)? & 31), self.form(body, x));
                return Some(self.prover.floor(&x, divisor));
            }
            (Op::Binary(BinaryOp::Div(_)), &[x, y]) => {
                let (x, divisor) = self.flooring_division(body, x, y)?;
                return Some(self.prover.floor(&x, divisor));
            }
            (Op::Binary(BinaryOp::Rem | BinaryOp::And), _) => {
                let (x, divisor) = self.remainder(body, value)?;
                return Some(x.plus(-divisor, &self.prover.floor(&x, divisor)));
            }
            (Op::Cast, &[flag]) if body.type_of(flag).element == Element::Bool => {
                let unknown = Meaning::Bounded(value, Linear::default(), Linear::number(1));
                return Some(self.rounding_up(body, flag).unwrap_or_else(|| self.prover.atom(unknown)));
            }
            _ => return None,
        };
        Some(self.prover.atom(meaning))
    }

    /// The dividend and divisor of `x / y`, if that rounds down.
    fn flooring_division(&mut self, body: &Body, x: Value, y: Value) -> Option<(Linear, i128)> {
        let divisor = body.integer(y).filter(|&divisor| divisor > 0)?;
        let x = self.form(body, x);
        self.prover.is_non_negative(&x, Proof::ForThisLaunch).then_some((x, divisor.into()))
    }

    /// The dividend and divisor of `value`, if it is the remainder of a division that rounds down.
    fn remainder(&mut self, body: &Body, value: Value) -> Option<(Linear, i128)> {
        match body.source(value)? {
            (Op::Binary(BinaryOp::Rem), &[x, y]) => self.flooring_division(body, x, y),
            (Op::Binary(BinaryOp::And), &[x, y]) => {
                let divisor = i128::from(body.integer(y)?) + 1;
                (divisor > 0 && divisor.count_ones() == 1).then(|| (self.form(body, x), divisor))
            }
            _ => None,
        }
    }

    /// `flag` as a number, if it is the `x % c > 0` that turns a quotient into its ceiling.
    fn rounding_up(&mut self, body: &Body, flag: Value) -> Option<Linear> {
        let (Op::Compare(Comparison::Gt | Comparison::Ne), &[remainder, zero]) = body.source(flag)? else {
            return None;
        };
        body.integer(zero).filter(|&zero| zero == 0)?;
        let (x, divisor) = self.remainder(body, remainder)?;
        Some(self.prover.floor(&x.offset(divisor - 1), divisor).minus(&self.prover.floor(&x, divisor)))
    }
}

/// The comparison of integers that holds where `comparison` does not.
pub fn opposite(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Eq => Comparison::Ne,
        Comparison::Ne => Comparison::Eq,
        Comparison::Lt => Comparison::Ge,
        Comparison::Le => Comparison::Gt,
        Comparison::Gt => Comparison::Le,
        Comparison::Ge => Comparison::Lt,
    }
}
