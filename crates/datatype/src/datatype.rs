//! The datatype handle and its queries.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use rampion_base::{Result, ensure};

use crate::bounds::Bounds;
use crate::contents::Recipe;
use crate::layout::Piece;
use crate::predefined::{Class, Predefined};
use crate::signature::Signature;

/// How deeply constructors may nest. Each dimension of a subarray or darray is one level.
pub const MAX_DEPTH: usize = 1024;

/// An immutable datatype. Clones are the same type; `==` and `Hash` go by identity, not by type map.
#[derive(Clone)]
pub struct Datatype {
    /// The size, if an array of this type is one run that starts at its address. Else [`SPARSE`].
    dense_size: usize,
    kind: Kind,
}

/// Too large for any buffer, so that one multiplication checks both the count and the layout.
const SPARSE: usize = usize::MAX;

#[derive(Clone)]
enum Kind {
    Named(Predefined),
    Derived(Arc<Derived>),
}

pub(crate) struct Derived {
    bounds: Bounds,
    layouts: Layouts,
    depth: usize,
    pub signature: Signature,
    pub recipe: Recipe,
}

struct Layouts {
    element: Piece,
    /// As many elements as the address space holds. All buffers of the type share it, each using a prefix.
    array: Arc<Piece>,
}

impl Layouts {
    fn new(element: Piece, bounds: &Bounds) -> Self {
        let most = isize::MAX as usize / bounds.size.max(1);
        Self { array: Arc::new(element.clone().repeat(most, bounds.extent())), element }
    }

    fn of(named: Predefined) -> Self {
        let element = match named.class() {
            Class::Pair(value, index) => Piece::sequence([
                Piece::run(0, value.size()),
                Piece::run(index.offset_after(value) as isize, index.size()),
            ]),
            _ => Piece::run(0, named.size()),
        };
        Self::new(element, &Bounds::of(named))
    }
}

const NAMED: usize = Predefined::ALL.len();

static BOUNDS: [Bounds; NAMED] = {
    let mut all = [Bounds::EMPTY; NAMED];
    let mut index = 0;
    while index < NAMED {
        all[index] = Bounds::of(Predefined::ALL[index]);
        index += 1;
    }
    all
};

static TYPES: [Datatype; NAMED] = {
    let mut all = [const { Datatype::named(Predefined::Byte) }; NAMED];
    let mut index = 0;
    while index < NAMED {
        // Assignment would run a destructor, which a constant cannot.
        std::mem::forget(std::mem::replace(&mut all[index], Datatype::named(Predefined::ALL[index])));
        index += 1;
    }
    all
};

/// Built on demand, because buffers of dense types need none.
static LAYOUTS: [OnceLock<Layouts>; NAMED] = [const { OnceLock::new() }; NAMED];

impl Datatype {
    /// A named type, by reference.
    #[inline]
    pub const fn predefined(named: Predefined) -> &'static Self {
        &TYPES[named as usize]
    }

    /// A named type, by value, for constants and statics.
    pub const fn named(named: Predefined) -> Self {
        let bounds = Bounds::of(named);
        let dense_size = if bounds.size as isize == bounds.extent() { bounds.size } else { SPARSE };
        Self { dense_size, kind: Kind::Named(named) }
    }

    pub(crate) fn derive(shape: Shape, signature: Signature, recipe: Recipe) -> Result<Self> {
        let Shape { bounds, piece, depth } = shape;
        ensure!(depth <= MAX_DEPTH, Type, "the datatype would nest {depth} deep, but the limit is {MAX_DEPTH}");
        let dense = piece.is_run() && piece.offset == 0 && bounds.size as isize == bounds.extent();
        let derived = Derived { layouts: Layouts::new(piece, &bounds), bounds, depth, signature, recipe };
        Ok(Self { dense_size: if dense { bounds.size } else { SPARSE }, kind: Kind::Derived(Arc::new(derived)) })
    }

    /// Records that a `_c` constructor made this type, which changes its envelope and contents. Call it on what the
    /// constructor returned, before cloning that.
    pub fn with_large_counts(mut self) -> Self {
        if let Kind::Derived(derived) = &mut self.kind {
            Arc::get_mut(derived).expect("a new datatype has no clones").recipe.large = true;
        }
        self
    }

    /// Which named type this is, if it is one.
    #[inline]
    pub fn as_predefined(&self) -> Option<Predefined> {
        self.as_derived().err()
    }

    #[inline]
    pub(crate) fn as_derived(&self) -> Result<&Derived, Predefined> {
        match &self.kind {
            Kind::Named(named) => Err(*named),
            Kind::Derived(derived) => Ok(derived),
        }
    }

    /// Bytes of data in one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.bounds().size
    }

    #[inline]
    pub fn lb(&self) -> isize {
        self.bounds().lb
    }

    #[inline]
    pub fn ub(&self) -> isize {
        self.bounds().ub
    }

    /// The distance from one element of an array to the next. It may be zero or negative.
    #[inline]
    pub fn extent(&self) -> isize {
        self.bounds().extent()
    }

    #[inline]
    pub fn true_lb(&self) -> isize {
        self.bounds().true_lb
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        self.bounds().true_ub - self.bounds().true_lb
    }

    /// The strictest alignment among the types that this one is made of.
    pub fn alignment(&self) -> usize {
        self.bounds().alignment
    }

    /// The offsets from the lowest byte of `count` elements to just past the highest.
    #[inline]
    pub fn span(&self, count: usize) -> Result<std::ops::Range<isize>> {
        if let Some(len) = self.dense_length(count) {
            return Ok(0..len as isize);
        }
        self.bounds().repeat(0, count, self.extent()).map(|all| all.true_lb..all.true_ub)
    }

    /// Whether an array of this type is its own packed bytes, starting at its address.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.dense_size != SPARSE
    }

    /// The length of an array that is its own packed bytes, if memory could hold it.
    #[inline(always)]
    pub fn dense_length(&self, count: usize) -> Option<usize> {
        count.checked_mul(self.dense_size).filter(|&len| len <= isize::MAX as usize)
    }

    #[inline]
    pub(crate) fn bounds(&self) -> &Bounds {
        self.as_derived().map_or_else(|named| &BOUNDS[named as usize], |derived| &derived.bounds)
    }

    /// The layout of one element, and of an array.
    pub(crate) fn layouts(&self) -> (&Piece, &Arc<Piece>) {
        let layouts = match self.as_derived() {
            Ok(derived) => &derived.layouts,
            Err(named) => LAYOUTS[named as usize].get_or_init(|| Layouts::of(named)),
        };
        (&layouts.element, &layouts.array)
    }

    /// This type as material for another.
    pub(crate) fn shape(&self) -> Shape {
        Shape { bounds: *self.bounds(), piece: self.layouts().0.clone(), depth: self.depth() + 1 }
    }

    /// How many constructors it nests.
    pub(crate) fn depth(&self) -> usize {
        self.as_derived().map_or(0, |derived| derived.depth)
    }

    fn identity(&self) -> Result<*const Derived, Predefined> {
        self.as_derived().map(std::ptr::from_ref)
    }
}

/// A type under construction. Each step checks the bounds before it builds the layout.
#[derive(Clone)]
pub(crate) struct Shape {
    pub bounds: Bounds,
    pub piece: Piece,
    pub depth: usize,
}

impl Shape {
    /// `count` copies, the first at `offset` and the others `stride` apart.
    pub fn repeat(&self, offset: isize, count: usize, stride: isize) -> Result<Self> {
        let bounds = self.bounds.repeat(offset, count, stride)?;
        Ok(Self { bounds, piece: self.piece.clone().repeat(count, stride).shift(offset), depth: self.depth })
    }

    /// An array of `count` elements at `offset`.
    pub fn block(&self, offset: isize, count: usize) -> Result<Self> {
        self.repeat(offset, count, self.bounds.extent())
    }

    pub fn sequence(parts: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let (mut bounds, mut pieces, mut depth) = (Bounds::EMPTY, Vec::new(), 1);
        for part in parts {
            let part = part?;
            (bounds, depth) = (bounds.join(part.bounds)?, depth.max(part.depth));
            pieces.push(part.piece);
        }
        Ok(Self { bounds, piece: Piece::sequence(pieces), depth })
    }

    pub fn padded(self) -> Result<Self> {
        Ok(Self { bounds: self.bounds.padded()?, ..self })
    }

    pub fn resized(self, lb: isize, extent: isize) -> Result<Self> {
        Ok(Self { bounds: self.bounds.resized(lb, extent)?, ..self })
    }
}

impl PartialEq for Datatype {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Datatype {}

impl Hash for Datatype {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// A few words for error messages: `MPI_INT`, or `a derived datatype (Vector of MPI_INT)`.
impl fmt::Display for Datatype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.as_predefined(), self.basic()) {
            (Some(named), _) => formatter.write_str(named.name()),
            (None, Some(basic)) => write!(formatter, "a derived datatype ({:?} of {})", self.combiner(), basic.name()),
            (None, None) => write!(formatter, "a derived datatype ({:?})", self.combiner()),
        }
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self} of size {}, lb {} and extent {}", self.size(), self.lb(), self.extent())
    }
}
