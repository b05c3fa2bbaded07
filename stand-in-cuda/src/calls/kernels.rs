//! Modules, tensor maps and launches.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::slice;

use tile_sim::{Launch, Module, Swizzle, TensorElement, TensorMap};

use super::write_text;
use crate::settings::Settings;
use crate::state::{
    Code, Function, Handle, INVALID_PTX, INVALID_VALUE, NOT_FOUND, UNSUPPORTED_PTX_VERSION, require, violation,
};
use crate::stream::Work;

const ERROR_LOG_BUFFER: c_uint = 5;
const ERROR_LOG_BUFFER_SIZE_BYTES: c_uint = 6;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_uint = 8;
const PROGRAMMATIC_STREAM_SERIALIZATION: c_uint = 6;

/// What a block may have without opting in to more.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;
const MAX_PARAMETER_BYTES: usize = 4096;

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    stream: Handle,
    attributes: *const LaunchAttribute,
    attribute_count: c_uint,
}

/// `CUlaunchAttribute`, whose value is a union of 64 bytes.
#[repr(C)]
pub struct LaunchAttribute {
    id: c_uint,
    padding: c_uint,
    value: [c_int; 16],
}

/// Does what the driver's compiler would, or gives its code and log.
fn compile(ptx: &CStr, settings: &Settings) -> Result<Module, (Code, String)> {
    let invalid = |log: String| (INVALID_PTX, log);
    let ptx = ptx.to_str().ok().filter(|ptx| ptx.is_ascii()).ok_or_else(|| invalid("PTX must be ASCII".into()))?;
    let directive = |name: &str| {
        let mut words = ptx.lines().map(str::split_whitespace);
        let operand = words.find_map(|mut words| words.next().filter(|&word| word == name).and(words.next()));
        operand.map(|operand| operand.trim_end_matches(',')).ok_or_else(|| invalid(format!("{name} is missing")))
    };
    let number = |text: &str| text.replace(|letter: char| !letter.is_ascii_digit(), "").parse().unwrap_or(u32::MAX);
    let (version, target) = (directive(".version")?, directive(".target")?);
    if number(version) > settings.ptx_version() {
        return Err((UNSUPPORTED_PTX_VERSION, format!("unsupported .version {version}")));
    }
    if number(target) > settings.capability || (target.ends_with('a') && number(target) != settings.capability) {
        return Err(invalid(format!("{target} cannot be compiled for sm_{}", settings.capability)));
    }
    Module::parse(ptx).map_err(|error| invalid(error.to_string()))
}

calls! {
    fn cuModuleLoadDataEx(
        state, module: &mut Handle, image: *const c_char, count: c_uint, options: *const c_uint, values: *mut usize,
    ) {
        state.current()?;
        let (mut log, mut log_size) = (None, None);
        for index in 0..count as usize {
            // SAFETY: the caller gives the length of both lists.
            match unsafe { (*options.add(index), &mut *values.add(index)) } {
                (ERROR_LOG_BUFFER, value) => log = Some(*value as *mut c_char),
                (ERROR_LOG_BUFFER_SIZE_BYTES, value) => log_size = Some(value),
                _ => violation("the stand-in does not know this option"),
            }
        }
        require(log_size.as_deref().is_none_or(|&size| size < 1 << 32), "a log's size goes in the slot itself");
        let compiled = match state.inject("jit") {
            Err(code) => Err((code, "an injected complaint".to_owned())),
            // SAFETY: PTX is passed as a C string.
            Ok(()) => compile(unsafe { CStr::from_ptr(image) }, &state.settings),
        };
        let compiled = compiled.map_err(|(code, text)| {
            if let Some((log, size)) = log.zip(log_size) {
                // SAFETY: the caller gives the log's size.
                *size = unsafe { write_text(&text, log, *size) };
            }
            code
        })?;
        *module = state.new_handle();
        state.current()?.modules.insert(*module, compiled);
    }

    fn cuModuleUnload(state, module: Handle) {
        let uses = |work: &Work| matches!(work, Work::Launch { module: used, .. } if *used == module);
        let is_queued = state.streams.values().flat_map(|stream| &stream.queue).any(uses);
        let device = state.current()?;
        require(device.modules.remove(&module).is_some(), "the module must be loaded in the current context");
        require(!is_queued, "a module outlives its queued launches");
        device.functions.retain(|_, function| function.module != module);
    }

    fn cuModuleGetFunction(state, function: &mut Handle, module: Handle, name: *const c_char) {
        let handle = state.new_handle();
        let device = state.current()?;
        let Some(loaded) = device.modules.get(&module) else {
            violation("the module must be loaded in the current context")
        };
        // SAFETY: the name is a C string.
        let kernel = loaded.kernel(&unsafe { CStr::from_ptr(name) }.to_string_lossy()).map_err(|_| NOT_FOUND)?;
        require(kernel.static_shared_bytes() <= DEFAULT_SHARED_BYTES, "static shared memory stops at 48 KiB");
        require(kernel.parameter_sizes().iter().sum::<usize>() <= MAX_PARAMETER_BYTES, "parameters stop at 4 KiB");
        let dynamic_shared_bytes = DEFAULT_SHARED_BYTES - kernel.static_shared_bytes();
        device.functions.insert(handle, Function { module, kernel, dynamic_shared_bytes });
        *function = handle;
    }

    fn cuFuncSetAttribute(state, function: Handle, attribute: c_uint, value: c_int) {
        require(attribute == MAX_DYNAMIC_SHARED_SIZE_BYTES, "the stand-in does not know this attribute");
        let limit = state.settings.shared_bytes();
        let Some(function) = state.current()?.functions.get_mut(&function) else {
            violation("the function must be loaded in the current context")
        };
        require(value as u32 <= limit - function.kernel.static_shared_bytes(), "shared memory fits the GPU's limit");
        function.dynamic_shared_bytes = value as u32;
    }

    fn cuTensorMapEncodeTiled(
        state, map: *mut [u8; 128], element: c_uint, rank: u32, address: u64, extents: *const u64,
        strides: *const u64, box_extents: *const u32, steps: *const u32, interleave: c_uint, swizzle: c_uint,
        promotion: c_uint, fill: c_uint,
    ) {
        use TensorElement::{Bf16, F16, F32, F64, I32, I64, U8, U16, U32, U64};
        state.current()?;
        require(state.settings.capability >= 90, "tensor maps need capability 9.0");
        require(map.addr().is_multiple_of(64), "a tensor map is aligned to 64 bytes");
        require((1..=5).contains(&rank), "a tensor map's rank is 1 to 5");
        require(element < 10 && interleave == 0 && swizzle < 4 && promotion < 4 && fill < 2, "a known kind of map");
        let rank = rank as usize;
        // SAFETY: the rank gives the length of each list, and the map is valid to write.
        unsafe {
            let described = TensorMap {
                element: [U8, U16, U32, I32, U64, I64, F16, F32, F64, Bf16][element as usize],
                address,
                dims: slice::from_raw_parts(extents, rank).to_vec(),
                strides_bytes: (0..rank - 1).map(|axis| *strides.add(axis)).collect(),
                box_dims: slice::from_raw_parts(box_extents, rank).to_vec(),
                element_strides: slice::from_raw_parts(steps, rank).to_vec(),
                swizzle: [Swizzle::None, Swizzle::Bytes32, Swizzle::Bytes64, Swizzle::Bytes128][swizzle as usize],
                nan_fill: fill == 1,
            };
            map.write(described.encode().map_err(|_| INVALID_VALUE)?);
        }
    }

    fn cuLaunchKernelEx(
        state, config: &LaunchConfig, function: Handle, parameters: *const *const u8, extra: *const c_void,
    ) {
        if state.settings.idle {
            return Ok(());
        }
        let (limits, stream) = (state.settings.arch().limits(), state.resolve(config.stream)?);
        let mut dependent = false;
        for index in 0..config.attribute_count as usize {
            // SAFETY: the caller gives the number of attributes.
            let attribute = unsafe { &*config.attributes.add(index) };
            require(attribute.id == PROGRAMMATIC_STREAM_SERIALIZATION, "the stand-in does not know this attribute");
            dependent = attribute.value[0] != 0;
        }
        let is_too_old = state.stream(stream).capture.is_some() && state.settings.version < 12030;
        require(!dependent || state.settings.capability >= 90, "a dependent launch needs capability 9.0");
        require(!dependent || !is_too_old, "a graph holds a dependent launch only from CUDA 12.3");
        state.dependent_launches += u64::from(dependent);
        let device = state.current()?;
        let Some(Function { module, kernel, dynamic_shared_bytes }) = device.functions.get(&function) else {
            violation("the function must be loaded in the current context")
        };
        let within = |sizes: [u32; 3], limits: [u32; 3]| (0..3).all(|axis| (1..=limits[axis]).contains(&sizes[axis]));
        require(within(config.grid, limits.grid), "a grid is not empty, and fits the hardware's");
        require(within(config.block, limits.block), "a block is not empty, and fits the hardware's");
        require(config.block.iter().product::<u32>() <= limits.threads_per_block, "a block has at most 1024 threads");
        require(config.shared_bytes <= *dynamic_shared_bytes, "more shared memory must be opted in to");
        require(extra.is_null(), "parameters go one by one, because their padding is the driver's to choose");
        // SAFETY: the caller gives one pointer to each parameter's bytes.
        let copy = |(index, &size)| unsafe { slice::from_raw_parts(*parameters.add(index), size) }.to_vec();
        let parameters = kernel.parameter_sizes().iter().enumerate().map(copy).collect();
        let launch = Launch { shared_bytes: config.shared_bytes, dependent, ..Launch::new(config.grid, config.block) };
        let work = Work::Launch { module: *module, kernel: kernel.clone(), launch, parameters };
        state.enqueue(stream, work)?;
    }
}
