//! Loads, stores and prefetches of boxes in global memory: one, or one for each position of some indices.

use smallvec::SmallVec;
use tile_ir::{Access, AccessOperands, MAX_RANK, Value};

use super::vectors::{Movement, Vector};
use super::words::Address;
use super::{Emitter, Tile};
use crate::Parameter;
use crate::layout::{coordinate, subsets, union};
use crate::plan::Cast;
use crate::ptx::{Class, IntegerOp, Opcode, Operand, Operands, Space};
use crate::step::{BufferId, Transfer};

/// An instruction holds a signed offset of 24 bits.
const MAX_OFFSET: i64 = 1 << 23;

/// Where one thread's part of a box lies.
#[derive(Clone)]
pub(super) struct Place<'a> {
    pub transfer: &'a Transfer,
    pub operands: AccessOperands<'a>,
    /// The address of the thread's first element.
    pub first: Operand,
    /// Where the data starts along each axis of the tile.
    pub starts: SmallVec<[Operand; MAX_RANK]>,
    pub ends: SmallVec<[Operand; MAX_RANK]>,
    /// For each axis of the tile, in elements.
    strides: SmallVec<[Operand; MAX_RANK]>,
    /// For each tile of indices, likewise.
    picked_strides: SmallVec<[Operand; MAX_RANK]>,
}

impl Place<'_> {
    /// The index of the first element of each vector, whose other elements `vector_bits` number.
    pub fn vectors(&self, vector_bits: u32) -> impl Iterator<Item = u32> + use<> {
        subsets(self.transfer.layout.register_bits() & !vector_bits)
    }

    /// The axis and length of the vectors, if the data may end within one.
    pub fn split_axis(&self) -> Option<(usize, u32)> {
        let may_split =
            |&(axis, length): &(usize, u32)| self.ends[axis].immediate().is_none_or(|end| end % i64::from(length) != 0);
        self.transfer.vector.filter(|_| self.transfer.splits_vectors).filter(may_split)
    }
}

impl Emitter<'_> {
    pub(super) fn load(&mut self, transfer: &Transfer, operands: &[Value]) -> Vec<Operand> {
        let (place, space) = (&self.place(transfer, operands), self.space(&transfer.access));
        // Two reads of an element that other blocks write may differ, so one thread makes it for all its holders.
        let guard =
            if transfer.access.order.is_some() { self.is_first_holder(&transfer.layout) } else { Operand::TRUE };
        let (fill, layout) = (self.scalar(place.operands.data), transfer.layout);
        let tile = &Tile { registers: vec![fill; layout.register_count()].into(), layout, shape: transfer.tile.shape };
        let instruction = &|this: &mut Self, vector: Vector<'_>| {
            this.load_vector(space, vector.address, vector.elements.len(), vector.guard, fill)
        };
        self.in_vectors(&Movement { place, guard, tile, outside: Some(fill), instruction })
    }

    pub(super) fn store(&mut self, transfer: &Transfer, operands: &[Value]) {
        let (place, space) = (&self.place(transfer, operands), self.space(&transfer.access));
        let (tile, guard) = (&self.tile(place.operands.data), self.is_first_holder(&transfer.layout));
        let instruction = &|this: &mut Self, vector: Vector<'_>| {
            this.store_vector(space, vector.address, vector.elements, vector.guard);
            Vec::new()
        };
        self.in_vectors(&Movement { place, guard, tile, outside: None, instruction });
    }

    pub(super) fn prefetch(&mut self, transfer: &Transfer, buffer: BufferId, operands: &[Value]) {
        let (runs, operands) = (self.scalar(operands[operands.len() - 1]), &operands[..operands.len() - 1]);
        let place = self.place(transfer, operands);
        let (layout, shape, slot) = (&transfer.layout, transfer.tile.shape, self.scalar(place.operands.data));
        let writes = self.is_first_holder(layout);
        let guard = self.code.and(writes, runs);
        let (vector_bits, element_bytes) = (union(&transfer.vector_bits()), transfer.tile.element.bytes() as u32);
        let bytes = element_bytes << vector_bits.count_ones();
        for first in place.vectors(vector_bits) {
            let mut read = Operand::word(bytes);
            if let Some((axis, length)) = place.split_axis() {
                let distance = self.distance_to(place.ends[axis], layout, shape, axis);
                let left = self.code.integer(IntegerOp::Sub, distance, Operand::word(coordinate(shape, axis, first)));
                let left = self.code.integer(IntegerOp::Min, left, Operand::word(length));
                read = self.code.integer(IntegerOp::Mul, left, Operand::word(element_bytes));
            }
            let inside = self.is_inside(&place, first);
            let read = self.code.select(inside, read, Operand::word(0));
            let addresses = [self.shared_address(buffer, slot, layout.threads, first), self.address(&place, first)];
            let sources: Operands =
                addresses.into_iter().flatten().chain((read != Operand::word(bytes)).then_some(read)).collect();
            self.code.guarded((guard, true), Opcode::CopyAsync { bytes: bytes as u8 }, &[], &sources);
        }
    }

    fn space(&self, access: &Access) -> Space {
        let tensor = &self.kernel.tensors[access.tensor];
        match access.order {
            Some(order) if tensor.shared => Space::Ordered(order),
            Some(_) => Space::RelaxedInBlock,
            // ptxas moves non-coherent loads above the wait for the previous kernel.
            None if tensor.writable || self.plan.is_dependent => Space::Global,
            None => Space::ReadOnly,
        }
    }

    /// The register of a mask or of indices that goes with the tile's register `index`.
    fn pick(&self, place: &Place<'_>, pick: Value, index: u32) -> Operand {
        let pick = self.tile(pick);
        pick.at(index >> (place.transfer.tile.shape.element_bits() - pick.shape.element_bits()))
    }

    pub(super) fn place<'a>(&mut self, transfer: &'a Transfer, operands: &'a [Value]) -> Place<'a> {
        let (access, operands) = (&transfer.access, transfer.access.operands(operands));
        let (form, parameter) = (self.oracle.form(access.tensor), &self.kernel.tensors[access.tensor]);
        let class = if transfer.is_narrow { Class::B32 } else { Class::B64 };
        let (mut terms, mut strides) = (Vec::new(), SmallVec::from_elem(Operand::word(0), access.axes.len()));
        let mut picked_strides = SmallVec::from_elem(Operand::word(0), access.picked.len());
        for (axis, &corner) in (0..).zip(operands.corner) {
            let pick = access.picked.iter().position(|&other| other == axis);
            let tile_axis = access.axes.iter().position(|&other| other == axis);
            let tile_axis = tile_axis.filter(|&tile_axis| transfer.tile.shape.extent(tile_axis) > 1);
            if tile_axis.is_none() && pick.is_none() && self.scalar(corner) == Operand::word(0) {
                continue;
            }
            let stride = match form.stride(parameter, axis.into()) {
                Some(stride) => Operand::bits(class, stride),
                None if self.plan.casts.contains(&Cast::Pointer(access.tensor)) => {
                    (axis + 1..operands.corner.len() as u8).fold(Operand::bits(class, 1), |stride, later| {
                        let extent = self.parameter(Parameter::Extent(access.tensor, later));
                        let extent = self.code.extend(extent, class);
                        self.code.integer(IntegerOp::Mul, stride, extent)
                    })
                }
                None if transfer.is_narrow => self.parameter(Parameter::NarrowStride(access.tensor, axis)),
                None => self.parameter(Parameter::WideStride(access.tensor, axis)),
            };
            pick.into_iter().for_each(|pick| picked_strides[pick] = stride);
            let within = tile_axis.map(|tile_axis| {
                strides[tile_axis] = stride;
                self.thread_coordinate(&transfer.layout, transfer.tile.shape, tile_axis)
            });
            for position in within.into_iter().chain([self.scalar(corner)]) {
                let position = self.code.extend(position, class);
                terms.push(self.code.integer(IntegerOp::Mul, position, stride));
            }
        }
        let (offset, base) = (self.code.sum(class, terms), self.global_pointer(Parameter::Address(access.tensor)));
        let first = self.code.add_scaled(base, offset, transfer.tile.element.bytes() as i32);
        let [starts, ends] =
            [operands.starts, operands.ends].map(|edges| edges.iter().map(|&edge| self.scalar(edge)).collect());
        Place { transfer, operands, first, starts, ends, strides, picked_strides }
    }

    pub(super) fn address(&mut self, place: &Place<'_>, index: u32) -> Address {
        let (mut address, mut offset) = (place.first, 0i64);
        if let Some(class) = place.picked_strides.first().map(|stride| stride.class()) {
            let terms = place.operands.picks[1..].iter().zip(&place.picked_strides).map(|(&indices, &stride)| {
                let position = self.code.extend(self.pick(place, indices, index), class);
                self.code.integer(IntegerOp::Mul, position, stride)
            });
            let terms: Operands = terms.collect();
            let picked = self.code.sum(class, terms);
            address = self.code.add_scaled(address, picked, place.transfer.tile.element.bytes() as i32);
        }
        for (axis, &stride) in place.strides.iter().enumerate() {
            let scale =
                coordinate(place.transfer.tile.shape, axis, index) as i32 * place.transfer.tile.element.bytes() as i32;
            let constant = stride.immediate().and_then(|stride| stride.checked_mul(scale.into())?.checked_add(offset));
            match constant.filter(|constant| (-MAX_OFFSET..MAX_OFFSET).contains(constant)) {
                Some(constant) => offset = constant,
                None => address = self.code.add_scaled(address, stride, scale),
            }
        }
        [address, Operand::word(offset)]
    }

    /// Whether this thread's register `index` is within the box.
    pub(super) fn is_inside(&mut self, place: &Place<'_>, index: u32) -> Operand {
        let (layout, shape) = (&place.transfer.layout, place.transfer.tile.shape);
        let mut conditions: Operands = [self.scalar(place.operands.enabled)][..].into();
        conditions.extend(place.operands.picks.first().map(|&mask| self.pick(place, mask, index)));
        if self.kernel.tensors[place.transfer.access.tensor].writable {
            conditions.push(self.is_real_block());
        }
        for (axis, (&start, &end)) in place.starts.iter().zip(&place.ends).enumerate() {
            let too_early = self.is_before(start, layout, shape, axis, index);
            conditions.extend([self.code.not(too_early), self.is_before(end, layout, shape, axis, index)]);
        }
        conditions.sort_by_key(|&condition| self.code.depth(condition));
        conditions.into_iter().fold(Operand::TRUE, |all, condition| self.code.and(all, condition))
    }
}
