//! The cache of kernels, the options of an evaluation, and graphs.

use std::sync::atomic::{AtomicUsize, Ordering};

use tile_dsl::LaunchOptions;
use tile_dsl::prelude::*;

use crate::support::on_each_device;

#[test]
fn a_loop_over_scalars_and_sizes_is_traced_once() {
    static TRACES: AtomicUsize = AtomicUsize::new(0);
    fn counted(x: Val<i32>) -> Val<i32> {
        TRACES.fetch_add(1, Ordering::Relaxed);
        x + 1
    }
    on_each_device(|device| {
        let x = device.upload([5000], &Vec::from_iter(0..5000))?;
        for (length, factor) in [(2, 0), (100, 1), (1001, 1), (4096, -7), (5000, 3)] {
            let y = (x.slice(..length) * factor + 1).map(counted).eval()?;
            assert_eq!(y.to_vec()?, Vec::from_iter((0..length as i32).map(|x| x * factor + 2)));
        }
        Ok(())
    });
    // A GPU has one tile for these, and the CPU device two others.
    let traces = TRACES.load(Ordering::Relaxed);
    assert!(traces <= 3, "{traces}");

    let x = Device::cpu().upload([9], &[0; 9]).unwrap();
    let evaluate = |evaluation: Evaluation<'_>| drop(evaluation.eval(x.map(counted)).unwrap());
    evaluate(Evaluation::sequential());
    evaluate(Evaluation::sequential());
    assert_eq!(TRACES.load(Ordering::Relaxed), traces + 1);
    evaluate(Evaluation::sequential().recompile());
    assert_eq!(TRACES.load(Ordering::Relaxed), traces + 2);
}

#[test]
fn streams_and_events() {
    on_each_device(|device| {
        let (first, second, mut x) = (device.new_stream()?, device.new_stream()?, device.zeros([3])?);
        let filled = Evaluation::sequential().on(&first).assign(&mut x, device.arange::<i32>(3)).launch_with_event()?;
        let (y, done) = Evaluation::sequential().on(&second).after(&filled).eval_with_event(&x * x.sum())?;
        done.wait()?;
        assert_eq!((filled.is_done()?, y.to_vec()?), (true, vec![0, 3, 6]));
        Ok(())
    });
}

#[test]
fn a_label_and_a_pinned_configuration_reach_the_kernels() -> Result<(), Error> {
    let device = Device::open("sim:sm_80")?;
    let a = device.upload([64, 64], &[f16::ONE; 4096])?;
    let launch = |evaluation: Evaluation<'_>, x: &Expr<'_, f16, 2>| {
        let profile = device.profile(|| evaluation.label("mine").eval(x).map(drop)).unwrap();
        let [launch] = &profile.launches[..] else { panic!("{profile}") };
        (launch.kernel.clone(), launch.occupancy.warps / launch.occupancy.blocks, launch.total.load_sectors)
    };
    let pinned = || Evaluation::sequential().options(LaunchOptions { warps: Some(2), ..LaunchOptions::default() });
    // A row has 4 sectors. Each of 32 blocks loads two rows and the first, and each of 8 loads 48 rows' worth.
    assert_eq!(launch(pinned().tile_elements(128), &(&a + a.row(0))), ("tile_fused_map__mine".into(), 2, 32 * 4 * 4));
    assert_eq!(
        launch(pinned().product_tiles([32, 16, 16]), &a.matmul(&a)),
        ("tile_matmul_tiles__mine".into(), 2, 8 * 48 * 4)
    );
    Ok(())
}

#[test]
fn a_graph_replays_expressions_with_their_temporaries() {
    on_each_device(|device| {
        let (mut a, mut scale) = (device.upload([2, 2], &[1, 2, 3, 4])?, device.upload([], &[1])?);
        let (mut graph, total) = device.record_returning(|| {
            a.update(|a| a.t() + a * &scale)?;
            (&a + 1).matmul(&a).sum().eval()
        })?;
        let mut expected = [1, 2, 3, 4];
        for factor in [1, -2, 5] {
            scale.copy_from_slice(&[factor])?;
            graph.replay()?;
            expected = [0, 1, 2, 3].map(|at| expected[at % 2 * 2 + at / 2] + expected[at] * factor);
            let sum =
                (0..2).map(|k| (expected[k] + expected[2 + k] + 2) * (expected[2 * k] + expected[2 * k + 1])).sum();
            assert_eq!((a.to_vec()?, total.item()?), (expected.to_vec(), sum));
        }
        Ok(())
    });
}

#[test]
fn an_expression_borrows_its_arrays_only_until_its_last_use() -> Result<(), Error> {
    let mut a = Device::cpu().upload([2], &[1, 2])?;
    let doubled = &a * 2;
    let b = doubled.eval()?;
    a.assign(&b + 1)?;
    assert_eq!(a.to_vec()?, [3, 5]);
    Ok(())
}
