//! Spells a [`Plan`] out as PTX instructions. A tile becomes one operand for each register of its layout.

mod arithmetic;
mod atomic;
mod cast;
mod control;
mod divide;
mod divisors;
mod fp8;
mod global;
mod grid;
mod hopper;
mod integers;
mod launch;
mod mma;
mod shared;
mod small_integers;
mod vectors;
mod warp;
mod words;

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use tile_ir::{Comparison, Instruction, Kernel, Op, Shape, Value};

use crate::facts::Oracle;
use crate::layout::{Layout, ThreadMap, bits, coordinate, unit};
use crate::plan::{Plan, Schedule};
use crate::ptx::{Class, Code, IntegerOp, Listing, Opcode, Operand, Special};
use crate::step::Step;
use crate::{Architecture, CompileError, Parameter};

/// Tiles multiply a trace's ops, so without a limit one could take all of the host's memory.
const MAX_VALUES: usize = 500_000;

/// The code of a kernel, and the parameters that it reads.
pub struct Emitted {
    pub listing: Listing,
    pub parameters: Vec<Parameter>,
}

pub fn emit(
    kernel: &Kernel,
    plan: &Plan,
    oracle: &Oracle<'_>,
    architecture: Architecture,
) -> Result<Emitted, CompileError> {
    let (tiles, parameters, loops, turn, role) = Default::default();
    let (schedule, code) = (&plan.schedule, Code::new());
    let mut emitter =
        Emitter { architecture, kernel, plan, schedule, oracle, code, tiles, parameters, loops, turn, role };
    // A fault in the code that sets a block up is reported at the kernel's first statement.
    let mut locations = kernel.body[kernel.body.root()].insts.iter().map(|&inst| kernel.body[inst].location);
    emitter.code.location = locations.find(|location| location.line != 0).unwrap_or_default();
    if plan.is_dependent {
        // With the wait first, at most one kernel is waiting behind the one that runs.
        emitter.code.perform(Opcode::WaitForPrevious, &[], &[]);
        emitter.code.perform(Opcode::LaunchDependents, &[], &[]);
    }
    match &plan.producer {
        Some(producer) => emitter.specialised(producer),
        None => emitter.each_tile(),
    }
    emitter.code.perform(Opcode::Return, &[], &[]);
    if emitter.is_too_long() {
        return Err(CompileError::Length { kernel: kernel.name.clone(), limit: MAX_VALUES });
    }
    Ok(Emitted { listing: emitter.code.finish(), parameters: emitter.parameters })
}

struct Emitter<'a> {
    architecture: Architecture,
    kernel: &'a Kernel,
    plan: &'a Plan,
    /// That of the role being emitted.
    schedule: &'a Schedule,
    oracle: &'a Oracle<'a>,
    code: Code,
    tiles: SecondaryMap<Value, Rc<[Operand]>>,
    parameters: Vec<Parameter>,
    loops: Vec<control::OpenLoop>,
    turn: Option<grid::Turn>,
    role: hopper::Role,
}

impl AsMut<Code> for Emitter<'_> {
    fn as_mut(&mut self) -> &mut Code {
        &mut self.code
    }
}

/// One thread's part of a tile.
struct Tile {
    registers: Rc<[Operand]>,
    layout: Layout,
    shape: Shape,
}

impl Tile {
    /// The register that holds the element `index`, in the threads that hold it.
    fn at(&self, index: u32) -> Operand {
        self.registers[self.layout.register_of(index)]
    }

    /// The registers of a tile of `shape` in `layout`, given pairs of an axis of this tile and an axis of that one.
    fn rearranged(&self, layout: &Layout, shape: Shape, axes: impl Iterator<Item = (u8, u8)> + Clone) -> Vec<Operand> {
        let along = |index, (from, to): (u8, u8)| coordinate(shape, to.into(), index) * unit(self.shape, from.into());
        layout.registers().map(|index| self.at(axes.clone().map(|pair| along(index, pair)).sum())).collect()
    }
}

impl Emitter<'_> {
    fn tile(&self, value: Value) -> Tile {
        let shape = self.schedule.body.type_of(value).shape;
        Tile { registers: self.tiles[value].clone(), layout: self.schedule.layouts[value], shape }
    }

    fn scalar(&self, value: Value) -> Operand {
        self.tiles[value][0]
    }

    fn is_too_long(&self) -> bool {
        self.code.values() > MAX_VALUES
    }

    fn instruction(&mut self, inst: &Instruction<Step>) {
        if self.is_too_long() {
            return;
        }
        self.code.location = inst.location;
        match &inst.op {
            Step::Tile(Op::For | Op::Loop) => self.repeat(inst),
            Step::Tile(Op::If) => self.branch(inst),
            Step::Tile(Op::Check(check)) => self.check(*check, inst.operands[0]),
            Step::Store(transfer) => self.store(transfer, &inst.operands),
            Step::Atomic(op, transfer) => {
                let old = self.atomic(*op, transfer, &inst.operands, !inst.results.is_empty());
                inst.results.iter().for_each(|&result| self.tiles[result] = old[..].into());
            }
            Step::Prefetch(transfer, buffer) => self.prefetch(transfer, *buffer, &inst.operands),
            Step::Commit => self.code.perform(Opcode::CommitGroup, &[], &[]),
            Step::Wait(pending, _) => self.code.perform(Opcode::WaitGroup(*pending), &[], &[]),
            Step::Stage(buffer) => self.stage(*buffer, inst.operands[0]),
            &Step::StagePart(buffer, part) => self.stage_part(buffer, part, inst.operands[0]),
            Step::Barrier => self.code.perform(
                Opcode::Barrier,
                &[],
                &[Operand::word(0), Operand::word(1 << self.schedule.thread_bits)],
            ),
            step if step.needs_hopper() => {
                let registers = self.hopper_step(inst);
                inst.results.iter().for_each(|&result| self.tiles[result] = registers[..].into());
            }
            _ => self.tiles[inst.results[0]] = self.result(inst).into(),
        }
    }

    fn result(&mut self, inst: &Instruction<Step>) -> Vec<Operand> {
        let (ty, layout) = (self.schedule.body.type_of(inst.results[0]), self.schedule.layouts[inst.results[0]]);
        match (&inst.op, &inst.operands[..]) {
            (Step::Load(transfer), operands) => self.load(transfer, operands),
            (&Step::InlinePtx(text), inputs) => (0..layout.register_count())
                .map(|register| {
                    let inputs: Vec<Operand> = inputs.iter().map(|&input| self.tiles[input][register]).collect();
                    self.code.compute(Opcode::Inline(text), &inputs, Class::of(ty.element))
                })
                .collect(),
            (&Step::Fetch(buffer), &[slot]) => self.fetch(buffer, self.scalar(slot), &layout),
            (&Step::FetchPart(buffer, part, pick), &[x]) => self.fetch_part(buffer, part, pick, &self.tile(x)),
            (&Step::Shuffle(pick), &[x]) => self.shuffle(&self.tile(x), pick, &layout),
            (&Step::Tile(Op::IndexBit(bit)), _) => self.index_bit(bit, &layout),
            (&Step::ReduceInWarp(reduction, axis), &[x]) => {
                self.reduce(reduction, ty.element, &self.tile(x), axis.into())
            }
            (Step::TensorMma, &[a, b, c]) => self.tensor_mma(self.schedule.body.type_of(a).element, [a, b, c]),
            (Step::ScalarMma, &[a, b, c]) => self.scalar_mma(self.schedule.body.type_of(a).element, [a, b, c]),
            (&Step::Tile(Op::Constant(bits)), _) => {
                vec![Operand::bits(Class::of(ty.element), bits as i64); layout.register_count()]
            }
            (Step::Tile(Op::Iota), _) => {
                let first = self.thread_coordinate(&layout, ty.shape, 0);
                layout.registers().map(|index| self.code.add(first, Operand::word(index))).collect()
            }
            (Step::Tile(Op::Reshape), &[x]) => self.tiles[x].to_vec(),
            (Step::Tile(Op::Broadcast(axes)), &[x]) => {
                self.tile(x).rearranged(&layout, ty.shape, (0..).zip(axes.iter().copied()))
            }
            (Step::Tile(Op::Permute(axes)), &[x]) => {
                self.tile(x).rearranged(&layout, ty.shape, axes.iter().copied().zip(0..))
            }
            (&Step::Tile(Op::Mask(axis)), &[x, length, fill]) => {
                // A length may be any number, and a distance to it must not wrap.
                let length = self.code.integer(IntegerOp::Max, self.scalar(length), Operand::word(0));
                let (x, fill) = (self.tile(x), self.scalar(fill));
                let masked = layout.registers().map(|index| {
                    let is_data = self.is_before(length, &layout, ty.shape, axis.into(), index);
                    self.code.select(is_data, x.at(index), fill)
                });
                masked.collect()
            }
            (Step::Tile(op), operands) if op.is_element_wise() => self.element_wise(op, operands, ty.element, &layout),
            (Step::Tile(op), operands) => vec![self.launch_value(op, operands, ty.element)],
            (step, _) => unreachable!("the verifier refuses `{step}` with these operands"),
        }
    }

    fn special(&mut self, special: Special) -> Operand {
        self.code.compute(Opcode::Special(special), &[], Class::B32)
    }

    /// The linear map `images` of this thread's number.
    fn thread_map(&mut self, images: ThreadMap) -> Operand {
        // Bits that move by the same distance move together.
        let mut moves: Vec<(i32, u32)> = Vec::new();
        for (from, image) in (0..).zip(images) {
            for distance in bits(image).map(|bit| bit.ilog2() as i32 - from) {
                match moves.iter_mut().find(|known| known.0 == distance) {
                    Some(known) => known.1 |= 1 << from,
                    None => moves.push((distance, 1 << from)),
                }
            }
        }
        let thread = self.special(Special::Thread);
        moves.into_iter().fold(Operand::word(0), |sum, (distance, mask)| {
            let lost_anyway = (1 << (-distance).max(0)) - 1;
            let is_all = mask | lost_anyway == (1 << self.schedule.thread_bits) - 1;
            let kept = if is_all { thread } else { self.code.and(thread, Operand::word(mask)) };
            let shift = if distance < 0 { IntegerOp::ShrUnsigned } else { IntegerOp::Shl };
            let moved = self.code.integer(shift, kept, Operand::word(distance.abs()));
            self.code.integer(IntegerOp::Xor, sum, moved)
        })
    }

    /// The position along `axis` of this thread's first element. Its others add a constant to that.
    fn thread_coordinate(&mut self, layout: &Layout, shape: Shape, axis: usize) -> Operand {
        self.thread_map(layout.threads.map(|index| coordinate(shape, axis, index)))
    }

    /// How far `limit` lies beyond this thread's first element along `axis`.
    fn distance_to(&mut self, limit: Operand, layout: &Layout, shape: Shape, axis: usize) -> Operand {
        let first = self.thread_coordinate(layout, shape, axis);
        self.code.integer(IntegerOp::Sub, limit, first)
    }

    /// Whether this thread's register `index` lies before `limit` along `axis`.
    fn is_before(&mut self, limit: Operand, layout: &Layout, shape: Shape, axis: usize, index: u32) -> Operand {
        match limit.immediate() {
            Some(limit) if limit <= coordinate(shape, axis, index).into() => Operand::FALSE,
            Some(limit) if limit >= shape.extent(axis).into() => Operand::TRUE,
            _ => {
                let distance = self.distance_to(limit, layout, shape, axis);
                self.code.compare(Comparison::Gt, distance, Operand::word(coordinate(shape, axis, index)))
            }
        }
    }

    /// Whether this is the first of the threads that hold its elements, and so the one that writes them.
    fn is_first_holder(&mut self, layout: &Layout) -> Operand {
        let thread = self.special(Special::Thread);
        let replica = self.code.and(thread, Operand::word(layout.replica_bits(self.schedule.thread_bits)));
        self.code.compare(Comparison::Eq, replica, Operand::word(0))
    }
}
