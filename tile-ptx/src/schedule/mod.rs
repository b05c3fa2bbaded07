//! Turns a simplified body into a [`Plan`]: rings, then layouts, then shared memory, then barriers.

mod allocate;
mod barriers;
mod distribute;
mod forms;
mod hopper;
mod order;
mod pipeline;
mod propagate;
mod sizing;
mod split;
mod transfer;

use tile_ir::Kernel;

use crate::facts::Oracle;
use crate::hopper::Rings;
use crate::layout::{LANE_BITS, WarpSpread};
use crate::plan::{Plan, Schedule};
use crate::simplify::simplify;
use crate::step::{Body, BodyExt, Buffers};
use crate::verify::{verify_body, verify_casts, verify_plan};
use crate::{Architecture, CompileError, Options, Target};

/// What every scheduling pass needs to know.
#[derive(Clone, Copy)]
struct Block<'a> {
    kernel: &'a Kernel,
    options: &'a Options,
    /// Of the threads that compute.
    thread_bits: u32,
    spread: WarpSpread,
    multiplies: bool,
    stores_in_bulk: bool,
}

pub fn schedule(
    kernel: &Kernel,
    body: &Body,
    oracle: &mut Oracle<'_>,
    target: &Target,
    options: &Options,
) -> Result<Plan, CompileError> {
    let thread_bits = LANE_BITS as u32 + options.warps.unwrap_or_else(|| sizing::warps(body, oracle)).ilog2();
    let (spread, multiplies) = (sizing::warp_spread(body), body.holds(body.root(), |inst| inst.op.is_mma()));
    let block = Block { kernel, options, thread_bits, spread, multiplies, stores_in_bulk: false };
    sizing::check_warps(block, body)?;
    let order = order::order(block, body, oracle);
    let limit = target.shared_bytes;
    let is_hopper = target.architecture == Architecture::Sm90a;
    let specialised = is_hopper.then(|| hopper::specialise(block, body, oracle, order, limit));
    let obstacle = specialised.as_ref().and_then(|it| it.as_ref().err().cloned());
    let (schedule, producer, order, needed, stages) = match specialised.and_then(Result::ok) {
        Some(it) => (it.consumers, Some(it.producer), it.order, it.shared_bytes, it.slots),
        None => {
            let (schedule, needed, stages) = in_lockstep(block, body, oracle, limit);
            (schedule, None, order, needed, stages)
        }
    };
    if needed > limit.into() {
        return Err(CompileError::SharedMemory { kernel: kernel.name.clone(), needed, limit, stages });
    }
    let roles = producer.iter().map(|producer| &producer.schedule).chain([&schedule]);
    let casts = forms::casts(block, roles.map(|role| &role.body), oracle)?;
    let is_dependent = is_hopper && options.dependent;
    let shared_bytes = needed as u32;
    let blocks_per_multiprocessor =
        sizing::blocks_per_multiprocessor(&schedule, producer.as_ref(), shared_bytes, limit);
    let plan = Plan {
        schedule,
        producer,
        order,
        casts,
        shared_bytes,
        stages,
        blocks_per_multiprocessor,
        is_dependent,
        obstacle,
    };
    verify_plan(kernel, &plan);
    verify_casts(kernel, &plan, oracle, options);
    Ok(plan)
}

/// The schedule in which every warp does the same, with its shared memory and its stages. Unless the launch fixes
/// their depth, rings shrink until they fit.
fn in_lockstep(block: Block<'_>, body: &Body, oracle: &mut Oracle<'_>, limit: u32) -> (Schedule, u64, u32) {
    let mut depth = block.options.stages.map_or(sizing::Depth::at_most(limit), sizing::Depth::Exactly);
    loop {
        let mut buffers = Buffers::new();
        let body = pipeline::pipeline(block, body, oracle, depth, &mut buffers);
        let stages = buffers.values().map(|buffer| buffer.slots).max().unwrap_or(1);
        let mut schedule = distribute::distribute(block, &refine(block, &body, oracle), oracle, buffers);
        let needed = allocate::allocate(&mut schedule, &mut Rings::new());
        let fits = needed <= limit.into();
        if fits {
            barriers::place_barriers(block.kernel, &mut schedule, false);
        }
        if fits || block.options.stages.is_some() || stages == 1 {
            return (schedule, needed, stages);
        }
        depth = sizing::Depth::Exactly(stages - 1);
    }
}

/// Splits off the loop steps that need masks, now that rings run through both parts, and simplifies again.
fn refine(block: Block<'_>, body: &Body, oracle: &mut Oracle<'_>) -> Body {
    verify_body(block.kernel, body);
    let split = split::split_loops(body, oracle);
    verify_body(block.kernel, &split);
    let simplified = simplify(block.kernel, &split, oracle);
    verify_body(block.kernel, &simplified);
    simplified
}
