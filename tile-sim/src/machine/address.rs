//! From an operand to the place that it names.

use super::{Context, Outcome, each_lane, stop};
use crate::FaultKind;
use crate::memory::{Allocation, SHARED_RANK_SHIFT, from_generic};
use crate::program::{Address, Space};

/// A resolved address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Global(u64),
    /// A block's rank, and an address in its shared memory.
    Shared(usize, u64),
    Local(u64),
    Parameter(u64),
}

impl Place {
    #[inline(always)]
    pub(super) fn address(self) -> u64 {
        let (Place::Global(address) | Place::Shared(_, address) | Place::Local(address) | Place::Parameter(address)) =
            self;
        address
    }

    /// Whether both are in the same allocation, block's shared memory or other space.
    #[inline(always)]
    pub(super) fn is_beside(self, other: Place) -> bool {
        match (self, other) {
            (Place::Global(a), Place::Global(b)) => Allocation::window_of(a) == Allocation::window_of(b),
            (Place::Shared(a, _), Place::Shared(b, _)) => a == b,
            _ => std::mem::discriminant(&self) == std::mem::discriminant(&other),
        }
    }
}

impl Context<'_, '_> {
    /// Each lane's address. Those of `lanes` are initialised and aligned.
    #[inline(always)]
    pub fn addresses(&self, address: Address, lanes: u32, alignment: usize) -> Outcome<[u64; 32]> {
        self.require_defined(address.base, lanes, "the address")?;
        let (rows, row) = (&self.warp.registers.rows, address.base.row as usize);
        let mut addresses = [0; 32];
        if address.base.is_wide() {
            let (low, high) = (&rows[row], &rows[row + 1]);
            for lane in 0..32 {
                addresses[lane] =
                    (u64::from(high[lane]) << 32 | u64::from(low[lane])).wrapping_add_signed(address.offset);
            }
        } else {
            for (sum, base) in addresses.iter_mut().zip(&rows[row]) {
                *sum = base.wrapping_add(address.offset as u32).into();
            }
        }
        if addresses.iter().fold(0, |any, address| any | address) & (alignment as u64 - 1) != 0 {
            each_lane(lanes).try_for_each(|lane| self.check_alignment(address.space, addresses[lane], alignment))?;
        }
        Ok(addresses)
    }

    /// One lane's address, initialised and aligned.
    pub fn lane_address(&self, address: Address, lane: usize, alignment: usize) -> Outcome<u64> {
        Ok(self.addresses(address, 1 << lane, alignment)?[lane])
    }

    pub fn check_alignment(&self, space: Space, address: u64, alignment: usize) -> Outcome<()> {
        if address.is_multiple_of(alignment as u64) {
            return Ok(());
        }
        stop(FaultKind::Misaligned, format!("the {space} address {address:#x} is not a multiple of {alignment}"))
    }

    #[inline(always)]
    pub fn place(&self, space: Space, address: u64) -> Outcome<Place> {
        let (space, address) = if space == Space::Generic { from_generic(address) } else { (space, address) };
        let (rank, offset) = (address >> SHARED_RANK_SHIFT, address & ((1 << SHARED_RANK_SHIFT) - 1));
        Ok(match space {
            Space::Generic | Space::Global | Space::Const => Place::Global(address),
            Space::Local => Place::Local(address),
            Space::Param => Place::Parameter(address),
            _ if rank == self.warp.rank as u64 => Place::Shared(self.warp.rank, offset),
            Space::Cluster if rank < self.cluster.blocks.len() as u64 => Place::Shared(rank as usize, offset),
            _ => {
                return stop(
                    FaultKind::OutOfBounds,
                    format!("{address:#x} is not an address in this block's shared memory, or its cluster's"),
                );
            }
        })
    }
}
