//! Loads and stores by TMA.

use tile_ir::{AccessOperands, Axes, Comparison, Value};

use super::STORE_BARRIERS;
use crate::emit::Emitter;
use crate::hopper::{BulkTransfer, RingId, WARPGROUP_BIT, WARPGROUP_THREADS};
use crate::layout::{SharedAccess, combinations, coordinate, subsets, union, unit};
use crate::ptx::{Class, Hopper, IntegerOp, Opcode, Operand, Operands, Special};
use crate::step::{BufferId, Step};
use crate::tensor_map::SLIDING_ROWS;

/// A row before every tensor, by more than any tile is long. A box there is all zeros.
const NOWHERE: i32 = -(1 << 20);

impl Emitter<'_> {
    /// Starts fetching the maps that this role will use.
    pub(super) fn prefetch_maps(&mut self) {
        let (body, mut maps) = (&self.schedule.body, Vec::new());
        body.walk(body.root(), &mut |_, inst| {
            if let Step::BulkLoad(transfer, ..) | Step::BulkStore(transfer, _) = &inst.op {
                maps.push(self.map(transfer).0);
            }
        });
        for map in maps {
            let elected = self.elect();
            self.code.guarded((elected, true), Opcode::Hopper(Hopper::PrefetchMap), &[], &[map]);
        }
    }

    /// The address of a transfer's tensor map, and the tensor's axes in the map's order.
    fn map(&mut self, transfer: &BulkTransfer) -> (Operand, Axes) {
        let map = transfer.map(self.kernel);
        let number =
            self.plan.maps().position(|cast| *cast == map).expect("the verifier finds every map's cast") as u32;
        let parameter = self.code.compute(Opcode::Hopper(Hopper::MapParameter(number)), &[], Class::B64);
        (self.code.compute(Opcode::Hopper(Hopper::ParameterToGeneric), &[parameter], Class::B64), map.axes)
    }

    /// The map, then the coordinates of the box that is `step` rows and columns on from `corner`. The tile's data has
    /// so many `rows`.
    fn map_and_corner(
        &mut self,
        transfer: &BulkTransfer,
        corner: &[Operand],
        rows: Operand,
        step: [Operand; 2],
    ) -> Operands {
        let ((map, axes), mut corner) = (self.map(transfer), Operands::from(corner));
        let [outer, inner] =
            [transfer.plane.outer, transfer.plane.inner].map(|axis| usize::from(transfer.access.axes[axis]));
        for (axis, step) in [outer, inner].into_iter().zip(step) {
            corner[axis] = self.code.add(corner[axis], step);
        }
        let mut coordinates: Operands = axes.iter().map(|&axis| corner[usize::from(axis)]).collect();
        if transfer.plane.ends_early {
            let (whole, left) = (Operand::word(transfer.box_rows()), self.code.integer(IntegerOp::Sub, rows, step[0]));
            let left = self.code.integer(IntegerOp::Max, left, Operand::word(0));
            let left = self.code.integer(IntegerOp::Min, left, whole);
            let short = axes.iter().position(|&axis| usize::from(axis) == outer).expect("a map has every axis");
            coordinates[short] = self.code.integer(IntegerOp::Sub, Operand::word(SLIDING_ROWS), left);
            coordinates[axes.len() - 2] = self.code.add(corner[outer], left);
            coordinates[axes.len() - 1] = Operand::word(SLIDING_ROWS);
        }
        [map].into_iter().chain(coordinates.into_iter().map(|position| self.code.in_register(position))).collect()
    }

    /// Whether the access touches any element. If not, its corner means nothing.
    fn touches_memory(&mut self, operands: AccessOperands<'_>) -> Operand {
        operands.starts.iter().zip(operands.ends).fold(self.scalar(operands.enabled), |all, (&start, &end)| {
            let has_length = self.code.compare(Comparison::Lt, self.scalar(start), self.scalar(end));
            self.code.and(all, has_length)
        })
    }

    pub(super) fn bulk_load(&mut self, transfer: &BulkTransfer, buffer: BufferId, ring: RingId, operands: &[Value]) {
        let (plane, operands) = (&transfer.plane, transfer.access.operands(operands));
        let (slot, touches) = (self.scalar(operands.data), self.touches_memory(operands));
        let mut corner: Operands = operands.corner.iter().map(|&position| self.scalar(position)).collect();
        for (tile_axis, elsewhere) in [(plane.outer, NOWHERE), (plane.inner, 0)] {
            let axis = usize::from(transfer.access.axes[tile_axis]);
            corner[axis] = self.code.select(touches, corner[axis], Operand::word(elsewhere));
        }
        let rank = if transfer.multicast { self.cluster_rank() } else { Operand::word(0) };
        let first_row = self.code.integer(IntegerOp::Mul, rank, Operand::word(transfer.own_rows()));
        let rows_before = self.code.integer(IntegerOp::Mul, first_row, Operand::word(plane.row_bytes()));
        let [base, start] = self.slot_address(buffer, slot);
        let (base, barrier) = (self.code.add(base, rows_before), self.mbarrier(ring, slot, false));
        let mask = transfer.multicast.then(|| self.code.in_register(Operand::bits(Class::B16, 0b11)));
        for column in (0..plane.columns).step_by(plane.panel_columns() as usize) {
            for row in (0..transfer.own_rows()).step_by(transfer.box_rows() as usize) {
                let address = [base, self.code.add(start, Operand::word(plane.plain_offset(row, column)))];
                let step = [self.code.add(first_row, Operand::word(row)), Operand::word(column)];
                let source = self.map_and_corner(transfer, &corner, self.scalar(operands.ends[plane.outer]), step);
                let sources: Operands = address.into_iter().chain(barrier).chain(source).chain(mask).collect();
                let (elected, load) = (self.elect(), Hopper::TensorLoad { multicast: transfer.multicast });
                self.code.guarded((elected, true), Opcode::Hopper(load), &[], &sources);
            }
        }
    }

    /// Each warpgroup sends its own boxes, through two slots in turn.
    pub(super) fn bulk_store(&mut self, transfer: &BulkTransfer, buffer: BufferId, operands: &[Value]) {
        let (plane, operands) = (&transfer.plane, transfer.access.operands(operands));
        let (tile, shape, warpgroup) = (self.tile(operands.data), plane.tile.shape, self.warpgroup());
        let corner: Operands = operands.corner.iter().map(|&position| self.scalar(position)).collect();
        let (touches, is_real) = (self.touches_memory(operands), self.is_real_block());
        let warp_in_group = self.code.and(self.warp(), Operand::word(3));
        let leads = self.code.compare(Comparison::Eq, warp_in_group, Operand::word(0));
        let sends = [touches, is_real].into_iter().fold(leads, |all, condition| self.code.and(all, condition));
        let barrier = [self.code.add(warpgroup, Operand::word(STORE_BARRIERS)), Operand::word(WARPGROUP_THREADS)];
        let access = self.shared_layout(buffer).read(&tile.layout);
        let SharedAccess::Matrix { transposed, .. } = access else { unreachable!("only such a store is made by TMA") };
        let (threads, stored) = access.spread(&tile.layout);
        let in_box = (plane.rows - 1) * unit(shape, plane.outer) + (plane.columns - 1) * unit(shape, plane.inner);
        let (registers, first_slot) = (tile.layout.register_bits(), self.code.add(warpgroup, warpgroup));
        let boxes = subsets(registers & !in_box);
        let in_flight = u32::from(boxes.clone().count() > 1);
        for (number, first) in (0..).zip(boxes) {
            let slot = self.code.add(first_slot, Operand::word(number % 2));
            self.hopper(Hopper::WaitStores(in_flight), &[]);
            self.code.perform(Opcode::Barrier, &[], &barrier);
            for index in subsets(registers & in_box & !union(&stored)) {
                let elements: Operands = combinations(&stored).map(|within| tile.at(first | index | within)).collect();
                let (address, words) = (self.shared_address(buffer, slot, threads, index), self.pack_all(&elements));
                let sources: Operands =
                    address.into_iter().chain(words.into_iter().map(|word| self.code.in_register(word))).collect();
                self.hopper(Hopper::StoreMatrix { transposed }, &sources);
            }
            self.hopper(Hopper::FenceAsync, &[]);
            self.code.perform(Opcode::Barrier, &[], &barrier);
            let step = [plane.outer, plane.inner].map(|axis| {
                let apart = Operand::word(coordinate(shape, axis, tile.layout.threads[WARPGROUP_BIT]));
                let own = self.code.integer(IntegerOp::Mul, warpgroup, apart);
                self.code.add(own, Operand::word(coordinate(shape, axis, first)))
            });
            let (address, target) = (
                self.slot_address(buffer, slot),
                self.map_and_corner(transfer, &corner, self.scalar(operands.ends[plane.outer]), step),
            );
            let (sources, elected): (Operands, _) = (address.into_iter().chain(target).collect(), self.elect());
            let guard = self.code.and(elected, sends);
            self.code.guarded((guard, true), Opcode::Hopper(Hopper::TensorStore), &[], &sources);
            self.hopper(Hopper::CommitStores, &[]);
        }
    }

    /// Which of its cluster's two blocks this is.
    pub(in crate::emit) fn cluster_rank(&mut self) -> Operand {
        let block = self.special(Special::Block);
        self.code.and(block, Operand::word(1))
    }
}
