//! A list that is a constant in emitted code, and on the heap in a plan.

#[cfg(feature = "std")]
type Items<T> = std::borrow::Cow<'static, [T]>;
#[cfg(not(feature = "std"))]
type Items<T> = &'static [T];

#[derive(Clone, Debug)]
pub struct List<T: Clone + 'static>(Items<T>);

impl<T: Clone> List<T> {
    pub const fn new(items: &'static [T]) -> Self {
        #[cfg(feature = "std")]
        let items = Items::Borrowed(items);
        Self(items)
    }
}

impl<T: Clone> core::ops::Deref for List<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        self.0.iter().as_slice()
    }
}

#[cfg(feature = "std")]
impl<T: Clone> From<Vec<T>> for List<T> {
    fn from(items: Vec<T>) -> Self {
        Self(items.into())
    }
}

#[cfg(feature = "std")]
impl<T: Clone + super::source::Source> super::source::Source for List<T> {
    fn source(&self) -> String {
        format!("rt::List::new(const {{ &{} }})", self.0.source())
    }
}
