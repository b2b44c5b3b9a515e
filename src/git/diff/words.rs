//! The words that differ between removed lines and those that take their place.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};
use unicode_segmentation::UnicodeSegmentation;

use super::marks::{LONGEST_LINE, code};
use super::outline::Replacement;

/// Comparing takes the square of the length, so a larger replacement is compared line by line.
const MOST_BYTES_AT_ONCE: usize = 8000;
/// In percent. A line with more of its text changed is simply another line, and has no marks.
const MOST_CHANGED: usize = 70;

struct Word<'a> {
    line: usize,
    start: usize,
    text: &'a str,
}

/// For each line, the bytes of its [`code`] that changed.
pub fn changed(lines: &[String]) -> Vec<Vec<Range<usize>>> {
    let mut marks = vec![Vec::new(); lines.len()];
    let mut position = 0;
    while position < lines.len() {
        let replacement = Replacement::at(lines, position);
        let Replacement { removed, added } = &replacement;
        let bytes: usize = lines[position..added.end].iter().map(String::len).sum();
        if bytes <= MOST_BYTES_AT_ONCE {
            compare(lines, [removed.clone(), added.clone()], &mut marks);
        } else {
            for (old, new) in removed.clone().zip(added.clone()) {
                compare(lines, [old..old + 1, new..new + 1], &mut marks);
            }
        }
        position = added.end.max(position + 1);
    }
    for (line, marks) in lines.iter().zip(&mut marks).filter(|(_, marks)| !marks.is_empty()) {
        let changed: usize = marks.iter().map(|it| code(line)[it.clone()].trim().len()).sum();
        if 100 * changed > MOST_CHANGED * code(line).trim().len() {
            marks.clear();
        }
    }
    marks
}

fn compare(lines: &[String], sides: [Range<usize>; 2], marks: &mut [Vec<Range<usize>>]) {
    let [old, new] = sides.map(|side| words(lines, side));
    if old.is_empty() || new.is_empty() {
        return;
    }
    let [old_texts, new_texts] =
        [&old, &new].map(|words| words.iter().map(|word| word.text).collect::<Vec<_>>());
    let steps = capture_diff_slices(Algorithm::Patience, &old_texts, &new_texts);
    for step in steps.iter().filter(|step| step.tag() != DiffTag::Equal) {
        for Word { line, start, text } in old[step.old_range()].iter().chain(&new[step.new_range()])
        {
            let end = start + text.len();
            match marks[*line].last_mut() {
                Some(last) if code(&lines[*line])[last.end..*start].trim().is_empty() => {
                    last.end = end
                }
                _ => marks[*line].push(*start..end),
            }
        }
    }
}

/// Each name or number is a word, as is each run of spaces and each other character.
fn words(lines: &[String], side: Range<usize>) -> Vec<Word<'_>> {
    let is_name = |c: char| c == '_' || c.is_alphanumeric() && c < '\u{2e80}';
    let mut words = Vec::<Word>::new();
    for line in side.filter(|line| !lines[*line].starts_with('\\')) {
        let code = Some(code(&lines[line])).filter(|it| it.len() <= LONGEST_LINE).unwrap_or("");
        for (start, text) in code.grapheme_indices(true) {
            let goes_on = |last: &Word| {
                last.text.starts_with(is_name) && text.starts_with(is_name)
                    || last.text.starts_with([' ', '\t']) && text.starts_with([' ', '\t'])
            };
            match words.last_mut().filter(|last| last.line == line && goes_on(last)) {
                Some(last) => last.text = &code[last.start..start + text.len()],
                None => words.push(Word { line, start, text }),
            }
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(text: &str) -> Vec<String> {
        let lines: Vec<String> = text.split('\n').map(Into::into).collect();
        let texts = |(marks, line): (Vec<Range<usize>>, &String)| {
            marks.into_iter().map(|it| &code(line)[it]).collect::<Vec<_>>().join("|")
        };
        changed(&lines).into_iter().zip(&lines).map(texts).collect()
    }

    #[test]
    fn only_the_words_that_differ_are_marked() {
        for (lines, marks) in [
            ("-let a = old_name(1);\r\n+let a = new_name(2);\r", &["old_name|1", "new_name|2"][..]),
            ("-这是旧的句子\n+这是新的句子", &["旧", "新"]),
            ("-keep this line a b\n+keep this line c d", &["a b", "c d"]),
            ("-  call()\n+\tcall()", &["  ", "\t"]),
            ("-total = price\n+inserted\n+total = price * 2", &["", "", " * 2"]),
            ("-nothing alike\n+something else", &["", ""]),
            ("+only added\n same\n-only removed", &["", "", ""]),
        ] {
            assert_eq!(marked(lines), marks, "{lines}");
        }
    }

    #[test]
    fn a_large_replacement_is_compared_line_by_line() {
        let marks = marked(&("-value = 1\n".repeat(900) + &"+value = 2\n".repeat(900)));
        assert_eq!([&marks[899], &marks[900]], ["1", "2"]);
    }
}
