//! Gives a plan its memory, and launches its kernels. Whatever can fail is tried before a destination is written.

use tile_core::array::AnyView;
use tile_core::device::Buffer;
use tile_core::{Device, Error, LaunchOptions};

use crate::kernel::{Arguments, Kernel, Tensor};
use crate::library::{Job, Routine};
use crate::plan::Plan;
use crate::plan::memory::Memory;

/// How many of the buffers that are free again a temporary chooses among.
const SEARCHED: usize = 32;

/// The choices that apply to each kernel.
#[derive(Default)]
pub struct Settings {
    pub options: LaunchOptions,
    pub recompile: bool,
    pub tile_elements: Option<usize>,
    pub product_tiles: Option<[usize; 3]>,
}

/// Queues the kernels, and gives the memory of the result if the plan has one.
///
/// # Safety
/// Every array that the plan writes must be borrowed exclusively, by the evaluation as a whole.
pub unsafe fn run(plan: &Plan<'_>, device: &Device, settings: &Settings) -> Result<Option<Buffer>, Error> {
    let memories = &plan.memories.list;
    let allocate = |bytes: usize, is_returned: bool| match is_returned && device.is_recording() {
        // A graph must keep an array that it makes from being read before its first replay, and so fills it.
        true => Buffer::zeroed(device, bytes),
        // SAFETY: the plan writes each element of a temporary or of the result before anything reads it.
        false => unsafe { Buffer::unfilled(device, bytes) },
    };
    let result_bytes = memories.iter().find_map(|it| if let &Memory::Result(bytes) = it { Some(bytes) } else { None });
    let result = result_bytes.map(|bytes| allocate(bytes, true)).transpose()?;
    let (sizes, slots) = share_out(plan);
    let temporaries = sizes.into_iter().map(|bytes| allocate(bytes, false)).collect::<Result<Vec<_>, _>>()?;

    let view = |Tensor { region, element, .. }: &Tensor| {
        let buffer = match memories[region.memory] {
            Memory::Given(buffer) => buffer,
            Memory::Temporary(_) => &temporaries[slots[region.memory]],
            Memory::Result(_) => result.as_ref().expect("it was made"),
        };
        AnyView::new(
            buffer,
            *element,
            region.address.offset,
            &region.shape,
            &region.address.strides[..region.shape.len()],
        )
    };
    let launch = |kernel: &Kernel, settings: &Settings| {
        let tensors = &kernel.tensors.iter().map(view).collect::<Result<Vec<_>, _>>()?;
        // SAFETY: the plan stages every write that would meet a read of its kernel, and the caller promises the rest.
        let arguments = unsafe { Arguments::new(kernel, tensors) };
        match kernel.routine {
            Some((_, Routine::Product(call) | Routine::Scan(call))) => {
                call(Job { tensors, epilogue: arguments, settings })
            }
            _ => {
                let launch = arguments.launch().options(&settings.options);
                if settings.recompile { launch.recompile() } else { launch }.launch()
            }
        }
    };
    let is_safe = |kernel: &&Kernel| !kernel.outputs().any(|it| matches!(memories[it.region.memory], Memory::Given(_)));
    let (mut after_a_write, as_compiled) =
        (plan.kernels.iter().skip_while(is_safe).skip(1), Settings { recompile: false, ..*settings });
    device.dry_run(|| after_a_write.try_for_each(|kernel| launch(kernel, &as_compiled)))?;
    plan.kernels.iter().try_for_each(|kernel| launch(kernel, settings))?;
    Ok(result)
}

/// Puts temporaries whose kernels do not overlap in one buffer. Gives the size of each buffer, and each memory's buffer.
fn share_out(plan: &Plan<'_>) -> (Vec<usize>, Vec<usize>) {
    let memories = &plan.memories.list;
    let (mut sizes, mut slots, mut free) = (Vec::new(), vec![usize::MAX; memories.len()], Vec::<usize>::new());
    let mut uses_left = vec![0; memories.len()];
    plan.kernels.iter().flat_map(|kernel| &kernel.tensors).for_each(|tensor| uses_left[tensor.region.memory] += 1);
    for kernel in &plan.kernels {
        for memory in kernel.outputs().map(|tensor| tensor.region.memory) {
            if let (Memory::Temporary(bytes), usize::MAX) = (memories[memory], slots[memory]) {
                let nearest = (0..free.len()).rev().take(SEARCHED).min_by_key(|&at| bytes.abs_diff(sizes[free[at]]));
                slots[memory] = nearest.map_or(sizes.len(), |at| free.swap_remove(at));
                sizes.resize(sizes.len().max(slots[memory] + 1), 0);
                sizes[slots[memory]] = bytes.max(sizes[slots[memory]]);
            }
        }
        for memory in kernel.tensors.iter().map(|tensor| tensor.region.memory) {
            uses_left[memory] -= 1;
            free.extend(Some(slots[memory]).filter(|&slot| uses_left[memory] == 0 && slot != usize::MAX));
        }
    }
    (sizes, slots)
}
