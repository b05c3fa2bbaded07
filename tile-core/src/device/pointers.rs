//! Passes any view in the pointer form, through a contiguous copy where it needs one.

use smallvec::SmallVec;
use tile_ir::{Arguments, Element, Grid, KernelBuilder, MAX_RANK, TensorArgument};

use super::buffer::NO_ADDRESS;
use super::{Buffer, Builtin, Device, Form, LaunchOptions, Memo, PreparedKernel, Use};
use crate::Error;
use crate::array::copy_tile;

/// The elements that one block of a copy moves: enough for each thread to have a whole vector, even of bytes.
const COPY_TILE_ELEMENTS: usize = 4096;

/// A launch's tensors, with row-major strides for each that is to be a pointer.
pub(super) struct Pointers {
    tensors: SmallVec<[TensorArgument; LaunchOptions::MAX_FORMS]>,
    /// The positions of those whose elements lie otherwise. They have no memory yet.
    copied: Vec<usize>,
}

impl Pointers {
    #[inline]
    pub fn are_asked(options: &LaunchOptions) -> bool {
        options.forms.iter().fold(false, |asked, form| asked | (*form == Some(Form::Pointer)))
    }

    pub fn plan(kernel: &PreparedKernel, arguments: &Arguments<'_>, options: &LaunchOptions) -> Pointers {
        let mut pointers = Pointers { tensors: arguments.tensors.into(), copied: Vec::new() };
        for (position, parameter) in kernel.ir().tensors.values().enumerate() {
            if options.forms.get(position) != Some(&Some(Form::Pointer)) {
                continue;
            }
            let tensor = &mut pointers.tensors[position];
            let (mut size, mut differs) = (1, false);
            for axis in (0..parameter.extents.len()).rev() {
                differs |= tensor.extents[axis] > 1 && tensor.strides[axis] != size;
                tensor.strides[axis] = size;
                size *= i64::from(tensor.extents[axis]);
            }
            if differs && size > 0 {
                tensor.address = NO_ADDRESS;
                pointers.copied.push(position);
            }
        }
        pointers
    }

    /// What the kernel is compiled for.
    pub fn arguments<'a>(&'a self, given: &Arguments<'a>) -> Arguments<'a> {
        Arguments { tensors: &self.tensors, ..*given }
    }

    pub fn describe_copies(&self, kernel: &PreparedKernel) -> impl Iterator<Item = String> {
        self.copied.iter().map(|&position| {
            let name = &kernel.ir().tensors.values().as_slice()[position].name;
            format!("`{name}` is copied at each launch, as it is to be a pointer but is not contiguous")
        })
    }

    /// Queues the copies in, the kernel and the copies back.
    ///
    /// # Safety
    /// As for [`Device::queue_kernel`].
    #[inline(never)]
    pub unsafe fn launch(
        device: &Device,
        kernel: &PreparedKernel,
        given: &Arguments<'_>,
        uses: &[Use<'_>],
        options: &LaunchOptions,
        memo: &mut Memo,
    ) -> Result<(), Error> {
        let mut plan = Pointers::plan(kernel, given, options);
        let parameters = kernel.ir().tensors.values().as_slice();
        let mut scratch = Vec::new();
        for &position in &plan.copied {
            let (parameter, tensor) = (&parameters[position], &mut plan.tensors[position]);
            let elements = tensor.strides[0] as usize * tensor.extents[0] as usize;
            tensor.address = scratch.push_mut(Buffer::zeroed(device, elements * parameter.element.bytes())?).address();
        }
        let uses: Vec<_> = uses.iter().copied().chain(scratch.iter().map(|buffer| Use::of(buffer, true))).collect();
        let copy = |position: usize, to, from| {
            let parameter = &parameters[position];
            // SAFETY: the new memory is of the view's size and nothing else has it, and a writable view is exclusive.
            unsafe { copy(device, parameter.element, parameter.extents.len(), to, from, &uses) }
        };
        // An output is copied in too, because a kernel may read it, or leave some of it as it was.
        plan.copied.iter().try_for_each(|&at| copy(at, &plan.tensors[at], &given.tensors[at]))?;
        // SAFETY: each copy has its view's extents, and lives until the launch is queued.
        unsafe { device.queue_kernel(kernel, &plan.arguments(given), &uses, options, memo) }?;
        let mut outputs = plan.copied.iter().filter(|&&position| parameters[position].writable);
        outputs.try_for_each(|&at| copy(at, &given.tensors[at], &plan.tensors[at]))
    }
}

/// Queues a copy between two views of this element and rank, whose extents are equal and not 0.
///
/// # Safety
/// Both must be views of `uses` as for [`Device::launch`], and `to` must overlap neither itself nor anything in use.
pub(crate) unsafe fn copy(
    device: &Device,
    element: Element,
    rank: usize,
    to: &TensorArgument,
    from: &TensorArgument,
    uses: &[Use<'_>],
) -> Result<(), Error> {
    let shape = std::array::from_fn(|axis| if axis < rank { to.extents[axis] as usize } else { 1 });
    let tile = copy_tile::<MAX_RANK>(shape, [to.strides, from.strides], COPY_TILE_ELEMENTS).map(|size| size as u32);
    let location = tile_ir::Location::caller();
    let kernel = Builtin { name: "copy_view", element, tile: &tile[..rank], location }.kernel(copy_piece)?;
    let grid = Grid(std::array::from_fn(|axis| if axis < rank { to.extents[axis].div_ceil(tile[axis]) } else { 1 }));
    let arguments = Arguments { tensors: &[*to, *from], scalars: &[], grid };
    // SAFETY: the grid is the partition's, and the caller vouches for the memory.
    unsafe { device.launch(&kernel, &arguments, uses, &LaunchOptions::default(), &mut Memo::default()) }
}

fn copy_piece(builder: &mut KernelBuilder, element: Element, tile: &[u32]) {
    let to = builder.piece_parameter("to", element, &tile.iter().copied().map(Some).collect::<Vec<_>>());
    let from = builder.tensor_parameter("from", element, &vec![None; tile.len()]);
    let piece = builder.load_tile_like(&from, &to);
    builder.store_piece(&to, piece);
}
