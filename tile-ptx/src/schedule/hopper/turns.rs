//! Makes two warpgroups take turns at the tensor cores, in loops that do other work between their products. Left
//! alone they would multiply together and then leave the cores idle together; in turns, one's softmax runs under the
//! other's products.
//!
//! A warpgroup takes the turn to start products, and passes it on before it waits for them.

use tile_ir::{ExitKind, Inst, Op};

use crate::hopper::{Rings, WARPGROUP_BIT};
use crate::plan::Schedule;
use crate::rewrite::{Copier, Rewrite};
use crate::step::Step;

pub fn take_turns(schedule: &mut Schedule, rings: &Rings) {
    if schedule.thread_bits as usize > WARPGROUP_BIT {
        let mut pass = Turns { copier: Copier::new(&schedule.body), rings, has_turn: None };
        let body = pass.run();
        (schedule.layouts, schedule.body) = (pass.copier.carry_over(&schedule.layouts), body);
    }
}

struct Turns<'a> {
    copier: Copier<'a>,
    rings: &'a Rings,
    /// `None` outside the loops that go in turns.
    has_turn: Option<bool>,
}

/// Whether a warpgroup has the turn after `step`, if that step decides it.
fn needs_turn(step: &Step) -> Option<bool> {
    match step {
        step if step.starts_product() => Some(true),
        Step::Retire(_) => Some(false),
        _ => None,
    }
}

impl<'a> Rewrite<'a> for Turns<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn instruction(&mut self, inst: Inst) {
        if let Some(between_passes) = self.plan(inst) {
            self.has_turn = Some(false);
            self.hold(between_passes);
            self.copy(inst);
            self.hold(false);
            self.has_turn = None;
        } else {
            if let Some(needed) = needs_turn(&self.copier.source[inst].op) {
                self.hold(needed);
            }
            self.copy(inst);
        }
    }
}

impl Turns<'_> {
    fn hold(&mut self, wanted: bool) {
        if self.has_turn == Some(!wanted) {
            self.has_turn = Some(wanted);
            self.copier.push(if wanted { Step::TakeTurn } else { Step::PassTurn }, &[], &[], &[]);
        }
    }

    /// If `inst` is a loop that should go in turns: whether the turn is held from one pass into the next.
    fn plan(&self, inst: Inst) -> Option<bool> {
        let body = self.copier.source;
        let region = &body[*body[inst].regions.first().filter(|_| body[inst].op == Step::Tile(Op::For))?];
        let insts = || region.insts.iter().map(|&inner| &body[inner]);
        // The one with the turn must never wait for the other, whether at a barrier or for a slot.
        let may_wait_for_other = insts().any(|inner| match inner.op {
            Step::Await(ring) => self.rings[ring].slots < 2,
            _ => inner.op == Step::Barrier || !inner.regions.is_empty(),
        });
        let works_between = insts().any(|inner| inner.op == Step::Retire(0));
        let last = insts().rev().find_map(|inner| needs_turn(&inner.op));
        last.filter(|_| works_between && !may_wait_for_other && region.exit.kind == ExitKind::Yield)
    }
}
