//! The choice of a kernel's tile, and of how many blocks share a row. It reads only classes of sizes, so few kernels result.

use smallvec::SmallVec;
use tile_core::Device;
use tile_core::expr::untyped::{AxisSet, Extents, Linear};
use tile_ir::{MAX_RANK, MAX_TILE_ELEMENTS};

/// What a device wants of a kernel whose speed is that of memory. Sizes count elements of 4 bytes.
#[derive(Clone, Copy)]
pub struct Appetite {
    pub is_gpu: bool,
    /// A tile that keeps enough loads in flight, or that hides the interpreter's cost for each op within the cache.
    tile: usize,
    /// A tile that the user has chosen, in elements of any size.
    pinned: Option<usize>,
    /// The largest tile that a block can hold.
    capacity: usize,
    /// The elements in a row that a tensor needs to be read at full speed.
    run: usize,
    /// The blocks that keep the whole device busy.
    blocks: usize,
}

/// Up to this many tiles of capacity, one block sweeps a row several times sooner than several kernels share it.
const SWEPT_CAPACITIES: usize = 16;

const SMALL_TILE: usize = 256;

/// What a kernel asks of its tile.
pub struct Needs<'a> {
    pub extents: &'a [usize],
    pub reduced: AxisSet,
    /// The address of each tensor that it reads or writes.
    pub addresses: &'a [Linear],
    /// The bytes of its narrowest tensor's element, and of its widest value's.
    pub bytes: [usize; 2],
    pub steps: usize,
    pub passes: usize,
    pub parts: usize,
}

impl Appetite {
    pub fn of(device: &Device, pinned: Option<usize>) -> Appetite {
        match device.hardware() {
            None => Appetite { is_gpu: false, tile: 8192, pinned, capacity: 16384, run: 128, blocks: 32 },
            Some(gpu) => {
                let blocks = 4 * gpu.multiprocessors as usize;
                Appetite { is_gpu: true, tile: 1024, pinned, capacity: 16384, run: 32, blocks }
            }
        }
    }

    /// How many blocks should share each row, if several, and whether they must even where one kernel could do all the
    /// work after the reduction too. `across` rows lie side by side in memory.
    pub fn split(self, rows: usize, length: usize, across: usize) -> Option<(usize, bool)> {
        let band = across.min(self.run);
        let (blocks, work) = (rows.div_ceil(band), length * band);
        let parts = (self.blocks / blocks).min(work / (4 * self.tile).min(self.capacity / 2)).min(length);
        (parts >= 2 && work > self.capacity).then_some((parts, work > SWEPT_CAPACITIES * self.capacity))
    }

    /// The rows, columns and depth of a product that is not the library's.
    pub fn product_tile(self, [rows, columns]: [usize; 2]) -> [u32; 3] {
        let (side, depth) = if self.is_gpu { (64, 16) } else { (128, 128) };
        let extent = |extent: usize| if extent <= 16 { 16 } else { side };
        [extent(rows), extent(columns), depth]
    }

    pub fn tile(self, needs: &Needs<'_>) -> SmallVec<[u32; MAX_RANK]> {
        let Needs { extents, reduced, bytes: [narrowest, widest], .. } = *needs;
        let budget = self.pinned.unwrap_or(match self.is_gpu {
            false => self.tile * 4 / widest.max(4),
            // Each thread's copy of the work takes registers and time to compile.
            true if needs.steps > 64 => self.tile / 2,
            true if narrowest == 1 || !reduced.is_empty() && widest <= 4 => self.tile * 2,
            true => self.tile,
        });
        let mut tile = Tile { sides: Extents::from_elem(1, extents.len()), extents };

        // Tensors that lie along different axes take turns, so that each gets whole runs.
        let mut orders = SmallVec::<[Extents; 4]>::new();
        let size = |address: &Linear| address.axes().map(|axis| extents[axis]).product::<usize>();
        let largest = needs.addresses.iter().map(size).max().unwrap_or(1);
        for address in needs.addresses.iter().filter(|address| size(address) == largest) {
            let mut order: Extents = (0..extents.len()).rev().collect();
            order.sort_by_key(|&axis| address.strides[axis].unsigned_abs().wrapping_sub(1));
            if !orders.iter().any(|known| known.first() == order.first()) {
                orders.push(order);
            }
        }
        let grow = |tile: &mut Tile<'_>, budget: usize, allows: &dyn Fn(&Tile<'_>, usize) -> bool| {
            for order in orders.iter().cycle().take(orders.len() * MAX_TILE_ELEMENTS.ilog2() as usize) {
                let axis = order.iter().copied().find(|&axis| tile.elements() < budget && allows(tile, axis));
                axis.into_iter().for_each(|axis| tile.sides[axis] *= 2);
            }
        };
        let is_inner = |axis: usize| orders.iter().any(|order| order[0] == axis);
        grow(&mut tile, budget, &|tile, axis| is_inner(axis) && tile.sides[axis] < self.run.min(extents[axis]));

        // A row that is swept several times is read once if a tile spans it, though that narrows the runs.
        if needs.passes > 1 && self.pinned.is_none() {
            let mut whole = Tile { sides: tile.sides.clone(), extents };
            for (axis, extent) in extents.iter().enumerate() {
                let kept = whole.sides[axis].min(self.run / 4);
                whole.sides[axis] = if reduced.has(axis) { extent.next_power_of_two() } else { kept };
            }
            if whole.elements() <= self.capacity * 4 / widest.max(4) {
                tile = whole;
            }
        }
        let keeps_busy = |tile: &Tile<'_>| tile.blocks(reduced) * needs.parts >= 2 * self.blocks;
        grow(&mut tile, budget, &|tile, axis| {
            tile.fits_twice(axis) && (reduced.is_empty() || reduced.has(axis) || keeps_busy(tile))
        });
        grow(&mut tile, budget, &|tile, axis| tile.sides[axis] < extents[axis]);

        // Few blocks that each sweep long rows keep more loads in flight, as the others are not there to.
        let is_starved = self.is_gpu && needs.passes > 1 && self.pinned.is_none() && tile.blocks(reduced) < self.blocks;
        if is_starved {
            grow(&mut tile, 4 * budget, &|tile, axis| reduced.has(axis) && tile.sides[axis] < extents[axis]);
        }

        // The length of a lone axis then makes no other kernel.
        if let [side] = &mut tile.sides[..]
            && needs.passes <= 1
        {
            // The interpreter works on all of a tile, so it gets a small one too.
            *side = if self.is_gpu || *side > SMALL_TILE { budget } else { budget.min(SMALL_TILE) };
        }
        tile.sides.iter().map(|&side| side as u32).collect()
    }
}

struct Tile<'a> {
    sides: Extents,
    extents: &'a [usize],
}

impl Tile<'_> {
    fn elements(&self) -> usize {
        self.sides.iter().product()
    }

    fn blocks(&self, reduced: AxisSet) -> usize {
        let kept = (0..self.sides.len()).filter(|&axis| !reduced.has(axis));
        kept.map(|axis| self.extents[axis].div_ceil(self.sides[axis])).product()
    }

    /// Whether a side twice as long hangs over its axis by little more than this one.
    fn fits_twice(&self, axis: usize) -> bool {
        let [now, then] = [1, 2].map(|factor| self.extents[axis].next_multiple_of(factor * self.sides[axis]));
        then <= now + self.extents[axis] / 8
    }
}
