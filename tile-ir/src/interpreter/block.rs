//! Runs one block at a time: control flow, and the choice of a loop for each op.

use std::ops::Range;
use std::slice::Iter;
use std::sync::atomic::{AtomicU32, Ordering};

use super::access::Visit;
use super::slots::{ALIGNMENT, Slots};
use super::steps::{Step, StripOp};
use super::words::{self, Scratch, Word};
use super::{lanes, tiles};
use crate::{Arguments, Definition, Exit, ExitKind, Graph, Instruction, Kernel, MAX_RANK, Op, Region, UnaryOp, Value};

/// One thread's state.
pub(super) struct Machine<'a> {
    kernel: &'a Kernel,
    graph: &'a Graph,
    slots: &'a Slots,
    arguments: &'a Arguments<'a>,
    /// The lowest check that has failed on any thread.
    failed: &'a AtomicU32,
    block: [u32; MAX_RANK],
    buffer: Vec<Word>,
    /// Where the slots start within `buffer`, so that they are aligned.
    base: usize,
    scratch: Scratch,
}

/// An exit on its way out, with the loops that it has already left taken off its count.
type Leaving<'a> = (ExitKind, &'a [Value]);

/// The words on either side of a result, where its operands lie.
#[derive(Clone, Copy)]
struct Others<'a> {
    before: &'a [Word],
    after: &'a [Word],
    after_start: usize,
}

#[inline(always)]
fn split(buffer: &mut [Word], result: Range<usize>) -> (&mut [Word], Others<'_>) {
    let (before, rest) = buffer.split_at_mut(result.start);
    let (out, after) = rest.split_at_mut(result.end - result.start);
    (out, Others { before, after, after_start: result.end })
}

impl<'a> Others<'a> {
    #[inline(always)]
    fn at(self, place: Range<usize>) -> &'a [Word] {
        match place.start.checked_sub(self.after_start) {
            Some(start) => &self.after[start..place.end - self.after_start],
            None => &self.before[place],
        }
    }
}

impl<'a> Machine<'a> {
    /// # Safety
    /// As for [`interpret`](super::interpret), and no block may run on two machines at once.
    pub(super) unsafe fn new(
        kernel: &'a Kernel,
        slots: &'a Slots,
        arguments: &'a Arguments<'a>,
        failed: &'a AtomicU32,
    ) -> Machine<'a> {
        let mut buffer = vec![0; slots.words() + ALIGNMENT];
        let base = (buffer.as_ptr().addr() / size_of::<Word>()).wrapping_neg() % ALIGNMENT;
        for (&(element, bits, _), place) in &slots.constants {
            words::fill(element, bits, &mut buffer[base..][place.clone()]);
        }
        Machine {
            kernel,
            graph: &kernel.body,
            slots,
            arguments,
            failed,
            block: [0; MAX_RANK],
            buffer,
            base,
            scratch: Vec::new(),
        }
    }

    /// Runs the block with this number, counted in row-major order.
    pub(super) fn run_block(&mut self, mut number: u64) {
        for (index, size) in self.block.iter_mut().zip(self.arguments.grid.0.map(u64::from)).rev() {
            (*index, number) = ((number % size) as u32, number / size);
        }
        self.run_region(self.graph.root());
    }

    fn run_region(&mut self, region: Region) -> Leaving<'a> {
        let graph = self.graph;
        let mut steps = self.slots.steps[region].iter();
        while let Some(inst) = self.run_ops(&mut steps) {
            if let Some(leaving) = if inst.op == Op::If { self.run_branch(inst) } else { self.run_loop(inst) } {
                return leaving;
            }
        }
        let Exit { kind, values } = &graph[region].exit;
        (*kind, values)
    }

    fn run_branch(&mut self, inst: &Instruction) -> Option<Leaving<'a>> {
        let arm = inst.regions[usize::from(self.scalar(inst.operands[0]) == 0)];
        let (kind, values) = self.run_region(arm);
        if kind != ExitKind::Yield {
            return Some((kind, values));
        }
        self.copy(values, &inst.results);
        None
    }

    fn run_loop(&mut self, inst: &Instruction) -> Option<Leaving<'a>> {
        let body = inst.regions[0];
        let (bounds, initial) = inst.operands.split_at(inst.operands.len() - inst.results.len());
        let mut indices = bounds.first().map(|&start| self.scalar(start)..self.scalar(bounds[1]));
        self.copy(initial, &inst.results);
        loop {
            if let Some(indices) = &mut indices {
                let slot = self.slots.of(self.graph[body].parameters[0]);
                self.buffer[self.base + slot.start] = indices.next()?.cast_unsigned();
            }
            match self.run_region(body) {
                (ExitKind::Yield | ExitKind::Continue(0), values) => self.carry(body, values, &inst.results),
                (ExitKind::Break(0), values) => {
                    self.carry(body, values, &inst.results);
                    return None;
                }
                (ExitKind::Break(loops), values) => return Some((ExitKind::Break(loops - 1), values)),
                (ExitKind::Continue(loops), values) => return Some((ExitKind::Continue(loops - 1), values)),
                leaving @ (ExitKind::Return, _) => return Some(leaving),
            }
        }
    }

    /// Sets a loop's carried values all at once, for they may trade places.
    fn carry(&mut self, body: Region, values: &[Value], carried: &[Value]) {
        let trades = values.iter().zip(carried).any(|(&value, &target)| {
            matches!(self.graph.definition(value), Definition::Parameter(region, _) if region == body)
                && self.slots.of(value) != self.slots.of(target)
        });
        if !trades {
            return self.copy(values, carried);
        }
        let buffer = &mut self.buffer[self.base..];
        let staged: Vec<Word> = values.iter().flat_map(|&value| &buffer[self.slots.of(value)]).copied().collect();
        let mut staged = &staged[..];
        for slot in carried.iter().map(|&target| self.slots.of(target)) {
            buffer[slot.clone()].copy_from_slice(staged.split_off(..slot.len()).expect("each value was staged"));
        }
    }

    fn copy(&mut self, values: &[Value], targets: &[Value]) {
        for (&value, &target) in values.iter().zip(targets) {
            self.buffer[self.base..].copy_within(self.slots.of(value), self.slots.of(target).start);
        }
    }

    fn scalar(&self, value: Value) -> i32 {
        self.buffer[self.base + self.slots.of(value).start].cast_signed()
    }

    /// Runs ops up to a loop or a branch, which it gives, in the widest vectors that this processor is known to have.
    fn run_ops(&mut self, steps: &mut Iter<'_, Step>) -> Option<&'a Instruction> {
        #[cfg(target_arch = "x86_64")]
        {
            macro_rules! with_features {
                ($($feature:tt)*) => {
                    if $(is_x86_feature_detected!($feature))&&* {
                        $(#[target_feature(enable = $feature)])*
                        fn run<'a>(machine: &mut Machine<'a>, steps: &mut Iter<'_, Step>) -> Option<&'a Instruction> {
                            machine.dispatch_all(steps)
                        }
                        // SAFETY: the features were just detected.
                        return unsafe { run(self, steps) };
                    }
                };
            }
            // Each is one more copy of every loop, which a debug build should not wait for.
            #[cfg(not(debug_assertions))]
            with_features!("avx512f" "avx512vl" "avx512dq" "avx512bw");
            with_features!("avx2" "fma");
        }
        self.dispatch_all(steps)
    }

    #[inline(always)]
    fn dispatch_all(&mut self, steps: &mut Iter<'_, Step>) -> Option<&'a Instruction> {
        loop {
            match steps.next()? {
                Step::Strips(count, ops) => self.run_strips(*count, ops),
                &Step::Whole(inst) if self.graph[inst].regions.is_empty() => self.dispatch(&self.graph[inst]),
                &Step::Whole(inst) => return Some(&self.graph[inst]),
            }
        }
    }

    #[inline(always)]
    fn run_strips(&mut self, count: usize, ops: &[StripOp]) {
        for strip in 0..count {
            // The last unlikely mask, if it was false all along this strip.
            let mut idle_mask = None;
            for StripOp { op, elements: [from, to], inputs, out, result, mask } in ops {
                if mask.is_some() && *mask == idle_mask {
                    continue;
                }
                let (out, others) = split(&mut self.buffer[self.base..], out.of(strip));
                let [x, y, z] = *inputs;
                let inputs = [others.at(x.of(strip)), others.at(y.of(strip)), others.at(z.of(strip))];
                match op {
                    Op::Broadcast(_) => words::repeat(inputs[0], out),
                    _ => lanes::apply(op, *from, *to, inputs, out),
                }
                if matches!(op, Op::Unary(UnaryOp::Unlikely)) {
                    idle_mask = (out.iter().fold(0, |any, &holds| any | holds) == 0).then_some(*result);
                }
            }
        }
    }

    #[inline(always)]
    fn dispatch(&mut self, inst: &Instruction) {
        let (graph, slots, arguments) = (self.graph, self.slots, self.arguments);
        let type_of = |position: usize| graph.type_of(inst.operands[position]);
        let Some(&result) = inst.results.first() else { return self.run_effect(inst) };
        let (ty, place) = (graph.type_of(result), slots.of(result));
        let (out, others) = split(&mut self.buffer[self.base..], place.clone());
        let words = |value: Value| others.at(slots.of(value));
        let input = |position: usize| inst.operands.get(position).map_or(&[][..], |&operand| words(operand));
        let inputs = || [input(0), input(1), input(2)];
        match &inst.op {
            &Op::Constant(bits) => words::fill(ty.element, bits, out),
            Op::Iota => out.iter_mut().zip(0..).for_each(|(out, position)| *out = position),
            &Op::IndexBit(bit) => out.iter_mut().zip(0..).for_each(|(out, index)| *out = (index & bit != 0).into()),
            &Op::Scalar(scalar) => words::fill(ty.element, arguments.scalar(scalar), out),
            &Op::Extent(tensor, axis) => out[0] = arguments.tensor(tensor).extents[usize::from(axis)],
            &Op::BlockIndex(axis) => out[0] = self.block[usize::from(axis)],
            &Op::GridSize(axis) => out[0] = arguments.grid.0[usize::from(axis)],
            Op::Reshape | Op::InlinePtx(_) => out.copy_from_slice(input(0)),
            &Op::Mask(axis) => {
                if slots.of(inst.operands[0]) != place {
                    out.copy_from_slice(input(0));
                }
                tiles::mask(ty.shape, axis.into(), input(1)[0], input(2), out);
            }
            op @ (Op::Broadcast(_) | Op::Permute(_) | Op::Pick(_)) if words::width(ty.element) == 2 => {
                tiles::rearrange::<u64>(op, input(0), type_of(0).shape, out, ty.shape);
            }
            op @ (Op::Broadcast(_) | Op::Permute(_) | Op::Pick(_)) => {
                tiles::rearrange::<Word>(op, input(0), type_of(0).shape, out, ty.shape);
            }
            &Op::Reduce(reduction, axis) => {
                tiles::reduce(reduction, input(0), type_of(0), axis.into(), out, &mut self.scratch);
            }
            Op::Mma | Op::FastMma => tiles::mma(inputs(), type_of(0), out),
            Op::Load(_) | Op::Atomic(..) => {
                // SAFETY: the machine's promises cover every access of its kernel.
                unsafe { Visit::new(inst, ty, arguments, words).read(out, &mut self.scratch) };
            }
            op => unreachable!("{op:?} runs in strips"),
        }
    }

    #[inline(always)]
    fn run_effect(&mut self, inst: &Instruction) {
        let (data, words) = (inst.operands[0], |value| &self.buffer[self.base..][self.slots.of(value)]);
        match &inst.op {
            Op::Check(check) if words(data).contains(&0) => {
                self.failed.fetch_min(check.as_u32(), Ordering::Relaxed);
            }
            Op::Store(_) => {
                let visit = Visit::new(inst, self.graph.type_of(data), self.arguments, words);
                // SAFETY: the machine's promises cover every access of its kernel.
                unsafe { visit.write(self.kernel, &mut self.scratch) };
            }
            _ => {}
        }
    }
}
