//! Sizes by name, since THNN puts the width before the height and tensors do not.

use crate::shape::{Extent, WindowSizes};

macro_rules! sizes {
    ($($(#[$doc:meta])* $name:ident $count:literal { $($(#[$about:meta])* $axis:ident)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name {
            $($(#[$about])* pub $axis: usize,)*
        }

        impl $name {
            /// The same number for every axis.
            pub const fn all(size: usize) -> Self {
                Self { $($axis: size),* }
            }

            pub(super) fn sizes(self) -> [usize; $count] {
                [$(self.$axis),*]
            }

            pub(super) fn extents(self) -> [Extent; $count] {
                self.sizes().map(Extent::Size)
            }

            /// Windows with these kernel sizes.
            pub(super) fn windows(self, stride: Self, padding: Self) -> [WindowSizes; $count] {
                [$(WindowSizes::new(self.$axis).with_stride(stride.$axis).with_padding(padding.$axis)),*]
            }

            /// `windows`, after `setting` has given each of them one of these numbers.
            pub(super) fn apply(
                self,
                setting: fn(WindowSizes, usize) -> WindowSizes,
                windows: [WindowSizes; $count],
            ) -> [WindowSizes; $count] {
                std::array::from_fn(|axis| setting(windows[axis], self.sizes()[axis]))
            }
        }
    )*};
}

sizes! {
    /// A kernel, stride, padding or size for `[batch,] channels, height, width`.
    Spatial 2 {
        /// For the last axis but one.
        height
        /// For the last axis.
        width
    }
    /// A kernel, stride, padding or size for `[batch,] channels, time, height, width`.
    Volumetric 3 {
        /// For the last axis but two.
        time
        /// For the last axis but one.
        height
        /// For the last axis.
        width
    }
}
