//! Folds, shares and hoists, in one walk. On a launch that divides evenly, this is where every mask and check goes.

mod fold;
mod implication;
mod prune;
mod repeats;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};
pub use prune::prune;
use tile_ir::{Exit, ExitKind, Inst, Kernel, Op, Region, Value};

use crate::facts::{Facts, Oracle};
use crate::rewrite::{Carried, Copier, Rewrite, exit_targets};
use crate::step::{Body, BodyExt, Step};

pub fn simplify(kernel: &Kernel, body: &Body, oracle: &mut Oracle<'_>) -> Body {
    let mut pass = Simplify {
        kernel,
        copier: Copier::new(body),
        facts: Facts::new(oracle),
        targets: exit_targets(body),
        varying: EntitySet::new(),
    };
    prune(&pass.run())
}

struct Simplify<'a, 'o, 'l> {
    kernel: &'a Kernel,
    copier: Copier<'a>,
    facts: Facts<'o, 'l>,
    targets: SecondaryMap<Region, PackedOption<Inst>>,
    /// The old loop parameters that have been seen to change.
    varying: EntitySet<Value>,
}

impl<'a> Rewrite<'a> for Simplify<'a, '_, '_> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn instruction(&mut self, inst: Inst) {
        let old = &self.copier.source[inst];
        let mut operands = self.copier.get_all(&old.operands);
        match &old.op {
            Step::Tile(Op::For | Op::Loop) => self.repeat(inst, &operands),
            Step::Tile(Op::If) => self.branch(inst, operands[0]),
            Step::Tile(Op::Check(_)) if self.holds(operands[0]) => {}
            &Step::Tile(Op::InlinePtx(text)) => {
                let results =
                    self.copier.push(Step::InlinePtx(text), &operands[1..], &self.copier.types(&old.results), &[]);
                self.copier.rename(&old.results, &results);
            }
            Step::Tile(op) if let Some((access, named)) = op.access_in(&old.operands) => {
                let mask = named.picks.first().map(|_| 2 + 2 * named.starts.len() + named.corner.len());
                for condition in [1].into_iter().chain(mask) {
                    if self.holds(operands[condition]) {
                        operands[condition] = self.constant(1, self.copier.body().type_of(operands[condition]));
                    }
                }
                if self.kernel.tensors[access.tensor].writable {
                    self.copy_with(inst, &operands);
                } else {
                    self.define(inst, op, &operands);
                }
            }
            Step::Tile(op) if !old.op.has_effect() => self.define(inst, op, &operands),
            _ => self.copy(inst),
        }
    }

    fn exit(&mut self, region: Region) -> Exit {
        let source = self.copier.source;
        let exit = &source[region].exit;
        let values = self.copier.get_all(&exit.values);
        if let Some(target) = self.targets[region].expand() {
            let parameters = Carried::of(source, &source[target]).parameters;
            for (&parameter, &next) in parameters.iter().zip(&values) {
                if self.copier.get(parameter) != next {
                    self.varying.insert(parameter);
                }
            }
        }
        Exit { kind: exit.kind, values }
    }
}

impl Simplify<'_, '_, '_> {
    fn define(&mut self, inst: Inst, op: &Op, operands: &[Value]) {
        let results = &self.copier.source[inst].results;
        let value = self.make(op.clone(), operands, self.copier.source.type_of(results[0]));
        self.copier.rename(results, &[value]);
    }

    /// Rewrites a loop on the guess that no carried scalar changes, and again without those that turn out to. So a
    /// length that is carried through `min` or `max` still becomes a constant.
    fn repeat(&mut self, inst: Inst, operands: &[Value]) {
        let source = self.copier.source;
        let old = &source[inst];
        let (carried, region) = (Carried::of(source, old), old.regions[0]);
        let initial = &operands[operands.len() - carried.results.len()..];
        loop {
            let is_fixed = |position: &usize| {
                let parameter = carried.parameters[*position];
                source.type_of(parameter).is_scalar() && !self.varying.contains(parameter)
            };
            let fixed: Vec<usize> = (0..initial.len()).filter(is_fixed).collect();
            let parameters = self.copier.open(&old.op, &self.copier.types(&source[region].parameters));
            self.copier.rename(&source[region].parameters, &parameters);
            fixed
                .iter()
                .for_each(|&position| self.copier.rename(&[carried.parameters[position]], &[initial[position]]));
            if old.op == Step::Tile(Op::For) {
                self.facts.declare_index(parameters[0], operands[0], operands[1]);
            }
            let exit = self.contents(region);
            let body = self.copier.close(exit);
            if fixed.iter().any(|&position| self.varying.contains(carried.parameters[position])) {
                continue;
            }
            self.copier.builder.location = old.location;
            let mut results = self.copier.push(old.op.clone(), operands, &self.copier.types(&old.results), &[body]);
            fixed.iter().for_each(|&position| results[position] = initial[position]);
            return self.copier.rename(&old.results, &results);
        }
    }

    fn branch(&mut self, inst: Inst, condition: Value) {
        let source = self.copier.source;
        let old = &source[inst];
        let taken = self.copier.body().constant_bits(condition).map(|bits| old.regions[usize::from(bits == 0)]);
        if let Some(arm) = taken.filter(|&arm| source[arm].exit.kind == ExitKind::Yield) {
            let exit = self.contents(arm);
            return self.copier.rename(&old.results, &exit.values);
        }
        let mut results = self.copy_with(inst, &[condition]);
        let body = self.copier.body();
        let Some(new) = results.first().and_then(|&result| body.producer(result)) else { return };
        let [first, second] = [0, 1].map(|arm| &body[new.regions[arm]].exit);
        if first.kind == ExitKind::Yield && second.kind == ExitKind::Yield {
            for (result, (&a, &b)) in results.iter_mut().zip(first.values.iter().zip(&second.values)) {
                if a == b {
                    *result = a;
                }
            }
        }
        self.copier.rename(&old.results, &results);
    }
}
