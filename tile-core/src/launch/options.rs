//! The choices that a launch may make for the compiler.

use tile_ir::MAX_RANK;

use super::Launch;
use super::request::Note;
use crate::lang::parameter::Slot;
use crate::{Error, Form, LaunchOptions};

impl Launch<'_> {
    /// Sets the tile extents that [`chosen(0)`](crate::lang::chosen()) and so on stand for. Each is a power of two, and
    /// the kernel is traced once for each list of them.
    #[inline]
    pub fn extents<const COUNT: usize>(mut self, extents: [usize; COUNT]) -> Self {
        const { assert!(COUNT <= MAX_RANK, "a launch chooses at most 6 extents") };
        let extents =
            std::array::from_fn(|index| extents.get(index).map_or(0, |&it| it.try_into().unwrap_or(u32::MAX)));
        self.passed.request.extents = extents;
        extents.as_chunks().0.iter().for_each(|&[low, high]| self.passed.known(u64::from(high) << 32 | u64::from(low)));
        self
    }

    /// Sets the number of warps in a block. By default the compiler chooses.
    #[inline]
    pub fn warps(mut self, warps: u32) -> Self {
        self.passed.request.options.warps = Some(warps);
        self.passed.request.note(Note::Warps, warps.into());
        self
    }

    /// Sets how many steps of a loop have their loads in flight at once. By default the compiler chooses.
    #[inline]
    pub fn stages(mut self, stages: u32) -> Self {
        self.passed.request.options.stages = Some(stages);
        self.passed.request.note(Note::Stages, stages.into());
        self
    }

    /// Starts blocks in bands of so many rows of the grid, column by column, so that those which run together share
    /// operands in the cache. It is a power of two, and 1 is row-major order. By default the compiler chooses.
    #[inline]
    pub fn band(mut self, rows: u32) -> Self {
        self.passed.request.options.band = Some(rows);
        self.passed.request.note(Note::Band, rows.into());
        self
    }

    /// Sets how many blocks, 1 or 2, load their common operand together, where the kernel loads through TMA.
    #[inline]
    pub fn cluster(mut self, blocks: u32) -> Self {
        self.passed.request.options.cluster = Some(blocks);
        self.passed.request.note(Note::Cluster, blocks.into());
        self
    }

    /// Sets whether each multiprocessor keeps its blocks for many tiles, where the kernel loads through TMA.
    #[inline]
    pub fn persistent(mut self, persistent: bool) -> Self {
        self.passed.request.options.persistent = Some(persistent);
        self.passed.request.note(Note::Persistent, persistent.into());
        self
    }

    /// Makes each choice that `options` makes, except for forms, which go by name.
    pub fn options(mut self, options: &LaunchOptions) -> Self {
        let counts = [options.warps, options.stages, options.band, options.cluster];
        for (count, set) in counts.into_iter().zip([Self::warps, Self::stages, Self::band, Self::cluster]) {
            self = count.into_iter().fold(self, set);
        }
        self = options.overlap.into_iter().fold(self, Self::overlap);
        self = options.label.into_iter().fold(self, Self::label);
        options.persistent.into_iter().fold(self, Self::persistent)
    }

    /// Sets whether the kernel may be started while the one before it on its stream is still ending, which hides the
    /// gap between short kernels. It touches no memory until that one is done. This needs sm_90a, is ignored elsewhere,
    /// and by default is on only in a graph.
    #[inline]
    pub fn overlap(mut self, overlap: bool) -> Self {
        self.passed.request.options.overlap = Some(overlap);
        self.passed.request.note(Note::Overlap, overlap.into());
        self
    }

    /// Adds a label to the kernel's name, where profilers and `tracing` show it. The driver loads the code once for each.
    #[inline]
    pub fn label(mut self, label: &'static str) -> Self {
        self.passed.request.options.label = Some(label);
        self.passed.request.note(Note::Label, label.as_ptr().addr() as u64);
        self.passed.request.note(Note::Label, label.len() as u64);
        self
    }

    /// Sets the form of the tensor parameter with this name, which is one of the kernel's first 16.
    pub fn form(mut self, name: &str, form: Form) -> Self {
        match self.position_of(name) {
            Ok(position) => {
                self.passed.request.options.forms[position] = Some(form);
                self.passed.request.note(Note::Form, (position as u64) << 8 | form as u64);
            }
            Err(error) => {
                self.passed.request.refusal.get_or_insert(error);
                self.passed.request.note(Note::Refused, 0);
            }
        }
        self
    }

    fn position_of(&self, name: &str) -> Result<usize, Error> {
        let trace = self.cached_trace()?;
        // A list spans all the memory between its items, so it has no form but its own.
        let tensors = trace.kernel.ir().tensors.values().zip(self.passed.request.tensors()).enumerate();
        let choices =
            tensors.take(LaunchOptions::MAX_FORMS).filter(|(_, (_, (slot, _)))| !matches!(slot, Slot::Item { .. }));
        let choices: Vec<_> = choices.map(|(position, (tensor, _))| (position, &tensor.name)).collect();
        choices.iter().find(|choice| choice.1 == name).map(|choice| choice.0).ok_or_else(|| Error::UnknownTensor {
            kernel: self.name.into(),
            name: name.into(),
            choices: choices.iter().map(|choice| choice.1.clone()).collect(),
        })
    }
}
