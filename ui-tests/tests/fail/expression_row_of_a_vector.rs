use tile_array::prelude::*;
use tile_dsl::prelude::*;

pub fn run(x: &Array<f32, 1>) -> Result<Array<f32, 1>, Error> {
    x.row(0).eval() // mistake
}

fn main() {}
