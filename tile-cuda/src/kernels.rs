//! The code that one device has compiled.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustc_hash::FxHashMap;
use tile_core::device::{CodeReport, PreparedKernel, TileLayout, dump, lock};
use tile_core::{Error, Form, LaunchOptions};
use tile_ir::Arguments;
use tile_ptx::{Architecture, Compiled, Options, Placement, Target};

use crate::checks::Checks;
use crate::driver::{Driver, Function, Properties};
use crate::export::Code;

/// Once a kernel has so many variants with one set of options, a launch makes do with any that can run it.
const MANY_VARIANTS: usize = 64;

/// Code stays loaded for as long as its device, since a graph may use it. So past this many, a launch is refused.
const MOST_VARIANTS: usize = 1024;

const FORMS: [(Form, tile_ptx::Form); 3] = [
    (Form::Pointer, tile_ptx::Form::Pointer),
    (Form::Descriptor, tile_ptx::Form::Descriptor),
    (Form::TensorMap, tile_ptx::Form::TensorMap),
];

/// A launch's options, as the compiler takes them.
pub fn compiler_options(options: &LaunchOptions) -> Options {
    let LaunchOptions { warps, stages, band, cluster, persistent, overlap, forms, label: _ } = *options;
    let forms = forms.map(|chosen| FORMS.iter().find(|pair| Some(pair.0) == chosen).map(|pair| pair.1));
    Options { warps, stages, band, cluster, persistent, dependent: overlap == Some(true), forms }
}

/// Compiles for the `device` that has this target.
pub(crate) fn compile(
    kernel: &PreparedKernel,
    arguments: &Arguments<'_>,
    target: &Target,
    options: &Options,
    device: &str,
) -> Result<Compiled, Error> {
    let compiled = tile_ptx::compile(kernel.ir(), arguments, target, options);
    compiled.map_err(|reason| Error::Compile {
        kernel: kernel.name().into(),
        device: device.into(),
        reason: Arc::new(reason),
    })
}

/// Whether the code is right for a launch, though it may have been compiled for worse views or more axes of blocks.
pub(crate) fn serves(compiled: &Compiled, arguments: &Arguments<'_>) -> bool {
    compiled.accepts(arguments) || {
        let mut guards = compiled.guards.clone();
        guards.narrow_to(arguments);
        guards.hold(arguments)
    }
}

/// The compiler specialises on facts about a launch, such as alignment, so one kernel has a few of these.
pub(crate) struct Variant {
    options: Options,
    pub compiled: Arc<Compiled>,
    /// Where the kernel's checks start in the device's table.
    pub first_check: u32,
    /// The loaded code under each label, from its first launch on.
    functions: Mutex<Vec<(Option<&'static str>, Function)>>,
}

impl Variant {
    /// A label goes into the entry's name, which is the one thing that every profiler shows, even inside a graph.
    pub fn load(&self, driver: &dyn Driver, kernel: &str, label: Option<&'static str>) -> Result<Function, Error> {
        let mut functions = lock(&self.functions);
        if let Some(&(_, function)) = functions.iter().find(|loaded| loaded.0 == label) {
            return Ok(function);
        }
        let (start, (ptx, entry)) = (Instant::now(), self.labelled(label));
        let function = driver.load(&ptx, &entry, self.compiled.shared_bytes).map_err(|error| match error {
            Error::Jit { log, .. } => Error::Jit { kernel: kernel.to_owned(), log },
            error => error,
        })?;
        tracing::debug!(kernel, label, device = driver.name(), elapsed = ?start.elapsed(), "load");
        Ok(functions.push_mut((label, function)).1)
    }

    /// The PTX, and the name of its entry.
    fn labelled(&self, label: Option<&str>) -> (String, String) {
        let Compiled { ptx, entry, .. } = &*self.compiled;
        let suffix = |label: &str| format!("__{}", label.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let name = format!("{entry}{}", label.map(suffix).unwrap_or_default());
        (ptx.replacen(&format!(".entry {entry}("), &format!(".entry {name}("), 1), name)
    }
}

/// Each kernel's variants, oldest first. No lock is held over the compiler, so threads compile side by side.
#[derive(Default)]
pub(crate) struct Kernels(Mutex<FxHashMap<u64, Vec<Arc<Variant>>>>);

impl Kernels {
    /// The first variant that can run this launch, which is compiled now if there is none.
    pub fn choose(
        &self,
        kernel: &PreparedKernel,
        arguments: &Arguments<'_>,
        options: &LaunchOptions,
        gpu: &Properties,
        checks: &Checks,
    ) -> Result<Arc<Variant>, Error> {
        let (target, mut options) = (gpu.target(), compiler_options(options));
        options.dependent &= target.architecture == Architecture::Sm90a;
        let fits = |variant: &&Arc<Variant>| variant.options == options && variant.compiled.accepts(arguments);
        let kernels = lock(&self.0);
        let alike = kernels.get(&kernel.id()).into_iter().flatten().filter(|variant| variant.options == options);
        let known = alike.clone().count();
        let makes_do = |variant: &&Arc<Variant>| known >= MANY_VARIANTS && serves(&variant.compiled, arguments);
        if let Some(variant) = alike.clone().find(fits).or_else(|| alike.clone().find(makes_do)) {
            return Ok(variant.clone());
        }
        drop(kernels);
        if known >= MOST_VARIANTS {
            return Err(Error::Variants { kernel: kernel.name().into(), limit: MOST_VARIANTS });
        }
        let start = Instant::now();
        let compiled = match Code::of(kernel) {
            Some(code) => code.choose(kernel, arguments, &target)?,
            None => compile(kernel, arguments, &target, &options, &gpu.name)?,
        };
        dump(kernel.name(), &target.architecture.to_string(), "ptx", &compiled.ptx)?;

        let mut kernels = lock(&self.0);
        let list = kernels.entry(kernel.id()).or_default();
        if let Some(variant) = list.iter().find(fits) {
            return Ok(variant.clone());
        }
        let first_check = list.first().map_or_else(|| checks.register(kernel), |variant| variant.first_check);
        let variant =
            Arc::new(Variant { options, compiled: Arc::new(compiled), first_check, functions: Mutex::default() });
        list.push(variant.clone());
        let (count, kernel, device) = (list.len(), kernel.name(), &gpu.name);
        drop(kernels);
        let shared_bytes = variant.compiled.shared_bytes;
        tracing::debug!(kernel, device, variant = count - 1, shared_bytes, elapsed = ?start.elapsed(), "compile");
        if known + 1 == MANY_VARIANTS {
            tracing::warn!(kernel, device, "{MANY_VARIANTS} variants; later launches may get slower code");
        }
        Ok(variant)
    }

    /// Describes a variant that `choose` gave for this kernel.
    pub fn describe(&self, kernel: &PreparedKernel, variant: &Arc<Variant>, label: Option<&str>) -> CodeReport {
        let (kernels, compiled) = (lock(&self.0), &variant.compiled);
        let (list, choices) = (&kernels[&kernel.id()], compiled.choices.clone());
        let forms = choices.forms.iter().flat_map(|form| FORMS.iter().find(|pair| pair.1 == *form)).map(|pair| pair.0);
        CodeReport {
            variant: list.iter().take_while(|other| !Arc::ptr_eq(other, variant)).count(),
            variants: list.len(),
            threads: compiled.threads,
            cluster: compiled.cluster,
            stages: choices.stages,
            shared_bytes: compiled.shared_bytes,
            forms: kernel.ir().tensors.values().map(|tensor| tensor.name.clone()).zip(forms).collect(),
            assumptions: choices.assumptions,
            slow_paths: choices.slow_paths,
            layouts: choices.placements.iter().map(layout).collect(),
            ptx: variant.labelled(label).0,
        }
    }
}

fn layout(placement: &Placement) -> TileLayout {
    let Placement { location, op, tile, .. } = *placement;
    TileLayout {
        file: location.file,
        line: location.line,
        op,
        element: tile.element.to_string(),
        shape: tile.shape.extents().map(|extent| extent as usize).collect(),
        registers: placement.registers(),
        lanes: placement.lanes(),
        warps: placement.warps(),
    }
}
