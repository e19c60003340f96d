//! Reads the Matrix Market exchange format.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use starpu_core::{Csr, Error, ErrorKind, Result, Scalar, ScalarKind};

/// The format allows 1024 characters in a line. Comments in real files are sometimes longer.
const LINE_BYTES: u64 = 1 << 20;
/// Rows take memory even when they are empty, so a file may claim only this many more than its entries can fill.
const EMPTY_ROWS: usize = 1 << 26;

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

struct Header {
    /// A file in array format lists every value, column after column, with no indices.
    is_array: bool,
    /// The numbers in each entry's value.
    numbers: usize,
    symmetry: Symmetry,
}

struct Lines<'p> {
    path: &'p Path,
    reader: BufReader<File>,
    bytes: Vec<u8>,
    number: usize,
}

/// Reads a Matrix Market file: coordinate or array; real, integer, pattern or complex; general, symmetric,
/// skew-symmetric or Hermitian. Entries may come in any order, and duplicates are summed.
///
/// # Errors
/// If the file cannot be read, is cut off or is malformed, with the line. If it is complex and `T` is not. If it has
/// 2^32 rows, columns or entries, or claims over 2^26 rows more than it has entries.
pub fn read_matrix_market<T: Scalar>(path: impl AsRef<Path>) -> Result<Csr<T>> {
    let path = path.as_ref();
    let file = File::open(path)
        .map_err(|error| Error::new(ErrorKind::Resource, format_args!("{}: {error}", path.display())))?;
    let mut lines = Lines { path, reader: BufReader::with_capacity(1 << 16, file), bytes: Vec::new(), number: 0 };
    let header = lines.header()?;
    if header.numbers == 2 && matches!(T::KIND, ScalarKind::F32 | ScalarKind::F64) {
        return Err(lines.error("the values are complex, so read them as `Complex`"));
    }
    let (rows, cols, count) = lines.size(&header)?;
    let first_row = |col: u32| {
        if header.symmetry == Symmetry::General { 0 } else { col + u32::from(header.symmetry == Symmetry::Skew) }
    };
    let mut positions = (0..cols).flat_map(|col| (first_row(col)..rows).map(move |row| (row, col)));

    // Nothing is allocated on the header's word.
    let mut entries = Vec::new();
    for read in 0..count {
        if !lines.next_data()? {
            return Err(lines.error(format_args!("the file ends after {read} of its {count} entries")));
        }
        let (row, col, value): (_, _, T) =
            lines.entry(&header, header.is_array.then(|| positions.next()).flatten(), (rows, cols))?;
        if header.is_array && value == T::ZERO {
            continue;
        }
        entries.push((row, col, value));
        match header.symmetry {
            Symmetry::Symmetric if row != col => entries.push((col, row, value)),
            Symmetry::Skew if row != col => entries.push((col, row, -value)),
            Symmetry::Hermitian if row != col => entries.push((col, row, value.conj())),
            _ => {}
        }
    }
    if lines.next_data()? {
        return Err(lines.error(format_args!("the file goes on after its {count} entries")));
    } else if u32::try_from(entries.len()).is_err() || rows as usize > entries.len() + EMPTY_ROWS {
        return Err(
            lines.error(format_args!("{rows} rows with {} entries are past the limits of the reader", entries.len()))
        );
    }
    compress(rows as usize, cols as usize, entries)
}

fn compress<T: Scalar>(rows: usize, cols: usize, mut entries: Vec<(u32, u32, T)>) -> Result<Csr<T>> {
    entries.sort_by_key(|&(row, col, _)| (row, col));
    let (mut row_ptr, mut columns, mut values) =
        (vec![0; rows + 1], Vec::with_capacity(entries.len()), Vec::with_capacity(entries.len()));
    for same in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        row_ptr[same[0].0 as usize + 1] += 1;
        columns.push(same[0].1);
        values.push(same.iter().map(|entry| entry.2).sum());
    }
    (0..rows).for_each(|row| row_ptr[row + 1] += row_ptr[row]);
    Csr::new(rows, cols, row_ptr, columns, values)
}

impl Lines<'_> {
    fn error(&self, problem: impl Display) -> Error {
        Error::new(ErrorKind::Invalid, format_args!("{}:{}: {problem}", self.path.display(), self.number.max(1)))
    }

    /// Reads a line that is not blank, unless the file has ended.
    fn next(&mut self) -> Result<bool> {
        loop {
            self.bytes.clear();
            match self
                .reader
                .by_ref()
                .take(LINE_BYTES)
                .read_until(b'\n', &mut self.bytes)
                .map_err(|error| self.error(error))?
            {
                0 => return Ok(false),
                _ => self.number += 1,
            }
            if self.bytes.len() as u64 == LINE_BYTES {
                return Err(self.error(format_args!("this line is longer than {LINE_BYTES} bytes")));
            } else if !self.bytes.trim_ascii().is_empty() {
                return Ok(true);
            }
        }
    }

    fn next_data(&mut self) -> Result<bool> {
        while self.next()? {
            if !self.bytes.trim_ascii_start().starts_with(b"%") {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn header(&mut self) -> Result<Header> {
        self.next()?;
        let banner = String::from_utf8_lossy(&self.bytes).to_lowercase();
        let words: Vec<_> = banner.trim_start_matches('\u{feff}').split_whitespace().collect();
        let ["%%matrixmarket" | "%matrixmarket", "matrix", format, field, symmetry] = words[..] else {
            return Err(self.error("a Matrix Market file starts with `%%MatrixMarket matrix FORMAT FIELD SYMMETRY`"));
        };
        Ok(Header {
            is_array: self.one_of(format, &[("coordinate", false), ("array", true)])?,
            numbers: self
                .one_of(field, &[("real", 1), ("double", 1), ("integer", 1), ("pattern", 0), ("complex", 2)])?,
            symmetry: self.one_of(
                symmetry,
                &[
                    ("general", Symmetry::General),
                    ("symmetric", Symmetry::Symmetric),
                    ("skew-symmetric", Symmetry::Skew),
                    ("hermitian", Symmetry::Hermitian),
                ],
            )?,
        })
    }

    fn one_of<T: Copy>(&self, word: &str, known: &[(&str, T)]) -> Result<T> {
        let names = || known.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
        known
            .iter()
            .find(|choice| choice.0 == word)
            .map(|choice| choice.1)
            .ok_or_else(|| self.error(format_args!("`{word}` is not one of {}", names())))
    }

    /// The line's fields, of which there must be `count`.
    fn fields(&self, count: usize) -> Result<[&str; 4]> {
        let mut all = str::from_utf8(&self.bytes).map_err(|error| self.error(error))?.split_whitespace();
        let fields = [(); 4].map(|()| all.next().unwrap_or_default());
        match fields.iter().filter(|field| !field.is_empty()).count() + all.count() {
            found if found == count => Ok(fields),
            found => Err(self.error(format_args!("this line has {found} fields, and needs {count}"))),
        }
    }

    fn whole(&self, field: &str, what: &str, range: std::ops::RangeInclusive<u32>) -> Result<u32> {
        let number = field.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            self.error(format_args!("the {what} is `{field}`, but must be from {} to {}", range.start(), range.end()))
        })
    }

    fn size(&mut self, header: &Header) -> Result<(u32, u32, u64)> {
        if !self.next_data()? {
            return Err(self.error("the file ends before its size"));
        }
        let [rows, cols, count, _] = self.fields(if header.is_array { 2 } else { 3 })?;
        let (rows, cols) =
            (self.whole(rows, "number of rows", 0..=u32::MAX)?, self.whole(cols, "number of columns", 0..=u32::MAX)?);
        let (m, n) = (u64::from(rows), u64::from(cols));
        let count = match header.symmetry {
            symmetry if symmetry != Symmetry::General && rows != cols => {
                return Err(self.error(format_args!("a {rows} x {cols} matrix has no symmetry")));
            }
            _ if !header.is_array => self.whole(count, "number of entries", 0..=u32::MAX)?.into(),
            Symmetry::General => m * n,
            Symmetry::Skew => (m * m - m) / 2,
            _ => (m * m + m) / 2,
        };
        Ok((rows, cols, count))
    }

    fn entry<T: Scalar>(
        &self,
        header: &Header,
        position: Option<(u32, u32)>,
        (rows, cols): (u32, u32),
    ) -> Result<(u32, u32, T)> {
        let first = if position.is_some() { 0 } else { 2 };
        let fields = self.fields(first + header.numbers)?;
        let (row, col) = match position {
            Some(position) => position,
            None => (self.whole(fields[0], "row", 1..=rows)? - 1, self.whole(fields[1], "column", 1..=cols)? - 1),
        };
        let mut parts = [1.0, 0.0];
        for (part, field) in parts.iter_mut().zip(&fields[first..first + header.numbers]) {
            // Fortran writes `1.0D+3`.
            let number = field.parse().or_else(|_| field.replace(['d', 'D'], "e").parse());
            *part = number.map_err(|_| self.error(format_args!("`{field}` is not a number")))?;
        }
        Ok((row, col, T::from_parts(parts[0], parts[1])))
    }
}
