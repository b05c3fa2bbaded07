//! Launches of a kernel whose signature is known only at run time, as it was read from an export.

use std::any::TypeId;
use std::sync::{Arc, PoisonError};

use super::traces::{TRACES, Trace};
use super::{Arg, Launch, Passed};
use crate::device::PreparedKernel;
use crate::lang::Val;
use crate::lang::parameter::Slot;
use crate::{ArrayView, ArrayViewMut, Element, Error};

/// A kernel that stands among the traces, though it was never traced.
#[doc(hidden)]
pub struct Loaded(Arc<Trace>);

impl Loaded {
    pub(crate) fn register(kernel: PreparedKernel, signature: Vec<Slot>) -> &'static Loaded {
        let loaded = Box::leak(Box::new(Loaded(Arc::new(Trace { kernel, signature }))));
        let key = (key(loaded.kernel().id()), [loaded.kernel().id()][..].into());
        TRACES.write().unwrap_or_else(PoisonError::into_inner).insert(key, loaded.0.clone());
        loaded
    }

    pub fn kernel(&self) -> &PreparedKernel {
        &self.0.kernel
    }

    pub fn call<'a>(&'static self) -> Call<'a> {
        Call { loaded: self, passed: Passed::default(), mismatch: None }
    }

    /// The name and parameters, as in `scale(y: &mut Tensor_1<f32, 128>, Val<f32>)`.
    pub fn signature(&self) -> String {
        let mut names = self.kernel().ir().tensors.values().map(|tensor| &tensor.name);
        let parameters = self.0.signature.iter().map(|slot| match slot.rank().and_then(|_| names.next()) {
            Some(name) => format!("{name}: {}", rust_type(slot)),
            None => rust_type(slot),
        });
        format!("{}({})", self.kernel().name(), parameters.collect::<Vec<_>>().join(", "))
    }
}

/// A thread remembers a few launches for each type of body. Loaded kernels have no body, so they share out 64 types.
fn key(id: u64) -> TypeId {
    fn of<const HIGH: usize>(id: usize) -> TypeId {
        tile_macro::variadic! { [@for LOW in 0..8 { TypeId::of::<[[Loaded; ~LOW]; HIGH]>(), }][id % 8] }
    }
    [of::<0>, of::<1>, of::<2>, of::<3>, of::<4>, of::<5>, of::<6>, of::<7>][id as usize / 8 % 8](id as usize)
}

impl Launch<'_> {
    /// What stands for the trace, if the kernel was loaded. Its id is the launch's first known number.
    pub(super) fn loaded_trace(&self) -> Option<Trace> {
        let id = self.passed.request.known.first().filter(|&&id| key(id) == self.key)?;
        let traces = TRACES.read().unwrap_or_else(PoisonError::into_inner);
        traces.get(&(self.key, [*id][..].into())).map(|trace| Trace::clone(trace))
    }
}

fn rust_type(slot: &Slot) -> String {
    let tensor = |kind: &str, element, shape: &[i32]| {
        let extents: String = shape.iter().map(|extent| format!(", {extent}")).collect();
        format!("{kind}_{}<{element}{extents}>", shape.len())
    };
    match *slot {
        Slot::Scalar(element) => format!("Val<{element}>"),
        Slot::Whole(element, shape) => tensor("&Tensor", element, shape),
        Slot::Piece(element, shape) => tensor("&mut Tensor", element, shape),
        Slot::Shared(element, shape) => tensor("&Atomic", element, shape),
        Slot::Cut(element, shape, sources) => {
            let wrappers = [(sources.row_ids, "Rows"), (sources.offsets, "Segment")].into_iter().filter(|it| it.0);
            format!(
                "&mut {}",
                wrappers.fold(tensor("Tensor", element, shape), |inner, it| format!("{}<{inner}>", it.1))
            )
        }
        Slot::Item { element, size, .. } => format!("Item<{}>", tensor("Tensor", element, &[size])),
    }
}

/// The arguments so far of a loaded kernel, which go in the order of its parameters.
///
/// A parameter that held others, such as a tuple, a struct or a `Vec`, takes one argument for each tensor and scalar in
/// it. A `Known` value or a `None` takes none, as it is part of the code.
#[must_use = "a kernel does not run until `.launch()`"]
pub struct Call<'a> {
    loaded: &'static Loaded,
    passed: Passed<'a>,
    /// What was wrong with the first argument that did not fit.
    mismatch: Option<String>,
}

impl<'a> Call<'a> {
    /// Passes an array or a view for a `&Tensor`.
    pub fn input<E: Element, const R: usize>(self, view: impl Into<ArrayView<'a, E, R>>) -> Self {
        self.tensor(view.into(), "an input", |slot| matches!(slot, Slot::Whole(..)))
    }

    /// Passes an array or a mutable view for a `&mut Tensor`, which is cut as the kernel was compiled, or an `&Atomic`.
    pub fn output<E: Element, const R: usize>(self, view: impl Into<ArrayViewMut<'a, E, R>>) -> Self {
        self.tensor(view.into().into_view(), "an output", |slot| matches!(slot, Slot::Piece(..) | Slot::Shared(..)))
    }

    /// Passes a number for a `Val`.
    pub fn scalar<E: Element>(self, value: E) -> Self {
        self.argument::<Val<E>>(value)
    }

    /// Passes what a launcher takes for a parameter of type `P`, such as a partition's `.rows(&ids)`.
    pub fn argument<P>(mut self, argument: impl Arg<'a, fn(P)>) -> Self {
        argument.pass(&mut self.passed);
        self
    }

    fn tensor<E: Element, const R: usize>(
        mut self,
        view: ArrayView<'a, E, R>,
        role: &str,
        fits: fn(&Slot) -> bool,
    ) -> Self {
        let position = self.passed.request.arguments.len();
        match self.loaded.0.signature.get(position).filter(|slot| fits(slot)) {
            Some(slot @ (Slot::Whole(element, shape) | Slot::Piece(element, shape) | Slot::Shared(element, shape)))
                if (*element, shape.len()) == (E::ELEMENT, R) =>
            {
                self.passed.tensor(slot, &view.argument(), view.buffer());
            }
            _ if self.mismatch.is_some() => {}
            _ => {
                self.mismatch = self
                    .first_mismatch()
                    .or_else(|| Some(is(position, format!("{role} of {} and rank {R}", E::ELEMENT))))
            }
        }
        self
    }

    fn first_mismatch(&self) -> Option<String> {
        let mut given = self.passed.request.arguments.iter().map(|argument| argument.slot).enumerate();
        let wrong = given.find(|&(position, slot)| self.loaded.0.signature.get(position) != Some(slot));
        wrong.map(|(position, slot)| is(position, format!("for a `{}`", rust_type(slot))))
    }

    /// Compares the arguments with the signature, and gives a launch whose grid or stream can be set.
    /// Options that steer the compiler come too late.
    pub fn finish(mut self) -> Result<Launch<'a>, Error> {
        let (kernel, request) = (self.loaded.kernel(), &self.passed.request);
        let mismatch =
            self.mismatch.clone().or_else(|| self.first_mismatch()).or_else(|| match request.arguments.len() {
                _ if !request.known.is_empty() => Some("a `Vec`, `Option` or `Known` was passed whole".into()),
                given if given < self.loaded.0.signature.len() => Some(format!("argument {} is missing", given + 1)),
                _ => None,
            });
        if let Some(mismatch) = mismatch {
            let message = format!("{mismatch}, but it was exported as `{}`", self.loaded.signature());
            return Err(Error::LaunchCheck { kernel: kernel.name().into(), message, location: None });
        }
        self.passed.known(kernel.id());
        Ok(Launch { name: kernel.name(), key: key(kernel.id()), body: &|| {}, passed: self.passed })
    }

    /// Short for `finish()?.launch()`.
    pub fn launch(self) -> Result<(), Error> {
        self.finish()?.launch()
    }
}

fn is(position: usize, what: String) -> String {
    format!("argument {} is {what}", position + 1)
}
