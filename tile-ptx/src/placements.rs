//! Where each of a kernel's tiles lies in registers, for people who want to see it.

use rustc_hash::FxHashSet;
use tile_ir::{Location, Op, Type};

use crate::layout::{Layout, bits};
use crate::plan::Schedule;
use crate::step::Step;

/// One tile in one layout. The three lists say which bit of the tile's row-major index is set by each bit of the number
/// of a register, of a lane and of a warp.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The line that makes the tile.
    pub location: Location,
    /// The first op on that line to give a tile of this type and layout.
    pub op: &'static str,
    /// Its element and shape.
    pub tile: Type,
    layout: Layout,
    thread_bits: u32,
}

impl Placement {
    /// For each bit of a register's number.
    pub fn registers(&self) -> Vec<u32> {
        bits(self.layout.register_bits()).collect()
    }

    /// For each bit of a lane's number.
    pub fn lanes(&self) -> Vec<u32> {
        self.layout.lanes().to_vec()
    }

    /// For each bit of the number of a warp that computes.
    pub fn warps(&self) -> Vec<u32> {
        self.layout.threads[self.layout.lanes().len()..self.thread_bits as usize].to_vec()
    }
}

/// Every tile of more than one element, in the order of the code, and once for each line, type and layout.
pub(crate) fn placements(Schedule { body, layouts, thread_bits, .. }: &Schedule) -> Vec<Placement> {
    let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
    body.walk(body.root(), &mut |_, inst| {
        // What a loop or a branch yields was made by some other instruction, and a constant fits any layout.
        let is_shown = inst.regions.is_empty() && !matches!(inst.op, Step::Tile(Op::Constant(_)));
        for &result in inst.results.iter().filter(|_| is_shown) {
            let (location, tile, layout) = (inst.location, body.type_of(result), layouts[result]);
            if tile.shape.elements() > 1 && seen.insert((location.file, location.line, tile, layout.threads)) {
                found.push(Placement { location, op: name(&inst.op), tile, layout, thread_bits: *thread_bits });
            }
        }
    });
    found
}

fn name(step: &Step) -> &'static str {
    match step {
        Step::Tile(op) => op.name(),
        Step::Load(_) => "load",
        Step::Atomic(..) => "atomic",
        Step::InlinePtx(_) => "inline_ptx",
        Step::Fetch(_) | Step::FetchPart(..) => "shared",
        Step::Shuffle(_) => "shuffle",
        Step::ReduceInWarp(..) => "reduce",
        step if step.is_mma() => "mma",
        _ => "step",
    }
}
