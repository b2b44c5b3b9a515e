use proptest::collection::vec;
use proptest::prelude::*;

use super::{CopyKeys, CopyMode, CopyOutcome, Highlight, SlowKey};
use crate::term::testing::{feed, rich_output, seeded, sizes, terminal};
use crate::term::{Key, Size, Terminal, cell};

const TEXT: &str = "one two.three\r\n  中文 four\r\n\r\na line that wraps around twice over\r\n$ ";

fn pane() -> Terminal {
    terminal(14, 3, TEXT)
}

/// Presses keys, named and separated by spaces, and returns what the last one led to.
fn press(copy: &mut CopyMode, pane: &Terminal, keys: &str) -> CopyOutcome {
    let keys = keys.split(' ').map(|name| name.parse::<Key>().unwrap().into());
    keys.fold(CopyOutcome::Stay, |_, key| copy.key(&key, pane))
}

#[track_caller]
fn text_of(outcome: CopyOutcome) -> String {
    let CopyOutcome::Copy(text) = outcome else { panic!("nothing was copied") };
    text
}

#[track_caller]
fn slow(outcome: CopyOutcome) -> Box<SlowKey> {
    let CopyOutcome::Slow(key) = outcome else { panic!("the key was done at once") };
    key
}

/// More lines than a key may read at once, between a first and a last that differ.
fn long_pane() -> Terminal {
    let mut pane = Terminal::new(Size { cols: 20, rows: 3 }, 10_000);
    feed(&mut pane, format!("(first\r\n{}last)", "filler\r\n".repeat(5000)));
    pane
}

fn shown(copy: &CopyMode, pane: &Terminal) -> Vec<String> {
    copy.visible_rows(pane).iter().map(|row| cell::text(&row.cells).collect()).collect()
}

#[test]
fn motions_select_what_they_do_in_vi() {
    for (keys, copied) in [
        ("g v e", "one"),
        ("g w v E", "two.three"),
        ("g 3 w v $", "three"),
        ("g $ v b", "three"),
        ("g $ v B", "two.three"),
        ("g 2 W Space l", "中文"),
        ("g j ^ v $", "中文 four"),
        ("g v f e ;", "one two.thre"),
        ("g v t t ;", "one two."),
        ("g $ v 2 F t ,", "three"),
        ("g $ v T .", "three"),
        ("g w v j", "two.three\n  中文"),
        ("g v }", "one two.three\n  中文 four\n"),
        ("G { j v $", "a line that wraps around twice over"),
        ("k V", "a line that wraps around twice over\n"),
        ("g l l C-v j l", "e tw\n中文"),
        ("g w v e o b", "one two"),
        ("g 1 0 l v", "r"),
        ("g L H v", "o"),
        ("g M ^ v", "中"),
        ("? t w Enter v e", "twice"),
        ("? t w Enter n v e", "two"),
        ("g / T W C-u t w Enter N v e", "twice"),
        ("g / w r a p s Enter v e", "wraps"),
    ] {
        let pane = pane();
        let outcome = press(&mut CopyMode::new(&pane), &pane, &format!("{keys} y"));
        assert_eq!(text_of(outcome), copied, "{keys}");
    }
}

#[test]
fn the_rest_of_tmuxs_keys_work() {
    let pane = terminal(20, 3, "f(a[1], (b)) cat\r\nx\r\nmy cat naps\r\n$ ");
    for (style, keys, copied) in [
        (CopyKeys::Vi, "g l v % y", "(a[1], (b))"),
        (CopyKeys::Vi, "g % v % y", "(a[1], (b))"),
        (CopyKeys::Vi, "g $ * D", "cat naps"),
        (CopyKeys::Vi, "k w l # D", "cat"),
        (CopyKeys::Vi, "K K H D", "f(a[1], (b)) cat"),
        (CopyKeys::Vi, "g j j z H D", "x"),
        (CopyKeys::Vi, "M-< C-n C-n C-Space M-f M-f M-w", "my cat"),
        (CopyKeys::Vi, "C-r n a p Enter M-b C-k", "cat naps"),
        (CopyKeys::Vi, "C-p v C-g C-a C-Space C-e C-w", "m"),
        (CopyKeys::Emacs, "C-p C-a C-f C-Space C-e C-b C-w", "y cat nap"),
    ] {
        let mut copy = CopyMode { keys: style, ..CopyMode::new(&pane) };
        assert_eq!(text_of(press(&mut copy, &pane, keys)), copied, "{keys}");
    }
}

#[test]
fn leaving_copies_nothing() {
    let pane = pane();
    for keys in ["q", "C-c", "Escape", "Enter", "v Escape Escape", "/ q Escape q"] {
        assert!(
            matches!(press(&mut CopyMode::new(&pane), &pane, keys), CopyOutcome::Exit),
            "{keys}"
        );
    }
    assert!(matches!(press(&mut CopyMode::new(&pane), &pane, "v Escape"), CopyOutcome::Stay));
}

#[test]
fn paging_moves_through_the_history() {
    let pane = terminal(9, 10, "x\r\n".repeat(99));
    let mut copy = CopyMode::new(&pane);
    for (keys, back) in [("C-u", 5), ("PageUp", 13), ("2 C-y", 15), ("C-f", 7), ("g", 90), ("G", 0)]
    {
        press(&mut copy, &pane, keys);
        assert_eq!((copy.position(), copy.at_bottom()), ((back, 90), back == 0), "{keys}");
    }
}

#[test]
fn a_search_is_prompted_highlighted_and_smart_about_case() {
    let pane = pane();
    let mut copy = CopyMode::new(&pane);
    press(&mut copy, &pane, "?");
    copy.paste("Four\n");
    assert_eq!(copy.prompt().unwrap(), "?Four");
    press(&mut copy, &pane, "Enter");
    assert_eq!(copy.prompt().unwrap(), "not found: Four");
    press(&mut copy, &pane, "? 文 Space f Enter");
    assert_eq!((copy.prompt(), copy.cursor().col), (None, 4));
    let row = &copy.visible_rows(&pane)[usize::from(copy.cursor().row)];
    assert_eq!(row.highlights[0], (4..8, Highlight::Found));
}

#[test]
fn a_search_finds_a_regular_expression_and_its_own_text() {
    let pane = terminal(12, 9, "Error 404 at a[0]\r\nf(x 中文 error\r\nb || c\r\n$ ");
    let search = |query: &str| {
        let mut copy = CopyMode::new(&pane);
        press(&mut copy, &pane, "/");
        copy.paste(query);
        press(&mut copy, &pane, "Enter");
        copy
    };
    for (query, rest) in [
        (r"\d{3}", "404 at a[0]"),
        (r"error$", "error"),
        (r"^error\s\S", "Error 404 at a[0]"),
        (r"at\sa.0", "at a[0]"),
        (r"\p{Han} e", "文 error"),
        ("a[0]", "a[0]"),
        ("f(x", "f(x 中文 error"),
        ("x*", "x 中文 error"),
        ("||", "|| c"),
    ] {
        assert_eq!(text_of(press(&mut search(query), &pane, "D")), rest, "{query}");
    }
    for (query, prompt) in [
        ("Error$", "not found: Error$"),
        ("(a", "not found: (a (as an expression: unclosed group)"),
        ("a{999}{999}", "not found: a{999}{999} (as an expression: too large)"),
    ] {
        assert_eq!(search(query).prompt().unwrap(), prompt);
    }
}

#[test]
fn a_tab_is_copied_as_a_tab_unless_something_was_written_into_it() {
    for (output, copied) in [
        ("\tcc -o\tx\t", "\tcc -o\tx"),
        ("\t\t1234567\tx", "\t\t1234567\tx"),
        ("        x", "        x"),
        ("abc\r\tx", "abc     x"),
        ("\tx\x1b[4Gy", "   y    x"),
        ("\tx\ry", "y       x"),
        ("\tx\x1b[2G\x1b[P", "       x"),
        ("\t\u{301}x", "        \u{301}x"),
    ] {
        let mut pane = terminal(30, 2, output);
        let first_line = |pane: &Terminal| text_of(press(&mut CopyMode::new(pane), pane, "g D"));
        assert_eq!(first_line(&pane), copied, "{output:?}");
        assert!(!pane.screen_text().contains('\t'));

        feed(&mut pane, "\r\n\n\n");
        let mut pane = Terminal::thaw(pane.freeze());
        pane.resize(Size { cols: 5, rows: 30 });
        let mut restored = Terminal::new(pane.size(), 99);
        restored.restore(pane.recollect());
        assert_eq!(first_line(&restored), copied, "{output:?}");
    }
}

#[test]
fn the_mouse_selects_characters_words_and_lines() {
    let pane = pane();
    let mut copy = CopyMode::new(&pane);
    copy.scroll(-99, &pane);
    for (clicks, selected) in [(1, None), (2, Some("two.three")), (3, Some("one two.three"))] {
        copy.press(5, 0, clicks, &pane);
        assert_eq!(copy.selection_text(&pane).as_deref(), selected);
    }
    copy.press(5, 1, 1, &pane);
    copy.drag(5, 3, &pane);
    assert_eq!(copy.selection_text(&pane).unwrap(), "文 four\n\na line");
    assert_eq!(copy.position(), (3, 4));
}

#[test]
fn output_and_resizes_move_nothing() {
    let mut pane = pane();
    let mut copy = CopyMode::new(&pane);
    press(&mut copy, &pane, "g j ^ v $ C-e");
    feed(&mut pane, "more\r\n\x1b[2J\x1b[3J");
    assert_eq!(shown(&copy, &pane)[0], "  中文 four");
    pane.resize(Size { cols: 5, rows: 3 });
    assert_eq!(shown(&copy, &pane), ["  中", "文 fo", "ur"]);
    assert_eq!(copy.selection_text(&pane).unwrap(), "中文 four");
}

#[test]
fn a_key_that_reads_much_is_put_off_and_then_does_the_same() {
    let pane = long_pane();
    let all = format!("(first\n{}last)", "filler\n".repeat(5000));
    for (keys, activity, ahead, copied) in [
        ("? f i r s t Enter", "searching", "v e y", "first"),
        ("g / l a s t Enter", "searching", "v e y", "last"),
        ("g %", "moving", "v y", ")"),
        ("g }", "moving", "v e y", "last"),
        ("{", "moving", "v y", "("),
        ("g 5 0 0 2 w", "moving", "v e y", "last"),
        ("g v G $ y", "copying", "j", &all),
        ("g C-v G y", "copying", "j", &format!("(\n{}l", "f\n".repeat(5000))),
    ] {
        let mut copy = CopyMode::new(&pane);
        let key = slow(press(&mut copy, &pane, keys));
        assert_eq!(copy.prompt().unwrap(), format!("{activity}… Escape cancels"));
        press(&mut copy, &pane, ahead);
        assert_eq!(text_of(copy.finish(key.run(), &pane)), copied, "{keys}");
    }
}

#[test]
fn keys_typed_ahead_wait_through_several_slow_ones_and_a_resize() {
    let mut pane = long_pane();
    let mut copy = CopyMode::new(&pane);
    let miss = slow(press(&mut copy, &pane, "? q Enter"));
    press(&mut copy, &pane, "? f i r s t Enter v e y");
    pane.resize(Size { cols: 4, rows: 2 });
    let hit = slow(copy.finish(miss.run(), &pane));
    assert_eq!(text_of(copy.finish(hit.run(), &pane)), "first");
}

#[test]
fn a_cancelled_search_stops_moves_nothing_and_can_be_taken_up_again() {
    let pane = long_pane();
    let mut copy = CopyMode::new(&pane);
    let done_too_late = slow(press(&mut copy, &pane, "? f i r s t Enter")).run();
    press(&mut copy, &pane, "k Escape");
    assert_eq!(copy.prompt(), None);

    let cancelled = slow(press(&mut copy, &pane, "n"));
    copy.scroll(0, &pane);
    let cancelled = cancelled.run();
    assert!(cancelled.key.mode.at_bottom(), "it went on to the match");

    let wanted = slow(press(&mut copy, &pane, "n"));
    for stale in [done_too_late, cancelled] {
        copy.finish(stale, &pane);
        assert!(copy.at_bottom() && copy.prompt().is_some());
    }
    copy.finish(wanted.run(), &pane);
    assert_eq!(shown(&copy, &pane)[0], "(first");

    slow(press(&mut copy, &pane, "n"));
    assert!(matches!(press(&mut copy, &pane, "q"), CopyOutcome::Exit));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_cursor_stays_in_the_pane(
        output in vec(rich_output(), 0..30),
        steps in vec((vec("[!-~]|C-[ubdfyev]|Enter", 1..15), sizes(), -3..30, -3..12), 1..5),
    ) {
        let mut pane = terminal(9, 4, output.concat());
        let mut copy = CopyMode::new(&pane);
        for (keys, size, col, row) in steps {
            pane.resize(size);
            for key in keys {
                press(&mut copy, &pane, &key);
                let cursor = copy.cursor();
                prop_assert!(cursor.col < pane.size().cols && cursor.row < pane.size().rows);
            }
            copy.drag(col, row, &pane);
            copy.selection_text(&pane);
            prop_assert!(shown(&copy, &pane).len() <= usize::from(pane.size().rows));
        }
    }
}
