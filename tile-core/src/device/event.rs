//! Points in a stream, to time, poll, wait for or await.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::order::Job;
use super::{Device, RawEvent};
use crate::Error;

/// The moment at which a stream finishes the work that was queued before [`Device::event`]. It can be `.await`ed, on
/// any async runtime, which does as [`wait`](Self::wait) does. A clone is the same event.
#[derive(Clone)]
pub struct Event(Arc<Recorded>);

struct Recorded {
    device: Device,
    raw: RawEvent,
}

const EVENT_IN_A_GRAPH: &str = "a graph cannot record an event or wait for one";

impl Device {
    /// Marks the end of the work queued so far on the current stream, without waiting for it.
    pub fn event(&self) -> Result<Event, Error> {
        let lane = self.lane_to(EVENT_IN_A_GRAPH)?;
        // SAFETY: the stream is live.
        let raw = self.submit(lane, &[], Job::Queued, |queues, stream| unsafe { queues.record_event(stream, true) })?;
        Ok(Event(Arc::new(Recorded { device: self.clone(), raw })))
    }

    /// Makes the current stream's later work wait for an event.
    #[doc(hidden)]
    pub fn queue_after(&self, event: &Event) -> Result<(), Error> {
        let lane = self.lane_to(EVENT_IN_A_GRAPH)?;
        if !self.is_peer_of(event.device()) {
            return event.reach();
        }
        // SAFETY: the stream is live, and the event is a live one of a GPU.
        self.submit(lane, &[], Job::Queued, |queues, stream| unsafe { queues.queue_wait(stream, event.0.raw) })
    }

    /// Whether both are GPUs.
    pub(super) fn is_peer_of(&self, other: &Device) -> bool {
        self.queues().context().and(other.queues().context()).is_some()
    }
}

impl Event {
    /// The device that it belongs to.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Whether the work before it is done. This waits for nothing.
    pub fn is_done(&self) -> Result<bool, Error> {
        // SAFETY: the event is live.
        self.device().call(|queues| unsafe { queues.is_reached(self.0.raw) })
    }

    /// Waits for the work before it, and returns errors as [`Device::synchronize`] does.
    pub fn wait(&self) -> Result<(), Error> {
        self.reach()?;
        self.device().take_error()
    }

    pub(super) fn reach(&self) -> Result<(), Error> {
        // SAFETY: the event is live.
        self.device().call(|queues| unsafe { queues.wait_for_event(self.0.raw) })
    }

    /// Waits for both events, and returns the time from `start` to this one, or zero if `start` is later.
    ///
    /// A GPU measures this itself. The CPU device and the simulator give the host's time, which says nothing of a GPU's.
    pub fn since(&self, start: &Event) -> Result<Duration, Error> {
        if self.device() != start.device() {
            return Err(Error::EventsOfTwoDevices);
        }
        start.reach()?;
        self.reach()?;
        // SAFETY: both events are live, timed, reached and of this device.
        self.device().call(|queues| unsafe { queues.elapsed(start.0.raw, self.0.raw) })
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an event of {:?}", self.device())
    }
}

impl Drop for Recorded {
    fn drop(&mut self) {
        // SAFETY: the event is of this device, and this is its last use.
        self.device.report_later(unsafe { self.device.queues().destroy_event(self.raw) });
    }
}
