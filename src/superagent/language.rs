//! The Super-agent's own few sentences, in the language of whoever asked. Models word the rest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Language {
    #[default]
    #[serde(rename = "en")]
    English,
    #[serde(rename = "zh")]
    Chinese,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Stopped,
    Ended,
    Stuck,
    Unreported,
    Unavailable,
    Proposed,
    Withheld,
    Arrived,
    Limited,
    CheckPassed,
    CheckFailed,
    CheckBroken,
    CheckBrokenSeePanel,
    NoCheck,
    Refused,
}

impl Language {
    /// By the first line that has words, since what follows is often material in another language.
    /// Names that are mentioned do not count, nor does a line in brackets, which stands for a file.
    pub fn of(text: &str) -> Self {
        let of_line = |line: &str| {
            let said = || line.split_whitespace().filter(|it| !it.starts_with('@'));
            let is_word = |it: &&str| it.contains(|c: char| c.is_ascii_alphabetic());
            let words = said().filter(is_word).filter(|it| !it.contains("://"));
            let is_han = |c: &char| ('\u{4e00}'..='\u{9fff}').contains(c);
            let han = said().flat_map(str::chars).filter(is_han).count();
            let has_kana = line.contains(|c| ('\u{3040}'..='\u{30ff}').contains(&c));
            match (han, words.count()) {
                (0, 0) => None,
                (han, words) if han >= words && !has_kana => Some(Self::Chinese),
                _ => Some(Self::English),
            }
        };
        let is_said = |line: &&str| !(line.starts_with('[') && line.ends_with(']'));
        text.lines().filter(is_said).find_map(of_line).unwrap_or_default()
    }

    pub fn say(self, notice: Notice, title: &str, detail: &str) -> String {
        let pieces = notices()[&self][&notice].clone();
        let pieces = pieces.split("{title}").map(|piece| piece.replace("{detail}", detail));
        pieces.collect::<Vec<_>>().join(title)
    }
}

fn notices() -> BTreeMap<Language, BTreeMap<Notice, String>> {
    toml::from_str(include_str!("../../assets/superagent/notices.toml"))
        .expect("assets/superagent/notices.toml holds notices")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_language_is_that_of_the_asking_and_not_of_the_material() {
        for (text, language) in [
            ("请把 README 的 Quick Start 翻译一下\nRun the installer first.", Language::Chinese),
            ("https://example.feishu.cn/docx/abc\n总结", Language::Chinese),
            ("Translate this\n这是一段很长的中文材料", Language::English),
            ("What does 你好 mean?", Language::English),
            ("この文書を翻訳して", Language::English),
            ("[image, which cannot be opened]\n这是什么错误", Language::Chinese),
            ("@王小明 summarize this", Language::English),
            ("", Language::English),
        ] {
            assert_eq!(Language::of(text), language, "{text}");
        }
    }

    #[test]
    fn every_language_has_every_notice_and_a_title_stays_text() {
        let notices = notices();
        let last = Notice::Refused as usize;
        assert_eq!(notices.values().map(BTreeMap::len).collect::<Vec<_>>(), [last + 1; 2]);
        assert_eq!(Language::Chinese.say(Notice::Stopped, "{detail}", "x"), "已停止：{detail}");
    }
}
