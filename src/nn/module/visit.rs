//! Walking a model's parameters, buffers and modes by name.

use super::buffer::BufferFlags;
use super::carried::Carried;
use super::mode::LayerMode;
use super::provenance::Provenance;
use super::stream::Stream;
use crate::nn::{Mode, Module};
use crate::tensor::RawTensor;

pub(crate) enum Entry<'a> {
    Param(&'a RawTensor, &'a Provenance),
    Buffer(&'a RawTensor, BufferFlags),
    /// That of a user's layer.
    Mode(Mode),
    LayerMode(&'a LayerMode),
    Stream(&'a Stream),
    /// Plain data by its name, if it can be copied.
    Setting(&'static str, Option<&'a dyn Carried>),
    /// It comes before and after the entries whose matrices are transposed in files.
    Transposed,
    /// A layer, or a container of them. Its own entries follow.
    Child(&'a dyn Module),
}

pub(crate) enum EntryMut<'a> {
    Param(&'a mut RawTensor, &'a mut Provenance),
    Buffer(&'a mut RawTensor, &'a mut BufferFlags),
    Mode(&'a mut Mode),
    LayerMode(&'a mut LayerMode),
    Stream(&'a mut Stream),
    Setting(&'static str, Option<&'a mut dyn Carried>),
    Transposed,
    Child(&'a mut dyn Module),
}

macro_rules! visitor {
    ($(#[$doc:meta])* $visitor:ident $entry:ident $visit:ident $($mutable:tt)?) => {
        $(#[$doc])*
        pub struct $visitor<'a> {
            key: String,
            action: &'a mut dyn FnMut(&str, $entry<'_>),
        }

        impl $visitor<'_> {
            /// Visits `module`, whose keys all get `name` and a dot in front.
            pub fn child(&mut self, name: &str, module: &$($mutable)? dyn Module) {
                let len = self.key.len();
                self.key.extend([if len == 0 { "" } else { "." }, name]);
                if module.is_layer() {
                    self.entry($entry::Child(module));
                }
                module.$visit(self);
                self.key.truncate(len);
            }

            /// Runs `visit`, and has each parameter of two axes that it meets stored transposed in files.
            pub fn transposed(&mut self, visit: impl FnOnce(&mut Self)) {
                self.entry($entry::Transposed);
                visit(self);
                self.entry($entry::Transposed);
            }

            /// Visits plain data, which [`cast_to`](crate::nn::ModuleExt::cast_to) then carries over.
            pub fn setting<T: Clone + 'static>(&mut self, name: &'static str, value: &$($mutable)? T) {
                self.entry($entry::Setting(name, Some(value)));
            }

            pub(crate) fn entry(&mut self, entry: $entry<'_>) {
                (self.action)(&self.key, entry);
            }
        }

        impl std::fmt::Debug for $visitor<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($visitor)).field("key", &self.key).finish_non_exhaustive()
            }
        }

        /// Calls `action` with the key of each entry of `module`, in the order of its fields.
        pub(crate) fn $visit(module: &$($mutable)? (impl Module + ?Sized), mut action: impl FnMut(&str, $entry<'_>)) {
            module.$visit(&mut $visitor { key: String::new(), action: &mut action });
        }
    };
}

visitor! {
    /// What [`Module::visit`] shows a module's children to.
    Visitor Entry visit
}
visitor! {
    /// What [`Module::visit_mut`] lends a module's children to.
    VisitorMut EntryMut visit_mut mut
}
