//! The schedule for sm_90a: a producer warp loads through TMA, and one or two consumer warpgroups do the rest.
//!
//! Both roles run the kernel's own control flow. The producer's body is what is left of it when only the loads that
//! feed `mma` count as effects; the consumers' has waits in place of those loads. A kernel that cannot be cut that
//! way keeps the schedule for sm_80, which is right on every GPU.

mod epilogue;
mod retire;
mod roles;
mod survey;
mod turns;

pub use epilogue::bulk_store;

use tile_ir::Inst;

use super::{Block, allocate, barriers, distribute, refine};
use crate::facts::Oracle;
use crate::hopper::{RegisterBudget, WARPGROUP_BIT};
use crate::plan::{Order, Producer, Schedule};
use crate::step::Body;

/// Deeper rings hide no more latency.
const MAX_DEFAULT_SLOTS: u32 = 6;

/// The largest accumulator of a block that shares a multiprocessor. Its threads start with 128 registers, and `ptxas`
/// refuses a `wgmma` that needs more than that.
const MAX_SHARING_SUMS: usize = 64 * 128;

/// An accumulator this large leaves two warpgroups barely the registers for a tile that their epilogue loads.
const WIDEST_SUMS: usize = 128 * 256;

/// Shared memory that the system keeps for each block.
const RESERVED_BYTES: u64 = 1024;

/// A kernel cut into roles, and the shared memory that it needs, which may be more than there is.
pub struct Specialised {
    pub consumers: Schedule,
    pub producer: Producer,
    pub order: Order,
    pub shared_bytes: u64,
    pub slots: u32,
}

/// The error says why the kernel cannot be cut.
pub fn specialise(
    block: Block<'_>,
    body: &Body,
    oracle: &mut Oracle<'_>,
    order: Order,
    limit: u32,
) -> Result<Specialised, String> {
    let survey = survey::Survey::of(block, body, oracle)?;
    let block = Block { thread_bits: survey.thread_bits, stores_in_bulk: true, ..block };
    let pair = survey
        .choose_pair(block, body, oracle)
        .ok_or("the way through the kernel, or the place of a load, depends on tiles or on an output")?;
    let order = Order { pair, persistent: block.options.persistent.unwrap_or(!order.is_uneven), ..order };
    // One warpgroup cannot keep the tensor cores busy, so it leaves room for a second block if it can.
    let sums = |&id: &Inst| body.type_of(body[id].results[0]).shape.elements();
    let most_sums = survey.products.keys().map(sums).max().unwrap_or(0);
    let is_single = block.thread_bits as usize == WARPGROUP_BIT && most_sums <= MAX_SHARING_SUMS;
    let half = u64::from(limit).saturating_sub(RESERVED_BYTES) / 2;
    let mut room = if is_single && survey.least_bytes(3) <= half { half } else { limit.into() };
    let fitting = (2..=MAX_DEFAULT_SLOTS).rev().find(|&slots| survey.least_bytes(slots) <= room);
    let mut slots = block.options.stages.or(fitting).unwrap_or(1);
    loop {
        let cut = roles::cut(body, &survey, slots, pair);
        let consumers = refine(block, &cut.consumers, oracle);
        let mut consumers = distribute::distribute(block, &consumers, oracle, cut.buffers);
        let mut rings = cut.rings;
        let shared_bytes = allocate::allocate(&mut consumers, &mut rings);
        if shared_bytes > room && block.options.stages.is_none() && slots > 1 {
            if slots == 2 && room == half {
                room = limit.into()
            } else {
                slots -= 1
            }
            continue;
        }
        if shared_bytes <= limit.into() {
            barriers::place_barriers(block.kernel, &mut consumers, order.persistent);
            retire::retire(&mut consumers, &rings);
            turns::take_turns(&mut consumers, &rings);
        }
        let schedule = distribute::distribute(block, &cut.producer, oracle, consumers.buffers.clone());
        let registers = RegisterBudget::new(
            1 << block.thread_bits,
            if is_single && shared_bytes <= half { 2 } else { 1 },
            most_sums >= WIDEST_SUMS,
        );
        return Ok(Specialised {
            consumers,
            producer: Producer { schedule, rings, registers },
            order,
            shared_bytes,
            slots,
        });
    }
}
