//! Finds the loads that TMA can make and the products that `wgmma` can, and decides whether the kernel is worth
//! cutting into roles.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use tile_ir::{ExitKind, Inst, Op, Region, Shape, Value};

use super::roles;
use crate::facts::{Facts, Oracle};
use crate::hopper::{Plane, Product};
use crate::layout::{LANE_BITS, MmaUnit, WARPGROUP_ROWS};
use crate::plan::Pair;
use crate::rewrite::has_exit;
use crate::schedule::Block;
use crate::schedule::order::grid_dependence;
use crate::schedule::pipeline::mma_sources;
use crate::schedule::transfer::Site;
use crate::step::{Body, BodyExt, Step};

/// With fewer blocks along an axis, the idle partner of an odd one costs more than multicast saves.
const MIN_ODD_BLOCKS: i64 = 9;

/// A load that goes through a ring.
#[derive(Clone, Copy)]
pub struct RingLoad {
    pub plane: Plane,
    /// Loads with no product or control flow between them share a ring, and this number.
    pub group: usize,
    pub region: Region,
    pub is_in_loop: bool,
}

/// An operand that `wgmma` reads where a load left it.
#[derive(Clone, Copy)]
pub struct Source {
    pub load: Value,
    pub is_k_major: bool,
}

/// Where `wgmma` finds its right operand, which must be in shared memory.
#[derive(Clone, Copy)]
pub enum Right {
    Loaded(Source),
    /// The consumers write it to this plane, as they work on it first or it lies the wrong way round.
    Staged(Plane),
}

pub struct Survey {
    /// By result.
    pub loads: FxHashMap<Value, RingLoad>,
    /// The sources of `a`, unless it is in registers, and of `b`.
    pub products: FxHashMap<Inst, (Option<Source>, Right)>,
    pub thread_bits: u32,
}

impl Survey {
    pub fn of(block: Block<'_>, body: &Body, oracle: &mut Oracle<'_>) -> Result<Survey, String> {
        let (loads, products) = Default::default();
        let mut finder = Finder {
            block,
            body,
            facts: Facts::about(body, oracle),
            factors: mma_sources(body, body.root()),
            loads,
            groups: 0,
        };
        finder.region(body.root(), false)?;
        let mut survey = Survey { loads: finder.loads, products, thread_bits: 0 };
        let mut most_rows = 0;
        body.walk(body.root(), &mut |id, inst| {
            if inst.op.is_mma()
                && let Some(sources) = survey.sources(body, inst.operands[0], inst.operands[1])
            {
                most_rows = most_rows.max(body.type_of(inst.operands[0]).shape.extent(0));
                survey.products.insert(id, sources);
            }
        });
        let mut read = EntitySet::<Value>::new();
        for &(a, b) in survey.products.values() {
            let b = if let Right::Loaded(source) = b { Some(source) } else { None };
            read.extend(a.iter().chain(&b).map(|source| source.load));
        }
        survey.loads.retain(|&value, load| load.is_in_loop || read.contains(value));
        let warps = block.options.warps.unwrap_or(if most_rows > WARPGROUP_ROWS { 8 } else { 4 });
        survey.thread_bits = LANE_BITS as u32 + warps.ilog2();
        let can_be_shared = |&id: &Inst| {
            let shape = body.type_of(body[id].results[0]).shape;
            warps == 4 || (warps == 8 && (shape.extent(0) > WARPGROUP_ROWS || shape.extent(1) >= 32))
        };
        let obstacle = match () {
            () if survey.products.is_empty() => "no product for the tensor cores has at least 64 rows and 8 columns",
            () if !survey.loads.values().any(|load| load.is_in_loop) => "no factor is loaded from an input in a loop",
            () if !survey.products.keys().all(can_be_shared) => "a product cannot be shared by so many warps; use 4",
            () => return Ok(survey),
        };
        Err(obstacle.into())
    }

    /// The shared memory that the rings' buffers take.
    pub fn least_bytes(&self, slots: u32) -> u64 {
        let bytes = |load: &RingLoad| (load.plane.tile.shape.elements() * load.plane.tile.element.bytes()) as u64;
        self.loads.values().map(|load| bytes(load) * u64::from(if load.is_in_loop { slots } else { 1 })).sum()
    }

    /// The axis along which neighbouring blocks have the most to load in common, if any. Gives `None` if the producer
    /// could not run by itself, because its way through the kernel depends on tiles.
    pub fn choose_pair(&self, block: Block<'_>, body: &Body, oracle: &mut Oracle<'_>) -> Option<Option<Pair>> {
        let producer = roles::cut(body, self, 1, None).producer;
        let (axes, mut stands_alone, mut steering) = (grid_dependence(&producer), true, 0);
        producer.walk(producer.root(), &mut |_, inst| {
            stands_alone &= inst.results.iter().all(|&result| producer.type_of(result).shape.elements() == 1)
                && !matches!(&inst.op, Step::Tile(Op::Load(load)) if block.kernel.tensors[load.tensor].writable);
            if !inst.regions.is_empty() {
                steering = inst.operands.iter().fold(steering, |all, &operand| all | axes[operand]);
            }
        });
        let axes = grid_dependence(body);
        let common_elements = |axis: u8| -> usize {
            let common =
                self.loads.iter().filter(|&(&value, load)| load.is_in_loop && is_multicast(load, axes[value], axis));
            common.map(|(_, load)| load.plane.tile.shape.elements()).sum()
        };
        let candidates =
            (0..oracle.grid_rank() as u8).rev().filter(|&axis| steering & 1 << axis == 0 && common_elements(axis) > 0);
        let mut candidates: Vec<u8> = candidates.filter(|_| block.options.cluster != Some(1)).collect();
        candidates.sort_by_key(|&axis| common_elements(axis));
        let mut pairs = candidates.into_iter().rev().filter_map(|axis| {
            let is_odd = !oracle.grid_is_even(axis);
            let pays = !is_odd || block.options.cluster.is_some() || oracle.grid_reaches(axis, MIN_ODD_BLOCKS);
            // The idle partner of an odd block would get nothing from its atomics, and might never end.
            let may_idle = !is_odd || block.kernel.tensors.values().all(|tensor| !tensor.shared);
            (pays && may_idle).then_some(Pair { axis, is_odd })
        });
        stands_alone.then(|| pairs.next())
    }

    fn sources(&self, body: &Body, a: Value, b: Value) -> Option<(Option<Source>, Right)> {
        let (left, tile) = (body.type_of(a), body.type_of(b));
        let (bytes, columns) = (left.element.bytes() as u32, tile.shape.extent(1));
        if MmaUnit::of(left) == MmaUnit::Scalar || left.shape.extent(0) < WARPGROUP_ROWS || columns < 8 {
            return None;
        }
        // Only 16-bit operands can be read across their rows.
        let can_read = |source: &Source| source.is_k_major || bytes == 2;
        let staged = || {
            let is_across = self.source(body, b, 0, true).is_some_and(|source| !source.is_k_major && can_read(&source));
            let inner = usize::from(is_across && columns * bytes >= Product::DEPTH_BYTES);
            let [rows, columns] = [1 - inner, inner].map(|axis| tile.shape.extent(axis));
            Right::Staged(Plane { tile, outer: 1 - inner, inner, rows, columns, ends_early: false, omitted_axis: None })
        };
        let [a, b] = [(a, 1), (b, 0)].map(|(value, k_axis)| self.source(body, value, k_axis, false).filter(can_read));
        Some((a, b.map_or_else(staged, Right::Loaded)))
    }

    /// The load that the matrix `value` is, but for the order of its axes and any of extent 1; or, if it may be
    /// `worked_on`, the one that it comes from element by element.
    fn source(&self, body: &Body, mut value: Value, k_axis: usize, worked_on: bool) -> Option<Source> {
        let long_axes = |value| {
            let shape = body.type_of(value).shape;
            (0..shape.rank()).filter(move |&axis| shape.extent(axis) > 1).map(move |axis| (axis, shape.extent(axis)))
        };
        let mut axis = k_axis;
        loop {
            if let Some(load) = self.loads.get(&value) {
                return Some(Source { load: value, is_k_major: axis == load.plane.inner });
            }
            (value, axis) = match body.source(value)? {
                (Op::Permute(axes), &[x]) => (x, axes[axis].into()),
                (Op::Reshape, &[x]) if long_axes(x).map(|it| it.1).eq(long_axes(value).map(|it| it.1)) => {
                    (x, long_axes(value).zip(long_axes(x)).find(|pair| pair.0.0 == axis)?.1.0)
                }
                (op, &[x, ..]) if worked_on && (op.is_element_wise() || matches!(op, Op::Mask(_))) => (x, axis),
                _ => return None,
            };
        }
    }
}

/// Whether two neighbours along `axis` can each load half of a tile whose place varies along `dependence`.
pub fn is_multicast(load: &RingLoad, dependence: u8, axis: u8) -> bool {
    dependence & 1 << axis == 0 && load.plane.rows >= 2 * Plane::SWIZZLE_ROWS
}

/// Whether a tile has too few rows along its longest axis to be a box.
fn is_thin(shape: Shape) -> bool {
    shape.extents().any(|extent| shape.elements() < (extent * Plane::SWIZZLE_ROWS) as usize)
}

struct Finder<'a, 'o, 'l> {
    block: Block<'a>,
    body: &'a Body,
    facts: Facts<'o, 'l>,
    factors: EntitySet<Value>,
    loads: FxHashMap<Value, RingLoad>,
    groups: usize,
}

impl Finder<'_, '_, '_> {
    /// Fails if `cp.async` would serve a loop better, or an early exit would leave a slot in use.
    fn region(&mut self, region: Region, is_in_loop: bool) -> Result<(), String> {
        let (body, mut holds_slots) = (self.body, false);
        self.groups += 1;
        for inst in body[region].insts.iter().map(|&inst| &body[inst]) {
            for &inner in &inst.regions {
                let own = u32::from(inst.op.is_loop());
                let leaves = |kind, loops| match kind {
                    ExitKind::Yield => false,
                    ExitKind::Break(up) | ExitKind::Continue(up) => up >= loops + own,
                    ExitKind::Return => true,
                };
                if holds_slots && has_exit(body, inner, leaves) {
                    return Err(
                        "a `break`, `continue` or `return` lies between a factor's load and the end of its step".into(),
                    );
                }
                self.region(inner, is_in_loop || inst.op.is_loop())?;
            }
            self.groups += usize::from(inst.op.is_mma() || !inst.regions.is_empty());
            let Some(&tile) = inst.results.first().filter(|&&result| self.factors.contains(result)) else { continue };
            let Some(site) = Site::of(body, inst, &mut self.facts).filter(|site| site.tile.shape.elements() > 1) else {
                continue;
            };
            let can_prefetch = !self.block.kernel.tensors[site.access.tensor].writable
                && body.constant_bits(site.operands.data) == Some(0);
            match can_prefetch.then(|| site.plane(self.block, body, &mut self.facts)) {
                Some(Ok(plane)) => {
                    self.loads.insert(tile, RingLoad { plane, group: self.groups, region, is_in_loop });
                    holds_slots = true;
                }
                // A few rows, such as those of scales, are too little to give the matrices' rings up for.
                Some(Err(obstacle)) if is_in_loop && !is_thin(site.tile.shape) => {
                    let name = &self.block.kernel.tensors[site.access.tensor].name;
                    return Err(format!("`{name}` cannot be a tensor map, as {obstacle}"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
