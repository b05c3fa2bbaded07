//! Questions about a launch, and the record of their answers.
//!
//! The compiler never reads a launch's arguments. It asks the [`Oracle`], which notes each answer as a guard. So a
//! kernel is specialised on just the facts that shaped its code, and serves every launch that agrees in those.

use smallvec::SmallVec;
use tile_ir::{Arguments, Kernel, Op, ScalarId, TensorId, TensorParameter};

use super::form::{Property, TensorForm};

/// A number that is fixed for a whole launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Quantity {
    /// The extent of a tensor's axis.
    Extent(TensorId, u8),
    /// An `i32` argument.
    Scalar(ScalarId),
    /// The number of blocks along an axis of the grid.
    GridSize(u8),
}

impl Quantity {
    /// The op that reads it.
    pub fn op(self) -> Op {
        match self {
            Quantity::Extent(tensor, axis) => Op::Extent(tensor, axis),
            Quantity::Scalar(scalar) => Op::Scalar(scalar),
            Quantity::GridSize(axis) => Op::GridSize(axis),
        }
    }

    fn value(self, arguments: &Arguments<'_>) -> i64 {
        match self {
            Quantity::Extent(tensor, axis) => arguments.tensor(tensor).extents[usize::from(axis)].into(),
            Quantity::Scalar(scalar) => (arguments.scalar(scalar) as i32).into(),
            Quantity::GridSize(axis) => arguments.grid.0[usize::from(axis)].into(),
        }
    }
}

/// `weight * ((quantity + offset) >> shift)`. Weights stay below [`Term::MAX_WEIGHT`], so no sum overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the formula explains them")]
pub struct Term {
    pub quantity: Quantity,
    pub offset: i32,
    pub shift: u8,
    pub weight: i32,
}

impl Term {
    /// The bound on a weight.
    pub const MAX_WEIGHT: i32 = 1 << 24;

    fn grid(axis: u8, shift: u8, weight: i32) -> Term {
        Term { quantity: Quantity::GridSize(axis), offset: 0, shift, weight }
    }
}

pub type Terms = SmallVec<[Term; 2]>;

pub fn sum(terms: &[Term], arguments: &Arguments<'_>) -> i64 {
    let value = |term: &Term| (term.quantity.value(arguments) + i64::from(term.offset)) >> term.shift;
    terms.iter().map(|term| i64::from(term.weight) * value(term)).sum()
}

/// Everything that a compiled kernel assumes of its launches.
#[derive(Clone, Debug)]
pub struct Guards {
    /// The grid has one block along this axis and every later one.
    pub grid_rank: usize,
    /// How each tensor lies in memory.
    pub forms: Vec<(TensorParameter, TensorForm)>,
    /// The properties that were asked about, each with its answer.
    pub properties: Vec<(TensorId, Property, bool)>,
    /// Sums, each with its least and greatest value.
    pub ranges: Vec<(Terms, i64, i64)>,
}

impl Guards {
    pub(super) fn has(&self, tensor: TensorId, property: Property, arguments: &Arguments<'_>) -> bool {
        property.holds(&self.forms[tensor.as_u32() as usize].0, arguments.tensor(tensor))
    }

    /// A sum, as a formula.
    pub(super) fn spell(&self, terms: &[Term]) -> String {
        let spell = |&Term { quantity, offset, shift, weight }: &Term| {
            let mut text = match quantity {
                Quantity::Extent(tensor, axis) => {
                    format!("{}.extent({axis})", self.forms[tensor.as_u32() as usize].0.name)
                }
                Quantity::Scalar(scalar) => format!("scalar({})", scalar.as_u32()),
                Quantity::GridSize(axis) => format!("blocks({axis})"),
            };
            if offset != 0 {
                text = format!("({text} + {offset})");
            }
            if shift != 0 {
                text = format!("{text} / {}", 1u64 << shift);
            }
            if weight == 1 { text } else { format!("{text} * {weight}") }
        };
        terms.iter().map(spell).collect::<Vec<_>>().join(" + ")
    }

    pub(crate) fn read_scalars(&self) -> bool {
        self.ranges.iter().flat_map(|range| &range.0).any(|term| matches!(term.quantity, Quantity::Scalar(_)))
    }

    /// Whether a launch is one that they allow.
    pub fn hold(&self, arguments: &Arguments<'_>) -> bool {
        let mut forms = self.forms.iter().zip(arguments.tensors);
        arguments.grid.rank() == self.grid_rank
            && forms.all(|((parameter, form), argument)| TensorForm::of(parameter, argument) == *form)
            && self.properties.iter().all(|&(tensor, property, answer)| self.has(tensor, property, arguments) == answer)
            && self.ranges.iter().all(|(terms, least, most)| (*least..=*most).contains(&sum(terms, arguments)))
    }
}

/// Answers questions about one launch.
pub struct Oracle<'a> {
    arguments: &'a Arguments<'a>,
    guards: Guards,
}

impl<'a> Oracle<'a> {
    pub fn new(kernel: &Kernel, arguments: &'a Arguments<'a>) -> Oracle<'a> {
        let tensors = kernel.tensors.values().zip(arguments.tensors);
        let forms = tensors.map(|(parameter, argument)| (parameter.clone(), TensorForm::of(parameter, argument)));
        let guards = Guards {
            grid_rank: arguments.grid.rank(),
            forms: forms.collect(),
            properties: Vec::new(),
            ranges: Vec::new(),
        };
        Oracle { arguments, guards }
    }

    /// The grid has one block along this axis and every later one.
    pub fn grid_rank(&self) -> usize {
        self.guards.grid_rank
    }

    pub fn form(&self, tensor: TensorId) -> TensorForm {
        self.guards.forms[tensor.as_u32() as usize].1
    }

    pub fn has(&mut self, tensor: TensorId, property: Property) -> bool {
        let guard = (tensor, property, self.peek(tensor, property));
        if !self.guards.properties.contains(&guard) {
            self.guards.properties.push(guard);
        }
        guard.2
    }

    /// As [`Oracle::has`], but with no guard, so that a verifier changes nothing.
    pub fn peek(&self, tensor: TensorId, property: Property) -> bool {
        self.guards.has(tensor, property, self.arguments)
    }

    pub fn grid_reaches(&mut self, axis: u8, blocks: i64) -> bool {
        self.is_at_least([Term::grid(axis, 0, 1)][..].into(), blocks)
    }

    pub fn grid_is_even(&mut self, axis: u8) -> bool {
        self.is_at_least([Term::grid(axis, 1, 2), Term::grid(axis, 0, -1)].into(), 0)
    }

    /// Whether the sum of `terms` is at least `bound`.
    pub fn is_at_least(&mut self, mut terms: Terms, bound: i64) -> bool {
        let answer = sum(&terms, self.arguments) >= bound;
        let (mut least, mut most) = if answer { (bound, i64::MAX) } else { (-i64::MAX, bound - 1) };
        // One spelling for a sum and its negation, so that both narrow the same range.
        terms.sort();
        if terms.first().is_some_and(|term| term.weight < 0) {
            terms.iter_mut().for_each(|term| term.weight = -term.weight);
            (least, most) = (-most, -least);
        }
        match self.guards.ranges.iter_mut().find(|range| range.0 == terms) {
            Some(range) => (range.1, range.2) = (range.1.max(least), range.2.min(most)),
            None => self.guards.ranges.push((terms, least, most)),
        }
        answer
    }

    /// The answers so far, in words.
    pub fn assumptions(&self) -> Vec<String> {
        let Guards { grid_rank, forms, properties, ranges } = &self.guards;
        let name = |tensor: TensorId| &forms[tensor.as_u32() as usize].0.name;
        let layouts = forms.iter().filter(|(parameter, _)| !parameter.extents.is_empty()).map(|(parameter, form)| {
            let runs = form.unit_axis.map_or("has no stride of 1".into(), |axis| format!("runs along axis {axis}"));
            format!("`{}` {runs}, aligned to {} bytes", parameter.name, form.alignment)
        });
        let properties = properties.iter().map(|&(tensor, property, holds)| {
            format!("`{}` is {}{property}", name(tensor), if holds { "" } else { "not " })
        });
        let ranges = ranges.iter().map(|&(ref terms, least, most)| self.guards.spell_range(terms, least, most));
        [format!("the grid has rank {grid_rank}")].into_iter().chain(layouts).chain(properties).chain(ranges).collect()
    }

    pub fn into_guards(self) -> Guards {
        self.guards
    }
}
