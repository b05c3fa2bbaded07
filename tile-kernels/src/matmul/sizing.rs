//! The choice of tiles, and of how many ways to split the depth.

use tile_dsl::prelude::*;

/// No more rows than these leave a product bound by the memory that holds its right factor.
pub const SKINNY: usize = 16;

/// A split costs a second launch, which a shallower product does not repay.
const LEAST_SPLIT_DEPTH: usize = 2048;

/// The least depth of one share.
const LEAST_SHARE: usize = 256;

/// The extents of a product.
#[derive(Clone, Copy)]
pub struct Size {
    pub batch: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

impl Size {
    fn blocks(self, [m, n, _]: [usize; 3]) -> usize {
        self.batch * self.rows.div_ceil(m) * self.columns.div_ceil(n)
    }

    /// The tiles for factors of so many `bytes`. They leave registers for `spare` more tiles like the sums.
    pub fn tiles(self, device: &Device, bytes: usize, spare: usize) -> [usize; 3] {
        let Some(gpu) = device.hardware() else {
            return if self.rows <= 64 { [32, 128, 128] } else { [128, 256, 128] };
        };
        let (skinny, [wide, square, small]) = match bytes {
            1 => ([16, 64, 128], [[128, 256, 128], [128, 128, 128], [64, 64, 128]]),
            2 => ([16, 64, 128], [[128, 256, 64], [128, 128, 64], [64, 64, 128]]),
            _ => ([16, 64, 64], [[128, 128, 16], [128, 128, 16], [64, 64, 32]]),
        };
        if self.rows <= SKINNY {
            return skinny;
        }
        // A block's time goes by its sums, and by the factors that it loads for them.
        let time = |&tiles @ [m, n, _]: &[usize; 3]| {
            self.blocks(tiles).div_ceil(gpu.multiprocessors as usize) * (m * n + 48 * (m + n))
        };
        let too_large = match (gpu.capability, spare) {
            ((9, 0), 0) => 0,
            ((9, 0), 1 | 2) | (_, 0 | 1) => 1,
            _ => 2,
        };
        [wide, square, small].into_iter().skip(too_large).min_by_key(time).expect("the smallest is left")
    }

    /// The tiles for one row. The matrix `runs_along_depth` if that is its contiguous axis. A warp then takes 512 bytes of
    /// the wider factor, whose elements have so many `bytes`.
    pub fn vector_tiles(self, device: &Device, bytes: usize, runs_along_depth: bool) -> [usize; 3] {
        match self.depth {
            _ if !runs_along_depth || device.hardware().is_none() => [1, 128, 64],
            ..2048 => [1, 4 * bytes, 512 / bytes],
            _ => [1, 4 * bytes, 2048 / bytes],
        }
    }

    /// Enough splits to give every multiprocessor work, or several blocks where they only wait for memory.
    pub fn splits(self, device: &Device, tiles @ [m, n, k]: [usize; 3]) -> usize {
        let Some(gpu) = device.hardware().filter(|_| self.depth >= LEAST_SPLIT_DEPTH) else { return 1 };
        let resident = match m.min(n) {
            1 => 4,
            ..=SKINNY => 2,
            _ => 1,
        };
        let wanted = resident * gpu.multiprocessors as usize;
        let splits = (wanted / self.blocks(tiles).max(1)).min(self.depth / LEAST_SHARE.max(k)).clamp(1, 1024);
        let steps = self.depth.div_ceil(k);
        steps.div_ceil(steps.div_ceil(splits))
    }
}
