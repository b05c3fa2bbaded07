//! Linear layouts: which thread holds which element of a tile, in which register.
//!
//! Number a tile's elements in row-major order. Every extent is a power of two, so each bit of that *index* belongs to
//! one axis. A layout says which bit of the index each bit of the thread's number sets. Take a 4x4 tile, whose index
//! has the bits `r1 r0 c1 c0`, and four threads `t1 t0`. With `t0 -> c1` and `t1 -> r0`, the holders are:
//!
//! ```text
//!   0 0 1 1     Thread 3 starts at index c1 ^ r0 = 6. No thread bit sets c0 or r1, so those two
//!   2 2 3 3     number its registers, which hold elements 6, 7, 14 and 15.
//!   0 0 1 1
//!   2 2 3 3
//! ```
//!
//! This is a linear map over GF(2) from hardware to tile. It points that way because a thread bit may also map to 0:
//! threads that differ in it then hold the same elements, as after a reduction. All else follows from the bits:
//!
//! - A reshape changes nothing. A transpose, a broadcast or a reduction moves or drops bits ([`Layout::pick`]).
//! - A thread can move a vector if the low bits of the contiguous axis number its registers.
//! - A reduction folds the axis's register bits in place, its lane bits by shuffles, and its warp bits through shared
//!   memory.
//! - Two layouts with equal maps convert for free. That is how the result of one `mma` feeds the next.
//!
//! In registers, each thread bit sets at most one index bit. Shared memory needs general maps: see [`SharedLayout`].
//! Neither can express padding, or an extent that is not a power of two.

mod anchors;
mod crossings;
mod hopper;
mod pick;
mod shared;

pub use anchors::{MmaUnit, WarpSpread};
pub use crossings::Crossings;
pub use hopper::WARPGROUP_ROWS;
pub use shared::{SharedAccess, SharedLayout};
use tile_ir::Shape;

/// The bits of a thread's number that pick its lane. The rest pick its warp.
pub const LANE_BITS: usize = 5;

/// A block has at most 1024 threads.
pub const MAX_THREAD_BITS: usize = 10;

/// The image of each bit of a thread's number.
pub type ThreadMap = [u32; MAX_THREAD_BITS];

/// Where a tile lives in a block's registers. The default suits any tile of one element: every thread holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// All the bits of the index.
    elements: u32,
    pub threads: ThreadMap,
    /// For an operand of a tensor core, the register bits in the order that it wants them filled: two for the elements
    /// of a word, of which wide types leave some 0, and two for the words. It moves nothing.
    fragment: [u32; 4],
}

impl Layout {
    pub fn new(shape: Shape, threads: ThreadMap) -> Layout {
        Layout { elements: shape.elements() as u32 - 1, threads, fragment: [0; 4] }
    }

    pub fn lanes(&self) -> &[u32] {
        &self.threads[..LANE_BITS]
    }

    pub fn warps(&self) -> &[u32] {
        &self.threads[LANE_BITS..]
    }

    /// The index bits that number a thread's registers.
    pub fn register_bits(&self) -> u32 {
        self.elements & !union(&self.threads)
    }

    pub fn register_count(&self) -> usize {
        1 << self.register_bits().count_ones()
    }

    /// How many different elements a warp holds.
    pub fn elements_in_warp(&self) -> u32 {
        1 << (self.register_bits() | union(self.lanes())).count_ones()
    }

    /// The index of each of thread 0's registers, in order.
    pub fn registers(&self) -> impl Iterator<Item = u32> + use<> {
        subsets(self.register_bits())
    }

    /// The numbers of a thread's registers, in an order that keeps together those which a tensor core wants in one word.
    pub fn registers_by_word(&self) -> Vec<usize> {
        let word = union(&self.fragment[..2]) & self.register_bits();
        let indices =
            subsets(self.register_bits() & !word).flat_map(|first| subsets(word).map(move |within| first | within));
        indices.map(|index| self.register_of(index)).collect()
    }

    /// The register in which its holders keep the element `index`.
    pub fn register_of(&self, index: u32) -> usize {
        (0..).zip(bits(self.register_bits())).map(|(position, bit)| usize::from(index & bit != 0) << position).sum()
    }

    /// The bits of a thread's number that make no difference to what it holds.
    pub fn replica_bits(&self, thread_bits: u32) -> u32 {
        (0..thread_bits).filter(|&bit| self.threads[bit as usize] == 0).map(|bit| 1 << bit).sum()
    }

    /// Whether every element has the same holders in both.
    pub fn is_placed_like(&self, other: &Layout) -> bool {
        self.threads == other.threads
    }

    /// Whether each register of `target` can be filled by one shuffle, which reads the same register in every lane.
    pub fn shuffles_to(&self, target: &Layout) -> bool {
        let stays_in_warp = self.warps().iter().zip(target.warps()).all(|(&from, &to)| from == 0 || from == to);
        stays_in_warp && self.register_bits() & !target.register_bits() == 0
    }

    /// This layout of a tile of `shape`, for the tile that has just the given axes, in the given order.
    pub fn pick(&self, shape: Shape, axes: &[u8]) -> Layout {
        let axes = || axes.iter().map(|&axis| usize::from(axis));
        let moved = |index| axes().fold(0, |new, axis| new << shape.axis_bits(axis) | coordinate(shape, axis, index));
        Layout { fragment: self.fragment.map(moved), ..Layout::new(shape.pick(axes()), self.threads.map(moved)) }
    }

    /// How many neighbours along `axis` each thread holds.
    pub fn run_in_thread(&self, shape: Shape, axis: usize) -> u32 {
        1 << coordinate(shape, axis, self.register_bits()).trailing_ones()
    }

    /// How many neighbours along `axis` a warp moves in one instruction, when each thread moves `vector` of them.
    pub fn run_in_warp(&self, shape: Shape, axis: usize, vector: u32) -> u32 {
        1 << (coordinate(shape, axis, union(self.lanes())) | (vector - 1)).trailing_ones()
    }
}

/// Whether at most one axis has more than one position.
pub fn is_vector(shape: Shape) -> bool {
    shape.extents().filter(|&extent| extent > 1).count() <= 1
}

/// The index of the element that is one step along `axis`.
pub fn unit(shape: Shape, axis: usize) -> u32 {
    (axis + 1..shape.rank()).map(|later| shape.extent(later)).product()
}

/// The index bits that belong to `axis`.
pub fn axis_bits(shape: Shape, axis: usize) -> u32 {
    (shape.extent(axis) - 1) * unit(shape, axis)
}

/// The position of the element `index` along `axis`.
pub fn coordinate(shape: Shape, axis: usize, index: u32) -> u32 {
    (index / unit(shape, axis)) & (shape.extent(axis) - 1)
}

pub fn union(masks: &[u32]) -> u32 {
    masks.iter().fold(0, |all, mask| all | mask)
}

/// The set bits of `mask`, lowest first.
pub fn bits(mut mask: u32) -> impl Iterator<Item = u32> + Clone {
    std::iter::from_fn(move || {
        let lowest = mask & mask.wrapping_neg();
        mask ^= lowest;
        (lowest != 0).then_some(lowest)
    })
}

/// Every combination of the bits of `mask`, in rising order.
pub fn subsets(mask: u32) -> impl Iterator<Item = u32> + Clone {
    std::iter::successors(Some(0u32), move |&subset| (subset != mask).then(|| subset.wrapping_sub(mask) & mask))
}

/// Applies the linear map that sends bit `i` to `images[i]`.
pub fn apply(images: &[u32], number: u32) -> u32 {
    bits(number).fold(0, |sum, bit| sum ^ images[bit.trailing_zeros() as usize])
}

/// Every combination of `bits`, the first of which changes fastest.
pub fn combinations(bits: &[u32]) -> impl Iterator<Item = u32> {
    (0..1 << bits.len()).map(|number| apply(bits, number))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> (Shape, Layout) {
        let shape = Shape::new(&[4, 4]).unwrap();
        (shape, Layout::new(shape, [0b0010, 0b0100, 0, 0, 0, 0, 0, 0, 0, 0]))
    }

    fn held(layout: &Layout, thread: u32) -> Vec<u32> {
        layout.registers().map(|index| index ^ apply(&layout.threads, thread)).collect()
    }

    #[test]
    fn a_thread_holds_the_elements_of_the_worked_example() {
        let (_, layout) = example();
        assert_eq!(held(&layout, 3), [6, 7, 14, 15]);
        assert_eq!([6, 7, 14, 15].map(|index| layout.register_of(index)), [0, 1, 2, 3]);
    }

    #[test]
    fn a_transpose_and_a_reduction_keep_each_element_with_its_holder() {
        let (shape, layout) = example();
        assert_eq!(held(&layout.pick(shape, &[1, 0]), 3), [9, 11, 13, 15]);
        let rows = layout.pick(shape, &[0]);
        assert_eq!((held(&rows, 2), held(&rows, 3), rows.replica_bits(2)), (vec![1, 3], vec![1, 3], 0b01));
    }
}
