//! What scheduling decides, which is all that the emitter needs.

use cranelift_entity::SecondaryMap;
use tile_ir::{TensorId, Value};

use crate::TensorMapPlan;
use crate::hopper::{RegisterBudget, Rings, WARPGROUP_THREADS};
use crate::layout::Layout;
use crate::step::{Body, Buffers};

/// A body with its layouts and buffers.
pub struct Schedule {
    pub body: Body,
    /// Scalars have none: every thread holds them.
    pub layouts: SecondaryMap<Value, Layout>,
    pub buffers: Buffers,
    /// The base-2 logarithm of the number of threads that run it.
    pub thread_bits: u32,
}

/// Two blocks that load what they have in common together.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    /// The axis of the grid along which they are neighbours.
    pub axis: u8,
    /// Whether the last block along it lacks a partner.
    pub is_odd: bool,
}

/// The order in which the blocks of the logical grid run.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    /// The last two axes are walked in bands of so many rows, column by column.
    pub band: u32,
    /// An axis that is walked from its end.
    pub reversed: Option<u8>,
    /// Whether some blocks take longer than others, and so are best dealt out by the hardware.
    pub is_uneven: bool,
    pub pair: Option<Pair>,
    /// Whether a hardware block goes on from one tile to another.
    pub persistent: bool,
}

/// The warp that loads through TMA.
pub struct Producer {
    pub schedule: Schedule,
    pub rings: Rings,
    pub registers: RegisterBudget,
}

/// Puts a tensor in one physical form. Casts run once, before a block's first tile, and an access can reach a tensor
/// only through the result of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cast {
    /// An address. The strides follow from the extents.
    Pointer(TensorId),
    /// An address, and each stride that the signature leaves open.
    Descriptor(TensorId),
    Map(TensorMapPlan),
}

/// A whole kernel, scheduled.
pub struct Plan {
    /// What the threads that compute do.
    pub schedule: Schedule,
    pub producer: Option<Producer>,
    pub order: Order,
    pub casts: Vec<Cast>,
    pub shared_bytes: u32,
    pub stages: u32,
    /// How many blocks must fit a multiprocessor's registers, unless that is left to `ptxas`.
    pub blocks_per_multiprocessor: Option<u32>,
    pub is_dependent: bool,
    /// Why a kernel for sm_90a has no producer.
    pub obstacle: Option<String>,
}

impl Plan {
    /// The tensor maps, in the order of the kernel's parameters.
    pub fn maps(&self) -> impl Iterator<Item = &TensorMapPlan> {
        self.casts.iter().filter_map(|cast| if let Cast::Map(map) = cast { Some(map) } else { None })
    }

    pub fn threads(&self) -> u32 {
        (1 << self.schedule.thread_bits) + self.producer.as_ref().map_or(0, |_| WARPGROUP_THREADS)
    }
}
