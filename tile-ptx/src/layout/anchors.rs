//! The layouts that hardware asks for. All others are derived from these.

use std::iter::repeat;

use tile_ir::{Shape, Type};

use super::{LANE_BITS, Layout, ThreadMap, axis_bits, bits, coordinate, union};

/// What multiplies the tiles of an `mma`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MmaUnit {
    /// `mma.sync`, on 16 rows, 8 columns and 32 bytes of k, where a word holds 2 to this power of elements.
    /// A tile with fewer rows or columns repeats them.
    Tensor(u32),
    /// Multiply-adds.
    Scalar,
}

impl MmaUnit {
    /// The unit for this left operand. Repeats along k would be summed, so k must fill an instruction.
    pub fn of(a: Type) -> MmaUnit {
        let bytes = a.element.bytes() as u32;
        let fits = a.element.has_tensor_cores() && a.shape.extent(1) * bytes >= 32;
        if fits { MmaUnit::Tensor((4 / bytes).ilog2()) } else { MmaUnit::Scalar }
    }
}

/// How warps share an accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarpSpread {
    /// Each takes a part as square as it can be, which needs the fewest operands.
    Square,
    /// Each takes whole rows, so that its result can be the left operand of another `mma` where it lies.
    Rows,
}

/// The index bit for bit `bit` of the row number in a matrix, or 0 if the matrix has too few rows.
fn row(shape: Shape, bit: u32) -> u32 {
    (shape.extent(1) << bit) & axis_bits(shape, 0)
}

fn column(shape: Shape, bit: u32) -> u32 {
    (1 << bit) & axis_bits(shape, 1)
}

fn thread_map(images: impl IntoIterator<Item = u32>) -> ThreadMap {
    let mut threads = ThreadMap::default();
    threads.iter_mut().zip(images).for_each(|(thread, image)| *thread = image);
    threads
}

impl Layout {
    /// Each thread holds `vector` neighbours along `axis`, and neighbouring threads hold neighbouring vectors.
    pub fn coalesced(shape: Shape, axis: usize, vector: u32, thread_bits: u32) -> Layout {
        let first = axis_bits(shape, axis);
        let order = bits(first).chain(bits((shape.elements() as u32 - 1) & !first));
        Layout::new(shape, thread_map(order.skip(vector.ilog2() as usize).take(thread_bits as usize)))
    }

    /// The same warps, whose lanes are coalesced with `vector` neighbours along `axis` each.
    pub fn with_vector(&self, shape: Shape, axis: usize, vector: u32) -> Layout {
        let (first, free) = (axis_bits(shape, axis), self.elements & !union(self.warps()));
        let lanes = bits(first & free).skip(vector.ilog2() as usize).chain(bits(free & !first)).chain(repeat(0));
        Layout::new(shape, thread_map(lanes.take(LANE_BITS).chain(self.warps().iter().copied())))
    }

    /// The same along `axis`. Along the others, registers take the low bits and threads the high ones.
    pub fn with_rows_together(&self, shape: Shape, axis: usize) -> Layout {
        let others = self.elements & !axis_bits(shape, axis);
        let mut high = bits(others).skip((self.register_bits() & others).count_ones() as usize);
        Layout::new(shape, self.threads.map(|bit| if bit & others == 0 { bit } else { high.next().unwrap_or(0) }))
    }

    /// The layout of an `mma`'s accumulator and result.
    pub fn accumulator(shape: Shape, unit: MmaUnit, spread: WarpSpread, thread_bits: u32) -> Layout {
        let (row, column) = (|bit| row(shape, bit), |bit| column(shape, bit));
        // Threads take bits from the top of each axis, until one thread or instruction is left with the least part.
        let (least_rows, least_columns, free_bits) = match unit {
            MmaUnit::Tensor(_) => (4, 3, thread_bits - LANE_BITS as u32),
            MmaUnit::Scalar => (0, 0, thread_bits),
        };
        let (mut rows, mut columns) = (shape.axis_bits(0), shape.axis_bits(1));
        for _ in 0..free_bits {
            let prefers_rows = rows >= columns || (spread == WarpSpread::Rows && unit != MmaUnit::Scalar);
            if rows > least_rows && (prefers_rows || columns <= least_columns) {
                rows -= 1;
            } else if columns > least_columns {
                columns -= 1;
            }
        }
        let (row_bits, column_bits) = (rows..shape.axis_bits(0), columns..shape.axis_bits(1));
        let threads = match unit {
            MmaUnit::Tensor(_) => {
                let lanes = [column(1), column(2), row(0), row(1), row(2)];
                thread_map(lanes.into_iter().chain(row_bits.map(row)).chain(column_bits.map(column)))
            }
            // A thread keeps runs of four, for vector accesses; a warp is 4 threads high and 8 wide.
            MmaUnit::Scalar => {
                let rows = row_bits.map(|bit| row(bit - rows + rows.min(2)));
                let columns = column_bits.map(|bit| column(bit - columns + columns.min(2)));
                let lanes = columns.clone().take(3).chain(rows.clone().take(2));
                thread_map(lanes.chain(columns.skip(3)).chain(rows.skip(2)))
            }
        };
        Layout::new(shape, threads)
    }

    /// The layouts that the operands of shapes `a` and `b` must have, for an accumulator in this layout.
    pub fn mma_operands(&self, a: Shape, b: Shape, unit: MmaUnit) -> [Layout; 2] {
        let result = Shape::new(&[a.extent(0), b.extent(1)]).expect("an mma's result is a tile");
        let mut left = Layout::new(a, self.threads.map(|index| coordinate(result, 0, index) * a.extent(1)));
        let mut right = Layout::new(b, self.threads.map(|index| coordinate(result, 1, index)));
        if let MmaUnit::Tensor(word_bits) = unit {
            // Along k come the elements of a word, then four lanes, then a second word.
            let along_k = |bit: &dyn Fn(u32) -> u32| {
                let word = [0, 1].map(|position| if position < word_bits { bit(position) } else { 0 });
                (word, [bit(word_bits), bit(word_bits + 1)], bit(word_bits + 2))
            };
            let ([low, high], lanes, second) = along_k(&|bit| column(a, bit));
            left.threads[..LANE_BITS].copy_from_slice(&[lanes[0], lanes[1], row(a, 0), row(a, 1), row(a, 2)]);
            left.fragment = [low, high, row(a, 3), second];
            let ([low, high], lanes, second) = along_k(&|bit| row(b, bit));
            right.threads[..LANE_BITS].copy_from_slice(&[lanes[0], lanes[1], column(b, 0), column(b, 1), column(b, 2)]);
            right.fragment = [low, high, second, column(b, 3)];
        }
        [left, right]
    }
}
