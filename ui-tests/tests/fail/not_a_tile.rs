use tile_dsl::prelude::*;

#[kernel]
fn kernel(out: &mut Tensor_1<f32, 64>) {
    out.store(exp(1.0f32)); // mistake
}

fn main() {}
