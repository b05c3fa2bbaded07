//! Host arrays and their views, against a model that copies at every step.

use std::array;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tile_dsl::array::LayoutError;
use tile_dsl::prelude::*;

use crate::support::on_each_device;

/// The elements of a view, in row-major order. Each is its own place in the array.
#[derive(Debug)]
struct Model<const R: usize> {
    shape: [usize; R],
    values: Vec<i32>,
}

fn indices<const R: usize>(shape: [usize; R]) -> impl Iterator<Item = [usize; R]> {
    let inner = move |axis: usize| shape[axis + 1..].iter().product::<usize>();
    (0..shape.iter().product()).map(move |place: usize| array::from_fn(|axis| place / inner(axis) % shape[axis]))
}

impl<const R: usize> Model<R> {
    fn counting(shape: [usize; R]) -> Self {
        Model { shape, values: (0..shape.iter().product::<usize>() as i32).collect() }
    }

    fn get(&self, index: [usize; R]) -> i32 {
        self.values[(0..R).fold(0, |place, axis| place * self.shape[axis] + index[axis])]
    }

    fn gather<const S: usize>(&self, shape: [usize; S], source: impl Fn([usize; S]) -> [usize; R]) -> Model<S> {
        Model { shape, values: indices(shape).map(|index| self.get(source(index))).collect() }
    }

    /// Gives one axis a new extent, and says where each of its indices comes from.
    fn along(&self, axis: usize, extent: usize, source: impl Fn(usize) -> usize) -> Self {
        self.gather(with(self.shape, axis, extent), |index| with(index, axis, source(index[axis])))
    }

    /// Whether any strides describe these elements.
    fn is_strided(&self) -> bool {
        let stride = |axis| self.get(with([0; R], axis, 1)) - self.values[0];
        let offset = |index: [usize; R]| -> i32 {
            (0..R).filter(|&axis| index[axis] > 0).map(|axis| index[axis] as i32 * stride(axis)).sum()
        };
        indices(self.shape).all(|index| self.get(index) == self.values[0] + offset(index))
    }
}

fn with<const R: usize>(mut index: [usize; R], axis: usize, value: usize) -> [usize; R] {
    index[axis] = value;
    index
}

fn counting<const R: usize>(shape: [usize; R]) -> Array<i32, R> {
    Device::auto().unwrap().upload(shape, &Model::counting(shape).values).unwrap()
}

fn check<const R: usize>(view: ArrayView<'_, i32, R>, model: &Model<R>) {
    assert_eq!((view.shape(), view.len()), (model.shape, model.values.len()));
    assert_eq!(view.to_vec().unwrap(), model.values, "{view:?}");
    assert_eq!(view.is_contiguous(), model.values.is_sorted_by(|first, next| first + 1 == *next), "{view:?}");
}

/// Applies the change that three arbitrary numbers pick, to a view and to its model.
fn change<'a>(
    view: ArrayView<'a, i32, 3>,
    model: &Model<3>,
    (kind, axis, a, b): (u8, usize, usize, usize),
) -> (ArrayView<'a, i32, 3>, Model<3>) {
    let (shape, extent) = (model.shape, model.shape[axis]);
    match kind {
        0 => (view.t(), model.gather([shape[2], shape[1], shape[0]], |[i, j, k]| [k, j, i])),
        1 => (view.permute([1, 2, 0]), model.gather([shape[1], shape[2], shape[0]], |[i, j, k]| [k, i, j])),
        2 => (view.reverse(axis), model.along(axis, extent, |index| extent - 1 - index)),
        3 => {
            let step = a % 4 + 1;
            (view.step(axis, step), model.along(axis, (0..extent).step_by(step).count(), |index| index * step))
        }
        4 if extent == 1 => (view.broadcast(with(shape, axis, 3)).unwrap(), model.along(axis, 3, |_| 0)),
        _ => {
            let start = a % (extent / 2 + 1);
            let end = extent - b % (extent - start + 1) / (b % 3 + 1);
            let ([i, j, k], [l, m, n]) = (with([0; 3], axis, start), with(shape, axis, end));
            (view.slice((i..l, j..m, k..n)), model.along(axis, end - start, |index| start + index))
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn chains_of_views_match_the_model(
        // The long last axis leaves gaps too wide to copy along.
        shape in (1..5usize, 1..7usize, prop_oneof![1..7usize, 70..100usize]),
        changes in prop::collection::vec((0..7u8, 0..3usize, 0..100usize, 0..100usize), 0..7),
    ) {
        let array = counting(shape.into());
        let (mut view, mut model) = (array.view(), Model::counting(shape.into()));
        for step in changes {
            (view, model) = change(view, &model, step);
            check(view, &model);
        }
        let [a, b, c] = model.shape;
        if b > 0 {
            check(view.index_axis(1, b - 1), &model.gather([a, c], |[i, k]| [i, b - 1, k]));
        }
        check(view.broadcast([2, a, b, c]).unwrap(), &model.gather([2, a, b, c], |[_, i, j, k]| [i, j, k]));
        for shape in [[a * b, c, 1], [1, a, b * c], [a * b * c, 1, 1], [c, b, a], [b, a, c]] {
            let reshaped = Model { shape, values: model.values.clone() };
            match view.reshape(shape) {
                Ok(view) => check(view, &reshaped),
                Err(error) => assert!(!reshaped.is_strided(), "{error}"),
            }
        }
    }

    #[test]
    fn explicit_strides_stay_inside_and_mutable_ones_never_overlap(
        offset in 0..210usize,
        shape in [0..4usize, 1..5usize],
        strides in (prop_oneof![-4..5i64, -90..90i64], -4..5i64).prop_map(<[i64; 2]>::from),
    ) {
        let mut array = counting([200]);
        let place = |[i, j]: [usize; 2]| (offset as i64 + i as i64 * strides[0] + j as i64 * strides[1]) as i32;
        let mut model = Model { shape, values: indices(shape).map(place).collect() };
        let inside = offset <= 200 && model.values.iter().all(|place| (0..200).contains(place));
        match array.strided(offset, shape, strides) {
            Ok(view) => check(view, &model),
            Err(error) => assert!(!inside && matches!(error, Error::Layout(LayoutError::OutOfBounds { .. }))),
        }
        if let Ok(view) = array.strided_mut(offset, shape, strides) {
            check(view.view(), &model);
            model.values.sort_unstable();
            assert!(model.values.is_sorted_by(|first, next| first < next), "{view:?} overlaps itself");
        }
    }
}

fn layout_error<T: std::fmt::Debug>(result: Result<T, Error>) -> LayoutError {
    match result {
        Err(Error::Layout(error)) => error,
        other => panic!("expected a layout error, not {other:?}"),
    }
}

#[test]
fn every_element_type_and_rank_survives_a_round_trip() -> Result<(), Error> {
    fn round_trip<E: Element, const R: usize>(shape: [usize; R], values: &[E]) -> Result<(), Error> {
        let device = Device::auto()?;
        assert_eq!(device.upload(shape, values)?.to_vec()?, values);
        let mut array = device.zeros::<E, R>(shape)?;
        assert_eq!(array.to_vec()?, vec![E::default(); values.len()]);
        array.copy_from_slice(values)?;
        let (refusal, array) = array.into_shape([values.len() + 1]).unwrap_err().into_parts();
        assert!(matches!(refusal, Error::Layout(_)), "{refusal}");
        assert_eq!(array.into_shape([values.len()])?.to_vec()?, values);
        Ok(())
    }
    round_trip([], &[7.5f32])?;
    round_trip([3], &[true, false, true])?;
    round_trip([1, 2], &[f16::MAX, f16::MIN_POSITIVE_SUBNORMAL])?;
    round_trip([2, 1, 1], &[bf16::NEG_INFINITY, bf16::PI])?;
    round_trip([1, 2, 1, 1, 2, 1], &[i32::MIN, -1, 0, i32::MAX])?;
    round_trip::<f32, 2>([0, 5], &[])
}

#[test]
fn ranges_of_every_form_slice_shared_and_mutable_views() -> Result<(), Error> {
    let mut array = counting([3, 4]);
    assert_eq!(array.slice((1..=1, ..=2)).to_vec()?, [4, 5, 6]);
    assert_eq!(array.at(2).slice(1..).to_vec()?, [9, 10, 11]);
    assert_eq!(array.at(1).at(3).to_vec()?, [7]);
    assert_eq!(array.reverse(0).slice((3.., 4..)).to_vec()?, [0; 0]);
    assert_eq!(array.step(0, usize::MAX).to_vec()?, [0, 1, 2, 3]);
    assert_eq!(array.slice_mut((..2, 2..)).t().reverse(1).to_vec()?, [6, 2, 7, 3]);
    assert_eq!(array.strided_mut(1, [2, 1, 3], [1, i64::MIN, 4])?.to_vec()?, [1, 5, 9, 2, 6, 10]);
    Ok(())
}

#[test]
fn a_bad_index_panics_and_names_the_axis() {
    let message = |bad: fn(&Array<i32, 2>) -> usize| {
        let panic = std::panic::catch_unwind(|| bad(&counting([3, 4]))).unwrap_err();
        panic.downcast::<String>().map_or_else(|text| text.downcast_ref::<&str>().unwrap().to_string(), |text| *text)
    };
    assert_eq!(message(|array| array.slice((.., 2..5)).len()), "2..5 is not a range within axis 1 of [3, 4]");
    assert_eq!(message(|array| array.slice((4.., ..)).len()), "4..3 is not a range within axis 0 of [3, 4]");
    assert_eq!(message(|array| array.at(3).len()), "the index 3 is outside axis 0 of [3, 4]");
    assert_eq!(message(|array| array.reverse(2).len()), "there is no axis 2 in [3, 4]");
    assert_eq!(message(|array| array.permute([1, 1]).len()), "[1, 1] must name each axis of [3, 4] once");
    assert!(message(|array| array.step(0, 0).len()).starts_with("a step must be 1 or more"));
}

#[test]
fn impossible_shapes_are_errors() -> Result<(), Error> {
    use LayoutError::{Broadcast, Count, ExtentTooLarge, OutOfBounds, Overlap, Reshape, TooLarge};
    let (device, mut array) = (Device::auto()?, counting([3, 4]));
    assert_eq!(layout_error(device.upload([2, 2], &[1, 2, 3])), Count { shape: vec![2, 2], given: 3 });
    assert_eq!(layout_error(array.copy_from_slice(&[1])), Count { shape: vec![3, 4], given: 1 });
    assert_eq!(layout_error(array.reshape([5])), Count { shape: vec![5], given: 12 });
    assert_eq!(layout_error(device.zeros::<bool, 1>([1 << 31])), ExtentTooLarge(vec![1 << 31]));
    assert_eq!(layout_error(device.zeros::<f32, 4>([1 << 16; 4])), TooLarge(vec![1 << 16; 4]));
    assert!(matches!(layout_error(array.broadcast([1 << 30, 1 << 30, 3, 4])), TooLarge(_)));
    assert!(matches!(layout_error(array.broadcast([4])), Broadcast { .. }));
    assert!(matches!(layout_error(array.broadcast([4, 4])), Broadcast { .. }));
    assert!(matches!(layout_error(array.t().reshape([12])), Reshape { .. }));
    assert!(matches!(layout_error(array.strided(0, [3, 3], [i64::MAX, i64::MIN])), OutOfBounds { .. }));
    assert!(matches!(layout_error(array.strided(usize::MAX, [1], [1])), OutOfBounds { .. }));
    assert!(matches!(layout_error(array.strided_mut(0, [2, 3], [2, 1])), Overlap { .. }));
    assert!(matches!(layout_error(array.strided_mut(0, [2], [0])), Overlap { .. }));
    Ok(())
}

#[test]
fn running_out_of_memory_leaves_the_device_usable() {
    on_each_device(|device| {
        let error = device.zeros::<f32, 2>([1 << 29, 1 << 29]).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { bytes, .. } if bytes == 1 << 60), "{error}");
        let one = device.upload([1], &[1.0f32])?;
        let error = one.broadcast([1 << 29, 1 << 29])?.to_vec().unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { device, .. } if device == "the host"));
        assert_eq!(one.to_vec()?, [1.0]);
        Ok(())
    });
}

#[test]
fn a_sparse_view_of_a_huge_array_is_read_alone() {
    on_each_device(|device| {
        let array = device.zeros::<bool, 2>([5, 1 << 30])?;
        assert_eq!(array.strided(1, [3, 2], [1 << 31, 1])?.reverse(0).to_vec()?, [false; 6]);
        Ok(())
    });
}

#[kernel]
fn trade(left: &mut Tensor_2<i32, 2, 2>, right: &mut Tensor_2<i32, 2, 2>) {
    let (a, b) = (left.load(), right.load());
    left.store(b);
    right.store(a);
}

#[test]
fn the_parts_of_a_split_are_used_at_once() {
    on_each_device(|device| {
        let mut array = device.upload([3, 4], &(0..12).collect::<Vec<i32>>())?;
        let (left, right) = array.view_mut().split_at(1, 2);
        trade(left.partition(), right.partition()).launch()?;
        assert_eq!(array.to_vec()?, [2, 3, 0, 1, 6, 7, 4, 5, 10, 11, 8, 9]);

        let columns: Result<Vec<_>, _> = array.reverse(1).chunks(1, 3).map(|part| part.to_vec()).collect();
        assert_eq!(columns?, [vec![1, 0, 3, 5, 4, 7, 9, 8, 11], vec![2, 6, 10]]);
        let (all, none) = array.split_at(0, 3);
        assert_eq!((all.shape(), none.shape(), none.chunks(0, usize::MAX).len()), ([3, 4], [0, 4], 0));
        Ok(())
    });
}

#[test]
#[should_panic = "cannot split axis 1 of [3, 4] at 5"]
fn a_split_past_the_end_panics() {
    _ = Device::cpu().zeros::<u8, 2>([3, 4]).unwrap().split_at(1, 5);
}

#[test]
fn values_print_as_nested_lists() {
    on_each_device(|device| {
        let small = device.upload([2, 2, 2], &[1.0f32, -2.5, 3.0, 40.0, 5.0, 6.0, 7.0, f32::NAN])?;
        assert_eq!(small.to_string(), "[[[ 1.0, -2.5],\n  [ 3.0, 40.0]],\n\n [[ 5.0,  6.0],\n  [ 7.0,  NaN]]]");
        assert_eq!(format!("{:.2} {:4}", small.at(0).at(0), small.at(1).at(0).at(1)), "[1.00, -2.50]  6.0");
        assert_eq!(format!("{:?}", small.at(0).t()), format!("ArrayView<f32>[2, 2] with strides [1, 2] on {device:?}"));
        assert_eq!(
            format!("{} {:.1}", small.slice((.., ..0, ..)), device.upload([2], &[true, false])?),
            "[[[]]] [true, false]"
        );

        let long = device.upload([600], &(0..600).collect::<Vec<i32>>())?;
        assert_eq!(long.reverse(0).to_string(), "[599, 598, 597, ..., 2, 1, 0]");
        assert_eq!(format!("{long:#}"), format!("{:?}", long.to_vec()?));
        let row =
            |at: i32| format!("[{at:3}, {:3}, {:3}, ..., {:3}, {:3}, {:3}]", at + 1, at + 2, at + 57, at + 58, at + 59);
        let rows = [row(0), row(60), row(120), "...".into(), row(420), row(480), row(540)];
        assert_eq!(long.reshape([10, 60])?.to_string(), format!("[{}]", rows.join(",\n ")));
        assert_eq!(long.slice(7..8).broadcast([1 << 28, 1 << 28])?.to_string().lines().count(), 7);
        Ok(())
    });
}

#[test]
fn a_view_of_many_short_runs_reads_in_row_major_order() {
    on_each_device(|device| {
        let x = device.upload([1500, 100], &Vec::from_iter(0..150_000))?;
        let expected = (0..1500).rev().flat_map(|row| [100 * row + 7, 100 * row + 8]);
        assert_eq!(x.slice((.., 7..9)).reverse(0).to_vec()?, Vec::from_iter(expected));
        Ok(())
    });
}
