//! Arrays that are not filled first.

use super::{Buffer, Device};
use crate::{Array, Error, Number};

impl Device {
    /// Makes an array that holds any numbers, for a kernel to overwrite. It saves the fill that [`zeros`](Self::zeros)
    /// queues, also in each replay of a graph. A simulator reports a kernel that uses what it held.
    pub fn scratch<E: Number, const R: usize>(&self, shape: [usize; R]) -> Result<Array<E, R>, Error> {
        // Rust may not read host memory that was never written.
        if self.hardware().is_none() {
            return self.zeros(shape);
        }
        let lane = self.target(|target| Ok(target.lane()))?;
        Array::over(shape, |len| Buffer::uninitialised(self, lane, len * size_of::<E>()))
    }
}
