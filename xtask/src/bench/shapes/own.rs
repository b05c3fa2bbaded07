//! Kernels as a user would write them.

use tile_dsl::prelude::*;
use workloads::kernels::{matmul, softmax};
use workloads::numbers::Numeric;

use super::rig::{Outcome, Rig};
use super::{Case, VECTOR};

const M: i32 = chosen(0);
const N: i32 = chosen(1);

type Matrix<E> = Tensor_2<E, -1, -1>;
type Piece6<E> = Tensor_6<E, { chosen(0) }, { chosen(1) }, { chosen(2) }, { chosen(3) }, { chosen(4) }, { chosen(5) }>;
type Whole6<E> = Tensor_6<E, -1, -1, -1, -1, -1, -1>;

#[kernel]
fn sum_of_two<O: Number, E: Number>(z: &mut Tensor_2<O, M, N>, x: &Matrix<E>, y: &Matrix<O>) {
    z.store(load_tile_like(x, z).cast::<O>() + load_tile_like(y, z));
}

#[kernel]
fn sum_at_rank_6(z: &mut Piece6<f16>, x: &Whole6<f16>, y: &Whole6<f16>) {
    z.store(load_tile_like(x, z) + load_tile_like(y, z));
}

#[kernel]
fn row_sums<E: Number>(out: &mut Tensor_1<f32, M>, x: &Matrix<E>) {
    let (i, tiles) = (out.tile_index(), x.tiles(shape![M, N]));
    let mut sums = full(shape![M, N], 0.0f32);
    for j in 0..tiles.count(1) {
        sums += tiles.padded(E::default()).load((i, j)).cast::<f32>();
    }
    out.store(reduce_sum(sums, Axis::<1>));
}

#[kernel]
fn running_sums(y: &mut Tensor_2<f32, M, N>, x: &Matrix<f32>) {
    y.store(scan_sum(load_tile_like(x, y), Axis::<1>, Direction::Forward));
}

#[kernel]
fn differences(y: &mut Tensor_2<f32, M, N>, x: &Matrix<f32>) {
    let (i, j) = y.tile_index();
    let at = |down: i32, across: i32| x.load_at((i * resolved(M) + down, j * resolved(N) + across), shape![M, N]);
    y.store(at(0, 0) * 4.0 - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1));
}

/// How a matrix lies in memory.
#[derive(Clone, Copy)]
enum Lie {
    Packed,
    /// Rows start on 128 elements.
    Padded,
    Transposed,
    /// One row serves for all.
    Row,
    /// One column serves for all.
    Column,
    Reversed,
    EveryOther,
}

use Lie::{Column, EveryOther, Packed, Padded, Reversed, Row, Transposed};

impl Lie {
    fn storage(self, [rows, columns]: [usize; 2]) -> [usize; 2] {
        match self {
            Packed | Reversed => [rows, columns],
            EveryOther => [rows, 2 * columns],
            Padded => [rows, columns.next_multiple_of(128)],
            Transposed => [columns, rows],
            Row => [1, columns],
            Column => [rows, 1],
        }
    }

    fn view<E: Element>(self, array: &Array<E, 2>, shape: [usize; 2]) -> Result<ArrayView<'_, E, 2>, Error> {
        match self {
            Packed | Padded => Ok(array.slice((.., ..shape[1]))),
            Transposed => Ok(array.t()),
            Reversed => Ok(array.reverse(1)),
            EveryOther => Ok(array.step(1, 2)),
            Row | Column => array.broadcast(shape),
        }
    }
}

/// `z = x + y`, where `x` may lie differently from the others.
fn add<O: Numeric, E: Numeric>(rig: &Rig, shape: [usize; 2], [first, others]: [Lie; 2], tile: [usize; 2]) -> Outcome {
    let (x, y) = (rig.input::<E, 2>(first.storage(shape))?, rig.input::<O, 2>(others.storage(shape))?);
    rig.run(others.storage(shape), &|z| {
        let z = z.slice((.., ..shape[1])).partition();
        sum_of_two(z, first.view(&x, shape)?, others.view(&y, shape)?).extents(tile).launch()
    })
}

/// Rows of `width`, in a number that divides by 16 if they are transposed and can so be aligned.
fn add_rows<O: Numeric, E: Numeric>(rig: &Rig, width: usize, lies: [Lie; 2], tile: [usize; 2]) -> Outcome {
    let is_even = matches!(lies[0], Transposed) && width.is_multiple_of(2);
    add::<O, E>(rig, [rig.rows(width).next_multiple_of(if is_even { 32 } else { 1 }), width], lies, tile)
}

fn add_at_rank_6(rig: &Rig, inner: [usize; 5], order: [usize; 6], tile: [usize; 6]) -> Outcome {
    let [b, c, d, e, f] = inner;
    let shape = [rig.rows(inner.iter().product()), b, c, d, e, f];
    let stored = std::array::from_fn(|axis| shape[order.iter().position(|&it| it == axis).unwrap_or(axis)]);
    let (x, y) = (rig.input::<f16, 6>(stored)?, rig.input([shape[0], 1, c, 1, e, f])?);
    rig.run(shape, &|z| sum_at_rank_6(z.partition(), x.permute(order), y.broadcast(shape)?).extents(tile).launch())
}

fn sum_rows<E: Numeric>(rig: &Rig, shape: [usize; 2], lie: Lie, tile: [usize; 2]) -> Outcome {
    let x = rig.input::<E, 2>(lie.storage(shape))?;
    rig.run([shape[0]], &|out| row_sums(out.partition(), lie.view(&x, shape)?).extents(tile).launch())
}

fn soften(rig: &Rig, width: usize, lie: Lie) -> Outcome {
    let shape = [rig.rows(width), width];
    let x = rig.input(lie.storage(shape))?;
    rig.run(lie.storage(shape), &|y| {
        softmax(y.slice((.., ..width)).partition::<1, 1024>(), lie.view(&x, shape)?).launch()
    })
}

fn multiply<const ROWS: i32, const COLUMNS: i32, const DEPTH: i32>(rig: &Rig, width: usize, lie: Lie) -> Outcome {
    let (rows, depth) = (rig.rows(4 * width), width - 300);
    let (a, b) = (rig.input(lie.storage([rows, depth]))?, rig.input(lie.storage([depth, width]))?);
    rig.run(lie.storage([rows, width]), &|c| {
        let c = c.slice((.., ..width)).partition::<ROWS, COLUMNS>();
        matmul::<_, _, DEPTH>(c, lie.view(&a, [rows, depth])?, lie.view(&b, [depth, width])?).launch()
    })
}

pub fn cases() -> Vec<Case> {
    vec![
        Case::streams("add f32, one odd run", VECTOR, |rig| {
            add::<f32, f32>(rig, [1, rig.rows(1)], [Packed; 2], [1, 1024])
        }),
        Case::streams("add u8, one odd run", VECTOR, |rig| {
            add::<u8, u8>(rig, [1, rig.rows(1)], [Packed; 2], [1, 4096])
        }),
        Case::streams("add f32, rows of 1001, padded", VECTOR, |rig| {
            add_rows::<f32, f32>(rig, 1001, [Padded; 2], [1, 1024])
        }),
        Case::streams("add f16, rows of 1007, padded", VECTOR, |rig| {
            add_rows::<f16, f16>(rig, 1007, [Padded; 2], [2, 1024])
        }),
        Case::streams("add u8, rows of 2047, padded", VECTOR, |rig| {
            add_rows::<u8, u8>(rig, 2047, [Padded; 2], [4, 2048])
        }),
        Case::streams("add f32, pitch 1001", 4, |rig| add_rows::<f32, f32>(rig, 1001, [Packed; 2], [1, 1024])),
        Case::streams("add f16, pitch 1001", 2, |rig| add_rows::<f16, f16>(rig, 1001, [Packed; 2], [2, 1024])),
        Case::streams("add f16, pitch 1002", 4, |rig| add_rows::<f16, f16>(rig, 1002, [Packed; 2], [2, 1024])),
        Case::streams("add u8, pitch 1001", 1, |rig| add_rows::<u8, u8>(rig, 1001, [Packed; 2], [4, 1024])),
        Case::streams("add f32, rows of 3", 4, |rig| add_rows::<f32, f32>(rig, 3, [Packed; 2], [256, 4])),
        Case::streams("add f16, rows of 2", 4, |rig| add_rows::<f16, f16>(rig, 2, [Packed; 2], [1024, 2])),
        Case::streams("add f32, one column", VECTOR, |rig| add_rows::<f32, f32>(rig, 1, [Packed; 2], [1024, 1])),
        Case::streams("add u8 to f32", VECTOR, |rig| add_rows::<f32, u8>(rig, 1024, [Packed; 2], [2, 1024])),
        Case::streams("add f32 to u8", VECTOR, |rig| add_rows::<u8, f32>(rig, 1024, [Packed; 2], [2, 1024])),
        Case::streams("add f32, a repeated row", VECTOR, |rig| {
            add_rows::<f32, f32>(rig, 1000, [Row, Packed], [16, 128])
        }),
        Case::streams("add f32, a repeated column", VECTOR, |rig| {
            add_rows::<f32, f32>(rig, 1000, [Column, Packed], [16, 128])
        }),
        Case::streams("add f32, reversed", 4, |rig| add_rows::<f32, f32>(rig, 1000, [Reversed, Packed], [1, 1024])),
        Case::streams("add f32, every other", 4, |rig| {
            add_rows::<f32, f32>(rig, 1000, [EveryOther, Packed], [1, 1024])
        }),
        Case::exchanges("add f32, transposed", VECTOR, |rig| {
            add_rows::<f32, f32>(rig, 1000, [Transposed, Packed], [32, 32])
        }),
        Case::exchanges("add u8, transposed", VECTOR, |rig| {
            add_rows::<u8, u8>(rig, 1024, [Transposed, Packed], [64, 128])
        }),
        Case::exchanges("add f32, transposed, odd pitches", 4, |rig| {
            add_rows::<f32, f32>(rig, 255, [Transposed, Packed], [32, 32])
        }),
        Case::exchanges("add f16, transposed, odd pitches", 2, |rig| {
            add_rows::<f16, f16>(rig, 255, [Transposed, Packed], [64, 64])
        }),
        Case::exchanges("add u8, transposed, odd pitches", 1, |rig| {
            add_rows::<u8, u8>(rig, 255, [Transposed, Packed], [64, 64])
        }),
        Case::exchanges("add f32, 4 planes interleaved", VECTOR, |rig| {
            add_rows::<f32, f32>(rig, 4, [Transposed, Packed], [256, 4])
        }),
        Case::streams("add f16, rank 6", VECTOR, |rig| {
            add_at_rank_6(rig, [3, 2, 4, 6, 16], [0, 1, 2, 3, 4, 5], [1, 4, 2, 4, 2, 16])
        }),
        Case::exchanges("add f16, rank 6, permuted", VECTOR, |rig| {
            add_at_rank_6(rig, [16, 2, 3, 2, 16], [2, 5, 0, 3, 1, 4], [1, 16, 2, 4, 2, 16])
        }),
        Case::streams("row sums f16, pitch 1001", 2, |rig| {
            sum_rows::<f16>(rig, [rig.rows(1001), 1001], Packed, [4, 256])
        }),
        Case::streams("row sums u8, rows of 4095, padded", VECTOR, |rig| {
            sum_rows::<u8>(rig, [rig.rows(4095), 4095], Padded, [4, 512])
        }),
        Case::streams("row sums f32, rows of 8", VECTOR, |rig| {
            sum_rows::<f32>(rig, [rig.rows(8), 8], Packed, [256, 8])
        }),
        Case::exchanges("column sums f16", VECTOR, |rig| {
            sum_rows::<f16>(rig, [1008, rig.rows(1008)], Transposed, [64, 32])
        }),
        Case::exchanges("softmax, rows of 1001, padded", VECTOR, |rig| soften(rig, 1001, Padded)),
        Case::exchanges("softmax, pitch 1001", 4, |rig| soften(rig, 1001, Packed)),
        Case::exchanges("scan f32, pitch 1001", 4, |rig| {
            let x = rig.input([rig.rows(1001), 1001])?;
            rig.run(x.shape(), &|y| running_sums(y.partition(), &x).extents([1, 1024]).launch())
        }),
        Case::streams("stencil f32", 4, |rig| {
            let x = rig.input([rig.rows(512), 512])?;
            rig.run(x.shape(), &|y| differences(y.partition(), &x).extents([8, 128]).launch())
        }),
        Case::multiplies("matmul 128x256, odd pitches", 2, |rig| multiply::<128, 256, 32>(rig, 511, Packed)),
        Case::multiplies("matmul 128x128, odd pitches", 2, |rig| multiply::<128, 128, 32>(rig, 511, Packed)),
        Case::multiplies("matmul 128x128, pitches of 4 bytes", 4, |rig| multiply::<128, 128, 32>(rig, 510, Packed)),
        Case::multiplies("matmul 128x128, ragged, padded", VECTOR, |rig| multiply::<128, 128, 32>(rig, 511, Padded)),
        Case::multiplies("matmul 16x128, thin", VECTOR, |rig| multiply::<16, 128, 64>(rig, 512, Padded)),
    ]
}
