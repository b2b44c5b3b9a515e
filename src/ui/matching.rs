//! Which rows of a list are meant by what was typed, and which most.

use nucleo_matcher::chars::{normalize, to_lower_case};
use unicode_width::UnicodeWidthChar;

/// How a typed word is found in a row, from the worst way to the best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// With letters left out of one word, as `splt` for `split`.
    Abbreviated,
    Inside,
    Beginning,
    Whole,
}

/// What orders the rows, the weightiest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// Case counts here, since `C-b s` and `C-b S` are different keys.
    is_a_cell: bool,
    is_a_cell_in_any_case: bool,
    worst_fit: Fit,
    whole_words: usize,
    begins_a_cell: bool,
}

/// The indices of the rows that have every word of `query`, best first and otherwise in order.
///
/// A typed word must begin a word of the row. Looser fits count only if no row has such a one.
pub fn best_first<'a>(query: &str, rows: impl Iterator<Item = Vec<&'a str>>) -> Vec<usize> {
    let ranked = rows.enumerate().filter_map(|(index, cells)| Some((index, rank(query, &cells)?)));
    let mut ranked: Vec<_> = ranked.collect();
    let best = ranked.iter().map(|(_, rank)| rank.worst_fit).max();
    ranked.retain(|(_, rank)| Some(rank.worst_fit) >= best.min(Some(Fit::Beginning)));
    ranked.sort_by(|(_, one), (_, other)| other.cmp(one));
    ranked.into_iter().map(|(index, _)| index).collect()
}

fn rank(query: &str, cells: &[&str]) -> Option<Rank> {
    let wanted = folded(query);
    let texts: Vec<String> = cells.iter().map(|cell| folded(cell)).collect();
    let best_fit = |word| texts.iter().filter_map(|text| fit(word, text)).max();
    let fits: Vec<Fit> = wanted.split_whitespace().map(best_fit).collect::<Option<_>>()?;
    Some(Rank {
        is_a_cell: !query.is_empty() && cells.contains(&query),
        is_a_cell_in_any_case: !query.is_empty() && texts.contains(&wanted),
        worst_fit: fits.iter().copied().min().unwrap_or(Fit::Whole),
        whole_words: fits.iter().filter(|fit| **fit == Fit::Whole).count(),
        begins_a_cell: texts.iter().any(|text| text.starts_with(&wanted)),
    })
}

/// Without capitals and accents.
fn folded(text: &str) -> String {
    text.chars().map(|c| to_lower_case(normalize(c))).collect()
}

fn fit(word: &str, text: &str) -> Option<Fit> {
    let is_edge = |at: usize| !(text[..at].ends_with(joins) && text[at..].starts_with(joins));
    let found = text.match_indices(word).map(|(at, _)| match is_edge(at) {
        true if is_edge(at + word.len()) => Fit::Whole,
        true => Fit::Beginning,
        false => Fit::Inside,
    });
    let is_abbreviated = || text.split(|c| !joins(c)).any(|long| abbreviates(word, long));
    found.max().or_else(|| is_abbreviated().then_some(Fit::Abbreviated))
}

/// Whether a character forms one word with its like. Scripts of wide characters have no spaces, so
/// there a word may begin anywhere.
fn joins(c: char) -> bool {
    c.is_alphanumeric() && c.width() != Some(2)
}

/// Whether `short` is the first letter of `long` and most of the others, in order.
fn abbreviates(short: &str, long: &str) -> bool {
    let mut letters = long.chars();
    short.chars().next() == long.chars().next()
        && 2 * short.chars().count() > long.chars().count()
        && short.chars().all(|wanted| letters.any(|letter| letter == wanted))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found<'a>(query: &str, rows: &[&'a str]) -> Vec<&'a str> {
        let cells = rows.iter().map(|row| row.split('|').collect());
        best_first(query, cells).into_iter().map(|index| rows[index]).collect()
    }

    #[test]
    fn letters_are_not_gathered_from_several_words() {
        assert_eq!(found("cost", &["Close the tab", "Show what it costs"]), ["Show what it costs"]);
        assert!(found("cost", &["Close the tab", "consistently"]).is_empty());
    }

    #[test]
    fn a_loose_fit_counts_only_where_there_is_no_better() {
        assert_eq!(found("ask", &["Open a task", "Asking", "Ask it"]), ["Ask it", "Asking"]);
        assert_eq!(found("ask", &["Open a task", "Close"]), ["Open a task"]);
        assert_eq!(found("splt dwn", &["Split right", "Split down"]), ["Split down"]);
    }

    #[test]
    fn a_whole_cell_comes_first_and_words_go_in_any_order() {
        assert_eq!(found("C-b S", &["C-b s|list", "C-b S|status"])[0], "C-b S|status");
        assert_eq!(found("new tab", &["Move to a new tab", "New tab"])[0], "New tab");
        assert_eq!(found("tab close", &["Close the tab", "Close a pane"]), ["Close the tab"]);
        assert_eq!(found("", &["b|", "a"]), ["b|", "a"]);
    }

    #[test]
    fn accents_signs_and_wide_scripts_are_found() {
        assert_eq!(found("ecole", &["École", "x"]), ["École"]);
        assert_eq!(found("%", &["C-b %", "C-b x"]), ["C-b %"]);
        assert_eq!(found("登录", &["登录页", "修复登录"]).len(), 2);
    }
}
