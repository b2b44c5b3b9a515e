//! The same seeded commands, given to the real tmux and to the stand-in.

use std::process::Output;

use crate::support::sandbox::installed;
use crate::support::*;

const SEEDS: [u64; 3] = [1, 2, 3];
const STEPS: usize = 70;
/// Sizes are left out, since our borders take more room.
const STATE: &str = "list-panes -s -t work -F #S:#I.#P|#D|#{window_id}|#W|#{window_active}#{pane_active}|\
    #{window_panes}|#{pane_at_left}#{pane_at_right}#{pane_at_top}#{pane_at_bottom}|#{@a}";

/// What vim-tmux-navigator, smart-splits, vimux and sesh ask. `␣` is a space within a word.
const EDITORS: &[&str] = &[
    "set -pt %1 @pane-is-vim 1 ; show -pqvt %1 @pane-is-vim",
    "split-window -t %1 -l 20% -v cat",
    "last-pane -t work",
    "list-panes -t work -f #{&&:#{pane_active},#{pane_at_top}} -F #D",
    "resize-pane -t %1 -Z ; display -p -t %1 #F ; resize-pane -t %1 -D 3",
    "select-pane -t %2 -T runner ; list-panes -a -F #D -f #{==:#{pane_title},runner}",
    "copy-mode -q -t %2 ; send-keys -X -t %2 cancel",
    "break-pane -d -s %2 -n away -P -F #{window_id}",
    "list-windows -a -F #S::#I::#W::#{window_active}",
    "join-pane -s %2 -t %1 -l 20% -v",
    "list-sessions -F #S::#{session_windows}::#{session_attached}",
    "has-session -t =wor",
    "select-pane -t %2 -U ; display -p -t work #D ; select-pane -t %1 -l ; display -p -t work #D",
    "resize-pane -Z -t %2 ; select-pane -t %2 -U -Z ; display -p -t work #D#F ; resize-pane -Z -t %1",
    "if -F -t %1 #{pane_at_top}  select-pane␣-t␣%1␣-U ; display -p -t work #D",
    "copy-mode -t %2 ; send-keys -t %2 C-d ; display -p -t %2 #{pane_in_mode}",
    "send-keys -t %2 q C-u ; display -p -t %2 #{pane_in_mode}#{pane_dead}",
    "setw -t %1 synchronize-panes on ; show -w -t %1 synchronize-panes ; setw -ut %1 synchronize-panes",
    "select-pane -t %2 ; swap-pane -d -s %2 -t %1 ; display -p -t work #D",
    "split-window -dZ -t %1 cat ; display -p -t %1 #F ; break-pane -d -s %3 -n out ; display -p -t %1 #F",
    r#"set -g @a a␣"b"$c ; set -g @b a\b ; set -g @c ~a ; set -g @d "a ; show -g @a ; show -g @b ; show -g @c ; show -g @d"#,
];

/// Each session is a server of its own here, which a script must not notice.
const ACROSS_SESSIONS: &[&str] = &[
    "new -d -s my␣app/fix -n other -P cat",
    "new -d -s other -n one -P cat",
    "new -d -s other cat",
    "neww -P -t work -n second cat ; neww -P -t my␣app/fix -n two cat",
    "movew -s work:1 -t work ; lsw -t work -F #W",
    "rename -t my␣app/fix our␣app ; ls -F #S:#{session_windows}",
    "if -F 1 lsw␣-a␣-F␣'#S:#W'",
    "if false lsb lsw␣-t␣other␣-F␣'#W'",
    "setb one ; setb -b named two ; pasteb -d -t other ; pasteb -b named -t other ; lsb",
    "wait-for -S ready ; wait-for ready",
    "kill-session -t our␣app ; has -t our␣app",
];

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(|word| word.replace('␣', " ")).collect()
}

/// A tmux that counts as we do, on a socket of its own.
struct Real<'a>(&'a Workbench);

impl<'a> Real<'a> {
    /// Gives both the session `work`, with the same ids.
    fn beside(bench: &'a Workbench) -> Self {
        let real = Self(bench);
        // This session uses up the ids 0.
        let set_up = "new -d -s spare cat ; set -g base-index 1 ; set -g renumber-windows on";
        assert!(real.run(set_up).status.success());
        real.compare("new -d -s work -n first -x 400 -y 300 -P cat", "at the start");
        assert!(real.run("kill-session -t spare").status.success());
        real
    }

    /// Gives what both have printed.
    fn compare(&self, line: &str, when: &str) -> String {
        let words = words(line);
        let words = ["-s", "work", "tmux"].into_iter().chain(words.iter().map(String::as_str));
        let [ours, theirs] =
            [self.0.output(&words.collect::<Vec<_>>(), b""), self.run(line)].map(|it| {
                let [stdout, stderr] =
                    [it.stdout, it.stderr].map(|it| String::from_utf8(it).unwrap());
                (it.status.code(), stdout, stderr)
            });
        assert_eq!(ours, theirs, "`{line}`, {when}");
        ours.1
    }

    fn run(&self, line: &str) -> Output {
        let mut tmux = self.0.command(installed("env/bin/tmux"));
        tmux.args(["-f", "/dev/null", "-S"]).arg(self.0.root().join("tmux.sock"));
        tmux.args(words(line)).output().unwrap()
    }
}

impl Drop for Real<'_> {
    fn drop(&mut self) {
        self.run("kill-server");
    }
}

struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % sides
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.roll(choices.len())]
    }
}

/// A command about the panes in `state`, whose targets are sometimes not there.
fn command(dice: &mut Dice, step: usize, state: &str) -> String {
    let rows: Vec<Vec<&str>> = state.lines().map(|row| row.split('|').collect()).collect();
    let mut targets = || {
        let row = &rows[dice.roll(rows.len())];
        let (window, _) = row[0].split_once('.').unwrap();
        let named = format!("work:{}", row[3]);
        let windows = [window, window, row[2], &named, "work:+", "work:$", "work:^", "work:40"];
        let next = format!("{window}.+");
        let panes = [row[0], row[0], row[1], row[1], window, &next, "work:1.40", "%400"];
        (dice.pick(&windows).to_owned(), dice.pick(&panes).to_owned(), row[0].to_owned())
    };
    let ((window, pane, known), (other_window, _, other_pane)) = (targets(), targets());
    let has_spare_window = rows.iter().any(|row| row[2] != rows[0][2]);
    let detached = dice.pick(&["", " -d"]);
    let side = dice.pick(&["-h", "-v"]);
    match dice.roll(26) {
        0..=3 => {
            let place = dice.pick(&["", "", " -b", " -f", " -l 30%"]);
            format!("splitw {side}{place}{detached} -P -t {pane} cat")
        }
        4 | 5 => {
            let session = dice.pick(&["work:", "work", "=work"]);
            format!("neww{detached} -P -F #I/#{{window_id}}/#D -n w{step}x -t {session} cat")
        }
        6 => {
            format!("neww -a{detached} -P -n w{step}x -t {} cat", known.split('.').next().unwrap())
        }
        7 | 8 => format!("selectp -t {pane}"),
        9 => format!("selectw -t {window}"),
        10 => format!("{} -t work", dice.pick(&["next", "prev"])),
        11 => format!("renamew -t {window} r{step}x"),
        12 if rows.len() > 1 => format!("killp -t {pane}"),
        13 if has_spare_window => format!("killw -t {window}"),
        14 => format!("swapp{detached} -s {known} -t {other_pane}"),
        15 if !window.ends_with("40") && !other_window.ends_with("40") => {
            format!("swapw{detached} -s {window} -t {other_window}")
        }
        16 => format!("joinp {side} -s {known} -t {other_pane}"),
        17 => {
            let layouts =
                ["tiled", "even-horizontal", "even-vertical", "main-vertical", "main-horizontal"];
            format!("selectl -t {window} {}", dice.pick(&layouts))
        }
        18 => format!(
            "resizep -Z -t {pane} ; display -p -t {pane} #{{window_zoomed_flag}} ; resizep -Z -t {pane}"
        ),
        19 => format!("set {} -t {known} @a v{step}", dice.pick(&["-p", "-w", "-g", "-pa"])),
        20 => format!("show {} -t {known} @a", dice.pick(&["-p", "-wv", "-gq", "-pqv"])),
        21 => format!("setb -b b{} t{step} ; lsb", dice.roll(3)),
        22 => format!("if -F -t {known} #{{@a}} lsb"),
        23 => format!("showb -b b{}", dice.roll(3)),
        24 => format!("rotatew {} -t {window}", dice.pick(&["-U", "-D"])),
        _ => format!(
            "lsp -t {window} -f #{{!=:#P,1}} -F #{{?pane_active,on,#{{=2:window_name}}}}#{{p3:pane_index}}"
        ),
    }
}

#[test]
#[ignore = "needs the pinned tmux"]
fn the_stand_in_answers_as_tmux_does() {
    for seed in SEEDS {
        let bench = Workbench::new();
        let real = Real::beside(&bench);
        let mut history = Vec::new();
        let mut compare = |line: &str| {
            history.extend((line != STATE).then(|| line.to_owned()));
            real.compare(line, &format!("with seed {seed}, after {history:#?}"))
        };
        EDITORS.iter().for_each(|line| drop(compare(line)));
        let mut dice = Dice(seed);
        let mut state = compare(STATE);
        for step in 0..STEPS {
            let line = command(&mut dice, step, &state);
            compare(&line);
            // Where the focus falls when a pane has left is our own choice.
            if ["killp", "killw", "joinp"].iter().any(|name| line.starts_with(name)) {
                let selections = compare("lsw -t work -F work:#I.0");
                let selections: String =
                    selections.lines().map(|pane| format!("selectp -t {pane} ; ")).collect();
                compare(&(selections + "selectw -t work:1"));
            }
            state = compare(STATE);
        }
    }
}

#[test]
#[ignore = "needs the pinned tmux"]
fn several_sessions_answer_as_one_tmux_does() {
    let bench = Workbench::new();
    let real = Real::beside(&bench);
    ACROSS_SESSIONS.iter().for_each(|line| drop(real.compare(line, "across sessions")));
}
