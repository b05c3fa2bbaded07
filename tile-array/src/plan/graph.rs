//! The work of some statements as one graph. Equal work is one node, and views are maps on the edges.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tile_core::array::{reshaped, row_major};
use tile_core::expr::untyped::{Affine, AxisSet, Extents, Fold, Function, Linear};
use tile_ir::{Element, Location, MAX_RANK};

use super::memory::MemoryId;
use crate::library::Routine;

/// Operands come before their users.
pub type NodeId = usize;

/// A node, and where each index of its user reads it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Operand {
    pub node: NodeId,
    pub at: Affine,
}

impl Operand {
    pub fn through(&self, map: &[Linear]) -> Operand {
        Operand { node: self.node, at: self.at.iter().map(|index| index.after(map)).collect() }
    }
}

/// Some axes of a shape, and how to combine them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reducing {
    pub fold: Fold,
    /// Each is longer than 1.
    pub axes: AxisSet,
    pub over: Extents,
}

impl Reducing {
    pub fn extents(&self) -> Extents {
        self.axes.iter().map(|axis| self.over[axis]).collect()
    }
}

/// A cheaper way to a reduction's result where its rows are few and long: blocks share each row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Split {
    /// The reduction of the parts' results.
    pub total: NodeId,
    /// Whether that is better even where one kernel could also do all that follows the reduction.
    pub is_a_must: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Op {
    /// What a memory held before these statements. Its one index is an offset.
    Memory(MemoryId),
    /// Its one index, as a number.
    Position,
    Constant(u64),
    /// Bits that each launch passes. The other number keeps apart scalars that are only equal this time.
    Scalar(u64, usize),
    Apply(Function),
    Copy,
    /// A copy that is always made in memory, in row-major order.
    Dense,
    /// Parts that each kernel chooses among. Each ends before this index of the axis.
    Concatenate(usize, Vec<usize>),
    /// As `Concatenate`, with too many parts for that. They are copies, each stored in its place.
    Assemble(usize, Vec<usize>),
    /// `[source, indices]`. Each index takes `step` along the source's axes, and must be below `extent`.
    Take {
        extent: usize,
        step: SmallVec<[i64; MAX_RANK]>,
        location: Location,
    },
    Reduce(Reducing, Option<Split>),
    /// The results of so many parts of a reduction, along the first of its axes.
    Partial(Reducing, usize),
    /// The shapes are those of the operands.
    Library(&'static str, Routine, Vec<Extents>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub element: Element,
    pub shape: Extents,
    pub operands: SmallVec<[Operand; 2]>,
}

impl Node {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_a_number(&self) -> bool {
        matches!(self.op, Op::Constant(_) | Op::Scalar(..))
    }

    pub fn is_source(&self) -> bool {
        self.is_a_number() || matches!(self.op, Op::Memory(_) | Op::Position)
    }
}

/// What a node is element-wise work on, and so would best share a kernel with.
#[derive(Clone, Copy, PartialEq)]
pub enum Follows {
    Nothing,
    Library(NodeId),
    Reduction(NodeId),
}

#[derive(Clone, Copy)]
struct Facts {
    /// Each axis that is one run with the next longer than 1, for all that the node reads. An index may then run past
    /// that next axis, and means what it would in a row-major array.
    runs_on: AxisSet,
    /// The axis along which its widest input lies together in memory.
    inner: Option<usize>,
    follows: Follows,
    /// How many concatenations and casts lie between it and its sources, or the most there can be if anything else does.
    moves: u8,
}

/// Enough for a cast, and a pad along each of three axes.
const MOVED_DEPTH: u8 = 4;

#[derive(Default)]
pub struct Graph {
    nodes: Vec<(Rc<Node>, Facts)>,
    ids: FxHashMap<Rc<Node>, NodeId>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node].0
    }
}

/// Each axis longer than 1, with the next such.
fn neighbours(shape: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    let long = (0..shape.len()).filter(|&axis| shape[axis] > 1);
    long.clone().zip(long.skip(1))
}

/// The offset of each element of a row-major array.
pub fn flat(shape: &[usize]) -> Linear {
    Linear::new(0, &row_major(shape).expect("every node's shape is within the limits"), shape)
}

/// The same function of a row-major position, for another shape, if strides can express it.
pub fn reshape(index: &Linear, from: &[usize], to: &[usize]) -> Option<Linear> {
    Some(Linear::new(index.offset, &reshaped(from, &index.strides, to)?, to))
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn follows(&self, node: NodeId) -> Follows {
        self.nodes[node].1.follows
    }

    /// The whole of a node, which is new unless there is an equal one.
    pub fn add(&mut self, op: Op, element: Element, shape: &[usize], operands: &[Operand]) -> Operand {
        let node = Node { op, element, shape: shape.into(), operands: operands.into() };
        let id = self.ids.get(&node).copied().unwrap_or_else(|| {
            let (facts, node) = (self.facts(&node), Rc::new(node));
            self.ids.insert(node.clone(), self.len());
            self.nodes.push((node, facts));
            self.len() - 1
        });
        Operand { node: id, at: Linear::identity(shape) }
    }

    /// A source whose one index is `index`.
    pub fn add_flat(&mut self, op: Op, element: Element, index: Linear) -> Operand {
        Operand { at: Affine::from_elem(index, 1), ..self.add(op, element, &[usize::MAX], &[]) }
    }

    /// An operand of one shape in another, through a copy if no map can express that.
    pub fn reshape(&mut self, operand: &Operand, from: &[usize], to: &[usize]) -> Operand {
        match self.reshaped_map(operand, from, to) {
            Some(at) => Operand { node: operand.node, at },
            None => {
                let dense = self.add(Op::Dense, self[operand.node].element, from, std::slice::from_ref(operand));
                self.reshape(&dense, from, to)
            }
        }
    }

    /// The map that reads an operand of one shape in another, if there is one.
    pub fn reshaped_map(&self, operand: &Operand, from: &[usize], to: &[usize]) -> Option<Affine> {
        let attempt = |at: &Affine| at.iter().map(|index| reshape(index, from, to)).collect::<Option<_>>();
        attempt(&operand.at).or_else(|| attempt(&self.in_runs(operand)))
    }

    /// Whether a node only picks among loads and scalars and casts them, so that working it out again costs no more than a load.
    pub fn only_moves(&self, node: NodeId) -> bool {
        self.nodes[node].1.moves <= MOVED_DEPTH
    }

    /// The axis of an operand's user along which it lies together in memory.
    pub fn inner(&self, operand: &Operand) -> Option<usize> {
        let index = &operand.at[self.nodes[operand.node].1.inner?];
        index.axes().min_by_key(|&axis| index.strides[axis].abs())
    }

    /// A map that means the same, in which only the last axis of each run is indexed.
    fn in_runs(&self, operand: &Operand) -> Affine {
        let ((node, facts), mut at) = (&self.nodes[operand.node], operand.at.clone());
        for (outer, inner) in neighbours(&node.shape).filter(|&(outer, _)| facts.runs_on.has(outer)) {
            at[inner] = at[inner].plus(node.shape[inner] as i64, &at[outer]);
            at[outer] = Linear::default();
        }
        at
    }

    fn facts(&self, node: &Node) -> Facts {
        let (shape, last) = (&node.shape, node.shape.iter().rposition(|&extent| extent > 1));
        let below = node.operands.iter().map(|operand| self.nodes[operand.node].1.moves).max();
        let moves = match node.op {
            Op::Concatenate(..) => below.unwrap_or(0).saturating_add(1),
            Op::Apply(function) if function.name == "cast" => below.unwrap_or(0).saturating_add(1),
            _ if node.is_source() => 0,
            _ => u8::MAX,
        };
        let stored = |follows| Facts { runs_on: (0..MAX_RANK).collect(), inner: last, follows, moves };
        let joined = match &node.op {
            Op::Memory(_) | Op::Dense | Op::Assemble(..) | Op::Partial(..) => return stored(Follows::Nothing),
            Op::Library(..) => return stored(Follows::Library(self.len())),
            Op::Reduce(..) => return stored(Follows::Reduction(self.len())),
            &Op::Concatenate(axis, _) => Some(axis),
            _ => None,
        };
        let maps: SmallVec<[Affine; 2]> = node.operands.iter().map(|operand| self.in_runs(operand)).collect();
        let is_a_run = |&(outer, inner): &(usize, usize)| {
            let continues = |index: &Linear| index.strides[outer] == index.strides[inner] * shape[inner] as i64;
            joined != Some(outer) && joined != Some(inner) && maps.iter().flatten().all(continues)
        };
        let width = |operand: &&Operand| operand.at.iter().flat_map(Linear::axes).collect::<AxisSet>().0.count_ones();
        let widest = node.operands.iter().rev().filter(|operand| self.inner(operand).is_some()).max_by_key(width);
        let mut followed = node.operands.iter().filter(|operand| self[operand.node].len() == node.len());
        let follows =
            followed.find_map(|operand| Some(self.follows(operand.node)).filter(|&it| it != Follows::Nothing));
        Facts {
            runs_on: neighbours(shape).filter(is_a_run).map(|(outer, _)| outer).collect(),
            moves,
            inner: widest.and_then(|operand| self.inner(operand)),
            follows: follows.filter(|_| matches!(node.op, Op::Apply(_) | Op::Copy)).unwrap_or(Follows::Nothing),
        }
    }
}

/// The map from a node's indices to those of a shape that `at` takes, if `at` only puts the node's axes in another order.
/// Axes of the shape that the node lacks get the index 0.
pub fn inverse(at: &[Linear], node: &[usize], shape: &[usize]) -> Option<Affine> {
    let mut inverse = Affine::from_elem(Linear::default(), shape.len());
    for (own, index) in at.iter().enumerate() {
        match index.axes().next() {
            None if node[own] == 1 && index.offset == 0 => {}
            Some(axis) if *index == Linear::along(axis, shape) && shape[axis] == node[own] => {
                if std::mem::replace(&mut inverse[axis], Linear::along(own, node)) != Linear::default() {
                    return None;
                }
            }
            _ => return None,
        }
    }
    Some(inverse)
}
