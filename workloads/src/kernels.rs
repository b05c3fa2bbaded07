//! The kernels.

use std::f32::consts::LOG2_E;

use tile_dsl::prelude::*;

/// `z = x + y`.
#[kernel]
pub fn add<const B: i32>(z: &mut Tensor_1<f32, B>, x: &Tensor_1<f32, -1>, y: &Tensor_1<f32, -1>) {
    let (a, b) = (load_tile_like(x, z), load_tile_like(y, z));
    z.store(addf(a, b, rounding::NearestEven, ftz::Disabled)); // the same as a + b
}

/// The softmax of each row, of any length up to `N`.
#[kernel]
pub fn softmax<const N: i32>(y: &mut Tensor_2<f32, 1, N>, x: &Tensor_2<f32, -1, -1>) {
    assert!(x.extent(1) <= N, "a row must fit one tile"); // known at launch, so checked on the host
    let row = load_tile_like(x, y);
    let e = (row - reduce_max(row, Axis::<1>).spread(Axis::<1>)).exp();
    y.store(e / reduce_sum(e, Axis::<1>).spread(Axis::<1>));
}

/// The softmax of each row of `N`, with the approximations that the peers use.
#[kernel]
pub fn fast_softmax<const N: i32>(y: &mut Tensor_2<f32, 1, N>, x: &Tensor_2<f32, -1, N>) {
    let row = load_tile_like(x, y);
    let e = fast::exp2((row - reduce_max(row, Axis::<1>).spread(Axis::<1>)) * LOG2_E);
    y.store(e * fast::recip(reduce_sum(e, Axis::<1>)).spread(Axis::<1>));
}

/// Divides each row of `N` by its root mean square, and multiplies it by `gain`.
#[kernel]
pub fn rmsnorm<const N: i32>(
    y: &mut Tensor_2<bf16, 1, N>,
    x: &Tensor_2<bf16, -1, N>,
    gain: &Tensor_1<bf16, N>,
    epsilon: Val<f32>,
) {
    let row = load_tile_like(x, y).cast::<f32>();
    let gain = gain.tiles(shape![N]).load(0).cast::<f32>();
    let scale = fast::rsqrt(reduce_sum(row * row, Axis::<1>) * (1.0 / N as f32) + epsilon);
    y.store((row * scale.spread(Axis::<1>) * gain.spread(Axis::<0>)).cast());
}

/// `y` is the transpose of `x`.
#[kernel]
pub fn transpose<const B: i32>(y: &mut Tensor_2<f32, B, B>, x: &Tensor_2<f32, -1, -1>) {
    let (i, j) = y.tile_index();
    y.store(x.tiles(shape![B, B]).load((j, i)).transpose());
}

/// `c = a * b`, summed in `f32`.
#[kernel]
pub fn matmul<const M: i32, const N: i32, const K: i32>(
    c: &mut Tensor_2<bf16, M, N>,
    a: &Tensor_2<bf16, -1, -1>,
    b: &Tensor_2<bf16, -1, -1>,
) {
    assert_eq!(a.extent(1), b.extent(0));
    let (i, j) = c.tile_index();
    let (a, b) = (a.tiles(shape![M, K]), b.tiles(shape![K, N]));
    let mut acc = full(shape![M, N], 0.0f32);
    for k in 0..a.count(1) {
        acc = mma(a.load((i, k)), b.load((k, j)), acc);
    }
    c.store(acc.cast());
}

/// Causal attention over `[head, position, D]`. `scale` is log2(e) / sqrt(D).
#[kernel]
pub fn attention<const M: i32, const N: i32, const D: i32>(
    out: &mut Tensor_3<bf16, 1, M, D>,
    q: &Tensor_3<bf16, -1, -1, D>,
    k: &Tensor_3<bf16, -1, -1, D>,
    v: &Tensor_3<bf16, -1, -1, D>,
    scale: Val<f32>,
) {
    let (head, i, _) = out.tile_index();
    let q = q.at(head).tiles(shape![M, D]).load((i, 0));
    let (keys, values) = (k.at(head).tiles(shape![N, D]), v.at(head).tiles(shape![N, D]));
    let rows = (iota(shape![M]) + i * M).spread(Axis::<1>);
    let mut top = full(shape![M], f32::NEG_INFINITY);
    let mut total = full(shape![M], 0.0f32);
    let mut acc = full(shape![M, D], 0.0f32);
    for j in 0..((i + 1) * M).div_ceil(N) {
        let columns = (iota(shape![N]) + j * N).spread(Axis::<0>);
        let s = mma(q, keys.load((j, 0)).transpose(), full(shape![M, N], 0.0f32));
        let s = select(columns <= rows, s, f32::NEG_INFINITY);
        let new_top = top.max(reduce_max(s, Axis::<1>) * scale);
        let p = fast::exp2(s.mul_add(scale, (-new_top).spread(Axis::<1>)));
        let decay = fast::exp2(top - new_top);
        total = total.mul_add(decay, reduce_sum(p, Axis::<1>));
        acc = mma(p.cast::<bf16>(), values.load((j, 0)), acc * decay.spread(Axis::<1>));
        top = new_top;
    }
    out.store((acc * fast::recip(total).spread(Axis::<1>)).cast::<bf16>().reshape(shape![1, M, D]));
}

/// Attention over `[head, position, D]` in which every position sees all. `scale` is log2(e) / sqrt(D).
#[kernel]
pub fn full_attention<const M: i32, const N: i32, const D: i32>(
    out: &mut Tensor_3<bf16, 1, M, D>,
    q: &Tensor_3<bf16, -1, -1, D>,
    k: &Tensor_3<bf16, -1, -1, D>,
    v: &Tensor_3<bf16, -1, -1, D>,
    scale: Val<f32>,
) {
    assert_eq!(k.extent(1), v.extent(1));
    let (head, i, _) = out.tile_index();
    let q = q.at(head).tiles(shape![M, D]).load((i, 0));
    let (keys, values) = (k.at(head).tiles(shape![N, D]), v.at(head).tiles(shape![N, D]));
    let mut top = full(shape![M], f32::NEG_INFINITY);
    let mut total = full(shape![M], 0.0f32);
    let mut acc = full(shape![M, D], 0.0f32);
    for j in 0..keys.count(0) {
        let s = mma(q, keys.load((j, 0)).transpose(), full(shape![M, N], 0.0f32));
        let new_top = top.max(reduce_max(s, Axis::<1>) * scale);
        let p = fast::exp2(s.mul_add(scale, (-new_top).spread(Axis::<1>)));
        let decay = fast::exp2(top - new_top);
        total = total.mul_add(decay, reduce_sum(p, Axis::<1>));
        acc = mma(p.cast::<bf16>(), values.load((j, 0)), acc * decay.spread(Axis::<1>));
        top = new_top;
    }
    out.store((acc * fast::recip(total).spread(Axis::<1>)).cast::<bf16>().reshape(shape![1, M, D]));
}
