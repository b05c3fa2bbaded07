//! Calls of the kernel library. Each is built only for the elements that a program uses.

use std::hash::{Hash, Hasher};

use tile_core::array::AnyView;
use tile_core::prelude::*;
use tile_ir::Element as Kind;
use tile_kernels::{Call, Operation, Reduction, matmul, scan_rows};

use crate::kernel::{Arguments, Parameters};
use crate::run::Settings;

/// The output and the inputs of a call, the work that is fused after it, and how to launch it.
///
/// Whoever makes one promises that the output overlaps neither itself nor anything that is read.
pub struct Job<'a> {
    pub tensors: &'a [AnyView<'a>],
    pub epilogue: Arguments<'a>,
    pub settings: &'a Settings,
}

#[derive(Clone, Copy)]
pub enum Routine {
    /// A tuned product of batches, which gives `f32`s and can store any `Float`.
    Product(fn(Job<'_>) -> Result<(), Error>),
    /// A product of integers or of `f64`s, for which the library has no kernel.
    OwnProduct,
    /// A scan of each row.
    Scan(fn(Job<'_>) -> Result<(), Error>),
}

/// A node's name and its operands' elements decide its routine, so this adds nothing to a comparison of nodes.
impl PartialEq for Routine {
    fn eq(&self, _: &Routine) -> bool {
        true
    }
}

impl Eq for Routine {}

impl Hash for Routine {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Routine {
    pub fn product<E: Factor>() -> &'static Routine {
        macro_rules! tuned {
            ($($kind:ident $factor:ty),*) => {
                $(if const { matches!(E::ELEMENT, Kind::$kind) } { &Routine::Product(product::<$factor>) } else)* {
                    &Routine::OwnProduct
                }
            };
        }
        tuned!(F32 f32, Tf32 tf32, F16 f16, Bf16 bf16, E4m3 e4m3, E5m2 e5m2)
    }

    pub fn scan<E: Number, const MULTIPLIES: bool>() -> &'static Routine {
        const { &Routine::Scan(scan::<E, MULTIPLIES>) }
    }

    /// Whether its kernel can store this element.
    pub fn stores(self, element: Kind) -> bool {
        !matches!(self, Routine::Product(_)) || matches!(element, Kind::F32 | Kind::F16 | Kind::Bf16)
    }
}

fn product<A: Factor<Accumulator = f32>>(job: Job<'_>) -> Result<(), Error> {
    match job.tensors[0].element() {
        Kind::F16 => product_into::<f16, A>(job),
        Kind::Bf16 => product_into::<bf16, A>(job),
        _ => product_into::<f32, A>(job),
    }
}

fn product_into<C: Float, A: Factor<Accumulator = f32>>(job: Job<'_>) -> Result<(), Error> {
    // SAFETY: the job's promise.
    let c = unsafe { job.tensors[0].typed_mut::<C, 3>() };
    let call = matmul(c, job.tensors[1].typed::<A, 3>(), job.tensors[2].typed::<A, 3>());
    let call = call.spare_tiles(job.epilogue.design().spare_tiles()).epilogue::<Parameters>(job.epilogue);
    launch(job.settings.product_tiles.into_iter().fold(call, Call::tiles), job.settings)
}

fn scan<E: Number, const MULTIPLIES: bool>(job: Job<'_>) -> Result<(), Error> {
    let reduction = if MULTIPLIES { Reduction::Product } else { Reduction::Sum };
    // SAFETY: the job's promise.
    let out = unsafe { job.tensors[0].typed_mut::<E, 2>() };
    launch(scan_rows(out, job.tensors[1].typed::<E, 2>(), reduction, Direction::Forward), job.settings)
}

fn launch(call: Call<impl Operation>, settings: &Settings) -> Result<(), Error> {
    if settings.recompile { call.recompile() } else { call }.options(settings.options).launch()
}
