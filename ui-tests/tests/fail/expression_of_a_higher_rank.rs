use tile_array::prelude::*;
use tile_dsl::prelude::*;

pub fn run(row: &mut Array<f32, 1>, x: &Array<f32, 2>) -> Result<(), Error> {
    row.assign(x * 2.0) // mistake
}

fn main() {}
