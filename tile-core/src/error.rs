//! Everything that can go wrong on the host or on a device.

use std::path::PathBuf;
use std::sync::Arc;

use tile_ir::{Grid, Location, VerifyError};

use crate::array::LayoutError;
use crate::lang::TraceError;

/// Why opening a device, making an array or running a kernel failed.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The name is not that of a device.
    #[error("there is no device called {0:?}; choose `cpu`, `sim:sm_80`, `sim:sm_90a`, `cuda` or `cuda:N`")]
    UnknownDevice(String),

    /// The NVIDIA driver is not installed.
    #[error("no NVIDIA driver: {reason}; install one, or choose the device `cpu` or `sim:sm_80`")]
    NoDriver {
        /// The library that was looked for, and what was wrong with it.
        reason: String,
    },

    /// The NVIDIA driver is too old. Versions are CUDA's, as major and minor.
    #[error(
        "the NVIDIA driver supports CUDA {}.{}, but {}.{} is needed; update the driver",
        found.0, found.1, needed.0, needed.1
    )]
    OldDriver {
        /// What the driver supports.
        found: (u32, u32),
        /// The oldest that would do.
        needed: (u32, u32),
    },

    /// The driver does not see the GPU that was asked for.
    #[error("there is no GPU `cuda:{ordinal}`: the driver sees {count}; check `nvidia-smi` and CUDA_VISIBLE_DEVICES")]
    NoGpu {
        /// The GPU that was asked for, from 0.
        ordinal: u32,
        /// How many there are.
        count: u32,
    },

    /// The GPU is older than Ampere.
    #[error(
        "{name} has compute capability {}.{}, but 8.0 or later is needed; choose another GPU or the device `cpu`",
        capability.0, capability.1
    )]
    UnsupportedGpu {
        /// The product's name.
        name: String,
        /// Its compute capability, as major and minor.
        capability: (u32, u32),
    },

    /// The driver refused a call.
    #[error("`{call}` failed with CUDA error {code}: {reason}")]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// The `CUresult` that it returned.
        code: u32,
        /// What that means.
        reason: String,
    },

    /// There is no room for an allocation. The device is still usable.
    #[error("{device} has no room for {bytes} more bytes; drop some arrays or use smaller ones")]
    OutOfMemory {
        /// The device, or the host.
        device: String,
        /// The size that was asked for.
        bytes: usize,
    },

    /// A shape, or a view of an array, is not possible.
    #[error(transparent)]
    Layout(#[from] LayoutError),

    /// A launch was given arrays of several devices.
    #[error(
        "`{kernel}` runs on {device}, but `{parameter}` belongs to another device, {owner}; \
         each open makes a new device, so clone one `Device` and make every array on it"
    )]
    WrongDevice {
        /// The kernel's name.
        kernel: String,
        /// The parameter whose array is elsewhere.
        parameter: String,
        /// The device of the launch.
        device: String,
        /// The device of the array.
        owner: String,
    },

    /// A kernel's body did something that cannot be traced.
    #[error("cannot trace `{kernel}`: {reason}")]
    Trace {
        /// The kernel's name.
        kernel: String,
        /// What went wrong, and on which line.
        reason: TraceError,
    },

    /// Two outputs, or an output and an explicit grid, ask for different blocks.
    #[error(
        "`{kernel}` has no one grid: {} gives {:?}, but {} gives {:?}; each block needs one piece of every output",
        first.0, first.1, second.0, second.1
    )]
    GridsDisagree {
        /// The kernel's name.
        kernel: String,
        /// What set the grid, and the number of blocks along each axis.
        first: (String, Vec<u32>),
        /// What disagrees with it, likewise.
        second: (String, Vec<u32>),
    },

    /// Offsets, ids or a list of arrays cannot say which block owns what.
    #[error("{message}\n  at {location}")]
    Pieces {
        /// The cause and the way out.
        message: String,
        /// The call.
        location: Location,
    },

    /// A library function was given arguments that do not go together, so it ran nothing.
    #[error("`{function}` cannot run: {message}\n  at {location}")]
    Arguments {
        /// The function's name.
        function: &'static str,
        /// The cause, with the shapes at fault, and the way out.
        message: String,
        /// The call.
        location: &'static std::panic::Location<'static>,
    },

    /// An expression, or a statement that assigns one, makes no sense. Nothing was written.
    #[error("{message}\n  at {location}")]
    Expression {
        /// The cause, with the shapes at fault, and the way out.
        message: String,
        /// The line that built it.
        location: Location,
    },

    /// Nothing says how many blocks to run.
    #[error("`{kernel}` has no `&mut Tensor` whose partition would set its grid; call `.grid([..])` before launching")]
    NoGrid {
        /// The kernel's name.
        kernel: String,
    },

    /// Nothing says which device to run on.
    #[error("`{kernel}` takes no tensor, so it has no device to run on; give it one")]
    NoTensor {
        /// The kernel's name.
        kernel: String,
    },

    /// A form was chosen for something other than one of a kernel's first tensors.
    #[error("`{kernel}` has no tensor `{name}` whose form can be chosen; those that it has are {}", choices.join(", "))]
    UnknownTensor {
        /// The kernel's name.
        kernel: String,
        /// The name that was given.
        name: String,
        /// The names that would do.
        choices: Vec<String>,
    },

    /// The time between events of two devices was asked for.
    #[error("two devices' events share no clock; record both on one device")]
    EventsOfTwoDevices,

    /// Something of one device was given to another.
    #[error("{what} belongs to another device, {owner}, than {device}; each open makes a new device, so clone one")]
    OtherDevice {
        /// What it was.
        what: &'static str,
        /// The device that it was given to.
        device: String,
        /// Its own.
        owner: String,
    },

    /// Something cannot be part of a graph, or must wait for one. Nothing was done.
    #[error("{problem}; {remedy}")]
    Graph {
        /// What is wrong.
        problem: &'static str,
        /// The way out.
        remedy: &'static str,
    },

    /// The two sides of a copy do not match. Nothing was written.
    #[error("cannot copy: {0}")]
    Copy(String),

    /// Foreign memory cannot be where it was said to be.
    #[error(
        "{len} elements of {element} cannot lie at {address:#x}; an address is not null, and is aligned to its element"
    )]
    BadAddress {
        /// The address.
        address: u64,
        /// The number of elements.
        len: usize,
        /// Their type.
        element: tile_ir::Element,
    },

    /// Another library's call failed.
    #[error("a foreign call failed: {0}")]
    Foreign(Arc<dyn std::error::Error + Send + Sync>),

    /// A launch has too many blocks.
    #[error("`{kernel}` has the grid {grid:?}, but a launch has at most {} blocks; use larger tiles", Grid::MAX_BLOCKS)]
    GridTooLarge {
        /// The kernel's name.
        kernel: String,
        /// The number of blocks along each axis.
        grid: Vec<u32>,
    },

    /// A kernel's arguments failed one of its checks, so it was not run and nothing was written.
    #[error("`{kernel}` cannot be launched: {message}{}", location.map_or(String::new(), |at| format!("\n  at {at}")))]
    LaunchCheck {
        /// The kernel's name.
        kernel: String,
        /// The cause and the way out.
        message: String,
        /// The Rust code that made the check, unless the kernel's signature did.
        location: Option<Location>,
    },

    /// A check failed while an earlier launch ran. The device is still usable.
    #[error("`{kernel}` failed a check while running: {message}\n  at {location}")]
    DeviceCheck {
        /// The kernel's name.
        kernel: String,
        /// The cause and the way out.
        message: String,
        /// The Rust code that made the check.
        location: Location,
    },

    /// A kernel's IR breaks the IR's rules.
    #[error("`{kernel}` is not well formed: {reason}")]
    Malformed {
        /// The kernel's name.
        kernel: String,
        /// What the verifier found.
        reason: VerifyError,
    },

    /// A kernel could not be compiled.
    #[error("cannot compile for {device}: {reason}")]
    Compile {
        /// The kernel's name.
        kernel: String,
        /// The device.
        device: String,
        /// The compiler's own error, which names the kernel too.
        reason: Arc<dyn std::error::Error + Send + Sync>,
    },

    /// A kernel's launches differ in too many of the facts that shape its code. Nothing was written.
    #[error(
        "`{kernel}` has {limit} variants, which is the limit, and none can run this launch; `report` shows what one \
         assumes, so pad or copy arguments to make launches more alike"
    )]
    Variants {
        /// The kernel's name.
        kernel: String,
        /// The most that one device keeps, for one kernel and one set of options.
        limit: usize,
    },

    /// The driver or the simulator refused a kernel's PTX.
    #[error("the PTX of `{kernel}` was refused: {log}\nset TILE_DUMP to a folder to see the PTX")]
    Jit {
        /// The kernel's name.
        kernel: String,
        /// Why, with the log of the driver's compiler.
        log: String,
    },

    /// PTX was asked of a device that runs none.
    #[error("{device} runs no PTX; make the arrays on a GPU, or on the device `sim:sm_80` or `sim:sm_90a`")]
    NoPtx {
        /// The device.
        device: String,
    },

    /// Counters were asked of a device that keeps none.
    #[error("{device} keeps no counters; make the arrays on the device `sim:sm_80` or `sim:sm_90a`")]
    NoCounters {
        /// The device.
        device: String,
    },

    /// A kernel faulted. Every later use of the device returns this error again.
    #[error("{device} is dead after a fault, and its arrays are lost: {cause}")]
    Fault {
        /// The device.
        device: String,
        /// What happened, and where if that is known.
        cause: String,
    },

    /// The lists of a [`tune!`](crate::tune!), or its pin, leave nothing to try or too much.
    #[error("cannot tune: {message}\n  at {location}")]
    Tuning {
        /// The cause and the way out.
        message: String,
        /// The file and line of the macro.
        location: String,
    },

    /// Every candidate of a [`tune!`](crate::tune!) was refused. Nothing was written.
    #[error("no candidate for `{kernel}` can run; add one that fits:{}", listed(reasons))]
    NoCandidate {
        /// The kernel's name.
        kernel: String,
        /// Each candidate, and why it cannot.
        reasons: Vec<(String, String)>,
    },

    /// A kernel cannot be exported.
    #[error("cannot export `{kernel}`: {reason}")]
    Export {
        /// The kernel's name.
        kernel: String,
        /// The cause and the way out.
        reason: String,
    },

    /// A loaded kernel has no code for a launch's device and arguments. Nothing was written.
    #[error("`{kernel}` was not exported for this launch; add one like it to the export:{}", listed(reasons))]
    NoVariant {
        /// The kernel's name.
        kernel: String,
        /// Each variant, and why it does not fit.
        reasons: Vec<(String, String)>,
    },

    /// A DLPack tensor is not what was asked for.
    #[error("cannot use the DLPack tensor: {0}")]
    Dlpack(String),

    /// A file could not be read or written, or does not hold what was asked for.
    #[error("cannot use {}: {problem}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: crate::FileProblem,
    },

    /// A file could not be written to the folder that `TILE_DUMP` names.
    #[error("cannot write {} for TILE_DUMP: {reason}", path.display())]
    Dump {
        /// The file.
        path: PathBuf,
        /// The system's error.
        reason: Arc<std::io::Error>,
    },
}

fn listed(reasons: &[(String, String)]) -> String {
    reasons.iter().map(|(name, reason)| format!("\n  {name}: {}", reason.replace('\n', "\n  "))).collect()
}

/// Shows the message, because this is what `unwrap` and a `main` that returns `Err` print.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl Error {
    #[doc(hidden)]
    pub fn other_device(what: &'static str, device: &crate::Device, owner: &crate::Device) -> Error {
        Error::OtherDevice { what, device: device.name().to_owned(), owner: owner.name().to_owned() }
    }

    pub(crate) fn host_memory(bytes: usize) -> Error {
        Error::OutOfMemory { device: "the host".to_owned(), bytes }
    }
}
