//! Softmax, the norms and cross-entropy, forward and backward.

use tile_dsl::kernels;
use tile_dsl::prelude::*;
use workloads::numbers::{Numeric, uniform, widen};
use workloads::reference;

use super::streaming::{Case, assert_near, on_each_case};
use super::support::{assert_refused, at_memory_speed};
use crate::support::{Storage, on_each_device};

const EPSILON: f32 = 0.01;

/// Checks a gradient against central differences of `forward`, weighted by `dy`: at every seventh element, or at a
/// few where the input is large.
#[track_caller]
fn assert_differences<E: Numeric>(found: &[E], x: &[f64], dy: &[f64], forward: &dyn Fn(&[f64]) -> Vec<f64>) {
    const STEP: f64 = 1e-5;
    let every = if x.len().max(dy.len()) > 500 { x.len() / 3 + 1 } else { 7 };
    let loss = |index: usize, step: f64| {
        let mut x = x.to_vec();
        x[index] += step;
        reference::dot(&forward(&x), dy)
    };
    let picked = |values: &[E]| values.iter().copied().step_by(every).collect::<Vec<_>>();
    let slopes: Vec<_> =
        (0..x.len()).step_by(every).map(|index| (loss(index, STEP) - loss(index, -STEP)) / (2.0 * STEP)).collect();
    assert_near(&picked(found), &slopes, 10.0);
}

fn softmax<E: Numeric + Float>(case: &Case<'_>) -> Result<(), Error> {
    // The offset would overflow a plain exponential, and a long row starts with a tile of nothing but -inf.
    let width = case.shape[1];
    let masked = |(index, x): (usize, f64)| if index < width / 2 { f64::NEG_INFINITY } else { x + 100.0 };
    let (x, xs) =
        case.place::<E>(&uniform(1, case.count(), 4.0).into_iter().enumerate().map(masked).collect::<Vec<_>>())?;
    let (mut y, mut dx, (dy, dys)) = (case.output::<E>()?, case.output::<E>()?, case.input::<E>(2, 1.0)?);
    case.launch(kernels::softmax(y.view_mut(), x.view()))?;
    assert_near(&y.read()?, &reference::softmax(&xs, width), 0.0);

    case.launch(kernels::softmax_backward(dx.view_mut(), dy.view(), y.view()))?;
    let (found, ys) = (dx.read()?, widen(&y.read()?));
    assert_near(&found, &reference::softmax_backward(&dys, &ys, width), 1.0 / width as f64);
    assert_differences(&found, &xs, &dys, &|x| reference::softmax(x, width));
    Ok(())
}

#[test]
fn softmax_and_its_gradient() {
    on_each_case(softmax::<f32>, softmax::<bf16>, 16384);
}

fn norm<E: Numeric + Float, const CENTRED: bool>(case: &Case<'_>) -> Result<(), Error> {
    let ((gain, gains), (bias, biases)) = (case.vector::<f32>(3, 1)?, case.vector::<f32>(4, 1)?);
    let (x, xs) = case.place::<E>(&uniform::<f64>(1, case.count(), 3.0).iter().map(|x| x + 2.0).collect::<Vec<_>>())?;
    let (mut y, mut dx, (dy, dys)) = (case.output::<E>()?, case.output::<E>()?, case.input::<E>(2, 1.0)?);
    let (mut dgain, mut dbias) = (case.vector::<f32>(5, 1)?.0, case.vector::<f32>(6, 1)?.0);
    let forward = |x: &[f64], gain: &[f64], bias: &[f64]| match CENTRED {
        true => reference::layer_norm(x, gain, bias, EPSILON.into()),
        false => reference::rmsnorm(x, gain, EPSILON.into()),
    };
    if CENTRED {
        case.launch(kernels::layer_norm(y.view_mut(), x.view(), &gain, &bias, EPSILON))?;
        case.launch(kernels::layer_norm_backward(
            dx.view_mut(),
            &mut dgain,
            &mut dbias,
            dy.view(),
            x.view(),
            &gain,
            EPSILON,
        ))?;
    } else {
        case.launch(kernels::rms_norm(y.view_mut(), x.view(), &gain, EPSILON))?;
        case.launch(kernels::rms_norm_backward(dx.view_mut(), &mut dgain, dy.view(), x.view(), &gain, EPSILON))?;
    }
    assert_near(&y.read()?, &forward(&xs, &gains, &biases), 4.0);

    let (expected, found) = (reference::norm_backward(&dys, &xs, &gains, EPSILON.into(), CENTRED), dx.read()?);
    assert_near(&found, &expected[0], 4.0);
    assert_differences(&found, &xs, &dys, &|x| forward(x, &gains, &biases));
    assert_near(&dgain.to_vec()?, &expected[1], 10.0);
    assert_differences(&dgain.to_vec()?, &gains, &dys, &|gain| forward(&xs, gain, &biases));
    if CENTRED {
        assert_near(&dbias.to_vec()?, &expected[2], 10.0);
        assert_differences(&dbias.to_vec()?, &biases, &dys, &|bias| forward(&xs, &gains, bias));
    }
    Ok(())
}

#[test]
fn layer_norm_and_its_gradients() {
    on_each_case(norm::<f32, true>, norm::<bf16, true>, 4096);
}

#[test]
fn rms_norm_and_its_gradients() {
    on_each_case(norm::<f32, false>, norm::<bf16, false>, 4096);
}

#[test]
fn a_constant_row_normalises_to_zeros() {
    on_each_device(|device| {
        let (gain, bias, mut y) = (device.upload([27], &[1.0f32; 27])?, device.zeros([27])?, device.zeros([7, 27])?);
        let x = device.upload([7, 27], &Vec::from_iter((0..7 * 27).map(|at| 1e6 + 0.7 * (at / 27) as f32)))?;
        kernels::layer_norm(&mut y, &x, &gain, &bias, 1e-5).tiles([4, 32]).launch()?;
        assert_near(&y.to_vec()?, &[0.0; 7 * 27], 10.0);
        Ok(())
    });
}

/// A tile of these holds several rows, which share a gain that is wider than they are.
#[test]
fn short_rows_waste_no_memory_traffic() {
    on_each_device(|device| {
        let case =
            Case { device, shape: [8, 512], storage: Storage::Contiguous, tiles: Some([4, 512]), is_aligned: true };
        at_memory_speed(device, || norm::<bf16, true>(&case))?;
        at_memory_speed(device, || cross_entropy::<bf16>(&case)).map(drop)
    });
}

#[test]
fn one_long_row_is_shared_among_blocks() -> Result<(), Error> {
    let device = Device::open("sim:sm_80")?;
    let (x, mut y) = (device.zeros::<bf16, 2>([1, 1 << 17])?, device.zeros([1, 1 << 17])?);
    let profile = device.profile(|| kernels::softmax(&mut y, &x).launch())?;
    // Each block of the first launch stores two sums.
    assert_eq!(Vec::from_iter(profile.launches.iter().map(|it| it.total.store_bytes)), [16 * 8, 2 << 17]);
    Ok(())
}

fn add_rms_norm<E: Numeric + Float>(case: &Case<'_>) -> Result<(), Error> {
    let ((x, xs), (mut residual, before)) = (case.input::<E>(1, 3.0)?, case.input::<E>(2, 3.0)?);
    let (mut y, (gain, gains)) = (case.output::<E>()?, case.vector::<f32>(3, 1)?);
    case.launch(kernels::add_rms_norm(y.view_mut(), residual.view_mut(), x.view(), &gain, EPSILON))?;
    let sums: Vec<E> = xs.iter().zip(before).map(|(x, before)| E::of(x + before)).collect();
    assert_eq!(residual.read()?, sums);
    assert_near(&y.read()?, &reference::rmsnorm(&widen(&sums), &gains, EPSILON.into()), 0.0);
    Ok(())
}

#[test]
fn a_residual_is_added_before_its_norm() {
    on_each_case(add_rms_norm::<f32>, add_rms_norm::<bf16>, 2048);
}

fn cross_entropy<E: Numeric + Float>(case: &Case<'_>) -> Result<(), Error> {
    let [rows, width] = case.shape;
    let labels: Vec<i64> =
        (0..rows).map(|row| if row == 1 { -100 } else { (width - 1 - row * 11 % width) as i64 }).collect();
    let (label_array, (mut logits, xs)) = (case.device.upload([rows], &labels)?, case.input::<E>(1, 6.0)?);
    let (mut losses, (dlosses, weights), mut dlogits) =
        (case.vector(2, 0)?.0, case.vector::<f32>(3, 0)?, case.output::<E>()?);
    let forward = |logits: &[f64]| reference::cross_entropy(logits, width, &labels);
    case.launch(kernels::cross_entropy(&mut losses, logits.view(), &label_array))?;
    assert_near(&losses.to_vec()?, &forward(&xs), 4.0);

    case.launch(kernels::cross_entropy_backward(dlogits.view_mut(), &dlosses, logits.view(), &label_array))?;
    assert_near(&dlogits.read()?, &reference::cross_entropy_backward(&weights, &xs, width, &labels), 0.1);
    assert_differences(&dlogits.read()?, &xs, &weights, &forward);

    let mut losses = case.vector(2, 0)?.0;
    case.launch(kernels::cross_entropy_in_place(&mut losses, logits.view_mut(), &label_array, 0.5))?;
    assert_near(&losses.to_vec()?, &forward(&xs), 4.0);
    assert_near(&logits.read()?, &reference::cross_entropy_backward(&vec![0.5; rows], &xs, width, &labels), 0.1);
    Ok(())
}

#[test]
fn cross_entropy_and_its_gradient() {
    on_each_case(cross_entropy::<f32>, cross_entropy::<bf16>, 32768);
}

#[test]
fn a_label_past_the_end_fails_a_check() {
    on_each_device(|device| {
        let (mut losses, logits) = (device.zeros([7])?, device.zeros::<f32, 2>([7, 27])?);
        let labels = device.upload([7], &[0, 1, 2, 3, 4, 5, 1i64 << 32])?;
        kernels::cross_entropy(&mut losses, &logits, &labels).tiles([4, 32]).launch()?;
        assert!(device.synchronize().unwrap_err().to_string().contains("a label is past the end"));
        Ok(())
    });
}

#[test]
fn shapes_that_differ_are_refused_with_both() -> Result<(), Error> {
    let device = Device::cpu();
    let (mut y, x, mut short) = (device.zeros::<f32, 2>([2, 4])?, device.zeros([2, 3])?, device.zeros::<f32, 1>([5])?);
    let (like_y, labels) = (device.zeros([2, 4])?, device.zeros::<i64, 1>([2])?);
    assert_refused(kernels::softmax(&mut y, &x), &["`softmax`", "[2, 4]", "[2, 3]"]);
    assert_refused(kernels::softmax_backward(&mut y, &x, &like_y), &["`dy`", "[2, 4]", "[2, 3]"]);
    assert_refused(kernels::rms_norm(&mut y, &like_y, &short, 0.0), &["`gain`", "[5]", "[2, 4]", "each column"]);
    assert_refused(kernels::cross_entropy(&mut short, &x, &labels), &["`losses`", "[5]", "[2, 3]", "each row"]);
    assert_refused(kernels::softmax(&mut y, &like_y).tiles([1, 3]), &["powers of two", "[1, 3]"]);
    assert_refused(kernels::softmax(&mut y, &like_y).tiles([1024, 1024]), &["over 65536", "[1024, 1024]"]);
    assert_refused(kernels::rms_norm(&mut y, &like_y, like_y.at(0), -1.0), &["`epsilon`", "-1"]);
    assert_refused(kernels::softmax(&mut y, &like_y).tiles([0, 4]), &["powers of two", "[0, 4]"]);
    Ok(())
}
