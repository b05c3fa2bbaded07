//! Shares the nodes of a graph out among kernels.
//!
//! Nodes are placed from the results back to the inputs, so each one's users are known. A node that only one kernel
//! needs, at one index for each position, is computed there. Any other is stored, so that it is computed once: by the
//! first kernel that needs it if that can, else by another of its shape, else by a new one.
//!
//! Groups run in the reverse of the order in which they are made. So a new group comes before all its readers, and
//! one that stores a node need only have a higher number than they do.

use std::mem;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tile_core::expr::untyped::{Affine, AxisSet, Extents, Linear};

use super::graph::{Follows, Graph, Node, NodeId, Op, Operand, Reducing, flat, reshape};
use super::group::{Frame, Group, Kind, Store, Value, ValueId, Way, laid_along, long_extents};
use super::lower::Write;
use super::memory::{Memories, Memory, MemoryId};

type GroupId = usize;

/// How many of the latest groups a node tries to join.
const JOINABLE: usize = 8;

/// How many kernels may each work out one number.
const REPEATS: usize = 4;

/// Where a node is stored, by its own indices.
#[derive(Clone, Copy)]
pub struct Place {
    pub memory: MemoryId,
    pub address: Linear,
    write: Option<usize>,
}

/// What the nodes placed so far ask of another.
#[derive(Clone, Default)]
struct Demand {
    uses: SmallVec<[(GroupId, ValueId); 1]>,
    places: Vec<Place>,
    /// Whether a gather or the library reads it from memory.
    is_read: bool,
    /// The lowest group that runs before those readers, and before any that read its places.
    first_group: GroupId,
}

/// The groups in the order in which they run, and where each node that one reads from another lies.
pub struct Fused {
    pub groups: Vec<Group>,
    pub homes: FxHashMap<NodeId, Place>,
}

struct Fuser<'a, 't> {
    graph: &'a Graph,
    memories: &'a mut Memories<'t>,
    groups: Vec<Group>,
    demands: Vec<Demand>,
    values: FxHashMap<(GroupId, NodeId, Frame), ValueId>,
    homes: FxHashMap<NodeId, Place>,
    /// The highest group that writes a destination. What joined a lower one would run later, and might miss old values.
    last_writer: GroupId,
}

pub fn fuse(graph: &Graph, writes: &[Write], memories: &mut Memories<'_>) -> Fused {
    let (groups, values, homes, last_writer) = Default::default();
    let demands = vec![Demand::default(); graph.len()];
    let mut fuser = Fuser { graph, memories, groups, demands, values, homes, last_writer };
    for (write, Write { node, to }) in writes.iter().enumerate() {
        fuser.demands[*node].places.push(Place { memory: to.memory, address: to.address, write: Some(write) });
    }
    (0..graph.len()).rev().for_each(|node| fuser.place(node));
    fuser.groups.reverse();
    Fused { groups: fuser.groups, homes: fuser.homes }
}

impl Fuser<'_, '_> {
    fn place(&mut self, id: NodeId) {
        let (node, mut demand) = (&self.graph[id], mem::take(&mut self.demands[id]));
        let is_stored = demand.is_read || !demand.places.is_empty();
        if !is_stored && (node.is_source() || demand.uses.is_empty()) || matches!(node.op, Op::Memory(_)) {
            return;
        }
        // Arithmetic on single numbers costs less to repeat than to store, and so do pads and casts.
        let is_a_number = node.len() == 1 && matches!(node.op, Op::Apply(_));
        let may_repeat = is_a_number && demand.uses.len() <= REPEATS || self.graph.only_moves(id);
        let inputs = node.operands.iter().filter(|operand| !self.graph[operand.node].is_a_number()).count();
        let growth = demand.uses.len().saturating_sub(1) * inputs.saturating_sub(1);
        let fits = |&(group, value): &(GroupId, ValueId)| self.can_compute(group, value, growth);
        if !is_stored && (demand.uses.len() == 1 || may_repeat) && demand.uses.iter().all(fits) {
            return demand.uses.into_iter().for_each(|(group, value)| self.compute(group, value));
        }

        let host = self.host(id, &demand);
        demand.uses.retain(|user| Some(*user) != host);
        if demand.is_read || !demand.uses.is_empty() {
            self.find_home(id, &mut demand.places);
        }
        let first_group = demand.uses.iter().map(|user| user.0 + 1).fold(demand.first_group, usize::max);
        if let Op::Assemble(axis, ends) = &node.op {
            for (part, start) in node.operands.iter().zip([&0].into_iter().chain(ends)) {
                let (shape, part) = (&self.graph[part.node].shape, &mut self.demands[part.node]);
                let mut within = Linear::identity(shape);
                within[*axis].offset = *start as i64;
                part.places.extend(demand.places.iter().map(|it| Place { address: it.address.after(&within), ..*it }));
                part.first_group = part.first_group.max(first_group);
            }
            return;
        }
        let (group, value) = host.unwrap_or_else(|| self.join_or_start(id, first_group, &demand.places));
        self.store(group, value, &demand.places);
        self.compute(group, value);
    }

    /// A destination will do if it is row-major. The maps that read the node may count on that.
    fn find_home(&mut self, id: NodeId, places: &mut Vec<Place>) {
        let node = &self.graph[id];
        let home = places.iter().copied().find(|place| place.address.strides == flat(&node.shape).strides);
        let home = home.unwrap_or_else(|| {
            let region = self.memories.add(Memory::Temporary, node.element, &node.shape);
            *places.push_mut(Place { memory: region.memory, address: region.address, write: None })
        });
        self.homes.insert(id, home);
    }

    /// The first user to run, if it can store the node as well.
    fn host(&mut self, id: NodeId, demand: &Demand) -> Option<(GroupId, ValueId)> {
        let (node, &(group, value)) = (&self.graph[id], demand.uses.iter().max()?);
        let repeats = self.groups[group].repeats(node, &self.groups[group].values[value].frame)?;
        let is_free = group >= demand.first_group
            && demand.uses.iter().filter(|user| user.0 == group).count() == 1
            && !matches!(self.graph.follows(id), Follows::Library(_))
            && !matches!(self.groups[group].kind, Kind::After(_))
            && self.can_compute(group, value, demand.places.len() + 1);
        let host = &mut self.groups[group];
        match self.graph.follows(id) {
            _ if !is_free => return None,
            _ if repeats.is_empty() || host.kind == Kind::Rows && repeats == host.reduced => {}
            // Only a kernel of whole rows can store a value that repeats along them.
            Follows::Reduction(reduction) if host.kind == Kind::Map => match &self.graph[reduction].op {
                Op::Reduce(reducing, None) if host.can_reduce(reducing, repeats) => {
                    host.start_reducing(reducing, repeats)
                }
                _ => return None,
            },
            _ => return None,
        }
        Some((group, value))
    }

    fn join_or_start(&mut self, id: NodeId, first_group: GroupId, places: &[Place]) -> (GroupId, ValueId) {
        let node = &self.graph[id];
        let shape = if let Op::Partial(reducing, _) = &node.op { &reducing.over } else { &node.shape };
        let mut candidates = (first_group.max(self.last_writer)..self.groups.len()).rev().take(JOINABLE);
        let joined =
            candidates.find_map(|group| Some((group, self.axes_to_join(&self.groups[group], id, places.len())?)));
        let (group, axes) = joined.unwrap_or_else(|| {
            let is_reserved = matches!(self.graph.follows(id), Follows::Library(_));
            let axes = self.groups.push_mut(Group { is_reserved, ..Group::over(shape) }).axes();
            (self.groups.len() - 1, axes)
        });
        let at = self.in_library_shape(id, places).map(|(extents, at)| {
            self.groups[group].extents = extents;
            at
        });
        let root = &mut self.groups[group];
        let frame = Frame::everywhere(at.unwrap_or_else(|| laid_along(shape, axes.iter(), &root.extents)));
        root.tensors += 1;
        root.values.push(Value { node: id, frame, way: Way::Read });
        (group, root.values.len() - 1)
    }

    /// The extents of the product that a node follows, and where they read the node, if it and its places can take them.
    fn in_library_shape(&self, id: NodeId, places: &[Place]) -> Option<(Extents, Affine)> {
        let Follows::Library(library) = self.graph.follows(id) else { return None };
        let (shape, extents) = (&self.graph[id].shape, long_extents(&self.graph[library].shape));
        let at = self.graph.reshaped_map(&Operand { node: id, at: Linear::identity(shape) }, shape, &extents)?;
        let agrees = |place: &Place| reshape(&place.address, shape, &extents) == Some(place.address.after(&at));
        places.iter().all(agrees).then_some((extents, at))
    }

    /// The axes of a group that are those of a node which it could work out beside its own.
    fn axes_to_join(&self, group: &Group, id: NodeId, places: usize) -> Option<AxisSet> {
        let (node, kept) = (&self.graph[id], group.axes().without(group.reduced));
        let has = |axes: AxisSet, shape: &[usize]| (group.extents_of(axes) == long_extents(shape)).then_some(axes);
        if group.is_reserved || !group.has_room(places + node.operands.len()) {
            return None;
        }
        match (&node.op, self.graph.follows(id), group.kind) {
            (_, Follows::Library(_), _) | (.., Kind::After(_)) => None,
            (Op::Partial(reducing, _), _, Kind::Map) => has(group.axes(), &reducing.over),
            (Op::Partial(reducing, parts), _, kind) => {
                let is_alike = kind == Kind::Parts(*parts) && reduced_axes(reducing) == group.reduced;
                has(group.axes(), &reducing.over).filter(|_| is_alike)
            }
            (_, Follows::Reduction(reduction), _) => {
                let Op::Reduce(reducing, split) = &self.graph[reduction].op else { unreachable!("it is a reduction") };
                let total = split.map(|split| &self.graph[split.total].op);
                let reducing = if let Some(Op::Reduce(total, _)) = total { total } else { reducing };
                has(kept, &node.shape).filter(|_| group.can_reduce(reducing, group.reduced))
            }
            (_, _, Kind::Rows) => has(group.axes(), &node.shape).or_else(|| has(kept, &node.shape)),
            _ => has(group.axes(), &node.shape),
        }
    }

    fn store(&mut self, id: GroupId, value: ValueId, places: &[Place]) {
        let group = &mut self.groups[id];
        let (Value { node, frame, .. }, mut parted) = (&group.values[value], None);
        let mut at = frame.at.clone();
        if let Op::Partial(reducing, _) = &self.graph[*node].op {
            reducing.axes.iter().for_each(|axis| at[axis] = Linear::default());
            parted = reducing.axes.iter().next();
        }
        for &Place { memory, address, write } in places {
            let part_stride = parted.map(|axis| address.strides[axis]);
            group.stores.push(Store { value, memory, address: address.after(&at), part_stride, write });
            self.last_writer = self.last_writer.max(write.map_or(0, |_| id));
        }
        group.tensors += places.len();
    }

    fn can_compute(&self, group: GroupId, value: ValueId, stores: usize) -> bool {
        let group = &self.groups[group];
        let (Value { node, frame, .. }, stored) = (&group.values[value], &self.graph[group.values[0].node]);
        let node = &self.graph[*node];
        group.has_room(stores + node.operands.len()) && group.can_compute(node, frame, stored)
    }

    /// Has a group work a value out, and asks for its operands.
    fn compute(&mut self, id: GroupId, value: ValueId) {
        let (graph, group) = (self.graph, &mut self.groups[id]);
        let (node, mut frame) = (&graph[group.values[value].node], group.values[value].frame.clone());
        group.tensors -= 1;
        let mut operands = &node.operands[..];
        let way = match &node.op {
            Op::Copy | Op::Dense => Some(Way::Same(self.need(id, &operands[0], &frame))),
            Op::Concatenate(axis, ends) => Some(self.choose(id, &frame, *axis, ends, operands)),
            Op::Reduce(reducing, split) => {
                let repeats = group.repeats(node, &frame).filter(|&repeats| group.can_reduce(reducing, repeats));
                let saves_a_pass = repeats.is_some_and(|repeats| !repeats.is_empty());
                match (split.filter(|split| split.is_a_must || !saves_a_pass), repeats) {
                    (Some(split), _) => {
                        let total = Operand { node: split.total, at: Linear::identity(&node.shape) };
                        Some(Way::Same(self.need(id, &total, &frame)))
                    }
                    (None, repeats) => {
                        group.start_reducing(reducing, repeats.expect("the group can compute it"));
                        for (own, axis) in reducing.axes.iter().zip(group.reduced.iter()) {
                            frame.at[own] = Linear::along(axis, &group.extents);
                        }
                        None
                    }
                }
            }
            Op::Partial(reducing, parts) => {
                (group.kind, group.reduced, group.is_pointwise) = (Kind::Parts(*parts), reduced_axes(reducing), false);
                None
            }
            Op::Take { .. } => {
                group.is_pointwise = false;
                operands = self.read_from_memory(id, operands, 1);
                None
            }
            Op::Library(..) => {
                group.kind = Kind::After(value);
                operands = self.read_from_memory(id, operands, operands.len());
                None
            }
            _ => None,
        };
        let way = way.unwrap_or_else(|| Way::Computed(operands.iter().map(|it| self.need(id, it, &frame)).collect()));
        self.groups[id].values[value].way = way;
    }

    /// Asks for the first `count` operands in memory, and gives the rest.
    fn read_from_memory<'o>(&mut self, group: GroupId, operands: &'o [Operand], count: usize) -> &'o [Operand] {
        for operand in &operands[..count] {
            let demand = &mut self.demands[operand.node];
            (demand.is_read, demand.first_group) = (true, demand.first_group.max(group + 1));
        }
        self.groups[group].tensors += count;
        &operands[count..]
    }

    /// The parts of a concatenation that a frame reaches, each within the positions that it holds.
    fn choose(&mut self, group: GroupId, frame: &Frame, axis: usize, ends: &[usize], parts: &[Operand]) -> Way {
        let index = frame.at[axis];
        let along = index.axes().next();
        let stride = along.map_or(1, |along| index.strides[along]);
        let (low, high) = along.map_or((0, 1), |along| {
            (frame.window[along].0, frame.window[along].1.min(self.groups[group].extents[along] as u32))
        });
        // The first position that lies on the far side of an index of the axis.
        let crossing = |edge: usize| {
            let distance = if stride > 0 { edge as i64 - index.offset - 1 } else { index.offset - edge as i64 };
            (distance.div_euclid(stride.abs()) + 1).clamp(low.into(), high.into()) as u32
        };
        let mut chosen = Vec::new();
        for ((part, &start), &end) in parts.iter().zip([&0].into_iter().chain(ends)).zip(ends) {
            let window = (crossing(start).min(crossing(end)), crossing(start).max(crossing(end)));
            let mut within = frame.clone();
            within.at[axis].offset -= start as i64;
            along.filter(|_| window != (low, high)).into_iter().for_each(|along| within.window[along] = window);
            if window.0 < window.1 {
                chosen.push((self.need(group, part, &within), window.1));
            }
        }
        chosen.sort_unstable_by_key(|part| part.1);
        match (along, &chosen[..]) {
            (Some(along), [_, _, ..]) => {
                self.groups[group].is_pointwise = false;
                Way::Chosen(along, chosen)
            }
            _ => Way::Same(chosen[0].0),
        }
    }

    /// The value of an operand, for a user in this frame.
    fn need(&mut self, id: GroupId, operand: &Operand, user: &Frame) -> ValueId {
        let (group, node, mut frame) = (&mut self.groups[id], operand.node, user.onward(&operand.at));
        // A product that was flattened, and whose shape the group has taken again, is read where it lies.
        if let Node { op: Op::Library(..), shape, .. } = &self.graph[node]
            && long_extents(shape) == group.extents
            && flat(shape).after(&frame.at) == flat(&group.extents)
        {
            frame.at = laid_along(shape, group.axes().iter(), &group.extents);
        }
        *self.values.entry((id, node, frame.clone())).or_insert_with(|| {
            group.tensors += usize::from(!self.graph[node].is_a_number());
            group.values.push(Value { node, frame, way: Way::Read });
            self.demands[node].uses.push((id, group.values.len() - 1));
            group.values.len() - 1
        })
    }
}

/// The axes of a reduction, counted among the long axes of its operand.
fn reduced_axes(reducing: &Reducing) -> AxisSet {
    let long = (0..reducing.over.len()).filter(|&axis| reducing.over[axis] > 1);
    long.enumerate().filter(|&(_, axis)| reducing.axes.has(axis)).map(|(position, _)| position).collect()
}

impl Fused {
    /// The memory that holds a node, and the offset of each index that `at` takes.
    pub fn locate(&self, graph: &Graph, node: NodeId, at: &Affine) -> (MemoryId, Linear) {
        match graph[node].op {
            Op::Memory(memory) => (memory, at[0]),
            _ => (self.homes[&node].memory, self.homes[&node].address.after(at)),
        }
    }
}
