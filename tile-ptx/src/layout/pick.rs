//! Layouts on the two sides of a [`Pick`].

use tile_ir::Pick;

use super::{LANE_BITS, Layout, MAX_THREAD_BITS, union};

/// The most registers of each thread that a result may fill with what another warp has too.
const MAX_REPLICATED: usize = 32;

impl Layout {
    /// The layout of the result in which each element stays with its holders. Threads that differed in a dropped bit
    /// come to hold the same elements. Warps share out a large result instead, since it passes between them anyway.
    pub fn after(&self, pick: Pick) -> Layout {
        let narrow = |index| pick.narrow(index);
        let mut after = Layout { elements: narrow(self.elements), threads: self.threads.map(narrow), fragment: [0; 4] };
        for warp in (LANE_BITS..MAX_THREAD_BITS).filter(|&warp| self.threads[warp] & pick.dropped != 0) {
            if after.register_count() > MAX_REPLICATED {
                after.threads[warp] = 1 << after.register_bits().ilog2();
            }
        }
        after
    }

    /// The layout of the source in which each thread has what it takes, flips aside.
    pub fn before(&self, pick: Pick) -> Layout {
        let widen = |index| pick.widen(index);
        Layout { elements: widen(self.elements) | pick.dropped, threads: self.threads.map(widen), fragment: [0; 4] }
    }

    /// Whether each register of a result in `target` is a register of this layout, or one shuffle away.
    pub fn shuffles_through(&self, pick: Pick, target: &Layout) -> bool {
        self.shuffles_to(&target.before(pick)) && pick.flipped & union(self.warps()) == 0
    }
}
