//! Arrays, tuples, options and structs, as carried values and as a kernel's arguments.

use tile_dsl::prelude::*;
use workloads::numbers::whole;

use crate::support::{assert_same, matrix, on_each_device};

/// One pass over `a` feeds a product with each of `weights`.
#[kernel]
fn products(outs: Vec<&mut Tensor_2<f32, 32, 32>>, a: &Tensor_2<f16, -1, -1>, weights: Vec<&Tensor_2<f16, -1, -1>>) {
    let ((i, j), a) = (outs[0].tile_index(), a.tiles(shape![32, 16]));
    let mut sums = vec![full(shape![32, 32], 0.0f32); weights.len()];
    for k in 0..a.count(1) {
        let left = a.load((i, k));
        for (sum, weight) in sums.iter_mut().zip(&weights) {
            *sum = mma(left, weight.tiles(shape![16, 32]).load((k, j)), *sum);
        }
    }
    outs.into_iter().zip(sums).for_each(|(out, sum)| out.store(sum));
}

#[test]
fn an_array_of_accumulators_takes_its_length_from_the_launch() {
    let (m, k, n) = (40, 56, 24);
    let halves = |seed, count| whole(seed, count, 4).into_iter().map(|x: i32| f16::from_f32(x as f32)).collect();
    let (a, weights): (Vec<f16>, [Vec<f16>; 3]) = (halves(1, m * k), [2, 3, 4].map(|seed| halves(seed, k * n)));
    on_each_device(|device| {
        for count in [3, 1] {
            let uploaded: Vec<_> = weights[..count].iter().map(|w| device.upload([k, n], w).unwrap()).collect();
            let mut outs: Vec<_> = (0..count).map(|_| device.zeros([m, n]).unwrap()).collect();
            products(outs.iter_mut().map(|out| out.partition()), &device.upload([m, k], &a)?, &uploaded).launch()?;
            for (out, weight) in outs.iter().zip(&weights) {
                let dot = |i: usize, j: usize| {
                    (0..k).fold(0.0, |sum, p| sum + a[i * k + p].to_f32() * weight[p * n + j].to_f32())
                };
                assert_same(&out.to_vec()?, &matrix([m, n], dot));
            }
        }
        Ok(())
    });
}

/// Loads the next tile into one half of a buffer while it sums the other.
#[kernel]
fn double_buffered(out: &mut Tensor_1<i32, 1>, x: &Tensor_1<i32, -1>) {
    let tiles = x.tiles(shape![64]);
    let (mut buffers, mut sum) = ([tiles.load(0), Tile_1::default()], val(0));
    for k in 0..tiles.count(0) {
        buffers[(k + 1) % 2] = tiles.load(k + 1);
        sum += reduce_sum(buffers[k % 2] + 1, Axis::<0>) * (k + 1);
    }
    out.store(sum);
}

#[test]
fn each_half_of_a_double_buffer_keeps_its_own_length() {
    on_each_device(|device| {
        for length in [0, 5, 128, 200] {
            let (x, mut out) = (whole::<i32>(5, length, 100), device.zeros([1])?);
            double_buffered(out.partition(), &device.upload([length], &x)?).launch()?;
            assert_eq!(out.to_vec()?, [(0..).zip(&x).map(|(at, x)| (x + 1) * (at / 64 + 1)).sum::<i32>()]);
        }
        Ok(())
    });
}

#[derive(Carry)]
struct Reader<'a> {
    tiles: &'a Tiles<i32, Shape_1<8>>,
    next: Val<i32>,
}

impl Reader<'_> {
    fn read(&mut self) -> Tile_1<i32, 8> {
        self.next += 1;
        self.tiles.load(self.next - 1)
    }
}

/// Adds each tile, plus 1, to one of three totals in turn.
#[kernel]
fn deal(out: &mut Tensor_1<i32, 4>, x: &Tensor_1<i32, -1>) {
    let (mut reader, mut totals) = (Reader { tiles: x.tiles(shape![8]), next: val(0) }, [full(shape![8], 0); 3]);
    while reader.next < reader.tiles.count(0) {
        totals[reader.next % 3] += reader.read() + 1;
    }
    let [a, b, c] = totals.map(|total| reduce_sum(total, Axis::<0>));
    out.store(Tile_1::from([a, b, c, reader.next]));
}

#[test]
fn a_total_at_a_traced_index_skips_overhang() {
    on_each_device(|device| {
        for length in [3, 20, 37] {
            let (x, mut out) = (whole::<i32>(6, length, 100), device.zeros([4])?);
            deal(out.partition(), &device.upload([length], &x)?).launch()?;
            let total = |turn| x.chunks(8).skip(turn).step_by(3).flatten().map(|x| x + 1).sum();
            assert_eq!(out.to_vec()?, [total(0), total(1), total(2), length.div_ceil(8) as i32]);
        }
        Ok(())
    });
}

/// A running argmax through a `(value, index)` accumulator.
#[kernel]
fn running_argmax(out: &mut Tensor_1<i32, 1>, x: &Tensor_1<f32, -1>) {
    let (tiles, mut best) = (x.tiles(shape![32]), (val(f32::NEG_INFINITY), val(0)));
    for k in 0..tiles.count(0) {
        let tile = tiles.load(k);
        let top = reduce_max(tile, Axis::<0>);
        if top > best.0 {
            best = (top, k * 32 + reduce_min(select(tile == top, iota(shape![32]), 32), Axis::<0>));
        }
    }
    out.store(best.1);
}

#[test]
fn a_pair_is_an_accumulator() {
    let mut x = vec![-3.0f32; 100];
    (x[7], x[41], x[45], x[99]) = (-2.0, -1.0, -1.0, -1.0);
    on_each_device(|device| {
        let mut out = device.zeros([1])?;
        running_argmax(out.partition(), &device.upload([100], &x)?).launch()?;
        assert_eq!(out.to_vec()?, [41]);
        Ok(())
    });
}

trait Polynomial {
    type Coefficient: Parameter + Copy;

    fn lift(coefficient: Self::Coefficient) -> Tile_1<i32, 4>;
}

struct Shared;
struct PerLane;

impl Polynomial for Shared {
    type Coefficient = Val<i32>;

    fn lift(coefficient: Val<i32>) -> Tile_1<i32, 4> {
        full(shape![4], coefficient)
    }
}

impl Polynomial for PerLane {
    type Coefficient = Tile_1<i32, 4>;

    fn lift(coefficient: Tile_1<i32, 4>) -> Tile_1<i32, 4> {
        coefficient
    }
}

#[derive(Parameter)]
struct Finish<'a, E: Number>(Option<(&'a Tensor_1<E, -1>, Option<Val<E>>)>, Known<bool>);

#[kernel]
fn horner<P: Polynomial, const N: usize>(
    (x, mut copy): (&mut Tensor_1<i32, 4>, Option<&mut Tensor_1<i32, 4>>),
    coefficients: [P::Coefficient; N],
    Finish(bias, Known(negate)): Finish<'_, i32>,
) {
    let mut y = coefficients.into_iter().fold(Tile_1::default(), |sum, next| sum * x.load() + P::lift(next));
    if let Some((bias, scale)) = bias {
        y += load_tile_like(bias, x) * scale.unwrap_or(val(1));
    }
    if x.tile_index() == 0 {
        if let Some(copy) = &mut copy {
            copy.store(y);
        }
    }
    x.store(if negate { -y } else { y });
}

#[test]
fn each_form_of_the_arguments_has_its_own_trace() {
    on_each_device(|device| {
        let (bias, mut copy) = (device.upload([5], &[1, 2, 3, 4, 5])?, device.zeros([5])?);
        for form in (0..12).chain([0]) {
            let (scale, negate, has_copy) = ([None, Some(None), Some(Some(100))][form % 3], form % 2 == 1, form >= 9);
            let mut x = device.upload([5], &[0, 1, 2, 3, 4])?;
            let finish = FinishArgs(scale.map(|scale| (bias.reverse(0), scale)), negate);
            horner::<Shared, 2>((x.partition(), has_copy.then(|| copy.partition())), [10, 7], finish).launch()?;
            let y = |x: i32| 10 * x + 7 + scale.map_or(0, |scale| (5 - x) * scale.unwrap_or(1));
            assert_eq!(x.to_vec()?, [0, 1, 2, 3, 4].map(|x| if negate { -y(x) } else { y(x) }));
        }
        assert_eq!(copy.to_vec()?, [507, 417, 327, 237, 0]);

        let (mut x, finish) = (device.upload([3], &[2, 2, 2])?, FinishArgs(None::<(&Array<_, _>, Option<i32>)>, false));
        let outputs = (x.partition(), Some(copy.slice_mut(..3).partition()));
        horner::<PerLane, 2>(outputs, [[1, 2, 3, 4], [10, 20, 30, 40]], finish).launch()?;
        assert_eq!(x.to_vec()?, [12, 24, 36]);

        let finish = FinishArgs(Some((bias.view(), None::<i32>)), false);
        let error =
            horner::<Shared, 2>((x.partition(), Some(copy.slice_mut(..3).partition())), [1, 1], finish).launch();
        assert!(error.unwrap_err().to_string().contains(".0.0`"), "a nested tensor is named by its path");
        Ok(())
    });
}

#[kernel]
fn look_up(out: &mut Tensor_1<i32, 1>, indices: &Tensor_1<i32, -1>) {
    let (index, mut table) = (indices.get(out.tile_index()), [val(10), val(20)]);
    table[index] += 1;
    let found = if index != 1 { Maybe::some(table[index]) } else { Maybe::none() };
    out.store(table[0] + table[1] + found.unwrap_or(val(1000)));
}

#[test]
fn an_index_outside_an_array_reads_zero_and_writes_nothing() {
    on_each_device(|device| {
        let mut out = device.zeros([4])?;
        look_up(out.partition(), &device.upload([4], &[0, 1, 2, -1])?).launch()?;
        let error = device.synchronize().unwrap_err().to_string();
        assert!(error.contains("outside this array of 2 items") && error.contains(file!()), "{error}");
        assert_eq!(out.to_vec()?, [42, 1031, 30, 30]);
        Ok(())
    });
}

/// Loops of one pass each, in which warps exchange partial results before and after the next loop.
#[device]
fn add_within(passes: Val<i32>, depth: i32, mut tile: Tile_1<i32, 1024>) -> Tile_1<i32, 1024> {
    if depth > 0 {
        for _ in 0..passes {
            tile = add_within(passes, depth - 1, tile + reduce_min(tile, Axis::<0>) % 2 + 1);
            tile = tile - reduce_min(tile, Axis::<0>) + 1;
        }
    }
    tile
}

#[kernel]
fn deeply_nested(out: &mut Tensor_1<i32, 1024>, passes: Val<i32>) {
    out.store(add_within(passes, 40, iota(shape![1024])));
}

#[test]
fn barriers_are_placed_in_deeply_nested_loops() {
    on_each_device(|device| {
        let mut out = device.zeros([1024])?;
        deeply_nested(out.partition(), 1).launch()?;
        assert_eq!(out.to_vec()?, Vec::from_iter(1..=1024));
        Ok(())
    });
}
