//! Which thread holds which element of a compiled kernel's tiles.

mod picture;

use std::fmt;

/// Where one tile lies in a block's registers. [`Launch::layouts`](crate::Launch::layouts) gives these.
///
/// Number the tile's elements in row-major order. Each bit of the number of a register, a lane or a warp sets one bit of
/// that index, or none; threads that differ only in bits that set none hold the same elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TileLayout {
    /// The file of the code that makes the tile.
    pub file: &'static str,
    /// Its line.
    pub line: u32,
    /// The first op on that line to give a tile of this type and layout. `shared` is a read of shared memory, and
    /// `shuffle` an exchange within a warp.
    pub op: &'static str,
    /// The name of the tile's element.
    pub element: String,
    /// The tile's extents.
    pub shape: Vec<usize>,
    /// What each bit of a register's number adds to the index. Each element counts as one register, whatever its size.
    pub registers: Vec<u32>,
    /// What each bit of a lane's number adds.
    pub lanes: Vec<u32>,
    /// What each bit of a warp's number adds. Only the warps that compute are numbered.
    pub warps: Vec<u32>,
}

/// A register of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder {
    /// The thread's warp.
    pub warp: u32,
    /// Its lane, from 0 to 31.
    pub lane: u32,
    /// Which of that thread's elements it is.
    pub register: u32,
}

impl TileLayout {
    /// The first thread that holds the element with this row-major index.
    ///
    /// # Panics
    /// If the tile has no such element.
    #[track_caller]
    pub fn holder(&self, index: usize) -> Holder {
        assert!(index < self.shape.iter().product(), "a tile of {:?} has no element {index}", self.shape);
        let number = |steps: &[u32]| {
            steps.iter().enumerate().map(|(bit, &step)| u32::from(index & step as usize != 0) << bit).sum()
        };
        Holder { warp: number(&self.warps), lane: number(&self.lanes), register: number(&self.registers) }
    }

    /// How many threads hold each element.
    pub fn copies(&self) -> u32 {
        1 << self.lanes.iter().chain(&self.warps).filter(|&&step| step == 0).count()
    }

    /// A picture of the whole tile, with each element's lane and register, and its warp as a colour.
    pub fn svg(&self) -> String {
        picture::Picture(self).to_string()
    }

    fn title(&self) -> String {
        format!("{} {}{:?}", self.op, self.element, self.shape)
    }

    fn spread(&self) -> String {
        let copies = match self.copies() {
            1 => String::new(),
            copies => format!(", {copies} copies"),
        };
        format!("{} in each of {} threads{copies}", 1 << self.registers.len(), 32 << self.warps.len())
    }
}

impl fmt::Display for TileLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}, {}", self.file, self.line, self.title(), self.spread())
    }
}
