//! Each stream's progress, from when it takes a lane until the device closes, and the host's waits for it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::quick::Pulse;
use super::{DEFAULT_LANE, Lane, Order};
use crate::Error;
use crate::device::{Queues, RawEvent, RawStream, lock};

/// The events that a lane keeps. Work that is older than all of them is waited for through the oldest.
const CHECKPOINTS: usize = 16;

#[derive(Default)]
pub(super) struct Timeline {
    pub pulse: Arc<Pulse>,
    /// Whether the stream is another library's, which may destroy it once the lane is vacant.
    pub is_borrowed: bool,
    is_vacant: bool,
    /// The last tick that the host has seen done.
    pub done: u64,
    /// For each lane, the last tick that this one's next work will follow.
    pub follows: Vec<u64>,
    /// Events, each after the tick that it follows, oldest first.
    checkpoints: VecDeque<(u64, RawEvent)>,
}

impl Timeline {
    /// The first event after `tick`, which is recorded now if there is none.
    pub fn checkpoint(&mut self, queues: &dyn Queues, tick: u64) -> Result<(u64, RawEvent), Error> {
        if let Some(&found) = self.checkpoints.iter().find(|checkpoint| checkpoint.0 >= tick) {
            return Ok(found);
        }
        // Launches at home go on meanwhile, so the clock is read first.
        let (stream, clock) = (self.pulse.stream(), self.pulse.clock());
        // SAFETY: the stream is live, since `vacate` leaves nothing more to be recorded on a borrowed one.
        let event = unsafe {
            if self.checkpoints.len() < CHECKPOINTS {
                queues.record_event(stream, false)?
            } else {
                queues.record_again(stream, self.checkpoints[0].1)?;
                self.checkpoints.pop_front().expect("it is full").1
            }
        };
        Ok(*self.checkpoints.push_back_mut((clock, event)))
    }
}

impl Order {
    pub(super) fn add_lane(&self, lanes: &mut Vec<Timeline>, stream: RawStream, is_borrowed: bool) -> Lane {
        let (lane, timeline) = (lanes.len(), lanes.push_mut(Timeline { is_borrowed, ..Timeline::default() }));
        timeline.pulse.stream.store(stream, Ordering::Relaxed);
        _ = self.homes.pulses.get(lane).map(|pulse| pulse.set(timeline.pulse.clone()));
        lane
    }

    pub fn stream(&self, lane: Lane) -> RawStream {
        lock(&self.state).lanes[lane].pulse.stream()
    }

    /// Blocks until all work is done, whatever is returned.
    pub fn wait_for_all(&self, queues: &dyn Queues) -> Result<(), Error> {
        let count = lock(&self.state).lanes.len();
        (0..count).map(|lane| self.wait(queues, lane, None)).fold(Ok(()), Result::and)
    }

    /// Blocks until a lane has done a tick, or else all its work, whatever is returned.
    pub fn wait(&self, queues: &dyn Queues, lane: Lane, tick: Option<u64>) -> Result<(), Error> {
        let mut state = lock(&self.state);
        let timeline = &mut state.lanes[lane];
        let (stream, mut reached) = (timeline.pulse.stream(), timeline.pulse.clock());
        // A borrowed stream could be given back during the wait, so only its events are safe to use.
        let tick = tick.or(timeline.is_borrowed.then_some(reached));
        // SAFETY: events and the device's own streams last as long as it does, and the lock keeps a borrowed one live.
        unsafe {
            match tick.map(|tick| (tick > timeline.done).then(|| timeline.checkpoint(queues, tick))) {
                Some(None) => return Ok(()),
                Some(Some(Err(error))) => return queues.wait_for_stream(stream).and(Err(error)),
                Some(Some(Ok((tick, event)))) => {
                    drop(state);
                    queues.wait_for_event(event)?;
                    reached = tick;
                }
                None => {
                    drop(state);
                    queues.wait_for_stream(stream)?;
                }
            }
        }
        let done = &mut lock(&self.state).lanes[lane].done;
        *done = reached.max(*done);
        Ok(())
    }

    /// Finds a lane for a new stream, or for a `borrowed` one, which must stay live until the lane is vacated.
    pub fn occupy(&self, queues: &dyn Queues, borrowed: Option<RawStream>) -> Result<Lane, Error> {
        let (lanes, is_borrowed) = (&mut lock(&self.state).lanes, borrowed.is_some());
        let Some(lane) = lanes.iter().position(|lane| lane.is_vacant && lane.is_borrowed == is_borrowed) else {
            let stream = borrowed.map_or_else(|| queues.create_stream(), Ok)?;
            return Ok(self.add_lane(lanes, stream, is_borrowed));
        };
        let timeline = &mut lanes[lane];
        if let Some(stream) = borrowed {
            if timeline.done < timeline.pulse.clock() {
                let (_, event) = timeline.checkpoint(queues, timeline.pulse.clock())?;
                // SAFETY: the caller vouches for the stream, and the event lasts as long as the device.
                unsafe { queues.queue_wait(stream, event) }?;
            }
            // A wait that no work came after is covered by no event.
            timeline.follows.clear();
            timeline.pulse.stream.store(stream, Ordering::Relaxed);
        }
        timeline.is_vacant = false;
        Ok(lane)
    }

    /// Gives a lane up. A borrowed stream is not used again: an event stands for its work, or else that is waited for.
    pub fn vacate(&self, queues: &dyn Queues, lane: Lane) -> Result<(), Error> {
        let timeline = &mut lock(&self.state).lanes[lane];
        timeline.is_vacant = true;
        if !timeline.is_borrowed || timeline.done == timeline.pulse.clock() {
            return Ok(());
        }
        timeline.checkpoint(queues, timeline.pulse.clock()).map(drop).inspect_err(|_| {
            // SAFETY: the stream is live until this returns.
            _ = unsafe { queues.wait_for_stream(timeline.pulse.stream()) };
            timeline.done = timeline.pulse.clock();
        })
    }

    /// The latest launches that are not known to have ended, the latest of each stream first.
    pub fn unfinished_launches(&self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for timeline in &lock(&self.state).lanes {
            for name in timeline.pulse.launches_after(timeline.done) {
                names.extend((!names.contains(&name)).then_some(name));
            }
        }
        names
    }

    /// Waits for all work and destroys the streams and events. Each step is worth trying whatever came of the last.
    pub fn close(&mut self, queues: &dyn Queues) {
        _ = self.wait_for_all(queues);
        for (lane, timeline) in lock(&self.state).lanes.drain(..).enumerate() {
            // SAFETY: these were made here, and nothing is left that could use them.
            unsafe {
                timeline.checkpoints.iter().for_each(|&(_, event)| _ = queues.destroy_event(event));
                if lane != DEFAULT_LANE && !timeline.is_borrowed {
                    _ = queues.destroy_stream(timeline.pulse.stream());
                }
            }
        }
    }
}
