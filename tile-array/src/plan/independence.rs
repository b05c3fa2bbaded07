//! Whether a statement touches what another writes.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tile_core::expr::untyped::{Linear, Node, Op};

use super::memory::{Memories, Region};

struct Access {
    region: Region,
    statement: usize,
    writes: bool,
}

/// The earlier and the later of two statements that are not independent, if there are any.
pub fn dependent_pair<'t>(statements: &[(Region, &'t Node)], memories: &mut Memories<'t>) -> Option<[usize; 2]> {
    // Of any two readers, one is not the writer, so a node is followed for two statements at most.
    let (mut accesses, mut readers) = (Vec::new(), FxHashMap::<*const Node, Option<usize>>::default());
    for (statement, (to, value)) in statements.iter().enumerate() {
        accesses.push(Access { region: to.clone(), statement, writes: true });
        let mut pending = vec![*value];
        while let Some(node) = pending.pop() {
            match readers.entry(node) {
                Entry::Vacant(none) => _ = none.insert(Some(statement)),
                Entry::Occupied(mut one) if one.get().is_some_and(|first| first != statement) => _ = one.insert(None),
                Entry::Occupied(_) => continue,
            }
            pending.extend(node.operands());
            if let (&Op::Array(address), Some(buffer)) = (&node.op, node.buffer()) {
                accesses.push(Access {
                    region: memories.region(buffer, address, &node.shape),
                    statement,
                    writes: false,
                });
            }
        }
    }
    accesses.retain(|access| !access.region.is_empty());
    accesses.sort_by_key(|access| (access.region.memory, !access.writes));
    accesses.chunk_by(|a, b| a.region.memory == b.region.memory).find_map(clash)
}

/// Sweeps along one memory, whose writes come first, and compares each access with those that are open where it begins.
fn clash(accesses: &[Access]) -> Option<[usize; 2]> {
    // Columns all span their whole matrix, so they are told apart by their place in a row.
    let pitch = accesses[0].region.address.strides.iter().map(|stride| stride.abs()).max().filter(|&pitch| pitch > 1);
    let spans = [None, pitch].map(|pitch| Vec::from_iter(accesses.iter().map(|it| (span(&it.region, pitch), it))));
    let crowding = |spans: &Vec<([i64; 2], _)>| {
        let (lengths, ends) =
            (spans.iter().map(|([low, high], _)| (high - low + 1) as f64), spans.iter().map(|it| it.0[1]));
        (lengths.sum::<f64>() / (ends.max().unwrap_or(0) + 1) as f64) as u64
    };
    let mut spans = spans.into_iter().min_by_key(crowding)?;
    spans.sort_by_key(|&(span, _)| span);

    let mut open = [Vec::<(i64, &Access)>::new(), Vec::new()];
    for ([low, high], access) in spans {
        for others in &mut open[usize::from(!access.writes)..] {
            others.retain(|&(end, _)| end >= low);
            let mut others = others.iter().map(|other| other.1).filter(|other| other.statement != access.statement);
            if let Some(other) = others.find(|other| other.region.meets(&access.region)) {
                return Some([other.statement.min(access.statement), other.statement.max(access.statement)]);
            }
        }
        open[usize::from(access.writes)].push((high, access));
    }
    None
}

/// Bounds on a region's offsets, or on their remainders by a pitch.
fn span(region: &Region, pitch: Option<i64>) -> [i64; 2] {
    let Some(pitch) = pitch else { return region.span() };
    let strides = region.address.strides.map(|stride| stride % pitch);
    let [low, high] =
        Region { address: Linear { offset: region.address.offset % pitch, strides }, ..region.clone() }.span();
    if low >= 0 && high < pitch { [low, high] } else { [0, pitch - 1] }
}
