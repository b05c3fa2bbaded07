//! Arrays that are not filled first.

use super::{Buffer, Device};
use crate::{Array, Error, Number};

impl Device {
    /// Makes an array that holds any numbers, for a kernel to overwrite. It saves the fill that [`zeros`](Self::zeros)
    /// queues, also in each replay of a graph. A simulator reports a kernel that uses what it held.
    pub fn scratch<E: Number, const R: usize>(&self, shape: [usize; R]) -> Result<Array<E, R>, Error> {
        // SAFETY: any bits are a number, and the host's own memory has always been written.
        Array::over(shape, |len| unsafe { Buffer::unfilled(self, len * size_of::<E>()) })
    }
}
