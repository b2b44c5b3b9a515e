//! The sources' credentials, and keeping them out of everything else.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use toml_edit::DocumentMut;

use crate::command::SourceKind;
use crate::store::{self, Paths};

const BLANK: &str = "[secret]";
/// Anything shorter would also be blanked out of ordinary words.
const SHORTEST: usize = 8;
const LONGEST: usize = 1024;
const MAX_FILE: u64 = 64 << 10;
/// Beyond this many, those that nothing holds any more are forgotten, oldest first.
const REMEMBERED: usize = 64;

static KNOWN: Mutex<Vec<Arc<str>>> = Mutex::new(Vec::new());

/// A value that [`redact`] blanks out from the moment that it is made.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<str>);

impl Secret {
    pub fn new(value: String) -> Self {
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(same) = known.iter().find(|it| ***it == *value) {
            return Self(same.clone());
        }
        if known.len() >= REMEMBERED
            && let Some(unheld) = known.iter().position(|it| Arc::strong_count(it) == 1)
        {
            known.remove(unheld);
        }
        let secret = Self(value.into());
        known.push(secret.0.clone());
        secret
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(BLANK)
    }
}

pub fn redact(text: &str) -> String {
    let known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let present = known.iter().filter(|it| it.len() >= SHORTEST && text.contains(&***it));
    let mut present: Vec<&str> = present.map(|it| &**it).collect();
    // One may be the start of another.
    present.sort_by_key(|it| std::cmp::Reverse(it.len()));
    present.into_iter().fold(text.into(), |text, secret| text.replace(secret, BLANK))
}

/// Only in its strings: a poor secret such as `00000000` may also be a part of a number or a key.
pub fn redact_strings(document: &mut Value) {
    match document {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => items.iter_mut().for_each(redact_strings),
        Value::Object(fields) => fields.values_mut().for_each(redact_strings),
        _ => {}
    }
}

/// `secrets.toml`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Secrets {
    pub github_token: Option<Secret>,
    pub lark_app_secret: Option<Secret>,
}

impl Secrets {
    pub fn load(paths: &Paths) -> Result<Self> {
        let mut secrets = Self::default();
        for (key, value) in read(paths)?.iter() {
            let place = match key.to_lowercase().as_str() {
                "github_token" => &mut secrets.github_token,
                "lark_app_secret" => &mut secrets.lark_app_secret,
                // The key is not shown, since it may be a secret in the wrong place.
                _ => bail!("secrets.toml has only the keys github_token and lark_app_secret"),
            };
            let value = value.as_str().with_context(|| format!("secrets.toml: quote {key}"))?;
            *place = checked(value)
                .with_context(|| format!("secrets.toml: {key}"))?
                .map(|value| Secret::new(value.into()));
        }
        Ok(secrets)
    }

    pub fn of(&self, source: SourceKind) -> Option<&Secret> {
        match source {
            SourceKind::Github => self.github_token.as_ref(),
            SourceKind::Lark => self.lark_app_secret.as_ref(),
        }
    }

    /// An empty value removes it.
    pub fn set(paths: &Paths, source: SourceKind, value: &str) -> Result<()> {
        let (value, directory) = (checked(value)?, paths.superagent_state());
        let key = match source {
            SourceKind::Github => "github_token",
            SourceKind::Lark => "lark_app_secret",
        };
        store::create_private(&directory)?;
        let lock = File::open(&directory)?;
        lock.lock()?;
        let mut document = read(paths)?;
        document.retain(|written, _| !written.eq_ignore_ascii_case(key));
        if let Some(value) = value {
            document[key] = toml_edit::value(value);
        }
        let path = paths.secrets();
        store::replace_file(&path, document.to_string().as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// It also makes the file private, which an editor may have undone.
fn read(paths: &Paths) -> Result<DocumentMut> {
    let path = paths.secrets();
    let text = match store::read_text_within(&path, MAX_FILE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(DocumentMut::new()),
        text => text.with_context(|| format!("cannot read {}", path.display()))?,
    };
    if fs::metadata(&path)?.permissions().mode() & 0o077 != 0 {
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600))
            .with_context(|| format!("others can read {}", path.display()))?;
    }
    // The parser's own message would quote the line.
    text.parse().map_err(|error: toml_edit::TomlError| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|byte| *byte == b'\n').count() + 1;
        anyhow!("{}:{line}: write it as NAME = \"value\"", path.display())
    })
}

fn checked(value: &str) -> Result<Option<&str>> {
    let value = value.trim();
    ensure!(
        value.len() <= LONGEST && value.bytes().all(|byte| byte.is_ascii_graphic()),
        "a token or an app secret is one word of at most {LONGEST} ASCII characters"
    );
    Ok(Some(value).filter(|value| !value.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scratch(text: &str) -> (tempfile::TempDir, Paths) {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        store::create_private(&paths.superagent_state()).unwrap();
        fs::write(paths.secrets(), text).unwrap();
        (home, paths)
    }

    #[test]
    fn a_secret_is_blanked_also_where_it_begins_with_another() {
        let _held = [Secret::new("t-0123456".into()), Secret::new("t-0123456789".into())];
        assert_eq!(redact("a t-0123456789, t-0123456."), "a [secret], [secret].");
    }

    #[test]
    fn a_document_keeps_its_form_whatever_the_secret_is() {
        let _held = [Secret::new("87654321".into()), Secret::new("with\"a-quote".into())];
        let document = |text| serde_json::json!({"87654321": [187654321, {"text": text}]});
        let mut stored = document("87654321 with\"a-quote");
        redact_strings(&mut stored);
        assert_eq!(stored, document("[secret] [secret]"));
    }

    #[test]
    fn a_file_without_end_is_refused() {
        let (_home, paths) = scratch("");
        fs::remove_file(paths.secrets()).unwrap();
        std::os::unix::fs::symlink("/dev/zero", paths.secrets()).unwrap();
        assert!(format!("{:#}", Secrets::load(&paths).unwrap_err()).contains("64 KiB"));
    }

    #[test]
    fn one_that_is_held_outlasts_any_number_of_others() {
        let held = Secret::new("held-for-long".into());
        (0..3 * REMEMBERED).for_each(|n| drop(Secret::new(format!("passing-{n:04}"))));
        assert_eq!(redact(held.expose()), BLANK);
        assert_eq!(redact("passing-0000"), "passing-0000");
    }

    #[test]
    fn a_file_from_an_editor_is_read_and_made_private() {
        let (_home, paths) = scratch("\u{feff}# mine\r\n\r\nGitHub_Token = ' ghp_by_hand '\r\n");
        fs::set_permissions(paths.secrets(), fs::Permissions::from_mode(0o644)).unwrap();
        Secrets::set(&paths, SourceKind::Lark, "typed-secret\n").unwrap();

        let secrets = Secrets::load(&paths).unwrap();
        assert_eq!(secrets.github_token.unwrap().expose(), "ghp_by_hand");
        assert_eq!(secrets.lark_app_secret.unwrap().expose(), "typed-secret");
        assert_eq!(fs::metadata(paths.secrets()).unwrap().permissions().mode() & 0o777, 0o600);
        Secrets::set(&paths, SourceKind::Github, "").unwrap();
        assert_eq!(Secrets::load(&paths).unwrap().github_token, None);
    }

    #[test]
    fn a_mistake_in_the_file_is_named_without_the_secret() {
        for text in ["\ngithub_token = hush1234", "hush1234 = ''", "github_token = 'hush1234 x'"] {
            let (_home, paths) = scratch(text);
            let error = format!("{:#}", Secrets::load(&paths).unwrap_err());
            assert!(error.contains("secrets.toml") && !error.contains("hush"), "{error}");
        }
    }
}
