//! Puts a conflict between two accesses into words.

use super::{Context, Outcome, Stop, stop};
use crate::FaultKind;
use crate::races::{Channel, Conflict, Kind, Record};

impl Context<'_, '_> {
    #[cold]
    pub(super) fn explain(&self, conflict: &Conflict, later: &Record, place: &str) -> Box<Stop> {
        let earlier = &conflict.earlier;
        let (this, that) = (later.verb(), earlier.verb());
        let is_local = earlier.cluster == later.cluster;
        let is_in_flight = is_local && earlier.kind.has(Kind::ASYNC);
        // The same mistake can show in either order. Warps mostly run in step, so their times tell which access was
        // meant to come first, and whether this warp has waited for copies as old as the other's.
        let is_copy = |record: &Record| is_local && record.agent == Channel::Copy.of(record.warp);
        let ran_ahead = earlier.warp != later.warp && earlier.time > later.time;
        let lacks_only_barrier = is_copy(earlier) && earlier.time <= self.warp.order.copies_done
            || is_copy(later) && !is_in_flight && ran_ahead;
        let overtook_reader = is_copy(earlier) && !later.kind.has(Kind::WRITE) && earlier.time > self.warp.order.now;
        let (kind, why) = if conflict.ordered && later.kind.has(Kind::NON_COHERENT) {
            (FaultKind::Race, "goes through the non-coherent cache (`.nc`), but this launch has written there".into())
        } else if conflict.ordered {
            (
                FaultKind::MissingFence,
                format!("is in the async proxy, and no `fence.proxy.async` separates it from an earlier {that}"),
            )
        } else if overtook_reader {
            (FaultKind::OverwrittenInUse, "is not ordered before another warp's asynchronous write".into())
        } else if lacks_only_barrier {
            (FaultKind::Race, format!("has no barrier between it and another thread's {that}, one being a copy"))
        } else if is_in_flight && earlier.kind.has(Kind::WRITE) {
            (FaultKind::MissingWait, "is not ordered after the wait for an asynchronous write".into())
        } else if is_in_flight {
            (FaultKind::OverwrittenInUse, "is not ordered after the wait for an asynchronous read".into())
        } else if is_local && later.kind.has(Kind::ASYNC) && !earlier.kind.has(Kind::WRITE) {
            (FaultKind::OverwrittenInUse, "is asynchronous, and not ordered after another thread's read".into())
        } else if is_local && earlier.warp == later.warp {
            (FaultKind::Race, format!("is not ordered with a {that} by another lane of the same warp"))
        } else {
            (FaultKind::Race, format!("is not ordered with a {that} by another warp"))
        };
        Box::new(Stop { kind, message: format!("the {this} at {place} {why}"), other: Some(*earlier) })
    }

    /// Checks an access to an allocation that the previous kernel, which may still be running, also uses.
    pub(super) fn check_dependent_launch(&self, record: &Record) -> Outcome<()> {
        if record.kind.has(Kind::NON_COHERENT) {
            stop(
                FaultKind::Race,
                "`ld.global.nc` reads the previous kernel's output, and may be moved above `griddepcontrol.wait`",
            )
        } else if self.warp.order.time(Channel::GridWait.of(0), self.lanes) == 0 {
            stop(
                FaultKind::MissingWait,
                "the previous kernel uses this allocation too, and `griddepcontrol.wait` has not run",
            )
        } else {
            Ok(())
        }
    }
}
