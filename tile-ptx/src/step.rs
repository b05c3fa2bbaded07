//! The scheduled IR: tile ops, plus the steps that say how data moves.
//!
//! It starts as a copy of the tile IR. Passes add rings, layouts, buffers and barriers, until nothing is left for the
//! emitter to decide.

use std::fmt;
use std::ops::Range;

use cranelift_entity::{PrimaryMap, entity_impl};
use smallvec::SmallVec;
use tile_ir::{Access, AtomicOp, Element, Graph, Instruction, Op, Pick, Reduction, Region, Type, Value};

use crate::hopper::{BulkTransfer, Product, RingId};
use crate::layout::{Layout, SharedLayout, bits, unit};

pub type Body = Graph<Step>;

/// Names a [`Buffer`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(u32);
entity_impl!(BufferId, "buffer");

/// Shared memory for some number of tiles of one type.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub tile: Type,
    pub slots: u32,
    /// Where each element lies within a slot. The layout pass sets it, from the first reader.
    pub layout: Option<SharedLayout>,
    /// Where the first slot starts. The allocator sets it.
    pub offset: Option<u32>,
    /// Whether TMA or `wgmma` may use it at any time, so that it shares its bytes with no other.
    pub is_pinned: bool,
}

impl Buffer {
    pub fn new(tile: Type, slots: u32) -> Buffer {
        Buffer { tile, slots, layout: None, offset: None, is_pinned: false }
    }

    /// Slots are whole 16-byte units, so that each is aligned for any access.
    pub fn slot_bytes(&self) -> u32 {
        ((self.tile.shape.elements() * self.tile.element.bytes()) as u32).max(16)
    }

    pub fn bytes(&self) -> u32 {
        self.slots * self.slot_bytes()
    }

    /// The bytes that it has been given.
    pub fn range(&self) -> Range<u32> {
        let offset = self.offset.expect("buffers are allocated before they are addressed");
        offset..offset + self.bytes()
    }
}

pub type Buffers = PrimaryMap<BufferId, Buffer>;

/// How the threads of a block share an access to global memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    pub access: Access,
    pub tile: Type,
    pub layout: Layout,
    /// The tile axis along which neighbouring elements move in one instruction, and how many do.
    pub vector: Option<(usize, u32)>,
    /// Whether the data may end in the middle of a vector.
    pub splits_vectors: bool,
    /// Whether the box starts at a multiple of the tile, so that each thread's elements are the same in every box.
    pub tile_aligned: bool,
    /// Whether the offset of each thread's first element fits 32 bits, if any of its elements is inside the tensor.
    pub is_narrow: bool,
}

impl Transfer {
    /// The layout of an operand that has the tile's first `rank` axes.
    pub fn operand_layout(&self, rank: usize) -> Layout {
        self.layout.pick(self.tile.shape, &(0..rank as u8).collect::<tile_ir::Axes>())
    }

    /// The index bits that number the elements of one vector.
    pub fn vector_bits(&self) -> SmallVec<[u32; 4]> {
        let Some((axis, length)) = self.vector else { return SmallVec::new() };
        bits((length - 1) * unit(self.tile.shape, axis)).collect()
    }
}

/// What an instruction of the scheduled IR does. Operands are listed in brackets.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Tile(Op),
    /// Replaces [`Op::Load`] once layouts are chosen.
    Load(Box<Transfer>),
    /// Replaces [`Op::Store`] once layouts are chosen.
    Store(Box<Transfer>),
    /// Replaces [`Op::Atomic`] once layouts are chosen. Like a load with an order, it gives each element to its first
    /// holder alone. If nothing uses the result, it has none.
    Atomic(AtomicOp, Box<Transfer>),
    /// [`Op::InlinePtx`] with just its inputs.
    InlinePtx(&'static str),
    /// Starts a load into a buffer, with zeros outside the box. The operands are a load's, but with the slot in
    /// place of the fill; the last operand, after those, is a scalar `bool` without which nothing happens.
    Prefetch(Box<Transfer>, BufferId),
    /// Closes a group of prefetches.
    Commit,
    /// Waits until this thread has at most so many groups in flight. Their data lands in the buffers.
    Wait(u32, SmallVec<[BufferId; 2]>),
    /// `[tile]`: writes it to a buffer of one slot.
    Stage(BufferId),
    /// `[slot]`: the tile that a buffer holds, in the result's layout.
    Fetch(BufferId),
    /// `[tile]`: writes the part with this number of a tile that passes through a smaller buffer.
    StagePart(BufferId, u32),
    /// `[tile]`, with what it picks from that part of the source replaced by what the buffer holds.
    FetchPart(BufferId, u32, Pick),
    /// What is picked from `[tile]`, in a layout in which every thread already holds its elements or finds them in its own warp.
    Shuffle(Pick),
    /// `[tile]`, combined along an axis as far as each warp can by itself. If warps share the axis, the result keeps
    /// it, with one position for each.
    ReduceInWarp(Reduction, u8),
    /// [`Op::Mma`] on tensor cores.
    TensorMma,
    /// [`Op::Mma`] by multiply-adds. Each thread holds whole rows of `a` and whole columns of `b`.
    ScalarMma,
    /// Orders all that the block's threads did before it ahead of all that they do after.
    Barrier,

    /// In the producer: waits for the ring's next slot to be empty, says how much will land there, and gives it.
    Acquire(RingId),
    /// Starts a load by TMA. The operands are a load's, but with the slot in place of the fill.
    BulkLoad(Box<BulkTransfer>, BufferId, RingId),
    /// In a consumer: waits for the ring's next slot to be full, and gives it.
    Await(RingId),
    /// `[slot]`: gives it back to the producer, unless it is negative.
    Release(RingId),
    /// `[a, b, acc]`, with a slot for each factor that is in shared memory: starts a product. A fourth operand names a
    /// spent tile whose registers are to hold the sum.
    WarpgroupMma(Box<Product>),
    /// Waits until at most so many products are in flight.
    Retire(u32),
    TakeTurn,
    PassTurn,
    /// Starts a store by TMA, through a buffer.
    BulkStore(Box<BulkTransfer>, BufferId),
}

impl Step {
    /// Whether it must run even if nothing uses its results. Loops and branches go by what they hold.
    pub fn has_effect(&self) -> bool {
        matches!(
            self,
            Step::Tile(Op::Store(_) | Op::Check(_))
                | Step::Store(_)
                | Step::Prefetch(..)
                | Step::Commit
                | Step::Wait(..)
                | Step::Stage(_)
                | Step::StagePart(..)
                | Step::Barrier
        ) || (self.needs_hopper() && !self.is_mma())
            || matches!(self, Step::Tile(op) if op.orders_memory())
            || self.transfer().is_some_and(|transfer| transfer.access.order.is_some())
    }

    /// The access that threads themselves make to global memory.
    pub fn transfer(&self) -> Option<&Transfer> {
        match self {
            Step::Load(it) | Step::Store(it) | Step::Atomic(_, it) | Step::Prefetch(it, _) => Some(it),
            _ => None,
        }
    }

    pub fn needs_hopper(&self) -> bool {
        use Step::{Acquire, Await, BulkLoad, BulkStore, PassTurn, Release, Retire, TakeTurn, WarpgroupMma};
        matches!(
            self,
            Acquire(_)
                | BulkLoad(..)
                | Await(_)
                | Release(_)
                | WarpgroupMma(_)
                | Retire(_)
                | TakeTurn
                | PassTurn
                | BulkStore(..)
        )
    }

    pub fn is_mma(&self) -> bool {
        matches!(self, Step::Tile(Op::Mma | Op::FastMma) | Step::TensorMma | Step::ScalarMma | Step::WarpgroupMma(_))
    }

    /// Whether it leaves a `wgmma` in flight.
    pub fn starts_product(&self) -> bool {
        matches!(self, Step::WarpgroupMma(product) if !product.is_promoted)
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Step::Tile(Op::For | Op::Loop))
    }

    /// The buffers that it reads or writes.
    pub fn buffers(&self) -> &[BufferId] {
        match self {
            Step::Prefetch(_, buffer) | Step::Stage(buffer) | Step::Fetch(buffer) => std::slice::from_ref(buffer),
            Step::StagePart(buffer, _) | Step::FetchPart(buffer, ..) => std::slice::from_ref(buffer),
            Step::Wait(_, buffers) => buffers,
            _ => &[],
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Tile(op) => write!(f, "{op}"),
            step => write!(f, "{step:?}"),
        }
    }
}

/// Questions about a body and its values.
pub trait BodyExt {
    /// The tile op that defines `value`, and its operands.
    fn source(&self, value: Value) -> Option<(&Op, &[Value])>;

    /// The bits that every element of `value` has.
    fn constant_bits(&self, value: Value) -> Option<u64>;

    /// The `i32` that every element of `value` is.
    fn integer(&self, value: Value) -> Option<i32>;

    /// Whether `region` holds an instruction that is `wanted`, at any depth.
    fn holds(&self, region: Region, wanted: impl Fn(&Instruction<Step>) -> bool) -> bool;
}

impl BodyExt for Body {
    fn source(&self, value: Value) -> Option<(&Op, &[Value])> {
        let inst = self.producer(value)?;
        let Step::Tile(op) = &inst.op else { return None };
        Some((op, &inst.operands))
    }

    fn constant_bits(&self, value: Value) -> Option<u64> {
        let (&Op::Constant(bits), _) = self.source(value)? else { return None };
        Some(bits)
    }

    fn integer(&self, value: Value) -> Option<i32> {
        self.constant_bits(value).filter(|_| self.type_of(value).element == Element::I32).map(|bits| bits as i32)
    }

    fn holds(&self, region: Region, wanted: impl Fn(&Instruction<Step>) -> bool) -> bool {
        let mut found = false;
        self.walk(region, &mut |_, inst| found = found || wanted(inst));
        found
    }
}
