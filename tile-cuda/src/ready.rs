//! A launch with its code chosen and its parameters laid out, for the next launch of the same shape to patch.

use std::sync::Arc;

use tile_core::Error;
use tile_core::device::RawStream;
use tile_ir::{Arguments, ScalarId, TensorId};
use tile_ptx::{Compiled, ErrorWord, Parameter};

use crate::checks::Word;
use crate::driver::{Dimensions, Driver, Function, Parameters};
use crate::kernels::serves;
use crate::tensor_maps::{MAP_BYTES, TensorMaps};

#[derive(Default)]
pub(crate) struct Ready {
    code: Option<(Arc<Compiled>, Function)>,
    /// Whether other scalars may need other code.
    pub rests_on_scalars: bool,
    /// Where the kernel's checks start in the device's table.
    pub first_check: u32,
    dimensions: Dimensions,
    parameters: Parameters,
    /// Where each tensor's address goes.
    addresses: Vec<(usize, TensorId)>,
    scalars: Vec<(usize, ScalarId)>,
    /// Where the tag of a failed check goes, and the word that it lowers.
    tag: Option<(usize, Arc<Word>)>,
    tensor_maps: TensorMaps,
}

impl Ready {
    /// Whether it has seen so many arrays that it should start afresh.
    pub fn is_full(&self) -> bool {
        self.tensor_maps.is_full()
    }

    pub fn runs(&self, compiled: &Arc<Compiled>) -> bool {
        self.code.as_ref().is_some_and(|(own, _)| Arc::ptr_eq(own, compiled))
    }

    /// Starts afresh, in the same storage.
    #[cold]
    pub fn set(
        &mut self,
        compiled: &Arc<Compiled>,
        function: Function,
        arguments: &Arguments<'_>,
        word: impl FnOnce() -> Arc<Word>,
    ) {
        use Parameter::*;

        self.code = Some((compiled.clone(), function));
        self.rests_on_scalars = compiled.is_specialised_on_scalars();
        let (grid, block) = ([compiled.blocks(arguments), 1, 1], [compiled.threads, 1, 1]);
        self.dimensions =
            Dimensions { grid, block, shared_bytes: compiled.shared_bytes, dependent: compiled.is_dependent };
        self.parameters.clear();
        self.addresses.clear();
        self.scalars.clear();
        self.tag = None;
        // `launch` trusts the code's places among the arguments. Those of the other parameters are checked as they are read.
        assert!(compiled.tensor_maps.iter().all(|plan| (plan.tensor.as_u32() as usize) < arguments.tensors.len()));
        self.tensor_maps.start(&compiled.tensor_maps);
        compiled.tensor_maps.iter().for_each(|_| _ = self.parameters.push(&[0; MAP_BYTES]));
        let word = compiled.parameters.contains(&ErrorTag).then(word);
        let error = ErrorWord { address: word.as_ref().map_or(0, |word| word.address), tag: 0 };
        for &parameter in &compiled.parameters {
            let value = parameter.value(arguments, error);
            let place = self.parameters.push(&value.to_le_bytes()[..parameter.bytes()]);
            // Each has eight bytes, so that all are patched alike.
            self.parameters.store(&[0; 8][parameter.bytes()..]);
            match parameter {
                Extent(..) | NarrowStride(..) | WideStride(..) => {}
                GridSize(_) | GridMultiplier(..) | GridShift(..) | Turns(_) | ErrorAddress => {}
                ErrorTag => self.tag = word.clone().map(|word| (place, word)),
                Address(tensor) => self.addresses.push((place, tensor)),
                Scalar(scalar) | WideScalar(scalar) => self.scalars.push((place, scalar)),
            }
        }
    }

    /// Queues the kernel on arguments of the shape that was [`set`](Self::set).
    ///
    /// # Safety
    /// The code must be this driver's and serve the arguments, and the kernel must be sound to run with them.
    #[inline]
    pub unsafe fn launch(
        &mut self,
        driver: &dyn Driver,
        stream: RawStream,
        arguments: &Arguments<'_>,
    ) -> Result<(), Error> {
        let (compiled, function) = self.code.as_ref().expect("a new memo is unlike every launch");
        debug_assert!(serves(compiled, arguments) && compiled.blocks(arguments) == self.dimensions.grid[0]);
        // SAFETY: `set` made eight bytes of room at each place, and the arguments have each tensor and scalar of the code.
        unsafe {
            self.tensor_maps.select(driver, &compiled.tensor_maps, arguments, &mut self.parameters)?;
            let bytes = self.parameters.bytes_mut().as_mut_ptr();
            let patch = |place: usize, value: u64| bytes.add(place).cast::<[u8; 8]>().write(value.to_le_bytes());
            for &(place, tensor) in &self.addresses {
                patch(place, arguments.tensors.get_unchecked(tensor.as_u32() as usize).address);
            }
            for &(place, scalar) in &self.scalars {
                patch(place, *arguments.scalars.get_unchecked(scalar.as_u32() as usize));
            }
            self.tag.iter().for_each(|(place, word)| patch(*place, word.next_tag(self.first_check)));
        }
        // SAFETY: these are the parameters that the code declares, and the caller promises the rest.
        unsafe { driver.launch(stream, *function, self.dimensions, &self.parameters) }
    }
}
