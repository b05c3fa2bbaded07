//! The memories that an evaluation uses, and whether two views of one meet.

use std::cmp::Reverse;
use std::ptr;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tile_core::device::Buffer;
use tile_core::expr::untyped::{Affine, Extents, Linear};
use tile_ir::Element;

use super::graph::flat;

pub type MemoryId = usize;

#[derive(Clone, Copy)]
pub enum Memory<'t> {
    Given(&'t Buffer),
    /// So many bytes, from the first kernel that uses them to the last.
    Temporary(usize),
    /// The bytes of the array that the evaluation returns.
    Result(usize),
}

#[derive(Default)]
pub struct Memories<'t> {
    pub list: Vec<Memory<'t>>,
    given: FxHashMap<*const Buffer, MemoryId>,
}

impl<'t> Memories<'t> {
    /// Every view of an array borrows the same `Buffer`.
    pub fn region(&mut self, buffer: &'t Buffer, address: Linear, shape: &[usize]) -> Region {
        let memory = *self.given.entry(ptr::from_ref(buffer)).or_insert_with(|| {
            self.list.push(Memory::Given(buffer));
            self.list.len() - 1
        });
        Region { memory, address, shape: shape.into() }
    }

    /// A row-major array in a memory of its own.
    pub fn add(&mut self, kind: fn(usize) -> Memory<'t>, element: Element, shape: &[usize]) -> Region {
        self.list.push(kind(shape.iter().product::<usize>() * element.bytes()));
        Region { memory: self.list.len() - 1, address: flat(shape), shape: shape.into() }
    }
}

/// A strided view of a memory, counted in elements.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Region {
    pub memory: MemoryId,
    pub address: Linear,
    pub shape: Extents,
}

/// Past so many steps, the search for a common element assumes that there is one.
const SEARCH_STEPS: u32 = 4096;

impl Region {
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The offsets of its lowest and its highest element.
    pub fn span(&self) -> [i64; 2] {
        let reaches = self.address.axes().map(|axis| self.address.strides[axis] * (self.shape[axis] as i64 - 1));
        let ends = [self.address.offset; 2];
        reaches.fold(ends, |[lowest, highest], reach| [lowest + reach.min(0), highest + reach.max(0)])
    }

    /// The map from this region's indices to those of `whole`, if it has the same elements with its axes moved or repeated.
    pub fn rearranging(&self, whole: &Region) -> Option<Affine> {
        let index = |axis: usize| match whole.address.strides[axis] {
            0 => Some(Linear::default()),
            stride => {
                let is_it = |&own: &usize| (self.address.strides[own], self.shape[own]) == (stride, whole.shape[axis]);
                self.address.axes().find(is_it).map(|own| Linear::along(own, &self.shape))
            }
        };
        let map: Affine = (0..whole.shape.len()).map(index).collect::<Option<_>>()?;
        (whole.address.after(&map) == self.address).then_some(map)
    }

    /// Whether an element may lie in both. Interleaved views, such as the halves of each row, do not meet.
    pub fn meets(&self, other: &Region) -> bool {
        if self.memory != other.memory || self.is_empty() || other.is_empty() {
            return false;
        }
        // They meet if steps up from one's lowest element and down from the other's highest can close the gap.
        let mut steps = SmallVec::<[(i64, i64); 12]>::new();
        for Region { address, shape, .. } in [self, other] {
            for (stride, most) in address.axes().map(|axis| (address.strides[axis].abs(), shape[axis] as i64 - 1)) {
                match steps.iter_mut().find(|step| step.0 == stride) {
                    Some(step) => step.1 += most,
                    None => steps.push((stride, most)),
                }
            }
        }
        steps.sort_unstable_by_key(|step| Reverse(step.0));
        can_cover(other.span()[1] - self.span()[0], &steps, &mut SEARCH_STEPS.clone())
    }
}

/// Whether `gap` may be a sum of these strides, each taken at most so many times.
fn can_cover(gap: i64, steps: &[(i64, i64)], budget: &mut u32) -> bool {
    let [(stride, most), rest @ ..] = steps else { return gap == 0 };
    let divisor = rest.iter().fold(*stride, |divisor, step| common_divisor(divisor, step.0));
    let reach: i64 = rest.iter().map(|(stride, most)| stride * most).sum();
    let mut counts = ((gap - reach).max(0) + stride - 1) / stride..=(gap / stride).min(*most);
    gap >= 0
        && gap % divisor == 0
        && counts.any(|count| {
            *budget = budget.saturating_sub(1);
            *budget == 0 || can_cover(gap - count * stride, rest, budget)
        })
}

fn common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
