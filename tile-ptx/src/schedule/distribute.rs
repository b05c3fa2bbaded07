//! Rebuilds a body with a layout on every value, and with each conversion between layouts spelt out.

mod global;
mod pick;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tile_ir::{Exit, Inst, Instruction, Op, Pick, Reduction, Region, Shape, Type, Value, Values};

use super::Block;
use super::propagate::{Choice, factor_layouts, inverse, kept_axes, propagate};
use super::transfer::Site;
use crate::facts::{Facts, Oracle};
use crate::layout::{LANE_BITS, Layout, MmaUnit, SharedLayout, axis_bits, bits, coordinate, unit};
use crate::plan::Schedule;
use crate::rewrite::{Carried, Copier, Rewrite, exit_targets};
use crate::step::{Body, Buffer, BufferId, Buffers, Step, Transfer};

/// Past this many shuffles for each thread, a trip through shared memory is cheaper.
const MAX_SHUFFLES: usize = 16;

/// A converted tile that takes more bytes of each thread's registers stays in shared memory while a loop uses it.
const MAX_RESIDENT_BYTES: usize = 128;

/// A larger tile is converted in parts of this size, which leaves shared memory to rings and to other blocks.
const PART_BYTES: usize = 32 << 10;

/// The most partial results of other warps that a thread combines by itself, before its lanes share the work.
const MAX_PARTIALS_BITS: usize = 3;

pub fn distribute(block: Block<'_>, body: &Body, oracle: &mut Oracle<'_>, buffers: Buffers) -> Schedule {
    let mut facts = Facts::about(body, oracle);
    let (choice, copier, targets) = (propagate(block, body, &mut facts), Copier::new(body), exit_targets(body));
    let (layouts, made, staged, writers) = Default::default();
    let used = global::used_values(body);
    let mut pass = Distribute { used, block, copier, facts, choice, targets, layouts, buffers, made, staged, writers };
    let body = pass.run();
    Schedule { body, layouts: pass.layouts, buffers: pass.buffers, thread_bits: block.thread_bits }
}

struct Distribute<'a, 'o, 'l> {
    block: Block<'a>,
    copier: Copier<'a>,
    facts: Facts<'o, 'l>,
    choice: Choice,
    used: EntitySet<Value>,
    targets: SecondaryMap<Region, PackedOption<Inst>>,
    /// The layouts of new values.
    layouts: SecondaryMap<Value, Layout>,
    buffers: Buffers,
    /// Each old value in each layout that it has been put in, with the new region where that can be seen.
    made: FxHashMap<(Value, Layout), (Value, Region)>,
    /// The buffer that holds the whole of a new value, for a reader in this layout within this new region.
    staged: FxHashMap<(Value, Layout, Region), BufferId>,
    /// How each ring is filled.
    writers: FxHashMap<BufferId, &'a Transfer>,
}

impl<'a> Rewrite<'a> for Distribute<'a, '_, '_> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn instruction(&mut self, inst: Inst) {
        let source = self.copier.source;
        let old = &source[inst];
        if !old.regions.is_empty() {
            return self.control(inst);
        }
        if let Some(site) = Site::of(source, old, &mut self.facts) {
            return self.access(old, &site);
        }
        if let Step::Stage(buffer) = old.op {
            return self.stage(buffer, old.operands[0]);
        }
        let Some(&result) = old.results.first() else {
            return self.effect(inst);
        };
        let new = match (&old.op, &old.operands[..]) {
            _ if self.choice.is_remade(result) => return,
            (&Step::Tile(Op::Reduce(reduction, axis)), &[x]) => self.reduce(reduction, axis, x),
            (&Step::Tile(Op::Pick(pick)), &[x]) => self.pick(pick, x, result),
            _ => self.make(old, self.choice.layout(result)),
        };
        self.copier.rename(&[result], &[new]);
    }

    fn exit(&mut self, region: Region) -> Exit {
        let source = self.copier.source;
        let results = self.targets[region].expand().map_or(&[][..], |target| &source[target].results);
        Exit { kind: source[region].exit.kind, values: self.like(&source[region].exit.values, results) }
    }

    fn region(&mut self, owner: &Step, region: Region) -> Region {
        let source = self.copier.source;
        let old = &source[region].parameters;
        let new = self.copier.open(owner, &self.copier.types(old));
        self.copier.rename(old, &new);
        old.iter().zip(new).for_each(|(&old, new)| self.layouts[new] = self.choice.layout(old));
        let exit = self.contents(region);
        self.copier.close(exit)
    }
}

impl<'a> Distribute<'a, '_, '_> {
    fn control(&mut self, inst: Inst) {
        let source = self.copier.source;
        let (old, carried) = (&source[inst], Carried::of(source, &source[inst]));
        carried
            .parameters
            .iter()
            .zip(carried.results)
            .for_each(|(&parameter, &result)| self.choice.follow(parameter, result));
        let mut operands = self.copier.get_all(&old.operands[..old.operands.len() - carried.initial.len()]);
        operands.extend(self.like(carried.initial, carried.results));
        for (new, &old) in self.copy_with(inst, &operands).into_iter().zip(carried.results) {
            self.layouts[new] = self.choice.layout(old);
        }
    }

    /// Each of `values` in the layout of its counterpart in `results`.
    fn like(&mut self, values: &[Value], results: &[Value]) -> Values {
        values.iter().zip(results).map(|(&value, &result)| self.obtain(value, self.choice.layout(result))).collect()
    }

    /// The result of an old instruction, worked out in `layout`.
    fn make(&mut self, old: &Instruction<Step>, layout: Layout) -> Value {
        let source = self.copier.source;
        let ty = source.type_of(old.results[0]);
        let mut step = old.op.clone();
        let needs: SmallVec<[Layout; 3]> = match (&old.op, &old.operands[..]) {
            (Step::Tile(Op::Broadcast(axes)), _) => [layout.pick(ty.shape, axes)][..].into(),
            (Step::Tile(Op::Permute(axes)), _) => [layout.pick(ty.shape, &inverse(axes))][..].into(),
            (Step::Tile(Op::Mma | Op::FastMma), &[a, ..]) => {
                let is_scalar = MmaUnit::of(source.type_of(a)) == MmaUnit::Scalar;
                step = if is_scalar { Step::ScalarMma } else { Step::TensorMma };
                factor_layouts(source, old, layout).into_iter().chain([layout]).collect()
            }
            (Step::WarpgroupMma(product), _) if product.a.is_none() => {
                [factor_layouts(source, old, layout)[0], layout, layout].into()
            }
            (_, operands) => operands.iter().map(|_| layout).collect(),
        };
        if let Step::Fetch(buffer) = step
            && let Some(writer) = self.writers.get(&buffer)
        {
            let shared = || SharedLayout::new(ty, &writer.layout, Some(&writer.vector_bits()), &layout);
            self.buffers[buffer].layout.get_or_insert_with(shared).admit(&layout);
        }
        let operands: Values =
            old.operands.iter().zip(needs).map(|(&operand, need)| self.obtain(operand, need)).collect();
        let location = std::mem::replace(&mut self.copier.builder.location, old.location);
        let new = self.emit(self.copier.depth(), step, &operands, ty, layout);
        self.copier.builder.location = location;
        new
    }

    /// An old value in `layout`.
    fn obtain(&mut self, old: Value, layout: Layout) -> Value {
        let source = self.copier.source;
        let is_remade = self.choice.is_remade(old);
        if !is_remade {
            let new = self.copier.get(old);
            if source.type_of(old).shape.elements() == 1 || self.layouts[new].is_placed_like(&layout) {
                return new;
            }
        }
        if let Some(&(new, region)) = self.made.get(&(old, layout))
            && self.copier.builder.open_regions().contains(&region)
        {
            return new;
        }
        let (new, depth) = match source.producer(old).filter(|_| is_remade) {
            Some(inst) => (self.make(inst, layout), self.copier.depth()),
            None => self.convert(self.copier.get(old), layout),
        };
        self.made.insert((old, layout), (new, self.copier.builder.open_regions()[depth]));
        new
    }

    /// A new value moved to `layout`, outside the loops that it does not change in; and the depth where that is.
    fn convert(&mut self, value: Value, layout: Layout) -> (Value, usize) {
        let (ty, from) = (self.copier.body().type_of(value), self.layouts[value]);
        let depth = self.copier.hoisted_depth(&[value]);
        if from.shuffles_to(&layout) && layout.register_count() <= MAX_SHUFFLES {
            return (self.emit(depth, Step::Shuffle(Pick::default()), &[value], ty, layout), depth);
        }
        let shared = SharedLayout::new(ty, &from, None, &layout);
        let is_resident = layout.register_count() * ty.element.bytes() <= MAX_RESIDENT_BYTES;
        // A tile that threads share, or that waits there for a loop, is best read bit by bit as it is used.
        let is_read_late =
            layout.replica_bits(self.block.thread_bits) != 0 || !is_resident && depth < self.copier.depth();
        let parts = ty.shape.elements() * ty.element.bytes() / PART_BYTES;
        if parts > if is_read_late { 2 } else { 1 } {
            return (self.through_shared(depth, value, Pick::default(), ty, layout, parts as u32), depth);
        }
        let buffer = self.buffers.push(Buffer { layout: Some(shared), ..Buffer::new(ty, 1) });
        self.copier.push_at(depth, Step::Stage(buffer), &[value], &[]);
        let (depth, slot) = (if is_resident { depth } else { self.copier.depth() }, self.copier.integer(0));
        (self.emit(depth, Step::Fetch(buffer), &[slot], ty, layout), depth)
    }

    /// Writes a factor where `wgmma` will read it.
    fn stage(&mut self, buffer: BufferId, old: Value) {
        let layout = if self.choice.is_remade(old) {
            let shared = self.buffers[buffer].layout.as_ref().expect("`wgmma` fixes its layout");
            shared.best_writer(self.copier.source.type_of(old).shape, self.block.thread_bits)
        } else {
            self.layouts[self.copier.get(old)]
        };
        let tile = self.obtain(old, layout);
        self.copier.push(Step::Stage(buffer), &[tile], &[], &[]);
    }

    fn reduce(&mut self, reduction: Reduction, axis: u8, old: Value) -> Value {
        let ty = self.copier.source.type_of(old);
        let mut layout = self.own_layout(old);
        let (mut tile, mut shape) = (self.obtain(old, layout), ty.shape);
        let (step, depth) = (Step::ReduceInWarp(reduction, axis), self.copier.depth());
        if let Some(partials) = Partials::of(shape, axis.into(), &layout) {
            let written = self.emit(depth, step.clone(), &[tile], ty.with_shape(partials.shape), partials.written);
            (tile, shape, layout) = (self.convert(written, partials.gathered).0, partials.shape, partials.gathered);
        }
        let result = layout.pick(shape, &kept_axes(shape.rank(), axis));
        self.emit(depth, step, &[tile], ty.with_shape(shape.without(axis.into())), result)
    }

    /// The layout in which an old value needs no conversion.
    fn own_layout(&self, old: Value) -> Layout {
        if self.choice.is_remade(old) { self.choice.layout(old) } else { self.layouts[self.copier.get(old)] }
    }

    fn emit(&mut self, depth: usize, step: Step, operands: &[Value], ty: Type, layout: Layout) -> Value {
        let new = self.copier.push_at(depth, step, operands, &[ty])[0];
        self.layouts[new] = layout;
        new
    }
}

/// The results that the warps along an axis reach by themselves.
struct Partials {
    /// The tile's shape, with one position on the axis for each such warp.
    shape: Shape,
    /// Each warp holds its own.
    written: Layout,
    /// Each warp holds them all.
    gathered: Layout,
}

impl Partials {
    /// `None` if no two warps share the axis.
    fn of(whole: Shape, axis: usize, layout: &Layout) -> Option<Partials> {
        let is_along = |thread: &usize| coordinate(whole, axis, layout.threads[*thread]) != 0;
        let warps: Vec<usize> = (LANE_BITS..layout.threads.len()).filter(is_along).collect();
        if warps.is_empty() {
            return None;
        }
        let mut extents: Vec<u32> = whole.extents().collect();
        extents[axis] = 1 << warps.len();
        let shape = Shape::new(&extents).expect("it is no larger than the tile");
        let others = (0..whole.rank()).filter(|&other| other != axis);
        let moved = |index| others.clone().map(|other| coordinate(whole, other, index) * unit(shape, other)).sum();
        let (mut written, mut gathered) = (layout.threads.map(moved), layout.threads.map(moved));
        let positions = bits(axis_bits(shape, axis));
        warps.iter().zip(positions.clone()).for_each(|(&warp, bit)| written[warp] = bit);
        let lanes = (0..LANE_BITS).filter(is_along);
        lanes.zip(positions.skip(MAX_PARTIALS_BITS)).for_each(|(lane, bit)| gathered[lane] = bit);
        Some(Partials { shape, written: Layout::new(shape, written), gathered: Layout::new(shape, gathered) })
    }
}
