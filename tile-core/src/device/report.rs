//! What a launch would run, and why.

use std::fmt;

use super::{Form, TileLayout};

/// What [`Launch::report`](crate::Launch::report) returns. `Display` prints it for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// The kernel's name.
    pub kernel: String,
    /// The device's name.
    pub device: String,
    /// The blocks that the device starts. A persistent kernel has fewer than its grid.
    pub blocks: u64,
    /// The compiled code. The CPU device has none.
    pub code: Option<CodeReport>,
}

/// One variant of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeReport {
    /// Which of the kernel's variants on this device it is, from 0.
    pub variant: usize,
    /// How many there are so far.
    pub variants: usize,
    /// What it is specialised on. A launch that differs in any of these needs another variant.
    pub assumptions: Vec<String>,
    /// Threads in a block.
    pub threads: u32,
    /// Blocks in a cluster.
    pub cluster: u32,
    /// Loop steps whose loads are in flight at once, or 1.
    pub stages: u32,
    /// The shared memory of a block.
    pub shared_bytes: u32,
    /// Each tensor's name, and how it is passed.
    pub forms: Vec<(String, Form)>,
    /// Each fast path that was not taken, and why.
    pub slow_paths: Vec<String>,
    /// Where each tile lies in registers. An exported kernel has none.
    pub layouts: Vec<TileLayout>,
    /// The code.
    pub ptx: String,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` on {}: ", self.kernel, self.device)?;
        let Some(code) = &self.code else { return write!(f, "{} blocks, interpreted", self.blocks) };
        writeln!(f, "variant {} of {}", code.variant + 1, code.variants)?;
        writeln!(f, "  blocks: {} of {} threads, in clusters of {}", self.blocks, code.threads, code.cluster)?;
        writeln!(f, "  shared memory: {} bytes; stages: {}", code.shared_bytes, code.stages)?;
        let forms: Vec<_> = code.forms.iter().map(|(name, form)| format!("`{name}` {form:?}")).collect();
        write!(f, "  forms: {}", forms.join(", "))?;
        code.assumptions.iter().try_for_each(|assumption| write!(f, "\n  assumes: {assumption}"))?;
        code.slow_paths.iter().try_for_each(|reason| write!(f, "\n  slower: {reason}"))
    }
}
