//! Why a kernel does not compile.

/// A kernel, or an option of its launch, that the target cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    /// The number of warps is not one that a block can have.
    #[error("`{kernel}` was launched with {warps} warps, but a block has 1, 2, 4, 8, 16 or 32")]
    Warps {
        /// The kernel's name.
        kernel: String,
        /// What was asked for.
        warps: u32,
    },
    /// The number of stages is out of range.
    #[error("`{kernel}` was launched with {stages} stages, but a pipeline has 1 to {}", crate::MAX_STAGES)]
    Stages {
        /// The kernel's name.
        kernel: String,
        /// What was asked for.
        stages: u32,
    },
    /// The height of a band, or the size of a cluster, is not one that can be had.
    #[error("`{kernel}` was launched with a {option} of {value}, but that must be {allowed}")]
    Order {
        /// The kernel's name.
        kernel: String,
        /// Which option it is.
        option: &'static str,
        /// What was asked for.
        value: u32,
        /// What can be.
        allowed: &'static str,
    },
    /// A tensor was to be a pointer, but its view needs strides. It has to be copied first.
    #[error("`{kernel}` cannot take `{name}` as a pointer, as it is not contiguous in row-major order")]
    NeedsContiguous {
        /// The kernel's name.
        kernel: String,
        /// The parameter.
        tensor: tile_ir::TensorId,
        /// Its name.
        name: String,
    },
    /// The tiles that pass through shared memory do not fit there.
    #[error(
        "`{kernel}` needs {needed} bytes of shared memory but the device allows {limit}; use {}smaller tiles",
        if *stages > 1 { format!("fewer than {stages} stages or ") } else { String::new() }
    )]
    SharedMemory {
        /// The kernel's name.
        kernel: String,
        /// The bytes that it needs.
        needed: u64,
        /// The bytes that a block may have.
        limit: u32,
        /// The depth of its pipelines, 1 if it has none.
        stages: u32,
    },
    /// The launch asked for too few warps to hold an accumulator.
    #[error(
        "with {warps} warps, an accumulator of `{kernel}` needs {needed} registers in each thread but the limit is \
         {limit}; use more warps or smaller tiles"
    )]
    Registers {
        /// The kernel's name.
        kernel: String,
        /// What was asked for.
        warps: u32,
        /// The registers that the accumulator takes in each thread.
        needed: u32,
        /// The registers that a thread may have.
        limit: u32,
    },
    /// The kernel's code would be longer than any driver could compile in minutes.
    #[error(
        "the code of `{kernel}` passes the limit of {limit} values in each thread; a loop over host values is unrolled, \
         so give it a traced bound, as in `0..val(N)`, or use smaller tiles"
    )]
    Length {
        /// The kernel's name.
        kernel: String,
        /// The values that a thread's code may compute.
        limit: usize,
    },
    /// The kernel's arguments take more room than a launch has.
    #[error("`{kernel}` needs {needed} bytes of launch parameters but the limit is {limit}; pass fewer tensors")]
    Parameters {
        /// The kernel's name.
        kernel: String,
        /// The bytes that it needs.
        needed: usize,
        /// The bytes that a launch may have.
        limit: usize,
    },
}
