//! Seeded random expressions and statements, beside an eager evaluation. `TILE_SEEDS=a..b` chooses other seeds.
//!
//! Every value is a small integer, so sums are exact in any order, in floats too.

use std::{array, env};

use fastrand::Rng;
use tile_dsl::prelude::*;

use super::eager::{Eager, Index, count, with};
use crate::support::on_each_device;

/// A value past this is brought back by a remainder.
const LARGEST: i64 = 60;
const MOST_ELEMENTS: usize = 60_000;
const POOL: usize = 200_000;

trait Small: Number {
    fn of(number: i64) -> Self;
}

macro_rules! small {
    ($($number:ty),*) => {$(
        impl Small for $number {
            fn of(number: i64) -> Self {
                number as Self
            }
        }
    )*};
}

small!(i32, f32);

type Pair<'a, E> = (Expr<'a, E, 3>, Eager);

/// Calls a method whose last argument is an axis that is known only now.
macro_rules! along {
    ($axis:expr, |$name:ident| $body:expr) => {
        match $axis {
            0 => along!(as $name = Axis::<0>, $body),
            1 => along!(as $name = Axis::<1>, $body),
            _ => along!(as $name = Axis::<2>, $body),
        }
    };
    (as $name:ident = $axis:expr, $body:expr) => {{
        let $name = $axis;
        $body
    }};
}

struct Generator<'a, E> {
    rng: Rng,
    /// What new inputs are views of, and what it holds.
    pool: (&'a Array<E, 1>, &'a [i64]),
    /// Later ones are built on earlier ones.
    made: Vec<Pair<'a, E>>,
}

impl<'a, E: Small> Generator<'a, E> {
    fn shape(&mut self) -> Index {
        let mut shape = array::from_fn(|_| *self.rng.choice(&[1, 1, 2, 3, 4, 5, 8, 8, 12, 17]).unwrap());
        match self.rng.u32(..12) {
            0 => shape = with([1, self.rng.usize(1..3), 1], self.rng.usize(..3), self.rng.usize(16_000..21_000)),
            1..4 => shape[self.rng.usize(..3)] = self.rng.usize(30..140),
            _ => {}
        }
        shape
    }

    fn order(&mut self) -> Index {
        let mut axes = [0, 1, 2];
        self.rng.shuffle(&mut axes);
        axes
    }

    fn input(&mut self, shape: Index) -> Pair<'a, E> {
        let (is_plain, mut strides, mut step) = (self.rng.bool(), [0; 3], 1);
        for axis in if is_plain { [2, 1, 0] } else { self.order() } {
            strides[axis] = step * if is_plain { 1 } else { *self.rng.choice(&[1, 1, 1, -1, 0]).unwrap() };
            step = step * shape[axis].max(1) as i64 + if is_plain { 0 } else { self.rng.i64(0..2) };
        }
        let below: i64 = (0..3).map(|axis| -strides[axis].min(0) * shape[axis] as i64).sum();
        let offset = below + self.rng.i64(0..3) * if is_plain { 64 } else { 5 };
        let place = |index: Index| offset + (0..3).map(|axis| index[axis] as i64 * strides[axis]).sum::<i64>();
        let eager = Eager::new(shape, |index| self.pool.1[place(index) as usize]);
        (self.pool.0.strided(offset as usize, shape, strides).unwrap().expr(), eager)
    }

    fn recent(&mut self) -> Pair<'a, E> {
        let back = self.rng.usize(..self.made.len()).min(self.rng.usize(..3));
        self.made[self.made.len() - 1 - back].clone()
    }

    /// Something of this shape, or that broadcasts to it along the `loose` axes.
    fn like(&mut self, shape: Index, loose: [bool; 3]) -> Pair<'a, E> {
        let fits = |it: &Index| (0..3).all(|axis| it[axis] == shape[axis] || loose[axis] && it[axis] == 1);
        let mut candidates = Vec::new();
        for (position, axes) in (0..self.made.len()).flat_map(|it| [(it, [0, 1, 2]), (it, [0, 2, 1]), (it, [1, 0, 2])])
        {
            candidates.extend(fits(&axes.map(|axis| self.made[position].1.shape[axis])).then_some((position, axes)));
        }
        match self.rng.choice(candidates).filter(|_| self.rng.u32(..4) > 0) {
            Some((position, axes)) => (self.made[position].0.permute(axes), self.made[position].1.permute(axes)),
            None => {
                let shape = array::from_fn(|axis| if loose[axis] && self.rng.u32(..4) == 0 { 1 } else { shape[axis] });
                self.input(shape)
            }
        }
    }

    fn arithmetic(&mut self, (x, a): Pair<'a, E>) -> Pair<'a, E> {
        let ((y, b), number) = (self.like(a.shape, [true; 3]), self.rng.i64(-3..4));
        match self.rng.u32(..8) {
            0 | 1 => (x + y, a.zip(&b, |a, b| a + b)),
            2 => (y - x, a.zip(&b, |a, b| b - a)),
            3 => (x * y, a.zip(&b, |a, b| a * b)),
            4 => (x.maximum(y), a.zip(&b, i64::max)),
            5 => (x.lt(&y).select(E::of(number), -y), a.zip(&b, |a, b| if a < b { number } else { -b })),
            6 => (x * E::of(number), a.map(|a| a * number)),
            _ => (x.abs(), a.map(i64::abs)),
        }
    }

    fn view(&mut self, (x, a): Pair<'a, E>) -> Pair<'a, E> {
        let axis = self.rng.usize(..3);
        let (extent, step) = (a.shape[axis], self.rng.usize(1..4));
        let start = self.rng.usize(..=extent / 2);
        let end = self.rng.usize(start..=extent).max(self.rng.usize(start..=extent));
        match self.rng.u32(..7) {
            0 => {
                let axes = self.order();
                (x.permute(axes), a.permute(axes))
            }
            1 => {
                let range = |other: usize| if other == axis { start..end } else { 0..a.shape[other] };
                (x.slice((range(0), range(1), range(2))), a.pick(axis, end - start, 0, |it| Some(start + it)))
            }
            2 => (x.step(axis, step), a.pick(axis, extent.div_ceil(step), 0, |it| Some(it * step))),
            3 => (x.reverse(axis), a.pick(axis, extent, 0, |it| Some(extent - 1 - it))),
            4 if extent == 1 => (x.broadcast(with(a.shape, axis, step + 1)), a.pick(axis, step + 1, 0, |_| Some(0))),
            4 if a.shape[0] > 0 => {
                let k = self.rng.isize(-2..3);
                let (down, across) = ((-k).max(0) as usize, k.max(0) as usize);
                let length = a.shape[1].saturating_sub(down).min(a.shape[2].saturating_sub(across));
                let diagonal = x.at::<2>(0).diagonal(k).reshape([1, 1, length]);
                (diagonal, Eager::new([1, 1, length], |[_, _, i]| a.at([0, i + down, i + across])))
            }
            _ if a.values.is_empty() => (x, a),
            _ => {
                let mut divisor =
                    |of: usize| self.rng.choice(Vec::from_iter((1..=of).filter(|&it| of.is_multiple_of(it))));
                let first = divisor(a.values.len()).unwrap();
                let second = divisor(a.values.len() / first).unwrap();
                let shape = [first, second, a.values.len() / first / second];
                (x.reshape(shape), Eager { shape, ..a })
            }
        }
    }

    fn movement(&mut self, (x, a): Pair<'a, E>) -> Pair<'a, E> {
        let (axis, by, fill) = (self.rng.usize(..3), self.rng.isize(-3..4), self.rng.i64(-2..3));
        let (extent, times) = (a.shape[axis], self.rng.usize(1..4));
        let moved = |position: usize| position.checked_add_signed(-by).filter(|&it| it < extent);
        match self.rng.u32(..8) {
            0 => (along!(axis, |it| x.shift(by, E::of(fill), it)), a.pick(axis, extent, fill, moved)),
            1 => {
                let source = |position: usize| Some((position as isize - by).rem_euclid(extent as isize) as usize);
                (along!(axis, |it| x.roll(by, it)), a.pick(axis, extent, 0, source))
            }
            2 => {
                let widths: [(usize, usize); 3] = array::from_fn(|_| (self.rng.usize(..2), self.rng.usize(..2)));
                let padded = widths.into_iter().enumerate().fold(a, |a, (axis, (before, after))| {
                    let source = |position: usize| position.checked_sub(before).filter(|&it| it < a.shape[axis]);
                    a.pick(axis, before + a.shape[axis] + after, fill, source)
                });
                (x.pad(widths, E::of(fill)), padded)
            }
            3 => {
                let shapes = Vec::from_iter((0..*self.rng.choice(&[1, 1, 2, 5]).unwrap()).map(|_| self.rng.bool()));
                let part = |is_alike| self.like(with(a.shape, axis, if is_alike { extent } else { times }), [false; 3]);
                let (ys, bs): (Vec<_>, Vec<_>) = shapes.into_iter().map(part).unzip();
                (along!(axis, |it| x.concatenate_all(&ys, it)), bs.iter().fold(a, |a, b| a.concatenate(b, axis)))
            }
            4 => (along!(axis, |it| x.repeat(times, it)), a.pick(axis, extent * times, 0, |it| Some(it / times))),
            5 => {
                (along!(axis, |it| x.repeat_whole(times, it)), a.pick(axis, extent * times, 0, |it| Some(it % extent)))
            }
            _ if extent == 0 => (x, a),
            _ => {
                let length = if self.rng.bool() { extent } else { times };
                let (y, b) = self.like(with(a.shape, axis, length), array::from_fn(|other| other != axis));
                let indices = y.cast::<i32>().abs() % extent as i32;
                let element = |index| a.at(with(index, axis, b.at(index).unsigned_abs() as usize % extent));
                (along!(axis, |it| x.take_along(&indices, it)), Eager::new(with(a.shape, axis, length), element))
            }
        }
    }

    fn reduction(&mut self, (x, a): Pair<'a, E>) -> Pair<'a, E> {
        let axis = self.rng.usize(..3);
        let first_largest = |line: &[i64]| line.iter().position(|it| Some(it) == line.iter().max()).unwrap() as i64;
        let first_least = |line: &[i64]| {
            let least = line.iter().min();
            line.iter().position(|it| Some(it) == least).unwrap() as i64
        };
        let whole = |value: i64| Eager::new([1; 3], |_| value);
        let (y, b) = match self.rng.u32(..if a.values.is_empty() { 3 } else { 7 }) {
            0 | 1 => (along!(axis, |it| x.sum_along(it).spread(it)), a.reduce(axis, |line| line.iter().sum())),
            2 => (x.sum().reshape([1; 3]), whole(a.values.iter().sum())),
            3 => (along!(axis, |it| x.max_along(it).spread(it)), a.reduce(axis, |line| *line.iter().max().unwrap())),
            4 if a.shape[axis] < 200 => {
                (along!(axis, |it| x.argmax_along(it).spread(it)).cast(), a.reduce(axis, first_largest))
            }
            5 => (along!(axis, |it| x.argmin_along(it).spread(it)).cast(), a.reduce(axis, first_least)),
            _ => (x.argmin().cast().reshape([1; 3]), whole(first_least(&a.values))),
        };
        if self.rng.bool() {
            return (y, b);
        }
        self.keep((y, b));
        let (y, b) = self.made[self.made.len() - 1].clone();
        (x - y, a.zip(&b, |a, b| a - b))
    }

    fn library(&mut self, (x, a): Pair<'a, E>) -> Pair<'a, E> {
        let (axis, batch, columns) =
            (self.rng.usize(..3), a.shape[0], *self.rng.choice(&[1, 4, 9, a.shape[1]]).unwrap());
        if self.rng.u32(..3) == 0 || a.shape[2] > 200 || a.shape[1] > 200 {
            return (along!(axis, |it| x.cumulative_sum(it)), a.running_sums(axis));
        }
        let (y, b) = self.like([batch, a.shape[2], columns], [true, false, false]);
        (x.matmul(y), a.matmul(&b))
    }

    fn keep(&mut self, (x, a): Pair<'a, E>) {
        assert_eq!(x.shape().unwrap(), a.shape);
        let is_large = a.values.iter().any(|value| value.abs() > LARGEST);
        if a.values.len() <= MOST_ELEMENTS {
            self.made.push(if is_large { ((x.cast::<i32>() % 23).cast(), a.map(|a| a % 23)) } else { (x, a) });
        }
    }

    fn grow(&mut self, operations: usize) {
        for _ in 0..operations {
            let operand = self.recent();
            let made = match self.rng.u32(..14) {
                0..5 => self.arithmetic(operand),
                5..8 => self.view(operand),
                8..10 if operand.1.values.len() < MOST_ELEMENTS / 6 => self.movement(operand),
                10 => self.library(operand),
                _ => self.reduction(operand),
            };
            self.keep(made);
        }
    }

    fn evaluation(&mut self) -> Evaluation<'a> {
        let is_small = self.made.iter().all(|made| made.1.values.len() < 1000);
        match self.rng.bool() && is_small {
            true => Evaluation::sequential().tile_elements(1 << self.rng.u32(2..8)),
            false => Evaluation::sequential(),
        }
    }

    /// Some of an array, in any order, and where in the array each of those elements is.
    fn part(&mut self, cell: ArrayCell<'a, E, 3>) -> (ArrayCell<'a, E, 3>, Eager) {
        let mut positions = Eager { shape: cell.shape(), values: (0..cell.len() as i64).collect() };
        let (axis, axes) = (self.rng.usize(..3), if self.rng.u32(..3) == 0 { self.order() } else { [0, 1, 2] });
        let extent = cell.shape()[axis];
        let (cell, length, start, step) = match self.rng.u32(..8) {
            0 => (cell.split_at(axis, extent / 2).0, extent / 2, 0, 1),
            1 => (cell.split_at(axis, extent / 2).1, extent - extent / 2, extent / 2, 1),
            2 => (cell.reverse(axis), extent, extent - 1, -1),
            3 => (cell.step(axis, 2), extent.div_ceil(2), 0, 2),
            _ => (cell, extent, 0, 1),
        };
        positions = positions.pick(axis, length, 0, |it| start.checked_add_signed(step * it as isize));
        (cell.permute(axes), positions.permute(axes))
    }
}

fn on_each_seed<E: Small>(default: u64, test: impl Fn(&Device, Generator<'_, E>, u64) -> Result<(), Error>) {
    let chosen = env::var("TILE_SEEDS").ok();
    let bounds = chosen.as_deref().map(|it| it.split_once("..").expect("TILE_SEEDS is like 0..100"));
    let (first, end) = bounds.map_or((0, default), |(first, end)| (first.parse().unwrap(), end.parse().unwrap()));
    let mut rng = Rng::with_seed(1);
    let values = Vec::from_iter((0..POOL).map(|_| rng.i64(-9..10)));
    on_each_device(|device| {
        let pool = device.upload([POOL], &Vec::from_iter(values.iter().map(|&value| E::of(value))))?;
        (first..end).try_for_each(|seed| {
            println!("seed {seed}");
            let rng = Rng::with_seed(2 * seed + u64::from(E::ELEMENT.is_float()));
            test(device, Generator { rng, pool: (&pool, &values), made: Vec::new() }, seed)
        })
    });
}

#[track_caller]
fn assert_holds<E: Small>(array: &Array<E, 3>, expected: &[i64], context: impl Fn() -> String) {
    let actual = array.to_vec().unwrap();
    assert_eq!(actual.len(), expected.len());
    if let Some(at) = (0..actual.len()).find(|&at| actual[at] != E::of(expected[at])) {
        panic!("element {at} is {:?}, not {}, for {}", actual[at], expected[at], context());
    }
}

fn expressions<E: Small>() {
    on_each_seed::<E>(60, |_, mut generator, seed| {
        let (shape, operations) = (generator.shape(), generator.rng.usize(1..14));
        let input = generator.input(shape);
        generator.keep(input);
        generator.grow(operations);
        let (x, expected) = generator.made[generator.made.len() - 1].clone();
        let result = generator.evaluation().eval(&x)?;
        assert_holds(&result, &expected.values, || format!("seed {seed}:\n{x}\n{}", x.explain().unwrap()));
        Ok(())
    });
}

/// Statements that read and write parts of two arrays, with new elements or with old.
fn statements<E: Small>() {
    on_each_seed::<E>(30, |device, outer, seed| {
        let mut generator = outer;
        let (side, shape) = (generator.rng.usize(2..7), generator.shape());
        let shape = if generator.rng.bool() { [side; 3] } else { shape };
        let [(first, mut a), (second, mut b)] = [0, 1].map(|_| generator.input(shape));
        let mut arrays = [Evaluation::sequential().eval(first)?, Evaluation::sequential().eval(second)?];
        let (cells, states) = (arrays.each_mut().map(|array| array.cell()), [&mut a, &mut b]);
        let mut generator = Generator { rng: generator.rng.fork(), pool: generator.pool, made: Vec::new() };
        let mut evaluation = if count(shape) < 1000 { generator.evaluation() } else { Evaluation::sequential() };
        for _ in 0..generator.rng.usize(1..5) {
            generator.made.clear();
            for array in [0, 1, generator.rng.usize(..2)] {
                let (part, positions) = generator.part(cells[array]);
                generator.keep((part.expr(), positions.map(|at| states[array].values[at as usize])));
            }
            let (operations, array) = (generator.rng.usize(..5), generator.rng.usize(..2));
            generator.grow(operations);
            let (to, positions) = generator.part(cells[array]);
            let operand = generator.like(positions.shape, [true; 3]);
            let (value, new) = if generator.rng.bool() { generator.arithmetic(operand) } else { operand };
            let adds = generator.rng.bool();
            evaluation = if adds { evaluation.assign_add(to, value) } else { evaluation.assign(to, value) };
            for (&at, new) in positions.values.iter().zip(positions.zip(&new, |_, new| new).values) {
                let old = &mut states[array].values[at as usize];
                *old = if adds { *old + new } else { new };
            }
        }
        let explanation = evaluation.explain()?;
        evaluation.launch()?;
        device.synchronize()?;
        for (array, expected) in arrays.iter().zip([a, b]) {
            assert_holds(array, &expected.values, || format!("seed {seed}:\n{explanation}"));
        }
        Ok(())
    });
}

#[test]
fn expressions_of_integers() {
    expressions::<i32>();
}

#[test]
fn expressions_of_floats() {
    expressions::<f32>();
}

#[test]
fn statements_of_integers() {
    statements::<i32>();
}

#[test]
fn statements_of_floats() {
    statements::<f32>();
}
