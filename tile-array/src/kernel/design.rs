//! All that shapes a fused kernel's code. It holds no extent, stride, address or scalar, so it is the key of the cache.

use smallvec::SmallVec;
use tile_core::expr::untyped::{AxisSet, Fold, Function};
use tile_ir::{Element, Location, MAX_RANK};

pub type StepId = usize;
pub type TensorId = usize;
pub type ScalarId = usize;

/// A scalar for some of the axes.
pub type AxisScalars = [Option<u16>; MAX_RANK];

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Design {
    /// The tile's extent along each axis. Blocks share out the axes that are not reduced.
    pub tile: SmallVec<[u32; MAX_RANK]>,
    pub reduced: AxisSet,
    pub sweep: Sweep,
    /// The extent of each axis that no tensor spans.
    pub extents: AxisScalars,
    pub tensors: Vec<TensorForm>,
    /// How many of the first tensors the library passes to its own kernel. The first is its output.
    pub library_tensors: usize,
    pub scalars: Vec<Element>,
    /// Operands come before their users.
    pub steps: Vec<Step>,
    pub stores: Vec<(TensorId, StepId)>,
    /// Whether a loop reduces each tile at once. Otherwise each position keeps a total, and they meet at the end.
    pub reduces_each_tile: bool,
}

/// How a block covers the reduced axes.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Sweep {
    /// One tile spans them, and stays in registers.
    #[default]
    Whole,
    /// It loops over these axes' tiles, again for each reduction that needs the result of another.
    Loop(AxisSet),
    /// It loops over its share of them. The grid has the shares along the first reduced axis.
    Share(AxisSet),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TensorForm {
    pub element: Element,
    pub rank: usize,
    /// The kernel's axes that it runs along, in order, as its last axes.
    pub axes: AxisSet,
    /// Those along which it has the kernel's extent.
    pub spans: AxisSet,
    pub is_written: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub action: Action,
    pub operands: SmallVec<[StepId; 3]>,
    pub element: Element,
    /// The axes along which it varies. Its tile has no others.
    pub axes: AxisSet,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Action {
    Constant(u64),
    Scalar(ScalarId),
    /// Along some axes, the tensor starts at the position that a scalar gives.
    Load(TensorId, AxisScalars),
    /// A sum of the positions along its axes, each times any factor, and of any offset.
    Position {
        factors: AxisScalars,
        offset: Option<ScalarId>,
    },
    Apply(Function),
    /// `[below, from]`: the first below the position along an axis that a scalar gives, and from there the second.
    Choose(usize, ScalarId),
    /// `[indices]`. The tensor's axes are the indexed one, those of `along` that the indices have too, and the rest.
    Gather {
        tensor: TensorId,
        along: AxisSet,
        location: Location,
    },
    Reduce(Fold),
    /// What the library's kernel has worked out.
    Library,
    /// The product of two tensors, in steps of this depth.
    Product([TensorId; 2], u32),
}

/// The axes that a gather's tensor has after the indexed one: those that its indices vary along come first.
pub fn gather_axes(along: AxisSet, indices: AxisSet) -> impl Iterator<Item = usize> + Clone {
    along.and(indices).iter().chain(along.without(indices).iter())
}

impl Design {
    /// How many reductions lie between each step and the inputs, its own included.
    pub fn levels(&self) -> Vec<usize> {
        let mut levels = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let below = step.operands.iter().map(|&operand| levels[operand]).max().unwrap_or(0);
            levels.push(below + usize::from(matches!(step.action, Action::Reduce(_))));
        }
        levels
    }

    /// About how many more tiles like a product's sums its epilogue holds at once.
    pub fn spare_tiles(&self) -> usize {
        const SHORT: [&str; 16] = [
            "+", "-", "*", "cast", "abs", "maximum", "minimum", "clamp", "mul_add", "select", "eq", "ne", "lt", "le",
            "gt", "ge",
        ];
        let (mut matrices, mut maths) = (0, 0);
        for step in self.steps.iter().filter(|step| step.axes.has(1) && step.axes.has(2)) {
            match step.action {
                Action::Load(..) => matrices += 1,
                // These branch to a slow path, across which everything stays live.
                Action::Apply(function) if ["/", "%", "sin", "cos", "tan"].contains(&function.name) => maths += 2,
                Action::Apply(function) if !SHORT.contains(&function.name) => maths += 1,
                _ => {}
            }
        }
        matrices + usize::from(maths > 1) + usize::from(maths > 3)
    }

    /// Whether a store runs along the reduced axes, and so is made while they are swept.
    pub fn is_swept(&self, tensor: TensorId) -> bool {
        !self.tensors[tensor].axes.and(self.reduced).is_empty()
    }

    /// How many times the reduced axes must be swept.
    pub fn passes(&self) -> usize {
        let levels = self.levels();
        let passes = |&(tensor, step): &(TensorId, StepId)| levels[step] + usize::from(self.is_swept(tensor));
        self.stores.iter().map(passes).max().unwrap_or(0)
    }
}
