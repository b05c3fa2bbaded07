//! Which launches share a result: those on one kind of device whose tensors are of like size and lie alike in memory.

use std::fmt;
use std::hash::{Hash, Hasher};

use tile_ir::{Element, MAX_RANK, TensorArgument};

use crate::{Device, Error, Launch};

/// What a search takes to be fixed about a tensor.
#[derive(Hash)]
struct TensorClass {
    element: Element,
    rank: usize,
    /// The extents, rounded up to powers of two.
    extents: [u32; MAX_RANK],
    /// The last axis longer than 1 whose stride is 1.
    unit_axis: Option<usize>,
    /// Whether every run along that axis starts at a multiple of [`TensorArgument::ALIGNMENT`].
    is_aligned: bool,
}

fn rounded(extent: u32) -> u32 {
    if extent == 0 { 0 } else { extent.checked_next_power_of_two().unwrap_or(u32::MAX) }
}

impl TensorClass {
    fn of((element, rank, tensor): (Element, usize, TensorArgument)) -> TensorClass {
        let long_axes = (0..rank).filter(|&axis| tensor.extents[axis] > 1);
        let unit_axis = long_axes.clone().rfind(|&axis| tensor.strides[axis] == 1);
        let steps = long_axes.filter(|&axis| Some(axis) != unit_axis).map(|axis| tensor.strides[axis].unsigned_abs());
        let low_bits = steps.fold(tensor.address, |bits, step| bits | step.wrapping_mul(element.bytes() as u64));
        let is_aligned = low_bits.is_multiple_of(TensorArgument::ALIGNMENT);
        TensorClass { element, rank, extents: tensor.extents.map(rounded), unit_axis, is_aligned }
    }
}

impl fmt::Display for TensorClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.element, &self.extents[..self.rank])?;
        match self.unit_axis {
            Some(axis) if axis + 1 < self.rank => write!(f, " along axis {axis}")?,
            None if self.extents[..self.rank].iter().any(|&extent| extent > 1) => f.write_str(" strided")?,
            _ => {}
        }
        if self.is_aligned { Ok(()) } else { f.write_str(" unaligned") }
    }
}

/// The device's name without its ordinal, its description and its multiprocessors, so that GPUs of one model share results.
fn model(device: &Device) -> (&str, &str, Option<u32>) {
    let name = device.name();
    (
        if name.starts_with("cuda:") { "cuda" } else { name },
        device.backend().queues().description(),
        device.hardware().map(|gpu| gpu.multiprocessors),
    )
}

/// Hashes the class and the kernel's instance, for use within one process.
pub(super) fn hash(launch: &Launch<'_>, hasher: &mut impl Hasher) -> Result<(), Error> {
    launch.hash_instance(hasher);
    model(launch.device()?).hash(hasher);
    launch.sizes().for_each(|tensor| TensorClass::of(tensor).hash(hasher));
    launch.given_grid().map(|grid| grid.0.map(rounded)).hash(hasher);
    Ok(())
}

/// The kind of device and the class, in words that any process would use.
pub(super) fn describe(launch: &Launch<'_>, key: u64) -> Result<(String, String), Error> {
    let (name, description, multiprocessors) = model(launch.device()?);
    let size = multiprocessors.map(|count| format!(", {count} multiprocessors")).unwrap_or_default();
    let mut parts: Vec<String> = launch.sizes().map(|tensor| TensorClass::of(tensor).to_string()).collect();
    parts.extend(launch.given_grid().map(|grid| format!("grid {:?}", &grid.0.map(rounded)[..grid.rank()])));
    parts.extend((key != 0).then(|| format!("key {key}")));
    Ok((format!("{name} ({description}{size})"), parts.join(", ")))
}
