use tile_array::prelude::*;
use tile_dsl::prelude::*;

pub fn run(x: &mut Array<f32, 1>) {
    let cell = x.cell();
    std::thread::scope(|scope| drop(scope.spawn(move || cell.assign(1.0)))); // mistake
}

fn main() {}
