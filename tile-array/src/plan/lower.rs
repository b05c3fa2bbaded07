//! Turns statements into a graph, until one needs the results of the others to be in memory.

use std::ptr;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tile_core::expr::untyped::{self as tree, AxisSet, Fold, Linear};
use tile_ir::{Element, Reduction};

use super::graph::{Graph, NodeId, Op, Operand, Reducing, Split, flat, inverse, reshape};
use super::memory::{Memories, MemoryId, Region};
use crate::kernel::Appetite;
use crate::library::Routine;

/// A kernel works out every part of a concatenation at each position, so more parts than these go through memory.
const CHOSEN_PARTS: usize = 4;

/// A node, and where to store it.
pub struct Write {
    pub node: NodeId,
    pub to: Region,
}

/// A statement reads or writes part of what an earlier one writes.
pub struct Entangled;

/// Statements whose loads all see memory as it was before the first, and whose stores do not meet.
pub struct Stage {
    pub graph: Graph,
    pub writes: Vec<Write>,
    /// For each write, its destination as the statement named it, and what a later read of that gives.
    assigned: Vec<(Region, Operand)>,
    lowered: FxHashMap<*const tree::Node, Operand>,
    read: FxHashSet<MemoryId>,
    appetite: Appetite,
}

impl Stage {
    pub fn new(appetite: Appetite) -> Stage {
        let (graph, writes, assigned, lowered, read) = Default::default();
        Stage { graph, writes, assigned, lowered, read, appetite }
    }

    /// Adds the statement that writes `value`, which has its shape, to a region that is not empty.
    pub fn assign<'t>(
        &mut self,
        to: &Region,
        value: &'t tree::Node,
        memories: &mut Memories<'t>,
    ) -> Result<(), Entangled> {
        let (replaced, mut result) = (self.write_to(to)?, self.lower(value, memories)?);
        let (source, place) = unwrapped(value, to.clone());
        let stored = self.lower(source, memories)?;
        let node = self.whole(&stored, &source.shape);
        if let Some(back) = reshape_as(&place, to) {
            result = Operand { node, at: back };
        }
        if let Some(replaced) = replaced {
            self.writes.remove(replaced);
            self.assigned.remove(replaced);
        }
        self.writes.push(Write { node, to: place });
        self.assigned.push((to.clone(), result));
        if self.read.contains(&to.memory) {
            self.lowered.clear();
        }
        Ok(())
    }

    /// The earlier statement that writes just this region, if any.
    fn write_to(&self, region: &Region) -> Result<Option<usize>, Entangled> {
        match self.assigned.iter().position(|(written, _)| written.meets(region)) {
            Some(earlier) if self.assigned[earlier].0 != *region => Err(Entangled),
            earlier => Ok(earlier),
        }
    }

    /// A node that a kernel can work out and store, and that has the operand's elements in their order.
    fn whole(&mut self, operand: &Operand, shape: &[usize]) -> NodeId {
        let node = &self.graph[operand.node];
        let is_whole = node.shape[..] == *shape && operand.at == Linear::identity(shape);
        match is_whole && !node.is_source() && !matches!(node.op, Op::Library(..)) {
            true => operand.node,
            false => self.graph.add(Op::Copy, node.element, shape, std::slice::from_ref(operand)).node,
        }
    }

    /// Lowers each node after its operands. A loop does it, since a deep expression would overflow the stack.
    fn lower<'t>(&mut self, root: &'t tree::Node, memories: &mut Memories<'t>) -> Result<Operand, Entangled> {
        let mut pending = vec![(root, false)];
        while let Some((node, has_operands)) = pending.pop() {
            if has_operands || node.shape.contains(&0) {
                let lowered = self.lower_one(node, memories)?;
                self.lowered.insert(node, lowered);
            } else if !self.lowered.contains_key(&ptr::from_ref(node)) {
                pending.push((node, true));
                pending.extend(node.operands().rev().map(|operand| (operand, false)));
            }
        }
        Ok(self.lowered[&ptr::from_ref(root)].clone())
    }

    fn lower_one<'t>(&mut self, node: &'t tree::Node, memories: &mut Memories<'t>) -> Result<Operand, Entangled> {
        let (element, shape) = (node.element, &node.shape[..]);
        if shape.contains(&0) {
            return Ok(self.constant(element, 0.0));
        }
        let sources: SmallVec<[_; 3]> = node.operands().collect();
        let operands: SmallVec<[_; 3]> = node.operands().map(|it| self.lowered[&ptr::from_ref(it)].clone()).collect();
        let spread = |position: usize, to: &[usize]| {
            operands[position].through(&Linear::broadcast(&sources[position].shape, to))
        };
        let all_spread = |to: &[usize]| (0..operands.len()).map(|it| spread(it, to)).collect::<SmallVec<[_; 3]>>();
        Ok(match &node.op {
            tree::Op::Invalid(_) => unreachable!("an error reaches the root, which has been checked"),
            &tree::Op::Array(address) => {
                let region = memories.region(node.buffer().expect("an array has one"), address, shape);
                self.read.insert(region.memory);
                match self.assigned.iter().find(|(written, _)| written.meets(&region)) {
                    Some((written, value)) => value.through(&region.rearranging(written).ok_or(Entangled)?),
                    None => self.graph.add_flat(Op::Memory(region.memory), element, address),
                }
            }
            &tree::Op::Scalar(bits) => self.graph.add(Op::Scalar(bits, ptr::from_ref(node).addr()), element, &[], &[]),
            &tree::Op::Size(bits) => self.graph.add(Op::Scalar(bits, 0), element, &[], &[]),
            &tree::Op::Constant(bits) => self.graph.add(Op::Constant(bits), element, &[], &[]),
            tree::Op::Position => self.graph.add_flat(Op::Position, element, flat(shape)),
            &tree::Op::Apply(function) => self.graph.add(Op::Apply(function), element, shape, &all_spread(shape)),
            tree::Op::View(_, map) => operands[0].through(map),
            tree::Op::Reshape => self.graph.reshape(&operands[0], &sources[0].shape, shape),
            &tree::Op::Concatenate(axis) => self.concatenate(node, axis, &operands),
            &tree::Op::Take(axis) => {
                let (extent, mut others) = (sources[0].shape[axis], sources[0].shape.clone());
                others[axis] = 1;
                let source = self.addressable(&operands[0], &sources[0].shape);
                let step = source.at.iter().map(|index| index.strides[axis]).collect();
                let source = source.through(&Linear::broadcast(&others, shape));
                let op = Op::Take { extent, step, location: node.location };
                self.graph.add(op, element, shape, &[source, spread(1, shape)])
            }
            &tree::Op::Reduce(fold, _) if sources[0].shape.contains(&0) => {
                self.constant(element, if fold == Fold::Value(Reduction::Product) { 1.0 } else { 0.0 })
            }
            &tree::Op::Reduce(fold, axes) => {
                let over = sources[0].shape.clone();
                let (axes, operands) = (axes.iter().filter(|&axis| over[axis] > 1).collect(), all_spread(&over));
                self.reduce(Reducing { fold, axes, over }, shape, &operands)
            }
            tree::Op::Library(..) if sources[0].shape.contains(&0) => self.constant(element, 0.0),
            &tree::Op::Library(name, routine) => {
                let routine = *routine.downcast_ref::<Routine>().expect("only this crate names routines");
                let shapes: Vec<_> = sources.iter().map(|source| source.shape.clone()).collect();
                let operands: Vec<_> =
                    operands.iter().zip(&shapes).map(|(it, shape)| self.addressable(it, shape)).collect();
                self.graph.add(Op::Library(name, routine, shapes), element, shape, &operands)
            }
        })
    }

    /// An operand whose node is in memory, or can be put there.
    fn addressable(&mut self, operand: &Operand, shape: &[usize]) -> Operand {
        match &self.graph[operand.node] {
            node if node.is_source() && !matches!(node.op, Op::Memory(_)) => {
                self.graph.add(Op::Dense, node.element, shape, std::slice::from_ref(operand))
            }
            _ => operand.clone(),
        }
    }

    fn constant(&mut self, element: Element, number: f32) -> Operand {
        self.graph.add(Op::Constant(element.encode(number)), element, &[], &[])
    }

    fn concatenate(&mut self, node: &tree::Node, axis: usize, operands: &[Operand]) -> Operand {
        let (mut parts, mut ends, mut shapes) = (Vec::new(), Vec::new(), Vec::new());
        for (source, operand) in node.operands().zip(operands).filter(|(source, _)| source.shape[axis] > 0) {
            parts.push(operand.clone());
            ends.push(ends.last().unwrap_or(&0) + source.shape[axis]);
            shapes.push(&source.shape);
        }
        match parts.len() {
            1 => parts.remove(0),
            ..=CHOSEN_PARTS => self.graph.add(Op::Concatenate(axis, ends), node.element, &node.shape, &parts),
            _ => {
                for (part, shape) in parts.iter_mut().zip(shapes) {
                    *part = Operand { node: self.whole(part, shape), at: Linear::identity(shape) };
                }
                self.graph.add(Op::Assemble(axis, ends), node.element, &node.shape, &parts)
            }
        }
    }

    fn reduce(&mut self, reducing: Reducing, shape: &[usize], operands: &[Operand]) -> Operand {
        let result = &operands[operands.len() - 1];
        let Some(first) = reducing.axes.iter().next() else { return result.clone() };
        let (element, rows, length) =
            (self.graph[result.node].element, shape.iter().product(), reducing.extents().iter().product());
        let across = self.graph.inner(&operands[0]).map_or(1, |axis| shape[axis]);
        let split = self.appetite.split(rows, length, across).map(|(parts, is_a_must)| {
            let mut over = tree::Extents::from(shape);
            over[first] = parts;
            let mut partial = |fold, operands: &[Operand]| {
                let element = self.graph[operands[operands.len() - 1].node].element;
                self.graph.add(Op::Partial(Reducing { fold, ..reducing.clone() }, parts), element, &over, operands)
            };
            let partials = match reducing.fold {
                Fold::Value(_) => vec![partial(reducing.fold, operands)],
                Fold::Position(extreme) => {
                    vec![partial(Fold::Value(extreme), &operands[..1]), partial(reducing.fold, operands)]
                }
            };
            let total = Op::Reduce(Reducing { fold: reducing.fold, axes: AxisSet(1 << first), over }, None);
            Split { total: self.graph.add(total, element, shape, &partials).node, is_a_must }
        });
        self.graph.add(Op::Reduce(reducing, split), element, shape, operands)
    }
}

/// Moves the transposes and reshapes at the root of a value over to its destination, where they cost nothing.
fn unwrapped(mut value: &tree::Node, mut to: Region) -> (&tree::Node, Region) {
    while let Some(source) = value.operands().next() {
        let address = match &value.op {
            tree::Op::Reshape => reshape(&to.address, &to.shape, &source.shape),
            tree::Op::View(_, map) if source.shape.iter().product::<usize>() == to.shape.iter().product::<usize>() => {
                inverse(map, &source.shape, &to.shape).map(|back| to.address.after(&back))
            }
            _ => None,
        };
        let Some(address) = address else { break };
        (value, to) = (source, Region { address, shape: source.shape.clone(), ..to });
    }
    (value, to)
}

/// The map from the indices of `to` to those of `place`, if `to` only splits its axes.
fn reshape_as(place: &Region, to: &Region) -> Option<tree::Affine> {
    let indices = Linear::identity(&place.shape);
    let map: tree::Affine = indices.iter().map(|it| reshape(it, &place.shape, &to.shape)).collect::<Option<_>>()?;
    (place.address.after(&map) == to.address).then_some(map)
}
