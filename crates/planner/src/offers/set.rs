//! A set of offers, as bits.

use std::ops::{BitAnd, Index, Range};

use super::offer::OfferId;

const BITS: usize = u64::BITS as usize;

/// It stores only the stretch from its first offer to its last. Offers are numbered pool by pool, so a set within one
/// pool takes the same room and time however many other pools there are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct OfferSet {
    /// The number of words before the first that is stored. 0 in an empty set.
    skipped: usize,
    /// The first and the last are not 0, so that equal sets compare equal.
    words: Vec<u64>,
}

impl OfferSet {
    #[inline]
    pub fn insert(&mut self, offer: OfferId) {
        *self.word_mut(offer / BITS) |= 1 << (offer % BITS);
    }

    pub fn insert_range(&mut self, offers: Range<OfferId>) {
        for (position, bits) in words_of(offers) {
            *self.word_mut(position) |= bits;
        }
    }

    pub fn contains_any_in_range(&self, offers: Range<OfferId>) -> bool {
        let stored = self.positions();
        let shared = offers.start.max(stored.start * BITS)..offers.end.min(stored.end * BITS);
        words_of(shared).any(|(position, bits)| self.word(position) & bits != 0)
    }

    pub fn is_clear(&self) -> bool {
        self.words.is_empty()
    }

    pub fn count(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn minimum(&self) -> Option<OfferId> {
        Some(self.skipped * BITS + self.words.first()?.trailing_zeros() as usize)
    }

    pub fn maximum(&self) -> Option<OfferId> {
        let last = self.words.last()?;
        Some(self.positions().end * BITS - 1 - last.leading_zeros() as usize)
    }

    /// In order.
    pub fn ones(&self) -> impl Iterator<Item = OfferId> + Clone {
        self.words.iter().zip(self.skipped..).flat_map(|(&(mut word), position)| {
            std::iter::from_fn(move || {
                let lowest = (word != 0).then_some(position * BITS + word.trailing_zeros() as usize)?;
                word &= word - 1;
                Some(lowest)
            })
        })
    }

    pub fn difference(&self, other: &Self) -> impl Iterator<Item = OfferId> + Clone {
        self.ones().filter(|&offer| !other[offer])
    }

    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.shared_positions(other).all(|position| self.word(position) & other.word(position) == 0)
    }

    pub fn intersect_with(&mut self, other: &Self) {
        *self = &*self & other;
    }

    pub fn union_with(&mut self, other: &Self) {
        for (word, position) in other.words.iter().zip(other.skipped..) {
            *self.word_mut(position) |= word;
        }
    }

    pub fn difference_with(&mut self, other: &Self) {
        for position in self.shared_positions(other) {
            self.words[position - self.skipped] &= !other.word(position);
        }
        self.trim();
    }

    fn positions(&self) -> Range<usize> {
        self.skipped..self.skipped + self.words.len()
    }

    fn shared_positions(&self, other: &Self) -> Range<usize> {
        self.skipped.max(other.skipped)..self.positions().end.min(other.positions().end)
    }

    #[inline]
    fn word(&self, position: usize) -> u64 {
        self.words.get(position.wrapping_sub(self.skipped)).copied().unwrap_or(0)
    }

    /// Widens the stretch to this word. A first or last word must not be left at 0.
    #[inline]
    fn word_mut(&mut self, position: usize) -> &mut u64 {
        if self.words.is_empty() {
            self.skipped = position;
        } else if position < self.skipped {
            self.words.splice(..0, std::iter::repeat_n(0, self.skipped - position));
            self.skipped = position;
        }
        let index = position - self.skipped;
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        &mut self.words[index]
    }

    fn trim(&mut self) {
        let Some(first) = self.words.iter().position(|&word| word != 0) else {
            *self = Self::default();
            return;
        };
        while self.words.pop_if(|word| *word == 0).is_some() {}
        self.words.drain(..first);
        self.skipped += first;
    }
}

/// The position of each word that a range touches, with the range's bits in it.
fn words_of(offers: Range<OfferId>) -> impl Iterator<Item = (usize, u64)> {
    let positions = if offers.is_empty() { 0..0 } else { offers.start / BITS..offers.end.div_ceil(BITS) };
    positions.map(move |position| {
        let below = offers.start.saturating_sub(position * BITS);
        let above = ((position + 1) * BITS).saturating_sub(offers.end);
        (position, (u64::MAX << below) & (u64::MAX >> above))
    })
}

impl BitAnd for &OfferSet {
    type Output = OfferSet;

    fn bitand(self, other: Self) -> OfferSet {
        let shared = self.shared_positions(other);
        let words = shared.clone().map(|position| self.word(position) & other.word(position)).collect();
        let mut both = OfferSet { skipped: shared.start, words };
        both.trim();
        both
    }
}

impl Index<OfferId> for OfferSet {
    type Output = bool;

    #[inline]
    fn index(&self, offer: OfferId) -> &bool {
        if self.word(offer / BITS) >> (offer % BITS) & 1 == 1 { &true } else { &false }
    }
}

impl Extend<OfferId> for OfferSet {
    fn extend<T: IntoIterator<Item = OfferId>>(&mut self, offers: T) {
        offers.into_iter().for_each(|offer| self.insert(offer));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use itertools::Itertools;

    use super::*;

    fn set(offers: impl IntoIterator<Item = OfferId>) -> OfferSet {
        let mut set = OfferSet::default();
        set.extend(offers);
        set
    }

    fn samples() -> Vec<BTreeSet<OfferId>> {
        let lists: [&[OfferId]; 7] = [&[], &[0], &[63, 64], &[64, 500], &[3, 130, 500], &[130], &[127, 640]];
        lists.map(|list| list.iter().copied().collect()).into()
    }

    #[test]
    fn it_agrees_with_an_ordinary_set() {
        for (a, b) in samples().iter().cartesian_product(&samples()) {
            let (first, second) = (set(a.iter().rev().copied()), set(b.iter().copied()));
            let (mut either, mut only_first) = (first.clone(), first.clone());
            either.union_with(&second);
            only_first.difference_with(&second);
            assert_eq!([&first & &second, either, only_first], [set(a & b), set(a | b), set(a - b)]);
            assert_eq!(first.is_disjoint(&second), a.is_disjoint(b));
            assert!(first.ones().eq(a.iter().copied()));
            assert!((0..700).all(|offer| first[offer] == a.contains(&offer)));
            assert_eq!((first.minimum(), first.maximum()), (a.first().copied(), a.last().copied()));
            assert_eq!(first.count(), a.len());
        }
    }

    #[test]
    fn ranges_may_start_and_end_anywhere_in_a_word() {
        for (start, end) in [0, 1, 63, 64, 65, 128, 200].into_iter().tuple_combinations().chain([(5, 5)]) {
            let mut range = OfferSet::default();
            range.insert_range(start..end);
            assert_eq!(range, set(start..end));
            for sample in samples() {
                let expected = sample.range(start..end).next().is_some();
                assert_eq!(set(sample).contains_any_in_range(start..end), expected);
            }
        }
    }
}
