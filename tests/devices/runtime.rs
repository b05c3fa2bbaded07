//! What every device promises about launches: their order, their errors and the memory that they use.

use std::thread;

use tile_dsl::prelude::*;
use tile_dsl::{Simulation, sim};

use crate::support::on_each_device;

#[kernel]
fn increment(y: &mut Tensor_1<i32, 128>, x: &Tensor_1<i32, -1>) {
    y.store(load_tile_like(x, y) + 1);
}

const FIRST_LOOKUP_LINE: u32 = line!() + 5;

/// Looks up two ids from memory, which only the device can check.
#[kernel]
fn lookup(y: &mut Tensor_1<i32, 1>, table: &Tensor_1<i32, -1>, ids: &Tensor_1<i32, 2>) {
    let first = table.get(ids.get(0));
    let second = table.get(ids.get(1));
    y.store(full(shape![1], 0) + first + second);
}

const BOUNDED_LINE: u32 = line!() + 4;

#[kernel]
fn bounded(y: &mut Tensor_1<i32, 1>, x: &Tensor_1<i32, -1>) {
    assert!(x.get(0) < 100, "the value is too large");
    y.store(full(shape![1], 1));
}

#[kernel]
fn nothing(_y: &mut Tensor_2<bool, 1, 1>) {}

/// The kernel and line of the check that the next wait reports.
fn failed_check(waited: Result<impl std::fmt::Debug, Error>) -> (String, u32) {
    match waited {
        Err(Error::DeviceCheck { kernel, location, .. }) if location.file == file!() => (kernel, location.line),
        other => panic!("expected a failed check in this file, not {other:?}"),
    }
}

#[test]
fn a_failed_check_reaches_the_first_thread_that_waits_and_the_one_that_launched_it() {
    on_each_device(|device| {
        let (table, mut y) = (device.upload([1], &[100])?, device.zeros([1])?);
        let (ids, mut z) = (device.upload([2], &[0, 7])?, device.zeros([1])?);
        let wait_elsewhere = || thread::scope(|scope| scope.spawn(|| device.synchronize()).join().unwrap());
        let too_large = ("bounded".to_owned(), BOUNDED_LINE);

        // A graph's failure belongs to the thread that replays it, not to the one that recorded it.
        let record = || device.record(|| bounded(z.partition::<1>(), &table).launch());
        let mut graph = thread::scope(|scope| scope.spawn(record).join().unwrap())?;
        for is_replay in [false, true] {
            if is_replay { graph.replay() } else { bounded(y.partition::<1>(), &table).launch() }?;
            assert_eq!(failed_check(wait_elsewhere()), too_large);
            wait_elsewhere()?;
            assert_eq!(failed_check(device.synchronize()), too_large);
            device.synchronize()?;
        }

        // Neither of two failures hides the other, and each thread gets its own.
        bounded(y.partition::<1>(), &table).launch()?;
        let look_up = || lookup(z.partition::<1>(), &table, &ids).launch().and_then(|()| z.to_vec());
        let theirs = thread::scope(|scope| scope.spawn(look_up).join().unwrap());
        assert_eq!(failed_check(theirs), ("lookup".to_owned(), FIRST_LOOKUP_LINE + 1));
        assert_eq!(failed_check(y.to_vec()), too_large);

        // A thread that never waits loses nothing.
        thread::scope(|scope| scope.spawn(|| bounded(y.partition::<1>(), &table).launch()).join().unwrap())?;
        assert_eq!(failed_check(y.to_vec()), too_large);
        Ok(())
    });
}

#[test]
fn the_earliest_failed_check_is_reported_once() {
    on_each_device(|device| {
        let table = device.upload([3], &[100, 200, 300])?;
        let mut y = device.zeros([1])?;
        let look_up = |y: &mut Array<i32, 1>, ids: [i32; 2]| {
            lookup(y.partition::<1>(), &table, &device.upload([2], &ids)?).launch()
        };

        look_up(&mut y, [0, 1])?;
        look_up(&mut y, [2, 3])?;
        look_up(&mut y, [-1, 1])?;
        bounded(y.partition::<1>(), &table).launch()?;
        assert_eq!(failed_check(y.to_vec()), ("lookup".to_owned(), FIRST_LOOKUP_LINE + 1));
        assert_eq!(y.to_vec()?, [1]);

        bounded(y.partition::<1>(), &table).launch()?;
        look_up(&mut y, [7, 7])?;
        assert_eq!(failed_check(device.synchronize()), ("bounded".to_owned(), BOUNDED_LINE));

        look_up(&mut y, [7, 7])?;
        assert_eq!(failed_check(y.slice(..0).to_vec()), ("lookup".to_owned(), FIRST_LOOKUP_LINE));
        look_up(&mut y, [2, 0])?;
        assert_eq!(y.to_vec()?, [400]);
        Ok(())
    });
}

#[test]
fn an_array_of_another_device_is_refused() {
    on_each_device(|device| {
        let mut y = device.zeros([2])?;
        let stranger = Device::open(device.name())?.upload([2], &[1, 2])?;
        let error = increment(y.partition::<128>(), &stranger).launch().unwrap_err();
        assert!(matches!(&error, Error::WrongDevice { parameter, .. } if parameter == "x"), "{error}");
        assert_eq!(y.to_vec()?, [0, 0]);
        increment(y.partition::<128>(), &device.clone().upload([2], &[1, 2])?).launch()?;
        assert_eq!(y.to_vec()?, [2, 3]);
        Ok(())
    });
}

#[test]
fn an_empty_grid_does_nothing_and_a_huge_one_is_refused() {
    on_each_device(|device| {
        let mut empty = device.zeros([0])?;
        increment(empty.partition::<128>(), &device.zeros([0])?).launch()?;
        assert_eq!(empty.to_vec()?, [0; 0]);
        let error = nothing(device.zeros([2, 1 << 30])?.partition::<1, 1>()).launch().unwrap_err();
        assert!(matches!(&error, Error::GridTooLarge { grid, .. } if *grid == [2, 1 << 30]), "{error}");
        Ok(())
    });
}

#[test]
fn arrays_may_be_dropped_or_overwritten_while_launches_are_queued() {
    on_each_device(|device| {
        let device = Device::open(device.name())?;
        let mut x = device.zeros([300])?;
        for _ in 0..20 {
            let mut y = device.zeros([300])?;
            increment(y.partition::<128>(), &x).launch()?;
            x = y;
        }
        let mut y = device.zeros([300])?;
        increment(y.partition::<128>(), &x).launch()?;
        x.copy_from_slice(&[-1; 300])?;
        drop(device);
        assert_eq!(y.to_vec()?, [21; 300]);
        Ok(())
    });
}

#[test]
fn threads_share_a_device_and_pass_arrays_on() {
    on_each_device(|device| {
        let work = |start: i32| {
            let mut y = device.zeros([200])?;
            increment(y.partition::<128>(), &device.upload([200], &[start; 200])?).launch()?;
            Ok::<_, Error>(y)
        };
        let results =
            thread::scope(|scope| [0, 10, 20, 30].map(|start| scope.spawn(move || work(start))).map(|it| it.join()));
        for (y, expected) in results.into_iter().zip([1, 11, 21, 31]) {
            let y = y.unwrap()?;
            assert_eq!(y.to_vec()?, [expected; 200]);
            thread::spawn(|| drop(y)).join().unwrap();
        }
        device.synchronize()
    });
}

#[test]
fn events_keep_the_order_of_their_queue() {
    on_each_device(|device| {
        let (x, mut y) = (device.zeros([128])?, device.zeros([128])?);
        let start = device.event()?;
        increment(y.partition::<128>(), &x).launch()?;
        let end = device.event()?;
        assert!(start.since(&end)?.is_zero() && !end.since(&start)?.is_zero());
        assert!(matches!(end.since(&Device::open(device.name())?.event()?), Err(Error::EventsOfTwoDevices)));
        Ok(())
    });
}

#[test]
fn only_devices_that_run_ptx_show_it() {
    on_each_device(|device| {
        let (x, mut y) = (device.zeros([128])?, device.zeros([128])?);
        match increment(y.partition::<128>(), &x).ptx() {
            Ok(ptx) => assert!(ptx.contains(".entry tile_increment") && device.name() != "cpu", "{ptx}"),
            Err(error) => assert!(matches!(error, Error::NoPtx { .. }) && device.name() == "cpu", "{error}"),
        }
        assert_eq!(y.to_vec()?, [0; 128]);
        Ok(())
    });
}

#[test]
fn simulators_count_the_launches_of_a_profile() {
    on_each_device(|device| {
        let (x, mut y) = (device.zeros([1024])?, device.zeros([1024])?);
        increment(y.partition::<128>(), &x).launch()?;
        let profile = device.profile(|| (0..2).try_for_each(|_| increment(y.partition::<128>(), &x).launch()));
        if !device.name().starts_with("sim:") {
            assert!(matches!(profile, Err(Error::NoCounters { .. })));
            return Ok(());
        }
        let profile = profile?;
        let bytes = profile.launches.iter().map(|launch| (launch.total.load_bytes, launch.total.store_bytes));
        assert_eq!(bytes.collect::<Vec<_>>(), [(4096, 4096); 2]);
        assert!(profile.to_string().contains(file!()), "{profile}");
        Ok(())
    });
}

#[test]
fn a_simulated_fault_names_the_rust_line_and_kills_the_device() -> Result<(), Error> {
    let options = sim::Options { step_limit: 5, ..Default::default() };
    let device = Device::simulator(Simulation { options, ..Simulation::of(sim::Arch::Sm80) })?;
    let (x, mut y) = (device.zeros([128])?, device.zeros([128])?);
    let error = increment(y.partition::<128>(), &x).launch().unwrap_err();
    assert!(matches!(&error, Error::Fault { cause, .. } if cause.contains(concat!(file!(), ":"))), "{error}");
    assert_eq!(y.to_vec().unwrap_err().to_string(), error.to_string());
    Ok(())
}
