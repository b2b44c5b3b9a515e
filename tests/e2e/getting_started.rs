//! Does what `docs/getting-started.md` says, in its order.
//!
//! Each `sh` block is run. In a table's row, the code in the first cell is pressed or typed, and what
//! is bold in the second must then appear on the screen.

use crate::support::means::needs_confinement;
use crate::support::{Answer, Sandbox, Screen, Workbench};
use crate::worktrees::{git, in_git};

const PAGE: &str = include_str!("../../docs/getting-started.md");
/// Where the part begins that needs an agent.
const OWN_PROJECT: &str = "## Work on your own project";

/// What stands between pairs of `mark`.
fn marked<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(mark).skip(1).step_by(2)
}

fn bytes(code: &str) -> String {
    match (code, code.strip_prefix("C-")) {
        ("Enter", _) => "\r".into(),
        ("Tab", _) => "\t".into(),
        ("Esc", _) => "\x1b".into(),
        (_, Some(keys)) => format!("{}{}", char::from(keys.as_bytes()[0] & 0x1f), keys[1..].trim()),
        (text, None) => text.into(),
    }
}

/// Gives what the blocks have printed that open no workbench, and how many rows were followed.
fn follow(bench: &Workbench, part: &str) -> (String, usize) {
    let (mut printed, mut rows, mut screen) = (String::new(), 0, None);
    let mut lines = part.lines();
    while let Some(line) = lines.next() {
        if line == "```sh" {
            let block: Vec<_> = lines.by_ref().take_while(|line| *line != "```").collect();
            if let ["superterm" | "superterm demo"] = block[..] {
                let mut command = bench.command("sh");
                command.args(["-c", block[0]]);
                let opened = screen.insert(Screen::start(command, 80, 24));
                opened.see(if block[0] == "superterm" { "C-b ? keys" } else { "1 blocked" });
            } else {
                printed += &bench.sh(&block.join("\n"));
            }
        } else if let Some((keys, outcome)) = line.split_once(" | ").filter(|it| it.0.contains('`'))
        {
            let screen = screen.as_ref().expect("a workbench is open before the first key");
            screen.send(marked(keys, "`").map(bytes).collect::<String>());
            let seen = marked(outcome, "**").map(|text| screen.see(text));
            assert!(seen.count() > 0, "nothing is bold in {line}");
            rows += 1;
        }
    }
    (printed, rows)
}

#[test]
fn the_demo_goes_as_the_page_says() {
    needs_confinement();
    let (printed, rows) = follow(&Workbench::new(), PAGE.split_once(OWN_PROJECT).unwrap().0);
    assert_eq!(printed, concat!("superterm ", env!("CARGO_PKG_VERSION")));
    assert!(rows > 10, "{rows}");
}

#[test]
#[ignore = "needs the agent CLIs; run tests/run"]
fn work_lands_as_the_page_says() {
    let bench = Workbench::within(Sandbox::new().with_agents());
    bench.write("project/Makefile", "test:\n\tgrep -q -e --version flags.txt\n");
    let bench = in_git(bench);
    bench.model().answer_with(|request| {
        let is_first_step = request.results().is_empty() && !request.tools().is_empty();
        let is_asked = |flag: &&str| request.prompt().contains(&format!("Add a {flag} flag"));
        let flag = ["--version", "--quiet"].into_iter().find(is_asked).filter(|_| is_first_step)?;
        Some(Answer::shell(request, &format!("echo {flag} >> flags.txt")))
    });

    let (printed, _) = follow(&bench, PAGE.split_once(OWN_PROJECT).unwrap().1);
    assert!(printed.contains("claude") && printed.contains("+--quiet"), "{printed}");
    let subjects = git(&bench, &["log", "--format=%s"]);
    assert_eq!(subjects, "Add a --quiet flag\nAdd a --version flag\nStart");
    assert_eq!(git(&bench, &["show", "HEAD:flags.txt"]), "--version\n--quiet");
    assert_eq!(git(&bench, &["status", "--porcelain"]), "");
}
