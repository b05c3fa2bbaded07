//! The cache of traces, which all threads and devices share.

use std::any::TypeId;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::{Launch, recent};
use crate::Error;
use crate::device::PreparedKernel;
use crate::lang::parameter::Slot;
use crate::lang::tracer;

/// A kernel's trace, with the types of the parameters that it declared.
#[derive(Clone)]
pub(super) struct Trace {
    pub kernel: PreparedKernel,
    pub signature: Vec<Slot>,
}

impl Trace {
    /// The name of the tensor parameter at this position.
    pub fn tensor_name(&self, position: usize) -> &str {
        &self.kernel.ir().tensors.values().as_slice()[position].name
    }
}

/// Each instance of a generic kernel is a function of its own type.
type Key = (TypeId, SmallVec<[u64; 16]>);

pub(super) static TRACES: RwLock<FxHashMap<Key, Arc<Trace>>> = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));

impl Launch<'_> {
    /// Traces the kernel afresh, past the cache, for tools that read its IR or time its compilation.
    #[doc(hidden)]
    pub fn trace(&self) -> Result<PreparedKernel, Error> {
        Ok(self.cold_trace()?.kernel)
    }

    fn cold_trace(&self) -> Result<Trace, Error> {
        if let Some(trace) = self.loaded_trace() {
            return Ok(trace);
        }
        let _span = tracing::debug_span!("trace", kernel = self.name).entered();
        let traced = tracer::trace(self.name, &self.passed.request.known, self.passed.request.extents, self.body);
        let (kernel, signature) = traced.map_err(|reason| Error::Trace { kernel: self.name.into(), reason })?;
        Ok(Trace { kernel: PreparedKernel::new(kernel)?, signature })
    }

    fn trace_key(&self) -> Key {
        (self.key, self.passed.request.known[..].into())
    }

    /// Puts a new trace in the place of the cached one. No device has code for it.
    pub(super) fn retrace(&self) -> Result<(), Error> {
        let trace = Arc::new(self.cold_trace()?);
        TRACES.write().unwrap_or_else(PoisonError::into_inner).insert(self.trace_key(), trace);
        recent::forget_all();
        Ok(())
    }

    pub(super) fn cached_trace(&self) -> Result<Arc<Trace>, Error> {
        let key = self.trace_key();
        let cached = TRACES.read().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
        let trace = match cached {
            Some(trace) => trace,
            None => {
                // No lock is held over the body, which is the user's code. If threads race, all use the first trace.
                let trace = Arc::new(self.cold_trace()?);
                TRACES.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(trace).clone()
            }
        };
        let signature = self.passed.request.arguments.iter().map(|argument| argument.slot);
        assert!(signature.eq(&trace.signature), "`{}` was not made by `#[kernel]`", self.name);
        Ok(trace)
    }
}
