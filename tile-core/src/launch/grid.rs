//! A launch's grid, which its partitions set, or else its caller.

use tile_ir::{Grid, MAX_RANK, TensorArgument};

use super::Launch;
use super::request::Note;
use crate::Error;
use crate::lang::chosen::{self, Chosen};
use crate::lang::parameter::Slot;

impl Launch<'_> {
    /// Sets the number of blocks along each axis, for a kernel with no partition to set it.
    pub fn grid<const RANK: usize>(mut self, blocks: [usize; RANK]) -> Self {
        const { assert!(RANK <= MAX_RANK, "a grid has at most 6 axes") };
        // A size that saturates is past the limit on blocks either way.
        let grid = *self.passed.request.grid.insert(padded(blocks.map(|size| size.try_into().unwrap_or(u32::MAX))));
        grid.0.into_iter().for_each(|size| self.passed.request.note(Note::GridSize, size.into()));
        self
    }

    /// The one grid that every partition, and any explicit grid, asks for. An option that was refused is an error here.
    pub(super) fn agreed_grid(&self) -> Result<Grid, Error> {
        let request = &self.passed.request;
        if let Some(refusal) = &request.refusal {
            return Err(refusal.clone());
        }
        if let Some((tensors, problem)) = &request.cuts.refusal {
            let trace = self.cached_trace()?;
            let name = |&tensor: &usize| format!("`{}`", trace.tensor_name(tensor));
            let message = format!("{} {problem}", tensors.iter().map(name).collect::<Vec<_>>().join(" and "));
            return Err(Error::LaunchCheck { kernel: self.name.into(), message, location: None });
        }
        let cut = request.cuts.grids.iter().map(|&(position, ref cut)| {
            let (_, tensor) = request.tensors().nth(position).expect("it was passed");
            (Some(position), cut.grid(&tensor, &request.extents))
        });
        let partitions = request.tensors().enumerate().filter_map(|(position, (slot, tensor))| match slot {
            Slot::Piece(_, piece) => Some((Some(position), pieces(&tensor, piece, &request.extents))),
            _ => None,
        });
        let mut grids = partitions.chain(cut).chain(request.grid.map(|grid| (None, grid)));
        let first = grids.next().ok_or_else(|| Error::NoGrid { kernel: self.name.into() })?;
        let Some(second) = grids.find(|other| other.1 != first.1) else { return Ok(first.1) };

        let trace = self.cached_trace()?;
        let rank = first.1.rank().max(second.1.rank());
        let describe = |(tensor, grid): (Option<usize>, Grid)| {
            let source =
                tensor.map_or("`.grid`".into(), |tensor| format!("the partition of `{}`", trace.tensor_name(tensor)));
            (source, grid.0[..rank].to_vec())
        };
        Err(Error::GridsDisagree { kernel: self.name.into(), first: describe(first), second: describe(second) })
    }
}

/// How many pieces a tensor has along each axis.
pub(super) fn pieces(tensor: &TensorArgument, piece: &[i32], extents: &Chosen) -> Grid {
    let size = |size| chosen::resolve(size, extents).expect("the trace has resolved the piece's extents");
    let count = |(extent, &piece): (u32, &i32)| u32::try_from(size(piece)).map_or(1, |size| extent.div_ceil(size));
    padded(tensor.extents.into_iter().zip(piece).map(count))
}

fn padded(sizes: impl IntoIterator<Item = u32>) -> Grid {
    let mut grid = Grid([1; MAX_RANK]);
    grid.0.iter_mut().zip(sizes).for_each(|(slot, size)| *slot = size);
    grid
}
