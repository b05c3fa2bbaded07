//! Runs a [`Program`](crate::program::Program): a grid of clusters, of blocks, of warps, of lanes.

mod access;
mod address;
mod barrier;
mod cluster;
mod conflict;
mod grid;
mod interpreter;
mod launch_rules;
mod mbarrier;
mod registers;
mod taint;
mod tensor_pipe;
mod traffic;
mod warp;

use std::ops::Range;

use smallvec::SmallVec;

pub(crate) use access::Move;
pub(crate) use address::Place;
pub(crate) use barrier::Reduction;
pub(crate) use grid::{Footprint, Grid, Worker};
pub(crate) use registers::{Registers, Row, each_lane, vectorised};
pub(crate) use taint::Taint;
pub(crate) use warp::{Frame, Wait, Warp};

use crate::FaultKind;
use crate::program::{Condition, Value};
use crate::races::Record;
use cluster::{Block, Cluster};

/// A fault, before it has been given its place.
pub(crate) struct Stop {
    pub kind: FaultKind,
    pub message: String,
    /// The earlier of two conflicting operations.
    pub other: Option<Record>,
}

pub(crate) type Outcome<T> = Result<T, Box<Stop>>;

#[cold]
pub(crate) fn stop<T>(kind: FaultKind, message: impl Into<String>) -> Outcome<T> {
    Err(Box::new(Stop { kind, message: message.into(), other: None }))
}

/// Where the lanes that ran an instruction go next.
#[derive(Clone)]
pub(crate) enum Flow {
    Next,
    /// Each set of lanes goes to an instruction, and into (1) or out of (-1) a function.
    Jump {
        targets: SmallVec<[(u32, u32); 2]>,
        depth: i32,
    },
    Exit,
    Wait(Wait),
}

/// All that an instruction can reach.
pub(crate) struct Context<'c, 'g> {
    pub grid: &'g Grid<'g>,
    pub worker: &'c mut Worker<'g>,
    pub cluster: &'c mut Cluster,
    pub warp: &'c mut Warp,
    /// The lanes that run the instruction. Never empty.
    pub lanes: u32,
    pub pc: u32,
    /// The warp looked at something that another may be about to change, so it should soon give way.
    pub polled: bool,
}

impl Context<'_, '_> {
    pub fn block(&mut self) -> &mut Block {
        &mut self.cluster.blocks[self.warp.rank]
    }

    pub fn first_lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize
    }

    /// Stops if an operand that steers the kernel is uninitialised in any of `lanes`.
    #[inline(always)]
    pub fn require_defined(&self, value: Value, lanes: u32, what: &str) -> Outcome<()> {
        match self.warp.registers.undefined_lanes(value, lanes) {
            0 => Ok(()),
            bad => stop(FaultKind::Uninitialised, format!("{what} of lane {} is uninitialised", bad.trailing_zeros())),
        }
    }

    /// An operand that steers the kernel, in one lane.
    pub fn control(&self, value: Value, lane: usize, what: &str) -> Outcome<u64> {
        self.require_defined(value, 1 << lane, what)?;
        Ok(self.warp.registers.get(value, lane))
    }

    /// An operand that steers the kernel, and that all lanes must agree on.
    pub fn uniform(&self, value: Value, what: &str) -> Outcome<u64> {
        self.require_defined(value, self.lanes, what)?;
        let registers = &self.warp.registers;
        let first = registers.get(value, self.first_lane());
        match each_lane(self.lanes).find(|&lane| registers.get(value, lane) != first) {
            None => Ok(first),
            Some(lane) => stop(FaultKind::IllegalOperation, format!("lane {lane} disagrees with its warp on {what}")),
        }
    }

    /// The running lanes in which a condition holds.
    pub fn holds(&self, condition: Condition, what: &str) -> Outcome<u32> {
        self.require_defined(condition.value, self.lanes, what)?;
        Ok(self.warp.registers.true_lanes(condition) & self.lanes)
    }

    /// For instructions whose operands are spread over all 32 lanes.
    #[inline(always)]
    pub fn require_full_warp(&self) -> Outcome<()> {
        if self.lanes == !0 {
            return Ok(());
        }
        stop(FaultKind::DivergentBarrier, format!("this needs all 32 lanes, but only {:#010x} are left", self.lanes))
    }

    /// The warps, by their number in the block, of this warp's warpgroup.
    pub fn warpgroup(&self) -> Outcome<Range<usize>> {
        let first = self.warp.index / 4 * 4;
        if (first as u32 + 4) * 32 > self.grid.threads_per_block {
            return stop(FaultKind::IllegalOperation, "this instruction needs a full warpgroup of 128 threads");
        }
        Ok(first..first + 4)
    }
}
