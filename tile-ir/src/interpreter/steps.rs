//! A region as the interpreter runs it. Element-wise ops in a row go over their tiles together, one strip at a time, so
//! that what one hands to the next stays in the first-level cache.

use std::ops::Range;

use super::slots::Slots;
use super::words;
use crate::{Element, Graph, Inst, Op, Region, Value};

/// The elements of a strip. A dozen of them fit that cache, and each is long enough to hide the choice of its loop.
const STRIP: usize = 512;

#[derive(Clone, Debug)]
pub(super) enum Step {
    /// So many strips of each of these.
    Strips(usize, Vec<StripOp>),
    Whole(Inst),
}

/// An element-wise op, an [`Op::Span`] or the broadcast of a scalar, with all that running it needs.
#[derive(Clone, Debug)]
pub(super) struct StripOp {
    pub op: Op,
    /// That of its first operand, and that of its result.
    pub elements: [Element; 2],
    pub inputs: [Place; 3],
    pub out: Place,
    pub result: Value,
    /// The unlikely mask without which it is not needed.
    pub mask: Option<Value>,
}

/// Where the strips of a value lie. A scalar or a repeated number is the same for all of them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    start: usize,
    words: usize,
    stride: usize,
}

impl Place {
    #[inline(always)]
    pub fn of(self, strip: usize) -> Range<usize> {
        let start = self.start + strip * self.stride;
        start..start + self.words
    }
}

/// Tiles of one run have equally many elements and places are used again only at one size, so a strip's words belong to
/// the same strip of every value that shares them.
pub(super) fn steps(graph: &Graph, region: Region, slots: &Slots) -> Vec<Step> {
    let mut steps = Vec::new();
    for &id in &graph[region].insts {
        let inst = &graph[id];
        let is_in_strips = match inst.op {
            Op::Broadcast(_) => graph.type_of(inst.operands[0]).is_scalar(),
            ref op => op.is_element_wise() || matches!(op, Op::Span { .. }),
        };
        match inst.results.first() {
            Some(&result) if slots.small_constant(graph, result).is_some() => {}
            Some(&result)
                if matches!(inst.op, Op::Reshape | Op::Cast | Op::Bitcast)
                    && slots.of(result) == slots.of(inst.operands[0]) => {}
            Some(&result) if is_in_strips => {
                let strips = graph.type_of(result).shape.elements().div_ceil(STRIP);
                let place = |value: Value| {
                    let (slot, ty) = (slots.of(value), graph.type_of(value));
                    let words = slot.len().min(STRIP * words::width(ty.element));
                    Place { start: slot.start, words, stride: if words < slot.len() { words } else { 0 } }
                };
                let op = StripOp {
                    op: inst.op.clone(),
                    elements: [inst.operands[0], result].map(|value| graph.type_of(value).element),
                    inputs: [0, 1, 2]
                        .map(|position| inst.operands.get(position).map_or(Place::default(), |&it| place(it))),
                    out: place(result),
                    result,
                    mask: slots.shortcuts.mask_of(id),
                };
                match steps.last_mut() {
                    Some(Step::Strips(count, ops)) if *count == strips => ops.push(op),
                    _ => steps.push(Step::Strips(strips, vec![op])),
                }
            }
            _ => steps.push(Step::Whole(id)),
        }
    }
    steps
}
