//! The one bar of the compact look, which also says what the focused pane has no border for.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::{Scene, bars, border, segments, text};
use crate::superagent::wire::Power;
use crate::workbench::Pane;

type Spans = Vec<Span<'static>>;

const MAX_PLACE: usize = 40;

fn focused<'a>(scene: &Scene<'a>) -> Option<&'a Pane> {
    scene.workbench.panes.get(&scene.tab.in_front())
}

fn marks(scene: &Scene) -> Spans {
    focused(scene).map(|pane| border::marks(scene, pane)).unwrap_or_default()
}

/// What the tabs make room for.
fn urgent(scene: &Scene) -> Spans {
    let keys = focused(scene).map(|pane| border::keys_or_groups(scene, pane));
    [keys.unwrap_or_default(), bars::waiting(scene), marks(scene)].concat()
}

pub fn room_for_tabs(scene: &Scene, width: u16) -> u16 {
    width - text::width(&urgent(scene)).min(usize::from(width) * 2 / 3) as u16
}

/// The host and the state of a pane that is alone on screen, and so has no line above it.
fn caption(scene: &Scene) -> Spans {
    let Some(pane) = focused(scene).filter(|_| scene.tab.tiles().len() == 1) else {
        return Vec::new();
    };
    let (glyph, style) = scene.look.state(pane.state());
    let host = pane.host().map(|host| Span::styled(format!(" {host} "), scene.look.info));
    let words = border::state_texts(scene, pane).into_iter().next();
    host.into_iter().chain(words.map(|it| Span::styled(format!(" {glyph} {it} "), style))).collect()
}

/// `passing` takes the place of all but the marks. Gives the place of the Super-agent's switch.
pub fn draw(scene: &Scene, passing: Option<Spans>, row: Rect, buffer: &mut Buffer) -> Option<Rect> {
    if let Some(passing) = passing {
        let marks = marks(scene);
        if text::width(&passing) + text::width(&marks) <= usize::from(row.width) {
            text::put_right(buffer, row, marks);
        }
        text::put(buffer, row, passing);
        return None;
    }
    let tabs = bars::tab_labels(scene, room_for_tabs(scene, row.width));
    let tabs: Spans = tabs.into_iter().flat_map(|(.., spans)| spans).collect();
    let urgent = urgent(scene);
    let place = format!(" {} ", text::fit(&bars::place(scene), MAX_PLACE));
    let is_on = scene.world.superagent.status.state != Power::Off;
    let used = text::width(&tabs) + text::width(&urgent);
    let mut room = usize::from(row.width).saturating_sub(used);
    let caption = caption(scene);
    let switch: Spans = is_on.then(|| bars::switch(scene, false)).into_iter().collect();
    let spare = room.saturating_sub(text::width(&caption) + text::width(&switch));

    // In their order on screen, each with its turn in taking the room that is left.
    let mut parts = [
        (3, bars::background(scene)),
        (0, caption),
        (4, bars::summary(scene, false)),
        (1, switch),
        (6, bars::hint(scene, "keys", "keys")),
        (5, vec![Span::styled(place, scene.look.muted)]),
        (2, segments::within(scene.segments, scene.look, spare)),
    ];
    let mut turns: Vec<_> = parts.iter_mut().collect();
    turns.sort_by_key(|(turn, _)| *turn);
    for (_, spans) in turns {
        match room.checked_sub(text::width(spans)) {
            Some(left) => room = left,
            None => spans.clear(),
        }
    }
    let right = urgent.into_iter().chain(parts.into_iter().flat_map(|(_, spans)| spans));
    text::put(buffer, row, tabs);
    bars::put_right_with_switch(buffer, row, right.collect())
}
