//! What floats above the panel while GitHub or Lark is set up.

use super::Overlay;
use super::picker::{Action, Cell, Item, Picker};
use crate::command::{List, SecretText, SourceKind, SuperCommand};
use crate::config::SuperSettings;
use crate::superagent::source::Choice;

pub fn secret_prompt(source: SourceKind) -> Overlay {
    Overlay::masked_prompt(format!("{} {}", source.title(), source.secret()), move |typed| {
        Ok(SuperCommand::Secret { source, value: Some(SecretText(typed.into())) }.into())
    })
}

/// Those already chosen come first, also the ones that the source no longer offers.
pub fn picker(list: List, mut choices: Vec<Choice>, settings: &SuperSettings) -> Overlay {
    let chosen = settings.items(list.setting()).unwrap_or_default();
    for value in &chosen {
        if !choices.iter().any(|choice| choice.value.eq_ignore_ascii_case(value)) {
            choices.push(Choice { value: value.clone(), label: String::new() });
        }
    }
    let is_chosen =
        |choice: &Choice| chosen.iter().any(|it| it.eq_ignore_ascii_case(&choice.value));
    choices.sort_by_key(|choice| !is_chosen(choice));
    let items = choices.iter().map(|choice| {
        let (key, item) = (list.setting().to_owned(), choice.value.clone());
        let add = SuperCommand::Add { key: key.clone(), item: item.clone() }.into();
        let remove = SuperCommand::Remove { key, item }.into();
        let (name, aside) = match list == List::Repositories || choice.label.is_empty() {
            true => (&choice.value, &choice.label),
            false => (&choice.label, &choice.value),
        };
        let aside = if aside == name { "" } else { aside };
        let marked = is_chosen(choice);
        Item {
            columns: vec![Cell::Mark(marked), Cell::Plain(name.clone()), Cell::Muted(aside.into())],
            action: Action::Toggle(Box::new(if marked { [remove, add] } else { [add, remove] })),
        }
    });
    let (title, advice) = match list {
        List::Repositories => ("Repositories", "The token reaches no repository."),
        List::Groups => ("Groups", "Add the app's bot to a group first."),
        List::People => ("Who may give work", "Choose a repository or a group first."),
    };
    Overlay::Picker(Picker::new(title, "tick", items.collect()).when_empty(advice))
}
