use tile_array::prelude::*;
use tile_dsl::prelude::*;

pub fn run(mut x: Array<f32, 2>) -> Result<(), Error> {
    x.assign(x.t() * 2.0) // mistake
}

fn main() {}
