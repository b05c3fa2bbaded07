//! Keeps warps off the index bits that a kernel's ops cross, since only shared memory passes elements between warps.

use std::cmp::Reverse;

use tile_ir::{MAX_TILE_ELEMENTS, Pick, Shape};

use super::{LANE_BITS, Layout, MAX_THREAD_BITS, axis_bits, bits, union, unit};

/// A barrier costs about as much as passing so many elements between warps.
const BARRIER_ELEMENTS: usize = 128;

/// What it would cost for warps to differ in each index bit of the tiles of one shape.
#[derive(Default)]
pub struct Crossings {
    /// In elements that pass between warps.
    costs: [usize; MAX_TILE_ELEMENTS.ilog2() as usize],
    has_picks: bool,
}

impl Crossings {
    pub fn add_pick(&mut self, shape: Shape, pick: Pick) {
        self.has_picks = true;
        self.add(pick.dropped | pick.flipped, BARRIER_ELEMENTS + shape.elements());
    }

    pub fn add_reduction(&mut self, shape: Shape, axis: usize) {
        self.add(axis_bits(shape, axis), BARRIER_ELEMENTS + (shape.elements() >> shape.axis_bits(axis)));
    }

    /// Warps that shared a vector of a global access would each waste most of its sector.
    pub fn add_vector(&mut self, shape: Shape, axis: usize, length: u32) {
        self.add((length - 1) * unit(shape, axis), usize::MAX);
    }

    fn add(&mut self, mask: u32, cost: usize) {
        for place in bits(mask).map(|bit| bit.ilog2() as usize) {
            self.costs[place] = self.costs[place].saturating_add(cost);
        }
    }

    /// `layout`, with its warps on the cheapest bits. Lanes stay, so an access is as coalesced as it was.
    pub fn avoided_in(&self, mut layout: Layout) -> Layout {
        let mut free: Vec<u32> = bits(layout.register_bits() | union(layout.warps())).collect();
        // Of equals, trees of pairs reach the highest bits last. Otherwise a warp that stays has the simplest address.
        let place = |bit: u32| layout.warps().iter().position(|&warp| warp == bit).filter(|_| !self.has_picks);
        free.sort_by_key(|&bit| {
            (self.costs[bit.ilog2() as usize], place(bit).unwrap_or(MAX_THREAD_BITS), Reverse(bit))
        });
        layout.threads[LANE_BITS..].iter_mut().filter(|warp| **warp != 0).zip(free).for_each(|(warp, bit)| *warp = bit);
        layout
    }
}
