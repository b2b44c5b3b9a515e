//! Where vi's motions and searches lead.

use std::iter;

use super::pattern::Pattern;
use super::text::Text;
use crate::term::cell;
use crate::term::history::Point;

/// A jump within a line: `f`, `F`, `t` or `T`.
#[derive(Debug, Clone, Copy)]
pub struct Jump {
    pub target: char,
    pub forward: bool,
    /// Whether to stop one character short.
    pub short: bool,
}

#[derive(PartialEq, Clone, Copy)]
enum Class {
    Space,
    Word,
    Punctuation,
}

impl Text {
    /// With `big`, a word is everything between spaces.
    fn class(&self, point: Point, big: bool) -> Class {
        match self.char_at(point) {
            c if c.is_whitespace() => Class::Space,
            c if big || c.is_alphanumeric() || c == '_' => Class::Word,
            _ => Class::Punctuation,
        }
    }

    /// The points from `start` on, in one direction.
    fn walk(&self, start: Point, forward: bool) -> impl Iterator<Item = Point> {
        iter::successors(
            Some(start),
            move |&point| {
                if forward { self.next(point) } else { self.previous(point) }
            },
        )
    }

    /// `w`.
    pub fn next_word(&self, from: Point, big: bool) -> Option<Point> {
        let class = self.class(from, big);
        self.walk(from, true)
            .skip_while(|&point| self.class(point, big) == class)
            .find(|&point| self.class(point, big) != Class::Space)
    }

    /// `e` going forward, and `b` going back.
    pub fn word_edge(&self, from: Point, big: bool, forward: bool) -> Option<Point> {
        let mut onward = self.walk(from, forward).skip(1);
        let inside = onward.find(|&point| self.class(point, big) != Class::Space)?;
        let class = self.class(inside, big);
        self.walk(inside, forward).take_while(|&point| self.class(point, big) == class).last()
    }

    /// The edge of what a double click selects, which takes in a whole path or URL.
    pub fn token_edge(&self, from: Point, forward: bool) -> Point {
        let is_token = |&point: &Point| {
            let c = self.char_at(point);
            !c.is_whitespace() && !"\"'`()[]{}<>,;|│".contains(c)
        };
        self.walk(from, forward).take_while(is_token).last().unwrap_or(from)
    }

    /// The word that `*` looks for, and where it starts.
    pub fn word_at(&self, at: Point) -> Option<(Point, String)> {
        let is_word = |&point: &Point| self.class(point, false) == Class::Word;
        let start = self.walk(at, false).take_while(is_word).last()?;
        let end = self.walk(at, true).take_while(is_word).last()?;
        let line = self.line(at.line);
        Some((start, line.text(start.offset..line.after(end.offset)).collect()))
    }

    /// `%`: the partner of the line's first bracket from here on.
    pub fn matching_bracket(&self, from: Point) -> Option<Point> {
        const BRACKETS: [char; 6] = ['(', ')', '[', ']', '{', '}'];
        let kind = |point| BRACKETS.iter().position(|bracket| *bracket == self.char_at(point));
        let mut ahead = self.walk(from, true).take_while(|point| point.line == from.line);
        let (start, own) = ahead.find_map(|point| Some((point, kind(point)?)))?;
        let mut depth = 0;
        self.walk(start, own % 2 == 0).find(|&point| {
            depth += i32::from(kind(point) == Some(own)) - i32::from(kind(point) == Some(own ^ 1));
            depth == 0
        })
    }

    /// `^`.
    pub fn first_non_blank(&self, line: usize) -> Point {
        let offset =
            self.line(line).cells.iter().position(|cell| cell::glyph(cell) != ' ').unwrap_or(0);
        Point { line, offset }
    }

    /// `}` and `{`: the empty line past this paragraph, or else the end of the text.
    pub fn paragraph_edge(&self, from: Point, forward: bool) -> Point {
        let last = self.line_count() - 1;
        let is_empty = |&line: &usize| self.line(line).length == 0;
        let line = if forward {
            self.within_effort(from.line..=last).skip_while(is_empty).find(is_empty).unwrap_or(last)
        } else {
            self.within_effort((0..=from.line).rev())
                .skip_while(is_empty)
                .find(is_empty)
                .unwrap_or(0)
        };
        Point { line, offset: 0 }
    }

    /// `again` passes over a target that the last jump stopped just short of.
    pub fn jump(&self, from: Point, jump: Jump, count: usize, again: bool) -> Option<Point> {
        let target = self
            .walk(from, jump.forward)
            .take_while(|point| point.line == from.line)
            .skip(1 + usize::from(again && jump.short))
            .filter(|&point| self.char_at(point) == jump.target)
            .nth(count - 1)?;
        self.walk(target, !jump.forward).nth(jump.short.into())
    }

    /// The start of the `count`th match after `from`, going round the end of the text.
    pub fn search(
        &self,
        from: Point,
        pattern: &Pattern,
        forward: bool,
        count: usize,
    ) -> Option<Point> {
        let lines = self.line_count();
        let mut found = Vec::new();
        for step in self.within_effort(0..=lines) {
            let line = (from.line + if forward { step } else { lines - step }) % lines;
            let mut starts: Vec<_> = pattern
                .matches(&self.line(line))
                .into_iter()
                .map(|cells| Point { line, offset: cells.start })
                .collect();
            if !forward {
                starts.reverse();
            }
            // The first line comes twice: for what is ahead, and at the end for the rest.
            let is_ahead = |&point: &Point| if forward { point > from } else { point < from };
            starts.retain(|point| line != from.line || is_ahead(point) == (step == 0));
            found.extend(starts);
            if found.len() >= count {
                break;
            }
        }
        Some(found[(count - 1).checked_rem(found.len())?])
    }
}
