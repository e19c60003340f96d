//! Rectangles of a root buffer, and a map from them to values. Dependencies and coherence are both such a map.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};

use smallvec::SmallVec;

/// A rectangle of elements. A vector is one column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rect {
    pub row: usize,
    pub col: usize,
    pub rows: usize,
    pub cols: usize,
}

impl Rect {
    pub fn whole(rows: usize, cols: usize) -> Self {
        Self { row: 0, col: 0, rows, cols }
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0 || self.cols == 0
    }

    pub fn area(&self) -> usize {
        self.rows * self.cols
    }

    fn row_range(&self) -> Range<usize> {
        self.row..self.row + self.rows
    }

    fn col_range(&self) -> Range<usize> {
        self.col..self.col + self.cols
    }

    /// The common part, unless it is empty.
    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let (row, col) = (self.row.max(other.row), self.col.max(other.col));
        let rows = self.row_range().end.min(other.row_range().end).saturating_sub(row);
        let cols = self.col_range().end.min(other.col_range().end).saturating_sub(col);
        Some(Self { row, col, rows, cols }).filter(|common| !common.is_empty())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.intersect(other).is_some()
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.intersect(other) == Some(*other)
    }

    /// Grows to take in `next`, if that lies straight below or to the right and the two form a rectangle.
    pub fn absorb(&mut self, next: &Self) -> bool {
        if self.col_range() == next.col_range() && self.row_range().end == next.row {
            self.rows += next.rows;
        } else if self.row_range() == next.row_range() && self.col_range().end == next.col {
            self.cols += next.cols;
        } else {
            return false;
        }
        true
    }
}

/// A rectangle of more cells than this is worth merging, so that its next use is cheap.
pub(crate) const FEW_CELLS: usize = 8;

pub(crate) type CellId = u32;
pub(crate) type Cells = SmallVec<CellId, 4>;

/// Divides a root into disjoint cells, each with a value: strips of columns, each cut into runs of rows.
///
/// Cells are cut on demand along the edges of the rectangles that are asked for. Finding one takes logarithmic time,
/// and none at all with a remembered [`CellId`].
pub(crate) struct RegionMap<V> {
    whole: Rect,
    /// By first column, then by first row. Empty while cell 0 is the only one, so an uncut root allocates nothing.
    strips: BTreeMap<usize, BTreeMap<usize, CellId>>,
    cells: SmallVec<(Rect, V), 1>,
    free: Vec<CellId>,
}

impl<V: Clone + Default> RegionMap<V> {
    pub fn new(whole: Rect, value: V) -> Self {
        Self { whole, strips: BTreeMap::new(), cells: [(whole, value)].into(), free: Vec::new() }
    }

    /// Whether `id`, which may be stale, is the cell `rect`.
    #[inline]
    pub fn is(&self, id: CellId, rect: &Rect) -> bool {
        self.cells.get(id as usize).is_some_and(|cell| cell.0 == *rect)
    }

    pub fn rect(&self, id: CellId) -> Rect {
        self.cells[id as usize].0
    }

    /// The cells that make up `rect`, column by column, after cutting those that straddle its edges.
    pub fn cover(&mut self, rect: &Rect) -> Cells {
        if rect.is_empty() {
            return Cells::new();
        }
        if self.strips.is_empty() {
            if *rect == self.whole {
                return Cells::from(&[0]);
            }
            self.strips.insert(0, BTreeMap::from([(0, 0)]));
        }
        self.cut_strip(rect.col);
        self.cut_strip(rect.col_range().end);
        let mut found = Cells::new();
        let mut strips = std::mem::take(&mut self.strips);
        for (_, strip) in strips.range_mut(rect.col_range()) {
            self.cut_cell(strip, rect.row);
            self.cut_cell(strip, rect.row_range().end);
            found.extend(strip.range(rect.row_range()).map(|(_, &id)| id));
        }
        self.strips = strips;
        found
    }

    /// Gives all of `rect`, which was just covered, one value in as few cells as the strips allow.
    pub fn merge(&mut self, rect: &Rect, value: V) {
        let mut strips = std::mem::take(&mut self.strips);
        let columns: Vec<usize> = strips.range(rect.col_range()).map(|(&col, _)| col).collect();
        let full_height = rect.rows == self.whole.rows;
        for col in columns {
            let strip = strips.get_mut(&col).expect("listed above");
            let mut merged = *rect;
            for (_, id) in strip.extract_if(rect.row_range(), |_, _| true) {
                if !full_height {
                    (merged.col, merged.cols) = (col, self.rect(id).cols);
                }
                self.cells[id as usize] = (Rect::whole(0, 0), V::default());
                self.free.push(id);
            }
            if col == merged.col {
                strip.insert(rect.row, self.add(merged, value.clone()));
            } else {
                strips.remove(&col);
            }
        }
        self.strips = strips;
    }

    fn cut_strip(&mut self, col: usize) {
        let (&start, strip) = self.strips.range(..=col).next_back().expect("a strip starts at 0");
        if start == col || col == self.whole.cols {
            return;
        }
        let mut right = strip.clone();
        for id in right.values_mut() {
            let (left, value) = &mut self.cells[*id as usize];
            let cell = (Rect { col, cols: left.col_range().end - col, ..*left }, value.clone());
            left.cols = col - start;
            *id = self.add(cell.0, cell.1);
        }
        self.strips.insert(col, right);
    }

    fn cut_cell(&mut self, strip: &mut BTreeMap<usize, CellId>, row: usize) {
        let (&start, &id) = strip.range(..=row).next_back().expect("a cell starts at 0");
        if start == row || row == self.whole.rows {
            return;
        }
        let (top, value) = &mut self.cells[id as usize];
        let cell = (Rect { row, rows: top.row_range().end - row, ..*top }, value.clone());
        top.rows = row - start;
        strip.insert(row, self.add(cell.0, cell.1));
    }

    fn add(&mut self, rect: Rect, value: V) -> CellId {
        if let Some(id) = self.free.pop() {
            self.cells[id as usize] = (rect, value);
            return id;
        }
        self.cells.push((rect, value));
        (self.cells.len() - 1) as CellId
    }
}

impl<V> Index<CellId> for RegionMap<V> {
    type Output = V;

    #[inline]
    fn index(&self, id: CellId) -> &V {
        &self.cells[id as usize].1
    }
}

impl<V> IndexMut<CellId> for RegionMap<V> {
    #[inline]
    fn index_mut(&mut self, id: CellId) -> &mut V {
        &mut self.cells[id as usize].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_hold_what_a_dense_grid_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (rows, cols) = (rng.usize(1..9), rng.usize(1..9));
            let mut map = RegionMap::new(Rect::whole(rows, cols), 0);
            let mut grid = vec![0; rows * cols];
            for step in 1..30 {
                let (row, col) = (rng.usize(0..rows), rng.usize(0..cols));
                let rect = Rect { row, col, rows: rng.usize(1..=rows - row), cols: rng.usize(1..=cols - col) };
                let cells = map.cover(&rect);
                assert_eq!(cells.iter().map(|&id| map.rect(id).area()).sum::<usize>(), rect.area());
                for &id in &cells {
                    let cell = map.rect(id);
                    assert!(rect.contains(&cell));
                    for (i, j) in crate::parallel((cell.row_range(), cell.col_range())) {
                        assert_eq!(std::mem::replace(&mut grid[i + j * rows], step), map[id]);
                    }
                    map[id] = step;
                }
                if cells.len() > 1 && rng.bool() {
                    map.merge(&rect, step);
                }
            }
        }
    }
}
