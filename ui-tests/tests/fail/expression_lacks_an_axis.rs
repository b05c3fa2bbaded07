use tile_array::prelude::*;
use tile_dsl::prelude::*;

pub fn run(x: &Array<f32, 2>) -> Result<Array<f32, 1>, Error> {
    x.sum_along(Axis::<2>).eval() // mistake
}

fn main() {}
