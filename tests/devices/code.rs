//! Aligned launches take the fast path. These tests read PTX and counters from a simulator, whatever the device.

use tile_dsl::kernels::copy;
use tile_dsl::prelude::*;
use tile_dsl::sim::Counts;
use workloads::kernels::{attention, full_attention, matmul};
use workloads::{ROWS, Row};

use crate::elements::typed_matmul;
use crate::fused::{batched_gelu, shifted_product, swiglu};
use crate::support::{Placed, Storage, assert_same, matrix};

/// Whether a device runs `sm_90a` code.
pub fn is_hopper(device: &Device) -> bool {
    let ptx = ROWS[0].case(device, ROWS[0].small).and_then(|mut case| case.kernel().ptx());
    ptx.is_ok_and(|ptx| ptx.contains(".target sm_90a"))
}

/// The opcodes of some PTX that start with `family`.
pub fn opcodes<'a>(ptx: &'a str, family: &str) -> Vec<&'a str> {
    let lines = ptx
        .lines()
        .filter_map(|line| line.split([' ', '\t', ';']).find(|word| !word.is_empty() && !word.starts_with('@')));
    lines.filter(|opcode| opcode.starts_with(family)).collect()
}

/// A row's PTX, and what it does at its small size.
fn profile(row: &Row) -> (String, Counts) {
    let device = Device::open(&format!("sim:{}", row.target)).unwrap();
    let mut case = row.case(&device, row.small).unwrap();
    let profile = device.profile(|| case.kernel().launch()).unwrap();
    println!("{}\n{profile}", row.stem());
    (case.kernel().ptx().unwrap(), profile.launches[0].total)
}

fn check_rows(target: &str, check: impl Fn(&Row, &str, Counts)) {
    for row in ROWS.iter().filter(|row| row.target == target) {
        let (ptx, counts) = profile(row);
        for access in [opcodes(&ptx, "ld.global"), opcodes(&ptx, "st.global")].concat() {
            let wide =
                ["v4.b32", "v4.f32", "v4.u32", "v2.b64", "v2.u64", "v8.b16"].iter().any(|end| access.ends_with(end));
            assert!(wide, "`{access}` moves less than 128 bits");
        }
        assert_eq!(counts.bank_conflicts, 0);
        assert!(counts.load_efficiency().unwrap() >= 0.95 && counts.store_efficiency().unwrap() >= 0.95);
        check(row, &ptx, counts);
    }
}

#[test]
fn ampere_kernels_use_wide_accesses_tensor_cores_and_a_ring_of_copies() {
    check_rows("sm_80", |row, ptx, counts| {
        let flops = match row.name {
            "matmul" => 2 * row.small.pow(3),
            // Two heads, two products, and the three of four tiles that are not wholly masked.
            "attention" => 2 * 2 * 2 * row.small.pow(2) * 128 * 3 / 4,
            _ => return,
        };
        assert_eq!(counts.tensor_flops, flops as u64);
        for family in ["mma.sync.aligned.m16n8k16", "ldmatrix", "cp.async.cg", "cp.async.commit_group"] {
            assert!(!opcodes(ptx, family).is_empty(), "there is no `{family}`");
        }
        assert!(opcodes(ptx, "cp.async.ca").is_empty(), "every copy should move 16 bytes");
        let leaves_copies = |line: &str| line.contains("cp.async.wait_group") && !line.ends_with(" 0;");
        assert!(row.name != "matmul" || ptx.lines().any(leaves_copies), "no copy stays in flight across a wait");
    });
}

#[test]
fn hopper_kernels_use_wide_accesses_and_warpgroup_products() {
    check_rows("sm_90a", |row, ptx, counts| {
        if row.name.starts_with("matmul") {
            assert_eq!(counts.tensor_flops, 2 * row.small.pow(3) as u64);
        }
        if counts.tensor_flops > 0 {
            assert_specialised(ptx);
        }
    });
}

/// Panics unless a TMA producer feeds `wgmma` consumers, and nothing is left to Ampere's instructions.
#[track_caller]
fn assert_specialised(ptx: &str) {
    for family in ["cp.async.bulk.tensor", "mbarrier.try_wait", "wgmma.mma_async", "setmaxnreg.dec", "setmaxnreg.inc"] {
        assert!(!opcodes(ptx, family).is_empty(), "there is no `{family}`");
    }
    for family in ["mma.sync", "cp.async.cg", "cp.async.ca"] {
        assert!(opcodes(ptx, family).is_empty(), "there is a `{family}`");
    }
}

/// Only a block that steps from tile to tile needs the size of the hardware's grid.
fn is_persistent(ptx: &str) -> bool {
    ptx.contains("%nctaid")
}

fn is_multicast(ptx: &str) -> bool {
    opcodes(ptx, "cp.async.bulk.tensor").iter().any(|opcode| opcode.contains("multicast::cluster"))
}

#[test]
fn large_products_on_hopper_are_specialised_persistent_and_multicast() -> Result<(), Error> {
    let device = Device::open("sim:sm_90a")?;
    let (x, mut y) = (device.zeros([4096, 4096])?, device.zeros([4096, 4096])?);
    let (batch, mut batch_out) = (device.zeros([8, 2048, 2048])?, device.zeros([8, 2048, 2048])?);
    let mut kernels = vec![
        batched_gelu::<_, _, 64>(batch_out.partition::<1, 128, 128>(), &batch, &batch, &device.zeros([2048])?).ptx()?,
        swiglu::<_, _, 64>(y.partition::<128, 128>(), &x, x.t(), x.t()).ptx()?,
    ];
    kernels.push(matmul::<_, _, 64>(y.partition::<128, 128>(), &x, x.t()).ptx()?);
    for (a, b) in [(x.view(), x.view()), (x.view(), x.t()), (x.t(), x.view()), (x.t(), x.t())] {
        kernels.push(matmul::<_, _, 64>(y.partition::<128, 256>(), a, b).ptx()?);
    }
    for (index, ptx) in kernels.iter().enumerate() {
        println!("kernel {index}");
        assert_specialised(ptx);
        assert_eq!((is_persistent(ptx), is_multicast(ptx)), (true, true));
    }

    let plain = matmul::<_, _, 64>(y.partition::<128, 256>(), &x, &x).persistent(false).cluster(1).ptx()?;
    assert_specialised(&plain);
    assert_eq!((is_persistent(&plain), is_multicast(&plain)), (false, false));
    Ok(())
}

#[test]
fn narrow_factors_and_prologues_on_hopper_are_specialised() -> Result<(), Error> {
    fn check<E: Factor, const K: i32>(device: &Device) -> Result<(), Error> {
        let (x, mut y) = (device.zeros::<E, 2>([1024, 1024])?, device.zeros([1024, 1024])?);
        for (a, b) in [(x.view(), x.view()), (x.view(), x.t()), (x.t(), x.view()), (x.t(), x.t())] {
            assert_specialised(&typed_matmul::<E, false, 128, 128, K>(y.partition::<128, 128>(), a, b).ptx()?);
        }
        Ok(())
    }
    let device = Device::open("sim:sm_90a")?;
    check::<i8, 64>(&device)?;
    check::<e4m3, 64>(&device)?;
    check::<tf32, 16>(&device)?;
    let (x, mut y) = (device.zeros([1024, 1024])?, device.zeros([1024, 1024])?);
    assert_specialised(&shifted_product(y.partition::<128, 128>(), &x, &x).ptx()?);
    Ok(())
}

#[test]
fn too_few_warps_for_the_accumulator_is_an_error_that_says_so() -> Result<(), Error> {
    let device = Device::open("sim:sm_90a")?;
    let (x, mut y) = (device.zeros([512, 512])?, device.zeros([512, 512])?);
    let error = matmul::<_, _, 64>(y.partition::<128, 256>(), &x, &x).warps(4).launch().unwrap_err().to_string();
    assert!(error.contains("`matmul` needs 256 registers") && error.contains("use more warps"), "{error}");
    Ok(())
}

#[test]
fn large_attention_on_hopper_is_specialised() -> Result<(), Error> {
    let device = Device::open("sim:sm_90a")?;
    let (x, mut out) = (device.zeros([16, 8192, 128])?, device.zeros([16, 8192, 128])?);
    assert_specialised(&attention::<_, 128, _>(out.partition::<1, 128, 128>(), &x, &x, &x, 1.0).ptx()?);
    let (x, mut out) = (device.zeros([16, 8192, 64])?, device.zeros([16, 8192, 64])?);
    assert_specialised(&full_attention::<_, 128, _>(out.partition::<1, 128, 64>(), &x, &x, &x, 1.0).ptx()?);
    Ok(())
}

/// The smaller share of each sector that the loads or the stores of a checked copy use.
fn sectors_used_by_a_copy<E: Element>(shape: [usize; 2], storages: [Storage; 2], of: fn(usize) -> E) -> f64 {
    let (device, values) = (Device::open("sim:sm_80").unwrap(), matrix(shape, |row, column| of(3 * row + column)));
    let from = Placed::new(&device, shape, storages[0], &values, of(254)).unwrap();
    let mut to = Placed::output(&device, shape, storages[1], of(255)).unwrap();
    let counts = device.profile(|| copy(to.view_mut(), from.view()).launch()).unwrap().launches[0].total;
    assert_same(&to.read().unwrap(), &values);
    counts.load_efficiency().unwrap().min(counts.store_efficiency().unwrap())
}

#[test]
fn rows_that_end_inside_a_vector_still_move_in_vectors() {
    for width in 1008..1024 {
        let bytes = sectors_used_by_a_copy([5, width], [Storage::Padded; 2], |x| x as u8);
        let halves = sectors_used_by_a_copy([5, width], [Storage::Padded; 2], |x| f16::from_f32(x as f32));
        // At worst, four pieces of one sector follow 32 whole sectors.
        assert!(bytes > 31.0 / 36.0 && halves > 0.94, "rows of {width} use {bytes} and {halves}");
    }
}

#[test]
fn neighbouring_lanes_move_neighbouring_elements_of_misaligned_rows() {
    for from in [Storage::OddPitch, Storage::TransposedOddPitch] {
        let used = sectors_used_by_a_copy([255, 255], [from, Storage::OddPitch], |x| f16::from_f32(x as f32));
        // A warp's 64 bytes touch three sectors.
        assert!(used > 0.65, "{from:?} uses {used}");
    }
}

#[test]
fn stepped_and_reversed_views_use_as_much_of_each_sector_as_they_can() {
    for (from, least) in [(Storage::Stepped([1, 2]), 0.5), (Storage::ColumnsReversed, 1.0)] {
        assert_eq!(sectors_used_by_a_copy([8, 1024], [from, Storage::Padded], |x| x as f32), least, "{from:?}");
    }
}

#[kernel]
fn centre(y: &mut Tensor_2<f32, 4, 256>, x: &Tensor_2<f32, -1, -1>, shift: &Tensor_2<f32, -1, -1>) {
    let shifted = load_tile_like(x, y) + load_tile_like(shift, y);
    y.store(shifted - reduce_min(shifted, Axis::<1>).spread(Axis::<1>) + load_tile_like(shift, y));
}

#[test]
fn a_broadcast_column_and_a_reduction_of_several_rows_need_no_shared_memory() -> Result<(), Error> {
    let (device, shape) = (Device::open("sim:sm_80")?, [7, 200]);
    let x = device.upload(shape, &matrix(shape, |row, column| (row * column + 5) as f32))?;
    let (shift, mut y) = (device.upload([7, 1], &matrix([7, 1], |row, _| row as f32))?, device.zeros(shape)?);
    let profile = device.profile(|| centre(y.partition(), &x, shift.broadcast(shape)?).launch())?;
    assert_eq!(y.to_vec()?, matrix(shape, |row, column| (row * column + row) as f32));
    assert_eq!(profile.launches[0].total.shared_passes, 0);
    Ok(())
}

#[kernel]
fn squares(y: &mut Tensor_1<f32, 65536>) {
    y.store((0..250).fold(y.load(), |x, _| x * x));
}

#[test]
fn code_that_is_too_long_is_an_error_that_names_the_limit() -> Result<(), Error> {
    let mut y = Device::open("sim:sm_80")?.zeros([65536])?;
    let error = squares(y.partition()).warps(1).launch().unwrap_err().to_string();
    assert!(
        error.contains("`squares` passes the limit of 500000 values") && error.contains("smaller tiles"),
        "{error}"
    );
    Ok(())
}
