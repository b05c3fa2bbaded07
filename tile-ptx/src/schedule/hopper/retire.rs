//! Places the waits for `wgmma`, as late as they can be, and gives each slot back once nothing will read it.
//!
//! A product stays in flight until something other than the next product needs its sum. The last ones in a loop's
//! body stay in flight into the next pass, which inherits their slots: it frees them at its own first wait, or else
//! at its end, by waiting for all but its own products.

use cranelift_entity::SecondaryMap;
use tile_ir::{BinaryOp, Exit, ExitKind, Inst, Op, Region, Type, Value, Values};

use crate::hopper::{RingId, Rings};
use crate::plan::Schedule;
use crate::rewrite::{Carried, Copier, Rewrite, for_each_region, has_exit};
use crate::step::{Body, BodyExt, Step};

pub fn retire(schedule: &mut Schedule, rings: &Rings) {
    let body = &schedule.body;
    let mut uses = SecondaryMap::<Value, u32>::new();
    for_each_region(body, body.root(), 0, &mut |region, _| {
        let operands = body[region].insts.iter().flat_map(|&inst| &body[inst].operands);
        operands.chain(&body[region].exit.values).for_each(|&value| uses[value] += 1);
    });
    let mut pass = Retire { copier: Copier::new(body), rings, uses };
    let new = pass.run();
    (schedule.layouts, schedule.body) = (pass.copier.carry_over(&schedule.layouts), new);
}

struct Retire<'a> {
    copier: Copier<'a>,
    rings: &'a Rings,
    uses: SecondaryMap<Value, u32>,
}

/// A slot that a consumer holds.
#[derive(Clone, Copy)]
enum Held {
    /// By its old name.
    Own(RingId, Value),
    /// The previous pass's slot of the ring with this number among those that the loop hands on.
    Inherited(usize),
}

#[derive(Clone, Copy)]
enum Action {
    Run(Inst),
    Wait(u32),
    Free(Held),
}

/// What to do in one region, and what is still going on at its end.
#[derive(Default)]
struct Timeline {
    actions: Vec<Action>,
    /// Sums that are not yet ready.
    sums: Vec<Value>,
    /// The products of this region that are in flight.
    products: Vec<Inst>,
    /// Slots that only products in flight still read.
    held: Vec<Held>,
    /// Whether the previous pass's products are in flight too.
    inherits: bool,
    /// Whether a product in flight reads a buffer that a barrier would free for writing.
    reads_staged: bool,
}

impl Timeline {
    fn wait_for_all(&mut self) {
        if !self.sums.is_empty() {
            self.actions.push(Action::Wait(0));
        }
        self.actions.extend(self.held.drain(..).map(Action::Free));
        (self.sums, self.products, self.inherits, self.reads_staged) = (Vec::new(), Vec::new(), false, false);
    }
}

/// How a loop's last products run on into its next pass.
struct Overlap {
    timeline: Timeline,
    slots: Vec<(RingId, Value)>,
    /// Products that must sum into a carried value's own registers, as a sum in flight cannot be moved.
    homes: Vec<(Inst, Value)>,
}

impl<'a> Rewrite<'a> for Retire<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn instruction(&mut self, inst: Inst) {
        match self.overlap(inst) {
            Some(overlap) => self.overlapped_loop(inst, &overlap),
            None => self.copy(inst),
        }
    }

    fn contents(&mut self, region: Region) -> Exit {
        let mut timeline = self.timeline(region, Timeline::default());
        timeline.wait_for_all();
        self.perform(&timeline.actions, &[], &[]);
        self.exit(region)
    }
}

impl Retire<'_> {
    fn timeline(&self, region: Region, mut timeline: Timeline) -> Timeline {
        let body = self.copier.source;
        let insts = &body[region].insts;
        let mut last_uses: Vec<(Inst, RingId, Value)> = Vec::new();
        for (position, &inst) in insts.iter().enumerate() {
            if let Step::Await(ring) = body[inst].op {
                let slot = body[inst].results[0];
                let last = insts[position..].iter().rfind(|&&later| reads(body, later, slot));
                last_uses.push((*last.unwrap_or(&inst), ring, slot));
            }
        }
        for &inst in insts {
            let data = &body[inst];
            let is_product = data.op.starts_product();
            let needs_sum = data.operands.iter().enumerate().any(|(position, &operand)| {
                timeline.sums.contains(&operand) && !(is_product && position == 2 && self.uses[operand] == 1)
            });
            let is_promoted = !is_product && matches!(data.op, Step::WarpgroupMma(_));
            if needs_sum || is_promoted || !data.regions.is_empty() || data.op == Step::Barrier && timeline.reads_staged
            {
                timeline.wait_for_all();
            }
            timeline.actions.push(Action::Run(inst));
            if is_product {
                timeline.sums.retain(|&sum| sum != data.operands[2]);
                timeline.sums.push(data.results[0]);
                timeline.products.push(inst);
                timeline.reads_staged |= matches!(&data.op, Step::WarpgroupMma(product) if product.b.is_staged);
            }
            for &(_, ring, slot) in last_uses.iter().filter(|last| last.0 == inst) {
                if timeline.products.iter().any(|&product| body[product].operands.contains(&slot)) {
                    timeline.held.push(Held::Own(ring, slot));
                } else {
                    timeline.actions.push(Action::Free(Held::Own(ring, slot)));
                }
            }
        }
        timeline
    }

    fn overlap(&self, inst: Inst) -> Option<Overlap> {
        let body = self.copier.source;
        let region = *body[inst].regions.first().filter(|_| body[inst].op == Step::Tile(Op::For))?;
        let alone = self.timeline(region, Timeline::default());
        if alone.products.is_empty() || has_exit(body, region, |kind, _| kind != ExitKind::Yield) {
            return None;
        }
        // With one slot, the next pass could not start until this one had freed it.
        let own = |held: &Held| if let &Held::Own(ring, slot) = held { Some((ring, slot)) } else { None };
        let slots: Vec<_> = alone.held.iter().filter_map(own).collect();
        let homes: Vec<_> = alone.sums.iter().map(|&sum| self.home(inst, sum, &alone)).collect::<Option<_>>()?;
        let (sums, held) = (homes.iter().map(|home| home.1).collect(), (0..slots.len()).map(Held::Inherited).collect());
        let mut timeline = self.timeline(
            region,
            Timeline { sums, held, inherits: true, reads_staged: alone.reads_staged, ..Timeline::default() },
        );
        if timeline.products != alone.products || slots.iter().any(|&(ring, _)| self.rings[ring].slots < 2) {
            return None;
        }
        if timeline.inherits {
            // Registers that a product in flight still reads could not take the next pass's operand.
            let reads_registers =
                |&id: &Inst| matches!(&body[id].op, Step::WarpgroupMma(product) if product.a.is_none());
            let yields_inherited = homes.iter().any(|home| body[region].exit.values.contains(&home.1));
            if timeline.products.iter().any(reads_registers) || yields_inherited {
                return None;
            }
            timeline.actions.push(Action::Wait(timeline.products.len() as u32));
            timeline.actions.extend((0..slots.len()).map(|number| Action::Free(Held::Inherited(number))));
        }
        Some(Overlap { timeline, slots, homes })
    }

    /// The first product in flight on the way to `sum`, and the carried value that `sum` becomes, if the one can
    /// overwrite the other.
    fn home(&self, owner: Inst, sum: Value, timeline: &Timeline) -> Option<(Inst, Value)> {
        let body = self.copier.source;
        let region = &body[body[owner].regions[0]];
        let position = region.exit.values.iter().position(|&value| value == sum)?;
        let carried = Carried::of(body, &body[owner]).parameters[position];
        let product_of = |sum| timeline.products.iter().copied().find(|&product| body[product].results[0] == sum);
        let first = std::iter::successors(product_of(sum), |&product| product_of(body[product].operands[2])).last()?;
        // Other ops may only rename the old value's registers, and so go on reading them.
        let mut earlier = region.insts.iter().take_while(|&&inst| inst != first).map(|&inst| &body[inst]);
        let is_spent = body[first].operands[2] == carried
            || earlier.any(|inst| {
                matches!(inst.op, Step::Tile(Op::Binary(BinaryOp::Mul(_) | BinaryOp::Add(_)) | Op::MulAdd(_)))
                    && body.type_of(carried).element.is_float()
                    && inst.operands.contains(&carried)
            });
        (self.uses[sum] == 1 && self.uses[carried] == 1 && is_spent).then_some((first, carried))
    }

    fn overlapped_loop(&mut self, inst: Inst, Overlap { timeline, slots, homes }: &Overlap) {
        let source = self.copier.source;
        let (old, region) = (&source[inst], source[inst].regions[0]);
        let with_slots =
            |copier: &Copier<'_>, values| [&copier.types(values)[..], &vec![Type::I32; slots.len()]].concat();
        let inherited = |values: &[Value]| -> Vec<(RingId, Value)> {
            slots.iter().map(|slot| slot.0).zip(values[values.len() - slots.len()..].iter().copied()).collect()
        };
        let mut operands = self.copier.get_all(&old.operands);
        operands.extend(slots.iter().map(|_| self.copier.integer(-1)));
        let parameters = self.copier.open(&old.op, &with_slots(&self.copier, &source[region].parameters));
        self.copier.rename(&source[region].parameters, &parameters);
        self.perform(&timeline.actions, &inherited(&parameters), homes);
        let mut exit = self.exit(region);
        exit.values.extend(slots.iter().map(|slot| self.copier.get(slot.1)));
        let body = self.copier.close(exit);
        self.copier.builder.location = old.location;
        let results = self.copier.push(old.op.clone(), &operands, &with_slots(&self.copier, &old.results), &[body]);
        self.copier.rename(&old.results, &results);
        let frees = (0..slots.len()).map(|number| Action::Free(Held::Inherited(number)));
        self.perform(&[Action::Wait(0)].into_iter().chain(frees).collect::<Vec<_>>(), &inherited(&results), &[]);
    }

    fn perform(&mut self, actions: &[Action], inherited: &[(RingId, Value)], homes: &[(Inst, Value)]) {
        let source = self.copier.source;
        let mut in_flight = Values::new();
        for &action in actions {
            let (step, slot) = match action {
                Action::Run(inst) => {
                    let old = &source[inst];
                    self.copier.builder.location = old.location;
                    if !old.op.starts_product() {
                        self.instruction(inst);
                        continue;
                    }
                    let home = homes.iter().find(|home| home.0 == inst).map(|home| home.1);
                    let home = home.or(Some(old.operands[2]).filter(|sum| in_flight.contains(sum)));
                    let operands: Values =
                        old.operands.iter().copied().chain(home).map(|value| self.copier.get(value)).collect();
                    self.copy_with(inst, &operands);
                    in_flight.push(old.results[0]);
                    continue;
                }
                Action::Wait(pending) => {
                    in_flight.clear();
                    (Step::Retire(pending), None)
                }
                Action::Free(Held::Own(ring, slot)) => (Step::Release(ring), Some(self.copier.get(slot))),
                Action::Free(Held::Inherited(number)) => {
                    (Step::Release(inherited[number].0), Some(inherited[number].1))
                }
            };
            self.copier.push(step, slot.as_slice(), &[], &[]);
        }
    }
}

/// Whether `inst`, or anything within it, has `value` as an operand.
fn reads(body: &Body, inst: Inst, value: Value) -> bool {
    body[inst].operands.contains(&value)
        || body[inst].regions.iter().any(|&region| body.holds(region, |inner| inner.operands.contains(&value)))
}
