//! A label on each URL, path and hash on screen, to copy or open one by typing it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Clear, Widget};

use super::{Overlay, Scene, Step, bars, text};
use crate::command::{BufferCommand, PaneCommand};
use crate::protocol::PaneId;
use crate::term::{KeyCode, KeyEvent, Spot, VisibleText};

/// The home row first.
const LETTERS: &str = "asdfjklghqwertyuiopzxcvbnm";

pub struct Labels {
    /// The panes as they were, so that nothing moves away from its label.
    texts: Vec<(PaneId, VisibleText)>,
    labels: Vec<Label>,
    typed: String,
}

struct Label {
    letters: String,
    pane: PaneId,
    /// The places in that pane that have the same text.
    spots: Vec<Spot>,
}

impl Labels {
    /// The first pane, from its bottom up, gets the easiest labels. None if nothing would get one.
    pub fn new(mut texts: Vec<(PaneId, VisibleText)>) -> Option<Self> {
        let mut labels = Vec::<Label>::new();
        for (pane, visible) in &mut texts {
            for spot in visible.spots.drain(..).rev() {
                let is_same = |it: &Label| it.pane == *pane && it.spots[0].text == spot.text;
                match labels.iter().position(is_same) {
                    Some(same) => labels[same].spots.push(spot),
                    None if labels.len() == LETTERS.len().pow(2) => {}
                    None => labels.push(Label {
                        letters: String::new(),
                        pane: *pane,
                        spots: vec![spot],
                    }),
                }
            }
        }
        let count = labels.len();
        labels
            .iter_mut()
            .zip(spellings(count))
            .for_each(|(label, letters)| label.letters = letters);
        (count > 0).then_some(Self { texts, labels, typed: String::new() })
    }

    pub fn key(&mut self, event: &KeyEvent) -> Step {
        let key = event.base_key().unwrap_or(event.key());
        let letter = match key.code {
            KeyCode::Char(letter) if key.mods.is_empty() => letter,
            KeyCode::Backspace if self.typed.pop().is_some() => return Step::Stay,
            _ => return Step::Close,
        };
        self.typed.push(letter);
        let Some(label) = self.candidates().next() else { return Step::Close };
        if label.letters.len() > self.typed.len() {
            return Step::Stay;
        }
        let text = label.spots[0].text.clone();
        if !self.typed.contains(char::is_uppercase) {
            return Step::Run(BufferCommand::Set { text }.into());
        }
        let question = format!("Open {text}?");
        let command = PaneCommand::Open { text, target: label.pane.into() }.into();
        if label.spots.iter().all(|spot| spot.is_disguised) {
            return Step::Open(Overlay::Confirm { question, command });
        }
        Step::Run(command)
    }

    /// The labels that begin with what has been typed.
    fn candidates(&self) -> impl Iterator<Item = &Label> {
        let typed = self.typed.to_ascii_lowercase();
        self.labels.iter().filter(move |label| label.letters.starts_with(&typed))
    }

    /// Gives the areas that it covered.
    pub fn draw(&self, scene: &Scene, buffer: &mut Buffer) -> Vec<Rect> {
        let look = scene.look;
        let mut covered = Vec::new();
        for (pane, area) in scene.tab.interiors_in_front() {
            let Some((_, visible)) = self.texts.iter().find(|(id, _)| *id == pane) else {
                continue;
            };
            let area = area.intersection(buffer.area);
            Clear.render(area, buffer);
            for (row, place) in visible.rows.iter().zip(area.rows()) {
                buffer.set_stringn(place.x, place.y, row, place.width.into(), look.muted);
            }
            for label in self.candidates().filter(|label| label.pane == pane) {
                let rest = &label.letters[self.typed.len()..];
                label.spots.iter().for_each(|spot| draw_spot(spot, rest, scene, area, buffer));
            }
            covered.push(area);
        }
        if let Some(bar) = buffer.area.rows().next_back().filter(|_| scene.message.is_none()) {
            let keys = [("label", "copy"), ("Shift+label", "open"), ("Esc", "close")];
            Clear.render(bar, buffer);
            text::put(buffer, bar, bars::hints(look, &keys));
            covered.push(bar);
        }
        covered
    }
}

fn draw_spot(spot: &Spot, letters: &str, scene: &Scene, area: Rect, buffer: &mut Buffer) {
    for (index, (row, cols)) in spot.pieces.iter().enumerate() {
        let (x, y) = (area.x + cols.start as u16, area.y + *row as u16);
        let place = Rect::new(x, y, cols.len() as u16, 1).intersection(area);
        buffer.set_style(place, Style::reset().patch(scene.look.accent).underlined());
        if index == 0 && !place.is_empty() {
            let width = letters.len() as u16;
            let place = Rect { x: x.min(area.right().saturating_sub(width)), width, ..place };
            let style = Style::reset().patch(scene.look.warning).reversed().bold();
            text::put(
                buffer,
                place.intersection(area),
                vec![Span::styled(letters.to_owned(), style)],
            );
        }
    }
}

/// At least `count` labels, of which none begins another, and as many as can be have one letter.
fn spellings(count: usize) -> impl Iterator<Item = String> {
    let spent = count.saturating_sub(LETTERS.len()).div_ceil(LETTERS.len() - 1);
    let (alone, firsts) = LETTERS.split_at(LETTERS.len() - spent);
    let pairs = |first| LETTERS.chars().map(move |second| String::from_iter([first, second]));
    alone.chars().map(String::from).chain(firsts.chars().flat_map(pairs))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Command;
    use crate::term::testing::terminal;
    use crate::term::{CopyMode, Key};

    fn press(output: &str, keys: &str) -> Step {
        let pane = terminal(80, 24, output);
        let mut labels =
            Labels::new(vec![(PaneId(1), CopyMode::new(&pane).visible_text(&pane))]).unwrap();
        keys.split(' ').fold(Step::Stay, |_, key| labels.key(&key.parse::<Key>().unwrap().into()))
    }

    fn copied(step: Step) -> String {
        let Step::Run(Command::Buffer(BufferCommand::Set { text })) = step else { panic!() };
        text
    }

    #[test]
    fn no_label_begins_another() {
        for count in [1, 26, 27, 51, 52, 676] {
            let mut all: Vec<_> = spellings(count).take(count).collect();
            all.sort();
            assert!(all.len() == count && all.windows(2).all(|it| !it[1].starts_with(&it[0])));
        }
    }

    #[test]
    fn the_last_gets_the_first_label_and_the_same_text_shares_one() {
        assert_eq!(copied(press("one.rs two.rs two.rs", "a")), "two.rs");
        assert_eq!(copied(press("one.rs two.rs two.rs", "s")), "one.rs");
        assert!(matches!(press("one.rs", "s"), Step::Close));
        let many: String = (0..27).map(|number| format!("f{number}.rs ")).collect();
        assert_eq!(copied(press(&many, "m Backspace m s")), "f0.rs");
    }

    #[test]
    fn a_link_that_shows_other_words_asks_before_it_opens() {
        assert!(matches!(
            press("https://a.io", "A"),
            Step::Run(Command::Pane(PaneCommand::Open { .. }))
        ));
        let step = press("\x1b]8;;https://b.io\x07https://a.io", "A");
        assert!(
            matches!(step, Step::Open(Overlay::Confirm { question, .. }) if question.contains("b.io"))
        );
    }
}
