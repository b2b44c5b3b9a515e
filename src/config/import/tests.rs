use std::fs;

use super::*;
use crate::term::CopyKeys;

struct Import {
    home: tempfile::TempDir,
}

impl Import {
    fn over(config: &str) -> Self {
        let import = Self { home: tempfile::tempdir().unwrap() };
        import.write(FILE, config);
        import
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.home.path().join(name);
        fs::write(&path, text.replace("HERE", self.home.path().to_str().unwrap())).unwrap();
        path
    }

    fn run(&self, text: &str) -> Result<String> {
        run(&[self.write("tmux.conf", text)], self.home.path())
    }

    fn text(&self) -> String {
        fs::read_to_string(self.home.path().join(FILE)).unwrap()
    }

    fn config(&self) -> Config {
        Config::load(self.home.path()).unwrap()
    }
}

fn bound(bindings: &crate::config::Bindings, key: &str) -> String {
    let binding = bindings.get(&key.parse::<Key>().unwrap().into());
    binding.map(|binding| binding.run.join(" + ")).unwrap_or_default()
}

/// The numbers of the lines that a report says were left out.
fn left_out(report: &str) -> Vec<usize> {
    let lines = report.lines().filter_map(|line| line.strip_prefix("  tmux.conf:"));
    lines.map(|rest| rest.split(':').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn each_common_line_is_carried_over_or_explained() {
    // Each with what the report says of it: the entry that it adds, or why it adds none.
    let lines = [
        ("setw -g mode-keys emacs", "copy_keys = \"emacs\""),
        ("set -g default-terminal tmux-256color", "xterm-256color"),
        ("unbind %", "keys.prefix.\"%\" = \"\""),
        (r"bind r source-file ~/.tmux.conf \; display Done", "whenever it is saved"),
        ("set-option -g prefix ^A", "prefix = \"C-a\""),
        ("set -g prefix2 C-Space", "second_prefix = \"C-Space\""),
        ("bind-key a last-window", "keys.prefix.a = \"last-window\""),
        ("set -sg escape-time 0", "escape_ms = 0"),
        ("set -g history-limit 9999999", "history_lines = 1000000"),
        ("bind - splitw -v", "keys.prefix.- = \"pane new --split down\""),
        ("bind | split-window -hc '#{pane_current_path}'", "= \"pane new --split right\""),
        ("bind -T copy-mode v send -X begin-selection", "copy.v = \"pane copy begin-selection\""),
        ("set -g base-index 1", "count from 1"),
        ("bind h select-pane -L", "keys.prefix.h = \"select-pane -L\""),
        (r"bind V splitw -b \; last-pane", "[\"split-window -b\", \"last-pane\"]"),
        ("if-shell 'my-test' 'set -g mouse on'", "cannot be decided"),
        ("run '~/.tmux/plugins/tpm/tpm'", "plugins do not run"),
        ("set -g @plugin 'tmux-plugins/tmux-resurrect'", "built in"),
        ("set -g mouse off", "mouse = false"),
        ("set -ga terminal-overrides ',*:Tc'", "true colour"),
        ("set-window-option -g pane-base-index 1", "tmux_pane_base_index = 1"),
        ("set -g status-interval 5", "status.interval_seconds = 5"),
        ("bind -n M-n next-window", "keys.direct.M-n = \"next-window\""),
        ("set -g pane-active-border-style fg=red", "the theme"),
        ("bind -r H resize-pane -L 5", "{ run = \"resize-pane -L 5\", repeat = true }"),
        ("set -g renumber-windows on", "without gaps"),
        ("set -gq focus-events on", "always on"),
        ("set -g status-right '#[fg=red]#(uptime) #{cpu}%H:%M'", "[\"#(uptime) %H:%M\"]"),
    ];
    let import = Import::over("");
    let file: String = lines.iter().map(|(line, _)| format!("{line}\r\n")).collect();
    let report = import.run(&format!("\u{feff}{file}")).unwrap();
    for (line, said) in lines {
        assert!(report.contains(said), "{line}\n{report}");
    }
    assert_eq!(left_out(&report), [2, 4, 13, 16, 17, 18, 20, 24, 26, 27, 28]);
    assert!(report.contains("prefix a was `launcher`"), "{report}");
    let config = import.config();
    assert!(config.tmux && !config.mouse && config.copy_keys == CopyKeys::Emacs);
    assert_eq!(bound(&config.keys.prefix, "%"), "");
}

#[test]
fn what_the_user_has_stays_and_a_second_import_changes_nothing() {
    let own = "# mine\r\nmouse = false # why\r\nescape_ms = 0\r\n[keys.prefix]\r\n'Ctrl+g' = 'keys'\r\nh = 'keys'\r\n";
    let import = Import::over(own);
    let file = "set -g mouse on\nset -s escape-time 0\nbind C-g next\nbind H next\nbind -rN Up k selectp -U";
    assert_eq!(left_out(&import.run(file).unwrap()), [1, 3]);
    let once = import.text();
    assert!(own.lines().all(|line| once.contains(&format!("{line}\r\n"))), "{once}");
    let keys = import.config().keys.prefix;
    assert_eq!(["C-g", "h", "H"].map(|key| bound(&keys, key)), ["keys", "keys", "next-window"]);

    let report = import.run(file).unwrap();
    assert!(report.starts_with("There is nothing to add") && left_out(&report) == [1, 3]);
    assert_eq!(import.text(), once);
}

#[test]
fn conditions_braces_and_sourced_files_are_followed_and_nothing_runs() {
    let import = Import::over("");
    import.write("more.conf", "source-file HERE/tmux.conf\nbind F1 \\\n  next-window");
    let report = import.run(
        r#"if-shell 'command -v sh >/dev/null 2>&1 && [ "$(uname)" != Plan9 ]' {
  bind F2 { next-window ; last-pane }
  if -F '#{>=:#{version},3.0}' 'bind F3 last' 'bind F3 next'
} {
  bind F4 last
}
%if #{==:#{version},1.8}
bind F5 last
%elif 1
KEY=F6
bind $KEY last
%else
bind F7 last
%endif
if 'touch HERE/ran' 'bind F8 last'
run-shell 'touch HERE/ran'
if 'test -f HERE/more.conf' 'source mor*.conf'
source-file HERE/absent"#,
    );
    let (report, keys) = (report.unwrap(), import.config().keys.prefix);
    let functions = ["F1", "F2", "F3", "F4", "F5", "F6", "F7", "F8"].map(|key| bound(&keys, key));
    let last = "last-window";
    assert_eq!(functions, ["next-window", "next-window + last-pane", last, "", "", last, "", ""]);
    assert_eq!(left_out(&report), [3, 5, 8, 13, 15, 16, 18]);
    assert!(report.contains("more.conf:1: ") && report.contains("sources itself"), "{report}");
    assert!(!import.home.path().join("ran").exists());
}

#[test]
fn a_test_for_vim_becomes_a_key_that_vim_gets_first() {
    for file in [
        "is_vim=\"ps -t '#{pane_tty}' | grep -q vim\"\nbind -n C-h if \"$is_vim\" 'send-keys C-h' 'select-pane -L'",
        "bind -n C-h if -F '#{@pane-is-vim}' { send-keys C-h } { select-pane -L }",
        "set -g @plugin 'christoomey/vim-tmux-navigator'",
        "set -g @plugin 'https://example.com/smart-splits.nvim.git#v1'",
    ] {
        let import = Import::over("");
        import.run(file).unwrap();
        let keys = import.config().keys.direct;
        let binding = keys.get(&"C-h".parse::<Key>().unwrap().into()).unwrap();
        assert_eq!(binding.run, ["select-pane -L"]);
        assert!(binding.pass_to.iter().any(|name| name.matches("nvim")));
    }
}

#[test]
fn a_key_gets_all_of_its_commands_or_keeps_its_own() {
    let import = Import::over("");
    let file = "unbind z\nbind z next \\; lock-client\nbind C-a send-prefix\nset -g prefix C-a\n\
        bind X confirm kill-window\nbind Q confirm clock-mode\nbind , command-prompt \"renamew '%%'\"\n\
        bind -T copy-mode-vi y send -X copy-pipe-and-cancel 'xclip -i'\n\
        bind -T copy-mode-vi u send -X copy-pipe 'xargs open'";
    assert_eq!(left_out(&import.run(file).unwrap()), [2, 6, 9]);
    let keys = import.config().keys;
    let lines = ["z", "C-a", "X", "Q", ","].map(|key| bound(&keys.prefix, key));
    assert_eq!(lines, ["pane zoom", "", "tab close", "", "tab rename"]);
    assert_eq!(bound(&keys.copy, "y"), "pane copy copy-selection-and-cancel");
}

/// What the last line of a file binds to its key, or why it is left out.
fn translated(file: &str) -> String {
    let import = Import::over("");
    let report = import.run(file).unwrap();
    let keys = import.config().keys;
    if left_out(&report).contains(&file.lines().count()) {
        return report.lines().last().unwrap().trim().into();
    }
    let key = if file.contains("M-1") { "M-1" } else { "F1" };
    [keys.prefix, keys.copy].map(|table| bound(&table, key)).concat()
}

#[test]
fn a_key_means_what_it_meant_in_tmux() {
    for (file, wanted) in [
        (r"bind F1 copy-mode -e \; send ?", "copy-mode + pane copy search-backward"),
        (r"bind F1 copy-mode \; send abc", "a key cannot type \"abc\" in copy mode"),
        (r"bind -T copy-mode F1 send -X cancel \; send q", "pane copy cancel + send-keys q"),
        (
            "bind -T copy-mode F1 send -X copy-pipe-end-of-line-and-cancel pbcopy",
            "pane copy copy-end-of-line-and-cancel",
        ),
        (
            r"bind -T copy-mode F1 send -X copy-selection \; run 'tmux saveb - | xsel -ib'",
            "pane copy copy-selection",
        ),
        ("bind F1 run -b 'tmux save-buffer - | wl-copy'", copying::ON_CLIPBOARD),
        (
            r"bind F1 send C-l \; run 'sleep 1' \; clearhist",
            "send-keys C-l ; run-shell 'sleep 1' ; clear-history",
        ),
        (r"bind F1 swapw -t -1\; selectw -t -1", "tmux swap-window -t -1 + select-window -t -1"),
        (
            "bind F1 if -b true 'selectp -t 0' { splitw -h ; last }",
            "tmux if-shell true 'tmux select-pane -t 0' 'pane new --split right ; last-window'",
        ),
        ("bind F1 if -F 1 '' 'clock-mode'", "clock-mode is not supported by superterm"),
        ("bind F1 popup -b rounded -S fg=red -Ed $HOME/a top", "display-popup -E -d '~/a' top"),
        ("bind F1 neww $EDITOR ~/notes -R", "new-window '\"$EDITOR\" ~/notes -R'"),
        ("bind F1 neww sh -c '$EDITOR a'", "new-window sh -c '$EDITOR a'"),
        ("bind F1 selectw -t 1", "select-window -t :2"),
        ("bind M-1 selectw -t 0", "select-window -t :1"),
        ("bind M-1 selectw -t 1", "select-window -t 1"),
        ("set -g base-index 1\nbind F1 selectw -t :3", "select-window -t :3"),
        ("bind F1 choose-session", "choose-tree -s"),
        ("bind F1 command-prompt -p Name \"neww -n '%%'\"", "pane new --tab + tab rename"),
        ("bind F1 command-prompt -p a,b 'joinp -s %1 -t %2'", "a key can ask only one question"),
        ("bind F1 command-prompt 'linkw -s %%'", "link-window is not supported by superterm"),
        ("bind F1 confirm kill-server", "session kill-all"),
        ("set -g @a b\nbind F1 run '#{@a}'", "it needs @a, which only tmux has set"),
        ("bind F1 run 'sh #{TMUX_CONF}'", "it needs TMUX_CONF, which only tmux has set"),
        ("if -F \"$SSH_TTY\" 'bind F1 last'", "its condition cannot be decided without running it"),
        ("# On an old Mac\rbind F1 last", "last-window"),
    ] {
        assert_eq!(translated(file), wanted, "{file}");
    }
}

#[test]
fn the_report_names_each_of_our_own_keys_that_is_replaced() {
    let keys = ["Tab", "O", "K", "l", "%"].map(|key| format!("bind {key} last\n"));
    let report = Import::over("").run(&keys.concat()).unwrap();
    let named: Vec<_> = report.lines().filter_map(|it| it.strip_prefix("  prefix ")).collect();
    assert_eq!(named, ["K was `ssh forward`", "O was `popup`", "Tab was `pane labels`"]);
}

#[test]
fn the_status_line_loses_what_would_show_nothing_new() {
    let file = "set -g status-left '#{?client_prefix,#[bg=red],}[#S]'\n\
        set -g status-right '#{cpu} | #{ram} | #(a || b) | %R'";
    let report = Import::over("").run(file).unwrap();
    assert!(report.contains("segments = [\"#(a || b) | %R\"]"), "{report}");
}

#[test]
fn only_a_test_that_needs_no_shell_is_decided() {
    for (script, wanted) in [
        ("which no-such-program > /dev/null", Some(false)),
        ("! command -v no-such-program || my-test", Some(true)),
        ("my-test && false", Some(false)),
        ("my-test && true", None),
        ("uname | grep -q Plan", Some(false)),
        ("uname -s | grep Plan", Some(false)),
        ("test ! -d /", Some(false)),
        ("[ \"$TERM\" = linux ]", None),
        ("true; false", None),
        (r#"[ "$(echo "$tmux_version >= 3.0" | bc)" = 1 ]"#, Some(true)),
        (r#"[ "$(echo "$tmux_version < 3.0" | bc)" = 1 ]"#, Some(false)),
    ] {
        assert_eq!(condition::of_shell(script, &Default::default()), wanted, "{script}");
    }
}

#[test]
fn a_mistake_in_either_file_changes_nothing() {
    for (own, file, cause) in [
        ("", "set -g mouse off\nbind x 'next", "tmux.conf:2: a quote is not closed"),
        ("", "s\0e\0t\0", "not UTF-8"),
        ("mosue = true", "set -g mouse off", "mosue"),
    ] {
        let import = Import::over(own);
        let error = format!("{:#}", import.run(file).unwrap_err());
        assert!(error.contains(cause), "{error}");
        assert_eq!(import.text(), own);
    }
}
