//! Defaults for the choices that a launch may override.

use cranelift_entity::EntitySet;
use tile_ir::{BinaryOp, Op, Type, Value};

use super::Block;
use super::pipeline::{LEAST_COPY_BYTES, mma_sources};
use crate::CompileError;
use crate::facts::{MAX_VECTOR_BYTES, Oracle};
use crate::layout::{MmaUnit, WarpSpread, is_vector};
use crate::plan::{Producer, Schedule};
use crate::step::{Body, BodyExt, Step};

/// Accumulator registers for each thread: about half of all that it may have, or a quarter when the rest go to the
/// operands of multiply-adds, or to the addresses of many narrow loads.
const ACCUMULATORS: usize = 128;
const FEW_ACCUMULATORS: usize = 64;

/// More warps would leave each thread fewer registers than its operands need.
const MAX_PRODUCT_WARPS: u32 = 8;

/// Of one thread.
const MAX_REGISTERS: u32 = 255;

/// So many threads on a multiprocessor may each have all the registers that one can.
const UNCONSTRAINED_THREADS: u32 = 256;

/// Blocks of up to this size are so many that one fewer hardly matters.
const SMALL_BLOCK_THREADS: u32 = 128;

/// The most of a tile that a thread of a light kernel holds.
const LIGHT_BYTES: usize = 128;

/// The number of warps in a block.
pub fn warps(body: &Body, oracle: &Oracle<'_>) -> u32 {
    let factors = mma_sources(body, body.root());
    let matrices = factors.iter().filter_map(|factor| match (body.source(factor)?.0, body.type_of(factor).shape) {
        (Op::Load(access), shape) if !is_vector(shape) => {
            Some((oracle.form(access.tensor).alignment, shape.elements()))
        }
        _ => None,
    });
    let matrices: Vec<(u8, usize)> = matrices.collect();
    let is_misaligned = matrices.iter().any(|&(alignment, _)| u32::from(alignment) < MAX_VECTOR_BYTES);
    // What `cp.async` cannot move passes through registers, one for each element.
    let ringless: usize = matrices.iter().filter(|it| usize::from(it.0) < LEAST_COPY_BYTES).map(|it| it.1).sum();
    let ragged = ragged_addends(body, &factors);
    let (mut largest, mut mma_threads, added) = (1, ringless / FEW_ACCUMULATORS, added_to_totals(body));
    body.walk(body.root(), &mut |_, inst| {
        largest = inst.results.iter().map(|&result| body.type_of(result).shape.elements()).fold(largest, usize::max);
        if let (Step::Tile(Op::Mma | Op::FastMma), &[a, _, acc]) = (&inst.op, &inst.operands[..]) {
            let continues_a_sum = matches!(body.source(acc), Some((Op::Mma | Op::FastMma, _)));
            let share = if is_misaligned || MmaUnit::of(body.type_of(a)) == MmaUnit::Scalar {
                FEW_ACCUMULATORS
            } else {
                ACCUMULATORS
            };
            let share = share * 4 / body.type_of(acc).element.bytes();
            let has_second = added.contains(inst.results[0]) || ragged.contains(&body.type_of(acc));
            let copies = usize::from(!continues_a_sum) + usize::from(has_second);
            mma_threads += copies * body.type_of(acc).shape.elements().div_ceil(share);
        }
    });
    let small = (largest / 128).clamp(1, 4);
    let warps = if mma_threads > 0 {
        mma_threads.div_ceil(32).next_power_of_two().clamp(small, MAX_PRODUCT_WARPS as usize)
    } else if largest < 4096 {
        small
    } else {
        (largest / 1024).clamp(8, 32)
    };
    warps as u32
}

/// How many blocks must fit a multiprocessor's registers. With no number, `ptxas` may spill to make room for one more.
/// That pays only for large blocks of light threads, of which shared memory holds several.
pub fn blocks_per_multiprocessor(
    schedule: &Schedule,
    producer: Option<&Producer>,
    shared_bytes: u32,
    limit: u32,
) -> Option<u32> {
    if let Some(producer) = producer {
        return Some(producer.registers.blocks_per_multiprocessor);
    }
    let (body, threads) = (&schedule.body, 1 << schedule.thread_bits);
    let bytes = |value: Value| schedule.layouts[value].register_count() * body.type_of(value).element.bytes();
    let is_heavy = body.holds(body.root(), |inst| {
        inst.op == Step::TensorMma || inst.results.iter().any(|&result| bytes(result) > LIGHT_BYTES)
    });
    let are_few = limit.checked_div(shared_bytes).is_some_and(|blocks| blocks * threads <= UNCONSTRAINED_THREADS);
    (is_heavy || are_few || threads <= SMALL_BLOCK_THREADS).then_some(1)
}

/// The types of the masked loads that are no factors. `ptxas` keeps such a tile whole, beside any accumulator like it.
fn ragged_addends(body: &Body, factors: &EntitySet<Value>) -> Vec<Type> {
    let mut types = Vec::new();
    body.walk(body.root(), &mut |_, inst| {
        if let (Step::Tile(Op::Load(access)), &[tile]) = (&inst.op, &inst.results[..])
            && !factors.contains(tile)
            && access.operands(&inst.operands).ends.iter().any(|&end| body.integer(end).is_none())
        {
            types.push(body.type_of(tile));
        }
    });
    types
}

/// The terms that a loop adds to a tile which it carries. A product among them needs a second accumulator.
fn added_to_totals(body: &Body) -> EntitySet<Value> {
    let mut terms = EntitySet::new();
    body.walk(body.root(), &mut |_, inst| {
        for &total in inst.regions.iter().filter(|_| inst.op.is_loop()).flat_map(|&region| &body[region].exit.values) {
            if let Some((Op::MulAdd(_) | Op::Binary(BinaryOp::Add(_)), operands)) = body.source(total) {
                terms.extend(operands.iter().copied());
            }
        }
    });
    terms
}

/// Refuses a launch that asks for so few warps that an accumulator alone overflows their registers.
pub fn check_warps(block: Block<'_>, body: &Body) -> Result<(), CompileError> {
    let Some(warps) = block.options.warps.filter(|&warps| warps < MAX_PRODUCT_WARPS) else { return Ok(()) };
    let mut needed = 0;
    body.walk(body.root(), &mut |_, inst| {
        if inst.op.is_mma() {
            let sum = body.type_of(inst.results[0]);
            needed = needed.max((sum.shape.elements() * sum.element.bytes() / 4) as u32 >> block.thread_bits);
        }
    });
    if needed > MAX_REGISTERS {
        return Err(CompileError::Registers { kernel: block.kernel.name.clone(), warps, needed, limit: MAX_REGISTERS });
    }
    Ok(())
}

/// Warps take whole rows if some `mma`'s result goes on to be the left operand of another.
pub fn warp_spread(body: &Body) -> WarpSpread {
    let (mut products, mut spread) = (EntitySet::<Value>::new(), WarpSpread::Square);
    body.walk(body.root(), &mut |_, inst| {
        let is_mma = matches!(&inst.op, Step::Tile(op) if op.is_mma());
        if is_mma && products.contains(inst.operands[0]) {
            spread = WarpSpread::Rows;
        }
        if is_mma || inst.operands.iter().any(|&operand| products.contains(operand)) {
            products.extend(inst.results.iter().copied());
        }
    });
    spread
}

/// How many slots a ring has.
#[derive(Clone, Copy, Debug)]
pub enum Depth {
    Exactly(u32),
    /// From 2 to 4: as many as fit so many bytes.
    Within(u32),
}

impl Depth {
    /// Rings take up to two thirds of shared memory, and leave the rest to other tiles or to a second block.
    pub fn at_most(shared_bytes: u32) -> Depth {
        Depth::Within(shared_bytes / 3 * 2)
    }

    pub fn slots(self, step_bytes: usize) -> u32 {
        match self {
            Depth::Exactly(slots) => slots,
            Depth::Within(bytes) => (bytes as usize / step_bytes).clamp(2, 4) as u32,
        }
    }
}
