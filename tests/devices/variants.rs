//! When a kernel is compiled, and what a launch can say of its code.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use tile_dsl::device::CodeReport;
use tile_dsl::prelude::*;
use tracing::span::{Attributes, Id, Record};
use workloads::kernels::matmul;

use crate::graphs::scale;
use crate::support::on_each_device;

#[kernel]
pub fn product<const M: i32, const K: i32>(
    c: &mut Tensor_2<f32, M, M>,
    a: &Tensor_2<f16, -1, -1>,
    b: &Tensor_2<f16, -1, -1>,
) {
    let (i, j) = c.tile_index();
    let (a, b) = (a.tiles(shape![M, K]), b.tiles(shape![K, M]));
    let mut sum = full(shape![M, M], 0.0f32);
    for k in 0..a.count(1) {
        sum = mma(a.load((i, k)), b.load((k, j)), sum);
    }
    c.store(sum);
}

fn code(launch: Launch<'_>) -> Result<CodeReport, Error> {
    Ok(launch.report()?.code.unwrap())
}

/// Keeps each event's fields as text.
#[derive(Default)]
struct Log(Mutex<Vec<String>>);

impl tracing::Subscriber for Log {
    fn event(&self, event: &tracing::Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            line += &format!("{field}={value:?} ")
        });
        self.0.lock().unwrap().push(line);
    }

    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        metadata.is_event()
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn e29_too_much_shared_memory_is_an_error_before_the_launch() {
    on_each_device(|device| {
        let Some(hardware) = device.hardware() else { return Ok(()) };
        let (a, mut c) = (device.zeros([512, 512])?, device.zeros([512, 512])?);
        let error = product::<256, 128>(c.partition(), &a, &a).stages(4).launch().unwrap_err().to_string();
        let needed =
            error.split_once("`product` needs ").and_then(|(_, rest)| rest.split(' ').next()?.parse::<u32>().ok());
        // Hopper's barriers come on top of the operands.
        assert!(needed.is_some_and(|needed| (524_288..526_000).contains(&needed)), "{error}");
        assert!(
            error.contains(&format!("allows {}; use fewer than 4 stages or smaller tiles", hardware.shared_bytes)),
            "{error}"
        );
        let mut y = device.zeros([1])?;
        scale(y.partition::<4>(), &device.upload([1], &[2.0])?, 3.0).launch()?;
        assert_eq!(y.to_vec()?, [6.0]);
        Ok(())
    });
}

#[test]
fn a_report_says_why_a_fast_path_was_not_taken() -> Result<(), Error> {
    let device = Device::open("sim:sm_90a")?;
    let (a, mut c) = (device.zeros([256, 256])?, device.zeros([256, 256])?);
    let fast = code(matmul::<_, _, 64>(c.partition::<128, 128>(), &a, &a))?;
    assert_eq!(fast.forms, ["c", "a", "b"].map(|name| (name.to_owned(), Form::TensorMap)));
    assert!(fast.slow_paths.is_empty() && fast.stages > 1 && fast.shared_bytes >= fast.stages << 15, "{fast:?}");

    let odd = device.zeros([256, 258])?;
    let slow = matmul::<_, _, 64>(c.partition::<128, 128>(), &a, odd.slice((.., ..256))).report()?.to_string();
    for words in [
        "`matmul` on sim:sm_90a: variant 2 of 2",
        "`b` Descriptor",
        "assumes: `b` runs along axis 1, aligned to 4 bytes",
        "slower: no TMA or `wgmma`: `b` cannot be a tensor map, as its address, a stride or a corner is not a multiple of 16",
    ] {
        assert!(slow.contains(words), "{slow}");
    }
    Ok(())
}

#[test]
fn a_report_words_its_assumptions_for_people() -> Result<(), Error> {
    let device = Device::open("sim:sm_80")?;
    let (a, mut c) = (device.zeros([200, 200])?, device.zeros([200, 200])?);
    let assumptions = code(matmul::<_, _, 64>(c.partition::<128, 128>(), &a, &a))?.assumptions;
    for words in
        ["c.extent(0) < blocks(0) * 128", "a.extent(1) is not a multiple of 64", "a.extent(1) is a multiple of 8"]
    {
        assert!(assumptions.iter().any(|assumption| assumption == words), "{words}: {assumptions:#?}");
    }
    Ok(())
}

#[test]
fn many_shapes_share_a_few_variants() -> Result<(), Error> {
    let (device, mut random) = (Device::open("sim:sm_80")?, fastrand::Rng::with_seed(0));
    let (x, mut y, mut variants) = (device.zeros([4096])?, device.zeros([4096])?, 0);
    for _ in 0..300 {
        let (start, len) = (random.usize(..64), random.usize(1..4000));
        variants =
            code(scale(y.slice_mut(..len).partition::<4>(), x.slice(start..start + len), random.f32()))?.variants;
    }
    // Three alignments, and whether the tiles divide the length.
    assert!((2..=6).contains(&variants), "{variants}");
    Ok(())
}

#[kernel]
fn total(y: &mut Tensor_1<u8, 512>, terms: Vec<&Tensor_1<u8, -1>>) {
    y.store(terms.iter().fold(full(shape![512], 0), |sum, x| sum + load_tile_like(x, y)));
}

#[test]
fn past_64_variants_a_launch_makes_do_with_code_for_worse_views() -> Result<(), Error> {
    let (device, values) = (Device::open("sim:sm_80")?, Vec::from_iter((0..600).map(|index| index as u8)));
    let (x, mut y) = (device.upload([600], &values)?, device.zeros([512])?);
    // Five alignments for each of three terms, the worst first.
    for case in 0..125 {
        let starts = [1, 5, 25].map(|place| 1usize << (case / place % 5));
        let terms = || Vec::from(starts.map(|start| x.slice(start..start + 512)));
        assert_eq!(code(total(y.partition(), terms()))?.variants, (case + 1).min(64));
        total(y.partition(), terms()).launch()?;
        assert_eq!(y.to_vec()?, Vec::from_iter((0..512).map(|at| (3 * at + starts.iter().sum::<usize>()) as u8)));
    }
    Ok(())
}

#[test]
fn compiling_ahead_leaves_a_launch_nothing_to_compile() {
    // While there is just one subscriber, `tracing` asks only the first thread to reach an event whether anyone listens,
    // and that may be another test's.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    on_each_device(|device| {
        let (x, mut y, mut ahead) = (device.upload([8], &[1.0; 8])?, device.zeros([8])?, Ahead::new());
        for len in [8, 7] {
            ahead.add(scale(y.slice_mut(..len).partition::<4>(), x.slice(..len), 2.0).label("first layer"))?;
        }
        ahead.compile()?;
        assert_eq!(y.to_vec()?, [0.0; 8]);

        let log = Arc::new(Log::default());
        tracing::subscriber::with_default(log.clone(), || {
            scale(y.slice_mut(..7).partition::<4>(), x.slice(..7), 2.0).label("first layer").launch()?;
            scale(y.partition::<4>(), &x, 3.0).warps(2).compile()
        })?;
        assert_eq!(y.to_vec()?, [2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 0.0]);
        let log = log.0.lock().unwrap();
        let kinds: Vec<_> = log.iter().flat_map(|line| line.split(' ').next()?.strip_prefix("message=")).collect();
        assert_eq!(kinds, ["launch", "compile", "load"][..if device.name() == "cpu" { 1 } else { 3 }], "{log:?}");
        assert!(log[0].contains(r#"kernel="scale" label="first layer""#), "{log:?}");

        let mut failing = Ahead::new();
        failing.add(scale(y.partition::<4>(), x.slice(..7), 2.0))?;
        assert!(matches!(failing.compile(), Err(Error::LaunchCheck { .. })));
        Ok(())
    });
}

#[test]
fn a_label_and_an_overlap_reach_the_code() -> Result<(), Error> {
    let device = Device::open("sim:sm_90a")?;
    let (x, mut y) = (device.zeros([8])?, device.zeros([8])?);
    let profile = device.profile(|| scale(y.partition::<4>(), &x, 1.0).label("q proj").launch())?;
    assert!(profile.to_string().contains("scale__q_proj"), "{profile}");
    for overlap in [false, true] {
        let ptx = scale(y.partition::<4>(), &x, 1.0).overlap(overlap).ptx()?;
        assert_eq!([ptx.contains("griddepcontrol.wait"), ptx.contains(".nc")], [overlap, !overlap], "{ptx}");
    }
    Ok(())
}

#[test]
fn a_forced_recompile_traces_again_and_leaves_graphs_alone() {
    static NUMBER: AtomicU32 = AtomicU32::new(0);

    #[kernel]
    fn stamp(y: &mut Tensor_1<u32, 1>) {
        y.store(full(shape![1], NUMBER.load(Ordering::Relaxed)));
    }

    on_each_device(|device| {
        let mut y = device.zeros([1])?;
        NUMBER.store(1, Ordering::Relaxed);
        stamp(y.partition::<1>()).recompile().launch()?;
        let mut graph = device.record(|| stamp(y.partition::<1>()).launch())?;
        NUMBER.store(2, Ordering::Relaxed);
        stamp(y.partition::<1>()).launch()?;
        assert_eq!(y.to_vec()?, [1]);
        std::thread::scope(|scope| scope.spawn(|| stamp(y.partition::<1>()).recompile().compile()).join()).unwrap()?;
        stamp(y.partition::<1>()).launch()?;
        assert_eq!(y.to_vec()?, [2]);
        graph.replay()?;
        assert_eq!(y.to_vec()?, [1]);
        Ok(())
    });
}

#[test]
fn an_array_and_its_views_share_one_trace_and_one_variant() -> Result<(), Error> {
    static TRACES: AtomicU32 = AtomicU32::new(0);

    #[kernel]
    fn counted(y: &mut Tensor_1<u32, 4>, x: &Tensor_1<u32, -1>) {
        y.store(load_tile_like(x, y) + TRACES.fetch_add(1, Ordering::Relaxed));
    }

    let device = Device::open("sim:sm_80")?;
    let (x, mut y) = (device.upload([4], &[7; 4])?, device.zeros([4])?);
    counted(y.partition(), &x).launch()?;
    counted(y.view_mut().partition(), x.view()).launch()?;
    assert_eq!((y.to_vec()?, TRACES.load(Ordering::Relaxed)), (vec![7; 4], 1));
    assert_eq!(code(counted(y.partition(), x.slice(..)))?.variants, 1);
    Ok(())
}
