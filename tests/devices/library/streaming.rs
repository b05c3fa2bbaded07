//! The sizes and layouts on which the functions that stream through a matrix are tested.

use tile_dsl::kernels::{Call, Operation};
use tile_dsl::prelude::*;
use workloads::numbers::{Numeric, assert_close, uniform, widen};

use super::support::{at_memory_speed, is_quick};
use crate::support::{Placed, Storage, on_each_device};

pub struct Case<'a> {
    pub device: &'a Device,
    pub shape: [usize; 2],
    pub storage: Storage,
    pub tiles: Option<[usize; 2]>,
    /// Whether the input is aligned and contiguous, so that the memory target holds.
    pub is_aligned: bool,
}

pub type Test = fn(&Case<'_>) -> Result<(), Error>;

/// Runs `wide` at tiny and ragged sizes and on rows of several tiles, and `narrow` on aligned rows of a real model's `length`.
pub fn on_each_case(wide: Test, narrow: Test, length: usize) {
    on_each_device(|device| {
        let mut cases = vec![
            (wide, [5, 3], Storage::OddPitch, Some([4, 32])),
            (wide, [7, 27], Storage::OddPitch, Some([4, 32])),
            (wide, [6, 75], Storage::OddPitch, Some([4, 32])),
            // Blocks share these rows, in five parts.
            (wide, [5, 587], Storage::OddPitch, Some([4, 32])),
            (narrow, [(16384 / length).max(2), length], Storage::Contiguous, None),
        ];
        if is_quick(device) {
            cases.extend([
                (wide, [1, 1], Storage::Contiguous, None),
                (wide, [0, 5], Storage::Contiguous, None),
                (narrow, [37, 577], Storage::Transposed, None),
                (wide, [19, 130], Storage::Stepped([-1, -2]), None),
                (wide, [1, 65536 + 8192], Storage::Contiguous, None),
                (narrow, [2, 3001], Storage::Contiguous, Some([1, 4])),
            ]);
        }
        for (test, shape, storage, tiles) in cases {
            println!("{shape:?}, {storage:?}, tiles {tiles:?}");
            let is_aligned = storage == Storage::Contiguous && shape[1] == length;
            test(&Case { device, shape, storage, tiles, is_aligned })?;
        }
        Ok(())
    });
}

impl Case<'_> {
    #[track_caller]
    pub fn launch(&self, call: Call<impl Operation>) -> Result<(), Error> {
        match self.tiles {
            Some(tiles) => call.tiles(tiles).launch(),
            None if self.is_aligned => at_memory_speed(self.device, || call.launch()).map(drop),
            None => call.launch(),
        }
    }

    pub fn count(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    /// A matrix of these values amid NaNs, and the values as it holds them.
    pub fn place<E: Numeric>(&self, values: &[f64]) -> Result<(Placed<E>, Vec<f64>), Error> {
        let values: Vec<E> = values.iter().map(|&value| E::of(value)).collect();
        Ok((Placed::new(self.device, self.shape, self.storage, &values, E::of(f64::NAN))?, widen(&values)))
    }

    pub fn input<E: Numeric>(&self, seed: u64, bound: f64) -> Result<(Placed<E>, Vec<f64>), Error> {
        self.place(&uniform(seed, self.count(), bound))
    }

    pub fn output<E: Numeric>(&self) -> Result<Placed<E>, Error> {
        Placed::output(self.device, self.shape, self.storage, E::of(f64::NAN))
    }

    /// Random values, one for each index along `axis`.
    pub fn vector<E: Numeric>(&self, seed: u64, axis: usize) -> Result<(Array<E, 1>, Vec<f64>), Error> {
        let values = uniform::<E>(seed, self.shape[axis], 2.0);
        Ok((self.device.upload([values.len()], &values)?, widen(&values)))
    }
}

/// Panics unless each result is within a rounding of `E`, and a few of `f32` in terms as large as `scale`.
#[track_caller]
pub fn assert_near<E: Numeric>(found: &[E], expected: &[f64], scale: f64) {
    assert_close(&widen(found), expected, if size_of::<E>() == 2 { 0.004 } else { 1e-5 }, 2e-6 * scale);
}
