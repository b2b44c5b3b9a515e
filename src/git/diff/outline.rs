//! What is worked out once from a file's lines, so that drawing them never goes through them all.

use std::ops::Range;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outline {
    /// Lines added and removed.
    pub counts: (usize, usize),
    /// Whether the lines that are removed end otherwise than those that are added.
    pub changes_endings: bool,
    /// For each line, its number in the old file and in the new.
    pub numbers: Vec<[u32; 2]>,
    /// The rows of the two files side by side.
    pub pairs: Vec<Pair>,
}

/// The positions of an old and a new line that go side by side. A line that neither file has, such
/// as a hunk's heading, or that both have, is on both sides.
pub type Pair = [Option<u32>; 2];

/// Lines that are removed, and those that take their place. Either may be empty.
pub struct Replacement {
    pub removed: Range<usize>,
    pub added: Range<usize>,
}

impl Replacement {
    /// That which begins at `start`. Each side includes git's remark that it has no last newline.
    pub fn at(lines: &[String], start: usize) -> Self {
        let run = |start: usize, sign: char| {
            let belongs = |(index, line): &(usize, &String)| {
                line.starts_with(sign) || *index > 0 && line.starts_with('\\')
            };
            start..start + lines[start..].iter().enumerate().take_while(belongs).count()
        };
        let removed = run(start, '-');
        Self { added: run(removed.end, '+'), removed }
    }

    pub fn pairs(&self) -> impl Iterator<Item = [Option<usize>; 2]> {
        let rows = 0..self.removed.len().max(self.added.len());
        rows.map(|row| [&self.removed, &self.added].map(|side| side.clone().nth(row)))
    }
}

impl Outline {
    pub fn of(lines: &[String]) -> Self {
        let count = |sign| lines.iter().filter(|line| line.starts_with(sign)).count();
        let crlf = |sign| Some(lines.iter().find(|it| it.starts_with(sign))?.ends_with('\r'));
        let unended = lines.iter().rev().take(3).any(|line| line.starts_with('\\'));
        let endings_differ = crlf('-').zip(crlf('+')).is_some_and(|(old, new)| old != new);
        Self {
            counts: (count('+'), count('-')),
            changes_endings: endings_differ && !unended,
            numbers: numbers(lines),
            pairs: pairs(lines),
        }
    }
}

fn numbers(lines: &[String]) -> Vec<[u32; 2]> {
    let mut next = [0, 0];
    let number = |line: &String| {
        if line.starts_with('@') {
            let start = |word: &str| word.get(1..)?.split(',').next()?.parse().ok();
            next = [1, 2].map(|word| line.split(' ').nth(word).and_then(start).unwrap_or(0));
        }
        let own = next;
        next[0] += u32::from(line.starts_with([' ', '-']));
        next[1] += u32::from(line.starts_with([' ', '+']));
        own
    };
    lines.iter().map(number).collect()
}

fn pairs(lines: &[String]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    let mut position = 0;
    while position < lines.len() {
        let replacement = Replacement::at(lines, position);
        if replacement.added.end == position {
            pairs.push([Some(position as u32); 2]);
        }
        pairs.extend(replacement.pairs().map(|pair| pair.map(|side| Some(side? as u32))));
        position = replacement.added.end.max(position + 1);
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removed_lines_stand_beside_those_that_replace_them() {
        let lines = ["@@ -7,4 +9,4 @@", " a", "-b", "+B", "+C", " d", "-e", "\\ No newline", "+e"];
        let outline = Outline::of(&lines.map(String::from));
        let shown = |pair: &Pair| pair.map(|side| side.map_or("", |at| lines[at as usize]));
        assert_eq!(
            outline.pairs[1..].iter().map(shown).collect::<Vec<_>>(),
            [[" a", " a"], ["-b", "+B"], ["", "+C"], [" d", " d"], ["-e", "+e"], [lines[7], ""]]
        );
        assert_eq!((outline.counts, outline.numbers[5]), ((3, 2), [9, 12]));
    }
}
