//! Checks that a kernel is well formed.
//!
//! Structure, for a graph of any op:
//! - each instruction and each region appears once;
//! - a value is defined before it is used, in the same region or one around it;
//! - loops and branches have the right regions, operands, parameters and results, and other ops have no regions;
//! - each exit has somewhere to go, and takes the types that are expected there.
//!
//! Types, for each [`Op`]:
//! - operands and results have the number, elements and shapes that the op's documentation gives;
//! - axes exist, constants fit their type, and only `f32` and `f64` take a rounding mode;
//! - the tensors, scalars and checks that it names exist, and a store's tensor is writable.
//!
//! It cannot check that an access stays inside its tensor. [`View`](crate::View)s see to that.

mod access;
mod structure;
mod types;

use std::fmt;

pub use structure::{Control, verify_structure};
pub use types::verify_types;

use crate::{Inst, Kernel, Location, Op, Region, Type, Values};

/// What a [`Problem`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    /// An instruction.
    Inst(Inst),
    /// A region's parameters or exit.
    Region(Region),
}

/// One fault in a graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Where in the graph it is.
    pub entity: Entity,
    /// The line of that instruction, or of the one that owns that region.
    pub location: Location,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.entity {
            Entity::Inst(inst) => write!(f, "{}: {inst}: {}", self.location, self.message),
            Entity::Region(region) => write!(f, "{}: {region}: {}", self.location, self.message),
        }
    }
}

/// Why a kernel is not well formed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{kernel}` is not well formed:{}", problems.iter().map(|problem| format!("\n  {problem}")).collect::<String>())]
pub struct VerifyError {
    /// The kernel's name.
    pub kernel: String,
    /// Everything that is wrong with it.
    pub problems: Vec<Problem>,
}

/// Checks a kernel, traced or prepared.
pub fn verify(kernel: &Kernel) -> Result<(), VerifyError> {
    let graph = &kernel.body;
    let mut problems = verify_structure(graph, Op::control);
    // Types mean little in a graph that may not even be a tree.
    if problems.is_empty() {
        graph.walk(graph.root(), &mut |inst, data| {
            let types = |values: &Values| values.iter().map(|&value| graph.type_of(value)).collect::<Vec<Type>>();
            if let Err(message) = verify_types(kernel, &data.op, &types(&data.operands), &types(&data.results)) {
                problems.push(Problem { entity: Entity::Inst(inst), location: data.location, message });
            }
        });
    }
    if problems.is_empty() { Ok(()) } else { Err(VerifyError { kernel: kernel.name.clone(), problems }) }
}

/// Types in parentheses, for a message.
fn list(types: &[Type]) -> String {
    format!("({})", types.iter().map(Type::to_string).collect::<Vec<_>>().join(", "))
}
