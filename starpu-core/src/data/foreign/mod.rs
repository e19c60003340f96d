//! The arrays of other crates, each behind the feature of its name. docs/arrays.md lists what is copied.

#[cfg(feature = "faer")]
mod faer;
#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "sprs")]
mod sprs;

/// Lets a type be registered by turning it into one that can be.
#[cfg(any(feature = "faer", feature = "nalgebra", feature = "ndarray"))]
macro_rules! register_as {
    ($(impl<$life:lifetime, T $(: $bound:path)?> $from:ty => $kind:ty, |$this:ident| $convert:expr;)*) => {$(
        impl<$life, T: Send + Sync + 'static $(+ $bound)?> $crate::Register<$life> for $from {
            type Kind = $kind;

            fn into_parts(self) -> $crate::data::Registered<$kind> {
                let $this = self;
                $crate::Register::into_parts($convert)
            }
        }
    )*};
}
#[cfg(any(feature = "faer", feature = "nalgebra", feature = "ndarray"))]
use register_as;

/// The leading dimension of a matrix with these strides, if it is column-major.
#[cfg(any(feature = "faer", feature = "ndarray"))]
fn leading_dimension((rows, cols): (usize, usize), (down, across): (isize, isize)) -> crate::Result<usize> {
    let ld = if cols <= 1 || rows == 0 { Some(rows) } else { usize::try_from(across).ok().filter(|&ld| ld >= rows) };
    ld.filter(|_| rows <= 1 || cols == 0 || down == 1).ok_or_else(|| {
        let problem = format_args!("a {rows} x {cols} view with strides ({down}, {across}) is not column-major");
        crate::Error::invalid(format_args!("{problem}: view its transpose, or register the whole array"))
    })
}
