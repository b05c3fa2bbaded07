use tile_array::prelude::*;
use tile_dsl::prelude::*;

pub fn run(x: &Array<f32, 1>, y: &Array<f64, 1>) -> Result<Array<f32, 1>, Error> {
    (x + y).eval() // mistake
}

fn main() {}
