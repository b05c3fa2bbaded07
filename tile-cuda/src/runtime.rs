//! A device that runs PTX, over any [`Driver`].

use std::sync::Arc;

use tile_core::device::{Backend, Likeness, Memo, Origin, PreparedKernel, Queues, RawStream};
use tile_core::{Device, Error, Hardware, LaunchOptions, Report};
use tile_ir::Arguments;

use crate::checks::Checks;
use crate::driver::{self, Driver, Properties};
use crate::kernels::{Kernels, Variant};
use crate::ready::Ready;

/// Opens `sim:sm_80`, `sim:sm_90a`, `cuda` or `cuda:N`.
pub fn open(name: &str) -> Result<Device, Error> {
    Runtime::open(driver::open(name)?)
}

pub(crate) struct Runtime {
    driver: Box<dyn Driver>,
    checks: Checks,
    kernels: Kernels,
}

impl Runtime {
    pub fn open(driver: Box<dyn Driver>) -> Result<Device, Error> {
        let checks = Checks::open(&*driver)?;
        Ok(Device::new(Runtime { driver, checks, kernels: Kernels::default() }))
    }

    pub fn driver(&self) -> &dyn Driver {
        &*self.driver
    }

    fn choose(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
    ) -> Result<Arc<Variant>, Error> {
        self.kernels.choose(kernel, arguments, options, self.driver.properties(), &self.checks)
    }

    /// Chooses the code for a launch, which is compiled and loaded now if it is new.
    #[cold]
    #[inline(never)]
    fn make_ready(
        &self,
        (ready, likeness): (&mut Ready, Likeness),
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
    ) -> Result<(), Error> {
        let variant = self.choose(kernel, arguments, options)?;
        let function = variant.load(self.driver(), kernel.name(), options.label)?;
        ready.first_check = variant.first_check;
        if likeness == Likeness::Unlike || ready.is_full() || !ready.runs(&variant.compiled) {
            ready.set(&variant.compiled, function, arguments, || self.checks.current_word(self.driver()));
        }
        Ok(())
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // SAFETY: a device waits for all its streams before it drops its backend.
        unsafe { self.checks.close(&*self.driver) }
    }
}

// SAFETY: a launch runs code that was compiled for its kernel and serves its arguments.
unsafe impl Backend for Runtime {
    fn queues(&self) -> &dyn Queues {
        &*self.driver
    }

    fn hardware(&self) -> Option<Hardware> {
        let Properties { capability, multiprocessors, shared_bytes, .. } = *self.driver.properties();
        Some(Hardware { capability, multiprocessors, shared_bytes })
    }

    unsafe fn launch(
        &self,
        stream: RawStream,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
        memo: &mut Memo,
    ) -> Result<(), Error> {
        let (ready, likeness) = memo.recall::<Ready>();
        if !likeness.keeps(ready.rests_on_scalars) || ready.is_full() {
            self.make_ready((ready, likeness), kernel, arguments, options)?;
        }
        // SAFETY: the code serves these arguments, and the caller vouches for them and for the kernel.
        unsafe { ready.launch(self.driver(), stream, arguments) }
    }

    fn compile(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
    ) -> Result<(), Error> {
        self.choose(kernel, arguments, options)?.load(self.driver(), kernel.name(), options.label).map(drop)
    }

    fn report(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
    ) -> Result<Report, Error> {
        let variant = self.choose(kernel, arguments, options)?;
        Ok(Report {
            kernel: kernel.name().to_owned(),
            device: self.driver.name().to_owned(),
            blocks: variant.compiled.blocks(arguments).into(),
            code: Some(self.kernels.describe(kernel, &variant, options.label)),
        })
    }

    fn count(&self, device: &Device, work: &mut dyn FnMut() -> Result<(), Error>) -> Option<Result<u64, Error>> {
        crate::cost::count(device, work)
    }

    fn before_replay(&self) {
        self.checks.before_replay(self.driver());
    }

    fn failed_checks(&self, has_waited: bool) -> Result<Vec<(Origin, Error)>, Error> {
        self.checks.failed(self.driver(), has_waited)
    }
}
