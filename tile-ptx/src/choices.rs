//! What the compiler chose for a kernel and why, in words.

use tile_ir::{Kernel, TensorId};

use crate::Form;
use crate::facts::{MAX_VECTOR_BYTES, Oracle};
use crate::placements::{Placement, placements};
use crate::plan::{Cast, Plan};
use crate::step::{BodyExt, Step};

/// What a person who is tuning a kernel would want to know of its code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    /// Loop steps whose loads are in flight at once, or 1.
    pub stages: u32,
    /// How each tensor is passed.
    pub forms: Vec<Form>,
    /// The facts about a launch that the code is specialised on.
    pub assumptions: Vec<String>,
    /// Each fast path that was not taken, and why.
    pub slow_paths: Vec<String>,
    /// Where each tile lies in registers.
    pub placements: Vec<Placement>,
}

impl Choices {
    pub(crate) fn of(kernel: &Kernel, plan: &Plan, oracle: &Oracle<'_>) -> Choices {
        let form = |tensor: TensorId| match () {
            () if plan.maps().any(|map| map.tensor == tensor) => Form::TensorMap,
            () if plan.casts.contains(&Cast::Pointer(tensor)) => Form::Pointer,
            () => Form::Descriptor,
        };
        let body = &plan.schedule.body;
        let [uses_tensor_cores, multiplies_by_hand] =
            [Step::TensorMma, Step::ScalarMma].map(|step| body.holds(body.root(), |inst| inst.op == step));
        let mut slow_paths = Vec::new();
        if multiplies_by_hand {
            slow_paths.push("no tensor cores for a product: its type has none, or it has under 32 bytes of k".into());
        }
        if let Some(obstacle) = plan.obstacle.as_ref().filter(|_| uses_tensor_cores) {
            slow_paths.push(format!("no TMA or `wgmma`: {obstacle}"));
        }
        if uses_tensor_cores && plan.stages == 1 {
            let reason = "that needs a `for` loop, rows aligned to 4 bytes, and room for a second stage";
            slow_paths.push(format!("no factor is loaded ahead of its product: {reason}"));
        }
        for (tensor, parameter) in kernel.tensors.iter().filter(|(_, parameter)| !parameter.extents.is_empty()) {
            let (name, form) = (&parameter.name, oracle.form(tensor));
            if form.unit_axis.is_none() {
                slow_paths.push(format!("no vector accesses to `{name}`: none of its axes has a stride of 1"));
            } else if u32::from(form.alignment) < MAX_VECTOR_BYTES {
                let bytes = form.alignment;
                slow_paths.push(format!(
                    "no 16-byte accesses to `{name}`: its address or a stride is aligned to only {bytes}"
                ));
            }
            if !form.narrow {
                slow_paths.push(format!("no 32-bit offsets into `{name}`: it spans 2^31 elements or more"));
            }
        }
        let forms = kernel.tensors.keys().map(form).collect();
        let placements = placements(&plan.schedule);
        Choices { stages: plan.stages, forms, assumptions: oracle.assumptions(), slow_paths, placements }
    }
}
