//! How the interpreter holds elements: one 32-bit word each, or two if they have 64 bits. A `bool` is 0 or 1, and any other
//! narrow element is held as the `i32` or `f32` of the same value, so that it shares that type's loops.

use bytemuck::{cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::formats::round_to_tf32;
use crate::{Element, Fp8Format};

/// The unit of a tile's storage.
pub(super) type Word = u32;

/// Room for any op's passing data, aligned for any element.
pub(super) type Scratch = Vec<u64>;

/// At least `count` elements of `scratch`.
pub(super) fn room<T: bytemuck::Pod>(scratch: &mut Scratch, count: usize) -> &mut [T] {
    scratch.resize(scratch.len().max((count * size_of::<T>()).div_ceil(size_of::<u64>())), 0);
    &mut cast_slice_mut(scratch)[..count]
}

/// How many words hold one element.
pub(super) fn width(element: Element) -> usize {
    element.bytes().div_ceil(size_of::<Word>())
}

/// Gives every element of `out` these bits.
#[inline(always)]
pub(super) fn fill(element: Element, bits: u64, out: &mut [Word]) {
    if width(element) == 2 { cast_slice_mut(out).fill(bits) } else { out.fill(from_bits(element, bits)) }
}

/// Gives every element of `out` the words of one.
#[inline(always)]
pub(super) fn repeat(element: &[Word], out: &mut [Word]) {
    match element {
        &[word] => out.fill(word),
        _ => cast_slice_mut(out).fill(cast_slice::<_, u64>(element)[0]),
    }
}

/// The bits of the first element of `words`.
#[inline]
pub(super) fn first_bits(element: Element, words: &[Word]) -> u64 {
    if width(element) == 2 { cast_slice(words)[0] } else { to_bits(element, words[0]) }
}

/// The word for the bits of an element that has one.
#[inline(always)]
pub(super) fn from_bits(element: Element, bits: u64) -> Word {
    match element {
        Element::Bool => Word::from(bits != 0),
        Element::I8 => bits as i8 as Word,
        Element::U8 => bits as u8 as Word,
        Element::I16 => bits as i16 as Word,
        Element::U16 => bits as u16 as Word,
        Element::I32 | Element::U32 | Element::F32 => bits as Word,
        // Each of these values is exactly an `f32`.
        _ => element.decode_narrow(bits).to_bits(),
    }
}

/// The bits of the element that one word holds.
#[inline(always)]
pub(super) fn to_bits(element: Element, word: Word) -> u64 {
    match element {
        Element::I8 => (word as u8).into(),
        Element::I16 => (word as u16).into(),
        Element::E4m3 => Fp8Format::E4M3.bits_of(f32::from_bits(word)).into(),
        Element::E5m2 => Fp8Format::E5M2.bits_of(f32::from_bits(word)).into(),
        Element::F16 => f16::from_f32(f32::from_bits(word)).to_bits().into(),
        Element::Bf16 => (word >> 16).into(),
        _ => word.into(),
    }
}

/// Rounds `f32`s or wraps `i32`s to values of `element`, if that is narrower.
#[inline(always)]
pub(super) fn narrow(element: Element, words: &mut [Word]) {
    let numbers: &mut [f32] = cast_slice_mut(words);
    match element {
        Element::E4m3 | Element::E5m2 => {
            let format = element.fp8_format().expect("both are fp8");
            for number in numbers {
                *number = format.decode(format.encode(*number));
            }
        }
        Element::F16 => {
            let mut halves = [f16::ZERO; 256];
            for chunk in numbers.chunks_mut(halves.len()) {
                let halves = &mut halves[..chunk.len()];
                halves.convert_from_f32_slice(chunk);
                halves.convert_to_f32_slice(chunk);
            }
        }
        Element::Bf16 => {
            for number in numbers {
                *number = f32::from_bits(Word::from(bf16::from_f32(*number).to_bits()) << 16);
            }
        }
        Element::Tf32 => numbers.iter_mut().for_each(|number| *number = round_to_tf32(*number)),
        Element::I8 | Element::I16 => {
            let spare = Word::BITS - element.bits();
            words.iter_mut().for_each(|word| *word = (word.cast_signed() << spare >> spare).cast_unsigned());
        }
        Element::U8 | Element::U16 => words.iter_mut().for_each(|word| *word &= (1 << element.bits()) - 1),
        _ => {}
    }
}
