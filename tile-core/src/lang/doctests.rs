//! What runs the examples in the documentation.

/// Runs these statements as a kernel of one block on the CPU device, for the examples in the documentation.
#[doc(hidden)]
#[macro_export]
macro_rules! __in_kernel {
    ($($statement:tt)*) => {
        use $crate::prelude::*;

        #[kernel]
        fn example(_device: &Tensor_1<i32, 1>) {
            $($statement)*
        }

        let device = Device::cpu();
        example(&device.zeros([1]).unwrap()).grid([1]).launch().unwrap();
        device.synchronize().unwrap();
    };
}

/// Runs an example as the body of a kernel of one block, on `[[10, 11, 12], [20, 21, 22]]`, and checks what it leaves.
#[doc(hidden)]
#[macro_export]
macro_rules! __on_matrix {
    ($after:expr, |$x:ident| $($body:tt)*) => {
        $crate::__on_matrix!(@run $after, $x: &mut Tensor_2<i32, -1, -1>, partition, $($body)*);
    };
    ($after:expr, atomic |$x:ident| $($body:tt)*) => {
        $crate::__on_matrix!(@run $after, $x: &Atomic_2<i32, -1, -1>, atomic, $($body)*);
    };
    (@run $after:expr, $x:ident: $Parameter:ty, $pass:ident, $($body:tt)*) => {
        use $crate::prelude::*;

        #[kernel]
        fn example($x: $Parameter) $($body)*

        let mut x = Device::cpu().upload([2, 3], &[10, 11, 12, 20, 21, 22]).unwrap();
        example(x.$pass()).grid([1]).launch().unwrap();
        assert_eq!(x.to_vec().unwrap(), $after);
    };
}
