//! Who is told of a failed check.
//!
//! Nothing says which threads will read a launch's results. So a failure goes to the first thread that waits, and is kept
//! for the thread that launched it too. A tuner's trial has no results, so only the tuner hears of its failures.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, ThreadId};

use super::{Device, lock};
use crate::Error;

/// The failures that are kept for threads which may never wait again, once another has been told.
const MOST_KEPT: usize = 256;

#[derive(Clone, Copy, Default, PartialEq)]
enum Owner {
    #[default]
    Nobody,
    Thread(ThreadId),
    Trial,
}

/// Where launches come from: a thread, a graph or the tuner. A device keeps the failures of each apart.
/// Those of the default one go only to the first thread that waits.
#[derive(Clone, Default)]
pub struct Origin(Arc<Mutex<Owner>>);

thread_local! {
    static CURRENT: RefCell<Origin> = RefCell::new(Origin::of_this_thread());
}

impl Origin {
    /// That of a launch that this thread makes now.
    pub fn current() -> Origin {
        CURRENT.try_with(|origin| origin.borrow().clone()).unwrap_or_default()
    }

    /// That of every trial. They take turns.
    pub fn trials() -> Origin {
        static TRIALS: LazyLock<Origin> = LazyLock::new(|| Origin(Arc::new(Mutex::new(Owner::Trial))));
        TRIALS.clone()
    }

    /// Whether this is the last handle, so that nothing more will be launched from it.
    pub fn has_ended(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    fn of_this_thread() -> Origin {
        let origin = Origin::default();
        origin.claim();
        origin
    }

    /// Makes its failures this thread's.
    pub(super) fn claim(&self) {
        *lock(&self.0) = Owner::Thread(thread::current().id());
    }

    /// Makes it current during `work`, whose launches must each have a new [`Memo`](super::Memo).
    pub(super) fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Origin);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.clone());
            }
        }

        let _outer = Restore(CURRENT.replace(self.clone()));
        work()
    }

    fn owner(&self) -> Owner {
        *lock(&self.0)
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Origin) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

struct Failure {
    owner: Owner,
    error: Error,
    /// Whether a thread other than its owner has had it.
    is_told: bool,
}

/// The errors that waits have yet to return: one for each owner, oldest first.
#[derive(Default)]
pub(super) struct Failures(Vec<Failure>);

impl Failures {
    fn add(&mut self, owner: Owner, error: Error) {
        self.0.retain(|failure| failure.owner != owner || !failure.is_told);
        if self.0.iter().all(|failure| failure.owner != owner) {
            let oldest_told = self.0.iter().position(|failure| failure.is_told);
            if let Some(place) = oldest_told.filter(|_| self.0.len() >= MOST_KEPT) {
                self.0.remove(place);
            }
            self.0.push(Failure { owner, error, is_told: false });
        }
    }

    /// The place of the one that the next wait of `waiter` returns.
    fn next_for(&self, waiter: Owner) -> Option<usize> {
        let is_news = |failure: &Failure| !failure.is_told && ![waiter, failure.owner].contains(&Owner::Trial);
        self.0.iter().position(|failure| failure.owner == waiter).or_else(|| self.0.iter().position(is_news))
    }

    fn take(&mut self, waiter: Owner) -> Option<Error> {
        let place = self.next_for(waiter)?;
        let failure = &mut self.0[place];
        if failure.owner == waiter || failure.owner == Owner::Nobody {
            return Some(self.0.remove(place).error);
        }
        failure.is_told = true;
        Some(failure.error.clone())
    }
}

impl Device {
    /// Returns any error that has happened so far, with no wait for queued work. The next wait returns it too.
    pub fn poll(&self) -> Result<(), Error> {
        self.with_failures(false, |failures, waiter| Some(failures.0[failures.next_for(waiter)?].error.clone()))
    }

    /// What every wait ends with.
    pub(super) fn take_error(&self) -> Result<(), Error> {
        self.with_failures(true, Failures::take)
    }

    /// The lock is held from the backend's report on, so that no wait can miss a failure that is on its way here.
    fn with_failures(&self, has_waited: bool, pick: fn(&mut Failures, Owner) -> Option<Error>) -> Result<(), Error> {
        let mut failures = lock(&self.0.failures);
        for (origin, error) in self.call(|_| self.backend().failed_checks(has_waited))? {
            failures.add(origin.owner(), error);
        }
        pick(&mut failures, Origin::current().owner()).map_or(Ok(()), Err)
    }

    /// Keeps the error of a drop, which has no caller to go to, for the next wait.
    pub(super) fn report_later(&self, outcome: Result<(), Error>) {
        if let Err(error) = outcome {
            let error = self.note(error);
            lock(&self.0.failures).add(Owner::Nobody, error);
        }
    }

    /// Waits for the device, and then calls `work`, whose waits return the failed checks of its own launches and no
    /// others. Two trials must not overlap.
    pub(crate) fn trial<T>(&self, work: impl FnOnce() -> T) -> Result<T, Error> {
        self.synchronize()?;
        // An earlier trial may have been given up before its last wait.
        lock(&self.0.failures).take(Owner::Trial);
        Ok(Origin::trials().run(work))
    }
}
