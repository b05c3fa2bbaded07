use tile_array::prelude::*;
use tile_dsl::prelude::*;

pub fn run(a: &Array<f32, 2>, x: &Array<f32, 1>) -> Result<Array<f32, 2>, Error> {
    a.matmul(x).eval() // mistake
}

fn main() {}
