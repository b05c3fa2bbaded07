//! Atomics: one instruction where the GPU has it, and otherwise a loop of compare-and-swaps.

use tile_ir::{AtomicOp, Comparison, Element, MemoryOrder, Op, Value};

use super::Emitter;
use super::vectors::{Movement, Vector};
use super::words::Address;
use crate::Architecture;
use crate::ptx::{Class, Data, IntegerOp, Nesting, Opcode, Operand, Operands, Space};
use crate::step::Transfer;

/// How many elements one loop of compare-and-swaps has in flight. Each takes one of a thread's few predicates.
const BATCH: usize = 4;

/// What one instruction updates: an element, or two 16-bit floats.
struct Update {
    address: Address,
    guard: Operand,
    /// The value; but for a compare-and-swap, the expected one first.
    values: Operands,
}

impl Emitter<'_> {
    /// Gives the old values in each element's first holder, if they are `wanted`.
    pub(super) fn atomic(
        &mut self,
        op: AtomicOp,
        transfer: &Transfer,
        operands: &[Value],
        wanted: bool,
    ) -> Vec<Operand> {
        let (operands, expected) = operands.split_at(operands.len() - usize::from(op == AtomicOp::CompareAndSwap));
        let (place, element) = (&self.place(transfer, operands), transfer.tile.element);
        let (tile, expected) = (&self.tile(place.operands.data), expected.first().map(|&tile| self.tile(tile)));
        let order = transfer.access.order.expect("the verifier wants an order");
        let guard = self.is_first_holder(&transfer.layout);
        let update = |this: &mut Self, Vector { index, address, guard, elements }: Vector<'_>| {
            let expected = expected.as_ref().map(|tile| [tile.at(index)]);
            let values = expected.iter().map(|element| &element[..]).chain([elements]).map(|elements| {
                let word = this.pack_all(elements)[0];
                this.code.in_register(word)
            });
            Update { address, guard, values: values.collect() }
        };
        if !self.has_atomic(op, element) {
            let updates = place.vectors(0).map(|index| {
                let (address, inside) = (self.address(place, index), self.is_inside(place, index));
                let guard = self.code.and(inside, guard);
                update(self, Vector { index, address, guard, elements: &[tile.at(index)] })
            });
            let updates: Vec<Update> = updates.collect();
            return updates.chunks(BATCH).flat_map(|batch| self.swap_until_done(op, element, order, batch)).collect();
        }
        let instruction = &|this: &mut Self, vector: Vector<'_>| {
            let (count, update) = (vector.elements.len(), update(this, vector));
            let old = this.native_atomic(op, element, order, &update, wanted).filter(|_| wanted);
            old.map_or(Vec::new(), |word| this.unpack_all(&[word], Class::of(element), count))
        };
        let outside = wanted.then_some(Operand::bits(Class::of(element), 0));
        self.in_vectors(&Movement { place, guard, tile, outside, instruction })
    }

    fn has_atomic(&self, op: AtomicOp, element: Element) -> bool {
        match (op, element) {
            (AtomicOp::CompareAndSwap, _) | (AtomicOp::Add, Element::F16) => true,
            (AtomicOp::Add, Element::Bf16) => self.architecture == Architecture::Sm90a,
            (AtomicOp::Min | AtomicOp::Max, _) if element.is_float() => false,
            _ => element.bytes() >= 4,
        }
    }

    fn native_atomic(
        &mut self,
        op: AtomicOp,
        element: Element,
        order: MemoryOrder,
        update: &Update,
        wanted: bool,
    ) -> Option<Operand> {
        let class = update.values[0].class();
        let data = match (element, class) {
            (Element::F16, Class::B16) => Data::F16,
            (Element::F16, _) => Data::F16x2,
            (Element::Bf16, Class::B16) => Data::Bf16,
            (Element::Bf16, _) => Data::Bf16x2,
            _ => Data::wide(element),
        };
        // There is no `red` that swaps or acquires.
        let old = (wanted || op.combiner().is_none() || order.acquires()).then(|| self.code.variable(class));
        if update.guard != Operand::TRUE {
            self.code.assign(old.as_slice(), &[Operand::bits(class, 0)]);
        }
        let sources: Operands = update.address.iter().chain(&update.values).copied().collect();
        self.code.guarded((update.guard, true), Opcode::Atomic(op, data, order), old.as_slice(), &sources);
        old
    }

    /// Reads each element and swaps its update in, until no other thread has come between the two.
    fn swap_until_done(
        &mut self,
        op: AtomicOp,
        element: Element,
        order: MemoryOrder,
        batch: &[Update],
    ) -> Vec<Operand> {
        let (class, relaxed) = (Class::of(element), Space::Ordered(MemoryOrder::Relaxed));
        let (mut carried, mut initial) = (Vec::new(), Vec::new());
        for update in batch {
            initial.extend([
                self.load_vector(relaxed, update.address, 1, update.guard, Operand::bits(class, 0))[0],
                update.guard,
            ]);
            carried.extend([class, Class::Predicate].map(|class| self.code.variable(class)));
        }
        self.code.assign(&carried, &initial);
        let top = self.code.label();
        self.code.open(Nesting::Loop);
        self.code.settle(&carried);
        self.code.perform(Opcode::Label(top), &[], &[]);
        let mut answers = Vec::new();
        for (update, state) in batch.iter().zip(carried.chunks(2)) {
            let (old, mut pending, value) = (state[0], state[1], update.values[0]);
            let new = op.combiner().map_or(value, |op| self.element(&Op::Binary(op), &[old, value], element, element));
            // A maximum seldom changes, and unless it orders other accesses it need not then be written.
            if order == MemoryOrder::Relaxed && matches!(op, AtomicOp::Min | AtomicOp::Max) {
                let changes = self.bits_differ(old, new);
                pending = self.code.and(pending, changes);
            }
            let (found, new) = (self.code.variable(class), self.code.in_register(new));
            self.code.assign(&[found], &[old]);
            let swap = Opcode::Atomic(AtomicOp::CompareAndSwap, Data::wide(element), order);
            self.code.guarded((pending, true), swap, &[found], &[update.address[0], update.address[1], old, new]);
            answers.push((old, found));
        }
        let next: Vec<Operand> =
            answers.into_iter().flat_map(|(old, found)| [found, self.bits_differ(old, found)]).collect();
        let failures = next.iter().skip(1).step_by(2);
        let again = failures.fold(Operand::FALSE, |any, &failed| self.code.integer(IntegerOp::Or, any, failed));
        self.code.assign(&carried, &next);
        self.code.guarded((again, true), Opcode::Diverge(top), &[], &[]);
        self.code.close();
        self.code.settle(&carried);
        carried.into_iter().step_by(2).collect()
    }

    fn bits_differ(&mut self, x: Operand, y: Operand) -> Operand {
        let [x, y] = [x, y].map(|side| if side.class() == Class::B16 { self.word_holding(side) } else { side });
        self.code.compare(Comparison::Ne, x, y)
    }
}
