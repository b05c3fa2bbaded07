//! What the scheduled IR adds for sm_90a, where one warp loads through TMA and warpgroups multiply.

use cranelift_entity::{PrimaryMap, entity_impl};
use tile_ir::{Access, Axes, Element, Kernel, Type};

use crate::step::BufferId;
use crate::{MAX_MAP_RANK, TensorMapPlan};

/// The bits of a thread's number that are the same throughout a warpgroup start here.
pub const WARPGROUP_BIT: usize = 7;
pub const WARPGROUP_THREADS: u32 = 1 << WARPGROUP_BIT;

/// Names a [`Ring`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RingId(u32);
entity_impl!(RingId, "ring");

/// Slots that the producer fills and the consumers use, in order. Each has two mbarriers: *full* and *empty*. Either
/// role keeps its own place in the ring, from loop to loop and from tile to tile.
#[derive(Clone, Debug)]
pub struct Ring {
    pub slots: u32,
    /// What lands in one slot, over all the ring's buffers.
    pub bytes: u32,
    /// Whether the other block of the cluster fills part of each slot, and so must hear when it is empty.
    pub multicast: bool,
    /// An earlier ring of the same loop, whose place this one shares, as the two always move together.
    pub leader: Option<RingId>,
    /// Whether threads read its slots, and not `wgmma` alone.
    pub is_fetched: bool,
    /// Where the mbarriers start: the full ones, then the empty ones. The allocator sets it.
    pub barriers: u32,
}

impl Ring {
    pub const BARRIER_BYTES: u32 = 8;
}

pub type Rings = PrimaryMap<RingId, Ring>;

/// A tile with just two axes longer than 1, as TMA moves it: in boxes, whose rows are swizzled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Plane {
    pub tile: Type,
    pub outer: usize,
    /// The axis that is contiguous in global and shared memory.
    pub inner: usize,
    /// The extents along `outer` and `inner` of what shared memory holds at once.
    pub rows: u32,
    pub columns: u32,
    /// Whether the rows may end before the tensor's do. The map then [slides](TensorMapPlan::axes).
    pub ends_early: bool,
    /// An axis of the tensor that has one position, and that the map leaves out.
    pub omitted_axis: Option<u8>,
}

impl Plane {
    /// The widest swizzle.
    pub const MAX_ROW_BYTES: u32 = 128;
    /// A swizzle repeats after so many rows.
    pub const SWIZZLE_ROWS: u32 = 8;

    /// The bytes in a row of a box, which is the width of its swizzle. A wider plane is a series of panels.
    pub fn row_bytes(&self) -> u32 {
        (self.columns * self.tile.element.bytes() as u32).min(Plane::MAX_ROW_BYTES)
    }

    pub fn panel_columns(&self) -> u32 {
        self.row_bytes() / self.tile.element.bytes() as u32
    }

    /// Where an element would lie if there were no swizzle.
    pub fn plain_offset(&self, row: u32, column: u32) -> u32 {
        let (panel, column) = (column / self.panel_columns(), column % self.panel_columns());
        (panel * self.rows + row) * self.row_bytes() + column * self.tile.element.bytes() as u32
    }
}

/// An access to global memory by TMA.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BulkTransfer {
    pub access: Access,
    pub plane: Plane,
    /// Whether each block of the cluster loads half the rows, for both.
    pub multicast: bool,
}

impl BulkTransfer {
    /// The longest side of a box.
    pub const MAX_BOX_ROWS: u32 = 256;

    /// The rows that one block moves.
    pub fn own_rows(&self) -> u32 {
        self.plane.rows >> u32::from(self.multicast)
    }

    pub fn box_rows(&self) -> u32 {
        self.own_rows().min(BulkTransfer::MAX_BOX_ROWS)
    }

    /// The tensor map that it goes through.
    pub fn map(&self, kernel: &Kernel) -> TensorMapPlan {
        let (tensor, plane) = (self.access.tensor, &self.plane);
        let (inner, outer) = (self.access.axes[plane.inner], self.access.axes[plane.outer]);
        let rank = kernel.tensors[tensor].extents.len() as u8;
        let others = (0..rank).rev().filter(|&axis| axis != inner && Some(axis) != plane.omitted_axis);
        let mut axes: Axes = [inner].into_iter().chain(others).collect();
        let box_extents: [u32; MAX_MAP_RANK] = std::array::from_fn(|position| match axes.get(position) {
            Some(&axis) if axis == inner => plane.panel_columns(),
            Some(&axis) if axis == outer => self.box_rows(),
            _ => 1,
        });
        axes.extend([outer; 2].into_iter().filter(|_| plane.ends_early));
        let (element_bytes, swizzle_bytes) = (plane.tile.element.bytes() as u32, plane.row_bytes());
        TensorMapPlan { tensor, element_bytes, axes, box_extents, swizzle_bytes }
    }
}

/// An operand that `wgmma` reads from shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SharedFactor {
    pub buffer: BufferId,
    pub plane: Plane,
    /// Whether k is the plane's inner axis.
    pub is_k_major: bool,
    /// Whether the consumers write it themselves. If not, it is in a ring.
    pub is_staged: bool,
}

/// A matrix product by warpgroups.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub element: Element,
    /// `None` if it is in registers.
    pub a: Option<SharedFactor>,
    pub b: SharedFactor,
    /// The extent of k.
    pub depth: u32,
    /// Whether short sums are made apart and then added in `f32`, as the tensor cores keep few bits of a sum of 8-bit
    /// floats. Such a product is over when its step is.
    pub is_promoted: bool,
}

impl Product {
    /// The bytes of k in one instruction.
    pub const DEPTH_BYTES: u32 = 32;
    /// The most steps of k in one of a promoted product's short sums.
    pub const PROMOTED_DEPTH: u32 = 128;
}

/// How a block's registers are dealt between the roles.
#[derive(Clone, Copy, Debug)]
pub struct RegisterBudget {
    pub blocks_per_multiprocessor: u32,
    /// For each producer thread and each consumer thread, unless all can have the most that there is.
    pub shares: Option<(u32, u32)>,
}

impl RegisterBudget {
    const FILE: u32 = 65_536;

    /// If the consumers' sums `are_widest`, the producer keeps the least that a thread can have.
    pub fn new(consumer_threads: u32, blocks_per_multiprocessor: u32, are_widest: bool) -> RegisterBudget {
        let producer = if are_widest { 24 } else { 40 };
        let threads = consumer_threads + WARPGROUP_THREADS;
        let start = RegisterBudget::at_start(threads, blocks_per_multiprocessor);
        let left = start * threads - producer * WARPGROUP_THREADS;
        let shares = (start < 256).then_some((producer, left / consumer_threads / 8 * 8));
        RegisterBudget { blocks_per_multiprocessor, shares }
    }

    /// The registers that each thread is launched with. Counts go in eights.
    pub fn at_start(threads: u32, blocks_per_multiprocessor: u32) -> u32 {
        RegisterBudget::FILE / (threads * blocks_per_multiprocessor) / 8 * 8
    }
}
