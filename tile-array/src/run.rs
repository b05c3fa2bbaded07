//! Launches a plan's kernels, and gives each temporary its memory for just as long as they need it.

use tile_core::array::AnyView;
use tile_core::device::Buffer;
use tile_core::{Device, Error, LaunchOptions};

use crate::kernel::{Arguments, Kernel};
use crate::library::{Job, Routine};
use crate::plan::Plan;
use crate::plan::memory::Memory;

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
    let (mut last_uses, mut owned) = (vec![0; memories.len()], Vec::from_iter(memories.iter().map(|_| None)));
    for (position, kernel) in plan.kernels.iter().enumerate() {
        kernel.tensors.iter().for_each(|tensor| last_uses[tensor.region.memory] = position);
    }
    let result = memories.iter().position(|memory| matches!(memory, Memory::Result(_)));
    if let Some((memory, &Memory::Result(bytes))) = result.map(|memory| (memory, &memories[memory])) {
        let buffer = match device.is_recording() {
            // A graph must keep an array that it makes from being read before its first replay, and so fills it.
            true => Buffer::zeroed(device, bytes),
            // SAFETY: the plan writes all of it before it is returned.
            false => unsafe { Buffer::unfilled(device, bytes) },
        };
        owned[memory] = Some(buffer?);
    }

    // A graph keeps every buffer that it has used, so one that is free again is kept for the next kernel.
    let mut free: Vec<(usize, Buffer)> = Vec::new();
    for (position, kernel) in plan.kernels.iter().enumerate() {
        let used = || kernel.tensors.iter().map(|tensor| (tensor.region.memory, memories[tensor.region.memory]));
        for (id, memory) in used() {
            if let (Memory::Temporary(bytes), None) = (memory, &owned[id]) {
                owned[id] = Some(match free.iter().position(|spare| spare.0 == bytes) {
                    Some(spare) => free.swap_remove(spare).1,
                    // SAFETY: kernels write all of a temporary before any reads it.
                    None => unsafe { Buffer::unfilled(device, bytes) }?,
                });
            }
        }
        free.clear();
        let views = kernel.tensors.iter().zip(used()).map(|(tensor, (id, memory))| {
            let buffer =
                if let Memory::Given(buffer) = memory { buffer } else { owned[id].as_ref().expect("it was made") };
            let (address, shape) = (&tensor.region.address, &tensor.region.shape);
            AnyView::new(buffer, tensor.element, address.offset, shape, &address.strides[..shape.len()])
        });
        // SAFETY: the plan stages every write that would meet a read of its kernel, and the caller promises the rest.
        unsafe { launch(kernel, &views.collect::<Result<Vec<_>, _>>()?, settings) }?;
        for (id, memory) in used().filter(|&(id, _)| last_uses[id] == position) {
            if let Memory::Temporary(bytes) = memory {
                free.extend(owned[id].take().map(|buffer| (bytes, buffer)));
            }
        }
    }
    Ok(result.and_then(|memory| owned[memory].take()))
}

/// # Safety
/// As for [`Arguments::new`].
unsafe fn launch(kernel: &Kernel, tensors: &[AnyView<'_>], settings: &Settings) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    let arguments = unsafe { Arguments::new(kernel, tensors) };
    match kernel.routine {
        Some((_, Routine::Product(call) | Routine::Scan(call))) => call(Job { tensors, epilogue: arguments, settings }),
        _ => {
            let launch = arguments.launch().options(&settings.options);
            if settings.recompile { launch.recompile() } else { launch }.launch()
        }
    }
}
