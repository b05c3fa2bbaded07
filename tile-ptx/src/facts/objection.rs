//! For code that cannot be compiled again: which other launches it serves, and why not the rest.

use tile_ir::Arguments;

use super::form::{Property, TensorForm};
use super::guard::{Guards, sum};

impl Guards {
    /// Takes on a launch's grid rank and forms wherever they promise all that the code rests on, and more.
    pub fn narrow_to(&mut self, arguments: &Arguments<'_>) {
        self.grid_rank = self.grid_rank.min(arguments.grid.rank());
        // These answers only choose among codes that are right for any strides.
        self.properties.retain(|it| !matches!(it, (_, Property::Closest(_), _) | (_, Property::Repeats(_), false)));
        for ((parameter, form), argument) in self.forms.iter_mut().zip(arguments.tensors) {
            let given = TensorForm::of(parameter, argument);
            if form.unit_axis.is_none_or(|axis| given.unit_axis == Some(axis))
                && given.alignment >= form.alignment
                && given.packed_axes >= form.packed_axes
                && given.narrow >= form.narrow
            {
                *form = given;
            }
        }
    }

    /// The first way in which a launch differs from those that the code was compiled for, unless the guards hold.
    pub fn objection(&self, arguments: &Arguments<'_>) -> Option<String> {
        if self.hold(arguments) {
            return None;
        }
        let rank = arguments.grid.rank();
        let grid = (rank != self.grid_rank).then(|| {
            format!("the last axis of the grid with several blocks is {}, not {}", rank - 1, self.grid_rank - 1)
        });
        let forms = self.forms.iter().zip(arguments.tensors).filter_map(|((parameter, form), argument)| {
            let pairs = facts(TensorForm::of(parameter, argument)).into_iter().zip(facts(*form));
            let (given, expected) = pairs.into_iter().find(|(given, expected)| given != expected)?;
            Some(format!("`{}` has {given}, not {expected}", parameter.name))
        });
        let properties = self.properties.iter().filter(|it| self.has(it.0, it.1, arguments) != it.2);
        let properties = properties.map(|&(tensor, property, expected)| {
            let name = &self.forms[tensor.as_u32() as usize].0.name;
            format!("it is for a `{name}` that is {}{property}", if expected { "" } else { "not " })
        });
        let ranges = self.ranges.iter().filter_map(|&(ref terms, least, most)| {
            let value = sum(terms, arguments);
            let limit = if value < least { format!("at least {least}") } else { format!("at most {most}") };
            let formula = self.spell(terms);
            (!(least..=most).contains(&value)).then(|| format!("`{formula}` is {value}, not {limit}"))
        });
        Some(grid.into_iter().chain(forms).chain(properties).chain(ranges).next().unwrap_or_default())
    }
}

fn facts(TensorForm { unit_axis, alignment, packed_axes, narrow }: TensorForm) -> [String; 4] {
    [
        unit_axis.map_or("no stride of 1".into(), |axis| format!("a stride of 1 along axis {axis}")),
        format!("an alignment of {alignment} bytes"),
        format!("{packed_axes} last axes with row-major strides"),
        format!("{}-bit offsets", if narrow { 32 } else { 64 }),
    ]
}
