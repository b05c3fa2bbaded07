//! The compiler from tile IR to PTX: a pure function, whose output is the same to the byte on every run.
//!
//! | Step | Module |
//! |---|---|
//! | Fold, share and hoist; prove masks and checks away | `simplify`, with `facts` |
//! | Make rings of the loads that feed `mma`; split off the loop steps that need a mask | `schedule` |
//! | Choose layouts, convert between them, allocate shared memory, place barriers | `schedule`, with `layout` |
//! | Spell it out as instructions, and print them | `emit`, then `ptx` |

mod choices;
mod compiled;
mod emit;
mod error;
mod facts;
mod hopper;
mod layout;
mod placements;
mod plan;
mod ptx;
mod rewrite;
mod schedule;
mod simplify;
mod step;
mod target;
mod tensor_map;
mod verify;

pub use choices::Choices;
pub use compiled::{Compiled, ErrorWord, Parameter, whole_clusters};
pub use error::CompileError;
pub use placements::Placement;
pub use target::{Architecture, Form, Options, Target};
pub use tensor_map::{TensorMapPlan, TensorMapView};
use tile_ir::{Arguments, Kernel};

use crate::facts::Oracle;
use crate::step::Step;
use crate::tensor_map::MAX_MAP_RANK;

/// What compiled code assumes of its launches. Exports store these, so what each one means must never change.
pub mod guards {
    pub use crate::facts::{Guards, Property, Quantity, TensorForm, Term};
}

const MAX_WARPS: u32 = 32;
const MAX_STAGES: u32 = 16;
const MAX_BAND: u32 = 1024;
const TENSOR_MAP_BYTES: usize = 128;
const MAX_PARAMETER_BYTES: usize = 4096;

/// Compiles the kernel of a prepared [`tile_ir::Program`], for launches like the one with these `arguments`.
/// [`Compiled::accepts`] says which those are.
pub fn compile(
    kernel: &Kernel,
    arguments: &Arguments<'_>,
    target: &Target,
    options: &Options,
) -> Result<Compiled, CompileError> {
    check_options(kernel, options)?;
    let mut oracle = Oracle::new(kernel, arguments);
    let body = simplify::simplify(kernel, &kernel.body.map_ops(|op| Step::Tile(op.clone())), &mut oracle);
    verify::verify_body(kernel, &body);
    let plan = schedule::schedule(kernel, &body, &mut oracle, target, options)?;
    let emit::Emitted { listing, parameters } = emit::emit(kernel, &plan, &oracle, target.architecture)?;

    let tensor_maps: Vec<TensorMapPlan> = plan.maps().cloned().collect();
    let maps_bytes = TENSOR_MAP_BYTES * tensor_maps.len();
    let needed = parameters.iter().fold(maps_bytes, |end, next| end.next_multiple_of(next.bytes()) + next.bytes());
    if needed > MAX_PARAMETER_BYTES {
        return Err(CompileError::Parameters { kernel: kernel.name.clone(), needed, limit: MAX_PARAMETER_BYTES });
    }
    let (entry, threads, paired_axis) =
        (ptx::entry_name(&kernel.name), plan.threads(), plan.order.pair.map(|pair| pair.axis));
    let cluster = 1 + u32::from(paired_axis.is_some());
    let resident =
        plan.blocks_per_multiprocessor.filter(|_| plan.order.persistent).map(|blocks| blocks * target.multiprocessors);
    let text = ptx::Entry {
        name: &entry,
        architecture: target.architecture,
        threads,
        cluster,
        blocks_per_multiprocessor: plan.blocks_per_multiprocessor,
        tensor_maps: tensor_maps.len(),
        parameters: &parameters,
        uses_shared: plan.shared_bytes > 0,
        listing: &listing,
    };
    Ok(Compiled {
        ptx: text.to_string(),
        entry,
        threads,
        shared_bytes: plan.shared_bytes,
        cluster,
        tensor_maps,
        parameters,
        is_dependent: plan.is_dependent,
        choices: Choices::of(kernel, &plan, &oracle),
        guards: oracle.into_guards(),
        paired_axis,
        resident_blocks: resident.map(|blocks| whole_clusters(blocks, cluster)),
    })
}

fn check_options(kernel: &Kernel, options: &Options) -> Result<(), CompileError> {
    let kernel = || kernel.name.clone();
    if let Some(warps) = options.warps.filter(|&warps| !warps.is_power_of_two() || warps > MAX_WARPS) {
        return Err(CompileError::Warps { kernel: kernel(), warps });
    }
    if let Some(stages) = options.stages.filter(|stages| !(1..=MAX_STAGES).contains(stages)) {
        return Err(CompileError::Stages { kernel: kernel(), stages });
    }
    if let Some(value) = options.band.filter(|&band| !band.is_power_of_two() || band > MAX_BAND) {
        return Err(CompileError::Order {
            kernel: kernel(),
            option: "band",
            value,
            allowed: "a power of two up to 1024",
        });
    }
    if let Some(value) = options.cluster.filter(|cluster| !(1..=2).contains(cluster)) {
        return Err(CompileError::Order { kernel: kernel(), option: "cluster", value, allowed: "1 or 2" });
    }
    Ok(())
}
