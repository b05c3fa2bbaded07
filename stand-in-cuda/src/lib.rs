//! A stand-in for NVIDIA's `libcuda`, backed by the simulator, for tests only.
//!
//! It is as harsh as the driver's documentation allows. Queued work, host copies included, happens only when
//! something is waited for, and then streams take turns at random. A call that the driver would refuse or leaves
//! undefined aborts the process with the rule that it broke, so that no test can swallow it, and so does anything still
//! alive when a context is released.
//!
//! [`Settings`](settings::Settings) chooses the machine, and [`control`] injects failures and counts calls. Types and
//! constants follow `cuda.h` and not cudarc, so that the two check each other.

pub mod calls;
pub mod control;
pub mod settings;
mod state;
mod stream;
