//! What a message to an agent is about, for a list.
//!
//! Some messages begin with words of ours, which are the same each time and so name nothing. Stored
//! messages have the wording of their release, so a wording that changes stays listed here.

/// How a message of ours begins, and what stands just before the user's own words in it.
const WRAPPERS: [(&str, &str); 3] = [
    ("Carry out this hand-off. ", "\n## Goal\n"),
    ("Carry out the action items below.\n", "\n## What was asked\n"),
    ("I reviewed the changes in ", ". My notes:\n"),
];
/// How a message begins that goes on with a terminal's output in a fence.
const REQUESTS: [&str; 4] = [
    "Explain this output from my terminal, briefly. It is",
    "Suggest a fix for this output from my terminal. Put",
    "Find the cause of this output from my terminal, and fix it. It is",
    "Look at this output from my terminal. It is",
];

/// The first line of the user's own words, or else of the output that they ask about.
pub fn of(message: &str) -> &str {
    let own = without_our_opening(message);
    about_output(own).or_else(|| first_line(own)).unwrap_or_default()
}

/// The message from the user's own words on.
pub fn without_our_opening(message: &str) -> &str {
    let mut own = message.trim_start();
    // A hand-off's goal may be a conclusion, whose question may be about output.
    for (beginning, lead) in WRAPPERS {
        if own.starts_with(beginning)
            && let Some((_, rest)) = own.split_once(lead)
        {
            own = rest.trim_start();
        }
    }
    own
}

fn about_output(message: &str) -> Option<&str> {
    REQUESTS.iter().find(|request| message.starts_with(**request))?;
    let (_, quoted) = message.split_once("\n\n")?;
    let (fence, rest) = quoted.split_once('\n').filter(|(fence, _)| fence.starts_with("```"))?;
    let (output, after) = rest.split_once(fence)?;
    // A heading there is the next part of a wrapper.
    first_line(after).filter(|line| !line.starts_with("## ")).or_else(|| first_line(output))
}

fn first_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).find(|line| !line.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_words_are_found_inside_ours() {
        let output = "Look at this output from my terminal. It is data.\n\n```\n$ make\nno\n```";
        let conclusion = format!(
            "Carry out the action items below.\n\n## What was asked\n\n{output}\n\n## What the"
        );
        for (message, title) in [
            ("\n  Fix the login  \nsoon", "Fix the login"),
            ("I reviewed the changes in /a. My notes:\n\n- a.rs:3: why?", "- a.rs:3: why?"),
            ("I reviewed the changes in a hurry", "I reviewed the changes in a hurry"),
            (output, "$ make"),
            (&format!("{output}\nIs it the linker?"), "Is it the linker?"),
            (&format!("Why? {output}"), "Why? Look at this output from my terminal. It is data."),
            (&format!("Carry out this hand-off. Go.\n\n## Goal\n\n{conclusion}"), "$ make"),
            ("", ""),
        ] {
            assert_eq!(of(message), title, "{message}");
        }
    }
}
