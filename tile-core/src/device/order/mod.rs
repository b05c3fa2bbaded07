//! Orders the streams of one device, by the memory that their work uses.
//!
//! Each stream counts its work in ticks, and each buffer remembers the ticks at which each stream last used and wrote
//! it. Work waits for another stream only if it conflicts with a tick that it is not yet known to follow.
//!
//! No lock is held while work is queued or waited for. Borrows keep conflicting calls apart, except that a graph's
//! replay borrows nothing, so buffers also count the calls that are under way.

mod lanes;
mod quick;

use std::cell::UnsafeCell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use self::lanes::Timeline;
use self::quick::{Homes, Residence};
use super::buffer::Access;
use super::{Name, Queues, RawStream, Use, lock};
use crate::Error;

/// A stream's place among those of its device. A later stream may be given it, and then follows the earlier one's work.
pub(super) type Lane = usize;

pub(super) const DEFAULT_LANE: Lane = 0;

/// This handle names another stream on each thread, so an event follows all of its work, for other threads to wait for.
const PER_THREAD_STREAM: RawStream = 2;

/// A buffer that made one stream wait for another is likely to again. So an event follows each of its next few uses, and
/// that wait need not cover whatever was queued since: without this, a double buffer would not overlap.
const WATCHED_USES: u8 = 8;

/// What kind of call uses the memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Job {
    /// A launch, by its name.
    Kernel(Name),
    /// A graph's replay, by the name of its kernels.
    Replay(Name),
    /// Any other work that is left in the queue.
    Queued,
    /// Work that is done by the time that the call succeeds.
    Blocking,
}

impl Job {
    /// Which of [`History::under_way`] counts this use.
    fn counter(self, used: &Use<'_>) -> usize {
        2 * usize::from(matches!(self, Job::Replay(_))) + usize::from(used.writes())
    }
}

/// What the streams have done with one buffer.
#[derive(Default)]
pub(super) struct Tracked {
    residence: Residence,
    /// It is only reached under its device's lock.
    history: UnsafeCell<History>,
}

// SAFETY: see `State::history`.
unsafe impl Sync for Tracked {}

#[derive(Default)]
struct History {
    /// One for each lane that has used it, the latest first.
    marks: SmallVec<[Mark; 2]>,
    /// The reads and writes that are being queued under a borrow, and then those of replays.
    under_way: [u32; 4],
    watched_uses: u8,
    /// The lane whose ticks the residence holds, and the last that could have had it.
    home: Lane,
    suitor: Lane,
    /// Whether a graph has ever used it, and if so whether to write.
    in_graph: Option<bool>,
    /// It was made in a recording whose graph has not run, so it holds nothing yet.
    is_unborn: bool,
}

#[derive(Clone, Copy)]
struct Mark {
    lane: Lane,
    used: u64,
    written: u64,
}

impl Mark {
    /// The tick that a new use must follow.
    fn conflict(&self, writes: bool) -> u64 {
        if writes { self.used } else { self.written }
    }
}

struct State {
    lanes: Vec<Timeline>,
    /// The replays that are being queued, and the threads that wait their turn.
    replays: usize,
    waiting: usize,
}

impl State {
    fn history<'a>(&'a mut self, buffer: &'a Tracked) -> &'a mut History {
        // SAFETY: a buffer is only used with its own device, whose lock this borrow comes from.
        unsafe { &mut *buffer.history.get() }
    }

    fn must_wait_its_turn(&mut self, uses: &[Use<'_>], is_replay: bool) -> bool {
        uses.iter().any(|used| {
            let [reads, writes, replay_reads, replay_writes] = self.history(used.buffer.tracked()).under_way;
            let conflicts = |reads, writes| writes > 0 || reads > 0 && used.writes();
            conflicts(replay_reads, replay_writes) || is_replay && conflicts(reads, writes)
        })
    }

    /// Whether the next work of `lane` will come after a tick of `other`.
    fn follows(&self, lane: Lane, other: Lane, tick: u64) -> bool {
        other == lane || tick <= self.lanes[other].done.max(self.lanes[lane].follows.get(other).copied().unwrap_or(0))
    }

    /// The history, with the ticks of launches at home.
    fn marks(&mut self, buffer: &Tracked) -> SmallVec<[Mark; 2]> {
        self.collect(buffer);
        self.history(buffer).marks.clone()
    }

    /// Makes `lane` wait for a tick of `other`, and says whether it had to.
    fn follow(&mut self, queues: &dyn Queues, lane: Lane, other: Lane, tick: u64) -> Result<bool, Error> {
        if self.follows(lane, other, tick) {
            return Ok(false);
        }
        let count = self.lanes.len();
        self.lanes[lane].follows.resize(count, 0);
        let (reached, event) = self.lanes[other].checkpoint(queues, tick)?;
        // SAFETY: the caller holds the lane's stream, and checkpoints last as long as the device.
        unsafe { queues.queue_wait(self.lanes[lane].pulse.stream(), event) }?;
        self.lanes[lane].follows[other] = reached;
        Ok(true)
    }

    fn follow_users(&mut self, queues: &dyn Queues, lane: Lane, used: &Use<'_>) -> Result<(), Error> {
        if self.history(used.buffer.tracked()).is_unborn && used.access != Access::Create {
            return Err(Error::Graph {
                problem: "this array was made while a graph was recorded, and holds nothing until that is replayed",
                remedy: "replay the graph first, or make the array before recording",
            });
        }
        let buffer = used.buffer.tracked();
        if self.history(buffer).home != lane {
            buffer.residence.leave();
        }
        for mark in self.marks(buffer) {
            if self.follow(queues, lane, mark.lane, mark.conflict(used.writes()))? {
                self.history(used.buffer.tracked()).watched_uses = WATCHED_USES;
            }
        }
        Ok(())
    }
}

impl History {
    fn mark(&mut self, lane: Lane, tick: u64, writes: bool) {
        let place = self.marks.iter().position(|mark| mark.lane == lane).unwrap_or_else(|| {
            self.marks.push(Mark { lane, used: 0, written: 0 });
            self.marks.len() - 1
        });
        self.marks.swap(0, place);
        let mark = &mut self.marks[0];
        mark.used = tick.max(mark.used);
        if writes {
            mark.written = tick.max(mark.written);
        }
    }
}

pub(super) struct Order {
    state: Mutex<State>,
    turn: Condvar,
    homes: Homes,
}

/// A call that is queuing work. Dropping it, even in a panic, counts that work as queued.
pub(super) struct Turn<'a> {
    order: &'a Order,
    queues: &'a dyn Queues,
    lane: Lane,
    uses: &'a [Use<'a>],
    job: Job,
    /// The lane's last tick before this call.
    began: u64,
    pub stream: RawStream,
    pub succeeded: bool,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (state, lane, job) = (&mut *lock(&self.order.state), self.lane, self.job);
        let is_done = job == Job::Blocking && self.succeeded;
        let name = if let Job::Kernel(name) | Job::Replay(name) = job { self.succeeded.then_some(name) } else { None };
        let tick = if is_done { 0 } else { state.lanes[lane].pulse.tick(name) };
        if is_done {
            state.lanes[lane].done = self.began.max(state.lanes[lane].done);
        }
        let mut is_watched = self.stream == PER_THREAD_STREAM;
        for used in self.uses {
            let history = state.history(used.buffer.tracked());
            history.under_way[job.counter(used)] -= 1;
            if !is_done {
                history.mark(lane, tick, used.writes());
            }
            if history.watched_uses > 0 {
                (is_watched, history.watched_uses) = (true, history.watched_uses - 1);
            }
            if used.access == Access::Create {
                history.is_unborn &= !self.succeeded;
            }
            if history.home == lane {
                history.suitor = lane;
            }
            if let Job::Kernel(_) = job {
                state.settle(&self.order.homes, lane, used.buffer.tracked());
            }
        }
        if is_watched && !is_done {
            // If this fails, whatever needs the event records one then.
            _ = state.lanes[lane].checkpoint(self.queues, tick);
        }
        state.replays -= usize::from(matches!(job, Job::Replay(_)));
        if state.waiting > 0 {
            self.order.turn.notify_all();
        }
    }
}

impl Order {
    pub fn new(default_stream: RawStream) -> Order {
        let state = Mutex::new(State { lanes: Vec::new(), replays: 0, waiting: 0 });
        let order = Order { state, turn: Condvar::new(), homes: Homes::new() };
        order.add_lane(&mut lock(&order.state).lanes, default_stream, false);
        order
    }

    /// Makes a lane, whose stream the caller holds, wait for all work that conflicts with `uses` of this device's buffers.
    pub fn begin<'a>(
        &'a self,
        queues: &'a dyn Queues,
        lane: Lane,
        uses: &'a [Use<'a>],
        job: Job,
    ) -> Result<Turn<'a>, Error> {
        let (mut state, is_replay) = (lock(&self.state), matches!(job, Job::Replay(_)));
        if is_replay || state.replays > 0 {
            state = self.wait_for_turn(state, uses, is_replay);
        }
        let state = &mut *state;
        uses.iter().try_for_each(|used| state.follow_users(queues, lane, used))?;
        uses.iter().for_each(|used| state.history(used.buffer.tracked()).under_way[job.counter(used)] += 1);
        state.replays += usize::from(is_replay);
        let (stream, began) = (state.lanes[lane].pulse.stream(), state.lanes[lane].pulse.clock());
        Ok(Turn { order: self, queues, lane, uses, job, began, stream, succeeded: false })
    }

    fn wait_for_turn<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        uses: &[Use<'_>],
        is_replay: bool,
    ) -> MutexGuard<'a, State> {
        state.waiting += 1;
        let waited = self.turn.wait_while(state, |state| state.must_wait_its_turn(uses, is_replay));
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        state.waiting -= 1;
        state
    }

    /// Refuses every use of a new buffer until one creates it.
    pub fn withhold(&self, used: &Use<'_>) {
        lock(&self.state).history(used.buffer.tracked()).is_unborn = true;
    }

    /// Returns a stream that follows every use of a buffer, even beside an error. It is that of `lane`, or else one of
    /// the device's own that needs the fewest waits.
    pub fn hand_over(
        &self,
        queues: &dyn Queues,
        lane: Option<Lane>,
        buffer: &Tracked,
    ) -> (RawStream, Result<(), Error>) {
        let mut state = lock(&self.state);
        let marks = state.marks(buffer);
        let last = marks.first().map(|mark| mark.lane).filter(|&lane| !state.lanes[lane].is_borrowed);
        let lane = lane.or(last).unwrap_or(DEFAULT_LANE);
        let ordered = marks.iter().try_for_each(|mark| state.follow(queues, lane, mark.lane, mark.used).map(drop));
        let stream = state.lanes[lane].pulse.stream();
        drop(state);
        (stream, ordered.inspect_err(|_| _ = self.wait_for_users(queues, buffer, true)))
    }

    /// Blocks until the work that conflicts with a read or a write is done, whatever is returned.
    pub fn wait_for_users(&self, queues: &dyn Queues, buffer: &Tracked, writes: bool) -> Result<(), Error> {
        let marks = lock(&self.state).marks(buffer);
        let waits = marks.iter().map(|mark| self.wait(queues, mark.lane, Some(mark.conflict(writes))));
        waits.fold(Ok(()), Result::and)
    }
}
