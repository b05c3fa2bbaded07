//! Launches: a kernel with its arguments, its grid and its options.

mod ahead;
mod argument;
mod atomic;
mod cuts;
mod lists;
mod loaded;
mod nested;
mod queueing;
mod recent;
mod rehearsal;
mod request;
mod unpacked;
#[doc(hidden)]
mod untyped;
mod witnesses;

use std::any::TypeId;
use std::sync::{Arc, PoisonError, RwLock};

pub use ahead::Ahead;
#[doc(hidden)]
pub use argument::Passed;
pub use argument::{Arg, Outliving, Partition};
pub use atomic::AtomicView;
pub use cuts::DataPartition;
pub use lists::{TensorList, TensorListMut};
pub use loaded::Call;
#[doc(hidden)]
pub use loaded::Loaded;
pub(crate) use rehearsal::Rehearsal;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use tile_ir::{Grid, MAX_RANK, TensorArgument};
#[doc(hidden)]
pub use unpacked::Unpacked;
pub use witnesses::{Segments, UniqueIds};

use self::ahead::Planned;
use self::request::Note;
use crate::device::{CodeReport, PreparedKernel, Report, TileLayout};
use crate::lang::chosen::{self, Chosen};
use crate::lang::parameter::Slot;
use crate::lang::tracer;
use crate::{Device, Error, Form, LaunchOptions};

/// A kernel's trace, with the types of the parameters that it declared.
#[derive(Clone)]
struct Trace {
    kernel: PreparedKernel,
    signature: Vec<Slot>,
}

/// Each instance of a generic kernel is a function of its own type.
type Key = (TypeId, SmallVec<[u64; 16]>);

static TRACES: RwLock<FxHashMap<Key, Arc<Trace>>> = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));

/// A kernel and its arguments, which it borrows. Calling a `#[kernel]` function makes one.
#[must_use = "a kernel does not run until `.launch()`"]
pub struct Launch<'a> {
    name: &'static str,
    key: TypeId,
    body: &'static (dyn Fn() + Sync),
    passed: Passed<'a>,
}

/// What a `#[kernel]` function returns. The key is the traced function, since the type of `body` also depends on how each
/// argument was passed, which would trace and compile a kernel once for an array and again for a view.
#[doc(hidden)]
pub fn launch<'a, Instance: 'static>(
    name: &'static str,
    _: Instance,
    body: &'static (dyn Fn() + Sync),
    passed: Passed<'a>,
) -> Launch<'a> {
    Launch { name, key: TypeId::of::<Instance>(), body, passed }
}

impl<'a> Launch<'a> {
    /// Sets the number of blocks along each axis, for a kernel with no partition to set it.
    pub fn grid<const RANK: usize>(mut self, blocks: [usize; RANK]) -> Self {
        const { assert!(RANK <= MAX_RANK, "a grid has at most 6 axes") };
        // A size that saturates is past the limit on blocks either way.
        let grid = *self.passed.request.grid.insert(padded(blocks.map(|size| size.try_into().unwrap_or(u32::MAX))));
        grid.0.into_iter().for_each(|size| self.passed.request.note(Note::GridSize, size.into()));
        self
    }

    /// Sets the tile extents that [`chosen(0)`](crate::lang::chosen()) and so on stand for. Each is a power of two, and
    /// the kernel is traced once for each list of them.
    #[inline]
    pub fn extents<const COUNT: usize>(mut self, extents: [usize; COUNT]) -> Self {
        const { assert!(COUNT <= MAX_RANK, "a launch chooses at most 6 extents") };
        let extents =
            std::array::from_fn(|index| extents.get(index).map_or(0, |&it| it.try_into().unwrap_or(u32::MAX)));
        self.passed.request.extents = extents;
        extents.as_chunks().0.iter().for_each(|&[low, high]| self.passed.known(u64::from(high) << 32 | u64::from(low)));
        self
    }

    /// Sets the number of warps in a block. By default the compiler chooses.
    #[inline]
    pub fn warps(mut self, warps: u32) -> Self {
        self.passed.request.options.warps = Some(warps);
        self.passed.request.note(Note::Warps, warps.into());
        self
    }

    /// Sets how many steps of a loop have their loads in flight at once. By default the compiler chooses.
    #[inline]
    pub fn stages(mut self, stages: u32) -> Self {
        self.passed.request.options.stages = Some(stages);
        self.passed.request.note(Note::Stages, stages.into());
        self
    }

    /// Starts blocks in bands of so many rows of the grid, column by column, so that those which run together share
    /// operands in the cache. It is a power of two, and 1 is row-major order. By default the compiler chooses.
    #[inline]
    pub fn band(mut self, rows: u32) -> Self {
        self.passed.request.options.band = Some(rows);
        self.passed.request.note(Note::Band, rows.into());
        self
    }

    /// Sets how many blocks, 1 or 2, load their common operand together, where the kernel loads through TMA.
    #[inline]
    pub fn cluster(mut self, blocks: u32) -> Self {
        self.passed.request.options.cluster = Some(blocks);
        self.passed.request.note(Note::Cluster, blocks.into());
        self
    }

    /// Sets whether each multiprocessor keeps its blocks for many tiles, where the kernel loads through TMA.
    #[inline]
    pub fn persistent(mut self, persistent: bool) -> Self {
        self.passed.request.options.persistent = Some(persistent);
        self.passed.request.note(Note::Persistent, persistent.into());
        self
    }

    /// Makes each choice that `options` makes, except for forms, which go by name.
    pub fn options(mut self, options: &LaunchOptions) -> Self {
        let counts = [options.warps, options.stages, options.band, options.cluster];
        for (count, set) in counts.into_iter().zip([Self::warps, Self::stages, Self::band, Self::cluster]) {
            self = count.into_iter().fold(self, set);
        }
        self = options.overlap.into_iter().fold(self, Self::overlap);
        self = options.label.into_iter().fold(self, Self::label);
        options.persistent.into_iter().fold(self, Self::persistent)
    }

    /// Sets whether the kernel may be started while the one before it on its stream is still ending, which hides the
    /// gap between short kernels. It touches no memory until that one is done. This needs sm_90a, is ignored elsewhere,
    /// and by default is on only in a graph.
    #[inline]
    pub fn overlap(mut self, overlap: bool) -> Self {
        self.passed.request.options.overlap = Some(overlap);
        self.passed.request.note(Note::Overlap, overlap.into());
        self
    }

    /// Adds a label to the kernel's name, where profilers and `tracing` show it. The driver loads the code once for each.
    #[inline]
    pub fn label(mut self, label: &'static str) -> Self {
        self.passed.request.options.label = Some(label);
        self.passed.request.note(Note::Label, label.as_ptr().addr() as u64);
        self.passed.request.note(Note::Label, label.len() as u64);
        self
    }

    /// Sets the form of the tensor parameter with this name, which is one of the kernel's first 16.
    pub fn form(mut self, name: &str, form: Form) -> Self {
        match self.position_of(name) {
            Ok(position) => {
                self.passed.request.options.forms[position] = Some(form);
                self.passed.request.note(Note::Form, (position as u64) << 8 | form as u64);
            }
            Err(error) => {
                self.passed.request.refusal.get_or_insert(error);
                self.passed.request.note(Note::Refused, 0);
            }
        }
        self
    }

    fn position_of(&self, name: &str) -> Result<usize, Error> {
        let trace = self.cached_trace()?;
        // A list spans all the memory between its items, so it has no form but its own.
        let tensors = trace.kernel.ir().tensors.values().zip(self.passed.request.tensors()).enumerate();
        let choices =
            tensors.take(LaunchOptions::MAX_FORMS).filter(|(_, (_, (slot, _)))| !matches!(slot, Slot::Item { .. }));
        let choices: Vec<_> = choices.map(|(position, (tensor, _))| (position, &tensor.name)).collect();
        choices.iter().find(|choice| choice.1 == name).map(|choice| choice.0).ok_or_else(|| Error::UnknownTensor {
            kernel: self.name.into(),
            name: name.into(),
            choices: choices.iter().map(|choice| choice.1.clone()).collect(),
        })
    }

    /// Checks the arguments and queues the kernel on their device. The first launch traces and compiles it.
    ///
    /// An `Err` means that nothing was written. A check that fails while the kernel runs is returned by the next read
    /// or `synchronize`. A kernel that prints is waited for, and so this returns its failed check.
    #[inline]
    pub fn launch(self) -> Result<(), Error> {
        match self.passed.request.queueing.is_plain() {
            true => recent::queue(&self),
            false => self.queue_as_asked(),
        }
    }

    /// Launches, and returns what the kernel's `print!` and `println!` would have written.
    ///
    /// ```
    /// # use tile_dsl::prelude::*;
    /// #[kernel]
    /// fn show(x: &mut Tensor_1<f32, 2>) {
    ///     println!("block {}: {:.1}", x.tile_index(), x.load());
    /// }
    ///
    /// let mut x = Device::cpu().upload([3], &[1.0, 2.5, -3.0])?;
    /// assert_eq!(show(x.partition()).printed()?, "block 0: [1.0, 2.5]\nblock 1: [-3.0]\n");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn printed(self) -> Result<String, Error> {
        crate::device::printing::capture(|| self.launch())
    }

    /// The PTX that [`launch`](Self::launch) would run. The CPU device has none.
    pub fn ptx(&self) -> Result<String, Error> {
        Ok(self.code()?.ptx)
    }

    /// Which lane and register hold each element of each tile, in the code that [`launch`](Self::launch) would run.
    /// The CPU device has no such code.
    pub fn layouts(&self) -> Result<Vec<TileLayout>, Error> {
        Ok(self.code()?.layouts)
    }

    fn code(&self) -> Result<CodeReport, Error> {
        let Report { code, device, .. } = self.report()?;
        code.ok_or(Error::NoPtx { device })
    }

    /// Describes the code that [`launch`](Self::launch) would run: its variant, its tensors' forms, its shared memory,
    /// and each fast path that it does not take, with the reason.
    pub fn report(&self) -> Result<Report, Error> {
        let planned = Planned::of(self)?;
        planned.device.report(&planned.kernel, &planned.arguments(), &planned.options)
    }

    /// Compiles and loads the code that [`launch`](Self::launch) would run. [`Ahead`] does so for many at once.
    pub fn compile(&self) -> Result<(), Error> {
        Planned::of(self)?.compile()
    }

    /// Traces the kernel afresh, past the cache, for tools that read its IR or time its compilation.
    #[doc(hidden)]
    pub fn trace(&self) -> Result<PreparedKernel, Error> {
        Ok(self.cold_trace()?.kernel)
    }

    /// The device of all the tensors.
    pub(crate) fn device(&self) -> Result<&'a Device, Error> {
        let device = self.passed.device.ok_or_else(|| self.no_tensor())?;
        let Some((stranger, ref owner)) = self.passed.request.stranger else { return Ok(device) };
        Err(Error::WrongDevice {
            kernel: self.name.into(),
            parameter: self.cached_trace()?.kernel.ir().tensors.values().as_slice()[stranger].name.clone(),
            device: device.name().to_owned(),
            owner: owner.name().to_owned(),
        })
    }

    /// A kernel with no tensor has no device. A mistake in its body is the more useful error.
    #[cold]
    fn no_tensor(&self) -> Error {
        self.cached_trace().err().unwrap_or(Error::NoTensor { kernel: self.name.into() })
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
    fn retrace(&self) -> Result<(), Error> {
        let trace = Arc::new(self.cold_trace()?);
        TRACES.write().unwrap_or_else(PoisonError::into_inner).insert(self.trace_key(), trace);
        recent::forget_all();
        Ok(())
    }

    fn cached_trace(&self) -> Result<Arc<Trace>, Error> {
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

    /// The one grid that every partition, and any explicit grid, asks for. An option that was refused is an error here.
    fn agreed_grid(&self) -> Result<Grid, Error> {
        if let Some(refusal) = &self.passed.request.refusal {
            return Err(refusal.clone());
        }
        if let Some((tensors, problem)) = &self.passed.request.cuts.refusal {
            let trace = self.cached_trace()?;
            let name = |&tensor: &usize| format!("`{}`", trace.kernel.ir().tensors.values().as_slice()[tensor].name);
            let message = format!("{} {problem}", tensors.iter().map(name).collect::<Vec<_>>().join(" and "));
            return Err(Error::LaunchCheck { kernel: self.name.into(), message, location: None });
        }
        let request = &self.passed.request;
        let cut = request.cuts.grids.iter().map(|&(position, ref cut)| {
            let (_, tensor) = request.tensors().nth(position).expect("it was passed");
            (Some(position), cut.grid(&tensor, &request.extents))
        });
        let partitions =
            self.passed.request.tensors().enumerate().filter_map(|(position, (slot, tensor))| match slot {
                Slot::Piece(_, piece) => Some((Some(position), pieces(&tensor, piece, &self.passed.request.extents))),
                _ => None,
            });
        let mut grids = partitions.chain(cut).chain(self.passed.request.grid.map(|grid| (None, grid)));
        let first = grids.next().ok_or_else(|| Error::NoGrid { kernel: self.name.into() })?;
        let Some(second) = grids.find(|other| other.1 != first.1) else { return Ok(first.1) };

        let trace = self.cached_trace()?;
        let names = trace.kernel.ir().tensors.values().as_slice();
        let rank = first.1.rank().max(second.1.rank());
        let describe = |(tensor, grid): (Option<usize>, Grid)| {
            let source = tensor.map_or("`.grid`".into(), |tensor| format!("the partition of `{}`", names[tensor].name));
            (source, grid.0[..rank].to_vec())
        };
        Err(Error::GridsDisagree { kernel: self.name.into(), first: describe(first), second: describe(second) })
    }
}

/// How many pieces a tensor has along each axis.
fn pieces(tensor: &TensorArgument, piece: &[i32], extents: &Chosen) -> Grid {
    let size = |size| chosen::resolve(size, extents).expect("the trace has resolved the piece's extents");
    let count = |(extent, &piece): (u32, &i32)| u32::try_from(size(piece)).map_or(1, |size| extent.div_ceil(size));
    padded(tensor.extents.into_iter().zip(piece).map(count))
}

fn padded(sizes: impl IntoIterator<Item = u32>) -> Grid {
    let mut grid = Grid([1; MAX_RANK]);
    grid.0.iter_mut().zip(sizes).for_each(|(slot, size)| *slot = size);
    grid
}
