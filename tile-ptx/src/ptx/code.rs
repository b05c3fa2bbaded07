//! Collects instructions. One that only computes is emitted once, and outside the loops that it does not depend on;
//! so the emitter can ask for an address or a mask element by element, and still get tight code.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use tile_ir::Location;

use super::{Class, Instruction, IntegerOp, Opcode, Operand, Operands};

/// Why a stretch of code is set apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    Loop,
    /// It may not run, so nothing is hoisted out of it.
    Arm,
}

type Computation = (Opcode, Operands);

#[derive(Default)]
struct Scope {
    instructions: Vec<Instruction>,
    known: FxHashMap<Computation, Operands>,
    /// The depth of the innermost arm.
    floor: usize,
}

struct Register {
    /// The depth of the scope that gives it its value.
    depth: usize,
    /// What computed it, and which result of that it is.
    origin: Option<(Computation, usize)>,
}

pub struct Code {
    scopes: Vec<Scope>,
    registers: Vec<Register>,
    labels: u32,
    /// The location that new instructions get.
    pub location: Location,
}

/// Finished code, with each class of register numbered from 0.
pub struct Listing {
    pub instructions: Vec<Instruction>,
    pub register_counts: [u32; Class::ALL.len()],
}

impl Code {
    pub fn new() -> Code {
        Code { scopes: vec![Scope::default()], registers: Vec::new(), labels: 0, location: Location::default() }
    }

    /// How many values have been computed or set aside so far.
    pub fn values(&self) -> usize {
        self.registers.len()
    }

    pub fn label(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }

    /// A register for the caller to assign.
    pub fn variable(&mut self, class: Class) -> Operand {
        self.registers.push(Register { depth: self.scopes.len() - 1, origin: None });
        Operand::Register(class, self.registers.len() as u32 - 1)
    }

    /// Says that these variables get new values in the innermost scope, and then keep them to its end.
    pub fn settle(&mut self, variables: &[Operand]) {
        for variable in variables {
            if let &Operand::Register(_, number) = variable {
                self.registers[number as usize].depth = self.scopes.len() - 1;
            }
        }
    }

    pub fn open(&mut self, nesting: Nesting) {
        let floor = if nesting == Nesting::Arm { self.scopes.len() } else { self.scopes[self.scopes.len() - 1].floor };
        self.scopes.push(Scope { floor, ..Scope::default() });
    }

    pub fn close(&mut self) {
        let inner = self.scopes.pop().expect("a scope is open");
        self.scopes.last_mut().expect("the outermost scope stays open").instructions.extend(inner.instructions);
    }

    /// How deep in loops and arms `operand` gets its value.
    pub fn depth(&self, operand: Operand) -> usize {
        match operand {
            Operand::Register(_, number) => self.registers[number as usize].depth,
            Operand::Immediate(..) => 0,
        }
    }

    /// The opcode and sources that computed `operand`, and which of their results it is.
    pub fn origin(&self, operand: Operand) -> Option<(Opcode, &[Operand], usize)> {
        let Operand::Register(_, number) = operand else { return None };
        let ((opcode, sources), position) = self.registers[number as usize].origin.as_ref()?;
        Some((*opcode, sources, *position))
    }

    /// The result of an instruction that depends on its sources alone.
    pub fn compute(&mut self, opcode: Opcode, sources: &[Operand], class: Class) -> Operand {
        self.compute_many(opcode, sources, class, 1)[0]
    }

    pub fn compute_many(&mut self, opcode: Opcode, sources: &[Operand], class: Class, count: usize) -> Operands {
        let is_logic =
            matches!(opcode, Opcode::Integer(IntegerOp::Not | IntegerOp::And | IntegerOp::Or | IntegerOp::Xor));
        let needs_registers = !opcode.takes_immediates() || (is_logic && class == Class::Predicate);
        let key: Computation =
            (opcode, sources.iter().map(|&x| if needs_registers { self.in_register(x) } else { x }).collect());
        if let Some(results) = self.scopes.iter().rev().find_map(|scope| scope.known.get(&key)) {
            return results.clone();
        }
        let floor = self.scopes[self.scopes.len() - 1].floor;
        let depth = key.1.iter().map(|&source| self.depth(source)).fold(floor, usize::max);
        let destinations: Operands = (0..count)
            .map(|position| {
                self.registers.push(Register { depth, origin: Some((key.clone(), position)) });
                Operand::Register(class, self.registers.len() as u32 - 1)
            })
            .collect();
        let (sources, location) = (key.1.clone(), self.location);
        let instruction = Instruction { opcode, guard: None, destinations: destinations.clone(), sources, location };
        self.scopes[depth].instructions.push(instruction);
        self.scopes[depth].known.insert(key, destinations.clone());
        destinations
    }

    pub fn in_register(&mut self, operand: Operand) -> Operand {
        if operand.immediate().is_some() { self.compute(Opcode::Move, &[operand], operand.class()) } else { operand }
    }

    /// Emits an instruction just here, to run if the predicate `guard` has the value `when`.
    pub fn guarded(
        &mut self,
        (guard, when): (Operand, bool),
        opcode: Opcode,
        destinations: &[Operand],
        sources: &[Operand],
    ) {
        let guard = match guard.immediate() {
            Some(value) if (value != 0) != when => return,
            Some(_) => None,
            None => Some((guard, when)),
        };
        let (destinations, sources, location) = (destinations.into(), sources.into(), self.location);
        let scope = self.scopes.last_mut().expect("the outermost scope stays open");
        scope.instructions.push(Instruction { opcode, guard, destinations, sources, location });
    }

    pub fn perform(&mut self, opcode: Opcode, destinations: &[Operand], sources: &[Operand]) {
        self.guarded((Operand::TRUE, true), opcode, destinations, sources);
    }

    /// Gives each of `variables` the value that its counterpart in `values` had before any of them changed.
    pub fn assign(&mut self, variables: &[Operand], values: &[Operand]) {
        let changing = || variables.iter().copied().zip(values.iter().copied()).filter(|(to, from)| to != from);
        let overwritten: FxHashSet<Operand> = changing().map(|(to, _)| to).collect();
        let mut moves = Vec::new();
        for (to, mut from) in changing() {
            if overwritten.contains(&from) {
                let saved = self.variable(from.class());
                self.perform(Opcode::Move, &[saved], &[std::mem::replace(&mut from, saved)]);
            }
            moves.push((to, from));
        }
        moves.into_iter().for_each(|(to, from)| self.perform(Opcode::Move, &[to], &[from]));
    }

    /// Runs one of two arms, by a condition that whole warps share. An arm that ends gives values for `results`.
    pub fn branch<C: AsMut<Code>>(
        context: &mut C,
        condition: Operand,
        results: &[Operand],
        mut arm: impl FnMut(&mut C, bool) -> Option<Vec<Operand>>,
    ) {
        let code = context.as_mut();
        let (otherwise, done) = (code.label(), code.label());
        code.guarded((condition, false), Opcode::Branch(otherwise), &[], &[]);
        for taken in [true, false] {
            context.as_mut().open(Nesting::Arm);
            let values = arm(context, taken);
            let code = context.as_mut();
            if let Some(values) = values {
                code.assign(results, &values);
                code.guarded((Operand::TRUE, taken), Opcode::Branch(done), &[], &[]);
            }
            code.close();
            code.perform(Opcode::Label(if taken { otherwise } else { done }), &[], &[]);
        }
    }

    /// Drops the computations that nothing reads, and numbers the registers that are left.
    pub fn finish(mut self) -> Listing {
        let mut instructions = std::mem::take(&mut self.scopes[0].instructions);
        let number =
            |operand: &Operand| if let &Operand::Register(_, number) = operand { Some(number as usize) } else { None };
        let mut is_read = vec![false; self.registers.len()];
        // A computed register is set before it is read, so one walk backwards finds them all.
        instructions.reverse();
        instructions.retain(|instruction| {
            let results: SmallVec<[usize; 4]> = instruction.destinations.iter().filter_map(number).collect();
            let is_computation = results.first().is_some_and(|&first| self.registers[first].origin.is_some());
            let is_needed = !is_computation || results.iter().any(|&result| is_read[result]);
            if is_needed {
                let read = instruction.sources.iter().chain(instruction.guard.as_ref().map(|guard| &guard.0));
                read.filter_map(number).for_each(|register| is_read[register] = true);
            }
            is_needed
        });
        instructions.reverse();

        let (mut numbers, mut register_counts) = (vec![None; self.registers.len()], [0; Class::ALL.len()]);
        for Instruction { guard, destinations, sources, .. } in &mut instructions {
            for operand in destinations.iter_mut().chain(sources).chain(guard.as_mut().map(|guard| &mut guard.0)) {
                if let Operand::Register(class, number) = operand {
                    *number = *numbers[*number as usize].get_or_insert_with(|| {
                        register_counts[*class as usize] += 1;
                        register_counts[*class as usize] - 1
                    });
                }
            }
        }
        Listing { instructions, register_counts }
    }
}
