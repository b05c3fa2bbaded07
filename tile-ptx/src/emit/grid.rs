//! Maps the hardware's blocks to the logical grid.
//!
//! Hardware blocks lie along x alone, which has no limit of 65535. Each cluster takes *turns*: one, or if it is
//! persistent every so-manyth. A turn's number is unfolded in row-major order, and then rearranged as the
//! [`Order`](crate::plan::Order) says.

use tile_ir::Comparison;

use super::Emitter;
use crate::Parameter;
use crate::ptx::{Class, Data, IntegerOp, Nesting, Opcode, Operand, Special};

/// The turn that a persistent block is at.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    number: Operand,
    /// Where a `return` goes.
    pub end: u32,
}

impl Emitter<'_> {
    /// Runs the body for each tile that falls to this block.
    pub(super) fn each_tile(&mut self) {
        let (root, first, end) = (self.schedule.body.root(), self.in_clusters(Special::Block), self.code.label());
        let (number, top) = (self.code.variable(Class::B32), self.code.label());
        self.code.assign(&[number], &[first]);
        // As an arm, so that nothing which one tile needs at its end takes registers all through the next.
        self.code.open(Nesting::Arm);
        self.code.settle(&[number]);
        self.code.perform(Opcode::Label(top), &[], &[]);
        self.turn = Some(Turn { number, end });
        self.region(root);
        self.code.close();
        self.code.perform(Opcode::Label(end), &[], &[]);
        if self.plan.order.persistent {
            self.code.open(Nesting::Arm);
            let (step, turns) =
                (self.in_clusters(Special::Blocks), self.parameter(Parameter::Turns(self.paired_axis())));
            let (last, again) = (self.code.integer(IntegerOp::Sub, turns, step), self.code.variable(Class::Predicate));
            self.code.perform(Opcode::Compare(Comparison::Lt, Data::S32), &[again], &[number, last]);
            self.code.perform(Opcode::Integer(IntegerOp::Add), &[number], &[number, step]);
            self.code.guarded((again, true), Opcode::Branch(top), &[], &[]);
            self.code.close();
        }
    }

    pub(super) fn block_index(&mut self, axis: u8) -> Operand {
        let mut index = self.turn_coordinate(axis);
        if self.plan.order.reversed == Some(axis) {
            let size = self.turns_along(axis);
            let last = self.code.add(size, Operand::word(-1));
            index = self.code.integer(IntegerOp::Sub, last, index);
        }
        let Some(pair) = self.plan.order.pair.filter(|pair| pair.axis == axis) else { return index };
        let (doubled, rank) = (self.code.add(index, index), self.cluster_rank());
        let index = self.code.add(doubled, rank);
        if !pair.is_odd {
            return index;
        }
        let size = self.parameter(Parameter::GridSize(axis));
        let last = self.code.add(size, Operand::word(-1));
        self.code.integer(IntegerOp::Min, index, last)
    }

    /// False in the partner of the last of an odd number of blocks. It repeats that block's work, so as to do its
    /// share of the loads, but must leave the outputs alone.
    pub(super) fn is_real_block(&mut self) -> Operand {
        let Some(pair) = self.plan.order.pair.filter(|pair| pair.is_odd) else { return Operand::TRUE };
        let index = self.block_index(pair.axis);
        let (parity, rank) = (self.code.and(index, Operand::word(1)), self.cluster_rank());
        self.code.compare(Comparison::Eq, parity, rank)
    }

    fn paired_axis(&self) -> Option<u8> {
        self.plan.order.pair.map(|pair| pair.axis)
    }

    fn in_clusters(&mut self, blocks: Special) -> Operand {
        let blocks = self.special(blocks);
        self.code.integer(IntegerOp::ShrUnsigned, blocks, Operand::word(self.paired_axis().is_some()))
    }

    fn turns_along(&mut self, axis: u8) -> Operand {
        let (size, is_paired) =
            (self.parameter(Parameter::GridSize(axis)), Operand::word(self.paired_axis() == Some(axis)));
        let rounded_up = self.code.add(size, is_paired);
        self.code.integer(IntegerOp::ShrUnsigned, rounded_up, is_paired)
    }

    /// The turn's place along `axis`, with the last two axes walked in bands.
    fn turn_coordinate(&mut self, axis: u8) -> Operand {
        let (band, columns_axis) = (self.plan.order.band, self.oracle.grid_rank() as u8 - 1);
        if band == 1 || axis + 1 < columns_axis {
            return self.row_major_coordinate(axis);
        }
        let [row, column] = [columns_axis - 1, columns_axis].map(|axis| self.row_major_coordinate(axis));
        let [rows, columns] = [columns_axis - 1, columns_axis].map(|axis| self.turns_along(axis));
        let (top, below) =
            (self.code.and(row, Operand::word(!(band - 1))), self.code.and(row, Operand::word(band - 1)));
        let (passed, left) =
            (self.code.integer(IntegerOp::Mul, below, columns), self.code.integer(IntegerOp::Sub, rows, top));
        let (number, height) =
            (self.code.add(passed, column), self.code.integer(IntegerOp::Min, left, Operand::word(band)));
        let column = self.code.integer(IntegerOp::Div, number, height);
        if axis == columns_axis {
            return column;
        }
        let below = self.remainder(number, column, height);
        self.code.add(top, below)
    }

    fn row_major_coordinate(&mut self, axis: u8) -> Operand {
        let mut number = self.turn.expect("the body runs within a turn").number;
        for inner in (axis.max(1)..self.oracle.grid_rank() as u8).rev() {
            let is_paired = self.paired_axis() == Some(inner);
            let multiplier = self.parameter(Parameter::GridMultiplier(inner, is_paired));
            let (doubled, shift) =
                (self.code.add(number, number), self.parameter(Parameter::GridShift(inner, is_paired)));
            let scaled = self.code.integer(IntegerOp::MulHigh, doubled, multiplier);
            let quotient = self.code.integer(IntegerOp::ShrUnsigned, scaled, shift);
            if inner == axis {
                let size = self.turns_along(inner);
                return self.remainder(number, quotient, size);
            }
            number = quotient;
        }
        number
    }

    fn remainder(&mut self, dividend: Operand, quotient: Operand, divisor: Operand) -> Operand {
        let whole = self.code.integer(IntegerOp::Mul, quotient, divisor);
        self.code.integer(IntegerOp::Sub, dividend, whole)
    }
}
