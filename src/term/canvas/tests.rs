use proptest::collection::vec;
use proptest::prelude::*;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::Canvas;
use crate::term::cell::{self, Color, Flags};
use crate::term::testing::{common_output, feed, seeded, terminal};
use crate::term::{ColorDepth, Cursor, Palette, Rgb, Size, Terminal};

const SIZE: Size = Size { cols: 30, rows: 5 };
const AREA: Rect = Rect::new(0, 0, SIZE.cols, SIZE.rows);

/// One frame, without the marks that begin and end it.
fn frame(canvas: &mut Canvas, cursor: Option<Cursor>) -> String {
    let mut out = Vec::new();
    canvas.flush(cursor, &mut out);
    let out = String::from_utf8(out).unwrap();
    if out.is_empty() {
        return out;
    }
    out.strip_prefix("\x1b[?2026h").unwrap().strip_suffix("\x1b[?2026l").unwrap().to_owned()
}

fn showing(pane: &Terminal, depth: ColorDepth) -> Canvas {
    let mut canvas = Canvas::new(SIZE, depth);
    canvas.draw_terminal(pane, AREA, 0);
    frame(&mut canvas, pane.cursor());
    canvas
}

/// The frame for `output` in a pane that showed `before`.
fn change(depth: ColorDepth, before: &str, output: &str) -> String {
    let mut pane = terminal(SIZE.cols, SIZE.rows, before);
    let (mut canvas, since) = (showing(&pane, depth), pane.generation());
    feed(&mut pane, output);
    canvas.draw_terminal(&pane, AREA, since);
    frame(&mut canvas, pane.cursor())
}

/// The target of the link at the start and at the end of each row.
fn links_at_edges(canvas: &Canvas) -> Vec<[String; 2]> {
    let target = |cell: &cell::Cell| cell.hyperlink().map_or(String::new(), |it| it.uri().into());
    canvas.back.chunks(SIZE.cols.into()).map(|row| [&row[0], &row[29]].map(target)).collect()
}

#[test]
fn a_url_that_wraps_is_one_link_for_as_long_as_it_is_whole() {
    let mut pane = terminal(SIZE.cols, SIZE.rows, "");
    let mut canvas = showing(&pane, ColorDepth::True);
    let mut after = |output: &str| {
        let since = pane.generation();
        feed(&mut pane, output);
        canvas.draw_terminal(&pane, AREA, since);
        links_at_edges(&canvas)
    };
    let url = format!("https://a.io/{}", "x".repeat(60));
    assert_eq!(after(&format!("> {url}"))[..3], [["", &url], [&url, &url], [&url, ""]]);
    let url = url + "y";
    assert_eq!(after("y")[..3], [["", &url], [&url, &url], [&url, ""]]);
    assert_eq!(after("\r\n\n\n")[..2], [[&url, &*url], [&url, ""]]);
    assert_eq!(after("\x1b[H\x1b[2K")[..2], [["", ""]; 2]);

    let pane = terminal(SIZE.cols, SIZE.rows, format!("{url}{}", "\r\n".repeat(9)));
    let mut copy = crate::term::CopyMode::new(&pane);
    copy.scroll(-99, &pane);
    canvas.draw_copy(&copy, &pane, AREA, Style::new(), Style::new());
    assert_eq!(links_at_edges(&canvas)[..3], [[&url, &*url], [&url, &url], [&url, ""]]);
}

#[test]
fn only_what_changed_is_sent() {
    for (before, output, sent) in [
        ("$ ", "x", "x"),
        ("same", "\x1b[H\x1b[Jsame", ""),
        ("", "\x1b[31mtwo  words", "\x1b[31mtwo  words\x1b[0m"),
        ("a long line of text", "\ra\x1b[K", "\x1b[3G\x1b[K\x1b[2G"),
        ("a long line of text", "\r\x1b[14X", "\r\x1b[14X"),
        ("", "\x1b[5 q\x1b]12;#010203\x07", "\x1b[5 q\x1b]12;#010203\x07"),
        ("", "\x1b[?25l", "\x1b[?25l"),
    ] {
        assert_eq!(change(ColorDepth::True, before, output), sent, "{output:?}");
    }
}

#[test]
fn underlines_and_links_go_out() {
    let output = "\x1b[4:3;58;2;1;2;3m\x1b]8;id=7;http://a/\u{9c}é\x07x";
    let sent = "\x1b[4;4:3;58:2::1:2:3m\x1b]8;id=7;http://a/%C3%A9\x1b\\x\x1b[0m\x1b]8;;\x1b\\";
    assert_eq!(change(ColorDepth::True, "", output), sent);
}

#[test]
fn colours_are_brought_down_to_the_depth() {
    for (depth, sent) in [
        (ColorDepth::True, "38;2;255;0;0"),
        (ColorDepth::Ansi256, "38;5;196"),
        (ColorDepth::None, "38;5;196"),
        (ColorDepth::Ansi16, "91"),
    ] {
        assert_eq!(change(depth, "", "\x1b[38;2;255;0;0mx"), format!("\x1b[{sent}mx\x1b[0m"));
    }
}

#[test]
fn paint_and_a_programs_palette_replace_colours() {
    let sent = change(ColorDepth::True, "\x1b[31mx", "\x1b]4;1;#010203\x07");
    assert!(sent.contains("\x1b[38;2;1;2;3mx"), "{sent:?}");

    let mut canvas = showing(&terminal(9, 2, "\x1b[31mx"), ColorDepth::True);
    canvas.set_paint(Some(Palette { background: Rgb(9, 9, 9), ..Palette::default() }));
    let sent = frame(&mut canvas, None);
    assert!(sent.contains("\x1b[38;2;205;0;0;48;2;9;9;9mx"), "{sent:?}");
    assert_eq!(sent.matches("\x1b[K").count(), 5);
}

#[test]
fn columns_hold_whatever_width_the_terminal_gives_an_emoji() {
    let sent = change(ColorDepth::True, "..abcdefgh\r", "👨‍👩");
    assert_eq!(sent, "\x1b[2X👨‍👩\x1b[1;3Habc\x1b[3G");
}

#[test]
fn chrome_cannot_carry_controls_or_leave_half_a_character() {
    let mut canvas = Canvas::new(SIZE, ColorDepth::True);
    canvas.draw_terminal(&terminal(30, 5, "中文中文"), AREA, 0);
    let mut buffer = Buffer::empty(AREA);
    buffer[(1, 0)].set_symbol("\x1b");
    buffer.set_string(2, 0, "字x", Style::new());
    buffer[(4, 0)].set_symbol("x\u{202e}");
    canvas.draw_buffer(&buffer, Rect::new(1, 0, 4, 1));
    assert!(terminal(30, 5, frame(&mut canvas, None)).screen_text().starts_with("  字x 文\n"));
}

#[test]
fn a_terminal_is_clipped_or_padded_to_its_area() {
    let mut canvas = showing(&terminal(30, 5, "\x1b#8"), ColorDepth::True);
    canvas.draw_terminal(&terminal(2, 1, "ab"), Rect::new(0, 0, 3, 2), 0);
    canvas.draw_terminal(&terminal(9, 9, "c中"), Rect::new(28, 4, 9, 9), 0);
    canvas.draw_terminal(&terminal(9, 9, "d"), Rect::new(40, 0, 9, 9), 0);
    let row = |row: usize| cell::text(&canvas.back[row * 30..][..30]).collect::<String>();
    assert!(row(0).starts_with("ab E") && row(1).starts_with("   E") && row(4).ends_with("Ec中"));
}

fn as_vt100(color: Color) -> vt100::Color {
    match (color, cell::slot(color).map(u8::try_from)) {
        (Color::Spec(c), _) => vt100::Color::Rgb(c.r, c.g, c.b),
        (_, Some(Ok(index))) => vt100::Color::Idx(index),
        _ => vt100::Color::Default,
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn another_emulator_ends_up_showing_the_pane(frames in vec(vec(common_output(), 0..12), 1..8)) {
        let mut pane = terminal(SIZE.cols, SIZE.rows, "");
        let mut canvas = Canvas::new(SIZE, ColorDepth::True);
        let [rows, cols] = [SIZE.rows, SIZE.cols].map(|side| side.try_into().unwrap());
        let mut outer = vt100::Parser::new(rows, cols, 0);
        outer.process(b"\x1b[45mleft over");
        let mut since = 0;
        for output in frames {
            feed(&mut pane, output.concat());
            canvas.draw_terminal(&pane, AREA, since);
            since = pane.generation();
            outer.process(frame(&mut canvas, pane.cursor()).as_bytes());
            let cursor = pane.cursor().unwrap();
            prop_assert_eq!(outer.screen().cursor_position(), (cursor.row, cursor.col));
            for at in AREA.positions() {
                let ours = &pane.screen().row(at.y.into())[usize::from(at.x)];
                let theirs = outer.screen().cell(at.y, at.x).unwrap();
                prop_assert_eq!(theirs.contents().chars().next().unwrap_or(' '), cell::glyph(ours));
                if !cell::is_spacer(ours) {
                    prop_assert_eq!(theirs.bgcolor(), as_vt100(ours.bg));
                    prop_assert_eq!(theirs.inverse(), ours.flags.contains(Flags::INVERSE));
                    prop_assert_eq!(theirs.underline(), ours.flags.contains(Flags::UNDERLINE));
                }
                if cell::glyph(ours) != ' ' {
                    prop_assert_eq!(theirs.fgcolor(), as_vt100(ours.fg));
                    prop_assert_eq!(theirs.bold(), ours.flags.contains(Flags::BOLD));
                }
            }
        }
    }
}
