//! Plans accesses to global memory: how wide they can be, and which layouts suit them.

use tile_ir::{Access, AccessOperands, AtomicOp, Instruction, MAX_RANK, Op, Type};

use super::Block;
use crate::facts::{Facts, MAX_VECTOR_BYTES, Proof, Property, SECTOR_BYTES};
use crate::layout::Layout;
use crate::step::{Body, BodyExt, Step, Transfer};

/// The cache holds global memory in lines of this size.
const LINE_BYTES: u32 = 128;

/// Beside accumulators, a thread has too few registers for the addresses and masks of this many single elements.
const CROWDED_SHARE: usize = 32;

/// A load, a store or an atomic, with what is known of its place in memory.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub access: &'a Access,
    pub operands: AccessOperands<'a>,
    pub tile: Type,
    /// The tile axis that lies closest in memory, and the most elements along it that one instruction can move.
    pub run: Option<(usize, u32)>,
}

impl<'a> Site<'a> {
    pub fn of(body: &'a Body, inst: &'a Instruction<Step>, facts: &mut Facts<'_, '_>) -> Option<Site<'a>> {
        let Step::Tile(op) = &inst.op else { return None };
        let (access, operands) = op.access_in(&inst.operands)?;
        let tile = body.type_of(*inst.results.first().unwrap_or(&operands.data));
        let form = facts.prover.oracle.form(access.tensor);
        let axis = access.axes.iter().position(|&axis| Some(axis) == form.unit_axis);
        let run = axis.filter(|&axis| tile.shape.extent(axis) > 1).map(|axis| {
            // The only atomic on a vector adds two 16-bit floats.
            let widest = match op {
                Op::Atomic(AtomicOp::Add, _) if tile.element.is_float() => 4,
                Op::Atomic(..) => 1,
                _ => MAX_VECTOR_BYTES,
            };
            let bytes = widest.min(form.alignment.into());
            let mut vector = (bytes / tile.element.bytes() as u32).clamp(1, tile.shape.extent(axis));
            let edges = [operands.corner[usize::from(access.axes[axis])], operands.starts[axis]];
            while !edges.iter().all(|&edge| facts.is_multiple(body, edge, vector, Proof::ForThisLaunch)) {
                vector /= 2;
            }
            (axis, vector)
        });
        // The elements of a stepped or reversed view move one by one, but neighbours still share sectors.
        let run = run.or_else(|| {
            let mut long = (access.picking_rank()..tile.shape.rank()).rev().filter(|&axis| tile.shape.extent(axis) > 1);
            long.find(|&axis| facts.prover.oracle.has(access.tensor, Property::Closest(access.axes[axis]))).zip(Some(1))
        });
        Some(Site { access, operands, tile, run })
    }

    /// The layout with the widest vectors, even if it leaves threads idle.
    pub fn widest_layout(&self, block: Block<'_>) -> Layout {
        self.layout_with(block, u32::MAX)
    }

    /// The layout that suits this access best, for a tile that every thread is to work on.
    pub fn best_layout(&self, block: Block<'_>) -> Layout {
        self.layout_with(block, (self.tile.shape.elements() as u32 >> block.thread_bits).max(1))
    }

    /// Layouts that use sectors as fully as the best one, the better first: with each thread's rows together, and with
    /// shorter vectors, down to a word.
    pub fn other_layouts(self, block: Block<'_>) -> impl Iterator<Item = Layout> {
        let (shape, bytes) = (self.tile.shape, self.tile.element.bytes() as u32);
        self.run.into_iter().flat_map(move |(axis, _)| {
            let best = self.best_layout(block);
            let together = (shape.extent(axis) * bytes >= LINE_BYTES).then(|| best.with_rows_together(shape, axis));
            let longest = best.run_in_thread(shape, axis);
            let shorter = (1..=longest.ilog2()).map(move |halvings| longest >> halvings);
            let shorter = shorter.take_while(move |vector| vector * bytes >= 4);
            together.into_iter().chain(shorter.map(move |vector| best.with_vector(shape, axis, vector)))
        })
    }

    /// The bytes of the sectors that a warp fetches in `layout`, and does not use.
    pub fn wasted_bytes(&self, layout: &Layout) -> u32 {
        let used = layout.elements_in_warp() * self.tile.element.bytes() as u32;
        used * (SECTOR_BYTES / self.run_bytes(layout).unwrap_or(SECTOR_BYTES) - 1)
    }

    /// How much of a sector one instruction moves, if the tile has a contiguous axis.
    fn run_bytes(&self, layout: &Layout) -> Option<u32> {
        let (axis, widest) = self.run?;
        let vector = widest.min(layout.run_in_thread(self.tile.shape, axis));
        Some((layout.run_in_warp(self.tile.shape, axis, vector) * self.tile.element.bytes() as u32).min(SECTOR_BYTES))
    }

    fn layout_with(&self, block: Block<'_>, most: u32) -> Layout {
        let Some(last) = self.tile.shape.rank().checked_sub(1) else { return Layout::default() };
        let (axis, mut vector) = self.run.unwrap_or((last, 1));
        if block.multiplies && self.run.is_some() && self.tile.shape.elements() >> block.thread_bits >= CROWDED_SHARE {
            // Misaligned elements still move one by one, but those of one word share an address.
            vector = vector.max(4 / self.tile.element.bytes() as u32).min(self.tile.shape.extent(axis));
        }
        Layout::coalesced(self.tile.shape, axis, vector.min(most), block.thread_bits)
    }

    /// Whether the access uses sectors as fully in `layout` as in its best one.
    pub fn is_coalesced_in(&self, block: Block<'_>, layout: &Layout) -> bool {
        self.run_bytes(layout) >= self.run_bytes(&self.best_layout(block))
    }

    pub fn transfer(&self, body: &Body, facts: &mut Facts<'_, '_>, layout: Layout) -> Box<Transfer> {
        let (shape, operands) = (self.tile.shape, self.operands);
        let vector = self.run.map(|(axis, widest)| (axis, widest.min(layout.run_in_thread(shape, axis))));
        let splits_vectors = vector
            .is_some_and(|(axis, length)| !facts.is_multiple(body, operands.ends[axis], length, Proof::ForThisLaunch));
        let tile_aligned = self.access.axes.iter().zip(shape.extents()).all(|(&axis, extent)| {
            axis != Access::PICKING
                && facts.is_multiple(body, operands.corner[usize::from(axis)], extent, Proof::ForAnyLaunch)
        });
        // Where a box starts before the tensor, so may a thread's first element.
        let mut margins = [0; MAX_RANK];
        for ((&axis, extent), &start) in self.access.axes.iter().zip(shape.extents()).zip(operands.starts) {
            if axis != Access::PICKING && body.integer(start) != Some(0) {
                margins[usize::from(axis)] = extent - 1;
            }
        }
        let (access, tile, oracle) = (self.access.clone(), self.tile, &mut facts.prover.oracle);
        let is_narrow = oracle.form(access.tensor).narrow
            && (margins == [0; MAX_RANK] || oracle.has(access.tensor, Property::NarrowWith(margins)));
        Box::new(Transfer { access, tile, layout, vector, splits_vectors, tile_aligned, is_narrow })
    }
}
