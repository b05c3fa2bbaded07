//! The kernels that are measured beside Triton and cuTile, and plain Rust to check them by.
//!
//! The device suite and the benchmarks both use this crate, so what is timed is what is tested.

pub mod expressions;
pub mod kernels;
pub mod numbers;
pub mod reference;
mod rows;
pub mod searches;

pub use rows::{Case, ROWS, Row};
