//! What the GPU benchmarks measure and how they are judged, and the table in which all benchmarks report.
//!
//! The program `gpu-bench` does the measuring. `docs/performance.md` gives the method.

pub mod decoding;
pub mod dense_problems;
pub mod expression_problems;
pub mod log;
pub mod problems;
pub mod ratios;
pub mod report;
pub mod row_problems;

use tile_dsl::prelude::Device;

/// Whether times on this device are a GPU's. The driver that stands in for NVIDIA's in tests is a simulator.
pub fn is_real_gpu(device: &Device) -> bool {
    device.name().starts_with("cuda") && !device.to_string().contains("Stand-in")
}
