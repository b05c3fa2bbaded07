//! The kernel library, against plain Rust.

mod attention;
mod decoding;
mod matmul;
mod rows;
mod streaming;
mod support;
mod whole_arrays;
