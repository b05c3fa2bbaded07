//! Arguments for the parameters of [`lang::untyped`](crate::lang::untyped).

use tile_ir::Element;

use super::Passed;
use crate::array::AnyView;
use crate::lang::parameter::Slot;

impl<'a> Passed<'a> {
    /// Adds a tensor that every block can read, and write if `is_written`.
    ///
    /// # Safety
    /// A written view must overlap neither itself nor another argument, and be in no other use until the launch is
    /// queued. No element that one block writes may be reached by another.
    pub unsafe fn any_tensor(&mut self, view: AnyView<'a>, is_written: bool) {
        self.tensor(
            Slot::of_any_tensor(view.element(), view.shape().len(), is_written),
            &view.argument(),
            view.buffer(),
        );
    }

    pub fn any_scalar(&mut self, element: Element, bits: u64) {
        static SLOTS: std::sync::LazyLock<[Slot; Element::ALL.len()]> =
            std::sync::LazyLock::new(|| Element::ALL.map(Slot::Scalar));
        self.request.scalar(&SLOTS[element as usize], bits);
    }
}
