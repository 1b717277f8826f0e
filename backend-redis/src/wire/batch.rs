//! Many lists as one call of a script.
//!
//! The call's argument is a row of MessagePack items. The first three are the position of the first
//! step, and those of the last sole and the last usual key. Then come the different terms, and then
//! three items for each step: the positions of its terms and its key, and its own argument.

use std::collections::HashMap;

use redis::Cmd;

use super::PackedList;
use super::item::write_short;
use super::steps::{Part, TERMS};
use crate::script::Script;

type Positions<'a> = HashMap<&'a [u8], usize, foldhash::fast::RandomState>;

const HEADER_ITEMS: usize = 3;

/// How a batch uses a key, in the order of `KEYS`. `lua/draft.lua` says what follows from each.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Sole,
    Shared,
    New,
}

/// One call of a script, being put together.
pub(crate) struct Batch<'a> {
    pub(crate) script: Script,
    keys: Vec<(&'a [u8], Use)>,
    key_indexes: Positions<'a>,
    /// Where in `steps` a key's position goes, and its index in `keys`.
    places: Vec<(usize, usize)>,
    terms: Vec<u8>,
    next_terms: usize,
    terms_positions: Positions<'a>,
    steps: Vec<u8>,
}

impl<'a> Batch<'a> {
    /// Gives `None` if there is no list.
    ///
    /// A list that [repeats](PackedList::repeats) the one before it only adds to that one's count,
    /// so the script's work on a hot meter does not grow with its callers.
    pub(crate) fn of(lists: &[&'a PackedList]) -> Option<Self> {
        let mut batch = Self {
            script: lists.iter().map(|list| list.script).reduce(Script::and)?,
            keys: Vec::with_capacity(lists.len()),
            key_indexes: Positions::with_capacity_and_hasher(lists.len(), Default::default()),
            places: Vec::with_capacity(lists.len()),
            terms: Vec::with_capacity(64),
            next_terms: HEADER_ITEMS + 1,
            terms_positions: Positions::default(),
            steps: Vec::with_capacity(32 * lists.len()),
        };
        for equals in lists.chunk_by(|list, next| next.repeats(list).is_some()) {
            for (part, bytes) in equals[0].parts() {
                match part {
                    Part::Verbatim => batch.steps.extend_from_slice(bytes),
                    Part::Terms => batch.add_terms(bytes, equals.len()),
                    Part::Key => batch.add_key(bytes, Use::Sole),
                    Part::NewKey => batch.add_key(bytes, Use::New),
                }
            }
        }
        Some(batch)
    }

    fn add_terms(&mut self, terms: &'a [u8], times: usize) {
        let position = match times {
            1 => *self.terms_positions.entry(terms).or_insert(self.next_terms),
            _ => self.next_terms,
        };
        write_short(&mut self.steps, position);
        if position == self.next_terms {
            self.next_terms += TERMS;
            if times == 1 {
                return self.terms.extend_from_slice(terms);
            }
            // A charge's terms start with a byte of code and a byte of times.
            self.terms.push(terms[0]);
            write_short(&mut self.terms, times);
            self.terms.extend_from_slice(&terms[2..]);
        }
    }

    fn add_key(&mut self, key: &'a [u8], first_use: Use) {
        let index = *self.key_indexes.entry(key).or_insert(self.keys.len());
        match self.keys.get_mut(index) {
            None => self.keys.push((key, first_use)),
            Some((_, Use::New)) if first_use == Use::New => {}
            Some((_, its_use)) => *its_use = Use::Shared,
        }
        self.places.push((self.steps.len() + 1, index));
        write_short(&mut self.steps, 0);
    }

    /// The command. Unless the server `knows` the script, it carries the source.
    pub(crate) fn command(mut self, knows: bool) -> Cmd {
        let source = self.script.source();
        let key_bytes: usize = self.keys.iter().map(|(key, _)| key.len()).sum();
        let size = 3 * HEADER_ITEMS + self.terms.len() + self.steps.len();
        let mut command = Cmd::with_capacity(self.keys.len() + 4, key_bytes + size + 64);
        match knows {
            true => command.arg("EVALSHA").arg(&source.digest),
            false => command.arg("EVAL").arg(&source.text),
        };
        command.arg(self.keys.len());

        let (mut positions, mut last) = (vec![0; self.keys.len()], 0_u16);
        let [last_sole, last_usual, _] = [Use::Sole, Use::Shared, Use::New].map(|turn| {
            for (&(key, its_use), position) in self.keys.iter().zip(&mut positions) {
                if its_use == turn {
                    command.arg(key);
                    last += 1;
                    *position = last;
                }
            }
            usize::from(last)
        });
        for (place, index) in self.places {
            self.steps[place..][..2].copy_from_slice(&positions[index].to_be_bytes());
        }

        let mut input = Vec::with_capacity(size);
        for number in [self.next_terms, last_sole, last_usual] {
            write_short(&mut input, number);
        }
        input.extend(self.terms);
        input.extend(self.steps);
        command.arg(input);
        command
    }
}
