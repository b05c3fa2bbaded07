//! Attention, against its definition in `f64`.

use std::ops::Range;

use tile_dsl::kernels::{Attention, Call, PagedCache, attention, attention_backward, decode_attention};
use tile_dsl::prelude::*;
use workloads::numbers::{Numeric, assert_close, uniform, widen};

use super::support::{assert_refused, enlarged, on_tensor_cores};
use crate::support::on_each_device;

/// Arrays are `[position, head, column]`, with sequences end to end.
#[derive(Clone, Debug)]
struct Case {
    /// The queries and keys of each sequence.
    lengths: Vec<[usize; 2]>,
    /// Of queries, and of keys.
    heads: [usize; 2],
    columns: usize,
    window: [usize; 2],
    /// Whether they are passed as segments, or else as a batch.
    packed: bool,
}

const ALL: usize = usize::MAX;

fn case(lengths: &[[usize; 2]], heads: [usize; 2], columns: usize, window: [usize; 2]) -> Case {
    Case { lengths: lengths.into(), heads, columns, window, packed: lengths.iter().any(|it| *it != lengths[0]) }
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

impl Case {
    fn enlarged(mut self, device: &Device) -> Case {
        self.lengths.iter_mut().flatten().for_each(|length| *length += (enlarged(device, *length) - *length) / 2);
        self
    }

    /// Side 0 has the queries, and side 1 the keys.
    fn offsets(&self, side: usize) -> Vec<usize> {
        (0..=self.lengths.len()).map(|count| self.lengths[..count].iter().map(|it| it[side]).sum()).collect()
    }

    fn shape(&self, side: usize) -> [usize; 4] {
        let batch = if self.packed { 1 } else { self.lengths.len() };
        [batch, self.offsets(side)[self.lengths.len()] / batch, self.heads[side], self.columns]
    }

    /// `q`, `k`, `v` and the gradient of the output.
    fn inputs<E: Numeric>(&self) -> [Vec<E>; 4] {
        [(1, 0), (2, 1), (3, 1), (4, 0)].map(|(seed, side)| uniform(seed, self.shape(side).iter().product(), 2.0))
    }

    /// Visits each query, with the keys that it sees and their weights, and gives the log sums.
    fn each_query(
        &self,
        q: &[f64],
        k: &[f64],
        mut visit: impl FnMut(Range<usize>, Vec<(Range<usize>, f64)>),
    ) -> Vec<f64> {
        let ([heads, key_heads], [before, after], mut log_sums) = (self.heads, self.window, Vec::new());
        let span = |row: usize| row * self.columns..(row + 1) * self.columns;
        for ((&[queries, keys], first_query), first_key) in
            self.lengths.iter().zip(self.offsets(0)).zip(self.offsets(1))
        {
            for (i, head) in (0..queries * heads).map(|index| (index / heads, index % heads)) {
                let query = span((first_query + i) * heads + head);
                let gap = |j: usize| (j + queries) as i128 - (i + keys) as i128;
                let seen = (0..keys).filter(|&j| (-(before as i128)..=after as i128).contains(&gap(j)));
                let seen = seen.map(|j| span((first_key + j) * key_heads + head / (heads / key_heads)));
                let weigh = |key: Range<usize>| {
                    (key.clone(), (dot(&q[query.clone()], &k[key]) / (self.columns as f64).sqrt()).exp())
                };
                let weights: Vec<_> = seen.map(weigh).collect();
                let total: f64 = weights.iter().map(|it| it.1).sum();
                log_sums.push(total.ln());
                visit(query, weights.into_iter().map(|(key, weight)| (key, weight / total)).collect());
            }
        }
        log_sums
    }

    fn forward(&self, [q, k, v, _]: &[Vec<f64>; 4]) -> [Vec<f64>; 2] {
        let mut out = vec![0.0; q.len()];
        let log_sums = self.each_query(q, k, |query, seen| {
            seen.into_iter().for_each(|(key, weight)| add(&mut out[query.clone()], weight, &v[key]));
        });
        [out, log_sums]
    }

    fn backward(&self, [q, k, v, d_out]: &[Vec<f64>; 4]) -> [Vec<f64>; 3] {
        let [mut dq, mut dk, mut dv] = [q, k, v].map(|it| vec![0.0; it.len()]);
        self.each_query(q, k, |query, seen| {
            let d_weight = |key: &Range<usize>| dot(&d_out[query.clone()], &v[key.clone()]);
            let mean: f64 = seen.iter().map(|(key, weight)| weight * d_weight(key)).sum();
            for (key, weight) in seen {
                let d_score = weight * (d_weight(&key) - mean) / (self.columns as f64).sqrt();
                add(&mut dq[query.clone()], d_score, &k[key.clone()]);
                add(&mut dk[key.clone()], d_score, &q[query.clone()]);
                add(&mut dv[key], weight, &d_out[query.clone()]);
            }
        });
        [dq, dk, dv]
    }

    fn configure<'a, E, Pass>(
        &self,
        call: Call<Attention<'a, E, Pass>>,
        sides: &'a Option<[Segments; 2]>,
    ) -> Call<Attention<'a, E, Pass>> {
        let call = if self.window == [ALL, 0] { call.causal() } else { call.window(self.window[0], self.window[1]) };
        sides.iter().fold(call, |call, [queries, keys]| call.sequences(queries, keys))
    }

    /// Checks the forward pass, and the backward one if `gradients` are wanted, which it gives.
    fn check<E: Numeric + Float>(&self, device: &Device, gradients: bool) -> Result<Vec<Vec<f64>>, Error> {
        self.check_on(device, &self.inputs::<E>(), gradients)
    }

    fn check_on<E: Numeric + Float>(
        &self,
        device: &Device,
        inputs: &[Vec<E>; 4],
        gradients: bool,
    ) -> Result<Vec<Vec<f64>>, Error> {
        println!("{self:?}");
        const BY_HEADS: [usize; 4] = [0, 2, 1, 3];
        let tolerance = if size_of::<E>() == 4 { 1e-5 } else { 2e-2 };
        let upload = |side, values: &[E]| device.upload(self.shape(side), values).unwrap();
        let poisoned = |side| upload(side, &vec![E::of(f64::NAN); inputs[side].len()]);
        let arrays = [0, 1, 2, 3].map(|index| upload(usize::from(index % 3 != 0), &inputs[index]));
        let ([q, k, v, d_out], mut out) = (arrays.each_ref().map(|it| it.permute(BY_HEADS)), poisoned(0));
        let segments = |side| {
            let offsets: Vec<i32> = self.offsets(side).into_iter().map(|offset| offset as i32).collect();
            Segments::new(&device.upload([offsets.len()], &offsets).unwrap()).unwrap()
        };
        let (sides, [batch, heads, queries, _]) = (self.packed.then(|| [0, 1].map(segments)), q.shape());
        let mut log_sums = device.zeros([batch, heads, queries])?;
        self.configure(attention(out.view_mut().permute(BY_HEADS), q, k, v), &sides)
            .log_sums(&mut log_sums)
            .launch()?;
        let wide = inputs.each_ref().map(|it| widen(it));
        let [expected, expected_logs] = self.forward(&wide);
        let (actual, logs) = (widen(&out.to_vec()?), widen(&log_sums.permute([0, 2, 1]).to_vec()?));
        assert_alike(&actual, &expected, tolerance, tolerance);
        for ((log, expected), row) in logs.into_iter().zip(expected_logs).zip(actual.chunks(self.columns)) {
            let is_masked = log == f64::NEG_INFINITY && log == expected && row.iter().all(|&it| it == 0.0);
            assert!(is_masked || (log - expected).abs() < 1e-4, "a log sum is {log}, not {expected}");
        }
        if !gradients {
            return Ok(Vec::new());
        }
        let mut gradients = [0, 1, 1].map(poisoned);
        let views = gradients.each_mut().map(|it| it.view_mut().permute(BY_HEADS));
        self.configure(attention_backward(views, [q, k, v], out.permute(BY_HEADS), &log_sums, d_out), &sides)
            .launch()?;
        let gradients: Vec<_> = gradients.iter().map(|it| widen(&it.to_vec().unwrap())).collect();
        for (actual, expected) in gradients.iter().zip(self.backward(&wide)) {
            assert_alike(actual, &expected, tolerance, 3.0 * tolerance);
        }
        Ok(gradients)
    }
}

/// As `assert_close`, but where the expected value is not finite, any such value will do.
#[track_caller]
fn assert_alike(actual: &[f64], expected: &[f64], relative: f64, absolute: f64) {
    let [actual, expected] =
        [actual, expected].map(|all| Vec::from_iter(all.iter().map(|&x| if x.is_finite() { x } else { 1e30 })));
    assert_close(&actual, &expected, relative, absolute);
}

fn add(sums: &mut [f64], weight: f64, row: &[f64]) {
    sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += weight * x);
}

#[test]
fn forward_serves_every_mask_and_head_size() {
    on_each_device(|device| {
        case(&[[1, 1]], [1, 1], 3, [ALL; 2]).check::<bf16>(device, false)?;
        case(&[[70, 131]; 2], [1, 1], 96, [40, 9]).enlarged(device).check::<bf16>(device, false)?;
        case(&[[35, 35]], [3, 1], 64, [ALL, 0]).enlarged(device).check::<f32>(device, false).map(drop)
    });
}

#[test]
fn large_causal_heads_share_their_keys_and_waste_no_memory_traffic() {
    on_each_device(|device| {
        let case = case(&[[144, 144]], [2, 1], 128, [ALL, 0]).enlarged(device);
        on_tensor_cores(device, || case.check::<bf16>(device, true).map(drop))
    });
}

#[test]
fn the_widest_heads_take_their_gradients_in_turn() {
    on_each_device(|device| {
        case(&[[20, 70]], [1, 1], 256, [ALL; 2]).check::<bf16>(device, true)?;
        // These need the most shared memory.
        case(&[[5, 19]], [1, 1], 256, [ALL, 0]).check::<f32>(device, true).map(drop)
    });
}

/// Among them are queries with no keys at all, queries before the first key, and keys with no queries.
#[test]
fn packed_sequences_see_only_themselves_and_masked_rows_give_zeros() {
    let lengths = [[70, 75], [3, 0], [0, 5], [9, 4]];
    on_each_device(|device| case(&lengths, [2, 1], 80, [50, 0]).enlarged(device).check::<bf16>(device, true).map(drop));
}

#[test]
fn packed_sequences_waste_no_memory_traffic() {
    let case = case(&[[131, 131], [125, 125]], [1, 1], 64, [ALL, 0]);
    on_each_device(|device| on_tensor_cores(device, || case.check::<bf16>(device, true).map(drop)));
}

/// Within a sequence, and from its neighbours on either side.
#[test]
fn values_that_are_not_finite_reach_only_the_queries_that_see_them() {
    let packed = case(&[[70, 75], [3, 0], [0, 5], [9, 4]], [2, 1], 80, [50, 0]);
    for case in [packed, case(&[[70, 131]; 2], [1, 1], 96, [40, 9])] {
        let spoilt =
            [(0, f64::NAN), (64, f64::INFINITY), (74, f64::NAN), (75, f64::NAN), (79, f64::NAN), (83, -f64::INFINITY)];
        let mut inputs = case.inputs::<bf16>();
        (0..).zip(spoilt).for_each(|(column, (key, x))| inputs[2][key * case.columns + column] = bf16::of(x));
        on_each_device(|device| case.check_on(device, &inputs, case.packed).map(drop));
    }
}

#[test]
fn huge_scores_pick_their_value_and_windows_intersect() {
    on_each_device(|device| {
        let matrix = |values: &[f32]| {
            device.upload([1, 1, values.len() / 3, 3], &Vec::from_iter(values.iter().map(|&x| bf16::from_f32(x))))
        };
        let (v, mut out) = (matrix(&[1.0, 2.0, 3.0, 5.0, 6.0, 7.0])?, matrix(&[0.0; 6])?);
        for size in [2.469e4, 1.2345e6, 1e10] {
            let (q, k) =
                (matrix(&[size, size, 0.0, -size, 0.0, 0.0])?, matrix(&[0.8 * size, size, 0.0, size, 0.0, 0.0])?);
            attention(&mut out, &q, &k, &v).launch()?;
            assert_eq!(widen(&out.to_vec()?), [1.0, 2.0, 3.0].repeat(2));
        }
        let zeros = matrix(&[0.0; 6])?;
        attention(&mut out, &zeros, &zeros, &v).causal().window(5, 5).launch()?;
        assert_eq!(widen(&out.to_vec()?), [1.0, 2.0, 3.0, 3.0, 4.0, 5.0]);
        Ok(())
    });
}

#[test]
fn gradients_agree_with_finite_differences() {
    let case = case(&[[5, 4]], [2, 1], 6, [2, 0]);
    let inputs = case.inputs::<f32>().map(|it| widen(&it));
    let loss = |input: usize, index: usize, step: f64| {
        let mut moved = inputs.clone();
        moved[input][index] += step;
        dot(&case.forward(&moved)[0], &inputs[3])
    };
    on_each_device(|device| {
        for (input, actual) in case.check::<f32>(device, true)?.iter().enumerate() {
            let slopes = (0..actual.len()).map(|index| (loss(input, index, 1e-5) - loss(input, index, -1e-5)) / 2e-5);
            assert_close(actual, &slopes.collect::<Vec<_>>(), 1e-5, 3e-5);
        }
        Ok(())
    });
}

/// Pages are dealt out backwards, and every slot that holds no key holds NaN.
fn check_decoding<E: Numeric + Float>(
    device: &Device,
    case: Case,
    page_size: usize,
    splits: Option<usize>,
) -> Result<(), Error> {
    println!("{case:?} {page_size} {splits:?}");
    let case = Case { packed: true, ..case };
    let (inputs, sequences, row) = (case.inputs::<E>(), case.lengths.len(), case.heads[1] * case.columns);
    let lengths: Vec<i32> = case.lengths.iter().map(|it| it[1] as i32).collect();
    let most = (*lengths.iter().max().unwrap() as usize).div_ceil(page_size);
    let mut pages = vec![-1; sequences * most];
    let mut tables = [0, 1].map(|_| vec![E::of(f64::NAN); pages.len() * page_size * row]);
    for (sequence, ends) in case.offsets(1).windows(2).enumerate() {
        for (position, key) in (ends[0]..ends[1]).enumerate() {
            let page = pages.len() - 1 - (position / page_size * sequences + sequence);
            pages[sequence * most + position / page_size] = page as i32;
            for (table, source) in tables.iter_mut().zip(&inputs[1..]) {
                table[(page * page_size + position % page_size) * row..][..row]
                    .copy_from_slice(&source[key * row..][..row]);
            }
        }
    }
    let [keys, values] =
        tables.map(|it| device.upload([pages.len(), page_size, case.heads[1], case.columns], &it).unwrap());
    let (pages, mut later) = (device.upload([sequences, most], &pages)?, device.upload([sequences], &lengths)?);
    if splits.is_some() {
        later.copy_from_slice(&vec![1; sequences])?;
    }
    let cache = PagedCache { keys: keys.view(), values: values.view(), pages: pages.view(), lengths: later.view() };
    let q = device.upload([sequences, case.heads[0], case.columns], &inputs[0])?;
    let mut out = device.upload(q.shape(), &vec![E::of(f64::NAN); q.len()])?;
    let call = decode_attention(&mut out, &q, cache);
    let call = if case.window[0] == ALL { call } else { call.window(case.window[0]) };
    let call = splits.into_iter().fold(call, |call, splits| call.splits(splits));
    if splits.is_some() {
        // A graph must read the lengths as it runs.
        let mut graph = device.record(|| call.launch())?;
        later.copy_from_slice(&lengths)?;
        graph.replay()?;
    } else {
        call.launch()?;
    }
    let tolerance = if size_of::<E>() == 4 { 1e-5 } else { 2e-2 };
    assert_close(&widen(&out.to_vec()?), &case.forward(&inputs.map(|it| widen(&it)))[0], tolerance, tolerance);
    Ok(())
}

#[test]
fn decoding_follows_pages_and_merges_splits() {
    on_each_device(|device| {
        check_decoding::<f32>(device, case(&[[1, 1], [1, 37]], [6, 2], 64, [ALL, 0]), 16, None)?;
        let long = case(&[[1, enlarged(device, 600)], [1, 0], [1, 5]], [8, 1], 128, [ALL, 0]);
        on_tensor_cores(device, || check_decoding::<bf16>(device, long, 16, None))?;
        check_decoding::<bf16>(device, case(&[[1, 150], [1, 3]], [18, 1], 80, [99, 0]), 7, Some(17))
    });
}

#[test]
fn a_length_a_page_or_a_sequence_out_of_range_is_an_error_in_the_callers_words() {
    on_each_device(|device| {
        let failure = || device.synchronize().unwrap_err().to_string();
        let (table, q) = (device.zeros::<f32, 4>([6, 16, 2, 64])?, device.zeros([2, 6, 64])?);
        let decode = |last_page, last_length| {
            let pages = device.upload([2, 3], &[0, 1, 2, 3, 4, last_page])?;
            let lengths = device.upload([2], &[48, last_length])?;
            let cache =
                PagedCache { keys: table.view(), values: table.view(), pages: pages.view(), lengths: lengths.view() };
            decode_attention(&mut device.zeros(q.shape())?, &q, cache).launch()
        };
        decode(5, 49)?;
        assert!(failure().contains("more than its row of `pages` holds"));
        for page in [-1, 6] {
            decode(page, 33)?;
            assert!(failure().contains("is no page of `keys`"));
            decode(page, 32)?;
            device.synchronize()?;
        }

        let x = device.zeros::<f32, 4>([1, 1, 8, 32])?;
        let [queries, keys] = [8, 9].map(|end| Segments::new(&device.upload([2], &[0, end])?));
        attention(&mut device.zeros(x.shape())?, &x, &x, &x).sequences(&queries?, &keys?).launch()?;
        assert!(failure().contains("one of the `sequences` ends past"));
        Ok(())
    });
}

#[test]
fn mismatches_name_both_shapes() {
    let device = Device::cpu();
    let zeros = |shape| device.zeros::<bf16, 4>(shape).unwrap();
    let [mut out, q, k, narrow, wide] =
        [[1, 4, 5, 8], [1, 4, 5, 8], [1, 3, 5, 8], [1, 4, 5, 4], [1, 1, 1, 257]].map(zeros);
    assert_refused(
        attention(&mut out, &q, &k, &k),
        &["`q` has the shape [1, 4, 5, 8] and `k` [1, 3, 5, 8], but each head"],
    );
    assert_refused(attention(&mut out, &q, &q, &k), &["`k` has the shape [1, 4, 5, 8] and `v` [1, 3, 5, 8]"]);
    assert_refused(attention(&mut out, &q, &narrow, &narrow), &["their heads must have as many columns"]);
    assert_refused(attention(&mut out, &k, &k, &k), &["`out` has the shape [1, 4, 5, 8] and `q` [1, 3, 5, 8]"]);
    assert_refused(attention(&mut out, &wide, &wide, &wide), &["from 1 to 256 columns"]);
    assert_refused(attention(&mut out, &q, &q, &q).scale(0.0), &["positive and finite, not 0"]);
    let ([mut dq, mut dk, mut dv], logs) =
        ([q.shape(), k.shape(), q.shape()].map(zeros), device.zeros([1, 4, 5]).unwrap());
    let gradients = [&mut dq, &mut dk, &mut dv];
    assert_refused(attention_backward(gradients, [&q; 3], &q, &logs, &q), &["[1, 3, 5, 8] and `k` [1, 4, 5, 8]"]);
    let (pages, q) = (device.zeros([2, 1]).unwrap(), q.index_axis(2, 0));
    let keys = k.slice((.., .., ..2, ..));
    let cache = PagedCache { keys, values: keys, pages: pages.view(), lengths: pages.at(0) };
    assert_refused(decode_attention(out.view_mut().index_axis(2, 0), q, cache), &["[2, 1] and `q` [1, 4, 8]"]);
}
