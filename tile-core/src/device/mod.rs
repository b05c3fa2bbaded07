//! Devices: the handle that users hold, the trait behind it, and the CPU device.

mod backend;
mod buffer;
mod builtin;
mod copies;
mod cpu;
mod dump;
mod event;
mod failures;
mod foreign;
mod future;
mod graph;
mod kernel;
mod launching;
mod layouts;
mod memo;
mod options;
mod order;
mod pinned;
mod pointers;
pub(crate) mod printing;
mod report;
mod scratch;
mod stream;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

pub use backend::{Backend, Hardware, Queues, RawEvent, RawStream};
pub use buffer::{Buffer, Use};
pub(crate) use builtin::Builtin;
pub use dump::dump;
pub use event::Event;
pub use failures::Origin;
pub use future::Completion;
pub use graph::Graph;
pub use kernel::PreparedKernel;
pub use layouts::{Holder, TileLayout};
pub use memo::{Likeness, Memo};
pub use options::{Form, LaunchOptions};
pub use pinned::Pinned;
pub(crate) use pointers::copy;
pub use report::{CodeReport, Report};
pub use stream::Stream;

use self::failures::Failures;
use self::order::{Job, Lane, Order};
use self::stream::WAIT_IN_A_GRAPH;
use crate::Error;

/// Holds arrays, and runs kernels on them as if in the order of the calls.
///
/// A clone is the same device. Each open makes a new one, with its own streams, even of the same hardware.
#[derive(Clone)]
pub struct Device(Arc<Open>);

pub(crate) struct Open {
    backend: Box<dyn Backend>,
    order: Order,
    /// The fault that killed the device.
    fault: OnceLock<Error>,
    failures: Mutex<Failures>,
    /// Whether it has ever had foreign memory, without which no two buffers overlap.
    has_foreign: AtomicBool,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.order.close(self.backend.queues());
    }
}

/// Locks a mutex whose contents a panic leaves whole, so that the device stays usable.
#[doc(hidden)]
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A name that can be kept in one word, with no count of references.
type Name = &'static &'static str;

/// Each different name takes memory once.
fn intern(name: &str) -> Name {
    static NAMES: Mutex<BTreeMap<&'static str, Name>> = Mutex::new(BTreeMap::new());
    let mut names = lock(&NAMES);
    let name = names.get(name).copied().unwrap_or_else(|| Box::leak(Box::new(&*name.to_owned().leak())));
    names.insert(name, name);
    name
}

impl Device {
    /// Opens a device that interprets kernels on all of the host's cores.
    pub fn cpu() -> Device {
        Device::new(cpu::Cpu::default())
    }

    /// Wraps an implementation.
    #[doc(hidden)]
    pub fn new(backend: impl Backend) -> Device {
        let order = Order::new(backend.queues().default_stream());
        let (fault, failures, has_foreign) = Default::default();
        Device(Arc::new(Open { backend: Box::new(backend), order, fault, failures, has_foreign }))
    }

    /// The implementation.
    #[doc(hidden)]
    #[inline]
    pub fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    #[inline]
    fn queues(&self) -> &dyn Queues {
        self.backend().queues()
    }

    #[inline]
    fn order(&self) -> &Order {
        &self.0.order
    }

    pub(crate) fn downgrade(&self) -> Weak<Open> {
        Arc::downgrade(&self.0)
    }

    #[inline]
    pub(crate) fn is(&self, other: &Weak<Open>) -> bool {
        Arc::as_ptr(&self.0) == other.as_ptr()
    }

    /// The name that opens a device like this one: `cpu`, `sim:sm_80`, `sim:sm_90a` or `cuda:N`.
    pub fn name(&self) -> &str {
        self.queues().name()
    }

    /// What a choice of tiles depends on, for a GPU or a simulated one. The CPU device has none.
    pub fn hardware(&self) -> Option<Hardware> {
        self.backend().hardware()
    }

    /// Waits for the work of every stream. If launches failed a check, this returns the earliest one's error: once to
    /// the first thread that waits, and once to the thread that launched it, if that is another.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.lane_to(WAIT_IN_A_GRAPH)?;
        self.call(|queues| self.order().wait_for_all(queues))?;
        self.take_error()
    }

    /// Calls the implementation, unless the device is dead.
    #[inline]
    fn call<'a, T>(&'a self, call: impl FnOnce(&'a dyn Queues) -> Result<T, Error>) -> Result<T, Error> {
        match self.0.fault.get() {
            Some(fault) => Err(fault.clone()),
            None => call(self.queues()).map_err(|error| self.note(error)),
        }
    }

    /// Remembers a fault, with the kernels that may be to blame. A GPU cannot tell which it was, and says so only later.
    #[cold]
    #[inline(never)]
    fn note(&self, error: Error) -> Error {
        let Error::Fault { device, mut cause } = error else { return error };
        let fault = self.0.fault.get_or_init(|| {
            let suspects = self.queues().context().map(|_| self.order().unfinished_launches()).unwrap_or_default();
            match &suspects[..] {
                [] => {}
                [only] => cause += &format!("; the likely kernel is `{only}`"),
                several => {
                    cause += &format!("; the likely kernel is one of `{}`, latest first", several.join("`, `"));
                    cause += "; set CUDA_LAUNCH_BLOCKING=1 to see which";
                }
            }
            tracing::error!(device, cause, "fault");
            Error::Fault { device, cause }
        });
        fault.clone()
    }

    /// Has `work` queue something on a lane whose stream the caller holds, after all that conflicts with `uses`.
    fn submit<T>(
        &self,
        lane: Lane,
        uses: &[Use<'_>],
        job: Job,
        work: impl FnOnce(&dyn Queues, RawStream) -> Result<T, Error>,
    ) -> Result<T, Error> {
        debug_assert!(uses.iter().all(|used| used.buffer.device() == self));
        self.call(|queues| {
            let mut turn = self.order().begin(queues, lane, uses, job)?;
            let outcome = work(queues, turn.stream);
            turn.succeeded = outcome.is_ok();
            outcome
        })
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.queues().description())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
