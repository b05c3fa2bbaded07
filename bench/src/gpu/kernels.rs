//! The kernels that only the GPU benchmarks use. The others are in `workloads`.

use std::f32::consts::FRAC_2_PI;

use tile_dsl::prelude::*;

/// The tile at `(i, j)` of `a * b`.
#[device]
fn product<E: Factor<Accumulator = f32>, const M: i32, const N: i32, const K: i32>(
    a: &Tensor_2<E, -1, -1>,
    b: &Tensor_2<E, -1, -1>,
    (i, j): (Val<i32>, Val<i32>),
    is_fast: bool,
) -> Tile_2<f32, M, N> {
    assert_eq!(a.extent(1), b.extent(0));
    let (a, b) = (a.tiles(shape![M, K]), b.tiles(shape![K, N]));
    let mut acc = full(shape![M, N], 0.0f32);
    for k in 0..a.count(1) {
        let (a, b) = (a.load((i, k)), b.load((k, j)));
        acc = if is_fast { fast::mma(a, b, acc) } else { mma(a, b, acc) };
    }
    acc
}

/// `c = a * b`. With `FAST`, the sums may stay in the tensor cores' narrow accumulator.
#[kernel]
pub fn fp8_matmul<const M: i32, const N: i32, const K: i32, const FAST: bool>(
    c: &mut Tensor_2<bf16, M, N>,
    a: &Tensor_2<e4m3, -1, -1>,
    b: &Tensor_2<e4m3, -1, -1>,
) {
    let acc = product::<_, M, N, K>(a, b, c.tile_index(), FAST);
    c.store(acc.cast());
}

/// `y = x * weight + bias`, and then GELU in its tanh form if that is asked for.
#[kernel]
pub fn linear<const M: i32, const N: i32, const K: i32, const GELU: bool>(
    y: &mut Tensor_2<bf16, M, N>,
    x: &Tensor_2<bf16, -1, -1>,
    weight: &Tensor_2<bf16, -1, -1>,
    bias: &Tensor_1<bf16, -1>,
) {
    let (i, j) = y.tile_index();
    let mut acc = product::<_, M, N, K>(x, weight, (i, j), false);
    acc += bias.tiles(shape![N]).load(j).cast::<f32>().spread(Axis::<0>);
    if GELU {
        let (root, half) = (FRAC_2_PI.sqrt(), acc * 0.5);
        acc = half.mul_add(fast::tanh(acc * (acc * acc).mul_add(0.044715 * root, root)), half);
    }
    y.store(acc.cast());
}

/// `y = silu(x * gate) * (x * up)`, element by element.
#[kernel]
pub fn swiglu<const M: i32, const N: i32, const K: i32>(
    y: &mut Tensor_2<bf16, M, N>,
    x: &Tensor_2<bf16, -1, -1>,
    gate: &Tensor_2<bf16, -1, -1>,
    up: &Tensor_2<bf16, -1, -1>,
) {
    assert_eq!(x.extent(1), gate.extent(0));
    assert_eq!(x.extent(1), up.extent(0));
    let (i, j) = y.tile_index();
    let (x, gate, up) = (x.tiles(shape![M, K]), gate.tiles(shape![K, N]), up.tiles(shape![K, N]));
    let (mut gated, mut raised) = (full(shape![M, N], 0.0f32), full(shape![M, N], 0.0f32));
    for k in 0..x.count(1) {
        let x = x.load((i, k));
        gated = mma(x, gate.load((k, j)), gated);
        raised = mma(x, up.load((k, j)), raised);
    }
    y.store((gated * fast::recip(1.0 + fast::exp(-gated)) * raised).cast());
}
