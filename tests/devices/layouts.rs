//! That a launch's layouts are where its tiles really lie.

use tile_dsl::device::{Holder, TileLayout};
use tile_dsl::prelude::*;

use crate::support::on_each_device;

/// Stores the number of the thread that holds each element of a product.
#[kernel]
fn holders(out: &mut Tensor_2<u32, 128, 16>, a: &Tensor_2<f16, 128, 32>, b: &Tensor_2<f16, 32, 16>) {
    let product = mma(a.load(), b.load(), full(shape![128, 16], 0.0f32)).bitcast::<u32>();
    // SAFETY: it touches no memory. Its result depends on the thread, which no index or branch here does.
    out.store(unsafe { inline_ptx("mov.u32 $0, %tid.x; // $1", (product,), product) });
}

#[kernel]
fn row_sums(y: &mut Tensor_1<f32, 4>, x: &Tensor_2<f32, 4, 32>) {
    y.store(reduce_sum(x.load(), Axis::<1>));
}

fn find(layouts: &[TileLayout], op: &str) -> TileLayout {
    layouts.iter().find(|layout| layout.op == op).unwrap_or_else(|| panic!("no {op} in {layouts:#?}")).clone()
}

#[test]
fn a_product_lies_where_the_isa_and_its_threads_say() {
    on_each_device(|device| {
        let (a, b, mut out) = (device.zeros([128, 32])?, device.zeros([32, 16])?, device.zeros([128, 16])?);
        let launch = holders(out.partition(), &a, &b).warps(8);
        if device.hardware().is_none() {
            assert!(matches!(launch.layouts(), Err(Error::NoPtx { .. })));
            return Ok(());
        }
        let layouts = launch.layouts()?;
        let (product, asked) = (find(&layouts, "mma"), find(&layouts, "inline_ptx"));
        assert_eq!((product.file, product.line, &*product.element), (file!(), 11, "f32"));
        assert_eq!((&*product.shape, product.copies()), (&[128, 16][..], 1));
        launch.launch()?;

        let threads = out.to_vec()?;
        let mut seen = std::collections::BTreeSet::new();
        for (index, thread) in threads.iter().enumerate() {
            let Holder { warp, lane, register } = product.holder(index);
            // In the accumulators of `mma` and `wgmma`, four lanes share a row, and each has a pair of columns.
            assert_eq!((lane as usize, register as usize % 2), (index / 16 % 8 * 4 + index % 8 / 2, index % 2));
            assert!(register < 8 && seen.insert((warp, lane, register)));
            // A producer's warps may come before those that compute.
            let Holder { warp, lane, .. } = asked.holder(index);
            assert_eq!(thread - threads[0], 32 * warp + lane);
        }
        Ok(())
    });
}

#[test]
fn a_reduction_leaves_a_copy_in_each_thread_that_took_part() {
    on_each_device(|device| {
        let (x, mut y) = (device.zeros([4, 32])?, device.zeros([4])?);
        let Some(code) = row_sums(y.partition(), &x).warps(1).report()?.code else { return Ok(()) };
        let sums = find(&code.layouts, "reduce");
        assert!(sums.to_string().ends_with(":18: reduce f32[4], 1 in each of 32 threads, 8 copies"), "{sums}");
        assert_eq!([0, 1, 2, 3].map(|row| sums.holder(row).lane), [0, 8, 16, 24]);
        Ok(())
    });
}
