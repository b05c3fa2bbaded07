use tile_array::prelude::*;
use tile_dsl::prelude::*;

fn main() -> Result<(), Error> {
    let (x, gain) = (Device::cpu().zeros::<f32, 1>([4])?, 2.0);
    x.map(move |x| x * gain).eval().map(drop) // mistake
}
