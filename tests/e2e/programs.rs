//! Real programs in a pane, beside the same programs on a terminal of their own.

use crate::probe::ORIGIN;
use crate::support::*;

const SAMPLE: &str = "/* 中文, привет and e\u{301} */\n#include <stdio.h>\n\
    int main(void) {\n\treturn puts(\"a line that is long enough to wrap, since it goes on \
    and on, well past the edge\");\n}\n";

struct Pair {
    bare: Screen,
    framed: Screen,
    _bench: Workbench,
}

/// How each cell from `origin` on looks, and where the cursor is.
fn looks(screen: &Screen, origin: (u16, u16), (cols, rows): (u16, u16)) -> Vec<String> {
    let seen = screen.seen();
    let screen = seen.parser.screen();
    let places = (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col)));
    let describe = |(row, col)| {
        let place = (origin.1 + row, origin.0 + col);
        let cell = screen.cell(place.0, place.1).unwrap();
        let text = cell.contents().trim();
        let has_ink = !text.is_empty() || cell.inverse() || cell.underline();
        let ink = (cell.fgcolor(), cell.bold(), cell.italic(), cell.underline(), cell.inverse());
        let has_cursor = !screen.hide_cursor() && screen.cursor_position() == place;
        let look = (!cell.is_wide_continuation()).then(|| (cell.bgcolor(), has_ink.then_some(ink)));
        format!("{row},{col}: {text:?} {look:?}, cursor {has_cursor}")
    };
    places.map(describe).collect()
}

impl Pair {
    fn start(prepare: impl Fn(&Workbench), line: &str) -> Self {
        let bench = Workbench::within(Sandbox::new().with_tools());
        let numbered = (1..=60).map(|copy| format!("// part {copy}.\n{SAMPLE}"));
        bench.write("project/sample.c", numbered.collect::<String>());
        prepare(&bench);
        let framed = bench.attach();
        bench.run(&["pane", "new", "--tab", "--", "sh", "-c", line]);
        let mut command = bench.command("sh");
        command.args(["-c", line]);
        Self { bare: Screen::start(command, 78, 20), framed, _bench: bench }
    }

    /// Types into both, waits for `text` on both, and then for them to look the same.
    #[track_caller]
    fn step(&self, keys: &str, text: &str) {
        for screen in [&self.bare, &self.framed] {
            screen.send(keys);
            screen.see(text);
        }
        eventually(|| {
            let (rows, cols) = self.bare.seen().parser.screen().size();
            let size = (cols.get(), rows.get());
            let cells = looks(&self.bare, (0, 0), size).into_iter();
            let mut pairs = cells.zip(looks(&self.framed, ORIGIN, size));
            pairs.find(|(bare, framed)| bare != framed).map_or(Ok(()), |(bare, framed)| {
                Err(format!("{bare}\n{framed}\n{}\n{}", self.bare.text(), self.framed.text()))
            })
        });
    }

    fn resize(&self, cols: u16, rows: u16) {
        self.bare.resize(cols, rows);
        self.framed.resize(cols + 2, rows + 4);
    }
}

#[test]
#[ignore = "needs vim; run tests/run"]
fn vim_looks_and_behaves_as_it_does_outside() {
    let pair = Pair::start(|_| {}, "exec vim --clean -n -c 'set number cursorline' sample.c");
    pair.step("", "part 1.");
    pair.step("\x06\x06\x05\x05\x19/part 20\r", "part 20.");
    pair.step("otyped 中\x1b[D\x1b[Dhere", "typedhere 中");
    pair.step("\x1b:set termguicolors | colorscheme desert | vsplit\r", "[+]");
    pair.step("\x17l3ddVjj", "VISUAL LINE");
    pair.step("\x1bgg", "part 1.");
    pair.resize(100, 30);
    pair.step("", "part 4.");
}

#[test]
#[ignore = "needs less; run tests/run"]
fn less_looks_and_behaves_as_it_does_outside() {
    let pair = Pair::start(|_| {}, "echo before; less sample.c; echo after; exec cat");
    pair.step("", "sample.c");
    pair.step(" \x1b[6~", "part 7.");
    pair.step("/part 30\r", "part 30.");
    pair.step("kkkkkkkk", "part 29.");
    pair.step("G", "(END)");
    pair.step("q", "after");
}

#[test]
#[ignore = "needs htop; run tests/run"]
fn htop_looks_and_behaves_as_it_does_outside() {
    // Only what holds still: one process, and meters that measure nothing.
    let settings = "fields=0 48\nhide_userland_threads=1\nleft_meters=Hostname\nleft_meter_modes=2\n\
        right_meters=Blank\nright_meter_modes=2\n";
    let prepare = |bench: &Workbench| drop(bench.write("home/.config/htop/htoprc", settings));
    let pair = Pair::start(prepare, &format!("exec htop -p {}", std::process::id()));
    pair.step("", "F9Kill");
    pair.step("\x1bOP", "CPU usage bar");
    pair.step(" ", "F9Kill");
    pair.step("\x1bOQ", "Display options");
}

#[test]
#[ignore = "needs tmux; run tests/run"]
fn tmux_looks_and_behaves_as_it_does_outside() {
    let settings = "set -s exit-unattached on\nset -g prefix C-a\nset -g status-right ''\n\
        set -g automatic-rename off\nset -g assume-paste-time 0\n\
        set -g default-command 'PS1=inner: exec sh'\n";
    let prepare = |bench: &Workbench| drop(bench.write("project/tmux.conf", settings));
    let pair = Pair::start(prepare, "exec tmux -S ../tmux-$$ -f tmux.conf new-session -n one");
    pair.step("", "inner:");
    pair.step("cat sample.c\r", "part 60.");
    pair.step("\x01%", "│inner:");
    pair.step("seq 1000 1100\r", "│1100");
    pair.step("\x01\x1b[Dclear; echo $((6 * 7))!\r", "42!");
}
