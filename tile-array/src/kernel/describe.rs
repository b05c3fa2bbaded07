//! Parts a group into a design and the arguments that go with it.

use smallvec::SmallVec;
use tile_core::expr::untyped::{AxisSet, Extents, Linear};
use tile_ir::{Element, MAX_RANK};

use super::axes::Axes;
use super::design::{Action, AxisScalars, Design, ScalarId, Step, StepId, Sweep, TensorForm, TensorId, gather_axes};
use super::sizing::Needs;
use super::{Appetite, Kernel, Role, Tensor};
use crate::library::Routine;
use crate::plan::fuse::Fused;
use crate::plan::graph::{Graph, NodeId, Op, Operand};
use crate::plan::group::{Frame, Group, Kind, Store, Value, ValueId, Way};
use crate::plan::memory::{MemoryId, Region};

struct Describer<'a> {
    graph: &'a Graph,
    fused: &'a Fused,
    group: &'a Group,
    appetite: Appetite,
    axes: Axes,
    kernel: Kernel,
    steps: Vec<Option<StepId>>,
}

pub fn describe(graph: &Graph, fused: &Fused, group: &Group, appetite: Appetite) -> Kernel {
    let (mut addresses, mut fixed) = (group.stores.iter().map(|store| store.address).collect(), AxisSet::default());
    let mut positions = Vec::new();
    for Value { node, frame, way } in &group.values {
        fixed = fixed.or(frame.clipped_axes());
        match (&graph[*node].op, way) {
            (Op::Position, _) => positions.push(frame.at[0]),
            (Op::Constant(_) | Op::Scalar(..), _) => {}
            (_, Way::Read) => Vec::push(&mut addresses, fused.locate(graph, *node, &frame.at).1),
            (Op::Take { .. }, _) => {
                let source = graph[*node].operands[0].through(&frame.at);
                addresses.push(fused.locate(graph, source.node, &source.at).1);
            }
            (_, &Way::Chosen(axis, _)) => fixed = fixed.or(AxisSet(1 << axis)),
            _ => {}
        }
    }
    let axes = match group.kind {
        Kind::After(value) => Axes::of_node(&graph[group.values[value].node].shape, &group.values[value].frame.at),
        _ => Axes::joined(group, &[&addresses[..], &positions].concat(), fixed),
    };
    let design =
        Design { reduced: axes.holding(group.reduced), reduces_each_tile: !appetite.is_gpu, ..Design::default() };
    let (tensors, scalars, routine) = Default::default();
    let kernel = Kernel { design, tensors, scalars, extents: axes.extents.clone(), grid: [1; MAX_RANK], routine };
    let mut describer =
        Describer { graph, fused, group, appetite, axes, kernel, steps: vec![None; group.values.len()] };

    group.stores.iter().for_each(|store| describer.add_output(store));
    if let Kind::After(value) = group.kind {
        describer.step(value);
    }
    for (tensor, store) in group.stores.iter().enumerate() {
        let step = describer.step(store.value);
        describer.kernel.design.stores.push((tensor, step));
    }
    if describer.kernel.design.library_tensors == 0 {
        describer.lay_out(&addresses);
    }
    describer.kernel
}

impl Describer<'_> {
    fn parts(&self) -> usize {
        if let Kind::Parts(parts) = self.group.kind { parts } else { 1 }
    }

    /// Chooses the tile, and with it the grid and the loops.
    fn lay_out(&mut self, addresses: &[Linear]) {
        let (Kernel { design, extents, .. }, parts) = (&self.kernel, self.parts());
        let (reduced, passes) = (design.reduced, design.passes());
        let tile = if self.kernel.routine.is_some() {
            let [rows, columns, _] = self.appetite.product_tile([extents[1], extents[2]]);
            SmallVec::from_slice(&[1, rows, columns])
        } else {
            let addresses: Vec<_> = addresses.iter().map(|address| self.axes.project(address)).collect();
            let tensors = design.tensors.iter().filter(|tensor| tensor.axes == self.axes.all());
            let narrowest = tensors.map(|tensor| tensor.element.bytes()).min().unwrap_or(4);
            let widest = design.steps.iter().filter(|it| it.axes == self.axes.all()).map(|it| it.element.bytes()).max();
            let (bytes, steps) = ([narrowest, widest.unwrap_or(4)], design.steps.len());
            self.appetite.tile(&Needs { extents, reduced, addresses: &addresses, bytes, steps, passes, parts })
        };
        let tiles = |axis: usize| extents[axis].div_ceil(tile[axis] as usize);
        // A lone axis is looped over even if it is short, so that its length makes no other kernel.
        let looped: AxisSet =
            reduced.iter().filter(|&axis| tiles(axis) > 1 || tile.len() == 1 && passes == 1).collect();
        let mut grid = [1; MAX_RANK];
        self.axes.all().without(reduced).iter().for_each(|axis| grid[axis] = tiles(axis));
        reduced.iter().take(1).for_each(|axis| grid[axis] = parts);
        let unspanned = design.tensors.iter().fold(self.axes.all(), |axes, tensor| axes.without(tensor.spans));

        for axis in unspanned.iter() {
            self.kernel.design.extents[axis] = Some(self.index(self.axes.extents[axis] as u32) as u16);
        }
        self.kernel.design.sweep = match self.group.kind {
            Kind::Parts(_) => Sweep::Share(looped),
            _ if looped.is_empty() => Sweep::Whole,
            _ => Sweep::Loop(looped),
        };
        (self.kernel.design.tile, self.kernel.grid) = (tile, grid);
    }

    fn add_output(&mut self, store: &Store) {
        let address = self.axes.project(&store.address);
        let axes = if matches!(self.group.kind, Kind::After(_)) { self.axes.all() } else { address.axes().collect() };
        let parts = store.part_stride.map(|stride| (self.parts(), stride));
        let sides = parts.into_iter().chain(axes.iter().map(|axis| (self.axes.extents[axis], address.strides[axis])));
        let (region, node) = (region(store.memory, address.offset, sides), self.group.values[store.value].node);
        self.add_tensor(region, node, Role::Written { write: store.write }, [axes; 2]);
    }

    fn add_tensor(&mut self, region: Region, node: NodeId, role: Role, [axes, spans]: [AxisSet; 2]) -> TensorId {
        let (element, is_written) = (self.graph[node].element, matches!(role, Role::Written { .. }));
        self.kernel.design.tensors.push(TensorForm { element, rank: region.shape.len(), axes, spans, is_written });
        self.kernel.tensors.push(Tensor { region, element, role });
        self.kernel.tensors.len() - 1
    }

    fn add_input(&mut self, region: Region, node: NodeId, axes: [AxisSet; 2]) -> TensorId {
        let role = if matches!(self.graph[node].op, Op::Memory(_)) { Role::Old } else { Role::New };
        self.add_tensor(region, node, role, axes)
    }

    fn scalar(&mut self, element: Element, bits: u64) -> ScalarId {
        self.kernel.design.scalars.push(element);
        self.kernel.scalars.push(bits);
        self.kernel.scalars.len() - 1
    }

    fn index(&mut self, position: u32) -> ScalarId {
        self.scalar(Element::I32, position.into())
    }

    fn push(&mut self, action: Action, operands: &[StepId], element: Element, own_axes: AxisSet) -> StepId {
        let design = &mut self.kernel.design;
        let axes = operands.iter().fold(own_axes, |axes, &operand| axes.or(design.steps[operand].axes));
        let axes = if matches!(action, Action::Reduce(_)) { axes.without(design.reduced) } else { axes };
        design.steps.push(Step { action, operands: operands.into(), element, axes });
        design.steps.len() - 1
    }

    /// Steps come in the order of their first use, which depends on nothing but the group's structure.
    fn step(&mut self, value: ValueId) -> StepId {
        if let Some(step) = self.steps[value] {
            return step;
        }
        let Value { node: id, frame, way } = &self.group.values[value];
        let (node, none) = (&self.graph[*id], AxisSet::default());
        let step = match way {
            &Way::Same(other) => self.step(other),
            Way::Chosen(along, parts) => {
                let axis = self.axes.holding(AxisSet(1 << along)).iter().next().expect("it is a fixed axis");
                let first = self.step(parts[0].0);
                parts.windows(2).fold(first, |below, pair| {
                    let (from, action) = (self.step(pair[1].0), Action::Choose(axis, self.index(pair[0].1)));
                    self.push(action, &[below, from], node.element, AxisSet(1 << axis))
                })
            }
            Way::Read => {
                let (action, axes) = match node.op {
                    Op::Constant(bits) => (Action::Constant(bits), none),
                    Op::Scalar(bits, _) => (Action::Scalar(self.scalar(node.element, bits)), none),
                    Op::Position => self.position(&frame.at[0], node.element),
                    _ => self.load(*id, frame),
                };
                self.push(action, &[], node.element, axes)
            }
            Way::Computed(operands) => {
                let operands: SmallVec<[StepId; 3]> = operands.iter().map(|&operand| self.step(operand)).collect();
                let (action, axes) = match &node.op {
                    &Op::Apply(function) => (Action::Apply(function), none),
                    Op::Reduce(reducing, _) | Op::Partial(reducing, _) => (Action::Reduce(reducing.fold), none),
                    Op::Take { .. } => self.gather(*id, frame, operands[0]),
                    Op::Library(name, routine, shapes) => self.library(name, *routine, &node.operands, shapes),
                    _ => unreachable!("no other node is computed"),
                };
                self.push(action, &operands, node.element, axes)
            }
        };
        *self.steps[value].insert(step)
    }

    fn position(&mut self, position: &Linear, element: Element) -> (Action, AxisSet) {
        let (position, mut factors) = (self.axes.project(position), AxisScalars::default());
        for axis in position.axes().filter(|&axis| position.strides[axis] != 1) {
            factors[axis] = Some(self.scalar(element, element.wrap(position.strides[axis].into())) as u16);
        }
        let offset = (position.offset != 0).then(|| self.scalar(element, element.wrap(position.offset.into())));
        (Action::Position { factors, offset }, position.axes().collect())
    }

    fn load(&mut self, node: NodeId, frame: &Frame) -> (Action, AxisSet) {
        let (memory, in_group) = self.fused.locate(self.graph, node, &frame.at);
        let (address, mut starts) = (self.axes.project(&in_group), AxisScalars::default());
        let axes: AxisSet = address.axes().collect();
        let clipped = self.axes.holding(frame.clipped_axes()).and(axes);
        let is_here = |store: &Store| (store.memory, store.address, store.part_stride) == (memory, in_group, None);
        if let Some(output) = self.group.stores.iter().position(is_here).filter(|_| clipped.is_empty()) {
            return (Action::Load(output, starts), self.kernel.design.tensors[output].axes);
        }
        let (mut offset, mut extents) = (address.offset, self.axes.extents.clone());
        for axis in clipped.iter() {
            let (start, end) = frame.window[self.axes.source(axis).expect("it is clipped")];
            (offset, extents[axis]) = (offset + i64::from(start) * address.strides[axis], (end - start) as usize);
            starts[axis] = (start > 0).then(|| self.index(start) as u16);
        }
        let region = region(memory, offset, axes.iter().map(|axis| (extents[axis], address.strides[axis])));
        (Action::Load(self.add_input(region, node, [axes, axes.without(clipped)]), starts), axes)
    }

    fn gather(&mut self, node: NodeId, frame: &Frame, indices: StepId) -> (Action, AxisSet) {
        let Op::Take { extent, ref step, location } = self.graph[node].op else { unreachable!("it is a take") };
        let source = self.graph[node].operands[0].through(&frame.at);
        let (memory, address) = self.fused.locate(self.graph, source.node, &source.at);
        let moved = source.at.iter().zip(step).map(|(index, by)| Linear { offset: index.offset + by, ..*index });
        let stride = self.fused.locate(self.graph, source.node, &moved.collect()).1.offset - address.offset;
        let address = self.axes.project(&address);
        let along: AxisSet = address.axes().collect();
        let sides = gather_axes(along, self.kernel.design.steps[indices].axes);
        let sides = [(extent, stride)].into_iter().chain(sides.map(|it| (self.axes.extents[it], address.strides[it])));
        let tensor = self.add_input(region(memory, address.offset, sides), source.node, Default::default());
        (Action::Gather { tensor, along, location }, along)
    }

    fn library(
        &mut self,
        name: &'static str,
        routine: Routine,
        operands: &[Operand],
        shapes: &[Extents],
    ) -> (Action, AxisSet) {
        for (operand, shape) in operands.iter().zip(shapes) {
            let (memory, address) = self.fused.locate(self.graph, operand.node, &operand.at);
            self.add_input(Region { memory, address, shape: shape.clone() }, operand.node, Default::default());
        }
        self.kernel.routine = Some((name, routine));
        if let Routine::OwnProduct = routine {
            let [.., depth] = self.appetite.product_tile([self.axes.extents[1], self.axes.extents[2]]);
            return (Action::Product([1, 2], depth), self.axes.all());
        }
        self.kernel.design.library_tensors = self.kernel.tensors.len();
        (Action::Library, self.axes.all())
    }
}

/// The region with these extents and strides.
fn region(memory: MemoryId, offset: i64, sides: impl Iterator<Item = (usize, i64)>) -> Region {
    let (shape, strides): (Extents, SmallVec<[i64; MAX_RANK]>) = sides.unzip();
    Region { memory, address: Linear::new(offset, &strides, &shape), shape }
}
