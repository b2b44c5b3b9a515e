//! What every review has: the diff, and the notes written on it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::{Paragraph, Widget};

use super::offered;
use crate::command::{Command, ReviewTarget};
use crate::git::Diff;
use crate::handoff::{Review, Reviewed};
use crate::term::{KeyCode, KeyEvent, MouseEvent};
use crate::ui::composer::Composer;
use crate::ui::diff::{self, DiffView};
use crate::ui::{Look, Step, bars, text};

enum Mode {
    Reading,
    /// A note on one place, which joins the others.
    Noting {
        place: String,
        line: Option<String>,
        note: Box<Composer>,
    },
    Sending,
}

pub struct Changes {
    whole: DiffView,
    since_look: DiffView,
    /// Whether to show only what changed since the last look, if there was one.
    wants_since_look: bool,
    notes: Composer,
    mode: Mode,
}

impl Changes {
    pub fn new(draft: &str) -> Self {
        Self {
            whole: DiffView::default(),
            since_look: DiffView::default(),
            wants_since_look: false,
            notes: Composer::new(draft),
            mode: Mode::Reading,
        }
    }

    /// The diff since the last look, if that is the one to show.
    fn only_new<'a>(&self, review: Option<&'a Review>) -> Option<&'a Diff> {
        review?.reviewed()?.changes.since_look.as_ref().filter(|_| self.wants_since_look)
    }

    /// The view that is on screen.
    fn view(&mut self, review: Option<&Review>) -> &mut DiffView {
        if self.only_new(review).is_some() { &mut self.since_look } else { &mut self.whole }
    }

    pub fn notes(&self) -> String {
        self.notes.text()
    }

    pub fn is_writing(&self) -> bool {
        !matches!(self.mode, Mode::Reading)
    }

    pub fn is_sending(&self) -> bool {
        matches!(self.mode, Mode::Sending)
    }

    /// Opens the notes, with the cursor after them.
    pub fn compose(&mut self) {
        self.add("");
        self.mode = Mode::Sending;
    }

    fn add(&mut self, note: &str) {
        let all = format!("{}\n{note}", self.notes.text().trim_end());
        self.notes = Composer::new("");
        self.notes.paste(all.trim_start());
    }

    pub fn sent(&mut self) {
        (self.notes, self.mode) = (Composer::new(""), Mode::Reading);
    }

    /// While it is writing. Gives the notes when they are to be sent.
    pub fn write(&mut self, event: &KeyEvent) -> Option<String> {
        match &mut self.mode {
            _ if event.key().code == KeyCode::Esc => self.mode = Mode::Reading,
            Mode::Noting { place, line, note } => {
                let quote = line.as_ref().map(|line| format!("\n  > {line}")).unwrap_or_default();
                let note = format!("- {place}: {}{quote}", note.key(event, &[])?.trim());
                self.add(&note);
                self.mode = Mode::Reading;
            }
            Mode::Sending | Mode::Reading => return self.notes.key(event, &[]),
        }
        None
    }

    /// Moves in the diff, chooses which to show, or with `c` begins a note at the cursor.
    pub fn browse(&mut self, event: &KeyEvent, review: Option<&Review>, takes_notes: bool) -> Step {
        let Some(Reviewed { changes, .. }) = review.and_then(Review::reviewed) else {
            return Step::Stay;
        };
        match event.text().as_deref() {
            Some("c") if takes_notes => {
                let diff = self.only_new(review).unwrap_or(&changes.diff);
                if let Some((place, line)) = self.view(review).place(diff) {
                    self.mode = Mode::Noting { place, line, note: Box::new(Composer::new("")) };
                }
            }
            Some("s") if changes.since_look.is_none() => {
                return Step::Refuse("there is no earlier look; notes or m make one".into());
            }
            Some("s") => self.wants_since_look = !self.wants_since_look,
            Some("m") if takes_notes => {
                return Step::Run(Command::Review(ReviewTarget {
                    seen: true,
                    ..Default::default()
                }));
            }
            _ => _ = self.view(review).key(event),
        }
        Step::Stay
    }

    /// The keys of [`Self::browse`] that choose what is shown.
    pub fn diff_hints(&self, review: Option<&Review>) -> Vec<(&'static str, &'static str)> {
        let Some(Reviewed { changes, .. }) = review.and_then(Review::reviewed) else {
            return Vec::new();
        };
        let shows_new = self.only_new(review).is_some();
        let has_files = !changes.diff.files.is_empty();
        let has_sides = if shows_new { &self.since_look } else { &self.whole }.is_side_by_side();
        offered([
            (has_files, "m", "mark seen"),
            (has_files, "|", if has_sides { "one column" } else { "side by side" }),
            (has_files && has_sides, "< >", "side"),
        ])
    }

    pub fn mouse(&mut self, event: &MouseEvent, review: Option<&Review>) {
        self.view(review).mouse(event);
    }

    pub fn paste(&mut self, text: &str) {
        match &mut self.mode {
            Mode::Reading => {}
            Mode::Noting { note, .. } => note.paste(text),
            Mode::Sending => self.notes.paste(text),
        }
    }

    /// None while it is not writing.
    pub fn hints(&self) -> Option<Vec<(&'static str, &'static str)>> {
        match self.mode {
            Mode::Reading => None,
            Mode::Noting { .. } => {
                Some(vec![("Enter", "add to notes"), ("C-j", "new line"), ("Esc", "cancel")])
            }
            Mode::Sending => {
                Some(vec![("Enter", "send"), ("C-j", "new line"), ("Esc", "keep for later")])
            }
        }
    }

    /// Draws at the bottom of `area`, and gives what is left above. `to` is who gets the notes.
    pub fn draw_notes(
        &self,
        to: &str,
        look: &Look,
        focused: bool,
        area: Rect,
        buffer: &mut Buffer,
    ) -> Rect {
        let (composer, title) = match &self.mode {
            Mode::Noting { place, note, .. } => (&**note, format!("Note on {place}")),
            Mode::Sending => (&self.notes, format!("Notes to {to}")),
            Mode::Reading if self.notes.is_empty() || area.height < 2 => return area,
            Mode::Reading => {
                let count =
                    self.notes.text().lines().filter(|line| line.starts_with("- ")).count().max(1);
                let reminder = format!(
                    " {count} unsent note{} · r to send",
                    if count == 1 { "" } else { "s" }
                );
                let last = Rect { y: area.bottom() - 1, height: 1, ..area };
                text::put(buffer, last, vec![Span::styled(reminder, look.warning)]);
                return Rect { height: area.height - 1, ..area };
            }
        };
        let above = composer.draw("What should change?", focused, look, area, buffer);
        let rule = Rect { x: area.x + 1, y: above.bottom(), height: 1, ..area }.intersection(area);
        text::put(
            buffer,
            rule,
            vec![Span::styled(text::fit(&format!(" {title} "), rule.width.into()), look.accent)],
        );
        above
    }

    pub fn draw_diff(
        &self,
        review: Option<&Review>,
        look: &Look,
        mut area: Rect,
        buffer: &mut Buffer,
    ) {
        let say = |words: &str, style, area: Rect, buffer: &mut Buffer| {
            Paragraph::new(text::wrap(words, style, area.width.into())).render(area, buffer)
        };
        let Some((shown, revision)) = review.and_then(|it| Some((it.shown.as_ref()?, it.revision)))
        else {
            return say("Looking…", look.muted, area, buffer);
        };
        let changes = match shown {
            Ok(reviewed) => &reviewed.changes,
            Err(error) => return say(error, look.warning, area, buffer),
        };
        if let Err(omitted) = changes.omitted.ensure_none() {
            let words = format!("Not shown: {omitted}");
            let rows = text::wrap(&words, look.warning, area.width.into()).len().min(3) as u16;
            let height = rows.min(area.height.saturating_sub(1));
            area.height -= height;
            say(&words, look.warning, Rect { y: area.bottom(), height, ..area }, buffer);
        }
        if !changes.nested.is_empty() && area.height > 1 {
            let names: Vec<_> = changes.nested.iter().map(|name| name.to_string_lossy()).collect();
            area.height -= 1;
            let words = format!("Repositories of their own are left out: {}", names.join(", "));
            say(&words, look.warning, Rect { y: area.bottom(), height: 1, ..area }, buffer);
        }
        let only_new = self.only_new(review);
        if let Some(new) = changes.since_look.as_ref().filter(|_| area.height > 1)
            && (only_new.is_some() || !changes.diff.files.is_empty())
        {
            let (words, style, key) = match only_new {
                Some(_) => ("Only what changed since your last look: ", look.accent, "show all"),
                None => ("Since your last look: ", look.muted, "show only that"),
            };
            let words = vec![Span::styled(words, style)];
            let row = [words, totals_of(new, look), bars::hints(look, &[("s", key)])].concat();
            text::put(buffer, Rect { height: 1, ..area }, row);
            area = Rect { y: area.y + 1, height: area.height - 1, ..area };
        }
        let (view, diff) =
            only_new.map_or((&self.whole, &changes.diff), |it| (&self.since_look, it));
        if diff.files.is_empty() {
            return say("Nothing has changed.", look.muted, area, buffer);
        }
        view.draw(diff, revision, look, area, buffer);
    }
}

/// As `3 files +12 -3`.
pub fn totals(review: Option<&Review>, look: &Look) -> Vec<Span<'static>> {
    review.and_then(Review::reviewed).map_or(Vec::new(), |it| totals_of(&it.changes.diff, look))
}

fn totals_of(diff: &Diff, look: &Look) -> Vec<Span<'static>> {
    let files = Span::raw(crate::git::count_files(diff.files.len()));
    [vec![files], diff::counts(diff.counts(), look)].concat()
}
