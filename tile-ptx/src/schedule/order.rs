//! Chooses the order in which the blocks of the grid run. It changes no result: blocks share nothing that they write.

use cranelift_entity::SecondaryMap;
use tile_ir::{Inst, Op, Value};

use super::Block;
use crate::facts::Oracle;
use crate::plan::Order;
use crate::rewrite::{defined_within, for_each_region};
use crate::step::{Body, BodyExt, Step};

/// Rows in a band, for kernels that multiply. About as many columns then run together, which keeps the fewest
/// operands in the cache.
const BAND: u32 = 8;

/// For each value, the axes of the grid that it may vary along, one bit each.
pub fn grid_dependence(body: &Body) -> SecondaryMap<Value, u8> {
    // Carried values are not followed, but for the results of a search.
    let mut axes = SecondaryMap::with_default(u8::MAX);
    body.walk(body.root(), &mut |id, inst| {
        let of =
            |axes: &SecondaryMap<Value, u8>, values: &[Value]| values.iter().fold(0, |all, &value| all | axes[value]);
        match (&inst.op, &inst.results[..]) {
            (Step::Tile(Op::For), _) => axes[body[inst.regions[0]].parameters[0]] = of(&axes, &inst.operands[..2]),
            (Step::Tile(Op::Loop), results) => {
                let all = of(&axes, &inst.operands) | read_within(body, id, &axes);
                results.iter().for_each(|&result| axes[result] = all);
            }
            (&Step::Tile(Op::BlockIndex(axis)), &[result]) => axes[result] = 1 << axis,
            (_, &[result]) if inst.regions.is_empty() => axes[result] = of(&axes, &inst.operands),
            _ => {}
        }
    });
    axes
}

/// The axes along which anything that the loop `id` reads may vary.
fn read_within(body: &Body, id: Inst, axes: &SecondaryMap<Value, u8>) -> u8 {
    let (is_inside, mut all) = (defined_within(body, id), 0);
    for_each_region(body, body[id].regions[0], 0, &mut |region, _| {
        let insts = body[region].insts.iter().map(|&inst| &body[inst]);
        let read = insts.clone().flat_map(|inst| &inst.operands).chain(&body[region].exit.values);
        all = read.filter(|&&value| !is_inside(value)).fold(all, |all, &value| all | axes[value]);
        if insts.clone().any(|inst| matches!(inst.op, Step::Tile(Op::BlockIndex(_) | Op::Atomic(..)))) {
            all = u8::MAX;
        }
    });
    all
}

/// The order for blocks that each take one tile. The Hopper schedule may go on to pair them and keep them.
pub fn order(block: Block<'_>, body: &Body, oracle: &Oracle<'_>) -> Order {
    let axes = grid_dependence(body);
    let (mut multiplies, mut ends, mut starts) = (false, 0, 0);
    body.walk(body.root(), &mut |_, inst| {
        if inst.op == Step::Tile(Op::For) && body.holds(inst.regions[0], |inner| inner.op.is_mma()) {
            (multiplies, starts, ends) = (true, starts | axes[inst.operands[0]], ends | axes[inst.operands[1]]);
        }
    });
    let in_use = (1 << oracle.grid_rank()) - 1;
    // Where a loop's end follows the block, as in causal attention, the last blocks are the longest. They go first.
    let reversed = (ends & !starts & in_use).checked_ilog2().map(|axis| axis as u8);
    let band = if oracle.grid_rank() < 2 { 1 } else { block.options.band.unwrap_or(if multiplies { BAND } else { 1 }) };
    Order { band, reversed, is_uneven: (ends | starts) & in_use != 0, pair: None, persistent: false }
}
