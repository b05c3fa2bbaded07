//! Chooses a layout for every tile. Anchors spread theirs as far as data can follow at no cost: first the results of
//! `mma`, then global accesses from the largest down. Where two floods meet, the tile is converted.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use tile_ir::{Axes, Instruction, Op, Pick, Shape, Value};

use super::Block;
use super::transfer::Site;
use crate::facts::{Facts, MAX_VECTOR_BYTES};
use crate::layout::{Crossings, Layout, MmaUnit, is_vector};
use crate::rewrite::{Carried, exit_targets, for_each_region};
use crate::step::{Body, Step};

/// The longest chain of ops that is worked out afresh for each layout that needs it.
const MAX_REMAKE_DEPTH: u8 = 16;

/// An anchor tries its other layouts if the loads that follow it would waste more than this part of its own bytes.
const TOLERATED_WASTE: u32 = 32;

/// The outcome.
pub struct Choice {
    layouts: SecondaryMap<Value, Option<Layout>>,
    /// For a tile that can be made in any layout with no conversion, the length of the chain that makes it; else 0.
    remake_depths: SecondaryMap<Value, u8>,
    /// The picks, reductions and accesses of tiles of each shape.
    crossings: FxHashMap<Shape, Crossings>,
}

impl Choice {
    pub fn layout(&self, value: Value) -> Layout {
        self.layouts[value].unwrap_or_default()
    }

    /// An anchor's own layout, with its warps out of the way of this kernel's picks and reductions.
    pub fn anchored(&self, layout: Layout, shape: Shape) -> Layout {
        self.crossings.get(&shape).map_or(layout, |crossings| crossings.avoided_in(layout))
    }

    /// Gives `value` the layout of `leader`, whichever flood reached it.
    pub fn follow(&mut self, value: Value, leader: Value) {
        self.layouts[value] = self.layouts[leader];
    }

    /// Whether `value` is made where it is used, in the layout that the use needs.
    pub fn is_remade(&self, value: Value) -> bool {
        self.remake_depths[value] > 0
    }
}

/// A layout passes from one value to `to`.
#[derive(Clone)]
struct Link {
    to: Value,
    passage: Passage,
}

#[derive(Clone)]
enum Passage {
    Same,
    /// With just these of its axes.
    Axes(Axes),
    After(Pick),
}

impl Link {
    /// The layout that reaches `to` from a tile of `shape` in `layout`.
    fn carry(&self, layout: Layout, shape: Shape) -> Layout {
        match &self.passage {
            Passage::Same => layout,
            Passage::Axes(axes) => layout.pick(shape, axes),
            &Passage::After(pick) => layout.after(pick),
        }
    }
}

struct Flood<'a> {
    block: Block<'a>,
    body: &'a Body,
    choice: Choice,
    links: SecondaryMap<Value, Vec<Link>>,
    loads: FxHashMap<Value, Site<'a>>,
    /// Each with its rank among anchors of its size: the lowest goes first.
    anchors: Vec<(Value, Layout, u32)>,
    /// The first access of each tile that is loaded or stored.
    accesses: FxHashMap<Value, Site<'a>>,
    products: Vec<Value>,
}

pub fn propagate<'a>(block: Block<'a>, body: &'a Body, facts: &mut Facts<'_, '_>) -> Choice {
    let choice =
        Choice { layouts: SecondaryMap::new(), remake_depths: SecondaryMap::new(), crossings: FxHashMap::default() };
    let (links, loads, anchors, accesses, products) = Default::default();
    let mut flood = Flood { block, body, choice, links, loads, anchors, accesses, products };
    body.walk(body.root(), &mut |_, inst| flood.survey(inst, facts));
    let targets = exit_targets(body);
    for_each_region(body, body.root(), 0, &mut |region, _| {
        if let Some(target) = targets[region].expand() {
            flood.join_all(&body[region].exit.values, &body[target].results);
        }
    });
    let products = std::mem::take(&mut flood.products);
    products.iter().for_each(|&product| drop(flood.spread(product)));
    products.iter().for_each(|&product| flood.place_vectors_of(product));
    let mut anchors = std::mem::take(&mut flood.anchors);
    anchors.sort_by_key(|&(value, _, rank)| (std::cmp::Reverse(body.type_of(value).shape.elements()), rank));
    for (value, layout, _) in anchors {
        // A store anchors the very tile that it writes, and in a plain copy that tile is a load's.
        if flood.choice.layouts[value].is_none() && flood.suits(value, &layout) {
            flood.anchor(value, layout);
        }
    }
    flood.choice
}

/// The layouts that the factors of a product need in registers, if its result has `layout`.
pub fn factor_layouts(body: &Body, product: &Instruction<Step>, layout: Layout) -> [Layout; 2] {
    let (a, columns) = (body.type_of(product.operands[0]), body.type_of(product.results[0]).shape.extent(1));
    let b = Shape::new(&[a.shape.extent(1), columns]).expect("it was a tile");
    layout.mma_operands(a.shape, b, MmaUnit::of(a))
}

/// The axes of a permutation's result that the axes of its operand became.
pub fn inverse(axes: &[u8]) -> Axes {
    let mut inverse = Axes::from(axes);
    (0..).zip(axes).for_each(|(position, &axis)| inverse[usize::from(axis)] = position);
    inverse
}

/// The axes that a reduction along `axis` keeps.
pub fn kept_axes(rank: usize, axis: u8) -> Axes {
    (0..rank as u8).filter(|&other| other != axis).collect()
}

impl<'a> Flood<'a> {
    fn is_tile(&self, value: Value) -> bool {
        self.body.type_of(value).shape.elements() > 1
    }

    fn survey(&mut self, inst: &'a Instruction<Step>, facts: &mut Facts<'_, '_>) {
        if let Some(site) = Site::of(self.body, inst, facts) {
            let tile = *inst.results.first().unwrap_or(&site.operands.data);
            // The narrowest vector goes first, as wider accesses stay coalesced in its layout but not the reverse.
            let rank = site.run.map_or(u32::MAX - 1, |run| 2 * run.1 + inst.results.len() as u32);
            self.anchors.push((tile, site.best_layout(self.block), rank));
            self.accesses.entry(tile).or_insert(site);
            if let Some((axis, length)) = site.run {
                self.choice.crossings.entry(site.tile.shape).or_default().add_vector(site.tile.shape, axis, length);
            }
            self.loads.extend(inst.results.first().map(|&result| (result, site)));
            return inst.operands.iter().for_each(|&operand| self.follow_access(operand, tile));
        }
        match (&inst.op, &inst.operands[..]) {
            (Step::Prefetch(transfer, _), operands) => {
                let layout = |pick| transfer.operand_layout(self.body.type_of(pick).shape.rank());
                let picks = operands.iter().filter(|&&operand| self.is_tile(operand));
                self.anchors.extend(picks.map(|&pick| (pick, layout(pick), 0)).collect::<Vec<_>>());
            }
            (Step::Tile(Op::Check(_)), &[condition]) => self.fall_back(condition),
            _ => {}
        }
        if !inst.regions.is_empty() {
            let carried = Carried::of(self.body, inst);
            self.join_all(carried.initial, carried.results);
            self.join_all(carried.parameters, carried.results);
            return inst.results.iter().for_each(|&result| self.fall_back(result));
        }
        let Some(&result) = inst.results.first() else { return };
        self.choice.remake_depths[result] = self.remake_depth(inst, result);
        match (&inst.op, &inst.operands[..]) {
            (Step::Tile(Op::Mma | Op::FastMma), &[a, _, acc]) => {
                let (shape, unit) = (self.body.type_of(acc).shape, MmaUnit::of(self.body.type_of(a)));
                let layout = Layout::accumulator(shape, unit, self.block.spread, self.block.thread_bits);
                self.choice.layouts[result] = Some(layout);
                self.products.push(result);
                self.link(result, acc, Passage::Same);
            }
            (Step::WarpgroupMma(_), &[_, _, acc]) => {
                self.choice.layouts[result] =
                    Some(Layout::warpgroup_accumulator(self.body.type_of(acc).shape, self.block.thread_bits));
                self.products.push(result);
                self.link(result, acc, Passage::Same);
            }
            (&Step::Tile(Op::Reduce(_, axis)), &[x]) => {
                let shape = self.body.type_of(x).shape;
                self.choice.crossings.entry(shape).or_default().add_reduction(shape, axis.into());
                self.link(x, result, Passage::Axes(kept_axes(shape.rank(), axis)));
                self.fall_back(x);
            }
            (&Step::Tile(Op::Pick(pick)), &[x]) => {
                self.choice
                    .crossings
                    .entry(self.body.type_of(x).shape)
                    .or_default()
                    .add_pick(self.body.type_of(x).shape, pick);
                self.link(x, result, Passage::After(pick));
                if pick.dropped == 0 {
                    self.link(result, x, Passage::Same);
                }
                self.fall_back(x);
            }
            (Step::Tile(Op::Broadcast(axes)), &[x]) => self.link(result, x, Passage::Axes(axes.clone())),
            (Step::Tile(Op::Permute(axes)), &[x]) => {
                self.link(result, x, Passage::Axes(inverse(axes)));
                if !self.choice.is_remade(x) {
                    self.link(x, result, Passage::Axes(axes.clone()));
                }
            }
            (_, operands) => operands.iter().for_each(|&operand| self.join(operand, result)),
        }
        if !self.choice.is_remade(result) {
            self.fall_back(result);
        }
    }

    /// Links an operand of an access to its tile, whose first axes the operand has.
    fn follow_access(&mut self, operand: Value, tile: Value) {
        let [part, whole] = [operand, tile].map(|value| self.body.type_of(value).shape);
        if part.elements() == whole.elements() {
            self.join(operand, tile);
        } else {
            self.link(tile, operand, Passage::Axes((0..part.rank() as u8).collect()));
        }
    }

    fn remake_depth(&self, inst: &Instruction<Step>, result: Value) -> u8 {
        let depths = inst.operands.iter().filter(|&&x| self.is_tile(x)).map(|&x| self.choice.remake_depths[x]);
        let remade = match &inst.op {
            Step::Fetch(_) | Step::Tile(Op::Constant(_) | Op::Iota | Op::IndexBit(_) | Op::Broadcast(_)) => true,
            Step::Tile(op) if op.is_element_wise() || matches!(op, Op::Mask(_) | Op::Reshape | Op::Permute(_)) => {
                depths.clone().all(|depth| depth > 0)
            }
            _ => false,
        };
        let depth = depths.max().unwrap_or(0) + 1;
        if remade && self.is_tile(result) && depth <= MAX_REMAKE_DEPTH { depth } else { 0 }
    }

    /// Gives `value` a plain layout, should no anchor reach it.
    fn fall_back(&mut self, value: Value) {
        if self.is_tile(value) {
            let ty = self.body.type_of(value);
            let share = (ty.shape.elements() as u32 >> self.block.thread_bits).max(1);
            let vector = share.min(MAX_VECTOR_BYTES / ty.element.bytes() as u32);
            let layout = Layout::coalesced(ty.shape, ty.shape.rank() - 1, vector, self.block.thread_bits);
            self.anchors.push((value, layout, u32::MAX));
        }
    }

    fn link(&mut self, from: Value, to: Value, passage: Passage) {
        if self.is_tile(from) && self.is_tile(to) {
            self.links[from].push(Link { to, passage });
        }
    }

    /// Links two values that are best in one layout. A tile that is remade suits any, so it passes none on.
    fn join(&mut self, operand: Value, result: Value) {
        self.link(result, operand, Passage::Same);
        if !self.choice.is_remade(operand) {
            self.link(operand, result, Passage::Same);
        }
    }

    fn join_all(&mut self, operands: &[Value], results: &[Value]) {
        operands.iter().zip(results).for_each(|(&operand, &result)| self.join(operand, result));
    }

    /// Puts the vectors that a product's factors are made from, such as scales, in the threads that will use them.
    fn place_vectors_of(&mut self, product: Value) {
        let inst = self.body.producer(product).expect("a product is a result");
        let in_registers = match &inst.op {
            Step::WarpgroupMma(product) => usize::from(product.a.is_none()),
            _ => 2,
        };
        if in_registers == 0 {
            return;
        }
        let layouts = factor_layouts(self.body, inst, self.choice.layout(product));
        let mut pending: Vec<_> = inst.operands.iter().copied().zip(layouts).take(in_registers).collect();
        let mut seen = EntitySet::<Value>::new();
        while let Some((value, layout)) = pending.pop() {
            let shape = self.body.type_of(value).shape;
            if self.choice.is_remade(value) && seen.insert(value) {
                let operands = self.links[value].iter().filter(|link| !matches!(link.passage, Passage::After(_)));
                pending.extend(operands.map(|link| (link.to, link.carry(layout, shape))));
            } else if is_vector(shape) && self.is_tile(value) && self.choice.layouts[value].is_none() {
                self.choice.layouts[value] = Some(layout);
                self.spread(value);
            }
        }
    }

    /// Whether `value`, if it is loaded, can be loaded well in `layout`.
    fn suits(&self, value: Value, layout: &Layout) -> bool {
        // A tile that threads share would otherwise need a trip through shared memory. Its anchor weighs the waste.
        let is_shared = layout.replica_bits(self.block.thread_bits) != 0;
        self.loads.get(&value).is_none_or(|load| is_shared || load.is_coalesced_in(self.block, layout))
    }

    /// Spreads `best` from `value`; or another layout that suits its access, if that spares the sectors of the vectors
    /// which are broadcast over it, such as an `f32` gain over `bf16` rows.
    fn anchor(&mut self, value: Value, best: Layout) {
        let (block, ty, site) = (self.block, self.body.type_of(value), self.accesses.get(&value).copied());
        let tolerated = best.elements_in_warp() * ty.element.bytes() as u32 / TOLERATED_WASTE;
        let others = site.into_iter().flat_map(|site| site.other_layouts(block));
        for layout in [best].into_iter().chain(others) {
            self.choice.layouts[value] = Some(self.choice.anchored(layout, ty.shape));
            let reached = self.spread(value);
            let loads = reached[1..].iter().filter_map(|value| Some((self.loads.get(value)?, *value)));
            let waste = |(load, value): (&Site<'_>, Value)| load.wasted_bytes(&self.choice.layout(value));
            if site.is_none() || loads.map(waste).sum::<u32>() <= tolerated {
                return;
            }
            reached.into_iter().for_each(|value| self.choice.layouts[value] = None);
        }
        self.choice.layouts[value] = Some(self.choice.anchored(best, ty.shape));
        self.spread(value);
    }

    /// Gives `anchor`, and then the values that took their layouts from it.
    fn spread(&mut self, anchor: Value) -> Vec<Value> {
        let (mut reached, mut next) = (vec![anchor], 0);
        while let Some(&from) = reached.get(next) {
            next += 1;
            let (layout, shape) = (self.choice.layout(from), self.body.type_of(from).shape);
            for link @ Link { to, .. } in &self.links[from] {
                let layout = link.carry(layout, shape);
                if self.choice.layouts[*to].is_none() && self.suits(*to, &layout) {
                    self.choice.layouts[*to] = Some(layout);
                    reached.push(*to);
                }
            }
        }
        reached
    }
}
