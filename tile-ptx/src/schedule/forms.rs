//! Chooses the form in which each access reaches its tensor.
//!
//! | Use | Form |
//! |---|---|
//! | A load that feeds `wgmma`, or the store of its result | A tensor map, if the view and the box allow one |
//! | Any other access, when the signature fixes every stride | A pointer |
//! | Any other access | A descriptor: the address, and each stride that is not known |
//!
//! A launch can force a pointer or a descriptor, and so keep a tensor away from TMA.

use tile_ir::{Op, Value};

use super::Block;
use super::transfer::Site;
use crate::facts::{Facts, Linear, MAX_VECTOR_BYTES, Oracle, Proof, Property};
use crate::hopper::Plane;
use crate::plan::Cast;
use crate::step::{Body, BodyExt, Step};
use crate::{CompileError, Form, MAX_MAP_RANK};

/// The narrowest swizzle.
const MIN_ROW_BYTES: u32 = 32;

/// The casts that these bodies need: one for each tensor as threads reach it, and one for each different tensor map.
pub fn casts<'a>(
    block: Block<'_>,
    bodies: impl Iterator<Item = &'a Body>,
    oracle: &mut Oracle<'_>,
) -> Result<Vec<Cast>, CompileError> {
    let for_threads = block.kernel.tensors.iter().map(|(tensor, parameter)| match block.options.form(tensor) {
        Some(Form::Pointer) if !oracle.has(tensor, Property::Contiguous) => Err(CompileError::NeedsContiguous {
            kernel: block.kernel.name.clone(),
            tensor,
            name: parameter.name.clone(),
        }),
        Some(Form::Pointer) => Ok(Cast::Pointer(tensor)),
        Some(Form::Descriptor) => Ok(Cast::Descriptor(tensor)),
        _ if usize::from(oracle.form(tensor).packed_axes) == parameter.extents.len() => Ok(Cast::Pointer(tensor)),
        _ => Ok(Cast::Descriptor(tensor)),
    });
    let mut casts = for_threads.collect::<Result<Vec<_>, _>>()?;
    for body in bodies {
        body.walk(body.root(), &mut |_, inst| {
            if let Step::BulkLoad(transfer, ..) | Step::BulkStore(transfer, _) = &inst.op {
                let cast = Cast::Map(transfer.map(block.kernel));
                casts.extend((!casts.contains(&cast)).then_some(cast));
            }
        });
    }
    Ok(casts)
}

impl Site<'_> {
    /// The whole tile as a plane, if TMA would move just the elements that this access does, and otherwise why not.
    pub fn plane(&self, block: Block<'_>, body: &Body, facts: &mut Facts<'_, '_>) -> Result<Plane, &'static str> {
        const CUT_SHORT: &str = "its tile can be cut short by an edge that is not the tensor's";
        let need = |holds: bool, obstacle| holds.then_some(()).ok_or(obstacle);
        let (shape, tensor, bytes) = (self.tile.shape, self.access.tensor, self.tile.element.bytes() as u32);
        let is_unit = |run: &(usize, u32)| facts.prover.oracle.form(tensor).unit_axis == Some(self.access.axes[run.0]);
        let (inner, vector) = self.run.filter(is_unit).ok_or("its tile is not contiguous along any axis")?;
        let others: Vec<usize> = (0..shape.rank()).filter(|&axis| axis != inner && shape.extent(axis) > 1).collect();
        let &[outer] = &others[..] else { return Err("its tile does not have exactly two axes longer than 1") };
        let [rows, columns] = [outer, inner].map(|axis| shape.extent(axis));
        let plane = Plane { tile: self.tile, outer, inner, rows, columns, ends_early: false, omitted_axis: None };
        need(block.options.form(tensor).is_none_or(|form| form == Form::TensorMap), "the launch chose its form")?;
        need(self.operands.picks.is_empty(), "it is gathered")?;
        need(self.access.order.is_none() && !block.kernel.tensors[tensor].shared, "blocks share it")?;
        need(vector * bytes == MAX_VECTOR_BYTES, "its address, a stride or a corner is not a multiple of 16 bytes")?;
        need(
            plane.row_bytes() >= MIN_ROW_BYTES && rows >= Plane::SWIZZLE_ROWS,
            "its tile is under 8 rows of 32 bytes",
        )?;
        need(self.operands.corner.len() <= MAX_MAP_RANK, "it has more than 5 axes")?;
        need(facts.prover.oracle.has(tensor, Property::Mappable), "it is empty, reversed or broadcast")?;
        need([outer, inner].into_iter().all(|axis| self.starts_with_tile_or_tensor(body, facts, axis)), CUT_SHORT)?;
        need(self.ends_with_tile_or_tensor(body, facts, inner), CUT_SHORT)?;
        if self.ends_with_tile_or_tensor(body, facts, outer) {
            return Ok(plane);
        }
        let (oracle, rank) = (&mut facts.prover.oracle, self.operands.corner.len());
        let long_axes = [outer, inner].map(|axis| self.access.axes[axis]);
        need(rank < MAX_MAP_RANK && oracle.has(tensor, Property::Slidable(long_axes[0])), CUT_SHORT)?;
        let mut spare = (0..rank as u8).filter(|axis| !long_axes.contains(axis));
        let omitted_axis = (rank + 2 > MAX_MAP_RANK)
            .then(|| spare.find(|&axis| oracle.has(tensor, Property::Single(axis))).ok_or(CUT_SHORT))
            .transpose()?;
        Ok(Plane { ends_early: true, omitted_axis, ..plane })
    }

    /// Whether a TMA store would write nothing else: it takes no negative corner, and runs on to the end of 16 bytes.
    pub fn is_safe_to_store(&self, plane: &Plane, body: &Body, facts: &mut Facts<'_, '_>) -> bool {
        let vector = MAX_VECTOR_BYTES / self.tile.element.bytes() as u32;
        let extent = facts.extent(self.access.tensor, self.access.axes[plane.inner]);
        self.operands.starts.iter().all(|&start| body.integer(start) == Some(0))
            && facts.prover.is_multiple(&extent, vector.into(), Proof::ForThisLaunch)
    }

    /// A box that is counted in whole tiles starts with the tile, or else is empty.
    fn starts_with_tile_or_tensor(&self, body: &Body, facts: &mut Facts<'_, '_>, axis: usize) -> bool {
        let start = self.operands.starts[axis];
        body.integer(start) == Some(0)
            || matches!(body.source(start), Some((Op::Span { scale, size }, &[limit, _])) if scale == size && body.integer(limit) == Some(0))
            || self.lies_at(body, facts, axis, start, &Linear::default())
    }

    fn ends_with_tile_or_tensor(&self, body: &Body, facts: &mut Facts<'_, '_>, axis: usize) -> bool {
        let (end, extent) = (self.operands.ends[axis], facts.extent(self.access.tensor, self.access.axes[axis]));
        body.integer(end) == Some(self.tile.shape.extent(axis) as i32) || self.lies_at(body, facts, axis, end, &extent)
    }

    /// Whether an `edge` of the box along `axis`, wherever it cuts the tile, is at the position `wanted` in the tensor.
    fn lies_at(&self, body: &Body, facts: &mut Facts<'_, '_>, axis: usize, edge: Value, wanted: &Linear) -> bool {
        let corner = self.operands.corner[usize::from(self.access.axes[axis])];
        let mut places = vec![facts.form(body, corner).plus(1, &facts.form(body, edge))];
        if let Some((&Op::Span { scale, .. }, &[limit, index])) = body.source(edge) {
            places.insert(0, facts.less_scaled(body, corner, index, scale).plus(1, &facts.form(body, limit)));
        }
        places.iter().any(|place| {
            let gaps = [place.minus(wanted), wanted.minus(place)];
            gaps.iter().all(|gap| facts.prover.is_non_negative(gap, Proof::ForThisLaunch))
        })
    }
}
