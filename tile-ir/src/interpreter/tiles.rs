//! The ops that move elements between positions. Tiles are row-major.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::floats::Real;
use super::integers::Whole;
use super::words::{Scratch, Word, repeat, room};
use crate::{Element, MAX_RANK, Op, Pick, Reduction, Shape, Type};

/// The step along each axis of a tile.
pub(super) fn row_major_strides(shape: Shape) -> [usize; MAX_RANK] {
    let (mut strides, mut stride) = ([0; MAX_RANK], 1);
    for axis in (0..shape.rank()).rev() {
        strides[axis] = stride;
        stride <<= shape.axis_bits(axis);
    }
    strides
}

/// Pairs the rows of a box within a tile with their places in some other, strided storage.
pub(super) struct Rows {
    /// From the innermost axis outwards: the count, the step in the tile and the step in the other storage.
    axes: [(usize, usize, isize); MAX_RANK + 1],
}

impl Rows {
    /// Axes that are contiguous on both sides are joined, so that rows are as long as they can be.
    pub(super) fn new(shape: Shape, counts: [usize; MAX_RANK], strides: [isize; MAX_RANK]) -> Rows {
        let (tile_strides, mut axes, mut last) = (row_major_strides(shape), [(1, 1, 1); MAX_RANK + 1], 0);
        for axis in (0..shape.rank()).rev().filter(|&axis| counts[axis] > 1) {
            let (count, tile_step, step) = axes[last];
            let next = (counts[axis], tile_strides[axis], strides[axis]);
            if next.1 != count * tile_step || (count > 1 && next.2 != count as isize * step) {
                last += 1;
                axes[last] = next;
            } else {
                axes[last] = (count * next.0, tile_step, if count > 1 { step } else { next.2 });
            }
        }
        Rows { axes }
    }

    /// A row's length, and its step in the other storage. In the tile it is contiguous.
    pub(super) fn row(&self) -> (usize, isize) {
        (self.axes[0].0, self.axes[0].2)
    }

    /// How many rows follow each other at even steps, and that step in the other storage.
    pub(super) fn plane(&self) -> (usize, isize) {
        (self.axes[1].0, self.axes[1].2)
    }

    /// Where each row starts on the two sides, given where the first does.
    #[inline(always)]
    pub(super) fn starts(&self, first: (usize, isize)) -> impl Iterator<Item = (usize, isize)> {
        let mut indices = [0; MAX_RANK];
        std::iter::successors(Some(first), move |&(mut in_tile, mut in_other)| {
            for (index, &(count, tile_step, step)) in indices.iter_mut().zip(&self.axes[1..]) {
                if *index + 1 < count {
                    *index += 1;
                    return Some((in_tile + tile_step, in_other + step));
                }
                (in_tile, in_other) = (in_tile - *index * tile_step, in_other - *index as isize * step);
                *index = 0;
            }
            None
        })
    }
}

/// Runs a broadcast, a permutation or a pick, on elements of the size of `T`.
#[inline(always)]
pub(super) fn rearrange<T: Pod>(op: &Op, x: &[Word], from: Shape, out: &mut [Word], shape: Shape) {
    let (x, out) = (cast_slice::<_, T>(x), cast_slice_mut(out));
    let (mut strides, source) = ([0; MAX_RANK], row_major_strides(from).map(usize::cast_signed));
    match op {
        Op::Broadcast(axes) => axes.iter().zip(source).for_each(|(&axis, stride)| strides[usize::from(axis)] = stride),
        Op::Permute(axes) => {
            strides.iter_mut().zip(axes).for_each(|(stride, &axis)| *stride = source[usize::from(axis)])
        }
        &Op::Pick(picked) => return pick(x, picked, out),
        _ => unreachable!("{op:?} rearranges nothing"),
    }
    gather(x, strides, out, shape);
}

#[inline(always)]
fn gather<T: Copy>(x: &[T], strides: [isize; MAX_RANK], out: &mut [T], shape: Shape) {
    let mut counts = [1; MAX_RANK];
    counts.iter_mut().zip(shape.extents()).for_each(|(count, extent)| *count = extent as usize);
    let rows = Rows::new(shape, counts, strides);
    let (length, step) = rows.row();
    for (target, source) in rows.starts((0, 0)) {
        let (out, x) = (&mut out[target..][..length], &x[source as usize..]);
        match step {
            0 => out.fill(x[0]),
            1 => out.copy_from_slice(&x[..length]),
            _ => out.iter_mut().enumerate().for_each(|(column, out)| *out = x[column * step as usize]),
        }
    }
}

#[inline(always)]
fn pick<T: Copy>(x: &[T], Pick { dropped, flipped }: Pick, out: &mut [T]) {
    let mut index = 0;
    for out in out {
        *out = x[(index ^ flipped) as usize];
        index = ((index | dropped) + 1) & !dropped;
    }
}

#[inline(always)]
pub(super) fn mask(shape: Shape, axis: usize, length: Word, fill: &[Word], tile: &mut [Word]) {
    let (extent, inner) = (shape.extent(axis) as usize, row_major_strides(shape)[axis] * fill.len());
    let length = length.cast_signed().max(0) as usize;
    if length < extent {
        tile.chunks_exact_mut(extent * inner).for_each(|slab| repeat(fill, &mut slab[length * inner..]));
    }
}

#[inline(always)]
pub(super) fn reduce(reduction: Reduction, x: &[Word], ty: Type, axis: usize, out: &mut [Word], scratch: &mut Scratch) {
    let inner = row_major_strides(ty.shape)[axis];
    match (ty.element, reduction) {
        (Element::F32, _) => reduce_floats::<f32>(reduction, x, inner, out, scratch),
        (Element::F64, _) => reduce_floats::<f64>(reduction, x, inner, out, scratch),
        (Element::U32, _) => reduce_integers::<u32>(reduction, x, inner, out, scratch),
        (Element::I64, _) => reduce_integers::<i64>(reduction, x, inner, out, scratch),
        (Element::U64, _) => reduce_integers::<u64>(reduction, x, inner, out, scratch),
        _ => reduce_integers::<i32>(reduction, x, inner, out, scratch),
    }
}

#[inline(always)]
fn reduce_integers<T: Whole>(reduction: Reduction, x: &[Word], inner: usize, out: &mut [Word], scratch: &mut Scratch) {
    match reduction {
        Reduction::Sum => halve(x, inner, out, scratch, T::plus),
        Reduction::Product => halve(x, inner, out, scratch, T::times),
        Reduction::Min => halve(x, inner, out, scratch, T::min),
        Reduction::Max => halve(x, inner, out, scratch, T::max),
    }
}

#[inline(always)]
fn reduce_floats<T: Real>(reduction: Reduction, x: &[Word], inner: usize, out: &mut [Word], scratch: &mut Scratch) {
    let unless_nan = |x: T, y: T, number| if x.is_nan() | y.is_nan() { x + y } else { number };
    match reduction {
        Reduction::Sum => halve(x, inner, out, scratch, |x: T, y| x + y),
        Reduction::Product => halve(x, inner, out, scratch, |x: T, y| x * y),
        Reduction::Min => halve(x, inner, out, scratch, |x, y| unless_nan(x, y, x.smaller(y))),
        Reduction::Max => halve(x, inner, out, scratch, |x, y| unless_nan(x, y, x.larger(y))),
    }
}

/// Folds each slab of `x` in half until `inner` elements are left. That vectorises, and sums pairwise.
#[inline(always)]
fn halve<T: Pod>(x: &[Word], inner: usize, out: &mut [Word], scratch: &mut Scratch, combine: impl Fn(T, T) -> T) {
    let size = x.len() / out.len() * inner;
    for (mut slab, out) in cast_slice(x).chunks_exact(size).zip(cast_slice_mut(out).chunks_exact_mut(inner)) {
        let mut free = room(scratch, size);
        while slab.len() > inner {
            let (low, high) = slab.split_at(slab.len() / 2);
            let (folded, rest) = free.split_at_mut(low.len());
            for ((folded, &low), &high) in folded.iter_mut().zip(low).zip(high) {
                *folded = combine(low, high);
            }
            (slab, free) = (folded, rest);
        }
        out.copy_from_slice(slab);
    }
}

#[inline(always)]
pub(super) fn mma([a, b, acc]: [&[Word]; 3], a_type: Type, out: &mut [Word]) {
    let [m, k] = [0, 1].map(|axis| a_type.shape.extent(axis) as usize);
    out.copy_from_slice(acc);
    macro_rules! multiply {
        ($gemm:ident) => {{
            let (a, b, out) = (cast_slice(a), cast_slice(b), cast_slice_mut(out));
            let n = out.len() / m;
            assert!(a.len() == m * k && b.len() == k * n);
            let (a, b, out) = (a.as_ptr(), b.as_ptr(), out.as_mut_ptr());
            // SAFETY: the three are row-major matrices of the sizes just asserted, and `out` is borrowed mutably.
            unsafe { matrixmultiply::$gemm(m, k, n, 1.0, a, k as isize, 1, b, n as isize, 1, 1.0, out, n as isize, 1) }
        }};
    }
    match a_type.element.accumulator() {
        Element::F32 => multiply!(sgemm),
        Element::F64 => multiply!(dgemm),
        Element::I64 | Element::U64 => multiply_integers::<i64>(cast_slice(a), cast_slice(b), cast_slice_mut(out), k),
        _ => multiply_integers::<Word>(a, b, out, k),
    }
}

#[inline(always)]
fn multiply_integers<T: Whole>(a: &[T], b: &[T], out: &mut [T], k: usize) {
    let n = b.len() / k;
    for (a_row, out_row) in a.chunks_exact(k).zip(out.chunks_exact_mut(n)) {
        for (&a, b_row) in a_row.iter().zip(b.chunks_exact(n)) {
            out_row.iter_mut().zip(b_row).for_each(|(out, &b)| *out = out.plus(a.times(b)));
        }
    }
}
