//! The way in for kernels that are generated as IR, whose types are known only at run time.

use std::mem;

use tile_ir::{Element, KernelBuilder, Value, View};

use super::parameter::{self, Slot};
use super::tracer::{Input, record};
use super::{Operand, Tile};

/// Adds a parameter for [`Passed::any_tensor`](crate::launch::Passed::any_tensor). Its accesses are plain.
pub fn tensor(name: &str, element: Element, rank: usize, is_written: bool) -> View {
    let lens = parameter::add_tensor(name, *Slot::of_any_tensor(element, rank, is_written));
    record(|tracer| tracer.lens(lens).view.ordered(None))
}

/// Adds a parameter for [`Passed::any_scalar`](crate::launch::Passed::any_scalar).
pub fn scalar(element: Element) -> Value {
    let handle = parameter::scalar(element);
    record(|tracer| tracer.value(Input::Traced(handle)))
}

pub fn value_of<T: Tile>(tile: T) -> Value {
    record(|tracer| tracer.value(Operand::<T::Element, T::Shape>::input(tile)))
}

/// The verifier refuses the kernel if the value has another type.
pub fn tile_of<T: Tile>(value: Value) -> T {
    T::from_handle(record(|tracer| tracer.handle(value)))
}

/// Lends out the builder of the kernel that is being traced.
pub fn with_builder<T>(work: impl FnOnce(&mut KernelBuilder) -> T) -> T {
    let mut kernel = KernelBuilder::new("");
    trade(&mut kernel);
    let result = work(&mut kernel);
    trade(&mut kernel);
    result
}

/// Hands a builder that is on loan back to the tracer, while typed code runs.
pub fn with_tracer<T>(kernel: &mut KernelBuilder, work: impl FnOnce() -> T) -> T {
    trade(kernel);
    let result = work();
    trade(kernel);
    result
}

fn trade(kernel: &mut KernelBuilder) {
    record(|tracer| mem::swap(&mut tracer.kernel, kernel));
}
