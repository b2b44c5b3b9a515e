//! Decides the conditions of a tmux.conf that need nothing to be run. None means that one cannot be.

use std::cell::Cell;
use std::env;
use std::path::Path;

use super::reader::{Variables, is_in_name};
use crate::command::tmux::{VERSION, format};

/// For `%if` and `if-shell -F`.
pub fn of_format(text: &str, variables: &Variables) -> Option<bool> {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let text = variables.fill(text);
    // tmux would take any other variable from the terminal that it was started in.
    let begins_name = |rest: &str| rest.trim_start_matches('{').starts_with(is_in_name);
    let is_decided = Cell::new(!text.split('$').skip(1).any(begins_name));
    let value_of = |name: &str| match name {
        "version" => Some(VERSION.to_owned()),
        "host" => Some(host.clone()),
        "host_short" => host.split('.').next().map(Into::into),
        _ => {
            let value = variables.get(name).map(Into::into);
            // The condition of `#{?…}` is tried as a name first.
            is_decided.set(is_decided.get() && (value.is_some() || name.contains('#')));
            value
        }
    };
    let value = format::expand(&text, &value_of).ok()?;
    is_decided.get().then(|| format::is_true(&value))
}

/// For `if-shell`: tests of the system, of tmux's version, and for programs and files.
pub fn of_shell(script: &str, variables: &Variables) -> Option<bool> {
    let system = rustix::system::uname().sysname().to_string_lossy().into_owned();
    let script = ["$(uname)", "$(uname -s)", "`uname`", "`uname -s`"]
        .iter()
        .fold(script.to_owned(), |script, call| script.replace(call, &system));
    if let Some(holds) = of_version(&script) {
        return Some(holds);
    }
    let mut words = shlex::split(&script.replace("> ", ">"))?;
    words.retain(|word| !word.ends_with(">/dev/null") && word != "2>&1");
    let mut holds = Some(true);
    let mut joint = "&&";
    let is_joint = |word: &String| word == "&&" || word == "||";
    for part in words.split_inclusive(is_joint) {
        let test: Vec<&str> = part.iter().filter(|it| !is_joint(it)).map(String::as_str).collect();
        // The value at which the shell skips this part.
        let settled = Some(joint == "||");
        if holds != settled {
            let own = of_test(&test, &system, variables);
            holds = if holds.is_some() || own == settled { own } else { None };
        }
        joint = part.last().map_or("", String::as_str);
    }
    holds
}

fn of_test(words: &[&str], system: &str, variables: &Variables) -> Option<bool> {
    let is_plain = |word: &str| !word.contains(['$', '`', '#', '*', '?', ';', '|', '(']);
    match words {
        ["true" | ":"] => Some(true),
        ["false"] => Some(false),
        ["!", rest @ ..] if rest.first() != Some(&"!") => Some(!of_test(rest, system, variables)?),
        ["command", "-v", program] | ["which" | "type" | "hash", program] if is_plain(program) => {
            let path = env::var_os("PATH").unwrap_or_default();
            Some(env::split_paths(&path).any(|directory| directory.join(program).is_file()))
        }
        ["uname", "|", "grep", rest @ ..] | ["uname", "-s", "|", "grep", rest @ ..]
            if let [name] | ["-q", name] = rest
                && name.chars().all(char::is_alphabetic) =>
        {
            Some(system.contains(name))
        }
        ["test", test @ ..] | ["[", test @ .., "]"] | ["[[", test @ .., "]]"] => {
            let (is_negated, test) =
                test.strip_prefix(&["!"]).map_or((false, test), |it| (true, it));
            let holds = match test {
                [left, sign @ ("=" | "==" | "!="), right] if is_plain(left) && is_plain(right) => {
                    (left == right) == (*sign != "!=")
                }
                [kind @ ("-e" | "-f" | "-r" | "-d"), file] => {
                    let path = variables.path(file, Path::new(""));
                    if !path.is_absolute() || !is_plain(&path.to_string_lossy()) {
                        return None;
                    }
                    match *kind {
                        "-d" => path.is_dir(),
                        "-f" => path.is_file(),
                        _ => path.exists(),
                    }
                }
                _ => return None,
            };
            Some(holds != is_negated)
        }
        _ => None,
    }
}

/// The usual test of the version: `[ "$(echo "$tmux_version < 3.0" | bc)" = 1 ]`.
fn of_version(script: &str) -> Option<bool> {
    let bare = script.to_lowercase().replace(['"', '{', '}', '[', ']'], "");
    let words: Vec<&str> = bare.split_whitespace().collect();
    let ["$(echo", "$tmux_version", sign, number, "|", "bc)", "=" | "==" | "-eq", "1"] = words[..]
    else {
        return None;
    };
    let own: f64 = VERSION.trim_end_matches(char::is_alphabetic).parse().ok()?;
    let order = own.partial_cmp(&number.parse().ok()?)?;
    match sign {
        "<" => Some(order.is_lt()),
        "<=" => Some(order.is_le()),
        ">" => Some(order.is_gt()),
        ">=" => Some(order.is_ge()),
        _ => None,
    }
}
