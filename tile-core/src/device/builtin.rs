//! The kernels that the runtime itself launches.

use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use tile_ir::{Arguments, Element, Grid, KernelBuilder, Location, MAX_RANK, TensorArgument};

use super::{Buffer, LaunchOptions, Memo, PreparedKernel, Use, lock};
use crate::Error;

/// Records a kernel, given its element and its tile.
type Body = fn(&mut KernelBuilder, Element, &[u32]);

/// Names one such kernel, which is built once in a process.
pub(crate) struct Builtin<'a> {
    pub name: &'static str,
    pub element: Element,
    pub tile: &'a [u32],
    /// The line that its checks blame.
    pub location: Location,
}

impl Builtin<'_> {
    pub fn kernel(&self, body: Body) -> Result<PreparedKernel, Error> {
        type Key = (&'static str, Element, SmallVec<[u32; MAX_RANK]>, Location);
        static KERNELS: Mutex<FxHashMap<Key, PreparedKernel>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
        let mut kernels = lock(&KERNELS);
        let key = (self.name, self.element, self.tile.into(), self.location);
        if let Some(kernel) = kernels.get(&key) {
            return Ok(kernel.clone());
        }
        let mut builder = KernelBuilder::new(self.name);
        builder.set_location(self.location);
        body(&mut builder, self.element, self.tile);
        let kernel = PreparedKernel::new(builder.finish().expect("the runtime's kernels are well formed"))?;
        Ok(kernels.entry(key).or_insert(kernel).clone())
    }

    /// Queues the kernel on the device of its tensors.
    ///
    /// # Safety
    /// As for [`Device::launch`](super::Device::launch).
    pub unsafe fn launch(
        &self,
        body: Body,
        tensors: &[(TensorArgument, &Buffer)],
        scalars: &[u64],
        grid: &[u32],
    ) -> Result<(), Error> {
        let kernel = self.kernel(body)?;
        let parameters = kernel.ir().tensors.values().zip(tensors);
        let uses: Vec<_> = parameters.map(|(parameter, tensor)| Use::of(tensor.1, parameter.writable)).collect();
        let (device, tensors): (_, Vec<_>) = (tensors[0].1.device(), tensors.iter().map(|tensor| tensor.0).collect());
        let grid = Grid(std::array::from_fn(|axis| grid.get(axis).copied().unwrap_or(1)));
        let arguments = Arguments { tensors: &tensors, scalars, grid };
        // SAFETY: the caller's promise.
        unsafe { device.launch(&kernel, &arguments, &uses, &LaunchOptions::default(), &mut Memo::default()) }
    }
}
