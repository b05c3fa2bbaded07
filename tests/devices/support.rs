//! What the tests share: the devices, exact comparison, and matrices placed anywhere in a buffer.

use std::env;
use std::num::NonZeroU32;

use tile_dsl::Simulation;
use tile_dsl::prelude::*;
use tile_dsl::sim::Arch;

/// Runs `test` on a new device of each kind under test.
pub fn on_each_device(mut test: impl FnMut(&Device) -> Result<(), Error>) {
    let named = env::var("TILE_DEVICE").ok().filter(|name| !name.is_empty());
    for name in named.as_deref().map_or(vec!["cpu", "sim:sm_80", "sim:sm_90a"], |name| vec![name]) {
        // The harness shows what a test printed only if it fails.
        println!("on {name}");
        let device = match name {
            // With so few multiprocessors, even a small launch gives a persistent block several tiles.
            "sim:sm_90a" => {
                Device::simulator(Simulation { multiprocessors: NonZeroU32::new(5), ..Simulation::of(Arch::Sm90a) })
            }
            _ => Device::open(name),
        };
        let device = device.unwrap();
        test(&device).and_then(|()| device.synchronize()).unwrap();
    }
}

/// Whether two values have the same bits, or are both NaN.
pub fn same<E: Element>(a: E, b: E) -> bool {
    let is_nan = |x: E| x.partial_cmp(&x).is_none();
    a.to_raw() == b.to_raw() || is_nan(a) && is_nan(b)
}

/// Panics at the first pair of elements that are not the [`same`].
#[track_caller]
pub fn assert_same<E: Element>(actual: &[E], expected: &[E]) {
    assert_eq!(actual.len(), expected.len());
    if let Some(index) = (0..actual.len()).find(|&index| !same(actual[index], expected[index])) {
        let [actual, expected] = [actual, expected].map(|values| &values[index..values.len().min(index + 8)]);
        panic!("from element {index} on, the result is {actual:?}, not {expected:?}");
    }
}

/// The elements of a row-major matrix.
pub fn matrix<E>([rows, columns]: [usize; 2], element: impl Fn(usize, usize) -> E) -> Vec<E> {
    (0..rows * columns).map(|index| element(index / columns, index % columns)).collect()
}

/// `stand-in-cuda/run` sets this variable, and its driver is a simulator too.
pub fn is_simulated(device: &Device) -> bool {
    device.name().starts_with("sim") || std::env::var_os("STAND_IN").is_some()
}

/// How a matrix lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Contiguous,
    Transposed,
    /// Rows start on 128 bytes, with a gap after each.
    Padded,
    TransposedPadded,
    OddPitch,
    TransposedOddPitch,
    /// As `Padded`, but starting this many elements later.
    Offset(usize),
    Stepped([i64; 2]),
    RowsReversed,
    ColumnsReversed,
    /// Every row is the first one.
    RowRepeated,
    ColumnRepeated,
}

/// A matrix within a buffer whose other elements must never be read or written.
pub struct Placed<E: Element> {
    buffer: Array<E, 1>,
    first_contents: Vec<E>,
    offset: usize,
    shape: [usize; 2],
    strides: [i64; 2],
}

impl<E: Element> Placed<E> {
    /// Places the row-major `values` amid `filler`. Where a storage repeats elements, the last one stays.
    pub fn new(device: &Device, shape: [usize; 2], storage: Storage, values: &[E], filler: E) -> Result<Self, Error> {
        const MARGIN: usize = 128;
        let [rows, columns] = shape.map(|extent| extent as i64);
        let padded = |extent: i64| extent / 128 * 128 + 128;
        let strides = match storage {
            Storage::Contiguous => [columns, 1],
            Storage::Transposed => [1, rows],
            Storage::Padded | Storage::Offset(_) => [padded(columns), 1],
            Storage::TransposedPadded => [1, padded(rows)],
            Storage::OddPitch => [columns | 1, 1],
            Storage::TransposedOddPitch => [1, rows | 1],
            Storage::Stepped([down, across]) => [down * columns * across.abs(), across],
            Storage::RowsReversed => [-columns, 1],
            Storage::ColumnsReversed => [columns, -1],
            Storage::RowRepeated => [0, 1],
            Storage::ColumnRepeated => [1, 0],
        };
        let reaches = [(rows - 1).max(0) * strides[0], (columns - 1).max(0) * strides[1]];
        let [before, after] =
            [-1, 1].map(|sign| reaches.iter().map(|reach| (sign * reach).max(0) as usize).sum::<usize>());
        let offset = MARGIN + before + if let Storage::Offset(elements) = storage { elements } else { 0 };
        let mut first_contents = vec![filler; offset + after + MARGIN];
        scatter(&mut first_contents, positions(offset, shape, strides), values);
        let buffer = device.upload([first_contents.len()], &first_contents)?;
        Ok(Placed { buffer, first_contents, offset, shape, strides })
    }

    /// A matrix that holds `filler` too, for a kernel to write.
    pub fn output(device: &Device, shape: [usize; 2], storage: Storage, filler: E) -> Result<Self, Error> {
        Placed::new(device, shape, storage, &[], filler)
    }

    pub fn view(&self) -> ArrayView<'_, E, 2> {
        self.buffer.strided(self.offset, self.shape, self.strides).unwrap()
    }

    pub fn view_mut(&mut self) -> ArrayViewMut<'_, E, 2> {
        self.buffer.strided_mut(self.offset, self.shape, self.strides).unwrap()
    }

    /// The matrix in row-major order. It panics if anything around it has changed.
    #[track_caller]
    pub fn read(&self) -> Result<Vec<E>, Error> {
        let (contents, positions) = (self.buffer.to_vec()?, positions(self.offset, self.shape, self.strides));
        let values: Vec<E> = positions.iter().map(|&position| contents[position]).collect();
        let mut expected = self.first_contents.clone();
        scatter(&mut expected, positions, &values);
        assert_same(&contents, &expected);
        Ok(values)
    }
}

fn positions(offset: usize, shape: [usize; 2], [down, across]: [i64; 2]) -> Vec<usize> {
    matrix(shape, |row, column| (offset as i64 + row as i64 * down + column as i64 * across) as usize)
}

fn scatter<E: Copy>(buffer: &mut [E], positions: Vec<usize>, values: &[E]) {
    positions.into_iter().zip(values).for_each(|(position, &value)| buffer[position] = value);
}
