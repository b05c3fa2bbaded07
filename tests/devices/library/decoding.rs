//! RoPE, SwiGLU, embedding and sampling.

use tile_dsl::kernels::{self, Pairs, Sampling};
use tile_dsl::prelude::*;
use workloads::numbers::{Numeric, uniform, widen};
use workloads::reference;

use super::streaming::{Case, assert_near, on_each_case};
use super::support::{assert_refused, at_memory_speed, is_quick};
use crate::random::reference as philox;
use crate::support::{assert_same, matrix, on_each_device};

fn swiglu<E: Numeric + Float>(case: &Case<'_>) -> Result<(), Error> {
    let ((gate, gates), (up, ups), mut y) = (case.input::<E>(1, 12.0)?, case.input::<E>(2, 2.0)?, case.output::<E>()?);
    case.launch(kernels::swiglu(y.view_mut(), gate.view(), up.view()))?;
    let expected: Vec<_> = gates.iter().zip(ups).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
    assert_near(&y.read()?, &expected, 0.0);
    Ok(())
}

#[test]
fn swiglu_gates_each_element() {
    on_each_case(swiglu::<f32>, swiglu::<bf16>, 1536);
}

fn embedding<E: Numeric + Float>(case: &Case<'_>) -> Result<(), Error> {
    let ([rows, width], (table, values), mut y) = (case.shape, case.input::<bf16>(1, 2.0)?, case.output::<E>()?);
    let ids: Vec<i32> = (0..rows).map(|row| (rows - 1 - row * row % rows) as i32).collect();
    case.launch(kernels::embedding(y.view_mut(), table.view(), &case.device.upload([rows], &ids)?))?;
    let expected: Vec<_> = ids.iter().flat_map(|&id| &values[id as usize * width..][..width]).copied().collect();
    assert_same(&widen(&y.read()?), &expected);
    Ok(())
}

#[test]
fn embedding_picks_rows() {
    on_each_case(embedding::<f32>, embedding::<bf16>, 4096);
}

fn rope<E: Numeric + Float>(
    device: &Device,
    shape: [usize; 3],
    count: usize,
    pairs: Pairs,
    tiles: Option<[usize; 3]>,
) -> Result<(), Error> {
    println!("{shape:?}, {count} of {pairs:?}");
    let [tokens, heads, size] = shape;
    let positions: Vec<i32> = (0..tokens as i32).map(|token| 131_071 - token * 977).collect();
    let frequencies: Vec<f32> = (0..count).map(|pair| 1e4f32.powf(-(pair as f32) / count as f32)).collect();
    let values = uniform::<E>(1, tokens * heads * size, 2.0);
    let mut expected = widen(&values);
    for (index, head) in expected.chunks_mut(size).enumerate() {
        for (pair, frequency) in frequencies.iter().enumerate() {
            let (sin, cos) = f64::from(positions[index / heads] as f32 * frequency).sin_cos();
            let [a, b] = if pairs == Pairs::Halves { [pair, pair + count] } else { [2 * pair, 2 * pair + 1] };
            (head[a], head[b]) = (head[a] * cos - head[b] * sin, head[b] * cos + head[a] * sin);
        }
    }
    let (positions, frequencies) = (device.upload([tokens], &positions)?, device.upload([count], &frequencies)?);
    let mut x = device.upload(shape, &values)?;
    let call = kernels::rope(&mut x, &positions, &frequencies, pairs);
    match tiles {
        Some(tiles) => call.tiles(tiles).launch()?,
        None if size % 64 == 0 => at_memory_speed(device, || call.launch()).map(drop)?,
        None => call.launch()?,
    }
    assert_near(&x.to_vec()?, &expected, 1.0);
    Ok(())
}

#[test]
fn rope_turns_pairs_by_large_angles() {
    on_each_device(|device| {
        rope::<f32>(device, [1, 1, 2], 1, Pairs::Halves, None)?;
        rope::<f32>(device, [5, 3, 23], 10, Pairs::Neighbours, Some([2, 2, 4]))?;
        rope::<bf16>(device, [3, 12, 128], 64, Pairs::Halves, None)?;
        if is_quick(device) {
            rope::<f32>(device, [5, 3, 23], 10, Pairs::Halves, Some([2, 2, 4]))?;
            rope::<f32>(device, [0, 3, 4], 2, Pairs::Halves, None)?;
            rope::<bf16>(device, [70, 8, 128], 64, Pairs::Neighbours, None)?;
        }
        Ok(())
    });
}

/// Checks that each token is the one at its row's draw, but for rounding, in the distribution that sorting gives.
fn sample<E: Numeric + Float>(case: &Case<'_>, samplings: &[(f32, Option<usize>, f32)]) -> Result<(), Error> {
    const SEED: u64 = 0x1234_5678_9abc;
    let [rows, width] = case.shape;
    // Steps of a quarter make ties, and some tokens are masked in either way.
    let logit = |(index, x): (usize, f64)| match index % width % 7 {
        5 => f64::NEG_INFINITY,
        6 => -1e30,
        _ => (4.0 * x).round() / 4.0,
    };
    let (logits, values) =
        case.place::<E>(&uniform(1, case.count(), 5.0).into_iter().enumerate().map(logit).collect::<Vec<_>>())?;
    let counters: Vec<i32> = (0..rows as i32).map(|row| 5 - row).collect();
    let (counter_array, mut tokens) = (case.device.upload([rows], &counters)?, case.device.zeros([rows])?);
    for &(temperature, top_k, top_p) in samplings {
        let call = kernels::sample(
            &mut tokens,
            logits.view(),
            &counter_array,
            Sampling { temperature, top_k, top_p, seed: SEED },
        );
        Case { tiles: case.tiles.map(|[_, columns]| [1, columns]), ..*case }.launch(call)?;
        for (row, (token, values)) in tokens.to_vec()?.into_iter().zip(values.chunks(width)).enumerate() {
            if temperature == 0.0 {
                assert_eq!(token as usize, reference::argsort(values, Order::Descending)[0]);
                continue;
            }
            let shares = reference::sampling_shares(values, temperature.into(), top_k.unwrap_or(width), top_p.into());
            let word = philox([counters[row] as u32, row as u32, 0, 0], [SEED as u32, (SEED >> 32) as u32])[0];
            let (draw, before) = (f64::from(word) / 2f64.powi(32), shares[..token as usize].iter().sum::<f64>());
            let (share, slack) = (shares[token as usize], 2e-6);
            assert!(share > 0.0 && before - slack <= draw && draw <= before + share + slack, "row {row} drew {token}");
        }
    }
    Ok(())
}

#[test]
fn sampling_follows_the_filtered_distribution() {
    fn settings<E: Numeric + Float>(case: &Case<'_>) -> Result<(), Error> {
        sample::<E>(case, &[(0.7, Some(2), 0.5), (3.0, Some(case.shape[1].max(2) / 2), 0.77)])?;
        let others = [
            (0.0, None, 1.0),
            (1.0, None, 1.0),
            (2.0, Some(9), 1.0),
            (1.5, None, 0.9),
            (1.0, None, 0.0),
            (1e-40, None, 1.0),
        ];
        sample::<E>(
            case,
            if is_quick(case.device) {
                &others
            } else if case.is_aligned {
                &others[..1]
            } else {
                &[]
            },
        )
    }
    on_each_case(settings::<f32>, settings::<bf16>, 4096);
}

#[test]
fn bad_ids_logits_and_settings_are_errors() -> Result<(), Error> {
    let device = Device::cpu();
    let (mut tokens, counters) = (device.zeros([1])?, device.upload([1], &[1])?);
    let warm = Sampling { temperature: 1.0, ..Sampling::default() };
    for row in [[0.0, f32::NAN], [0.0, f32::INFINITY], [f32::NEG_INFINITY; 2]] {
        // The longer row is cut into parts.
        for (repeats, sampling) in [(1, warm), (1, Sampling::default()), (99, Sampling { top_p: 0.5, ..warm })] {
            let logits = device.upload([1, 2 * repeats], &row.repeat(repeats))?;
            kernels::sample(&mut tokens, &logits, &counters, sampling).tiles([1, 2]).launch()?;
            assert!(device.synchronize().unwrap_err().to_string().contains("in `sample`, a row of `logits`"));
        }
    }
    let (mut y, x) = (device.zeros::<f32, 2>([1, 2])?, device.zeros::<f32, 2>([1, 2])?);
    assert_refused(kernels::sample(&mut tokens, &x, &counters, Sampling { top_p: 1.5, ..warm }), &["1.5"]);
    assert_refused(kernels::sample(&mut tokens, x.slice((.., ..0)), &counters, warm), &["[1, 0]", "empty"]);
    assert_refused(kernels::sample(&mut tokens, &x, &counters, warm).tiles([4, 8]), &["`[1, columns]`"]);
    assert_refused(kernels::swiglu(&mut y, &x, x.t()), &["[2, 1]", "[1, 2]"]);
    let heads = y.view_mut().reshape([1, 1, 2])?;
    assert_refused(kernels::rope(heads, &counters, x.at(0), Pairs::Halves), &["[2]", "[1, 1, 2]"]);
    kernels::embedding(&mut y, &device.zeros::<bf16, 2>([1, 2])?, &counters).launch()?;
    assert!(device.synchronize().unwrap_err().to_string().contains("in `embedding`, an id is no row of `table`"));
    Ok(())
}

#[test]
fn one_graph_serves_every_token() {
    on_each_device(|device| {
        // Row `i` of the table peaks at `i + 1`.
        let table =
            device.upload([7, 27], &matrix([7, 27], |id, j| bf16::of(if j == (id + 1) % 7 { 9.0 } else { 0.1 })))?;
        let (mut tokens, gain) = (device.upload([2], &[0, 5])?, device.upload([27], &[20.0f32; 27])?);
        let (counters, sampling) =
            (device.zeros([2])?, Sampling { temperature: 1.0, top_k: Some(2), top_p: 0.5, seed: 1 });
        let mut graph = device.record(|| {
            let (mut x, mut logits) = (device.zeros::<f32, 2>([2, 27])?, device.zeros([2, 27])?);
            kernels::embedding(&mut x, &table, &tokens).tiles([4, 32]).launch()?;
            kernels::rms_norm(&mut logits, &x, &gain, 0.0).tiles([4, 32]).launch()?;
            kernels::sample(&mut tokens, &logits, &counters, sampling).launch()
        })?;
        for expected in [[1, 6], [2, 0], [3, 1]] {
            graph.replay()?;
            assert_eq!(tokens.to_vec()?, expected);
        }
        Ok(())
    });
}
