//! Products of small whole numbers, whose sums are exact in any order.

use tile_dsl::kernels::{Epilogue, Int4Weights, Place, Sums, grouped_matmul, int4_matmul, matmul};
use tile_dsl::prelude::*;
use workloads::numbers::{Numeric, assert_close, uniform, whole, widen};
use workloads::reference;

use super::support::{assert_refused, at_memory_speed, enlarged, on_tensor_cores};
use crate::support::{Placed, Storage, assert_same, matrix, on_each_device};

/// Seeded factors and their product.
fn problem(seed: u64, size @ [m, n, k]: [usize; 3]) -> [Vec<f64>; 3] {
    let (a, b) = (whole(seed, m * k, 3), whole(seed + 1, k * n, 3));
    let c = if k == 0 { vec![0.0; m * n] } else { reference::matmul(&a, &b, size) };
    [a, b, c]
}

fn narrow<E: Numeric>(values: &[f64]) -> Vec<E> {
    values.iter().map(|&value| E::of(value)).collect()
}

fn placed<E: Numeric>(device: &Device, shape: [usize; 2], storage: Storage, values: &[f64]) -> Placed<E> {
    Placed::new(device, shape, storage, &narrow(values), E::of(f64::NAN)).unwrap()
}

fn check<A: Numeric + Float, B: Numeric + tile_dsl::kernels::Weight<A>>(
    device: &Device,
    size @ [m, n, k]: [usize; 3],
    [left, right]: [Storage; 2],
    splits: Option<usize>,
) -> Result<(), Error> {
    println!("{size:?} {left:?} {right:?} {splits:?}");
    let [a, b, expected] = problem(1, size);
    let (a, b) = (placed::<A>(device, [m, k], left, &a), placed::<B>(device, [k, n], right, &b));
    let mut c = Placed::output(device, [m, n], Storage::Padded, A::of(f64::NAN))?;
    splits.into_iter().fold(matmul(c.view_mut(), a.view(), b.view()), |call, splits| call.splits(splits)).launch()?;
    assert_eq!(c.read()?, narrow::<A>(&expected));
    Ok(())
}

#[test]
fn every_transpose_multiplies_at_tiny_ragged_and_large_sizes() {
    use Storage::{Contiguous, OddPitch, Transposed};
    on_each_device(|device| {
        let large = [136, 200, 264].map(|extent| enlarged(device, extent));
        for storages in [[Contiguous; 2], [Contiguous, Transposed], [Transposed, Contiguous], [Transposed; 2]] {
            check::<bf16, bf16>(device, large, storages, None)?;
        }
        for size in [[2, 3, 5], [13, 67, 131], [3, 5, 0], [0, 3, 5]] {
            check::<bf16, bf16>(device, size, [OddPitch; 2], None)?;
        }
        check::<f32, bf16>(device, [70, 40, 72].map(|extent| enlarged(device, extent)), [Contiguous, Transposed], None)
    });
}

#[test]
fn f32_factors_keep_all_their_bits() {
    on_each_device(|device| {
        let (a, b) = (uniform::<f32>(1, 70 * 72, 1.0), uniform::<bf16>(2, 40 * 72, 1.0));
        let mut c = device.zeros::<f32, 2>([70, 40])?;
        matmul(&mut c, &device.upload([70, 72], &a)?, device.upload([40, 72], &b)?.t()).launch()?;
        let expected = reference::matmul(&widen(&a), &reference::transpose(&widen(&b), 40), [70, 40, 72]);
        assert_close(&widen(&c.to_vec()?), &expected, 0.0, 1e-5);
        Ok(())
    });
}

#[test]
fn vectors_multiply_on_either_side() {
    use Storage::{Contiguous, OddPitch, Transposed};
    on_each_device(|device| {
        let length = enlarged(device, 136);
        at_memory_speed(device, || check::<bf16, bf16>(device, [1, length, 576], [Contiguous, Transposed], None))?;
        at_memory_speed(device, || check::<f32, bf16>(device, [1, length, 576], [Contiguous, Transposed], None))?;
        at_memory_speed(device, || check::<bf16, bf16>(device, [1, 128, 192], [Contiguous; 2], None))?;
        check::<bf16, bf16>(device, [1, length, 2056], [Contiguous, Contiguous], None)?;
        check::<bf16, bf16>(device, [length + 1, 1, 301], [OddPitch, Contiguous], None)?;
        check::<f32, bf16>(device, [1, 3, 5], [OddPitch, Contiguous], None)
    });
}

#[test]
fn a_split_depth_gives_the_same_sums_every_time() {
    on_each_device(|device| {
        // Seven shares of one step are more than the depth has.
        check::<bf16, bf16>(device, [5, 72, 520], [Storage::Contiguous, Storage::Transposed], Some(7))?;
        let size @ [m, n, k] = [5, 72, enlarged(device, 2064)];
        let (a, b) = (uniform::<bf16>(1, m * k, 1.0), uniform::<bf16>(2, n * k, 1.0));
        let expected = reference::matmul(&widen(&a), &reference::transpose(&widen(&b), n), size);
        let (a, b, mut c) = (device.upload([m, k], &a)?, device.upload([n, k], &b)?, device.zeros::<f32, 2>([m, n])?);
        let mut run = || matmul(&mut c, &a, b.t()).launch().and_then(|()| c.to_vec());
        let first = run()?;
        on_tensor_cores(device, || run().map(|again| assert_same(&again, &first)))?;
        assert_close(&widen(&first), &expected, 0.0, 2e-3);
        Ok(())
    });
}

#[test]
fn batches_multiply_and_may_share_a_factor() {
    on_each_device(|device| {
        let size @ [m, n, k] = [72, 40, 136].map(|extent| enlarged(device, extent));
        let (a, b) = (whole::<f64>(1, 3 * m * k, 3), whole::<f64>(2, 3 * k * n, 3));
        let (left, right) = (device.upload([3, m, k], &narrow::<bf16>(&a))?, device.upload([3, k, n], &narrow(&b))?);
        let mut c = device.zeros::<bf16, 3>([3, m, n])?;
        for (right, step) in [(right.view(), k * n), (right.at::<2>(0).broadcast([3, k, n])?, 0)] {
            let options = tile_dsl::LaunchOptions { stages: Some(2), ..Default::default() };
            matmul::<_, _, bf16, 3>(&mut c, &left, right).tiles([128, 256, 64]).options(options).launch()?;
            let expected =
                (0..3).flat_map(|i| reference::matmul(&a[i * m * k..][..m * k], &b[i * step..][..k * n], size));
            assert_eq!(c.to_vec()?, narrow::<bf16>(&expected.collect::<Vec<_>>()));
        }
        Ok(())
    });
}

/// Uses all that a place offers.
#[derive(Parameter)]
struct Mixed<'a> {
    bias: &'a Tensor_1<f32, -1>,
    gates: &'a Tensor_1<f32, -1>,
    residual: &'a Tensor_2<f32, -1, -1>,
}

impl Epilogue for Mixed<'static> {
    fn apply(self, sums: Sums, place: Place) -> Sums {
        let rows: Sums = place.rows().cast::<f32>().spread(Axis::<1>);
        let label = rows - (place.columns() + place.batch).cast::<f32>().spread(Axis::<0>);
        (sums + place.for_columns(self.bias)).max(0.0f32) * place.for_rows(self.gates)
            + place.tile(self.residual)
            + label
    }
}

/// The inputs of [`Mixed`], and an output that holds ones.
struct Fused {
    inputs: MixedArgs<Array<f32, 1>, Array<f32, 1>, Array<f32, 2>>,
    c: Array<f32, 2>,
}

impl Fused {
    fn new(device: &Device, [m, n]: [usize; 2]) -> Result<Fused, Error> {
        let (bias, gates) = (device.upload([n], &whole(3, n, 9))?, device.upload([m], &whole(4, m, 2))?);
        let inputs = MixedArgs { bias, gates, residual: device.upload([m, n], &whole(5, m * n, 9))? };
        Ok(Fused { inputs, c: device.upload([m, n], &vec![1.0; m * n])? })
    }

    /// `sum` gives an element's batch and its sum, unless it is to be left alone.
    fn verify(&self, sum: impl Fn(usize, usize) -> Option<(usize, f64)>) -> Result<(), Error> {
        let MixedArgs { bias, gates, residual } = &self.inputs;
        let (bias, gates, residual) = (bias.to_vec()?, gates.to_vec()?, residual.to_vec()?);
        let expected = matrix(self.c.shape(), |i, j| {
            sum(i, j).map_or(1.0, |(batch, sum)| {
                (sum as f32 + bias[j]).max(0.0) * gates[i] + residual[i * bias.len() + j] + i as f32
                    - (j + batch) as f32
                    + 1.0
            })
        });
        assert_eq!(self.c.to_vec()?, expected);
        Ok(())
    }
}

#[test]
fn an_epilogue_sees_whole_sums_on_every_path() {
    on_each_device(|device| {
        for (size @ [m, n, k], splits) in [([72, 136, 136], 1), ([1, 20, 264], 1), ([5, 72, 520], 3)] {
            let [a, b, sums] = problem(1, size);
            let a = placed::<bf16>(device, [m, k], Storage::Contiguous, &a);
            let (b, mut fused) = (placed::<bf16>(device, [k, n], Storage::Transposed, &b), Fused::new(device, [m, n])?);
            let MixedArgs { bias, gates, residual } = &fused.inputs;
            let call = matmul(&mut fused.c, a.view(), b.view()).epilogue::<Mixed>(MixedArgs { bias, gates, residual });
            call.accumulate().splits(splits).launch()?;
            fused.verify(|i, j| Some((0, sums[i * n + j])))?;
        }
        Ok(())
    });
}

#[test]
fn a_bias_of_the_wrong_length_is_refused_at_the_epilogues_line() -> Result<(), Error> {
    let device = Device::cpu();
    let (a, mut fused) = (device.zeros::<bf16, 2>([8, 8])?, Fused::new(&device, [8, 8])?);
    let MixedArgs { bias, gates, residual } = &fused.inputs;
    let call = matmul(&mut fused.c, &a, &a).epilogue::<Mixed>(MixedArgs { bias: bias.slice(..7), gates, residual });
    let error = call.launch().unwrap_err().to_string();
    assert!(error.contains("an element for each column") && error.contains(file!()), "{error}");
    Ok(())
}

#[test]
fn each_group_of_rows_has_its_own_matrix() {
    let check = |device: &Device, splits| {
        let ([n, k], offsets) = ([72, 136].map(|extent| enlarged(device, extent)), [2, 3, 3, 140, 205]);
        let (a, b) = (whole::<bf16>(1, 210 * k, 3), whole::<bf16>(2, 4 * n * k, 3));
        let (left, right) = (device.upload([210, k], &a)?, device.upload([4, n, k], &b)?);
        let (groups, mut fused) = (Segments::new(&device.upload([5], &offsets)?)?, Fused::new(device, [210, n])?);
        let MixedArgs { bias, gates, residual } = &fused.inputs;
        let call = grouped_matmul(&mut fused.c, &left, right.permute([0, 2, 1]), &groups);
        call.epilogue::<Mixed>(MixedArgs { bias, gates, residual }).accumulate().splits(splits).launch()?;
        let (a, b) = (widen(&a), widen(&b));
        fused.verify(|i, j| {
            let group = offsets.windows(2).position(|ends| (ends[0]..ends[1]).contains(&(i as i32)))?;
            Some((group, reference::matmul(&a[i * k..][..k], &b[(group * n + j) * k..][..k], [1, 1, k])[0]))
        })
    };
    on_each_device(|device| check(device, 1).and_then(|()| check(device, 2)));
}

#[test]
fn fp8_factors_are_scaled_by_matrix_by_row_or_by_block() {
    on_each_device(|device| {
        let large = [72, 144, 272].map(|extent| enlarged(device, extent));
        let ([m, n, _], [_, n_blocks, k_blocks]) = (large, large.map(|extent| extent.div_ceil(128)));
        let cases =
            [([2, 3, 5], [1, 1], [1, 1]), (large, [m, 1], [1, n]), (large, [m, k_blocks], [k_blocks, n_blocks])];
        for (size @ [m, n, k], a_shape, b_shape) in cases {
            let [a, b, _] = problem(1, size);
            let eight = |values: &[f64]| values.iter().map(|&value| e4m3::from_f32(value as f32)).collect::<Vec<_>>();
            let left = device.upload([m, k], &eight(&a))?;
            let right = device.upload([n, k], &eight(&reference::transpose(&b, k)))?;
            let [for_a, for_b] =
                [a_shape, b_shape].map(|shape| matrix(shape, |i, j| [0.5f32, 1.0, 2.0][(i + 2 * j) % 3]));
            let (a_scales, b_scales) = (device.upload(a_shape, &for_a)?, device.upload(b_shape, &for_b)?);
            let mut c = device.zeros::<f32, 2>([m, n])?;
            let call = matmul(&mut c, &left, right.t()).scales(&a_scales, &b_scales);
            if a_shape == [m, 1] { call.fast_sums() } else { call }.launch()?;
            let at = |index: usize, count: usize, all: usize| if count == all { index } else { index / 128 % count };
            let scaled =
                |values: &[f64], shape @ [rows, columns]: [usize; 2], scales: &[f32], [down, across]: [usize; 2]| {
                    matrix(shape, |i, j| {
                        values[i * columns + j] * f64::from(scales[at(i, down, rows) * across + at(j, across, columns)])
                    })
                };
            let expected =
                reference::matmul(&scaled(&a, [m, k], &for_a, a_shape), &scaled(&b, [k, n], &for_b, b_shape), size);
            assert_eq!(widen(&c.to_vec()?), expected);
        }
        Ok(())
    });
}

#[test]
fn int4_weights_are_unpacked_shifted_and_scaled() {
    on_each_device(|device| {
        let large = [40, 136, 384].map(|extent| enlarged(device, extent));
        for (size @ [m, n, k], group, shifts) in
            [([1, 3, 13], 64, false), ([5, 72, 288], 32, true), (large, 256, false)]
        {
            let (a, integers) = (whole::<bf16>(1, m * k, 3), whole::<i32>(2, n * k.next_multiple_of(8), 7));
            let words: Vec<_> =
                integers.as_chunks().0.iter().map(|word| i4x8::from_array(word.map(|it| it as i8))).collect();
            let table = [k.div_ceil(group), n];
            let (scales, zeros) = (whole::<bf16>(3, table[0] * n, 2), whole::<bf16>(4, table[0] * n, shifts.into()));
            let weights = matrix([k, n], |i, j| {
                let (integer, entry) = (integers[j * k.next_multiple_of(8) + i], i / group * n + j);
                (integer.wide() - zeros[entry].wide()) * scales[entry].wide()
            });
            let words = device.upload([n, k.div_ceil(8)], &words)?;
            let (scales, zeros) = (device.upload(table, &scales)?, device.upload(table, &zeros)?);
            let packed = Int4Weights {
                words: words.view(),
                group,
                scales: scales.view(),
                zero_points: shifts.then(|| zeros.view()),
            };
            let mut c = device.zeros::<f32, 2>([m, n])?;
            int4_matmul(&mut c, &device.upload([m, k], &a)?, packed).launch()?;
            assert_eq!(widen(&c.to_vec()?), reference::matmul(&widen(&a), &weights, size));
        }
        Ok(())
    });
}

#[test]
fn aligned_products_waste_no_memory_traffic() {
    on_each_device(|device| {
        let (x, weights) = (device.zeros::<bf16, 2>([128, 256])?, device.zeros::<bf16, 2>([256, 256])?);
        let mut c = device.zeros::<bf16, 2>([128, 256])?;
        on_tensor_cores(device, || matmul(&mut c, &x, weights.t()).launch())?;
        let groups = Segments::new(&device.upload([3], &[0, 61, 128])?)?;
        let (both, mut wide) = (device.zeros::<bf16, 3>([2, 256, 256])?, Fused::new(device, [128, 256])?);
        let MixedArgs { bias, gates, residual } = &wide.inputs;
        let call = grouped_matmul(&mut wide.c, &x, both.permute([0, 2, 1]), &groups);
        on_tensor_cores(device, || call.epilogue::<Mixed>(MixedArgs { bias, gates, residual }).launch())?;

        let (eight, scales) = (device.zeros::<e4m3, 2>([256, 512])?, device.zeros([128, 4])?);
        let call = matmul(&mut wide.c, eight.slice((..128, ..)), eight.t());
        on_tensor_cores(device, || call.scales(&scales, scales.slice((..2, ..)).t()).launch())?;
        let (words, scales) = (device.zeros::<i4x8, 2>([256, 32])?, weights.slice((..2, ..)));
        let weights = Int4Weights { words: words.view(), group: 128, scales, zero_points: None };
        on_tensor_cores(device, || int4_matmul(&mut wide.c, x.view(), weights).launch())
    });
}

#[test]
fn mismatches_name_both_shapes() -> Result<(), Error> {
    let device = Device::cpu();
    let [mut c, a, b] = [[2, 4], [2, 3], [3, 4]].map(|shape| device.zeros::<bf16, 2>(shape).unwrap());
    let scales = device.zeros([2, 2])?;
    assert_refused(
        matmul(&mut c, &a, &a),
        &["`a` has the shape [2, 3] and `b` [2, 3], but `a` needs a column for each row"],
    );
    assert_refused(matmul(&mut c, b.t(), &b), &["`c` has the shape [2, 4] and `a` [4, 3]"]);
    assert_refused(matmul(&mut c, &a, a.t()), &["`c` has the shape [2, 4] and `b` [3, 2]"]);
    assert_refused(
        matmul(&mut c, &a, &b).scales(&scales, &scales),
        &["`a's scales` has the shape [2, 2] and `a` [2, 3]"],
    );
    assert_refused(matmul(&mut c, &a, &b).tiles([64, 48, 16]), &["takes 3 powers of two"]);
    assert_refused(matmul(&mut c, &a, &b).splits(0), &["from 1 to 1024, not 0"]);
    let (groups, batch) = (Segments::new(&device.upload([3], &[0, 1, 2])?)?, b.broadcast([3, 3, 4])?);
    assert_refused(grouped_matmul(&mut c, &a, batch, &groups), &["`groups` has the shape [3] and `b` [3, 3, 4]"]);
    let words = device.zeros::<i4x8, 2>([4, 1])?;
    let weights = Int4Weights { words: words.view(), group: 32, scales: b.view(), zero_points: None };
    assert_refused(int4_matmul(&mut c, &a, weights), &["`scales` has the shape [3, 4] and `words` [4, 1]"]);
    assert_refused(int4_matmul(&mut c, &a, Int4Weights { group: 48, ..weights }), &["a multiple of 128, not 48"]);
    Ok(())
}
