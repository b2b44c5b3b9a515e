//! Themes: the built-in six, and the user's own files.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use super::source::{self, Source};
use crate::term::{Palette, Rgb};

const BASE: &str = include_str!("../../themes/graphite.toml");
const BUILT_IN: [(&str, &str); 6] = [
    ("mint", include_str!("../../themes/mint.toml")),
    ("misty-blue", include_str!("../../themes/misty-blue.toml")),
    ("iris", include_str!("../../themes/iris.toml")),
    ("amber", include_str!("../../themes/amber.toml")),
    ("rose", include_str!("../../themes/rose.toml")),
    ("graphite", BASE),
];

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Theme {
    /// The file's name without `.toml`.
    #[serde(skip)]
    pub name: String,
    pub title: String,
    pub light: Colors,
    pub dark: Colors,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Colors {
    pub accent: Rgb,
    pub selection: Rgb,
    pub text: Rgb,
    pub muted: Rgb,
    pub border: Rgb,
    pub success: Rgb,
    pub warning: Rgb,
    pub danger: Rgb,
    pub info: Rgb,
    pub background: Rgb,
    pub ansi: [Rgb; 16],
}

impl Colors {
    pub fn palette(&self) -> Palette {
        Palette { foreground: self.text, background: self.background, ansi: self.ansi }
    }
}

impl Theme {
    fn parse(name: &str, source: &Source) -> Result<Self> {
        let mut theme: Self = source.over(BASE)?;
        if source.text != BASE && theme.title == "Graphite" {
            name.clone_into(&mut theme.title);
        }
        name.clone_into(&mut theme.name);
        Ok(theme)
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name) || self.title.eq_ignore_ascii_case(name)
    }
}

pub fn built_in() -> Result<Vec<Theme>> {
    let parse = |(name, text)| Theme::parse(name, &Source { path: Path::new(name), text });
    BUILT_IN.into_iter().map(parse).collect()
}

/// Adds the files in `directory`; one that has a built-in theme's name replaces it.
pub fn add_own(themes: &mut Vec<Theme>, directory: &Path) -> Result<()> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")));
    paths.sort();
    for path in &paths {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        if name.starts_with('.') {
            continue;
        }
        let theme = Theme::parse(&name, &Source { path, text: &source::read(path)? })?;
        match themes.iter_mut().find(|known| known.name.eq_ignore_ascii_case(&name)) {
            Some(known) => *known = theme,
            None => themes.push(theme),
        }
    }
    Ok(())
}
