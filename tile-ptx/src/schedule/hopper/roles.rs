//! Cuts a body into the producer's part and the consumers'.

use cranelift_entity::{EntitySet, PrimaryMap};
use rustc_hash::FxHashMap;
use tile_ir::{Inst, Instruction, Op, Type, Value};

use super::survey::{Right, Source, Survey, is_multicast};
use crate::hopper::{BulkTransfer, Plane, Product, Ring, RingId, Rings, SharedFactor};
use crate::layout::SharedLayout;
use crate::plan::Pair;
use crate::rewrite::{Copier, Rewrite};
use crate::schedule::order::grid_dependence;
use crate::simplify::prune;
use crate::step::{Body, BodyExt, Buffer, BufferId, Buffers, Step};

pub struct Cut {
    pub producer: Body,
    pub consumers: Body,
    pub buffers: Buffers,
    pub rings: Rings,
}

/// Where a load lands.
#[derive(Clone, Copy)]
struct Landing {
    ring: RingId,
    buffer: BufferId,
    multicast: bool,
}

/// Loads in loops get `slots` slots. Any other gets one, which the next tile's load waits for.
pub fn cut(body: &Body, survey: &Survey, slots: u32, pair: Option<Pair>) -> Cut {
    let (mut buffers, mut rings) = (Buffers::new(), PrimaryMap::new());
    let (mut landings, mut groups, mut leaders) = (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
    let axes = grid_dependence(body);
    body.walk(body.root(), &mut |_, inst| {
        let Some((&tile, load)) = inst.results.first().and_then(|result| survey.loads.get_key_value(result)) else {
            return;
        };
        let slots = if load.is_in_loop { slots } else { 1 };
        let leader = leaders.get(&load.region).copied();
        let new_ring =
            || rings.push(Ring { slots, bytes: 0, multicast: false, leader, is_fetched: false, barriers: 0 });
        let ring: RingId = *groups.entry(load.group).or_insert_with(new_ring);
        leaders.entry(load.region).or_insert(ring);
        let layout = Some(SharedLayout::swizzled(&load.plane));
        let buffer = buffers.push(Buffer { layout, is_pinned: true, ..Buffer::new(load.plane.tile, slots) });
        let multicast = pair.is_some_and(|pair| load.is_in_loop && is_multicast(load, axes[tile], pair.axis));
        rings[ring].bytes += buffers[buffer].slot_bytes();
        rings[ring].multicast |= multicast;
        landings.insert(tile, Landing { ring, buffer, multicast });
    });
    let [producer, consumers] = [true, false].map(|is_producer| {
        let (copier, slots) = (Copier::new(body), FxHashMap::default());
        prune(&Role { copier, survey, landings: &landings, buffers: &mut buffers, slots, is_producer }.run())
    });
    let mut fetched = EntitySet::new();
    consumers.walk(consumers.root(), &mut |_, inst| fetched.extend(inst.op.buffers().iter().copied()));
    landings.values().for_each(|landing| rings[landing.ring].is_fetched |= fetched.contains(landing.buffer));
    Cut { producer, consumers, buffers, rings }
}

struct Role<'a> {
    copier: Copier<'a>,
    survey: &'a Survey,
    landings: &'a FxHashMap<Value, Landing>,
    buffers: &'a mut Buffers,
    /// The slot that each ring is at. A ring is used in one place.
    slots: FxHashMap<RingId, Value>,
    is_producer: bool,
}

impl<'a> Rewrite<'a> for Role<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn instruction(&mut self, inst: Inst) {
        let old = &self.copier.source[inst];
        if let Some(&landing) = old.results.first().and_then(|result| self.landings.get(result)) {
            self.load(old, landing);
        } else if let Some(&(a, b)) = self.survey.products.get(&inst).filter(|_| !self.is_producer) {
            self.product(old, a, b);
        } else if !(self.is_producer && old.op.has_effect()) {
            self.copy(inst);
        } else if let (Step::Tile(op), &[result]) = (&old.op, &old.results[..]) {
            self.read_in_place_of(op, old, result);
        }
    }
}

impl Role<'_> {
    /// Stands a plain load in for an atomic. It is pruned, unless the producer needs it and so cannot run by itself.
    fn read_in_place_of(&mut self, op: &Op, old: &Instruction<Step>, result: Value) {
        let (access, operands) = op.access_in(&old.operands).expect("only an access has both an effect and a result");
        let (ty, mut operands) = (self.copier.source.type_of(result), self.copier.get_all(&operands.to_values()));
        operands[0] = self.copier.pure(Op::Constant(0), &[], Type::scalar(ty.element));
        let load = Step::Tile(Op::Load(tile_ir::Access { order: None, ..access.clone() }));
        let loaded = self.copier.push(load, &operands, &[ty], &[]);
        self.copier.rename(&[result], &loaded);
    }

    fn load(&mut self, old: &Instruction<Step>, Landing { ring, buffer, multicast }: Landing) {
        let step = if self.is_producer { Step::Acquire(ring) } else { Step::Await(ring) };
        let slot = *self.slots.entry(ring).or_insert_with(|| self.copier.push(step, &[], &[Type::I32], &[])[0]);
        let plane = self.survey.loads[&old.results[0]].plane;
        if let (true, Step::Tile(Op::Load(access))) = (self.is_producer, &old.op) {
            let mut operands = self.copier.get_all(&old.operands);
            operands[0] = slot;
            let transfer = Box::new(BulkTransfer { access: access.clone(), plane, multicast });
            self.copier.push(Step::BulkLoad(transfer, buffer, ring), &operands, &[], &[]);
        }
        let tile = self.copier.push(Step::Fetch(buffer), &[slot], &[plane.tile], &[]);
        self.copier.rename(&old.results, &tile);
    }

    fn loaded(&self, Source { load, is_k_major }: Source) -> (SharedFactor, Value) {
        let (landing, plane) = (self.landings[&load], self.survey.loads[&load].plane);
        (SharedFactor { buffer: landing.buffer, plane, is_k_major, is_staged: false }, self.slots[&landing.ring])
    }

    fn staged(&mut self, plane: Plane, old: Value) -> (SharedFactor, Value) {
        let (layout, tile) = (Some(SharedLayout::swizzled(&plane)), self.copier.get(old));
        let buffer = self.buffers.push(Buffer { layout, is_pinned: true, ..Buffer::new(plane.tile, 1) });
        self.copier.push_at(self.copier.hoisted_depth(&[tile]), Step::Stage(buffer), &[tile], &[]);
        (SharedFactor { buffer, plane, is_k_major: plane.inner == 0, is_staged: true }, self.copier.integer(0))
    }

    fn product(&mut self, old: &Instruction<Step>, a: Option<Source>, b: Right) {
        let (a, source) = (a.map(|a| self.loaded(a)), self.copier.source);
        let b = match b {
            Right::Loaded(b) => self.loaded(b),
            Right::Staged(plane) => self.staged(plane, old.operands[1]),
        };
        let (left, sum) = (source.type_of(old.operands[0]), source.type_of(old.results[0]));
        let (element, depth) = (left.element, left.shape.extent(1));
        let is_short = depth <= Product::PROMOTED_DEPTH && source.constant_bits(old.operands[2]) == Some(0);
        let is_promoted = old.op == Step::Tile(Op::Mma) && element.fp8_format().is_some() && !is_short;
        let product = Product { element, a: a.map(|a| a.0), b: b.0, depth, is_promoted };
        let operands =
            [a.map_or_else(|| self.copier.get(old.operands[0]), |a| a.1), b.1, self.copier.get(old.operands[2])];
        let result = self.copier.push(Step::WarpgroupMma(Box::new(product)), &operands, &[sum], &[]);
        self.copier.rename(&old.results, &result);
    }
}
