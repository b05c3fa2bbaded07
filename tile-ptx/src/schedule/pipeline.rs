//! Turns the loads that feed `mma` in a loop into a ring of stages in shared memory.
//!
//! With `S` slots, the loads of the first `S - 1` steps start before the loop. Step `k` waits for its own slot, then
//! starts the loads of step `k + S - 1` into the slot that step `k - 1` has just finished with. Every step commits a
//! group, even an empty one, so that the count to wait for never changes. Checks stay where they were, so a load for
//! a step that never runs reports nothing.

use cranelift_entity::EntitySet;
use smallvec::SmallVec;
use tile_ir::{BinaryOp, Comparison, Exit, ExitKind, Inst, Op, Region, Type, Value, Values};

use super::Block;
use super::sizing::Depth;
use super::transfer::Site;
use crate::facts::{Facts, Oracle};
use crate::rewrite::{Copier, Rewrite, defined_within};
use crate::step::{Body, BodyExt, Buffer, BufferId, Buffers, Step, Transfer};

/// The fewest bytes that `cp.async` moves.
pub const LEAST_COPY_BYTES: usize = 4;

pub fn pipeline(block: Block<'_>, body: &Body, oracle: &mut Oracle<'_>, depth: Depth, buffers: &mut Buffers) -> Body {
    Pipeline { block, copier: Copier::new(body), facts: Facts::about(body, oracle), depth, buffers, loops: Vec::new() }
        .run()
}

struct Pipeline<'a, 'o, 'l> {
    block: Block<'a>,
    copier: Copier<'a>,
    facts: Facts<'o, 'l>,
    depth: Depth,
    buffers: &'a mut Buffers,
    /// The loops that are being rewritten, innermost last.
    loops: Vec<Option<Pass>>,
}

/// The loads of one loop that go through a ring.
#[derive(Clone)]
struct Ring {
    loads: Vec<(Inst, Box<Transfer>, BufferId)>,
    /// The instructions of the loop that work out where those loads go, gathered rows' ids included, in order.
    addressing: Vec<Inst>,
    slots: u32,
}

impl Ring {
    fn wait(&self, in_flight: u32) -> Step {
        Step::Wait(in_flight, self.loads.iter().map(|load| load.2).collect())
    }
}

/// A pass through the body of a pipelined loop.
struct Pass {
    ring: Ring,
    region: Region,
    slot: Value,
    /// The next pass's slots to read and to refill.
    next_slots: [Value; 2],
}

impl<'a> Rewrite<'a> for Pipeline<'a, '_, '_> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn instruction(&mut self, inst: Inst) {
        let old = &self.copier.source[inst];
        if let Some(Some(pass)) = self.loops.last()
            && let Some((_, transfer, buffer)) = pass.ring.loads.iter().find(|load| load.0 == inst)
        {
            let tile = self.copier.push(Step::Fetch(*buffer), &[pass.slot], &[transfer.tile], &[]);
            self.copier.rename(&old.results, &tile);
        } else if let Some(ring) = self.plan(inst) {
            self.build(inst, &ring);
        } else if old.op.is_loop() {
            self.loops.push(None);
            self.copy(inst);
            self.loops.pop();
        } else {
            self.copy(inst);
        }
    }

    fn exit(&mut self, region: Region) -> Exit {
        let exit = &self.copier.source[region].exit;
        let mut values = self.copier.get_all(&exit.values);
        let (left, target) = match exit.kind {
            ExitKind::Break(up) | ExitKind::Continue(up) => {
                let target = self.loops.len() - 1 - up as usize;
                (&self.loops[target + 1..], self.loops[target].as_ref())
            }
            ExitKind::Yield => {
                (&[][..], self.loops.last().and_then(Option::as_ref).filter(|pass| pass.region == region))
            }
            ExitKind::Return => (&self.loops[..], None),
        };
        for pass in left.iter().flatten() {
            self.copier.push(pass.ring.wait(0), &[], &[], &[]);
        }
        values.extend(target.into_iter().flat_map(|pass| pass.next_slots));
        Exit { kind: exit.kind, values }
    }
}

impl Pipeline<'_, '_, '_> {
    fn plan(&mut self, inst: Inst) -> Option<Ring> {
        let source = self.copier.source;
        if source[inst].op != Step::Tile(Op::For) {
            return None;
        }
        let region = source[inst].regions[0];
        let (operands, is_inside) = (mma_sources(source, region), defined_within(source, inst));
        // Values that can be worked out for a later step: from the index, and from memory that does not change.
        let mut foreseeable = EntitySet::<Value>::new();
        foreseeable.insert(source[region].parameters[0]);
        let mut loads = Vec::new();
        for &inner in &source[region].insts {
            let data = &source[inner];
            let is_pure = match &data.op {
                Step::Tile(Op::Load(access)) => !self.block.kernel.tensors[access.tensor].writable,
                step => !step.has_effect() && data.regions.is_empty() && !matches!(step, Step::Tile(op) if op.is_mma()),
            };
            if !is_pure || data.operands.iter().any(|&value| is_inside(value) && !foreseeable.contains(value)) {
                continue;
            }
            let is_factor = operands.contains(data.results[0]) && source.type_of(data.results[0]).shape.elements() > 1;
            match is_factor.then(|| self.plan_copy(inner)).flatten() {
                Some(transfer) => loads.push((inner, transfer)),
                None => _ = foreseeable.insert(data.results[0]),
            }
        }
        let step_bytes = loads.iter().map(|load| Buffer::new(load.1.tile, 1).bytes() as usize).reduce(|a, b| a + b)?;
        let slots = self.depth.slots(step_bytes);
        if slots < 2 {
            return None;
        }
        let mut needed: EntitySet<Value> = EntitySet::new();
        needed.extend(loads.iter().flat_map(|load| source[load.0].operands.iter().copied()));
        let mut addressing = Vec::new();
        for &inner in source[region].insts.iter().rev() {
            if source[inner].results.iter().any(|&result| needed.contains(result)) {
                needed.extend(source[inner].operands.iter().copied());
                addressing.push(inner);
            }
        }
        addressing.reverse();
        let loads = loads.into_iter().map(|(load, transfer)| {
            let buffer = self.buffers.push(Buffer::new(transfer.tile, slots));
            (load, transfer, buffer)
        });
        Some(Ring { loads: loads.collect(), addressing, slots })
    }

    /// How `cp.async` would make this load, if it can: it pads with zeros alone, and moves whole words.
    fn plan_copy(&mut self, load: Inst) -> Option<Box<Transfer>> {
        let source = self.copier.source;
        let site = Site::of(source, &source[load], &mut self.facts)?;
        let bytes = site.run.map_or(1, |run| run.1 as usize) * site.tile.element.bytes();
        (bytes >= LEAST_COPY_BYTES && source.constant_bits(site.operands.data) == Some(0))
            .then(|| site.transfer(source, &mut self.facts, site.widest_layout(self.block)))
    }

    fn build(&mut self, inst: Inst, ring: &Ring) {
        let source = self.copier.source;
        let (old, region) = (&source[inst], source[inst].regions[0]);
        let old_parameters = &source[region].parameters;
        let mut operands = self.copier.get_all(&old.operands);
        let (start, end, ahead) = (operands[0], operands[1], ring.slots as i32 - 1);
        for step in 0..ahead {
            let slot = self.copier.integer(step);
            self.prefetch(ring, old_parameters[0], (start, step), end, slot);
        }
        operands.extend([0, ahead].map(|slot| self.copier.integer(slot)));

        let with_slots = |mut types: SmallVec<[Type; 4]>| {
            types.extend([Type::I32; 2]);
            types
        };
        let parameters = self.copier.open(&old.op, &with_slots(self.copier.types(old_parameters)));
        let (slot, spent_slot) = (parameters[parameters.len() - 2], parameters[parameters.len() - 1]);
        self.copier.push(ring.wait(ring.slots - 2), &[], &[], &[]);
        self.prefetch(ring, old_parameters[0], (parameters[0], ahead), end, spent_slot);
        let [zero, one, last] = [0, 1, ahead].map(|number| self.copier.integer(number));
        let wraps = self.copier.pure(Op::Compare(Comparison::Eq), &[slot, last], Type::BOOL);
        let following = self.copier.binary(BinaryOp::ADD, slot, one);
        let next_slots = [self.copier.pure(Op::Select, &[wraps, zero, following], Type::I32), slot];

        self.copier.rename(old_parameters, &parameters);
        self.loops.push(Some(Pass { ring: ring.clone(), region, slot, next_slots }));
        let exit = self.contents(region);
        self.loops.pop();
        let body = self.copier.close(exit);
        self.copier.builder.location = old.location;
        let results =
            self.copier.push(old.op.clone(), &operands, &with_slots(self.copier.types(&old.results)), &[body]);
        self.copier.rename(&old.results, &results);
        self.copier.push(ring.wait(0), &[], &[], &[]);
    }

    /// Starts the loads of the step `ahead` steps after `from`, if that is below `end`.
    fn prefetch(&mut self, ring: &Ring, old_index: Value, (from, ahead): (Value, i32), end: Value, slot: Value) {
        let source = self.copier.source;
        let (floor, ahead) = (self.copier.integer(i32::MIN + ahead), self.copier.integer(ahead));
        let index = self.copier.binary(BinaryOp::ADD, from, ahead);
        self.copier.rename(&[old_index], &[index]);
        // `from < end - ahead` with a subtraction that saturates, as the index may wrap.
        let end = self.copier.binary(BinaryOp::Max, end, floor);
        let last = self.copier.binary(BinaryOp::SUB, end, ahead);
        let runs = self.copier.pure(Op::Compare(Comparison::Lt), &[from, last], Type::BOOL);
        for &inst in &ring.addressing {
            self.copier.builder.location = source[inst].location;
            let mut operands = self.copier.get_all(&source[inst].operands);
            // Its bounds may have been proven for real steps only.
            if matches!(source[inst].op, Step::Tile(Op::Load(_))) {
                operands[1] = self.copier.binary(BinaryOp::And, operands[1], runs);
            }
            self.copy_with(inst, &operands);
        }
        for (load, transfer, buffer) in &ring.loads {
            self.copier.builder.location = source[*load].location;
            let place = self.copier.get_all(&source[*load].operands[1..]);
            let operands: Values = [slot].into_iter().chain(place).chain([runs]).collect();
            self.copier.push(Step::Prefetch(transfer.clone(), *buffer), &operands, &[], &[]);
        }
        self.copier.push(Step::Commit, &[], &[], &[]);
    }
}

/// The values in `region` that reach a factor of an `mma` with every element kept apart.
pub fn mma_sources(body: &Body, region: Region) -> EntitySet<Value> {
    let mut pending = Vec::new();
    body.walk(region, &mut |_, inst| {
        if matches!(&inst.op, Step::Tile(op) if op.is_mma()) {
            pending.extend(&inst.operands[..2]);
        }
    });
    let mut sources = EntitySet::new();
    while let Some(value) = pending.pop() {
        if sources.insert(value)
            && let Some((op, operands)) = body.source(value)
            && (op.is_element_wise() || matches!(op, Op::Mask(_) | Op::Permute(_) | Op::Reshape | Op::Broadcast(_)))
        {
            pending.extend(operands);
        }
    }
    sources
}
