//! Themes, settings, and the menus.

use vt100::Color;

use crate::support::*;

const MINT_DARK: Color = Color::Rgb(0x94, 0xd7, 0xc3);
const MINT_LIGHT: Color = Color::Rgb(0x17, 0x6f, 0x5b);
const BLUE_DARK: Color = Color::Rgb(0xa4, 0xc5, 0xeb);

/// The colours of the focused pane's top left corner.
fn corner(screen: &Screen) -> (Color, Color) {
    let seen = screen.seen();
    seen.parser.screen().cell(1, 0).map(|cell| (cell.fgcolor(), cell.bgcolor())).unwrap()
}

#[track_caller]
fn expect_accent(screen: &Screen, accent: Color) {
    eventually(|| {
        (corner(screen).0 == accent)
            .then_some(())
            .ok_or_else(|| format!("{accent:?}, not {:?}", corner(screen)))
    });
}

#[test]
fn typed_text_has_one_colour() {
    let bench = Workbench::new();
    let screen = bench.attach();
    for key in ["i", ":"] {
        screen.prefix(key);
        screen.send(format!("q{key}z"));
        let (col, row) = screen.see(&format!("q{key}z"));
        let colour = |col| screen.seen().parser.screen().cell(row, col).unwrap().fgcolor();
        assert_eq!(colour(col), colour(col + 1));
    }
}

#[test]
fn the_theme_picker_previews_and_remembers() {
    let bench = Workbench::new();
    bench.configure("# mine\n");
    let screen = bench.attach();
    screen.prefix("T");
    for title in ["Mint Green", "Misty Blue", "Iris Purple", "Amber", "Rose", "Graphite"] {
        screen.see(title);
    }
    screen.send("\x1b[B");
    expect_accent(&screen, BLUE_DARK);
    screen.send("\x1b");
    expect_accent(&screen, MINT_DARK);
    screen.prefix("T\x1b[B\r");
    until("the theme in config.toml", || {
        bench.read(bench.config_file()).contains("theme = \"misty-blue\"")
    });
    assert!(bench.read(bench.config_file()).contains("# mine"));

    let mut command = bench.command(BINARY);
    command.args(["-s", "another"]);
    expect_accent(&Screen::start(command, 80, 24), BLUE_DARK);
}

#[test]
fn the_mode_follows_the_terminal_or_is_painted() {
    let bench = Workbench::new();
    let white = [("\x1b]11;?", "\x1b]11;rgb:ffff/ffff/ffff\x07")];
    let screen = Screen::answering(bench.command(BINARY), 80, 24, &white);
    expect_accent(&screen, MINT_LIGHT);
    screen.seen().answers[0].1 = "\x1b]11;rgb:00/00/00\x07".into();
    screen.send("\x1b[?997;1n");
    expect_accent(&screen, MINT_DARK);
    assert_eq!(corner(&screen).1, Color::Default);

    bench.run(&["theme", "--mode", "light"]);
    expect_accent(&screen, MINT_LIGHT);
    let paper = Color::Rgb(0xfd, 0xfc, 0xf9);
    until("a painted pane", || {
        screen.seen().parser.screen().cell(10, 10).unwrap().bgcolor() == paper
    });
}

#[test]
fn a_users_own_theme_is_picked_up_live() {
    let bench = Workbench::new();
    let screen = bench.attach();
    bench
        .write(bench.config_file().with_file_name("themes/sea.toml"), "[dark]\naccent = '#010203'");
    bench.configure("theme = 'sea'");
    expect_accent(&screen, Color::Rgb(1, 2, 3));
}

#[test]
fn fewer_colours_and_none_stay_legible() {
    let mut bench = Workbench::new();
    bench.unset("COLORTERM");
    let screen = bench.attach();
    screen.prefix("%");
    screen.see("2 shell");
    assert!(matches!(corner(&screen).0, Color::Idx(16..)) && !screen.output().contains("38;2;"));

    bench.set("NO_COLOR", "1");
    let screen = bench.attach();
    assert_eq!([screen.see("╭ 1 shell"), screen.see("┏ 2 shell")], [(0, 1), (40, 1)]);
    screen.prefix("a");
    let (col, row) = screen.see("Shell");
    assert!(screen.seen().parser.screen().cell(row, col).unwrap().inverse());
    assert!(!screen.output().contains("38;") && !screen.output().contains("48;"));
}

#[test]
fn keys_are_rebound_live_and_a_mistake_keeps_the_last_good_settings() {
    let bench = Workbench::new();
    let screen = bench.attach();
    let config = "\u{feff}prefix = 'C-a'\r\n[keys.prefix]\r\n'|' = 'pane new --split right'\r\n\
                  [keys.direct]\r\nM-t = \"sh 'echo $SUPERTERM_PANE > ran'\"\r\n";
    bench.configure(config);
    screen.see("C-a ? keys");
    screen.send("\x01|\x1bt");
    assert_eq!(bench.wait_for_file("project/ran"), "2");

    // In one step, or the emptied file could become the last good settings.
    let draft = bench.write("mistaken.toml", config.replace("--split", "--spilt"));
    std::fs::rename(draft, bench.config_file()).unwrap();
    screen.see("config.toml:3: keys.prefix.|: unexpected argument '--spilt'");
    assert!(
        String::from_utf8_lossy(&bench.output(&["config"], b"").stderr).contains("config.toml:3")
    );
    screen.send("\x01|");
    screen.see("3 shell");
    bench.configure("");
    screen.see("C-b ? keys");
}

#[test]
fn a_mistake_at_the_start_still_opens_the_workbench() {
    let bench = Workbench::new();
    bench.configure("\nhistory_lines = 'many'");
    let screen = bench.attach();
    screen.see("config.toml:2: history_lines");
    screen.prefix("[/needle");
    screen.see("needle");
}

#[test]
fn a_script_learns_that_its_theme_was_not_saved() {
    let bench = Workbench::new();
    bench.configure("theme = ");
    bench.run(&["session", "start"]);
    assert!(bench.fail(&["theme", "rose"]).contains("not remembered"));
}

#[test]
fn a_reload_never_shortens_a_running_panes_history() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.enter("seq 500");
    bench.see("1", "\n500\n");
    bench.configure("history_lines = 10\nprefix = 'C-a'");
    screen.see("C-a ? keys");
    bench.see("1", "\n1\n2\n");
}

#[test]
fn the_palette_knows_what_tmux_calls_things() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.prefix(":split-window -h");
    screen.see("Run: split-window -h");
    screen.send("\r");
    screen.see("2 shell");
}

#[test]
fn help_and_the_palette_find_and_run_commands() {
    let bench = Workbench::new();
    let screen = bench.attach();
    screen.prefix("?");
    screen.see("Launch an agent or");
    screen.send("detach");
    screen.lose("Launch an agent or");
    screen.see("C-b d");
    screen.send("\x1b");
    screen.lose("C-b d");

    screen.prefix(":splt dwn\r");
    assert_eq!(screen.see("2 shell"), (2, 12));
    screen.palette("pane rename --to 'my logs'");
    screen.see("2 shell · my logs");
    screen.prefix(":pane resize sideways");
    screen.see("invalid value 'sideways'");
}

#[test]
fn the_launcher_marks_what_is_missing_and_takes_any_command() {
    let bench = Workbench::new();
    bench.script("crush", "#!/bin/sh\necho \"crush got $1\"; exec cat\n");
    bench.configure("[agents.crush]\ntitle = 'Crush'\ncommand = ['crush', 'this']");
    let screen = bench.attach_sized(120, 30);
    screen.prefix("a");
    for text in
        ["Shell", "Codex", "Kimi", "Pi", "not installed: npm install -g @anthropic-ai/claude-code"]
    {
        screen.see(text);
    }
    screen.enter("cru");
    screen.see("crush got this");
    screen.prefix("aecho piped | tr a-z A-Z; cat\r");
    screen.see("PIPED");
}
