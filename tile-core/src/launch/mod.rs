//! Launches: a kernel with its arguments, its grid and its options.

mod ahead;
mod argument;
mod atomic;
mod cuts;
mod grid;
mod lists;
mod loaded;
mod nested;
mod options;
mod queueing;
mod recent;
mod rehearsal;
mod request;
mod traces;
mod unpacked;
#[doc(hidden)]
mod untyped;
mod witnesses;

use std::any::TypeId;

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
#[doc(hidden)]
pub use unpacked::Unpacked;
pub use witnesses::{Segments, UniqueIds};

use self::ahead::Planned;
use crate::device::{CodeReport, Report, TileLayout};
use crate::{Device, Error};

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

    /// The device of all the tensors.
    pub(crate) fn device(&self) -> Result<&'a Device, Error> {
        let device = self.passed.device.ok_or_else(|| self.no_tensor())?;
        let Some((stranger, ref owner)) = self.passed.request.stranger else { return Ok(device) };
        Err(Error::WrongDevice {
            kernel: self.name.into(),
            parameter: self.cached_trace()?.tensor_name(stranger).into(),
            device: device.name().to_owned(),
            owner: owner.name().to_owned(),
        })
    }

    /// A kernel with no tensor has no device. A mistake in its body is the more useful error.
    #[cold]
    fn no_tensor(&self) -> Error {
        self.cached_trace().err().unwrap_or(Error::NoTensor { kernel: self.name.into() })
    }
}
