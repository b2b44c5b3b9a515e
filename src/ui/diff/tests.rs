use ratatui::style::{Color, Modifier};

use super::*;
use crate::command::Mode;
use crate::config::Config;
use crate::git::add_marks;
use crate::term::{ColorDepth, Key};
use crate::ui::look::TerminalColors;

const LINES: &str = "@@ -4,3 +6,4 @@\n [\n-\"kept\", 1\n+\"kept\", 2,\n+null\n ]";

fn sample() -> Diff {
    Diff { files: vec![FileDiff::of_lines("a.json", LINES), FileDiff::of_lines("b", "@@\n+b")] }
}

fn look(mode: Mode, depth: ColorDepth) -> Look {
    Look::new(&Config::defaults().unwrap().themes[0], mode, &TerminalColors::default(), depth)
}

fn draw(view: &DiffView, diff: &Diff, look: &Look, width: u16) -> Buffer {
    let mut buffer = Buffer::empty(Rect::new(0, 0, width, 16));
    view.draw(diff, 1, look, buffer.area, &mut buffer);
    buffer
}

fn rows(buffer: &Buffer) -> Vec<String> {
    let text = |row: Rect| row.positions().map(|at| buffer[at].symbol()).collect();
    buffer.area.rows().map(text).collect()
}

#[track_caller]
fn locate(buffer: &Buffer, text: &str) -> (u16, u16) {
    let column = |row: &String| Some(row[..row.find(text)?].chars().count() as u16);
    let found = rows(buffer).iter().zip(0..).find_map(|(row, y)| Some((column(row)?, y)));
    found.unwrap_or_else(|| panic!("no {text} in {:#?}", rows(buffer)))
}

fn press(view: &mut DiffView, keys: &str) {
    for key in keys.split(' ') {
        assert!(view.key(&key.parse::<Key>().unwrap().into()), "{key}");
    }
}

fn place(view: &DiffView, diff: &Diff) -> String {
    let (place, line) = view.place(diff).unwrap();
    format!("{place} {}", line.unwrap_or_default())
}

#[test]
fn the_cursor_marks_all_of_a_files_name_and_only_the_number_of_a_line() {
    let (view, diff) = (DiffView::default(), sample());
    let look = look(Mode::Dark, ColorDepth::True);
    let is_marked = |buffer: &Buffer, at: (u16, u16)| Some(buffer[at].bg) == look.selected.bg;
    let buffer = draw(&view, &diff, &look, 80);
    assert!(is_marked(&buffer, locate(&buffer, "son")));
    view.go(view.heading_of(0).unwrap() + 5);
    let buffer = draw(&view, &diff, &look, 80);
    let (x, y) = locate(&buffer, "null");
    assert_eq!([0, x].map(|x| is_marked(&buffer, (x, y))), [true, false]);
}

#[test]
fn the_sides_go_next_to_each_other_where_there_is_room_or_on_request() {
    let (mut view, diff) = (DiffView::default(), sample());
    let look = look(Mode::Dark, ColorDepth::True);
    let is_side_by_side = |view: &DiffView, width| {
        let buffer = draw(view, &diff, &look, width);
        locate(&buffer, "5 -\"kept\"").1 == locate(&buffer, "7 +\"kept\"").1
    };
    assert_eq!([80, 140, 196].map(|width| is_side_by_side(&view, width)), [false, false, true]);
    press(&mut view, "|");
    assert!(!is_side_by_side(&view, 196));
    press(&mut view, "|");
    assert_eq!([40, 76].map(|width| is_side_by_side(&view, width)), [false, true]);
}

#[test]
fn a_note_can_go_on_either_side_and_keeps_its_line_in_the_other_layout() {
    let (mut view, diff) = (DiffView::default(), sample());
    let look = look(Mode::Dark, ColorDepth::True);
    draw(&view, &diff, &look, 196);
    press(&mut view, "j j j");
    assert_eq!(place(&view, &diff), "a.json:7 +\"kept\", 2,");
    press(&mut view, "<");
    for width in [196, 80, 196] {
        draw(&view, &diff, &look, width);
        assert_eq!(place(&view, &diff), "a.json:5 -\"kept\", 1");
    }
    // The agent reads the new file, and this row has no old line.
    press(&mut view, "j");
    assert_eq!(place(&view, &diff), "a.json:8 +null");
    press(&mut view, "j");
    assert_eq!(place(&view, &diff), "a.json:9  ]");

    let (col, row) = locate(&draw(&view, &diff, &look, 196), "+\"kept\"");
    view.mouse(&MouseEvent { kind: MouseKind::Press(Button::Left), col, row, mods: Mods::empty() });
    assert_eq!(place(&view, &diff), "a.json:7 +\"kept\", 2,");
}

#[test]
fn a_changed_word_stands_out_with_any_number_of_colours() {
    let diff = sample();
    add_marks(diff.files.iter(), || true, || {});
    for mode in [Mode::Dark, Mode::Light] {
        for depth in [ColorDepth::True, ColorDepth::Ansi256, ColorDepth::Ansi16, ColorDepth::None] {
            let buffer = draw(&DiffView::default(), &diff, &look(mode, depth), 80);
            let [kept, word, null] =
                ["kept\", 2", "2,", "null"].map(|it| &buffer[locate(&buffer, it)]);
            if matches!(depth, ColorDepth::True | ColorDepth::Ansi256) {
                assert!(kept.fg != null.fg && kept.bg == null.bg, "{mode:?} {depth:?}");
                assert!(word.bg != kept.bg && kept.bg != Color::Reset, "{mode:?} {depth:?}");
            } else {
                assert_eq!((word.modifier, kept.modifier), (Modifier::REVERSED, Modifier::empty()));
                assert_eq!((kept.fg, kept.bg), (null.fg, Color::Reset));
            }
        }
    }
}

#[test]
fn any_size_can_be_drawn_with_a_very_long_line() {
    let long = format!("@@ -1 +1 @@\n-{0}\n+{0}x", "中".repeat(100_000));
    let diff = Diff { files: vec![FileDiff::of_lines("a.json", &long)] };
    add_marks(diff.files.iter(), || true, || {});
    let (mut view, look) = (DiffView::default(), look(Mode::Dark, ColorDepth::True));
    for width in [1, 7, 61, 120, 300] {
        draw(&view, &diff, &look, width);
        press(&mut view, "G |");
    }
    locate(&draw(&DiffView::default(), &diff, &look, 300), "299002 bytes more");
}
