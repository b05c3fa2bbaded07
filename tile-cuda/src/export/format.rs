//! An export's code, and how to launch it.
//!
//! These types are a file format. They mirror the compiler's and share none, so that the compiler is free to change:
//! when it does, `restore` must still make a plan that suits the old code.

use serde::{Deserialize, Serialize};
use tile_core::export::Description;
use tile_core::stored::Format;
use tile_ir::{Kernel, ScalarId, TensorId};
use tile_ptx::{self as ptx, Architecture, Compiled, Target, guards};

pub(super) const FORMAT: Format = Format { name: "tile-dsl kernel", version: 1 };

#[derive(Serialize, Deserialize)]
pub(super) struct Content {
    pub release: String,
    pub kernel: Description,
    pub variants: Vec<Variant>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Variant {
    target: Instructions,
    entry: String,
    threads: u32,
    shared_bytes: u32,
    cluster: u32,
    paired_axis: Option<u8>,
    /// If the kernel is persistent.
    blocks_per_multiprocessor: Option<u32>,
    dependent: bool,
    tensor_maps: Vec<TensorMap>,
    parameters: Vec<Parameter>,
    guards: Guards,
    notes: Notes,
    ptx: String,
}

/// What a launch's report shows.
#[derive(Debug, Serialize, Deserialize)]
struct Notes {
    stages: u32,
    forms: Vec<Passing>,
    assumptions: Vec<String>,
    slow_paths: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Instructions {
    #[serde(rename = "sm_80")]
    Sm80,
    #[serde(rename = "sm_90a")]
    Sm90a,
}

#[derive(Debug, Serialize, Deserialize)]
struct TensorMap {
    tensor: u32,
    element_bytes: u32,
    axes: Vec<u8>,
    box_extents: [u32; 5],
    swizzle_bytes: u32,
}

#[derive(Debug, Serialize, Deserialize)]
struct Guards {
    grid_rank: usize,
    /// One for each tensor.
    forms: Vec<Form>,
    facts: Vec<Fact>,
    ranges: Vec<Range>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Fact {
    tensor: u32,
    property: Property,
    holds: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Form {
    unit_axis: Option<u8>,
    alignment: u8,
    packed_axes: u8,
    narrow: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Range {
    terms: Vec<Term>,
    least: Option<i64>,
    most: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Term {
    of: Quantity,
    offset: i32,
    shift: u8,
    weight: i32,
}

/// A field of the compiler's, and what the file holds for it.
trait Stored<T> {
    fn store(value: T) -> Self;
    fn restore(self) -> T;
}

impl<T> Stored<T> for T {
    fn store(value: T) -> T {
        value
    }

    fn restore(self) -> T {
        self
    }
}

macro_rules! ids {
    ($($Id:ident)*) => {$(
        impl Stored<$Id> for u32 {
            fn store(id: $Id) -> u32 {
                id.as_u32()
            }

            fn restore(self) -> $Id {
                $Id::from_u32(self)
            }
        }
    )*};
}

ids!(TensorId ScalarId);

/// Declares the file's copy of an enum, with names for its fields, and the conversions.
macro_rules! mirror {
    ($Name:ident of $Own:ty { $($Variant:ident $(($($field:ident: $Field:ty),*))?,)* }) => {
        #[derive(Clone, Copy, Debug, Serialize, Deserialize)]
        #[serde(tag = "kind", rename_all = "snake_case")]
        enum $Name {
            $($Variant $({ $($field: $Field),* })?,)*
        }

        impl Stored<$Own> for $Name {
            fn store(value: $Own) -> $Name {
                type Own = $Own;
                match value {
                    $(Own::$Variant $(($($field),*))? => $Name::$Variant $({ $($field: Stored::store($field)),* })?,)*
                }
            }

            fn restore(self) -> $Own {
                type Own = $Own;
                match self {
                    $($Name::$Variant $({ $($field),* })? => Own::$Variant $(($($field.restore()),*))?,)*
                }
            }
        }
    };
}

mirror!(Quantity of guards::Quantity {
    Extent(tensor: u32, axis: u8),
    Scalar(scalar: u32),
    GridSize(axis: u8),
});

mirror!(Passing of ptx::Form {
    Pointer,
    Descriptor,
    TensorMap,
});

mirror!(Property of guards::Property {
    Contiguous,
    Mappable,
    Slidable(axis: u8),
    NarrowWith(overhang: [u32; 6]),
    Single(axis: u8),
    Repeats(axis: u8),
    Closest(axis: u8),
});

mirror!(Parameter of ptx::Parameter {
    Address(tensor: u32),
    Extent(tensor: u32, axis: u8),
    NarrowStride(tensor: u32, axis: u8),
    WideStride(tensor: u32, axis: u8),
    Scalar(scalar: u32),
    WideScalar(scalar: u32),
    GridSize(axis: u8),
    GridMultiplier(axis: u8, paired: bool),
    GridShift(axis: u8, paired: bool),
    Turns(paired_axis: Option<u8>),
    ErrorAddress,
    ErrorTag,
});

impl Variant {
    pub fn of(compiled: &Compiled, target: &Target) -> Variant {
        let Compiled {
            ptx,
            entry,
            threads,
            shared_bytes,
            cluster,
            tensor_maps,
            parameters,
            guards,
            paired_axis,
            resident_blocks,
            is_dependent,
            choices: ptx::Choices { stages, forms, assumptions, slow_paths, placements: _ },
        } = compiled.clone();
        let tensor_maps = tensor_maps.into_iter().map(|map| {
            let ptx::TensorMapPlan { tensor, element_bytes, axes, box_extents, swizzle_bytes } = map;
            TensorMap { tensor: tensor.as_u32(), element_bytes, axes: axes.to_vec(), box_extents, swizzle_bytes }
        });
        Variant {
            target: match target.architecture {
                Architecture::Sm80 => Instructions::Sm80,
                Architecture::Sm90a => Instructions::Sm90a,
            },
            entry,
            threads,
            shared_bytes,
            cluster,
            paired_axis,
            blocks_per_multiprocessor: resident_blocks.map(|blocks| blocks.div_ceil(target.multiprocessors)),
            tensor_maps: tensor_maps.collect(),
            parameters: parameters.into_iter().map(Stored::store).collect(),
            guards: Guards::of(guards),
            dependent: is_dependent,
            notes: Notes { stages, forms: forms.into_iter().map(Stored::store).collect(), assumptions, slow_paths },
            ptx,
        }
    }

    pub fn architecture(&self) -> Architecture {
        match self.target {
            Instructions::Sm80 => Architecture::Sm80,
            Instructions::Sm90a => Architecture::Sm90a,
        }
    }

    /// The plan for a device with so many multiprocessors.
    pub fn restore(&self, kernel: &Kernel, multiprocessors: u32) -> Compiled {
        let tensor_maps = self.tensor_maps.iter().map(|map| ptx::TensorMapPlan {
            tensor: map.tensor.restore(),
            element_bytes: map.element_bytes,
            axes: map.axes[..].into(),
            box_extents: map.box_extents,
            swizzle_bytes: map.swizzle_bytes,
        });
        let resident = self.blocks_per_multiprocessor.map(|blocks| blocks * multiprocessors);
        Compiled {
            ptx: self.ptx.clone(),
            entry: self.entry.clone(),
            threads: self.threads,
            shared_bytes: self.shared_bytes,
            cluster: self.cluster,
            tensor_maps: tensor_maps.collect(),
            parameters: self.parameters.iter().map(|&parameter| parameter.restore()).collect(),
            guards: self.guards.for_kernel(kernel),
            paired_axis: self.paired_axis,
            is_dependent: self.dependent,
            choices: ptx::Choices {
                stages: self.notes.stages,
                forms: self.notes.forms.iter().map(|&form| form.restore()).collect(),
                assumptions: self.notes.assumptions.clone(),
                slow_paths: self.notes.slow_paths.clone(),
                placements: Vec::new(),
            },
            resident_blocks: resident.map(|blocks| ptx::whole_clusters(blocks, self.cluster)),
        }
    }
}

impl Guards {
    fn of(guards::Guards { grid_rank, forms, properties, ranges }: guards::Guards) -> Guards {
        let forms = forms.into_iter().map(|(_, form)| {
            let guards::TensorForm { unit_axis, alignment, packed_axes, narrow } = form;
            Form { unit_axis, alignment, packed_axes, narrow }
        });
        let facts = properties.into_iter().map(|(tensor, property, holds)| Fact {
            tensor: tensor.as_u32(),
            property: Stored::store(property),
            holds,
        });
        let term = |guards::Term { quantity, offset, shift, weight }| Term {
            of: Stored::store(quantity),
            offset,
            shift,
            weight,
        };
        let bound = |bound: i64| (bound.abs() != i64::MAX).then_some(bound);
        let ranges = ranges.into_iter().map(|(terms, least, most)| Range {
            terms: terms.into_iter().map(term).collect(),
            least: bound(least),
            most: bound(most),
        });
        Guards { grid_rank, forms: forms.collect(), facts: facts.collect(), ranges: ranges.collect() }
    }

    fn for_kernel(&self, kernel: &Kernel) -> guards::Guards {
        let forms = kernel.tensors.values().zip(&self.forms).map(|(parameter, form)| {
            let Form { unit_axis, alignment, packed_axes, narrow } = *form;
            (parameter.clone(), guards::TensorForm { unit_axis, alignment, packed_axes, narrow })
        });
        let properties = self.facts.iter().map(|fact| (fact.tensor.restore(), fact.property.restore(), fact.holds));
        let term = |&Term { of, offset, shift, weight }| guards::Term { quantity: of.restore(), offset, shift, weight };
        let ranges = self.ranges.iter().map(|Range { terms, least, most }| {
            (terms.iter().map(term).collect(), least.unwrap_or(-i64::MAX), most.unwrap_or(i64::MAX))
        });
        guards::Guards {
            grid_rank: self.grid_rank,
            forms: forms.collect(),
            properties: properties.collect(),
            ranges: ranges.collect(),
        }
    }
}
