//! The blocks that run together, and the seeded scheduler of their warps.

use rustc_hash::FxHashMap;

use super::barrier::Barrier;
use super::mbarrier::Mbarrier;
use super::warp::{Path, State};
use super::{Context, Grid, Stop, Wait, Warp, Worker};
use crate::FaultKind::{Misaligned, MissingWait, OutOfBounds, OverwrittenInUse, Race, Uninitialised};
use crate::memory::Bytes;
use crate::numbers::scramble;
use crate::races::{Clock, Record, Shadow};
use crate::{Fault, FaultKind};

/// After this many polls a cluster gives way, in case it waits for one that has not started.
pub(super) const POLLS_PER_TURN: u32 = 4096;
/// How long the other warps get to explain a suspect fault.
const SUSPECT_ROUNDS: u32 = 256;

/// Why a cluster stopped running.
#[derive(PartialEq)]
pub(super) enum Pause {
    Finished,
    /// So that another cluster can contend for its locks and flags, even on one host thread.
    Interleaving,
    Spinning,
}

#[derive(Default)]
pub(crate) struct Block {
    pub shared: Bytes,
    pub shadow: Shadow,
    pub barriers: [Barrier; 16],
    /// Indices into [`Cluster::mbarriers`], by shared address.
    pub mbarriers: FxHashMap<u64, usize>,
    pub live_warps: u32,
    pub steps: u64,
    /// What the threads that have exited did and knew.
    pub exited: Clock,
    /// The last store of each thread that has exited.
    pub last_stores: Vec<Record>,
    /// For each other block's warp and each kind of copy, its latest access to this block's shared memory.
    pub visits: Vec<Record>,
    pub wgmmas_issued: [u32; 32],
    /// Registers a thread that `setmaxnreg.dec` has given up, summed over warps.
    pub spare_registers: u32,
    /// For each warpgroup, the counts that its `setmaxnreg`s have asked for.
    pub register_budgets: [Vec<u32>; 8],
}

#[derive(Default)]
pub(crate) struct Cluster {
    pub blocks: Vec<Block>,
    pub barrier: Barrier,
    pub mbarriers: Vec<Mbarrier>,
    /// What the cluster's threads have released through each address.
    pub released: FxHashMap<u64, Clock>,
    pub polls: u32,
}

/// A cluster on a host thread. Its storage is reused for the next.
#[derive(Default)]
pub(super) struct Resident {
    /// Its place in the order in which clusters start.
    pub turn: u64,
    cluster: Cluster,
    warps: Vec<Warp>,
    random: u64,
}

impl Resident {
    pub fn start(&mut self, grid: &Grid<'_>, turn: u64, index: u32) {
        let mut blocks = std::mem::take(&mut self.cluster.blocks);
        blocks.resize_with(grid.blocks_per_cluster as usize, Block::default);
        for block in &mut blocks {
            let Block { mut shared, mut shadow, .. } = std::mem::take(block);
            shared.resize(0);
            shared.resize(grid.shared_bytes as usize);
            shadow.reset(if grid.options.race_checks { grid.shared_bytes as usize } else { 0 });
            *block = Block { shared, shadow, live_warps: u32::MAX >> (32 - grid.warps_per_block), ..Block::default() };
        }
        self.cluster = Cluster { blocks, ..Cluster::default() };
        self.warps.resize_with(grid.warps_per_cluster(), Warp::default);
        for (number, warp) in self.warps.iter_mut().enumerate() {
            warp.start(grid, index, number / grid.warps_per_block, number % grid.warps_per_block);
        }
        (self.turn, self.random) = (turn, scramble(grid.options.seed) ^ u64::from(index));
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random = scramble(self.random);
        (((self.random >> 32) * bound as u64) >> 32) as usize
    }

    /// Runs until every warp has exited, or the cluster should give way.
    pub fn run<'g>(&mut self, grid: &'g Grid<'g>, worker: &mut Worker<'g>) -> Result<Pause, Box<Fault>> {
        let mut order: Vec<usize> = (0..self.warps.len()).collect();
        // Uninitialised data or a wild address is often only the symptom of a race whose write has yet to run. So such a
        // fault waits, with its warp frozen, to see whether the other warps expose one.
        let mut suspect: Option<(Box<Fault>, u32)> = None;
        loop {
            order.retain(|&number| self.warps[number].order.live != 0);
            if order.is_empty() || grid.is_abandoned(self.turn) {
                return suspect.map_or(Ok(Pause::Finished), |(fault, _)| Err(fault));
            }
            let (mut changed, polls) = (false, self.cluster.polls);
            (0..order.len()).for_each(|position| order.swap(position, self.below(position + 1)));
            for position in (0..order.len()).rev() {
                let budget = 64 << self.below(8);
                let (cluster, warp) = (&mut self.cluster, &mut self.warps[order[position]]);
                let mut context = Context { grid, worker, cluster, warp, lanes: 0, pc: 0, polled: false };
                match context.run_warp(budget).map_err(|stop| grid.fault(*stop, context.warp, context.pc)) {
                    Ok(progress) => changed |= progress,
                    Err(fault)
                        if matches!(fault.kind, Uninitialised | OutOfBounds | Misaligned)
                            && grid.options.race_checks =>
                    {
                        suspect.get_or_insert((fault, SUSPECT_ROUNDS));
                        order.swap_remove(position);
                        changed = true;
                    }
                    Err(fault) if matches!(fault.kind, Race | MissingWait | OverwrittenInUse) => {
                        return Err(fault);
                    }
                    Err(fault) => return Err(suspect.map_or(fault, |(first, _)| first)),
                }
            }
            // Copies land as late as they can: when a warp can do nothing but wait for one.
            let has_polled = self.cluster.polls > polls;
            changed |= (!changed || has_polled) && self.land_copy();
            match suspect.take() {
                Some((fault, rounds)) if changed && rounds > 0 => suspect = Some((fault, rounds - 1)),
                Some((fault, _)) => return Err(fault),
                None if !changed => return Err(self.deadlock(grid)),
                None if self.cluster.polls >= POLLS_PER_TURN => {
                    self.cluster.polls = 0;
                    return Ok(Pause::Spinning);
                }
                None if has_polled && grid.program.acquires && self.below(2) == 0 => return Ok(Pause::Interleaving),
                None => {}
            }
        }
    }

    /// The fault for a cluster that spins while none finishes.
    pub fn give_up(&self, grid: &Grid<'_>, polls: u64) -> Option<Box<Fault>> {
        let (warp, path) = self.paths().find(|(_, path)| matches!(path.state, State::Ready | State::Yielded))?;
        let message =
            format!("blocks have polled memory {polls} times and none has finished; if they do, raise `step_limit`");
        Some(grid.fault(Stop { kind: FaultKind::StepLimit, message, other: None }, warp, path.pc))
    }

    fn paths(&self) -> impl Iterator<Item = (&Warp, &Path)> {
        self.warps.iter().flat_map(|warp| warp.paths.iter().map(move |path| (warp, path)))
    }

    fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.paths().filter_map(|(_, path)| if let State::Waiting(wait) = &path.state { Some(wait) } else { None })
    }

    fn land_copy(&mut self) -> bool {
        let awaited = |wait: &Wait| if let Wait::Phase { barrier, .. } = wait { Some(*barrier) } else { None };
        let mut candidates: Vec<usize> = self.waits().filter_map(awaited).collect();
        let first = self.below(candidates.len());
        candidates.rotate_left(first);
        candidates.into_iter().chain(0..self.cluster.mbarriers.len()).any(|index| self.cluster.mbarriers[index].land())
    }

    fn deadlock(&self, grid: &Grid<'_>) -> Box<Fault> {
        let mut message = String::from("no warp can go on");
        let mut culprit = None;
        for (warp, path) in self.paths() {
            let site = grid.site(warp.order.cluster, warp.rank, warp.index, path.pc);
            let what = match &path.state {
                State::Waiting(wait @ Wait::Phase { barrier, .. }) => {
                    format!("{wait}, which {}", self.cluster.mbarriers[*barrier].needs())
                }
                State::Waiting(wait @ Wait::Barrier { number, .. }) => {
                    let block = &self.cluster.blocks[warp.rank];
                    let barrier = number.map_or(&self.cluster.barrier, |number| &block.barriers[number as usize]);
                    format!("{wait}, which {} warps have reached", barrier.arrivals())
                }
                State::Waiting(wait) => wait.to_string(),
                _ => format!("the rest of the warp to join lanes {:#010x}", path.lanes),
            };
            message += &format!("\n  {site} waits for {what}");
            let is_divergent = matches!(path.state, State::Gathering);
            if culprit.is_none_or(|(_, _, was_divergent): (_, _, bool)| is_divergent && !was_divergent) {
                culprit = Some((warp, path.pc, is_divergent));
            }
        }
        let (warp, pc, is_divergent) = culprit.expect("a live warp has a path");
        let kind = if is_divergent { FaultKind::DivergentBarrier } else { FaultKind::Deadlock };
        grid.fault(Stop { kind, message, other: None }, warp, pc)
    }
}
