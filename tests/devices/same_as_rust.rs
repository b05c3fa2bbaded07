//! Control flow: the same tokens give the same results as a kernel and as plain Rust.

use tile_dsl::prelude::*;

use crate::support::on_each_device;

const INPUTS: std::ops::Range<i32> = -3..9;

/// What the cases' names mean in plain Rust.
mod in_rust {
    pub type Int = i32;

    pub fn val<T>(value: T) -> T {
        value
    }

    pub fn at(index: Int) -> usize {
        index as usize
    }
}

mod in_kernels {
    pub use tile_dsl::prelude::*;

    pub type Int = Val<i32>;

    pub fn at(index: Int) -> Int {
        index
    }
}

/// Makes a test of each function of two integers, for every pair of [`INPUTS`]. Items in `with { .. }` are compiled
/// both ways too.
macro_rules! same_as_rust {
    ($(fn $name:ident($a:ident, $b:ident) $body:tt $(with { $($item:item)* })?)*) => {$(
        mod $name {
            #[allow(clippy::needless_return)]
            mod plain {
                use super::super::in_rust::*;

                pub fn run($a: Int, $b: Int) -> Int $body

                pub fn expected(a: i32, b: i32) -> i32 {
                    run(val(a), val(b))
                }

                $($($item)*)?
            }

            mod traced {
                use super::super::in_kernels::*;

                #[device]
                fn run($a: Int, $b: Int) -> Int $body

                /// The store shows that a `return` leaves only its own function.
                #[kernel]
                pub fn each(out: &mut Tensor_2<i32, 1, 1>) {
                    let (i, j) = out.tile_index();
                    out.store(run(i + super::super::INPUTS.start, j + super::super::INPUTS.start));
                }

                $($(#[device] $item)*)?
            }

            #[test]
            fn agrees() {
                super::compare(plain::expected, |out| traced::each(out.partition()).launch());
            }
        }
    )*};
}

fn compare(expected: fn(i32, i32) -> i32, launch: fn(&mut Array<i32, 2>) -> Result<(), Error>) {
    on_each_device(|device| {
        let mut out = device.zeros([INPUTS.len(); 2])?;
        launch(&mut out)?;
        let pairs = INPUTS.flat_map(|a| INPUTS.map(move |b| (a, b)));
        for ((a, b), found) in pairs.zip(out.to_vec()?) {
            assert_eq!(found, expected(a, b), "for ({a}, {b})");
        }
        Ok(())
    });
}

same_as_rust! {
    fn branch_with_values(a, b) {
        let (low, high) = if a < b { (a, b) } else { (b, a) };
        let sign = if low > 0 { val(1) } else if high < 0 { val(-1) } else { val(0) };
        100 * sign + 10 * low + high
    }

    fn arms_start_from_the_same_variables(a, b) {
        let (mut x, mut y) = (a, b);
        if a != b {
            x += 7;
            y = x * 2;
        } else {
            y -= x;
        }
        if 2 >= x {
            (x, y) = (y, x);
        }
        x * 100 + y
    }

    fn short_circuits_skip_their_effects(a, b) {
        let mut calls = val(0);
        let both = a > 0 && { calls += 1; b > 0 };
        let either = a == b || { calls += 10; !(b <= 2 && a != 0 && a != 1) };
        let (yes, no) = (1 < 2, 2 < 1);
        if (both || no) && (yes && either) { calls + 1000 } else if no && both || yes && !either { calls } else { -calls }
    }

    fn counted_loops(a, b) {
        let mut sum = val(0);
        for i in a..b {
            for j in 0..=i {
                sum += i * j + 1;
            }
        }
        for k in a..4 {
            sum = sum * 2 - k;
        }
        sum
    }

    fn variables_rotate_through_a_loop(a, b) {
        let (mut x, mut y, mut z) = (a, val(1), val(2));
        for _ in 0..b {
            (x, y, z) = (y, z, x);
        }
        x * 100 + y * 10 + z
    }

    fn host_loops_unroll(a, b) {
        let (mut terms, mut count) = (Vec::new(), 0);
        'outer: for i in (0..5).rev() {
            for j in [1, 2, 3] {
                if i == j {
                    continue 'outer;
                } else if i + j == 1 {
                    break 'outer;
                }
                terms.push(if a > j { a * i } else { b + j });
            }
        }
        while count < 3 {
            count += 1;
        }
        let found = loop {
            count += 2;
            if count > 8 {
                break count;
            }
        };
        let mut sum = val(found);
        for (position, &term) in terms.iter().enumerate() {
            sum += term * (terms.len() - position) as i32;
        }
        while let Some(term) = terms.pop() && terms.len() > 3 {
            sum ^= term;
        }
        sum
    }

    fn while_loops(a, b) {
        let (mut n, mut steps) = (a, val(0));
        while { steps += 100; n > 1 && steps % 100 < b } {
            steps += 1;
            if n % 2 == 0 {
                n /= 2;
                continue;
            }
            n = 3 * n + 1;
            if n > 40 {
                break;
            }
        }
        n * 10000 + steps
    }

    fn labelled_jumps(a, b) {
        let mut sum = val(0);
        'rows: for i in 0..a {
            sum += 1000;
            for j in 0..b {
                for shift in 0..2 {
                    if i + shift == j + 3 {
                        continue 'rows;
                    }
                    if i * j > 14 {
                        break 'rows;
                    }
                    sum += 1;
                }
                if j > i {
                    break;
                }
                sum += 50;
            }
            sum += 100000;
        }
        sum
    }

    fn jumps_see_shadowed_variables(a, b) {
        let mut sum = val(0);
        for i in 0..a {
            sum += i + 1;
            let sum = sum * 2;
            if sum > b * 4 {
                break;
            }
        }
        sum
    }

    fn loops_with_values(a, b) {
        let mut n = a;
        let (root, exact) = loop {
            n += 1;
            if n < 0 {
                continue;
            }
            if n * n == b + 8 {
                break (n, val(1));
            } else if n * n > b + 8 {
                break (n - 1, val(0));
            }
        };
        root * 100 + exact * 10 + n
    }

    fn labelled_blocks(a, b) {
        let mut visits = val(0);
        let found = 'search: {
            for candidate in 0..4 {
                visits += 1;
                if a + candidate == b {
                    break 'search val(candidate);
                }
            }
            val(-1)
        };
        found * 10 + visits
    }

    fn arms_that_jump_give_no_value(a, b) {
        let mut sum = val(0);
        for i in 0..a {
            let term = if i == b { break } else if i == 1 { continue } else { i * i };
            let other = if i < 6 { term + 1 } else { return -sum };
            sum += other;
            if sum > 20 { break } else { continue }
        }
        sum
    }

    fn early_returns(a, b) {
        if a < 0 {
            return first_divisor(b) + 100;
        }
        for i in 0..a {
            for j in 0..3 {
                if i * j == b {
                    return i * 10 + j;
                }
            }
        }
        if a > b { return sign(b) } else { return sign(a - 2) * 7 }
    } with {
        fn first_divisor(n: Int) -> Int {
            let mut divisor = val(2);
            loop {
                if n % divisor == 0 || divisor > n {
                    return divisor;
                }
                divisor += 1;
            }
        }

        fn sign(n: Int) -> Int {
            if n == 0 {
                match 1 + 1 {
                    2 => return val(0),
                    _ => unreachable!(),
                }
            } else if n < 0 {
                if true { return val(-1) }
                val(99)
            } else {
                val(1)
            }
        }
    }

    fn every_arm_jumps_behind_a_host_choice(a, b) {
        for i in 0..a {
            let never: Int = if i < b {
                if true { continue } else { a }
            } else if true {
                return i
            } else {
                b
            };
            return never;
        }
        val(-1)
    }

    fn changes_through_references(a, b) {
        let mut slots = [a, b, val(0)];
        for slot in slots.iter_mut() {
            if *slot > 2 {
                *slot -= 5;
            }
        }
        for i in 0..b {
            slots[2] += i;
            bump_twice(&mut slots[0], i);
        }
        let last = &mut slots[1];
        for _ in 0..a {
            bump(last, a);
        }
        slots[0] * 10000 + slots[1] * 100 + slots[2]
    } with {
        fn bump(counter: &mut Int, by: Int) {
            *counter += 1;
            if by > 3 {
                return;
            }
            *counter += by;
        }

        fn bump_twice(counter: &mut Int, by: Int) {
            for _ in 0..val(2) {
                bump(counter, by);
            }
        }
    }

    fn parameters_taken_by_value(a, b) {
        let mut total = a;
        let mut alias = &mut total;
        for i in 0..b {
            add_last(alias, vec![a, i], 1);
        }
        let mut other = b;
        alias = &mut other;
        *alias + total
    } with {
        fn add_last(total: &mut Int, mut terms: Vec<Int>, mut weight: i32) {
            if *total > 9 {
                return;
            }
            weight *= 2;
            terms.reverse();
            *total += terms.into_iter().next().unwrap() * weight;
        }
    }

    fn closures(a, b) {
        let clamp = |x: Int| {
            if x < 0 {
                return val(0);
            }
            if x > b { b } else { x }
        };
        let mut sum = val(0);
        for i in -2..a {
            [1, 2].into_iter().for_each(|weight| if i != 3 { sum += clamp(i) * weight });
        }
        sum
    }

    fn stepped_and_reversed_loops(a, b) {
        let mut sum = val(0);
        for i in (a..b).rev() {
            sum = (sum * 3 + i) % 1009;
        }
        for i in (a..=b).step_by(3) {
            sum = (sum * 5 + i) % 1009;
        }
        for i in (-4..b).step_by(4).rev() {
            if i == a {
                continue;
            }
            sum = (sum * 7 + i) % 1009;
        }
        for i in (a..=20).rev().step_by(2).step_by(3) {
            if i < b {
                break;
            }
            sum = (sum * 11 + i) % 1009;
        }
        for i in (0..9).step_by(4) {
            sum += i;
        }
        sum
    }

    fn matches_on_integers(a, b) {
        const SEVEN: i32 = 7;
        let mut sum = match a {
            ..-2 => val(1),
            -2 | 0 => val(2),
            n @ 1..=3 if n < b => n * 100,
            2..5 => val(4),
            SEVEN => return val(-7),
            other => other * 1000,
        };
        for i in 0..b {
            match (i % 3, a > i, 2) {
                (_, _, 1) => unreachable!(),
                (0, true, _) | (1, false, _) => continue,
                (2, _, weight) if a == 5 => sum *= weight,
                (0..=2, flag, _) => {
                    if flag && i > 4 {
                        break;
                    }
                    sum += i
                }
                _ => panic!("a remainder is below 3"),
            }
        }
        for choice in &[1, 2] {
            sum += match choice { 1 => a, _ => b };
        }
        match sum { n if n < 0 => -n, n => n + 1 }
    }

    fn arrays_indexed_at_run_time(a, b) {
        let mut grid = [[a, b, val(1)], [val(2), val(3), val(4)]];
        let mut counts = vec![(val(0), Some(a)); 4];
        for i in 0..b + 3 {
            grid[at(i & 1)][at(i % 3)] += i;
            if i > a {
                let cell = &mut counts[at(i % 4)];
                for _ in 0..i {
                    cell.0 += 1;
                }
                cell.1 = Some(grid[at((i + 1) & 1)][at(i % 3)]);
            }
        }
        grid[at(a & 1)] = [b, a, b];
        let mut sum = if b > 2 { grid[1][0] } else { grid[0][at(a & 2)] };
        for (count, last) in counts.into_iter().chain(grid.concat().into_iter().map(|cell| (cell, None))) {
            sum = (sum * 7 + count + last.unwrap_or(val(5))) % 10007;
        }
        sum
    }

    fn vectors_and_options_leave_loops_and_functions(a, b) {
        let mut n = a;
        let mut found = loop {
            n += 1;
            if n < 0 {
                continue;
            }
            if n > b {
                break powers(n, 3);
            }
        };
        for (position, power) in found.iter_mut().enumerate() {
            if b > position as i32 {
                add(power, b);
            }
        }
        let boxed = if a > b { Box::new(Some(found)) } else { Box::new(Some(powers(b, 3))) };
        boxed.unwrap().into_iter().fold(val(0), |sum, power| sum * 3 + power)
    } with {
        fn powers(n: Int, count: usize) -> Vec<Int> {
            if n > 6 {
                return vec![n; count];
            }
            std::iter::successors(Some(n), |&power| Some(power * n)).take(count).collect()
        }

        fn add(sum: &mut Int, term: Int) {
            *sum += term;
        }
    }

    fn host_matches(a, b) {
        let mut sum = a;
        for choice in [Some(2), None, Some(5)] {
            match choice {
                Some(weight) if weight > 3 => if b > 0 { sum *= weight },
                Some(weight) => for _ in 0..b { sum += weight },
                None => sum -= 1,
            }
            let Some(weight) = choice else { continue };
            if let 2 = weight && weight < 3 {
                sum += 1000;
            }
        }
        sum
    }
}

#[derive(Clone, Copy, Carry)]
struct Moments<E: Float, const B: i32> {
    powers: [Tile_1<E, B>; 2],
    count: (Val<i32>,),
}

impl<E: Float, const B: i32> Moments<E, B> {
    #[device]
    fn add_if_positive(&mut self, row: Tile_1<E, B>) {
        if reduce_min(row, Axis::<0>) <= E::default() {
            return;
        }
        self.powers = [self.powers[0] + row, self.powers[1] + row * row];
        self.count.0 += 1;
    }
}

#[test]
fn structs_of_tiles_are_carried() {
    #[kernel]
    fn moments<E: Float, const B: i32>(out: &mut Tensor_1<E, B>, x: &Tensor_2<E, -1, B>) {
        let mut moments = Moments { powers: [full(shape![B], E::default()); 2], count: (val(0),) };
        for row in 0..x.extent(0) {
            moments.add_if_positive(x.at(row).load());
        }
        out.store((moments.powers[0] + moments.powers[1]) / moments.count.0.cast::<E>());
    }

    on_each_device(|device| {
        let x = device.upload([3, 2], &[1.0f32, 2.0, 5.0, -1.0, 3.0, 4.0])?;
        let mut out = device.zeros([2])?;
        moments(out.partition::<2>(), &x).launch()?;
        assert_eq!(out.to_vec()?, [(1.0 + 1.0 + 3.0 + 9.0) / 2.0, (2.0 + 4.0 + 4.0 + 16.0) / 2.0]);
        Ok(())
    });
}

#[test]
fn a_return_ends_only_its_own_block() {
    #[kernel]
    fn count_up<const STOP: bool>(out: &mut Tensor_2<i32, 1, -1>) {
        let (row, _) = out.tile_index();
        if STOP {
            return;
        }
        let mut column = val(0);
        loop {
            for extra in 0..2 {
                if column + extra > row {
                    return;
                }
                out.store_at((0, column + extra), full(shape![1, 1], column + extra + 1));
            }
            column += 2;
        }
    }

    on_each_device(|device| {
        let mut out = device.zeros([3, 3])?;
        count_up::<true>(out.partition()).launch()?;
        assert_eq!(out.to_vec()?, [0; 9]);
        count_up::<false>(out.partition()).launch()?;
        assert_eq!(out.to_vec()?, [1, 0, 0, 1, 2, 0, 1, 2, 3]);
        Ok(())
    });
}
