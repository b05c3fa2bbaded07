//! Each thread's recent launches. One that has the shape of an earlier one skips the trace's lookup, the checks and the
//! choice of code, since all of those would come out as before.

use std::any::TypeId;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use tile_ir::{Arguments, Grid, TensorArgument};

use super::Launch;
use super::request::{Request, take};
use super::traces::Trace;
use crate::Error;
use crate::device::{Likeness, Memo, Open};

/// The shapes that are remembered for each kernel. Past this many, new ones replace them in turn.
const SHAPES: usize = 16;

/// Counts the times that a trace has been replaced, after which every thread must look its kernels up again.
static GENERATION: AtomicU64 = AtomicU64::new(0);

pub(super) fn forget_all() {
    GENERATION.fetch_add(1, Ordering::Release);
}

thread_local! {
    static RECENT: Cell<Option<Box<FxHashMap<TypeId, Shapes>>>> = const { Cell::new(None) };
}

/// The last launch of one shape. It succeeded.
struct Last {
    shape: Vec<u64>,
    /// It keeps no device open, but while it lasts no other can have its address.
    device: Weak<Open>,
    trace: Arc<Trace>,
    tensors: Vec<TensorArgument>,
    scalars: Vec<u64>,
    grid: Grid,
    memo: Memo,
}

impl Last {
    /// Takes the addresses and scalars of a request.
    ///
    /// # Safety
    /// It must have the same shape.
    #[inline]
    unsafe fn follow(&mut self, request: &Request) -> &mut Last {
        self.memo.likeness = Likeness::Moved;
        let (mut tensor, mut scalar) = (self.tensors.as_mut_ptr(), self.scalars.as_mut_ptr());
        for argument in &request.arguments {
            // SAFETY: the shapes agree, so there is one tensor or scalar for each such argument.
            unsafe {
                if argument.is_tensor() {
                    (*tensor).address = argument.value;
                    tensor = tensor.add(1);
                } else {
                    if scalar.replace(argument.value) != argument.value {
                        self.memo.likeness = Likeness::OtherScalars;
                    }
                    scalar = scalar.add(1);
                }
            }
        }
        self
    }
}

#[derive(Default)]
struct Shapes {
    list: Vec<Last>,
    /// The one to be replaced next.
    oldest: usize,
    generation: u64,
}

impl Shapes {
    /// Makes a place for a launch of a new shape, with the storage of an old one if the list is full.
    #[cold]
    #[inline(never)]
    fn add(&mut self, launch: &Launch<'_>) -> Result<&mut Last, Error> {
        let (trace, grid, device) = (launch.cached_trace()?, launch.agreed_grid()?, launch.device()?.downgrade());
        let (mut shape, mut tensors, mut scalars, mut memo) = Default::default();
        let mut index = self.list.len();
        if index == SHAPES {
            (index, self.oldest) = (self.oldest, (self.oldest + 1) % SHAPES);
            Last { shape, tensors, scalars, memo, .. } = self.list.remove(index);
        }
        Vec::clone_from(&mut shape, &launch.passed.request.shape);
        launch.passed.request.unpack(&mut tensors, &mut scalars);
        let memo = Memo { likeness: Likeness::Unlike, ..memo };
        Ok(self.list.insert_mut(index, Last { shape, device, trace, tensors, scalars, grid, memo }))
    }

    #[cold]
    #[inline(never)]
    fn restart(&mut self, generation: u64) {
        *self = Shapes { generation, ..Shapes::default() };
    }

    #[inline]
    fn queue(&mut self, launch: &Launch<'_>) -> Result<(), Error> {
        let (request, Some(device)) = (&*launch.passed.request, launch.passed.device) else {
            return Err(launch.no_tensor());
        };
        let generation = GENERATION.load(Ordering::Acquire);
        if self.generation != generation {
            self.restart(generation);
        }
        let Last { trace, tensors, scalars, grid, memo, .. } =
            match self.list.iter_mut().find(|last| device.is(&last.device) && last.shape == request.shape) {
                // SAFETY: the shapes were just compared.
                Some(last) => unsafe { last.follow(request) },
                None => self.add(launch)?,
            };
        let arguments = Arguments { tensors, scalars, grid: *grid };
        // SAFETY: `add` saw that this shape has the trace's signature and one device, and made the grid from its
        // partitions. `Arg` took each tensor from a view, borrowed for the launch's life: exclusively for a partition.
        unsafe { device.launch(&trace.kernel, &arguments, launch.passed.used(), &request.options, memo) }
    }
}

#[cold]
#[inline(never)]
fn first_launch(recent: &mut FxHashMap<TypeId, Shapes>, key: TypeId) -> &mut Shapes {
    recent.entry(key).or_default()
}

/// Checks a launch and queues it.
pub(super) fn queue(launch: &Launch<'_>) -> Result<(), Error> {
    let mut recent = take(&RECENT);
    let shapes = match recent.get_mut(&launch.key) {
        Some(shapes) => shapes,
        None => first_launch(&mut recent, launch.key),
    };
    // An error forgets every launch, so none is ever taken to be like one that failed.
    shapes.queue(launch)?;
    _ = RECENT.try_with(|variable| variable.set(Some(recent)));
    Ok(())
}
