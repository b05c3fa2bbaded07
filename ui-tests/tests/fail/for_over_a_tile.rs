use tile_dsl::prelude::*;

#[kernel]
fn kernel(out: &mut Tensor_1<f32, 64>) {
    for _ in out.load() {} // mistake
}

fn main() {}
