//! Copies between tiles and strided host memory, a row at a time.

use std::ops::RangeInclusive;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::tiles::Rows;
use super::words::{Scratch, Word, from_bits, room, to_bits};
use crate::Element;

/// A box of a tile and the memory that it lies over. It is not empty.
pub(super) struct Window<'a> {
    pub(super) address: u64,
    /// Where the first position is in the tile, and in the tensor, counted in elements.
    pub(super) first: (usize, isize),
    pub(super) rows: &'a Rows,
}

impl Window<'_> {
    /// Where each position is in the tile, and in the tensor.
    pub(super) fn positions(&self) -> impl Iterator<Item = (usize, isize)> {
        let (length, step) = self.rows.row();
        let row =
            move |(in_tile, start)| (0..length).map(move |column| (in_tile + column, start + column as isize * step));
        self.rows.starts(self.first).flat_map(row)
    }

    /// # Safety
    /// The window's elements have type `element` and are valid to read.
    #[inline(always)]
    pub(super) unsafe fn load(&self, element: Element, tile: &mut [Word], scratch: &mut Scratch) {
        // SAFETY: each arm reads a type of the element's size, for which any bits are valid.
        unsafe {
            match element {
                Element::Bool => self.read(tile, scratch, convert(|bits: u8| from_bits(Element::Bool, bits.into()))),
                Element::I8 => self.read(tile, scratch, convert(|bits: u8| from_bits(Element::I8, bits.into()))),
                Element::U8 => self.read(tile, scratch, convert(|bits: u8| from_bits(Element::U8, bits.into()))),
                Element::I16 => self.read(tile, scratch, convert(|bits: u16| from_bits(Element::I16, bits.into()))),
                Element::U16 => self.read(tile, scratch, convert(|bits: u16| from_bits(Element::U16, bits.into()))),
                Element::E4m3 => self.read(tile, scratch, convert(|bits: u8| from_bits(Element::E4m3, bits.into()))),
                Element::E5m2 => self.read(tile, scratch, convert(|bits: u8| from_bits(Element::E5m2, bits.into()))),
                Element::Bf16 => self.read(tile, scratch, convert(|bits: u16| from_bits(Element::Bf16, bits.into()))),
                Element::Tf32 => self.read(tile, scratch, convert(|bits: u32| from_bits(Element::Tf32, bits.into()))),
                Element::I64 | Element::U64 | Element::F64 => {
                    self.read::<u64, _>(cast_slice_mut(tile), scratch, |row, out| out.copy_from_slice(row))
                }
                Element::F16 => {
                    self.read(tile, scratch, |row: &[f16], out| row.convert_to_f32_slice(cast_slice_mut(out)))
                }
                Element::I32 | Element::U32 | Element::F32 => {
                    self.read(tile, scratch, |row, out| out.copy_from_slice(row))
                }
            }
        }
    }

    /// # Safety
    /// The window's elements have type `element`, are valid to write, and are in use nowhere else.
    #[inline(always)]
    pub(super) unsafe fn store(&self, element: Element, tile: &[Word], scratch: &mut Scratch) {
        // SAFETY: each arm writes a type of the element's size.
        unsafe {
            match element {
                Element::Bool | Element::I8 | Element::U8 => {
                    self.write(tile, scratch, convert(|word: Word| word as u8))
                }
                Element::I16 | Element::U16 => self.write(tile, scratch, convert(|word: Word| word as u16)),
                Element::E4m3 => self.write(tile, scratch, convert(|word| to_bits(Element::E4m3, word) as u8)),
                Element::E5m2 => self.write(tile, scratch, convert(|word| to_bits(Element::E5m2, word) as u8)),
                Element::Bf16 => self.write(tile, scratch, convert(|word| to_bits(Element::Bf16, word) as u16)),
                Element::I64 | Element::U64 | Element::F64 => {
                    self.write::<u64, _>(cast_slice(tile), scratch, |row, out| out.copy_from_slice(row))
                }
                Element::F16 => {
                    self.write(tile, scratch, |row, out: &mut [f16]| out.convert_from_f32_slice(cast_slice(row)))
                }
                Element::I32 | Element::U32 | Element::Tf32 | Element::F32 => {
                    self.write(tile, scratch, |row, out| out.copy_from_slice(row))
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn read<T: Pod, Held>(&self, tile: &mut [Held], scratch: &mut Scratch, widen: impl Fn(&[T], &mut [Held])) {
        let ((length, step), (rows, row_step)) = (self.rows.row(), self.rows.plane());
        // Where it is the columns that lie together in memory, a whole plane is gathered, a column at a time.
        let rows = if row_step.abs() < step.abs() { rows } else { 1 };
        let gathered = room::<T>(scratch, if step == 1 { 0 } else { rows * length });
        for ((in_tile, in_tensor), row) in self.rows.starts(self.first).zip((0..rows).cycle()) {
            let (start, out) = (self.pointer::<T>(in_tensor), &mut tile[in_tile..][..length]);
            if step == 1 {
                // SAFETY: the row is contiguous and within the window.
                stream(start, unsafe { std::slice::from_raw_parts(start, length) }, out, &widen);
            } else {
                // SAFETY: each of the plane's elements is within the window.
                let element = |row: usize, column: usize| unsafe {
                    *start.offset(row as isize * row_step + column as isize * step)
                };
                match (row, rows) {
                    (_, 1) => gathered.iter_mut().enumerate().for_each(|(column, out)| *out = element(0, column)),
                    (0, _) => (0..length).for_each(|column| {
                        (0..rows).for_each(|row| gathered[row * length + column] = element(row, column));
                    }),
                    _ => {}
                }
                widen(&gathered[row * length..][..length], out);
            }
        }
    }

    #[inline(always)]
    unsafe fn write<T: Pod, Held>(&self, tile: &[Held], scratch: &mut Scratch, narrow: impl Fn(&[Held], &mut [T])) {
        let (length, step) = self.rows.row();
        let narrowed = room::<T>(scratch, length);
        for (in_tile, in_tensor) in self.rows.starts(self.first) {
            let (start, row) = (self.pointer::<T>(in_tensor), &tile[in_tile..][..length]);
            if step == 1 {
                // SAFETY: the row is contiguous and within the window, which nothing else uses.
                stream(start, row, unsafe { std::slice::from_raw_parts_mut(start, length) }, &narrow);
            } else {
                narrow(row, narrowed);
                // SAFETY: each of the row's elements is within the window.
                narrowed.iter().zip(0..).for_each(|(&value, column)| unsafe { *start.offset(column * step) = value });
            }
        }
    }

    pub(super) fn pointer<T>(&self, offset: isize) -> *mut T {
        std::ptr::with_exposed_provenance_mut::<T>(self.address as usize).wrapping_offset(offset)
    }
}

/// Moves a row between a tile and `memory` a few cache lines at a time, and asks for those that later steps along it will
/// reach. They then arrive while this tile is worked on, which the processor's own look-ahead is too short for.
#[inline(always)]
fn stream<T, A, B>(memory: *const T, from: &[A], to: &mut [B], transfer: impl Fn(&[A], &mut [B])) {
    const CACHE_LINE: usize = 64;
    const PIECE: usize = 4 * CACHE_LINE;
    const LEAD: RangeInclusive<usize> = 1024..=8192;
    let (count, lead) = (PIECE / size_of::<T>(), (from.len() * size_of::<T>()).clamp(*LEAD.start(), *LEAD.end()));
    let pieces = from.chunks(count).zip(to.chunks_mut(count));
    for ((from, to), _ahead) in pieces.zip((lead..).step_by(PIECE).map(|ahead| memory.wrapping_byte_add(ahead))) {
        #[cfg(target_arch = "x86_64")]
        for line in (0..from.len() * size_of::<T>()).step_by(CACHE_LINE) {
            // SAFETY: every x86-64 processor has the instruction, and it faults on no address.
            unsafe {
                std::arch::x86_64::_mm_prefetch(_ahead.wrapping_byte_add(line).cast(), std::arch::x86_64::_MM_HINT_T1)
            };
        }
        transfer(from, to);
    }
}

#[inline(always)]
fn convert<T: Copy, U>(element: impl Fn(T) -> U) -> impl Fn(&[T], &mut [U]) {
    #[inline(always)]
    move |row, out| out.iter_mut().zip(row).for_each(|(out, &value)| *out = element(value))
}
