//! Element-wise functions. Each is a function of the kernel language, so it has no second implementation.

use std::any::TypeId;
use std::hash::{Hash, Hasher};

use tile_ir::{KernelBuilder, Location, Value};

use crate::Element;
use crate::lang::Val;
use crate::lang::untyped::{tile_of, value_of, with_tracer};

/// A function of `Val`s that captures nothing, so that its type says all about it.
#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    pub result: tile_ir::Element,
    /// The line that applies it. It is no part of its identity, so a kernel shows those of its first use.
    pub location: Location,
    key: TypeId,
    trace: &'static (dyn Fn(&[Value]) -> Value + Sync),
}

macro_rules! arities {
    ($($name:ident($($Operand:ident $position:literal),*);)*) => {$(
        #[track_caller]
        pub fn $name<$($Operand: Element,)* T: Element, F>(name: &'static str, function: F) -> Function
        where
            F: Fn($(Val<$Operand>),*) -> Val<T> + Sync + 'static,
        {
            assert_eq!(size_of::<F>(), 0);
            // A box of no bytes allocates nothing.
            let trace = Box::leak(Box::new(move |values: &[Value]| value_of(function($(tile_of(values[$position])),*))));
            Function { name, result: T::ELEMENT, location: Location::caller(), key: TypeId::of::<F>(), trace }
        }
    )*};
}

impl Function {
    arities! {
        unary(A 0);
        binary(A 0, B 1);
        ternary(A 0, B 1, C 2);
    }

    /// Applies it to scalars, or to tiles of one shape, in a builder that the tracer has lent.
    pub fn record(&self, kernel: &mut KernelBuilder, operands: &[Value]) -> Value {
        kernel.set_location(self.location);
        kernel.map(operands, |kernel, scalars| with_tracer(kernel, || (self.trace)(scalars)))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        self.key == other.key
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}
