//! Which row of a diff shows what. Making this takes no longer for more lines.

use super::Side;
use crate::git::{Change, Diff, FileDiff};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// The file's entry in the list at the top.
    Listed,
    Gap,
    Heading,
    /// With its position among the file's lines.
    Line(usize),
    /// With its position among the file's pairs of lines.
    Pair(usize),
}

/// What a layout is made for.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub revision: u64,
    /// Whether the files are listed at the top.
    pub has_list: bool,
    pub is_side_by_side: bool,
}

#[derive(Default)]
pub struct Layout {
    pub shape: Shape,
    pub height: usize,
    files: Vec<Section>,
}

struct Section {
    heading: usize,
    has_pairs: bool,
}

impl Layout {
    pub fn new(diff: &Diff, shape: Shape) -> Self {
        let mut height = if shape.has_list { diff.files.len() } else { 0 };
        let section = |file: &FileDiff| {
            let has_two_sides = !matches!(file.change, Change::Added | Change::Deleted);
            let has_pairs = shape.is_side_by_side && has_two_sides;
            let heading = height + usize::from(height > 0);
            let rows = if has_pairs { file.outline.pairs.len() } else { file.lines.len() };
            height = heading + 1 + rows;
            Section { heading, has_pairs }
        };
        let files = diff.files.iter().map(section).collect();
        Self { shape, height, files }
    }

    pub fn heading_of(&self, file: usize) -> Option<usize> {
        Some(self.files.get(file)?.heading)
    }

    /// The position of the row's file, and what it shows of that.
    pub fn row(&self, row: usize) -> Option<(usize, Kind)> {
        if row >= self.height {
            return None;
        }
        let Some(file) = self.files.partition_point(|it| it.heading <= row + 1).checked_sub(1)
        else {
            return Some((row, Kind::Listed));
        };
        let Section { heading, has_pairs } = self.files[file];
        let kind = match row.checked_sub(heading) {
            None => Kind::Gap,
            Some(0) => Kind::Heading,
            Some(below) if has_pairs => Kind::Pair(below - 1),
            Some(below) => Kind::Line(below - 1),
        };
        Some((file, kind))
    }

    /// The row that shows one of a file's lines, and the side that it is on.
    pub fn find(&self, diff: &Diff, file: usize, line: usize) -> Option<(usize, Side)> {
        let Section { heading, has_pairs } = *self.files.get(file)?;
        let file = &diff.files[file];
        let side = if file.lines.get(line)?.starts_with('-') { Side::Old } else { Side::New };
        let mut pairs = file.outline.pairs.iter();
        let below =
            if has_pairs { pairs.position(|it| it.contains(&Some(line as u32)))? } else { line };
        Some((heading + 1 + below, side))
    }
}
