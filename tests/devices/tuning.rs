//! Autotuning: trials leave no trace, and the saved results are only a hint.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{env, fs, thread};

use tile_dsl::FileProblem;
use tile_dsl::prelude::*;
use tile_dsl::tune::{Measure, Report};

use crate::support::on_each_device;
use crate::variants::product;

#[kernel]
fn add_and_total<const B: i32>(x: &mut Tensor_1<i32, B>, total: &Atomic_0<i32>) {
    let new = x.load() + 2;
    x.store(new);
    total.scatter_add((), reduce_sum(new, Axis::<0>));
}

#[kernel]
fn increment<const B: i32>(x: &mut Tensor_1<i32, B>) {
    x.store(x.load() + 1);
}

fn choices(report: &Report) -> Vec<String> {
    report.trials.iter().map(|trial| trial.choice.to_string()).collect()
}

#[test]
fn e26_trials_leave_no_trace_in_any_argument() {
    on_each_device(|device| {
        let (mut x, mut total, mut trials) = (device.upload([3], &[1, 2, 3])?, device.upload([], &[100])?, Vec::new());
        for (values, sum) in [([3, 4, 5], 112), ([5, 6, 7], 130)] {
            let tuning = tune!(const B in [32, 64, 128, 256] => add_and_total(x.partition::<B>(), total.atomic()));
            tuning.unsaved().on_progress(|now| trials.push((now.report.trials.len(), now.total))).launch()?;
            assert_eq!((x.to_vec()?, total.to_vec()?), (values.to_vec(), vec![sum]));
        }
        assert_eq!(trials, [(1, 4), (2, 4), (3, 4), (4, 4)], "the second launch makes no trial");
        Ok(())
    });
}

#[kernel]
fn claim_row(rows: &Atomic_1<i32, -1>, counter: &Atomic_0<i32>) {
    rows.scatter(counter.fetch_add((), 1), 9);
}

#[kernel]
fn increment_items(x: &mut Item<Tensor_1<i32, 32>>) {
    x.store(x.load() + 1);
}

#[test]
fn every_run_of_a_trial_starts_from_the_arguments_values_whatever_their_strides() {
    on_each_device(|device| {
        // A second run on the same counter would leave the rows, and a copy of zeros would not reach the last one.
        let (mut rows, mut counter) = (device.zeros([6])?, device.upload([], &[1])?);
        let tuning = tune!(blocks in [2, 3] => {
            claim_row(rows.slice_mut(1..).reverse(0).step(0, 2).atomic(), counter.atomic()).grid([blocks])
        });
        let report = tuning.unsaved().report()?;
        assert!(report.trials[0].cost.is_some() && report.best().get("blocks") == Some("2"), "{report}");
        assert!(report.trials[1].skipped.as_ref().unwrap().contains("failed a check while running"), "{report}");
        assert_eq!((rows.to_vec()?, counter.to_vec()?), (vec![0; 6], vec![1]));

        let (mut first, mut second) = (device.upload([40], &[5; 40])?, device.upload([3], &[1, 2, 3])?);
        let mut list = TensorListMut::new([first.slice_mut(1..), second.view_mut()])?;
        tune!(warps in [1, 2] => increment_items(&mut list).warps(warps)).unsaved().launch()?;
        assert_eq!((first.to_vec()?, second.to_vec()?), ([vec![5], vec![6; 39]].concat(), vec![2, 3, 4]));

        let mut empty = device.zeros([0])?;
        tune!(const B in [32, 64] => increment(empty.partition::<B>())).unsaved().launch()
    });
}

#[test]
fn a_trials_failure_and_another_threads_are_never_taken_for_each_other() {
    on_each_device(|device| {
        let claim = |blocks| {
            let (mut rows, mut counter) = (device.zeros([2])?, device.zeros([])?);
            claim_row(rows.atomic(), counter.atomic()).grid([blocks]).launch().and_then(|()| device.synchronize())
        };
        let (mut rows, mut counter) = (device.zeros([2])?, device.zeros([])?);
        for blocks in [2, 3] {
            let is_done = AtomicBool::new(false);
            let report = thread::scope(|scope| {
                scope.spawn(|| {
                    while !is_done.load(Ordering::Relaxed) {
                        assert_eq!(claim(blocks).is_err(), blocks == 3);
                    }
                });
                let tuning = tune!(blocks in [3, 2, 4] => claim_row(rows.atomic(), counter.atomic()).grid([blocks]));
                let report = tuning.unsaved().afresh().report();
                is_done.store(true, Ordering::Relaxed);
                report
            });
            // Like any wait, the one before a trial may be the first to meet the other thread's failure.
            if blocks == 3 && matches!(report, Err(Error::DeviceCheck { .. })) {
                continue;
            }
            let ran: Vec<_> =
                report?.trials.iter().map(|trial| (trial.choice.to_string(), trial.cost.is_some())).collect();
            assert_eq!(ran, [("blocks=2".into(), true), ("blocks=3".into(), false), ("blocks=4".into(), false)]);
        }
        Ok(())
    });
}

macro_rules! builds {
    ($($build:ident $op:tt;)*) => {$(
        /// What one build of a program holds.
        mod $build {
            use tile_dsl::prelude::*;

            #[device]
            fn called(x: Tile_1<f32, 2>) -> Tile_1<f32, 2> {
                x $op 1.0
            }

            #[kernel]
            pub fn caller(x: &mut Tensor_1<f32, 2>) {
                x.store(called(x.load()));
            }
        }
    )*};
}

builds!(before_edit +; unedited +; after_edit -;);

#[kernel]
fn times(x: &mut Tensor_1<f32, 2>, factor: Known<i32>) {
    x.store(x.load() * factor.0 as f32);
}

#[test]
fn e25_keys_cover_captures_called_functions_options_and_devices() {
    let (cache, mut saved) = (tempfile::tempdir().unwrap(), 0);
    on_each_device(|device| {
        for (factor, expected) in [(3, [3.0, 6.0]), (5, [5.0, 10.0])] {
            let mut x = device.upload([2], &[1.0f32, 2.0])?;
            tune!(warps in [1, 2] => times(x.partition(), factor).warps(warps)).cache_in(&cache).launch()?;
            assert_eq!(x.to_vec()?, expected);
        }
        // Each use of the macro is new to this process, as it would be to a new one, and so goes to the folder.
        macro_rules! run {
            ($kernel:expr, $band:expr) => {{
                let (mut x, mut trials) = (device.upload([2], &[1.0f32, 2.0])?, 0);
                let tuning = tune!(warps in [1, 2] => $kernel(x.partition()).warps(warps).band($band));
                tuning.cache_in(&cache).on_progress(|_| trials += 1).launch()?;
                (x.to_vec()?, trials)
            }};
        }
        assert_eq!(run!(before_edit::caller, 1), (vec![2.0, 3.0], 2));
        assert_eq!(run!(unedited::caller, 1), (vec![2.0, 3.0], 0));
        assert_eq!(run!(after_edit::caller, 1), (vec![0.0, 1.0], 2));
        assert_eq!(run!(after_edit::caller, 2), (vec![0.0, 1.0], 2));
        saved += 5;
        assert_eq!(fs::read_dir(&cache).unwrap().count(), saved);
        Ok(())
    });
}

/// One process's part in the test below, which gives it a `TILE_CACHE`.
fn tune_in_the_usual_cache() -> Result<(), Error> {
    let mut x = Device::auto()?.upload([2], &[1, 2])?;
    tune!(const B in [32, 64] => increment(x.partition::<B>())).on_progress(|_| println!("<trial>")).launch()?;
    println!("<{x}>");
    Ok(())
}

#[test]
fn e28_the_cache_survives_damage_and_concurrent_processes() {
    const IS_CHILD: &str = "TILE_TEST_CHILD";
    if env::var_os(IS_CHILD).is_some() {
        return tune_in_the_usual_cache().unwrap();
    }
    on_each_device(|device| {
        // How many of so many processes had to search.
        let searches = |processes: usize, cache: &Path| {
            let mut command = Command::new(env::current_exe().unwrap());
            command.args(["--nocapture", "tuning::e28_"]).env(IS_CHILD, "1");
            command.env("TILE_CACHE", cache).env("TILE_DEVICE", device.name()).stdout(Stdio::piped());
            let children: Vec<_> = (0..processes).map(|_| command.spawn().unwrap()).collect();
            let outputs = children.into_iter().map(|child| child.wait_with_output().unwrap());
            let texts = outputs.map(|output| (output.status.success(), String::from_utf8(output.stdout).unwrap()));
            let texts = texts.inspect(|(passed, text)| assert!(*passed && text.contains("<[2, 3]>"), "{text}"));
            texts.filter(|(_, text)| text.contains("<trial>")).count()
        };
        let folder = tempfile::tempdir().unwrap();
        let cache = folder.path().join("not/yet/there");
        assert!(searches(8, &cache) > 0);
        let files: Vec<_> = fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path()).collect();
        let [file] = &files[..] else { panic!("there should be one entry, and nothing left over: {files:?}") };
        assert_eq!(searches(1, &cache), 0);

        let whole = fs::read(file).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.windows(8).position(|bytes| bytes == b"\"cost\": ").unwrap() + 9] ^= 1;
        for damaged in [&whole[..whole.len() / 2], &[], &flipped] {
            fs::write(file, damaged).unwrap();
            assert!(matches!(Report::open(file), Err(Error::File { problem: FileProblem::Damaged(_), .. })));
            assert_eq!(searches(1, &cache), 1);
            assert_eq!(Report::open(file)?.trials.len(), 2);
        }

        let newer = String::from_utf8(whole).unwrap().replace("\"version\": 1", "\"version\": 99");
        fs::write(file, &newer).unwrap();
        assert_eq!((searches(1, &cache), fs::read_to_string(file).unwrap()), (1, newer));
        // Permissions do not stop the root user, but nobody can write beneath a plain file.
        assert_eq!(searches(1, &file.join("cache")), 1);
        Ok(())
    });
}

#[test]
fn e29_candidates_that_do_not_fit_are_skipped_with_their_reasons() {
    on_each_device(|device| {
        if device.name() == "cpu" {
            return Ok(());
        }
        let (a, mut c) = (device.upload([16, 16], &[f16::ONE; 256])?, device.zeros([16, 16])?);
        let mut tuned = |pin| -> Result<Arc<Report>, Error> {
            macro_rules! tuning {
                () => {
                    tune!(const (M, K) in [(256, 128), (16, 16)], stages in [4, 8] => {
                        product::<M, K>(c.partition(), &a, &a).stages(stages)
                    })
                };
            }
            tuning!().unsaved().pin(pin).launch()?;
            tuning!().unsaved().pin(pin).report()
        };
        let Err(refusal @ Error::NoCandidate { .. }) = tuned("M=256") else { panic!("neither should fit") };
        let lines: Vec<String> = refusal.to_string().lines().map(String::from).collect();
        assert_eq!((lines.len(), &*lines[0]), (3, "no candidate for `product` can run; add one that fits:"));
        for (line, stages) in lines[1..].iter().zip([4, 8]) {
            assert!(line.starts_with(&format!("  M=256 K=128 stages={stages}: ")), "{line}");
            assert!(line.contains("bytes of shared memory but the device allows") && line.contains("smaller tiles"));
        }
        let report = tuned("stages=4")?;
        assert_eq!(choices(&report), ["M=16 K=16 stages=4", "M=256 K=128 stages=4"]);
        assert!(report.trials[1].skipped.as_ref().unwrap().contains("`product` needs 524"), "{report}");
        assert_eq!(c.to_vec()?, [16.0; 256]);
        Ok(())
    });
}

#[kernel]
fn increment_whole_tiles<const B: i32>(x: &mut Tensor_1<i32, B>, length: Val<i32>) {
    assert!(length % B == 0, "the tiles must be whole");
    x.store(x.load() + 1);
}

#[test]
fn a_simulator_ranks_by_operations_and_a_refused_winner_gives_way() -> Result<(), Error> {
    let (device, mut searches) = (Device::open("sim:sm_80")?, Vec::new());
    for length in [1024, 992, 1024, 512, 1000] {
        let (mut x, mut report) = (device.zeros([length])?, None);
        let tuning = tune!(const B in [32, 512] => increment_whole_tiles(x.partition::<B>(), length as i32));
        let outcome = tuning.unsaved().on_progress(|now| report = Some(now.report.clone())).launch();
        assert_eq!(x.to_vec()?, vec![i32::from(length != 1000); length]);
        assert_eq!(matches!(outcome, Err(Error::NoCandidate { reasons, .. }) if reasons.len() == 2), length == 1000);
        searches.extend(report);
    }
    assert_eq!(searches.iter().map(|report| &*report.size_class).collect::<Vec<_>>(), ["i32[1024]", "i32[512]"]);

    let mut x = device.zeros([1024])?;
    let all = device.profile(|| increment_whole_tiles(x.partition::<512>(), 1024).launch())?.launches[0].total;
    let cost = all.instructions + all.load_sectors + all.store_sectors + all.shared_passes;
    assert_eq!((searches[0].measure, searches[0].trials[1].cost), (Measure::Operations, Some(cost)));
    let tuned = || tune!(const B in [32, 512] => increment_whole_tiles(x.partition::<B>(), 1024)).unsaved().launch();
    assert_eq!(device.profile(tuned)?.launches.last().unwrap().total, all);
    Ok(())
}

#[test]
fn a_pin_narrows_the_search_or_skips_it_and_a_wrong_one_is_an_error() -> Result<(), Error> {
    let (mut x, cache) = (Device::cpu().upload([2], &[1, 2])?, tempfile::tempdir().unwrap());
    let mut pinned = |pin, warps: &[u32]| {
        let tuning = tune!(const B in [32, 64], warps in warps.iter().filter(|&&warps| 32 * warps as i32 <= B), => {
            increment(x.partition::<B>()).warps(*warps)
        });
        tuning.cache_in(&cache).pin(pin).report()
    };
    let report = pinned(" warps = 2, B=64 ", &[1, 2])?;
    assert_eq!((choices(&report), report.trials[0].cost), (vec!["B=64 warps=2".to_owned()], None));
    assert_eq!(fs::read_dir(&cache).unwrap().count(), 0);
    assert_eq!(pinned("B=64", &[1, 2])?.trials.len(), 2);
    assert_eq!(pinned("", &[1, 2])?.trials.len(), 3);
    assert_eq!(choices(&*pinned("", &[2])?), ["B=64 warps=2"]);
    for (pin, warps, words) in [
        ("B=48", &[1][..], "no candidate has `B=48`; `B` may be 32, 64"),
        ("M=32", &[1], "cannot pin `M=32`; give names and values, as in `B=32 warps=1`"),
        ("", &[], "a list is empty"),
        ("", &[1; 3000], "over 4096 candidates"),
    ] {
        let message = pinned(pin, warps).unwrap_err().to_string();
        assert!(message.contains(words) && message.contains("tuning.rs:"), "{message}");
    }
    Ok(())
}

#[test]
fn threads_search_once_and_a_key_or_a_fresh_start_searches_again() -> Result<(), Error> {
    let (device, trials, cache) = (Device::cpu(), AtomicUsize::new(0), tempfile::tempdir().unwrap());
    let report = |key, afresh| {
        let mut x = device.upload([2], &[1, 2])?;
        let tuning = tune!(const B in [32, 64] => increment(x.partition::<B>())).cache_in(&cache).key(key);
        let tuning = tuning.on_progress(|_| _ = trials.fetch_add(1, Ordering::Relaxed));
        if afresh { tuning.afresh().report() } else { tuning.report() }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| report(0, false).unwrap())));
    assert_eq!(trials.load(Ordering::Relaxed), 2);
    assert_eq!(report(7, false)?.size_class, "i32[2], key 7");
    let fresh = report(0, true)?;
    assert_eq!((trials.load(Ordering::Relaxed), &fresh), (6, &report(0, false)?));
    assert_eq!(Report::open(fresh.file.as_ref().unwrap())?.trials, fresh.trials);
    Ok(())
}

#[test]
fn the_first_version_of_the_file_opens_whole_and_a_newer_one_is_refused() -> Result<(), Error> {
    let (text, file) = (include_str!("../samples/tuning-1.json"), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    let report = Report::open(&file)?;
    assert_eq!((&*report.release, report.key.len()), ("0.1.0", 32));
    let skipped = "skipped: cannot compile for sim:sm_80: `increment` was launched with 3 warps, \
                   but a block has 1, 2, 4, 8, 16 or 32";
    let table = [
        "`increment` on sim:sm_80 (the PTX simulator, 108 multiprocessors), for i32[1024]",
        "B=512 warps=4  474 operations",
        "B=32 warps=4   3953 operations",
        &format!("B=32 warps=3   {skipped}"),
        &format!("B=512 warps=3  {skipped}"),
    ];
    assert_eq!(report.to_string(), table.join("\n  "));
    fs::write(&file, text.replace("\"version\": 1", "\"version\": 99")).unwrap();
    let message = Report::open(&file).unwrap_err().to_string();
    assert!(message.contains("it has version 99 of the format, but this release reads up to version"), "{message}");
    Ok(())
}

#[test]
fn a_graph_uses_an_earlier_result_and_refuses_to_search() {
    on_each_device(|device| {
        let mut x = device.upload([2], &[1, 2])?;
        let mut step = || tune!(const B in [32, 64] => increment(x.partition::<B>())).unsaved().launch();
        let refusal = device.record(&mut step).expect_err("there is no result yet").to_string();
        assert!(refusal.contains("nothing can be timed while a graph is recorded"), "{refusal}");
        device.new_stream()?.run(&mut step)?;
        let mut graph = device.record(&mut step)?;
        graph.replay()?;
        graph.replay()?;
        assert_eq!(x.to_vec()?, [4, 5]);
        Ok(())
    });
}
