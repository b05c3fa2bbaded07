//! The nodes that share a kernel, and what else may join them.

use smallvec::SmallVec;
use tile_core::expr::untyped::{Affine, AxisSet, Extents, Linear};
use tile_ir::MAX_RANK;

use super::graph::{Node, NodeId, Op, Reducing, inverse};
use super::memory::MemoryId;
use crate::library::Routine;

/// Past these, a kernel would take long to compile, run out of registers or pass the 4 KiB that its arguments may take.
const MAX_VALUES: usize = 256;
const MAX_TENSORS: usize = 28;

/// A value's place in its group.
pub type ValueId = usize;

/// The positions of each axis of a group at which a value is needed. Elsewhere its map may leave its node.
pub type Window = [(u32, u32); MAX_RANK];

const EVERYWHERE: Window = [(0, u32::MAX); MAX_RANK];

/// Where the indices of a group read a node.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub at: Affine,
    pub window: Window,
}

impl Frame {
    pub fn everywhere(at: Affine) -> Frame {
        Frame { at, window: EVERYWHERE }
    }

    /// That of an operand which the node reads through `map`.
    pub fn onward(&self, map: &[Linear]) -> Frame {
        let at: Affine = map.iter().map(|index| index.after(&self.at)).collect();
        let axes: AxisSet = at.iter().flat_map(Linear::axes).collect();
        Frame {
            at,
            window: std::array::from_fn(|axis| if axes.has(axis) { self.window[axis] } else { EVERYWHERE[axis] }),
        }
    }

    pub fn axes(&self) -> AxisSet {
        self.at.iter().flat_map(Linear::axes).collect()
    }

    pub fn clipped_axes(&self) -> AxisSet {
        (0..MAX_RANK).filter(|&axis| self.window[axis] != EVERYWHERE[axis]).collect()
    }
}

/// How a kernel comes by a value.
pub enum Way {
    /// It is a source, or an earlier kernel has stored it.
    Read,
    /// By its node's op, from these operands. For a `Take` that is only the indices.
    Computed(SmallVec<[ValueId; 2]>),
    /// It is equal to another.
    Same(ValueId),
    /// Along an axis, the first of these values that ends after the position.
    Chosen(usize, Vec<(ValueId, u32)>),
}

pub struct Value {
    pub node: NodeId,
    pub frame: Frame,
    pub way: Way,
}

/// Where a value goes, by the group's indices.
pub struct Store {
    pub value: ValueId,
    pub memory: MemoryId,
    pub address: Linear,
    /// The distance between the results of neighbouring parts, for a partial reduction.
    pub part_stride: Option<i64>,
    /// Its place among the stage's writes, if this is a destination and not a temporary.
    pub write: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Element-wise work.
    Map,
    /// Each block has whole rows, so it can use their reductions.
    Rows,
    /// So many blocks share each row, and each stores its own reductions.
    Parts(usize),
    /// Element-wise work after this product or scan.
    After(ValueId),
}

pub struct Group {
    /// Each is longer than 1.
    pub extents: Extents,
    pub reduced: AxisSet,
    pub kind: Kind,
    pub values: Vec<Value>,
    pub stores: Vec<Store>,
    /// At most how many tensors it takes, were it to compute nothing more.
    pub tensors: usize,
    /// Whether all its work is element-wise at one position, and so could be an epilogue.
    pub is_pointwise: bool,
    /// Whether it is kept for the product or scan that its root follows.
    pub is_reserved: bool,
}

/// The extents above 1.
pub fn long_extents(shape: &[usize]) -> Extents {
    shape.iter().copied().filter(|&extent| extent > 1).collect()
}

/// The map that lays the long axes of a shape along these axes of a group.
pub fn laid_along(shape: &[usize], mut axes: impl Iterator<Item = usize>, extents: &[usize]) -> Affine {
    let mut index = |&extent: &usize| Some(Linear::along((extent > 1).then(|| axes.next())??, extents));
    shape.iter().map(|extent| index(extent).unwrap_or_default()).collect()
}

impl Group {
    pub fn over(shape: &[usize]) -> Group {
        let (extents, reduced, values, stores) = (long_extents(shape), AxisSet::default(), Vec::new(), Vec::new());
        Group { extents, reduced, kind: Kind::Map, values, stores, tensors: 0, is_pointwise: true, is_reserved: false }
    }

    pub fn axes(&self) -> AxisSet {
        (0..self.extents.len()).collect()
    }

    pub fn extents_of(&self, axes: AxisSet) -> Extents {
        axes.iter().map(|axis| self.extents[axis]).collect()
    }

    pub fn has_room(&self, tensors: usize) -> bool {
        self.values.len() < MAX_VALUES && self.tensors + tensors <= MAX_TENSORS
    }

    /// The axes along which a frame repeats its node, if otherwise it reads each element just once.
    pub fn repeats(&self, node: &Node, frame: &Frame) -> Option<AxisSet> {
        let is_whole = frame.clipped_axes().is_empty() && inverse(&frame.at, &node.shape, &self.extents).is_some();
        is_whole.then(|| self.axes().without(frame.axes()))
    }

    /// Whether the group's rows are, or can become, those of a reduction whose result repeats along `repeats`.
    pub fn can_reduce(&self, reducing: &Reducing, repeats: AxisSet) -> bool {
        let extents = reducing.extents();
        match self.kind {
            Kind::Map if repeats.is_empty() => self.extents.len() + extents.len() <= MAX_RANK,
            Kind::Map => self.extents_of(repeats) == extents,
            Kind::Rows => repeats == self.reduced && self.extents_of(repeats) == extents,
            Kind::Parts(_) | Kind::After(_) => false,
        }
    }

    /// Makes them so, after [`Group::can_reduce`].
    pub fn start_reducing(&mut self, reducing: &Reducing, repeats: AxisSet) {
        self.reduced = repeats;
        if repeats.is_empty() {
            self.reduced = (self.extents.len()..self.extents.len() + reducing.extents().len()).collect();
            self.extents.extend(reducing.extents());
        }
        (self.kind, self.is_pointwise) = (Kind::Rows, false);
    }

    /// Whether the group could work out a node that it reads through this frame, room apart.
    pub fn can_compute(&self, node: &Node, frame: &Frame, stored: &Node) -> bool {
        let is_epilogue = matches!(self.kind, Kind::After(_));
        match &node.op {
            Op::Apply(_) | Op::Copy => true,
            Op::Reduce(_, Some(_)) => true,
            Op::Reduce(reducing, None) => self.repeats(node, frame).is_some_and(|it| self.can_reduce(reducing, it)),
            &Op::Concatenate(axis, _) => !is_epilogue && frame.at[axis].axes().count() <= 1,
            Op::Take { .. } => {
                let source = frame.onward(&node.operands[0].at);
                !is_epilogue && frame.clipped_axes().is_empty() && source.axes().iter().count() < MAX_RANK
            }
            Op::Library(_, routine, _) => {
                let is_bare = self.values.len() == 2 && stored.op == Op::Copy;
                (self.kind == Kind::Map && self.is_pointwise && self.stores.len() == 1)
                    && self.repeats(node, frame).is_some_and(AxisSet::is_empty)
                    && routine.stores(stored.element)
                    && (is_bare || !matches!(routine, Routine::Scan(_)))
            }
            _ => false,
        }
    }
}
