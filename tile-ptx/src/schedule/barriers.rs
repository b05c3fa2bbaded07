//! Places every barrier, from one analysis of hazards in shared and global memory.
//!
//! It follows the accesses made since the last barrier. A new one needs a barrier first if it may meet one of those
//! from another thread, and either of the two writes.

use cranelift_entity::{EntitySet, SecondaryMap};
use tile_ir::{BinaryOp, ExitKind, Inst, Kernel, MemoryOrder, Op, Region};

use crate::plan::Schedule;
use crate::rewrite::{Copier, Rewrite};
use crate::step::{BufferId, Step, Transfer};

/// If the kernel is `persistent`, one tile's use of shared memory is followed by the next one's.
pub fn place_barriers(kernel: &Kernel, schedule: &mut Schedule, persistent: bool) {
    let (before, carried, loops, returns) = Default::default();
    let mut hazards = Hazards { kernel, schedule, before, carried, loops, returns };
    let mut at_start = Vec::new();
    loop {
        let at_end = hazards.region(schedule.body.root(), at_start.clone());
        let ends = at_end.into_iter().chain(hazards.returns.drain(..));
        if !merge(&mut at_start, ends.filter(|touch| persistent && matches!(touch.place, Place::Shared(_)))) {
            break;
        }
    }
    let mut pass = Insert { copier: Copier::new(&schedule.body), before: hazards.before };
    let body = pass.run();
    (schedule.layouts, schedule.body) = (pass.copier.carry_over(&schedule.layouts), body);
}

#[derive(Clone, Copy, PartialEq)]
enum Place<'a> {
    Shared(BufferId),
    /// With the op of an atomic whose result nothing uses, if its updates give the same in any order.
    Global(&'a Transfer, Option<BinaryOp>),
}

#[derive(Clone, Copy, PartialEq)]
struct Touch<'a> {
    place: Place<'a>,
    writes: bool,
}

/// The accesses that no barrier has yet ordered.
type Pending<'a> = Vec<Touch<'a>>;

/// Adds `more` to `pending`, and says whether any was new.
fn merge<'a>(pending: &mut Pending<'a>, more: impl IntoIterator<Item = Touch<'a>>) -> bool {
    let before = pending.len();
    for touch in more {
        if !pending.contains(&touch) {
            pending.push(touch);
        }
    }
    pending.len() > before
}

/// What is pending on the early exits from a loop.
#[derive(Default)]
struct Exits<'a> {
    breaks: Pending<'a>,
    continues: Pending<'a>,
}

struct Hazards<'a> {
    kernel: &'a Kernel,
    schedule: &'a Schedule,
    /// The instructions that need a barrier ahead of them.
    before: EntitySet<Inst>,
    /// What each loop has been seen to carry into its next pass. Finding that anew at each visit would double the work
    /// with each level of nesting.
    carried: SecondaryMap<Inst, Pending<'a>>,
    loops: Vec<Exits<'a>>,
    returns: Pending<'a>,
}

impl<'a> Hazards<'a> {
    /// What is pending when `region` yields.
    fn region(&mut self, region: Region, mut pending: Pending<'a>) -> Pending<'a> {
        let body = &self.schedule.body;
        for &inst in &body[region].insts {
            pending = self.instruction(inst, pending);
        }
        let innermost = self.loops.len().wrapping_sub(1);
        match body[region].exit.kind {
            ExitKind::Yield => return pending,
            ExitKind::Break(up) => merge(&mut self.loops[innermost - up as usize].breaks, pending),
            ExitKind::Continue(up) => merge(&mut self.loops[innermost - up as usize].continues, pending),
            ExitKind::Return => merge(&mut self.returns, pending),
        };
        Vec::new()
    }

    fn instruction(&mut self, inst: Inst, mut pending: Pending<'a>) -> Pending<'a> {
        let data = &self.schedule.body[inst];
        let touch = |place, writes| Touch { place, writes };
        let new = match &data.op {
            Step::Tile(Op::If) => {
                let mut after = self.region(data.regions[0], pending.clone());
                merge(&mut after, self.region(data.regions[1], pending));
                return after;
            }
            Step::Tile(Op::For | Op::Loop) => loop {
                merge(&mut pending, self.carried[inst].iter().copied());
                self.loops.push(Exits::default());
                let yielded = self.region(data.regions[0], pending.clone());
                let exits = self.loops.pop().unwrap_or_default();
                merge(&mut self.carried[inst], yielded.into_iter().chain(exits.continues));
                if !merge(&mut pending, self.carried[inst].iter().copied()) {
                    merge(&mut pending, exits.breaks);
                    return pending;
                }
            },
            // A prefetch clashes with earlier accesses when it starts, and with later ones once it has been waited
            // for. In between, it has a slot of the ring to itself.
            Step::Wait(_, buffers) => {
                merge(&mut pending, buffers.iter().map(|&buffer| touch(Place::Shared(buffer), true)));
                return pending;
            }
            Step::Prefetch(_, buffer) | Step::Stage(buffer) | Step::StagePart(buffer, _) => {
                touch(Place::Shared(*buffer), true)
            }
            Step::Fetch(buffer) | Step::FetchPart(buffer, ..) => touch(Place::Shared(*buffer), false),
            Step::WarpgroupMma(product) if product.b.is_staged => touch(Place::Shared(product.b.buffer), false),
            Step::Load(load) if self.kernel.tensors[load.access.tensor].writable => {
                touch(Place::Global(load, None), false)
            }
            Step::Store(store) => touch(Place::Global(store, None), true),
            Step::Atomic(op, update) => {
                touch(Place::Global(update, op.combiner().filter(|_| data.results.is_empty())), true)
            }
            _ => return pending,
        };
        if self.before.contains(inst) || pending.iter().any(|old| self.clash(old, &new)) {
            self.before.insert(inst);
            pending.clear();
        }
        merge(&mut pending, (!matches!(data.op, Step::Prefetch(..))).then_some(new));
        pending
    }

    /// Whether `b` must wait for `a`, which came first.
    fn clash(&self, a: &Touch<'_>, b: &Touch<'_>) -> bool {
        let meet = match (a.place, b.place) {
            (Place::Shared(first), Place::Shared(second)) => {
                let [first, second] = [first, second].map(|buffer| self.schedule.buffers[buffer].range());
                first.start < second.end && second.start < first.end
            }
            // One thread acquires or releases for the whole block.
            (Place::Global(first, _), Place::Global(second, _))
                if first.access.order.is_some_and(MemoryOrder::acquires)
                    || second.access.order.is_some_and(MemoryOrder::releases) =>
            {
                return true;
            }
            (Place::Global(_, Some(first)), Place::Global(_, Some(second))) if first == second => false,
            (Place::Global(first, _), Place::Global(second, _)) => {
                let same_holders = first.access == second.access
                    && first.tile == second.tile
                    && first.tile_aligned
                    && second.tile_aligned
                    && first.layout.is_placed_like(&second.layout);
                // Of the threads that hold an element, all load it but only one stores it.
                let one_thread = (a.writes && b.writes) || first.layout.replica_bits(self.schedule.thread_bits) == 0;
                first.access.tensor == second.access.tensor && !(same_holders && one_thread)
            }
            _ => false,
        };
        meet && (a.writes || b.writes)
    }
}

struct Insert<'a> {
    copier: Copier<'a>,
    before: EntitySet<Inst>,
}

impl<'a> Rewrite<'a> for Insert<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn instruction(&mut self, inst: Inst) {
        if self.before.contains(inst) {
            self.copier.push(Step::Barrier, &[], &[], &[]);
        }
        self.copy(inst);
    }
}
