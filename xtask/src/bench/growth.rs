//! How the time of each interface grows when its job is ten times as large.

use anyhow::Result;
use bench::report::{Goal, Line, Measure};
use cpu_time::ProcessTime;
use tile_dsl::prelude::*;
use workloads::kernels::{add, softmax};

const COLUMNS: usize = 1000;
const SAMPLES: usize = 3;

/// Sets a job of some size up, and gives its time.
type Job = fn(usize) -> Result<f64, Error>;

/// Each with its smaller size. The data is too large for the caches even then.
const JOBS: [(&str, usize, Job); 8] = [
    ("elements uploaded", 10_000, |rows| {
        let values = vec![1.0f32; rows * COLUMNS];
        best(|| Device::cpu().upload([rows, COLUMNS], &values).map(drop))
    }),
    ("elements read, transposed", 10_000, |rows| with_matrix(rows, |x| x.t().to_vec().map(drop))),
    ("elements read, every other", 20_000, |rows| with_matrix(rows, |x| x.step(1, 2).to_vec().map(drop))),
    ("elements copied, sliced", 10_000, |rows| {
        with_matrix(rows, |x| x.slice((.., 7..)).to_device(x.device()).map(drop))
    }),
    ("rows on the CPU device", 4000, |rows| softmax_on("cpu", rows)),
    ("rows on the simulator", 200, |rows| softmax_on("sim:sm_80", rows)),
    ("nodes recorded", 5000, |nodes| {
        let device = Device::open("sim:sm_80")?;
        best(|| chain_of(&device, nodes).map(drop))
    }),
    ("nodes replayed", 5000, |nodes| {
        let mut graph = chain_of(&Device::open("sim:sm_80")?, nodes)?;
        best(|| graph.replay())
    }),
];

/// The least CPU time of several runs, in milliseconds.
fn best(mut work: impl FnMut() -> Result<(), Error>) -> Result<f64, Error> {
    (0..SAMPLES).try_fold(f64::INFINITY, |least, _| {
        let start = ProcessTime::now();
        work().map(|()| least.min(1e3 * start.elapsed().as_secs_f64()))
    })
}

fn with_matrix(rows: usize, work: fn(&Array<f32, 2>) -> Result<(), Error>) -> Result<f64, Error> {
    let x = Device::cpu().upload([rows, COLUMNS], &vec![1.0; rows * COLUMNS])?;
    best(|| work(&x))
}

fn softmax_on(device: &str, rows: usize) -> Result<f64, Error> {
    let device = Device::open(device)?;
    let (x, mut y) = (device.upload([rows, COLUMNS], &vec![1.0; rows * COLUMNS])?, device.zeros([rows, COLUMNS])?);
    best(|| softmax(y.partition::<1, 1024>(), &x).launch())
}

/// A graph in which each launch adds the last one's result to an array of its own.
fn chain_of(device: &Device, nodes: usize) -> Result<Graph, Error> {
    let first = device.zeros([100])?;
    device.record(|| {
        let step = |last: Array<f32, 1>, _| {
            let mut next = device.upload([100], &[1.0; 100])?;
            add(next.partition::<128>(), &last, &first).launch().map(|()| next)
        };
        (0..nodes).try_fold(device.zeros([100])?, step).map(drop)
    })
}

pub fn measure() -> Result<Vec<Line>> {
    let measure = Measure { name: "Host time", unit: "ms", goal: Goal::AtMost(12.0) };
    let line = |(name, size, job): (&str, usize, Job)| {
        Ok(measure.line(&format!("ten times the {name}"), job(10 * size)?, ("the smaller job", job(size)?)))
    };
    JOBS.into_iter().map(line).collect()
}
