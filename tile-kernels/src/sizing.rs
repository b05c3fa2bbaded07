//! Tiles for the kernels that stream through a matrix, whose speed is that of memory.

use tile_core::prelude::*;

use crate::Context;

/// The rows of a tile.
pub const R: i32 = chosen(0);
/// The columns of a tile.
pub const N: i32 = chosen(1);

pub type Matrix<E> = Tensor_2<E, -1, -1>;
pub type Vector<E> = Tensor_1<E, -1>;

/// What a device wants of such a kernel.
#[derive(Clone, Copy)]
pub struct Appetite {
    /// The elements of a tile that keep enough loads in flight, or that hide the interpreter's cost for each op.
    pub elements: usize,
    /// The elements below which a block is not worth starting.
    least: usize,
    /// The most `f32`s that a block can hold.
    pub capacity: usize,
    /// The blocks that keep the whole device busy.
    pub blocks: usize,
}

impl Appetite {
    pub fn of(device: &Device) -> Appetite {
        match device.hardware() {
            None => Appetite { elements: 8192, least: 8192, capacity: 65536, blocks: 32 },
            Some(gpu) => {
                Appetite { elements: 2048, least: 256, capacity: 16384, blocks: 8 * gpu.multiprocessors as usize }
            }
        }
    }

    /// A tile of so many `columns`, with as many rows as leave work for the whole device.
    pub fn rows_for(self, rows: usize, columns: usize) -> [usize; 2] {
        let spare = (rows / self.blocks).next_power_of_two().min(self.elements / columns);
        [spare.max(self.least / columns).clamp(1, rows.next_power_of_two()), columns]
    }

    /// For a kernel that needs several passes over a row. A tile spans the
    /// row if it can, so that memory is read once.
    pub fn whole_rows(self, [rows, width]: [usize; 2]) -> [usize; 2] {
        self.rows_for(rows, if width <= self.capacity { width.next_power_of_two() } else { 2 * self.elements })
    }

    /// For a kernel whose elements do not depend on each other. A tile that divides the row needs no masks.
    pub fn any_columns(self, [rows, width]: [usize; 2]) -> [usize; 2] {
        let divisor = width & width.wrapping_neg();
        let columns = if divisor >= self.least { divisor } else { width.next_power_of_two() }.min(self.elements);
        let [most, _] = self.rows_for(rows * width.div_ceil(columns), columns);
        [most.min(rows.next_power_of_two()), columns]
    }

    /// For one pass along each row. Where it is the columns that lie together in memory, a tile takes many rows.
    pub fn one_pass<E: Element>(self, x: ArrayView<'_, E, 2>) -> [usize; 2] {
        let ([rows, width], [down, across]) = (x.shape(), x.strides().map(i64::unsigned_abs));
        if down < across && rows > 1 && width > 1 {
            let rows = rows.next_power_of_two().min(64);
            return [rows, width.next_power_of_two().min(2 * self.elements / rows)];
        }
        self.rows_for(rows, width.next_power_of_two().min(2 * self.elements))
    }

    /// How many tiles of a row each block takes, as a power of two. Rows are parted only if they are long, and too few to
    /// keep the device busy, since that takes a second kernel.
    pub fn steps(self, [rows, width]: [usize; 2], [band, columns]: [usize; 2]) -> usize {
        let (tiles, parts) = (width.div_ceil(columns), (2 * self.blocks).div_ceil(rows.div_ceil(band).max(1)));
        if tiles <= 16 || parts <= 2 { tiles } else { tiles.div_ceil(parts).max(2) }.next_power_of_two().min(1 << 30)
    }

    /// The columns that each block takes, where every one then reads a sum of each part. So parts are long beside their
    /// number.
    pub fn part(self, shape @ [_, width]: [usize; 2], tile @ [_, columns]: [usize; 2]) -> usize {
        let least = if width > columns { (4 * width.isqrt()).next_power_of_two() } else { 1 };
        (self.steps(shape, tile) * columns).max(least).min(1 << 30)
    }
}

impl Context {
    /// Refuses a vector that lacks one element for each index along `axis` of a matrix.
    pub(crate) fn one_for_each(
        &self,
        vector: (&str, [usize; 1]),
        axis: usize,
        matrix: (&str, [usize; 2]),
    ) -> Result<(), Error> {
        let rule = format_args!("`{}` must have one element for each {}", vector.0, ["row", "column"][axis]);
        match vector.1[0] == matrix.1[axis] {
            true => Ok(()),
            false => self.agree(false, (vector.0, &vector.1), (matrix.0, &matrix.1), &rule.to_string()),
        }
    }

    /// Refuses rows of no elements, where a result must be one of them.
    pub(crate) fn not_empty(&self, (name, shape): (&str, [usize; 2])) -> Result<(), Error> {
        if shape[0] > 0 { self.has_elements((name, &shape)) } else { Ok(()) }
    }

    /// Likewise for a whole array.
    pub(crate) fn has_elements(&self, (name, shape): (&str, &[usize])) -> Result<(), Error> {
        let Some(axis) = shape.iter().position(|&extent| extent == 0) else { return Ok(()) };
        Err(self.refusal(format!("`{name}` has the shape {shape:?}: axis {axis} is empty, so it has no extreme")))
    }
}
