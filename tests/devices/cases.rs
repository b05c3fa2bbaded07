//! Checks element-wise ops against plain Rust on lists of operands, and makes such lists.

use std::fmt::Debug;

use tile_dsl::prelude::*;
use workloads::numbers::{Numeric, uniform};

use crate::support::{is_simulated, on_each_device, same};

pub const TILE: i32 = 512;

/// What a result may be.
#[derive(Debug)]
pub enum Want<E> {
    Exactly(E),
    Between(E, E),
    Anything,
}

impl<E> From<E> for Want<E> {
    fn from(value: E) -> Self {
        Want::Exactly(value)
    }
}

/// For each case `[x, y, z]`, checks that every op on tiles gives what the plain Rust beside it does.
///
/// The kernel is generic over `E`, and the plain Rust sees each operand through `$plain`.
macro_rules! check_ops {
    ($cases:expr, $E:ident: $Bound:ident => $Out:ty, $plain:expr, |$x:ident, $y:ident, $z:ident| {
        $($tile:expr => $want:expr;)*
    }) => {{
        #[kernel]
        fn elementwise<$E: $Bound>(results: &mut Tensor_2<$Out, -1, TILE>, operands: &Tensor_2<$E, 3, -1>) {
            let (_, block) = results.tile_index();
            let [$x, $y, $z] = [0, 1, 2].map(|row| operands.at(row).tiles(shape![TILE]).load(block));
            let _ = ($y, $z);
            for (row, result) in (0..).zip([$($tile),*]) {
                results.at_mut(row).store(result);
            }
        }

        let cases: &[[$E; 3]] = &$cases;
        let wants = |case: &[$E; 3]| -> Vec<Want<$Out>> {
            let [$x, $y, $z] = case.map($plain);
            let _ = ($y, $z);
            vec![$(Want::from($want)),*]
        };
        let launch = |results: ArrayViewMut<$Out, 2>, operands: ArrayView<$E, 2>| {
            elementwise(results.partition::<-1, TILE>(), operands).warps(warps::<$E>()).launch()
        };
        run(cases, &[$(stringify!($tile)),*], &cases.iter().map(wants).collect::<Vec<_>>(), &launch);
    }};
}

/// The most warps that leave each thread a word of bytes, or a pair of anything else. More would only be more code.
pub fn warps<E>() -> u32 {
    if size_of::<E>() == 1 { 4 } else { 8 }
}

pub type Launcher<E, Out> = dyn Fn(ArrayViewMut<Out, 2>, ArrayView<E, 2>) -> Result<(), Error>;

/// The most cases that a simulator runs: the first half of so many, and the rest spread over the others.
const MOST_SIMULATED: usize = 12 * 1024;

/// Runs the cases as whole tiles, which lets the compiler pack them, and the first few again as a ragged one.
pub fn run<E: Element, Out: Element>(
    cases: &[[E; 3]],
    ops: &[&str],
    wants: &[Vec<Want<Out>>],
    launch: &Launcher<E, Out>,
) {
    on_each_device(|device| {
        let step = if is_simulated(device) { (2 * cases.len()).div_ceil(MOST_SIMULATED) | 1 } else { 1 };
        let chosen: Vec<usize> =
            (0..cases.len()).filter(|case| *case < MOST_SIMULATED / 2 || case % step == 0).collect();
        for count in [chosen.len().next_multiple_of(TILE as usize), 1001] {
            let case_at = |index: usize| chosen[index % count % chosen.len()];
            let operands: Vec<E> = (0..3 * count).map(|index| cases[case_at(index)][index / count]).collect();
            let mut results = device.zeros([ops.len(), count])?;
            launch(results.view_mut(), device.upload([3, count], &operands)?.view())?;
            for (index, result) in results.to_vec()?.into_iter().enumerate() {
                let (op, case) = (index / count, case_at(index));
                let right = match wants[case][op] {
                    Want::Exactly(value) => same(result, value),
                    Want::Between(low, high) => low <= result && result <= high,
                    Want::Anything => true,
                };
                let (operands, want) = (cases[case], &wants[case][op]);
                assert!(right, "`{}` of {} {operands:?} is {result:?}, not {want:?}", ops[op], E::ELEMENT);
            }
        }
        Ok(())
    });
}

/// A float type with its encoding.
pub trait Encoded: Numeric + Real + Debug {
    const BITS: u32;
    fn decode(bits: u64) -> Self;

    /// The value this many representable steps above, as far as the infinities.
    fn stepped(self, steps: i128) -> Self {
        let (sign, infinity) = (1 << (Self::BITS - 1), i128::from(Self::of(f64::INFINITY).to_raw()));
        let bits = i128::from(self.to_raw());
        let place = (if bits < sign { bits } else { sign - bits } + steps).clamp(-infinity, infinity);
        Self::decode(if place < 0 { sign - place } else { place } as u64)
    }
}

macro_rules! encoded {
    ($($float:ident in $bits:ident)*) => {$(
        impl Encoded for $float {
            const BITS: u32 = $bits::BITS;

            fn decode(bits: u64) -> Self {
                $float::from_bits(bits as $bits)
            }
        }
    )*};
}

encoded!(f16 in u16 bf16 in u16 f32 in u32 f64 in u64);

/// `count` seeded patterns of 64 bits.
pub fn any_bits(seed: u64, count: usize) -> impl Iterator<Item = u64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(move |_| random.u64(..))
}

pub fn special_floats<E: Encoded>() -> Vec<E> {
    let (zero, one, infinity) = (E::of(0.0), E::of(1.0), E::of(f64::INFINITY));
    let smallest_normal = E::decode(E::of(2.0).to_raw() - one.to_raw());
    let plain = [-0.0, -1.0, 0.5, 1.5, -2.5, 3.0, 1.0 / 3.0, 1.0625, -1.9, 4097.0, 1e-30, f64::NEG_INFINITY, f64::NAN];
    let edges =
        [zero, one, infinity, smallest_normal, zero.stepped(1), zero.stepped(-3), one.stepped(1), infinity.stepped(-1)];
    edges.into_iter().chain(plain.map(E::of)).collect()
}

/// Every triple of the special values, the pairs first, and then triples from the others.
pub fn triples<E: Copy>(special: &[E], others: &[E]) -> Vec<[E; 3]> {
    let count = special.len();
    let triple = |index: usize| [index, index / count, index / count / count].map(|digit| special[digit % count]);
    (0..count.pow(3)).map(triple).chain(others.as_chunks().0.iter().copied()).collect()
}

pub fn float_triples<E: Encoded>() -> Vec<[E; 3]> {
    triples(&special_floats(), &any_bits(1, 3000).map(E::decode).chain(uniform(2, 3000, 4.0)).collect::<Vec<_>>())
}

/// Every value of a narrow type, or as many spread over all of a wide one, and more where functions bend.
pub fn all_floats<E: Encoded>() -> Vec<[E; 3]> {
    let spread = (0..1 << 16).map(|index| E::decode(index * 0x1_0001_0001_0001));
    let bends = [1.0, 10.0, 150.0].map(|bound| uniform(3, 2000, bound)).concat();
    special_floats().into_iter().chain(bends).chain(spread).map(|x| [x; 3]).collect()
}

/// `check_ops` for one element type. The kernel is still generic, so it casts to that type, which changes nothing.
macro_rules! check_ops_of {
    ($E:ty => $Out:ty, $cases:expr, |$x:ident, $y:ident, $z:ident| { $($tile:expr => $want:expr;)* }) => {{
        type Operand = $E;
        check_ops!($cases, Operand: Element => $Out, std::convert::identity, |$x, $y, $z| {$(
            {
                let [$x, $y, $z] = [$x, $y, $z].map(|tile| tile.cast::<$E>());
                let _ = ($x, $y, $z);
                $tile
            } => $want;
        )*})
    }};
}

pub(crate) use {check_ops, check_ops_of};
