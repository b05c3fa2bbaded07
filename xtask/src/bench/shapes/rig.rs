//! Runs one case at one size, and counts what it does.

use std::cell::Cell;

use cpu_time::ProcessTime;
use serde::{Deserialize, Serialize};
use tile_dsl::prelude::*;
use workloads::numbers::{Numeric, whole, widen};

/// What a case did, over all of its launches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// To trace and compile, and for the simulator to load the code.
    pub compile_ms: f64,
    pub instructions: u64,
    /// The instructions with which threads themselves reach global memory.
    pub accesses: u64,
    pub sectors: u64,
    pub used_bytes: u64,
    pub shared_passes: u64,
    pub bank_conflicts: u64,
}

/// A case's output, and on a simulator its counts.
pub type Outcome = Result<(Vec<f64>, Tally), Error>;

/// A device, and about how many elements a case should have.
pub struct Rig {
    device: Device,
    pub elements: usize,
    seed: Cell<u64>,
}

impl Rig {
    pub fn new(device: Device, elements: usize) -> Rig {
        Rig { device, elements, seed: Cell::new(0) }
    }

    /// An odd number of rows of this width.
    pub fn rows(&self, width: usize) -> usize {
        (self.elements / width) | 1
    }

    /// Small whole numbers, whose sums no order of adding changes.
    pub fn input<E: Numeric, const R: usize>(&self, shape: [usize; R]) -> Result<Array<E, R>, Error> {
        self.device.upload(shape, &whole(self.seed.replace(self.seed.get() + 1), shape.iter().product(), 3))
    }

    /// Ids below `bound`.
    pub fn ids(&self, count: usize, bound: usize) -> Result<Array<i32, 1>, Error> {
        self.device.upload([count], &Vec::from_iter((0..count).map(|position| (position * 7919 % bound) as i32)))
    }

    pub fn run<E: Numeric, const R: usize>(
        &self,
        shape: [usize; R],
        launch: &dyn Fn(ArrayViewMut<'_, E, R>) -> Result<(), Error>,
    ) -> Outcome {
        let mut out = self.device.zeros(shape)?;
        let tally = self.tally(&mut || launch(out.view_mut()))?;
        Ok((widen(&out.to_vec()?), tally))
    }

    fn tally(&self, launch: &mut dyn FnMut() -> Result<(), Error>) -> Result<Tally, Error> {
        if self.device.hardware().is_none() {
            return launch().map(|()| Tally::default());
        }
        let start = ProcessTime::now();
        self.device.record(&mut *launch)?;
        let mut tally = Tally { compile_ms: 1e3 * start.elapsed().as_secs_f64(), ..Tally::default() };
        for counters in self.device.profile(launch)?.launches {
            let families = ["ld.global", "st.global", "atom.global", "red.global", "cp.async"];
            let counts = counters.total;
            tally.instructions += counts.instructions;
            tally.accesses += families.iter().filter_map(|&family| counters.instruction_mix.get(family)).sum::<u64>();
            tally.sectors += counts.load_sectors + counts.store_sectors;
            tally.used_bytes += counts.load_bytes + counts.store_bytes;
            tally.shared_passes += counts.shared_passes;
            tally.bank_conflicts += counts.bank_conflicts;
        }
        Ok(tally)
    }
}
