//! `println!` in kernels, against what Rust writes for the same values.

use tile_dsl::prelude::*;

use crate::support::on_each_device;

#[derive(Debug)]
#[expect(dead_code, reason = "it is only printed")]
struct Sample<I, F> {
    step: I,
    weights: Option<[F; 2]>,
}

#[kernel]
fn numbers(_out: &mut Tensor_1<i32, 1>, n: Val<i32>, x: Val<f32>, wide: Val<u64>) {
    println!("{n} {n:+} {n:>6} {n:*^7} {n:06} {n:#x} {:#010b} {:5}|{wide} {}", n.cast::<i8>(), n < 0, "host");
    println!("{x} {x:?} {x:.2} {x:+09.1} {x:e} {:?} {} {}", x * 0.0, x.cast::<f64>(), x.cast::<f16>());
    print!("{:#?}", Sample { step: n, weights: Some([x, -x]) });
    println!();
}

#[test]
fn scalars_are_written_as_rust_writes_them() {
    let (n, x, wide) = (-42, 0.1f32, u64::MAX - 1);
    let expected = [
        format!("{n} {n:+} {n:>6} {n:*^7} {n:06} {n:#x} {:#010b} {:5}|{wide} {}", n as i8, n < 0, "host"),
        format!("{x} {x:?} {x:.2} {x:+09.1} {x:e} {:?} {} {}", x * 0.0, x as f64, f16::from_f32(x)),
        format!("{:#?}\n", Sample { step: n, weights: Some([x, -x]) }),
    ];
    on_each_device(|device| {
        assert_eq!(numbers(device.zeros([1])?.partition(), n, x, wide).printed()?, expected.join("\n"));
        Ok(())
    });
}

#[kernel]
fn traced_product(c: &mut Tensor_2<f32, 64, 64>, a: &Tensor_2<f16, -1, -1>, b: &Tensor_2<f16, -1, -1>) {
    let ((i, j), a, b) = (c.tile_index(), a.tiles(shape![64, 32]), b.tiles(shape![32, 64]));
    let mut sum = full(shape![64, 64], 0.0f32);
    for k in 0..a.count(1) {
        sum = mma(a.load((i, k)), b.load((k, j)), sum);
        if k != 1 {
            println!("({i}, {j}) at {k}: {}", sum.slice((0, 6), shape![2, 4]));
        }
    }
    c.store(sum);
}

#[test]
fn blocks_print_in_order_and_only_their_data() {
    let mut expected = String::new();
    for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        for k in [0, 2] {
            expected += &format!("({i}, {j}) at {k}: {:?}\n", vec![vec![32 * (k + 1); 4 - 2 * j]; 2 - i]);
        }
    }
    on_each_device(|device| {
        let (a, b) = (device.upload([65, 96], &[f16::ONE; 65 * 96])?, device.upload([96, 72], &[f16::ONE; 96 * 72])?);
        let mut c = device.zeros([65, 72])?;
        assert_eq!(traced_product(c.partition(), &a, &b).printed()?, expected);
        assert_eq!(c.to_vec()?, [96.0; 65 * 72]);
        Ok(())
    });
}

#[kernel]
fn chatter(x: &mut Tensor_1<u8, 8192>, times: Val<i32>) {
    for _ in 0..times {
        println!("{}", x.load());
    }
    assert!(x.get(0) == 0);
}

#[test]
fn a_full_log_and_a_failed_check_are_reported() {
    on_each_device(|device| {
        let text = chatter(device.zeros([1])?.partition(), 300).printed()?;
        let (kept, notice) = text.trim_end().rsplit_once('\n').unwrap();
        assert!(kept == ["[0]"; 255].join("\n") && notice.contains("the rest were dropped"), "{text}");
        let failure = chatter(device.upload([1], &[1])?.partition(), 1).launch();
        assert!(matches!(failure, Err(Error::DeviceCheck { .. })));
        Ok(())
    });
}
