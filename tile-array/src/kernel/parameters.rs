//! A design as the parameter of a kernel, so that it is traced, cached and launched as any other is.

use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap};
use tile_core::array::AnyView;
use tile_core::device::lock;
use tile_core::lang::untyped::{self, tile_of, value_of, with_builder, with_tracer};
use tile_core::launch::{Arg, Passed};
use tile_core::prelude::*;
use tile_ir::{MAX_RANK, Value, View};
use tile_kernels::{Epilogue, Place, Sums};

use super::Kernel;
use super::design::{Design, Sweep};
use super::trace::{Product, Tracer};

/// Every design that has been launched, by its number. Like their traces, they last as long as the process.
struct Designs {
    numbers: FxHashMap<&'static Design, usize>,
    list: Vec<&'static Design>,
}

static DESIGNS: Mutex<Designs> =
    Mutex::new(Designs { numbers: FxHashMap::with_hasher(FxBuildHasher), list: Vec::new() });

fn number_of(design: &Design) -> usize {
    let Designs { numbers, list } = &mut *lock(&DESIGNS);
    numbers.get(design).copied().unwrap_or_else(|| {
        numbers.insert(*list.push_mut(Box::leak(Box::new(design.clone()))), list.len() - 1);
        list.len() - 1
    })
}

/// The host's side.
pub struct Arguments<'a> {
    kernel: &'a Kernel,
    tensors: &'a [AnyView<'a>],
}

impl<'a> Arguments<'a> {
    /// # Safety
    /// The views must be those of the kernel's tensors. Each that it writes must be borrowed exclusively, and meet none
    /// of the others.
    pub unsafe fn new(kernel: &'a Kernel, tensors: &'a [AnyView<'a>]) -> Self {
        Arguments { kernel, tensors }
    }

    pub fn design(&self) -> &'a Design {
        &self.kernel.design
    }

    /// The launch of a kernel that is not the library's. Profilers show its kind by its name.
    pub fn launch(self) -> Launch<'a> {
        let (design, grid) = (&self.kernel.design, self.kernel.grid);
        match design.sweep {
            _ if self.kernel.routine.is_some() => fused_product(self),
            _ if design.reduced.is_empty() => fused_map(self),
            Sweep::Share(_) => fused_parts(self),
            Sweep::Whole | Sweep::Loop(_) => fused_rows(self),
        }
        .grid::<MAX_RANK>(grid)
    }
}

impl<'a> Arg<'a, fn(Parameters)> for Arguments<'a> {
    fn pass<'s>(self, to: &mut Passed<'s>)
    where
        'a: 's,
    {
        let Kernel { design, scalars, .. } = self.kernel;
        to.known(number_of(design) as u64);
        for (&view, form) in self.tensors.iter().zip(&design.tensors).skip(design.library_tensors) {
            // SAFETY: the views were promised not to meet, and each block stores only at its own tile's indices.
            unsafe { to.any_tensor(view, form.is_written) };
        }
        design.scalars.iter().zip(scalars).for_each(|(&element, &bits)| to.any_scalar(element, bits));
    }
}

/// The kernel's side.
pub struct Parameters {
    pub(super) design: &'static Design,
    /// Those that the library does not pass.
    pub(super) tensors: Vec<View>,
    pub(super) scalars: Vec<Value>,
}

impl Parameter for Parameters {
    fn declare(name: &str) -> Parameters {
        let Known(number) = Known::<usize>::declare(name);
        let design = lock(&DESIGNS).list[number];
        let tensors = design.tensors.iter().enumerate().skip(design.library_tensors).map(|(position, form)| {
            let name = format!("{}{position}", if form.is_written { "out" } else { "in" });
            untyped::tensor(&name, form.element, form.rank, form.is_written)
        });
        let tensors = tensors.collect();
        Parameters { design, tensors, scalars: design.scalars.iter().copied().map(untyped::scalar).collect() }
    }
}

impl Epilogue for Parameters {
    fn apply(self, _: Sums, _: Place) -> Sums {
        unreachable!("the library calls `update`")
    }

    fn update(self, sums: Sums, place: Place, old: &dyn Fn() -> Sums) -> Sums {
        let (sums, (row, column)) = (value_of(sums), place.tile_index());
        let index = [place.batch, row, column].map(value_of);
        tile_of(with_builder(|kernel| {
            let old = &|kernel: &mut _| with_tracer(kernel, || value_of(old()));
            Tracer::epilogue(kernel, &self, Product { sums, old }, index)
        }))
    }
}

macro_rules! kernels {
    ($($name:ident)*) => {$(
        #[kernel]
        fn $name(work: Parameters) {
            run(&work);
        }
    )*};
}

kernels!(fused_map fused_rows fused_parts fused_product);

fn run(work: &Parameters) {
    with_builder(|kernel| Tracer::kernel(kernel, work));
}
