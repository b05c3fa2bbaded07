//! The way from a kernel and its arguments to a device's backend.

use std::sync::atomic::Ordering;

use tile_ir::{Arguments, Grid};

use super::order::Job;
use super::pointers::Pointers;
use super::stream::Target;
use super::{Device, LaunchOptions, Memo, PreparedKernel, Report, Use, foreign, printing};
use crate::Error;

impl Device {
    /// Checks a launch, and queues it on the current stream or adds it to the graph that is being recorded.
    ///
    /// # Safety
    /// The arguments must match the kernel's parameters in number, element and rank, and each tensor must be a view
    /// of `uses`, which are buffers of this device. Those that the kernel writes must be marked so and borrowed
    /// exclusively, and the others shared, until this returns. The grid must be the one that each writable tensor's
    /// partition gives, or blocks could race.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn launch(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        uses: &[Use<'_>],
        options: &LaunchOptions,
        memo: &mut Memo,
    ) -> Result<(), Error> {
        let is_checked = memo.direct.is_some_and(|checks_scalars| memo.likeness.keeps(checks_scalars));
        // SAFETY: a like launch passed the checks and went straight to the backend, and the caller promises the rest.
        unsafe {
            if is_checked {
                self.refuse_overlap(kernel, arguments, uses)?;
                return self.queue_kernel(kernel, arguments, uses, options, memo);
            }
            match kernel.ir().prints.is_empty() {
                true => self.check_and_queue(kernel, arguments, uses, options, memo),
                false => printing::launch(self, kernel, arguments, uses, options),
            }
        }
    }

    /// # Safety
    /// As for [`Device::launch`], with the log among the arguments if the kernel prints.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn check_and_queue(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        uses: &[Use<'_>],
        options: &LaunchOptions,
        memo: &mut Memo,
    ) -> Result<(), Error> {
        let checks_scalars = kernel.program().checks_scalars();
        if !memo.likeness.keeps(checks_scalars) {
            self.check(kernel, arguments)?;
        }
        self.refuse_overlap(kernel, arguments, uses)?;
        let (is_empty, asks_for_pointers) = (arguments.grid.0.contains(&0), Pointers::are_asked(options));
        memo.direct = (!is_empty && !asks_for_pointers).then_some(checks_scalars);
        if is_empty {
            return Ok(());
        }
        // SAFETY: the checks passed, and the caller promises the rest.
        unsafe {
            match asks_for_pointers {
                false => self.queue_kernel(kernel, arguments, uses, options, memo),
                true => Pointers::launch(self, kernel, arguments, uses, options, memo),
            }
        }
    }

    /// # Safety
    /// As for [`launch`](Self::launch), with the checks passed and a grid that is not empty.
    #[inline(always)]
    pub(super) unsafe fn queue_kernel(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        uses: &[Use<'_>],
        options: &LaunchOptions,
        memo: &mut Memo,
    ) -> Result<(), Error> {
        let is_traced = tracing::level_filters::LevelFilter::current() >= tracing::Level::TRACE;
        let lane = self.plain_lane().filter(|_| !is_traced && self.0.fault.get().is_none());
        let Some((lane, begun)) = lane.and_then(|lane| Some((lane, self.order().begin_at_home(lane, uses)?))) else {
            // SAFETY: the caller's promise.
            return unsafe { self.order_or_record_kernel(kernel, arguments, uses, options, memo) };
        };
        // SAFETY: the stream follows every conflicting use, and the caller promises the rest.
        if let Err(error) = unsafe { self.backend().launch(begun.pulse.stream(), kernel, arguments, options, memo) } {
            return Err(self.note(error));
        }
        self.order().end_at_home(begun, lane, uses, kernel.lasting_name());
        Ok(())
    }

    /// # Safety
    /// As for [`queue_kernel`](Self::queue_kernel).
    #[cold]
    #[inline(never)]
    unsafe fn order_or_record_kernel(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        uses: &[Use<'_>],
        options: &LaunchOptions,
        memo: &mut Memo,
    ) -> Result<(), Error> {
        self.target(|target| match target {
            Target::Lane(lane) => {
                let (label, blocks) = (options.label, arguments.grid.blocks());
                tracing::trace!(kernel = kernel.name(), label, device = self.name(), stream = lane, blocks, "launch");
                // SAFETY: the stream follows every conflicting use, and the caller promises the rest.
                self.submit(lane, uses, Job::Kernel(kernel.lasting_name()), |_, stream| unsafe {
                    self.backend().launch(stream, kernel, arguments, options, memo)
                })
            }
            Target::Recording(recording) => {
                // The device does not see this launch, so what it kept would be taken for that of a like one.
                memo.kept = None;
                recording.add_launch(kernel, arguments, uses, options)
            }
        })
    }

    #[inline]
    fn refuse_overlap(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        uses: &[Use<'_>],
    ) -> Result<(), Error> {
        if self.0.has_foreign.load(Ordering::Relaxed) {
            foreign::refuse_overlap(kernel, arguments, uses)
        } else {
            Ok(())
        }
    }

    /// Checks a launch, and compiles and loads its code.
    #[doc(hidden)]
    pub fn compile(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
    ) -> Result<(), Error> {
        let arguments = &Arguments { tensors: &printing::with_log(kernel, arguments, 0), ..*arguments };
        self.check(kernel, arguments)?;
        let plan = Pointers::plan(kernel, arguments, options);
        let is_empty = arguments.grid.0.contains(&0);
        self.call(
            |_| if is_empty { Ok(()) } else { self.backend().compile(kernel, &plan.arguments(arguments), options) },
        )
    }

    /// Checks a launch, and describes the code that it would run.
    #[doc(hidden)]
    pub fn report(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
    ) -> Result<Report, Error> {
        let arguments = &Arguments { tensors: &printing::with_log(kernel, arguments, 0), ..*arguments };
        self.check(kernel, arguments)?;
        let plan = Pointers::plan(kernel, arguments, options);
        let mut report = self.backend().report(kernel, &plan.arguments(arguments), options)?;
        report.code.iter_mut().for_each(|code| code.slow_paths.extend(plan.describe_copies(kernel)));
        Ok(report)
    }

    /// Everything that can refuse a launch by its arguments alone, so that all devices refuse alike.
    pub(crate) fn check(&self, kernel: &PreparedKernel, arguments: &Arguments<'_>) -> Result<(), Error> {
        if arguments.grid.blocks() > Grid::MAX_BLOCKS {
            let grid = arguments.grid.0[..arguments.grid.rank()].to_vec();
            return Err(Error::GridTooLarge { kernel: kernel.name().to_owned(), grid });
        }
        kernel.check_launch(arguments)
    }
}
