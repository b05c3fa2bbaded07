//! A plan, in words.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;
use tile_core::expr::untyped::describe_number;

use crate::kernel::Kernel;
use crate::kernel::design::{Action, Step, Sweep};
use crate::library::Routine;
use crate::plan::Plan;
use crate::plan::memory::{Memory, MemoryId};

/// The kernels that an evaluation becomes. `Display` lists each one's steps.
#[derive(Clone, Debug)]
pub struct Explanation {
    kernels: Vec<String>,
    temporaries: usize,
}

impl Explanation {
    /// How many kernels there are. A product or a scan counts as one, though the library may split it in two.
    pub fn kernels(&self) -> usize {
        self.kernels.len()
    }

    /// How many intermediate arrays they write.
    pub fn temporaries(&self) -> usize {
        self.temporaries
    }

    pub(crate) fn of(plan: &Plan<'_>) -> Explanation {
        let (mut names, mut counts) = (FxHashMap::<MemoryId, String>::default(), [0, 0]);
        for memory in plan.kernels.iter().flat_map(|kernel| &kernel.tensors).map(|tensor| tensor.region.memory) {
            let mut numbered = |kind: usize, word: &str| {
                counts[kind] += 1;
                format!("{word} {}", counts[kind])
            };
            names.entry(memory).or_insert_with(|| match plan.memories.list[memory] {
                Memory::Given(_) => numbered(0, "array"),
                Memory::Temporary(_) => numbered(1, "temporary"),
                Memory::Result(_) => "result".into(),
            });
        }
        let kernels = plan.kernels.iter().map(|kernel| {
            let mut text = String::new();
            write_kernel(&mut text, kernel, &names).expect("a string takes any text");
            text
        });
        Explanation { kernels: kernels.collect(), temporaries: counts[1] }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kernels.is_empty() {
            return write!(f, "no kernels");
        }
        for (position, kernel) in self.kernels.iter().enumerate() {
            write!(f, "{}kernel {}: {kernel}", if position > 0 { "\n" } else { "" }, position + 1)?;
        }
        Ok(())
    }
}

fn write_kernel(out: &mut String, kernel: &Kernel, names: &FxHashMap<MemoryId, String>) -> fmt::Result {
    let Kernel { design, extents, tensors, .. } = kernel;
    match kernel.routine {
        Some((name, _)) if design.library_tensors > 0 => write!(out, "the library's {name}, over {extents:?}")?,
        _ => write!(out, "over {extents:?} in tiles of {:?}", design.tile)?,
    }
    if let Some(first) = design.reduced.iter().next() {
        write!(out, ", reducing axes {:?} ", design.reduced.iter().collect::<Vec<_>>())?;
        match (design.sweep, design.passes()) {
            (Sweep::Whole, _) => write!(out, "within a tile"),
            (Sweep::Loop(_), 1) => write!(out, "in a loop"),
            (Sweep::Loop(_), passes) => write!(out, "in {passes} loops"),
            (Sweep::Share(_), _) => write!(out, "in {} parts", kernel.grid[first]),
        }?;
    }
    let name = |tensor: usize| &names[&tensors[tensor].region.memory];
    for (id, Step { action, operands, element, .. }) in design.steps.iter().enumerate() {
        write!(out, "\n  v{id}: {element} = ")?;
        match action {
            &Action::Constant(bits) => write!(out, "{}", describe_number(*element, bits)),
            &Action::Scalar(scalar) => write!(out, "scalar {}", describe_number(*element, kernel.scalars[scalar])),
            &Action::Load(tensor, _) => write!(out, "load {}", name(tensor)),
            Action::Position { .. } => write!(out, "position"),
            Action::Apply(function) => write!(out, "{}", function.name),
            Action::Choose(axis, _) => write!(out, "concatenate along {axis}"),
            &Action::Gather { tensor, .. } => write!(out, "take from {}", name(tensor)),
            Action::Reduce(fold) => write!(out, "{fold}"),
            Action::Library | Action::Product(..) => match kernel.routine.expect("it starts with one") {
                (scan, Routine::Scan(_)) => write!(out, "{scan} of {}", name(1)),
                (product, _) => write!(out, "{product} of {} and {}", name(1), name(2)),
            },
        }?;
        operands.iter().try_for_each(|operand| write!(out, " v{operand}"))?;
    }
    design.stores.iter().try_for_each(|&(tensor, step)| write!(out, "\n  store v{step} to {}", name(tensor)))
}
