//! Builds a kernel of any rank, one typed op at a time. This is what the tracer calls.

mod combiner;
mod control;
mod folds;
mod formula;
mod gather;
mod maths;
mod modes;
mod moves;
mod packed;
mod pieces;
mod print;
mod sort;
mod tiles;
mod view;
mod window;

use cranelift_entity::PrimaryMap;

pub use combiner::Combiner;
pub use folds::Direction;
pub use gather::Selection;
pub use maths::{BinaryFunction, Distribution, Function};
pub(crate) use modes::is_native;
pub use pieces::{LIST_PAGE_BITS, PieceSources, Segment};
pub use sort::Order;
pub use view::View;
pub use window::Tiles;

use crate::{
    Builder, Check, CheckId, CheckKind, Definition, Element, Exit, Graph, Kernel, Location, Op, Piece, Print, Region,
    ScalarId, TensorId, TensorParameter, Type, Value, Values,
};

/// The most ops that one trace may record.
pub const MAX_OPS: usize = 1_000_000;

/// The most loops and branches that may lie one within another.
pub const MAX_NESTING: usize = 128;

/// Why a trace cannot become a kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    /// The trace is longer than [`MAX_OPS`].
    #[error(
        "{0}: the trace passed the limit of {MAX_OPS} ops; a loop over host values is unrolled, so give it a traced \
         bound, as in `0..val(N)`"
    )]
    TooManyOps(Location),
    /// Control flow is deeper than [`MAX_NESTING`].
    #[error("{0}: traced loops and branches nest more than {MAX_NESTING} deep; use a loop in place of recursion")]
    TooDeep(Location),
    /// A value is used after the end of the loop or branch that made it.
    #[error(
        "{used}: this uses a tile from {defined}, but the traced loop or branch that made it has ended; assign it to \
         a `let mut` variable declared before that loop or branch"
    )]
    Escaped {
        /// Where the value was made.
        defined: Location,
        /// Where it is used.
        used: Location,
    },
    /// A view is asked for something that its shape does not allow.
    #[error("{location}: {problem}")]
    View {
        /// The call at fault.
        location: Location,
        /// The cause and the way out.
        problem: String,
    },
}

/// Builds a [`Kernel`], inferring the type of each result.
///
/// No method fails. The first error is kept for [`KernelBuilder::error`] and [`KernelBuilder::finish`], and operands
/// of the wrong type are left for the verifier.
#[derive(Debug)]
pub struct KernelBuilder {
    name: String,
    tensors: PrimaryMap<TensorId, TensorParameter>,
    scalars: PrimaryMap<ScalarId, Element>,
    checks: PrimaryMap<CheckId, Check>,
    prints: Vec<crate::Print>,
    body: Builder,
    /// For each region, its depth and the line that opened it.
    regions: PrimaryMap<Region, (usize, Location)>,
    owners: PrimaryMap<crate::Inst, Region>,
    pending: Vec<control::Pending>,
    /// How the first output that is cut along the grid's first axis is.
    first_cut: Option<pieces::Cut>,
    error: Option<BuildError>,
}

impl KernelBuilder {
    /// Starts a kernel with no parameters.
    pub fn new(name: impl Into<String>) -> KernelBuilder {
        KernelBuilder {
            name: name.into(),
            tensors: PrimaryMap::new(),
            scalars: PrimaryMap::new(),
            checks: PrimaryMap::new(),
            prints: Vec::new(),
            body: Builder::default(),
            regions: [(0, Location::default())].into_iter().collect(),
            owners: PrimaryMap::new(),
            pending: Vec::new(),
            first_cut: None,
            error: None,
        }
    }

    /// Sets the line of Rust that the next ops and checks come from.
    pub fn set_location(&mut self, location: Location) {
        self.body.location = location;
    }

    /// What has been built so far.
    pub fn graph(&self) -> &Graph {
        self.body.graph()
    }

    /// The type of `value`.
    pub fn type_of(&self, value: Value) -> Type {
        self.graph().type_of(value)
    }

    /// The first error so far. A tracer asks after each op, so that an endless host loop stops.
    pub fn error(&self) -> Option<&BuildError> {
        self.error.as_ref()
    }

    /// Adds the next scalar parameter, and gives its value.
    pub fn scalar_parameter(&mut self, element: Element) -> Value {
        let scalar = self.scalars.push(element);
        self.value(Op::Scalar(scalar), &[], Type::scalar(element))
    }

    /// This block's index along an axis of the grid.
    pub fn block_index(&mut self, axis: usize) -> Value {
        self.value(Op::BlockIndex(axis as u8), &[], Type::I32)
    }

    /// The number of blocks along an axis of the grid.
    pub fn grid_size(&mut self, axis: usize) -> Value {
        self.value(Op::GridSize(axis as u8), &[], Type::I32)
    }

    /// Reports `message` unless all of `condition` holds. If that is a comparison which the host can make before
    /// the launch, the error shows both sides.
    pub fn assert(&mut self, condition: Value, message: impl Into<String>) {
        self.assert_showing(condition, Print(vec![Piece::Text(message.into())]), &[]);
    }

    /// As [`KernelBuilder::assert`], with a gap in the message for each of `tiles`. A launch error fills in the scalars
    /// that the host knows.
    pub fn assert_showing(&mut self, condition: Value, message: Print, tiles: &[Value]) {
        let mut operands = Values::from_slice(&[condition]);
        operands.extend(tiles.iter().copied().filter(|&tile| self.type_of(tile).is_scalar()));
        if let Some(comparison) = self.graph().producer(condition).filter(|inst| matches!(inst.op, Op::Compare(_))) {
            operands.extend_from_slice(&comparison.operands);
        }
        let (plain, sides) = (message.show_known(std::iter::empty()), ["left", "right"].map(String::from));
        let check = self.check(CheckKind::Assertion, plain, sides, &operands);
        self.checks[check].template = (!tiles.is_empty()).then_some(message);
    }

    /// Ends the kernel.
    pub fn finish(self) -> Result<Kernel, BuildError> {
        let KernelBuilder { name, tensors, scalars, checks, prints, body, error, .. } = self;
        match error {
            Some(error) => Err(error),
            None => Ok(Kernel { name, tensors, scalars, checks, prints, body: body.finish(Exit::default()) }),
        }
    }

    /// Appends any op that has one result and no regions.
    pub fn value(&mut self, op: Op, operands: &[Value], result: Type) -> Value {
        self.push(op, operands, &[result], &[])[0]
    }

    fn check(&mut self, kind: CheckKind, message: String, sides: [String; 2], operands: &[Value]) -> CheckId {
        let check = self.checks.push(Check { message, location: self.body.location, kind, sides, template: None });
        self.push(Op::Check(check), operands, &[], &[]);
        check
    }

    fn push(&mut self, op: Op, operands: &[Value], results: &[Type], regions: &[Region]) -> Values {
        self.require_in_scope(operands);
        if self.graph().inst_count() >= MAX_OPS {
            self.fail(BuildError::TooManyOps(self.body.location));
        }
        self.owners.push(*self.body.open_regions().last().expect("the root is open"));
        self.body.push(op, operands, results, regions)
    }

    /// Whether the region that defines `value` is still open.
    pub fn is_in_scope(&self, value: Value) -> bool {
        let region = self.origin(value).0;
        self.body.open_regions().get(self.regions[region].0) == Some(&region)
    }

    fn origin(&self, value: Value) -> (Region, Location) {
        match self.graph().definition(value) {
            Definition::Result(inst, _) => (self.owners[inst], self.graph()[inst].location),
            Definition::Parameter(region, _) => (region, self.regions[region].1),
        }
    }

    fn require_in_scope(&mut self, values: &[Value]) {
        if let Some(&value) = values.iter().find(|&&value| !self.is_in_scope(value)) {
            self.fail(BuildError::Escaped { defined: self.origin(value).1, used: self.body.location });
        }
    }

    fn fail(&mut self, error: BuildError) {
        self.error.get_or_insert(error);
    }
}
