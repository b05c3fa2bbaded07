//! Gives each value a place in one buffer of words. A place is used again once its value is dead, which keeps a
//! block's tiles in the cache.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::lanes::RUN;
use super::shortcuts::Shortcuts;
use super::steps::{Step, steps};
use super::words;
use crate::{Element, Graph, Inst, Instruction, Op, Region, Value, Values};

/// Tiles start on a cache line, counted in words.
pub(super) const ALIGNMENT: usize = 16;

/// Where each value lives. A loop's carried values share with its results. Any other result shares with an operand only
/// if it has the same words and is their last use, and then its op need not run, or works in place if it is a mask.
#[derive(Debug, Default)]
pub(crate) struct Slots {
    places: SecondaryMap<Value, Range<usize>>,
    words: usize,
    pub(super) shortcuts: Shortcuts,
    /// The place of each small constant, by its element, its bits and its size. They are filled once, before any block.
    pub(super) constants: FxHashMap<(Element, u64, usize), Range<usize>>,
    pub(super) steps: SecondaryMap<Region, Vec<Step>>,
}

impl Slots {
    pub(crate) fn new(graph: &Graph) -> Slots {
        let slots = Slots { shortcuts: Shortcuts::new(graph), ..Slots::default() };
        let mut allocator = Allocator { graph, slots, free: FxHashMap::default() };
        let mut lifetimes = Lifetimes::default();
        lifetimes.trace(graph, graph.root());
        let mut dying = FxHashMap::<Inst, Values>::default();
        for (value, last) in lifetimes.values.iter().filter_map(|(value, life)| Some((value, life.as_ref()?.last?))) {
            dying.entry(last).or_default().push(value);
        }
        allocator.place_region(graph.root(), &dying);
        allocator.slots
    }

    pub(super) fn of(&self, value: Value) -> Range<usize> {
        self.places[value].clone()
    }

    /// The bits of a constant that takes no more room than a repeated number.
    pub(super) fn small_constant(&self, graph: &Graph, value: Value) -> Option<u64> {
        graph
            .constant(value)
            .filter(|_| self.shortcuts.is_repeated(value) || graph.type_of(value).shape.elements() <= RUN)
    }

    /// The size of the whole buffer.
    pub(super) fn words(&self) -> usize {
        self.words
    }
}

#[derive(Clone)]
struct Lifetime {
    depth: usize,
    /// The last instruction of the value's own region within which it is used. With none, the region's exit uses it.
    last: Option<Inst>,
}

#[derive(Default)]
struct Lifetimes {
    values: SecondaryMap<Value, Option<Lifetime>>,
    /// The instruction being visited at each depth.
    enclosing: Vec<Inst>,
}

impl Lifetimes {
    fn trace(&mut self, graph: &Graph, region: Region) {
        let depth = self.enclosing.len();
        for &inst in &graph[region].insts {
            self.enclosing.push(inst);
            self.extend(&graph[inst].operands);
            graph[inst].regions.iter().for_each(|&inner| self.trace(graph, inner));
            self.enclosing.pop();
            graph[inst]
                .results
                .iter()
                .for_each(|&result| self.values[result] = Some(Lifetime { depth, last: Some(inst) }));
        }
        self.extend(&graph[region].exit.values);
    }

    fn extend(&mut self, used: &[Value]) {
        for &value in used {
            if let Some(lifetime) = &mut self.values[value] {
                lifetime.last = self.enclosing.get(lifetime.depth).copied();
            }
        }
    }
}

/// The operand whose words are those of the result too.
fn same_words(graph: &Graph, inst: Inst) -> Option<Value> {
    let Instruction { op, operands, results, .. } = &graph[inst];
    let element = |values: &[Value]| graph.type_of(values[0]).element;
    let is_same = match op {
        Op::Reshape | Op::Mask(_) => true,
        Op::Bitcast => element(results).bytes() >= size_of::<words::Word>() && element(results) != Element::Tf32,
        Op::Cast => element(results) == Element::F32 && element(operands).accumulator() == Element::F32,
        _ => false,
    };
    is_same.then(|| operands[0])
}

struct Allocator<'a> {
    graph: &'a Graph,
    slots: Slots,
    /// The starts of free places, by size.
    free: FxHashMap<usize, Vec<usize>>,
}

impl Allocator<'_> {
    fn place_region(&mut self, region: Region, dying: &FxHashMap<Inst, Values>) {
        let graph = self.graph;
        let mut leaving = Values::new();
        for &inst in &graph[region].insts {
            let results = &graph[inst].results;
            if let Some(bits) = results.first().and_then(|&result| self.slots.small_constant(graph, result)) {
                self.place_constant(results[0], bits);
                continue;
            }
            let dead = dying.get(&inst).map_or(&[][..], |values| values);
            let inherited = same_words(graph, inst)
                .filter(|&it| dead.contains(&it) && self.slots.small_constant(graph, it).is_none());
            match inherited {
                Some(operand) => self.slots.places[results[0]] = self.slots.of(operand),
                None => results.iter().for_each(|&result| self.place(result)),
            }
            for &inner in &graph[inst].regions {
                let parameters = &graph[inner].parameters;
                let (index, carried) = parameters.split_at(parameters.len().saturating_sub(results.len()));
                index.iter().for_each(|&index| self.place(index));
                for (&parameter, &result) in carried.iter().zip(results) {
                    self.slots.places[parameter] = self.slots.of(result);
                }
                self.place_region(inner, dying);
                index.iter().for_each(|&index| self.release(index));
            }
            dead.iter().filter(|&&value| Some(value) != inherited).for_each(|&value| self.release(value));
            leaving.extend(results.iter().copied().filter(|result| graph[region].exit.values.contains(result)));
        }
        leaving.into_iter().for_each(|value| self.release(value));
        self.slots.steps[region] = steps(graph, region, &self.slots);
    }

    fn place_constant(&mut self, value: Value, bits: u64) {
        let key = (self.graph.type_of(value).element, bits, self.size(value));
        let place = self.slots.constants.get(&key).cloned().unwrap_or_else(|| self.new_place(key.2));
        self.slots.constants.insert(key, place.clone());
        self.slots.places[value] = place;
    }

    fn size(&self, value: Value) -> usize {
        let ty = self.graph.type_of(value);
        let most = if self.slots.shortcuts.is_repeated(value) { RUN } else { usize::MAX };
        ty.shape.elements().min(most) * words::width(ty.element)
    }

    fn place(&mut self, value: Value) {
        let size = self.size(value);
        let free = self.free.get_mut(&size).and_then(Vec::pop);
        self.slots.places[value] = free.map_or_else(|| self.new_place(size), |start| start..start + size);
    }

    fn new_place(&mut self, size: usize) -> Range<usize> {
        let start = self.slots.words.next_multiple_of(size.min(ALIGNMENT));
        self.slots.words = start + size;
        start..start + size
    }

    fn release(&mut self, value: Value) {
        let place = self.slots.of(value);
        // A run of strips reads a repeated number again after the op that last uses it.
        if self.slots.shortcuts.is_repeated(value) || self.slots.small_constant(self.graph, value).is_some() {
            return;
        }
        self.free.entry(place.len()).or_default().push(place.start);
    }
}
