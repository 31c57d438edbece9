//! A type's signature: the basic types that its packed bytes hold, in order.

use crate::predefined::Class;
use crate::{Datatype, Predefined};

/// The types that one element is made of, each with its number of copies. Those without data are left out.
pub(crate) struct Signature {
    pub parts: Box<[(usize, Datatype)]>,
    pub content: Content,
    elements: usize,
    pub external_size: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Nothing,
    Only(Predefined),
    /// A value and an index that have no named pair type.
    Pairs(Predefined, Predefined),
    Mixed,
}

impl Signature {
    /// The total size of the parts must be known to fit.
    pub fn new<'a>(parts: impl IntoIterator<Item = (usize, &'a Datatype)>) -> Self {
        let parts = parts.into_iter().filter(|(count, part)| *count > 0 && part.size() > 0);
        let parts: Box<[_]> = parts.map(|(count, part)| (count, part.clone())).collect();
        let total = |measure: fn(&Datatype) -> usize| parts.iter().map(|(count, part)| count * measure(part)).sum();
        let content =
            parts.iter().map(|(_, part)| part.content()).reduce(|a, b| if a == b { a } else { Content::Mixed });
        Self {
            content: content.unwrap_or(Content::Nothing),
            elements: total(Datatype::basic_elements),
            external_size: total(Datatype::external32_size),
            parts,
        }
    }

    /// `size` bytes that are all copies of `old`. An empty type still remembers what it would hold.
    pub fn copies(old: &Datatype, size: usize) -> Self {
        Self::new([(size.checked_div(old.size()).unwrap_or(0), old)]).holding(old.content())
    }

    pub fn holding(self, content: Content) -> Self {
        Self { content, ..self }
    }
}

impl Datatype {
    /// The one named type that all this type's data has, if there is one. A named pair counts as one type.
    #[inline]
    pub fn basic(&self) -> Option<Predefined> {
        match self.content() {
            Content::Only(named) => Some(named),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn content(&self) -> Content {
        self.as_derived().map_or_else(Content::Only, |derived| derived.signature.content)
    }

    /// The number of basic elements in one element of this type. A pair has two.
    pub fn basic_elements(&self) -> usize {
        match self.as_derived().map_err(Predefined::class) {
            Ok(derived) => derived.signature.elements,
            Err(Class::Pair(..)) => 2,
            Err(Class::Marker) => 0,
            Err(_) => 1,
        }
    }

    /// For `MPI_Get_elements`: the basic elements in so many packed bytes, or `None` if they end within one.
    pub fn elements(&self, bytes: usize) -> Option<usize> {
        if self.size() == 0 { Some(0) } else { self.convert(bytes, Self::size, Self::basic_elements) }
    }

    /// For `MPI_Status_set_elements`: the packed bytes of so many basic elements, or `None` if that overflows.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        if self.size() == 0 { Some(0) } else { self.convert(elements, Self::basic_elements, Self::size) }
    }

    /// Measures by `to` the prefix of an array that measures `amount` by `from`.
    fn convert(&self, amount: usize, from: fn(&Self) -> usize, to: fn(&Self) -> usize) -> Option<usize> {
        let (mut done, mut rest) = ((amount / from(self)).checked_mul(to(self))?, amount % from(self));
        if rest == 0 {
            return Some(done);
        }
        let pair;
        let parts = match self.as_derived().map_err(Predefined::class) {
            Ok(derived) => &derived.signature.parts[..],
            Err(Class::Pair(value, index)) => {
                pair = [(1, Self::named(value)), (1, Self::named(index))];
                &pair[..]
            }
            Err(_) => return None,
        };
        for (count, part) in parts {
            if rest < count * from(part) {
                return done.checked_add(part.convert(rest, from, to)?);
            }
            (done, rest) = (done.checked_add(count * to(part))?, rest - count * from(part));
        }
        None
    }
}
