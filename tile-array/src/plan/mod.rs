//! From statements to the kernels that carry them out, in order.

pub mod fuse;
pub mod graph;
pub mod group;
mod independence;
mod lower;
pub mod memory;

use rustc_hash::FxHashMap;
use tile_core::expr::untyped as tree;

pub use independence::dependent_pair;

use self::graph::{Graph, Op};
use self::lower::{Stage, Write};
use self::memory::{Memories, Memory, MemoryId, Region};
use crate::kernel::{Appetite, Kernel, Role, describe};

/// Each statement is compared with the earlier ones of its stage, so a stage has no more than these.
const STAGE_STATEMENTS: usize = 256;

pub struct Plan<'t> {
    pub memories: Memories<'t>,
    pub kernels: Vec<Kernel>,
    appetite: Appetite,
}

impl<'t> Plan<'t> {
    /// Plans statements that each see the results of those before. A value has the shape of its region.
    pub fn new(statements: &[(Region, &'t tree::Node)], memories: Memories<'t>, appetite: Appetite) -> Plan<'t> {
        let (mut plan, mut stage) = (Plan { memories, kernels: Vec::new(), appetite }, Stage::new(appetite));
        for (to, value) in statements.iter().filter(|(to, _)| !to.is_empty()) {
            // A stage with no statements takes any.
            while stage.writes.len() == STAGE_STATEMENTS || stage.assign(to, value, &mut plan.memories).is_err() {
                let full = std::mem::replace(&mut stage, Stage::new(appetite));
                plan.add(&full.graph, full.writes);
            }
        }
        plan.add(&stage.graph, stage.writes);
        plan
    }

    /// Adds the kernels of a stage. A write that would destroy what is still to be read goes to a temporary, and is
    /// copied from there once the others are done.
    fn add(&mut self, graph: &Graph, mut writes: Vec<Write>) {
        let (mut copies, mut last_writes) = (Graph::default(), Vec::new());
        loop {
            let fused = fuse::fuse(graph, &writes, &mut self.memories);
            let kernels: Vec<_> = fused.groups.iter().map(|it| describe(graph, &fused, it, self.appetite)).collect();
            let too_soon = writes_too_soon(&kernels);
            if too_soon.is_empty() {
                self.kernels.extend(kernels);
                break;
            }
            for write in too_soon {
                let (element, to) = (graph[writes[write].node].element, &mut writes[write].to);
                let staging = self.memories.add(Memory::Temporary, element, &to.shape);
                let staged = copies.add_flat(Op::Memory(staging.memory), element, staging.address);
                let node = copies.add(Op::Copy, element, &to.shape, &[staged]).node;
                last_writes.push(Write { node, to: std::mem::replace(to, staging) });
            }
        }
        if !last_writes.is_empty() {
            self.add(&copies, last_writes);
        }
    }
}

/// The writes that change an element whose old value their own kernel reads at another position, or a later one at all.
fn writes_too_soon(kernels: &[Kernel]) -> Vec<usize> {
    let (mut still_read, mut writes) = (FxHashMap::<MemoryId, Vec<&Region>>::default(), Vec::new());
    for tensors in kernels.iter().rev().map(|kernel| &kernel.tensors) {
        for old in tensors.iter().filter(|tensor| tensor.role == Role::Old) {
            still_read.entry(old.region.memory).or_default().push(&old.region);
        }
        for tensor in tensors {
            if let Role::Written { write: Some(write), .. } = tensor.role
                && still_read.get(&tensor.region.memory).is_some_and(|it| it.iter().any(|it| it.meets(&tensor.region)))
            {
                writes.push(write);
            }
        }
    }
    writes.sort_unstable();
    writes.dedup();
    writes
}
