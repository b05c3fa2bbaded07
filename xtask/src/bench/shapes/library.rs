//! Calls of the kernel library and the runtime, with the tiles that they pick.

use tile_dsl::kernels::{self, Extreme, Reduction};
use tile_dsl::prelude::*;
use workloads::numbers::Numeric;

use super::rig::{Outcome, Rig};
use super::{Case, VECTOR};

fn softmax(rig: &Rig, width: usize, pitch: usize) -> Outcome {
    let x = rig.input::<bf16, 2>([rig.rows(width), pitch])?;
    rig.run(x.shape(), &|y| kernels::softmax(y.slice((.., ..width)), x.slice((.., ..width))).launch())
}

fn layer_norm(rig: &Rig, width: usize) -> Outcome {
    let (x, gain) = (rig.input::<bf16, 2>([rig.rows(width), width])?, rig.input::<bf16, 1>([width])?);
    rig.run(x.shape(), &|y| kernels::layer_norm(y, &x, &gain, &gain, 1e-5).launch())
}

fn permute<E: Numeric>(rig: &Rig, [b, c, d]: [usize; 3], order: [usize; 4]) -> Outcome {
    let x = rig.input::<E, 4>([rig.rows(b * c * d), b, c, d])?;
    rig.run(x.permute(order).shape(), &|y| kernels::copy(y, x.permute(order)).launch())
}

fn sum<E: Numeric>(rig: &Rig, shape: [usize; 2], axis: usize) -> Outcome {
    let x = rig.input::<E, 2>(shape)?;
    let x = x.permute([1 - axis, axis]);
    rig.run::<f32, 1>([x.shape()[0]], &|out| kernels::reduce_rows(out, x, Reduction::Sum).launch())
}

fn matmul(rig: &Rig, [m, n, k]: [usize; 3]) -> Outcome {
    let (a, b) = (rig.input::<bf16, 2>([m, k])?, rig.input::<bf16, 2>([n, k])?);
    rig.run::<bf16, 2>([m, n], &|c| kernels::matmul(c, &a, b.t()).launch())
}

fn attention(rig: &Rig, head: usize) -> Outcome {
    let x = rig.input::<bf16, 4>([1, rig.rows(1001).min(401), 1 + rig.elements / 1_000_000, head])?;
    let x = x.permute([0, 2, 1, 3]);
    rig.run(x.shape(), &|out| kernels::attention(out, x, x, x).causal().launch())
}

pub fn cases() -> Vec<Case> {
    vec![
        Case::exchanges("library softmax, rows of 1001, padded", VECTOR, |rig| softmax(rig, 1001, 1024)),
        Case::exchanges("library softmax, pitch 50257", 2, |rig| softmax(rig, 50257, 50257)),
        Case::streams("library softmax, rows of 10", 4, |rig| softmax(rig, 10, 10)),
        Case::exchanges("library layer norm, rows of 1280", VECTOR, |rig| layer_norm(rig, 1280)),
        Case::exchanges("library layer norm, pitch 777", 2, |rig| layer_norm(rig, 777)),
        Case::exchanges("library copy u8, channels first", 1, |rig| permute::<u8>(rig, [30, 32, 3], [0, 3, 1, 2])),
        Case::exchanges("library copy f32, channels last", 4, |rig| permute::<f32>(rig, [3, 30, 32], [0, 2, 3, 1])),
        Case::streams("library copy f16, heads swapped", VECTOR, |rig| permute::<f16>(rig, [7, 5, 80], [0, 2, 1, 3])),
        Case::exchanges("library copy f16, transposed, odd", 2, |rig| permute::<f16>(rig, [1, 61, 127], [0, 1, 3, 2])),
        Case::streams("copy_from u8, sliced", VECTOR, |rig| {
            let x = rig.input::<u8, 2>([rig.rows(1024), 1280])?;
            rig.run([x.shape()[0], 1024], &|mut y| y.copy_from(x.slice((.., 256..))))
        }),
        Case::exchanges("copy_from f16, first axis last", VECTOR, |rig| {
            let x = rig.input::<f16, 3>([64, rig.rows(4096), 64])?;
            rig.run(x.t().shape(), &|mut y| y.copy_from(x.t()))
        }),
        Case::exchanges("library sum u8, one odd run", VECTOR, |rig| sum::<u8>(rig, [1, rig.rows(1)], 1)),
        Case::exchanges("library sum f16, pitch 1001", 2, |rig| sum::<f16>(rig, [rig.rows(1001), 1001], 1)),
        Case::exchanges("library sum f16, columns of pitch 1001", 2, |rig| sum::<f16>(rig, [rig.rows(1001), 1001], 0)),
        Case::streams("library sum f32, rows of 3", 4, |rig| sum::<f32>(rig, [rig.rows(3), 3], 1)),
        Case::exchanges("library sum f32, 3 columns", 4, |rig| sum::<f32>(rig, [rig.rows(3), 3], 0)),
        Case::exchanges("library argmax f16, pitch 1001", 2, |rig| {
            let x = rig.input::<f16, 2>([rig.rows(1001), 1001])?;
            rig.run([x.shape()[0]], &|out| kernels::locate_in_rows(out, &x, Extreme::Max).launch())
        }),
        Case::exchanges("library scan f32, one odd run", VECTOR, |rig| {
            let x = rig.input::<f32, 2>([1, rig.rows(1)])?;
            rig.run::<f32, 2>(x.shape(), &|y| kernels::scan_rows(y, &x, Reduction::Sum, Direction::Forward).launch())
        }),
        Case::streams("library embedding f16, rows of 300", 8, |rig| {
            let (table, ids) = (rig.input::<f16, 2>([997, 300])?, rig.ids(rig.rows(300), 997)?);
            rig.run::<f16, 2>([ids.len(), 300], &|y| kernels::embedding(y, &table, &ids).launch())
        }),
        Case::multiplies("library matmul, odd pitches", 2, |rig| matmul(rig, [rig.rows(2000), 511, 251])),
        Case::multiplies("library matmul, 7 rows", VECTOR, |rig| matmul(rig, [7, 8 * rig.rows(8000), 1000])),
        Case::exchanges("library matvec, pitch 1001", 2, |rig| matmul(rig, [1, rig.rows(1001), 1001])),
        Case::multiplies("library attention, heads of 80", VECTOR, |rig| attention(rig, 80)),
    ]
}
