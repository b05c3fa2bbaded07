//! Launch options never change a result.

use std::num::NonZeroU32;

use tile_dsl::Simulation;
use tile_dsl::prelude::*;
use tile_dsl::sim::Arch;

use crate::support::on_each_device;
use crate::variants::product;

/// Reads its output, and leaves some of it alone.
#[kernel]
fn accumulate(y: &mut Tensor_3<i32, 1, 4, 16>, x: &Tensor_3<i32, -1, -1, -1>) {
    let (plane, _, _) = y.tile_index();
    if plane != 1 {
        y.store(y.load() + load_tile_like(x, y));
    }
}

#[test]
fn any_view_can_be_passed_in_any_form() {
    on_each_device(|device| {
        let source = device.upload([37, 5, 3], &(0..555).collect::<Vec<i32>>())?;
        let row = device.upload([38], &(0..38).collect::<Vec<i32>>())?;
        let inputs = [
            source.t(),
            source.reshape([3, 5, 37])?,
            source.reshape([3, 5, 37])?.reverse(1),
            row.slice(1..).broadcast([3, 5, 37])?,
        ];
        for (x, form) in
            inputs.into_iter().flat_map(|x| [Form::Pointer, Form::Descriptor, Form::TensorMap].map(|form| (x, form)))
        {
            let mut y = device.upload([3, 37, 12], &[1000; 1332])?;
            let output = y.slice_mut((.., .., 1..11)).step(2, 2).permute([0, 2, 1]).reverse(2);
            accumulate(output.partition::<1, 4, 16>(), x).form("x", form).form("y", form).launch()?;
            let mut expected = [1000; 1332];
            for (place, value) in x.to_vec()?.into_iter().enumerate().filter(|(place, _)| place / 185 != 1) {
                expected[place / 185 * 444 + (36 - place % 37) * 12 + 1 + place / 37 % 5 * 2] += value;
            }
            assert_eq!(y.to_vec()?, expected, "{x:?} as {form:?}");
        }
        Ok(())
    });
}

#[test]
fn only_a_view_that_is_not_row_major_is_copied_for_a_pointer() -> Result<(), Error> {
    let device = Device::open("sim:sm_80")?;
    let (x, mut y) = (device.zeros([9, 8, 8])?, device.zeros([1, 8, 8])?);
    let kernels = |x: ArrayView<'_, i32, 3>, y: ArrayViewMut<'_, i32, 3>| {
        let launch = accumulate(y.partition::<1, 4, 16>(), x).form("x", Form::Pointer).form("y", Form::Pointer);
        let ptx = launch.ptx()?;
        Ok::<_, Error>((device.profile(|| launch.launch())?.launches.len(), ptx))
    };
    let (launches, ptx) = kernels(x.step(0, 2).slice((2..3, .., ..)), y.view_mut())?;
    assert_eq!(launches, 1);
    assert_eq!(kernels(x.slice((..1, .., ..)).reverse(2), y.view_mut())?, (2, ptx.clone()));
    assert_eq!(kernels(x.slice((..1, .., ..)), y.view_mut().permute([0, 2, 1]))?, (3, ptx));
    Ok(())
}

#[test]
fn a_form_for_an_unknown_tensor_is_refused() {
    on_each_device(|device| {
        let (x, mut y) = (device.upload([1, 1, 1], &[1])?, device.zeros([1, 1, 1])?);
        let error = accumulate(y.partition::<1, 4, 16>(), &x).form("z", Form::Pointer).launch().unwrap_err();
        assert_eq!(
            error.to_string(),
            "`accumulate` has no tensor `z` whose form can be chosen; those that it has are y, x"
        );
        assert_eq!(y.to_vec()?, [0]);
        Ok(())
    });
}

/// Multiplies small integers, whose sums are exact in any order, over a grid of 3 by 2 ragged tiles.
fn check_matmul(device: &Device, choose: impl Fn(Launch<'_>) -> Launch<'_>) -> Result<(), Error> {
    let (m, n, k) = (264, 136, 72);
    let numbers =
        |count: usize, period: usize| (0..count).map(|place| (place % period) as f32 - 3.0).collect::<Vec<_>>();
    let (a, b) = (numbers(m * k, 7), numbers(k * n, 11));
    let upload =
        |shape, values: &[f32]| device.upload(shape, &values.iter().copied().map(f16::from_f32).collect::<Vec<_>>());
    let mut c = device.zeros([m, n])?;
    choose(product::<128, 64>(c.partition(), &upload([m, k], &a)?, &upload([k, n], &b)?)).launch()?;
    let product = |place: usize| (0..k).map(|step| a[place / n * k + step] * b[step * n + place % n]).sum();
    assert!(c.to_vec()? == (0..m * n).map(product).collect::<Vec<f32>>());
    Ok(())
}

#[test]
fn the_order_of_tiles_and_the_forms_of_operands_change_no_product() {
    on_each_device(|device| {
        check_matmul(device, |launch| launch.band(2).cluster(1).persistent(false))?;
        check_matmul(device, |launch| launch.band(1).cluster(2).persistent(true))?;
        check_matmul(device, |launch| launch.form("a", Form::Pointer).form("b", Form::Descriptor))?;
        check_matmul(device, |launch| launch.form("a", Form::TensorMap).form("c", Form::TensorMap))
    });
}

#[test]
fn few_multiprocessors_still_cover_every_tile() -> Result<(), Error> {
    for (multiprocessors, cluster) in [(1, 1), (1, 2), (3, 2)] {
        let multiprocessors = NonZeroU32::new(multiprocessors);
        let device = Device::simulator(Simulation { multiprocessors, ..Simulation::of(Arch::Sm90a) })?;
        check_matmul(&device, |launch| launch.cluster(cluster).persistent(true))?;
    }
    Ok(())
}
