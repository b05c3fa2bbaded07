//! Mends the results that a hidden NaN or infinity has spoilt.
//!
//! The forward pass multiplies each hidden value in a tile by zero, as tensor cores must. One that is not finite so
//! reaches every query of the tile. This kernel therefore looks at one query of each tile, and almost always stops there.

use tile_dsl::prelude::*;

use super::parts::{Inputs, Owned, Running, load_head};
use super::{M, N};

/// The queries in a tile of the forward pass. Here `M` is 1.
pub const QUERIES: i32 = chosen(3);

/// Works each query out again by itself, from just the keys that it sees.
#[kernel]
pub fn attention_repair<E: Float>(mut out: Owned<'_, E, QUERIES>, x: Inputs<'_, E>) {
    if reduce_all(out.first_row().is_finite(), Axis::<0>) {
        return;
    }
    let (here, Known(chunks)) = (out.spot(), x.chunks);
    let there = here.across(x.offsets, x.k.extent(2)).at_head(here.head / x.group.0);
    let (queries, keys, values) = (here.rows(x.q), there.rows(x.k), there.rows(x.v));
    let first = here.index * resolved(QUERIES);
    for row in 0..(queries.extent(0) - first).min(resolved(QUERIES)) {
        let (start, end) = x.window.of_tile(first + row, queries.extent(0), keys.extent(0)).seen();
        let [keys, values] = [keys, values].map(|rows| rows.slice((start..end, ..)));
        let (q, mut running) = (load_head::<E, M>(queries, first + row, chunks), Running::new(chunks));
        for j in 0..(end - start).div_ceil(resolved(N)) {
            let is_key = (iota(shape![N]) + j * resolved(N)).lt(end - start);
            let pairs = q.iter().zip(load_head::<E, N>(keys, j, chunks));
            let terms = pairs.map(|(q, k)| k.cast::<f32>() * reduce_sum(q.cast::<f32>(), Axis::<0>).spread(Axis::<0>));
            let dots = reduce_sum(terms.reduce(|a, b| a + b).expect("there is a chunk"), Axis::<1>);
            let scores = select(is_key, dots, f32::NEG_INFINITY).spread(Axis::<0>);
            running.add(scores, x.scale, || load_head(values, j, chunks));
        }
        out.store_at(row, &running.mean());
    }
}
