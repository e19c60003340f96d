//! `sprs`

use sprs::{CsMatI, SpIndex};

use crate::{Csr, Error, Result};

/// Indices that are `u32` already keep their memory.
fn narrowed<I: SpIndex>(indices: Vec<I>, first: usize) -> Result<Vec<u32>> {
    let narrow = |index: I| {
        u32::try_from(index.index() - first)
            .map_err(|_| Error::invalid("a CSR has fewer than 2^32 columns and entries"))
    };
    indices.into_iter().map(narrow).collect()
}

/// A matrix that is stored by columns is rearranged.
impl<T: Clone + Default, I: SpIndex, P: SpIndex> TryFrom<CsMatI<T, I, P>> for Csr<T> {
    type Error = Error;

    fn try_from(matrix: CsMatI<T, I, P>) -> Result<Self> {
        let ((rows, cols), (row_ptr, columns, values)) = (matrix.shape(), matrix.into_csr().into_raw_storage());
        let first = row_ptr.first().map_or(0, |first| first.index());
        Self::new(rows, cols, narrowed(row_ptr, first)?, narrowed(columns, 0)?, values)
    }
}

/// Each row's entries are sorted. It fails if a row has a column twice.
impl<T: Clone> TryFrom<Csr<T>> for CsMatI<T, u32> {
    type Error = Error;

    fn try_from(matrix: Csr<T>) -> Result<Self> {
        let (shape, (row_ptr, columns, values)) = ((matrix.rows(), matrix.cols()), matrix.into_parts());
        Self::new_from_unsorted(shape, row_ptr, columns, values).map_err(|(.., error)| Error::invalid(error))
    }
}
