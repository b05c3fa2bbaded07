//! Loops, branches and checks. Every condition is a scalar, so the threads of a warp never part ways.

use tile_ir::{CheckId, Comparison, ExitKind, Instruction, Op, Region, Value};

use super::Emitter;
use crate::Parameter;
use crate::ptx::{Class, Code, Data, IntegerOp, Nesting, Opcode, Operand};
use crate::rewrite::Carried;
use crate::step::{BodyExt, Step};

pub(super) struct OpenLoop {
    carried: Vec<Operand>,
    next_pass: u32,
    done: u32,
}

impl Emitter<'_> {
    /// Emits a region, and returns the registers that it yields, if it ends that way.
    pub(super) fn region(&mut self, region: Region) -> Option<Vec<Operand>> {
        let body = &self.schedule.body;
        body[region].insts.iter().for_each(|&inst| self.instruction(&body[inst]));
        let (kind, values) = (body[region].exit.kind, self.registers(&body[region].exit.values));
        match kind {
            ExitKind::Yield => return Some(values),
            ExitKind::Return => {
                let end = self.turn.expect("the body runs within a turn").end;
                self.code.perform(Opcode::Branch(end), &[], &[]);
            }
            ExitKind::Break(up) | ExitKind::Continue(up) => {
                let target = &self.loops[self.loops.len() - 1 - up as usize];
                self.code.assign(&target.carried, &values);
                let label = if kind == ExitKind::Break(up) { target.done } else { target.next_pass };
                self.code.perform(Opcode::Branch(label), &[], &[]);
            }
        }
        None
    }

    fn registers(&self, values: &[Value]) -> Vec<Operand> {
        values.iter().flat_map(|&value| self.tiles[value].iter().copied()).collect()
    }

    /// Gives `values` fresh registers, and returns them all.
    fn variables(&mut self, values: &[Value]) -> Vec<Operand> {
        for &value in values {
            let class = Class::of(self.schedule.body.type_of(value).element);
            self.tiles[value] = self.schedule.layouts[value].registers().map(|_| self.code.variable(class)).collect();
        }
        self.registers(values)
    }

    pub(super) fn branch(&mut self, inst: &Instruction<Step>) {
        let (condition, results) = (self.scalar(inst.operands[0]), self.variables(&inst.results));
        Code::branch(self, condition, &results, |this, taken| this.region(inst.regions[usize::from(!taken)]));
    }

    pub(super) fn repeat(&mut self, inst: &Instruction<Step>) {
        let body = &self.schedule.body;
        let (region, values) = (inst.regions[0], Carried::of(body, inst));
        let carried = self.variables(values.results);
        self.code.assign(&carried, &self.registers(values.initial));
        values
            .parameters
            .iter()
            .zip(values.results)
            .for_each(|(&inner, &outer)| self.tiles[inner] = self.tiles[outer].clone());
        let [top, next_pass, done] = [(); 3].map(|()| self.code.label());
        let counter = (inst.op == Step::Tile(Op::For)).then(|| {
            let (start, end) = (self.scalar(inst.operands[0]), self.scalar(inst.operands[1]));
            let index = self.variables(&body[region].parameters[..1])[0];
            self.code.assign(&[index], &[start]);
            (index, end, self.code.compare(Comparison::Lt, start, end))
        });

        // The jump over an empty loop goes inside its scope, so that what is hoisted runs even then: later code may
        // share it.
        self.code.open(Nesting::Loop);
        if let Some((index, _, runs)) = counter {
            self.code.guarded((runs, false), Opcode::Branch(done), &[], &[]);
            self.code.settle(&[index]);
        }
        self.code.settle(&carried);
        self.code.perform(Opcode::Label(top), &[], &[]);
        let is_long = body.holds(region, |inner| inner.op.is_mma() || matches!(inner.op, Step::Acquire(_)));
        self.code.guarded((Operand::TRUE, is_long), Opcode::NoUnroll, &[], &[]);
        self.loops.push(OpenLoop { carried: carried.clone(), next_pass, done });
        if let Some(values) = self.region(region) {
            self.code.assign(&carried, &values);
        }
        self.loops.pop();
        self.code.location = inst.location;
        self.code.perform(Opcode::Label(next_pass), &[], &[]);
        let again = counter.map_or(Operand::TRUE, |(index, end, _)| {
            // A `continue` comes here past the body's computations, so these share none of them.
            let again = self.code.variable(Class::Predicate);
            self.code.perform(Opcode::Integer(IntegerOp::Add), &[index], &[index, Operand::word(1)]);
            self.code.perform(Opcode::Compare(Comparison::Lt, Data::S32), &[again], &[index, end]);
            again
        });
        self.code.guarded((again, true), Opcode::Branch(top), &[], &[]);
        self.code.close();
        self.code.perform(Opcode::Label(done), &[], &[]);
        self.code.settle(&carried);
    }

    pub(super) fn check(&mut self, check: CheckId, condition: Value) {
        let holds = self.tiles[condition].iter().fold(Operand::TRUE, |all, &holds| self.code.and(all, holds));
        // A block that only repeats another's loads reads nothing from its outputs, which a check may be about.
        let is_real = self.is_real_block();
        let holds = self.code.select(is_real, holds, Operand::TRUE);
        let (address, tag) = (self.global_pointer(Parameter::ErrorAddress), self.parameter(Parameter::ErrorTag));
        let code = self.code.add(tag, Operand::bits(Class::B64, check.as_u32().into()));
        self.code.guarded((holds, false), Opcode::ReduceMin, &[], &[address, Operand::word(0), code]);
    }
}
