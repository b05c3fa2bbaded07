//! What the compiler knows about how a tensor lies in memory.

use tile_ir::{MAX_RANK, TensorArgument, TensorParameter};

use crate::tensor_map::WRAPPING_STRIDE;

/// The widest access that one thread can make. A warm launch compares just so much of an address.
pub const MAX_VECTOR_BYTES: u32 = TensorArgument::ALIGNMENT as u32;

/// Global memory is fetched in sectors of this size.
pub const SECTOR_BYTES: u32 = 32;

/// A fact about a tensor argument that is asked only when it matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// Its strides follow from its extents, in row-major order.
    Contiguous,
    /// It is not empty, and a tensor map can hold its strides if they are aligned.
    Mappable,
    /// An axis has several positions, close enough for a map to slide along them.
    Slidable(u8),
    /// An axis has just one position.
    Single(u8),
    /// Every offset would fit 32 bits, even with so many more positions along each axis.
    NarrowWith([u32; MAX_RANK]),
    /// An axis has several positions, and a stride of 0.
    Repeats(u8),
    /// Of the axes whose positions differ, this one has the shortest stride, and that is under a sector.
    Closest(u8),
}

impl Property {
    pub(crate) fn holds(self, parameter: &TensorParameter, argument: &TensorArgument) -> bool {
        let mut axes = argument.extents.iter().zip(&argument.strides).take(parameter.extents.len());
        match self {
            Property::Contiguous => {
                let size = axes.clone().try_rfold(1i64, |size, (&extent, &stride)| {
                    (extent <= 1 || stride == size).then(|| size.saturating_mul(extent.into()))
                });
                size.is_some() || axes.any(|(&extent, _)| extent == 0)
            }
            Property::Slidable(axis) => {
                let (extent, stride) = (argument.extents[usize::from(axis)], argument.strides[usize::from(axis)]);
                extent > 1 && stride < WRAPPING_STRIDE as i64 / parameter.element.bytes() as i64
            }
            Property::Repeats(axis) => {
                argument.extents[usize::from(axis)] > 1 && argument.strides[usize::from(axis)] == 0
            }
            Property::Closest(axis) => {
                let steps = axes.zip(0..).filter(|&((&extent, &stride), _)| extent > 1 && stride != 0);
                let closest = steps.map(|((_, stride), axis)| (stride.unsigned_abs(), axis)).min();
                closest
                    .is_some_and(|it| it.1 == axis && it.0 < u64::from(SECTOR_BYTES) / parameter.element.bytes() as u64)
            }
            Property::Single(axis) => argument.extents[usize::from(axis)] == 1,
            Property::NarrowWith(margins) => {
                let reaches = axes.zip(margins).map(|((&extent, stride), margin)| {
                    u128::from(stride.unsigned_abs()) * u128::from(extent.saturating_sub(1) + margin)
                });
                reaches.sum::<u128>() <= i32::MAX as u128
            }
            Property::Mappable => {
                let most = (1 << 40) / parameter.element.bytes() as i64;
                axes.all(|(&extent, &stride)| {
                    extent == 1 || (extent > 1 && stride > 0 && stride < most / i64::from(extent))
                })
            }
        }
    }
}

/// The facts about a tensor argument that select faster code. Launches that agree in them share a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorForm {
    /// An axis whose stride is 1.
    pub unit_axis: Option<u8>,
    /// The bytes, up to 16, to which every run along `unit_axis` starts aligned.
    pub alignment: u8,
    /// How many of the last axes have the row-major strides that the signature's fixed extents give.
    pub packed_axes: u8,
    /// Whether every offset fits 32 bits.
    pub narrow: bool,
}

impl TensorForm {
    /// The form of `argument`. The stride of an axis with one position is never used, so it has no say.
    #[inline]
    pub fn of(parameter: &TensorParameter, argument: &TensorArgument) -> TensorForm {
        let rank = parameter.extents.len().min(MAX_RANK);
        let bytes = parameter.element.bytes() as u64;
        let (mut unit_axis, mut idle_unit_axis) = (None, None);
        let (mut low_bits, mut reach) = (argument.address | u64::from(MAX_VECTOR_BYTES), 0u64);
        let (mut packed_axes, mut packed_stride) = (0, Some(1i64));
        for axis in (0..rank).rev() {
            let (extent, stride) = (argument.extents[axis], argument.strides[axis]);
            packed_stride = packed_stride.filter(|&packed| packed == stride);
            packed_axes += u8::from(packed_stride.is_some());
            packed_stride = packed_stride.and_then(|packed| packed.checked_mul(parameter.extents[axis]?.into()));
            if extent <= 1 {
                idle_unit_axis = idle_unit_axis.or((stride == 1).then_some(axis as u8));
                continue;
            }
            reach = reach.saturating_add(stride.unsigned_abs().saturating_mul(u64::from(extent - 1)));
            if stride == 1 && unit_axis.is_none() {
                unit_axis = Some(axis as u8);
            } else {
                low_bits |= stride.cast_unsigned().wrapping_mul(bytes);
            }
        }
        let unit_axis = unit_axis.or(idle_unit_axis);
        let alignment = if unit_axis.is_some() { 1 << low_bits.trailing_zeros() } else { bytes as u8 };
        TensorForm { unit_axis, alignment, packed_axes, narrow: reach <= i32::MAX as u64 }
    }

    /// The stride of `axis`, if the form fixes it.
    pub fn stride(&self, parameter: &TensorParameter, axis: usize) -> Option<i64> {
        let later = &parameter.extents[axis + 1..];
        if later.len() < self.packed_axes.into() {
            return later.iter().map(|extent| extent.map(i64::from)).product();
        }
        (self.unit_axis == Some(axis as u8)).then_some(1)
    }
}

impl std::fmt::Display for Property {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Property::Contiguous => "contiguous",
            Property::Single(_) => "of extent 1 along an axis",
            Property::Repeats(_) => "broadcast along an axis",
            Property::Closest(_) => "stepped or reversed along its closest axis",
            Property::NarrowWith(_) => "within 32-bit offsets",
            Property::Mappable | Property::Slidable(_) => "fit for a tensor map",
        })
    }
}
