//! The checks and the `with_` methods of settings.

/// Defines a `with_` method for each field. After a colon comes the check of its value.
macro_rules! settings {
    ($($(#[$doc:meta])* $method:ident($field:ident: $type:ty) $(: $check:ident)?;)*) => {$(
        $(#[$doc])*
        $(
            ///
            /// # Panics
            #[doc = concat!("Unless it is ", $crate::nn::module::settings::wanted!($check), ".")]
        )?
        #[must_use]
        #[track_caller]
        pub fn $method(mut self, $field: $type) -> Self {
            $($crate::nn::module::settings::$check(stringify!($field), $field);)?
            self.$field = $field.into();
            self
        }
    )*};
}

macro_rules! wanted {
    (finite) => {
        "a finite number"
    };
    (non_negative) => {
        "a finite number from 0 up"
    };
    (positive) => {
        "a finite number over 0"
    };
    (fraction) => {
        "from 0 to 1"
    };
}

pub(crate) use {settings, wanted};

macro_rules! checks {
    ($($check:ident: |$value:ident| $holds:expr;)*) => {$(
        /// Returns `value` if it passes.
        #[track_caller]
        pub(crate) fn $check(name: &str, $value: f64) -> f64 {
            assert!($holds, "the {} must be {}, not {}", name.replace('_', " "), wanted!($check), $value);
            $value
        }
    )*};
}

checks! {
    finite: |value| value.is_finite();
    non_negative: |value| value >= 0.0 && value.is_finite();
    positive: |value| value > 0.0 && value.is_finite();
    fraction: |value| (0.0..=1.0).contains(&value);
}
