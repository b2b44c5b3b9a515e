//! A queue that is quick to copy however long it is, since copies share all but its newest items.

use std::collections::VecDeque;
use std::ops::{Index, Range};
use std::sync::Arc;

/// Items in blocks of `BLOCK`.
#[derive(Debug, Clone)]
pub struct Blocks<T, const BLOCK: usize> {
    shared: VecDeque<Arc<[T]>>,
    /// The last block, which holds the last item.
    open: Vec<T>,
    /// How many items of the first block were dropped.
    skipped: usize,
}

impl<T, const BLOCK: usize> Default for Blocks<T, BLOCK> {
    fn default() -> Self {
        Self { shared: VecDeque::new(), open: Vec::new(), skipped: 0 }
    }
}

impl<T: Copy, const BLOCK: usize> Blocks<T, BLOCK> {
    #[inline]
    pub fn len(&self) -> usize {
        self.shared.len() * BLOCK + self.open.len() - self.skipped
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        let place = self.skipped + index;
        (index < self.len()).then(|| &self.block(place / BLOCK)[place % BLOCK])
    }

    #[inline]
    pub fn last(&self) -> Option<&T> {
        self.open.last().filter(|_| self.len() > 0)
    }

    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut T> {
        let has_any = self.len() > 0;
        self.open.last_mut().filter(|_| has_any)
    }

    /// The items in `range`, a block's share at a time.
    pub fn slices(&self, range: Range<usize>) -> impl Iterator<Item = &[T]> {
        let (start, end) = (self.skipped + range.start, self.skipped + range.end);
        (start / BLOCK..end.div_ceil(BLOCK)).map(move |number| {
            let before = number * BLOCK;
            &self.block(number)[start.saturating_sub(before)..BLOCK.min(end - before)]
        })
    }

    #[inline]
    pub fn extend(&mut self, mut items: &[T]) {
        while self.open.len() + items.len() > BLOCK {
            let (fitting, rest) = items.split_at(BLOCK - self.open.len());
            self.open.extend_from_slice(fitting);
            self.shared.push_back(self.open.as_slice().into());
            self.open.clear();
            items = rest;
        }
        self.open.extend_from_slice(items);
    }

    /// It must have that many.
    #[inline]
    pub fn drop_first(&mut self, count: usize) {
        self.skipped += count;
        while self.skipped >= BLOCK && self.shared.pop_front().is_some() {
            self.skipped -= BLOCK;
        }
    }

    pub fn truncate(&mut self, length: usize) {
        let end = self.skipped + length.min(self.len());
        let last = end.saturating_sub(1) / BLOCK;
        if let Some(block) = self.shared.get(last) {
            self.open = block.to_vec();
            self.shared.truncate(last);
        }
        self.open.truncate(end - last * BLOCK);
    }

    #[inline]
    fn block(&self, number: usize) -> &[T] {
        self.shared.get(number).map_or(&self.open, |block| block)
    }
}

impl<T: Copy, const BLOCK: usize> Index<usize> for Blocks<T, BLOCK> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        self.get(index).expect("an index within the queue")
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::term::testing::seeded;

    fn joined(blocks: &Blocks<u32, 4>, range: Range<usize>) -> Vec<u32> {
        blocks.slices(range).flatten().copied().collect()
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn it_acts_as_a_list_and_its_copies_stay_as_they_were(
            steps in vec((0..4, 0..99usize, vec(0..99u32, 0..14)), 0..40),
        ) {
            let (mut blocks, mut list) = (Blocks::default(), Vec::new());
            for (step, number, items) in steps {
                let (copy, before) = (blocks.clone(), list.clone());
                let count = number % (list.len() + 1);
                match step {
                    0 => {
                        blocks.drop_first(count);
                        list.drain(..count);
                    }
                    1 => {
                        blocks.truncate(count);
                        list.truncate(count);
                    }
                    _ => {
                        blocks.extend(&items);
                        list.extend(items);
                    }
                }
                blocks.last_mut().into_iter().chain(list.last_mut()).for_each(|item| *item += 1);
                prop_assert_eq!(&joined(&blocks, 0..blocks.len()), &list);
                prop_assert_eq!((blocks.get(count), blocks.last()), (list.get(count), list.last()));
                let middle = list.len() / 3..list.len() / 2;
                prop_assert_eq!(joined(&blocks, middle.clone()), &list[middle]);
                prop_assert_eq!(joined(&copy, 0..copy.len()), before);
            }
        }
    }
}
