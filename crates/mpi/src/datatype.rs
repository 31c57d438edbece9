//! A datatype as the program sees it: with a name, attributes and the need to be committed.

use crate::{Attributes, HasAttributes};
use rampion_base::{Error, Result, ensure, error};
use rampion_datatype::{Buffer, Combiner, Datatype, Predefined};
use rampion_os::lock::{Held, Locked};
use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Deref;
use std::rc::{Rc, Weak};

/// Its sizes, bounds and contents are those of the [`Datatype`] that it dereferences to.
pub struct Type {
    datatype: Datatype,
    committed: Cell<bool>,
    name: RefCell<String>,
    attributes: Attributes,
    this: Weak<Self>,
}

/// The types that are never freed. Asking for one again gives the same object.
struct Permanent {
    named: [OnceCell<Rc<Type>>; Predefined::ALL.len()],
    unnamed: RefCell<Vec<(Recipe, Rc<Type>)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Recipe {
    Real(Option<i32>, Option<i32>),
    Complex(Option<i32>, Option<i32>),
    Integer(i32),
    Pair(Predefined, Predefined),
}

// SAFETY: types, like all objects, are used only under the lock.
static PERMANENT: Locked<Permanent> = unsafe {
    Locked::new(Permanent {
        named: [const { OnceCell::new() }; Predefined::ALL.len()],
        unnamed: RefCell::new(Vec::new()),
    })
};

impl Type {
    /// What a constructor returns: a type that is not committed yet.
    pub fn new(datatype: Datatype) -> Rc<Self> {
        let name = RefCell::new(String::from(match datatype.as_predefined() {
            // The standard makes the longer name the synonym.
            Some(Predefined::CFloatComplex) => "MPI_C_COMPLEX",
            named => named.map_or("", Predefined::name),
        }));
        let (committed, attributes) = (Cell::new(is_permanent(&datatype)), Attributes::default());
        Rc::new_cyclic(|this| Self { datatype, committed, name, attributes, this: this.clone() })
    }

    pub fn predefined(held: &Held, named: Predefined) -> &Rc<Self> {
        PERMANENT.get(held).named[named as usize].get_or_init(|| Self::new(Datatype::named(named)))
    }

    /// The object for one of the types in another's contents: a permanent type is itself, and any other is new.
    pub fn of_contents(held: &Held, datatype: Datatype) -> Rc<Self> {
        if let Some(named) = datatype.as_predefined() {
            return Self::predefined(held, named).clone();
        }
        let unnamed = PERMANENT.get(held).unnamed.borrow();
        let known = unnamed.iter().map(|(_, known)| known).find(|known| known.datatype == datatype);
        let object = known.cloned().unwrap_or_else(|| Self::new(datatype));
        object.commit();
        object
    }

    fn permanent(held: &Held, recipe: Recipe, datatype: Datatype) -> Rc<Self> {
        if let Some(named) = datatype.as_predefined() {
            return Self::predefined(held, named).clone();
        }
        let mut unnamed = PERMANENT.get(held).unnamed.borrow_mut();
        let index = unnamed.iter().position(|(known, _)| *known == recipe).unwrap_or_else(|| {
            unnamed.push((recipe, Self::new(datatype)));
            unnamed.len() - 1
        });
        unnamed[index].1.clone()
    }

    pub fn f90_real(held: &Held, p: Option<i32>, r: Option<i32>) -> Result<Rc<Self>> {
        Ok(Self::permanent(held, Recipe::Real(p, r), Datatype::f90_real(p, r)?))
    }

    pub fn f90_complex(held: &Held, p: Option<i32>, r: Option<i32>) -> Result<Rc<Self>> {
        Ok(Self::permanent(held, Recipe::Complex(p, r), Datatype::f90_complex(p, r)?))
    }

    pub fn f90_integer(held: &Held, r: i32) -> Result<Rc<Self>> {
        Ok(Self::permanent(held, Recipe::Integer(r), Datatype::f90_integer(r)?))
    }

    pub fn value_index(held: &Held, value: &Self, index: &Self) -> Option<Rc<Self>> {
        let recipe = Recipe::Pair(value.as_predefined()?, index.as_predefined()?);
        Some(Self::permanent(held, recipe, Datatype::value_index(value, index)?))
    }

    pub fn share(&self) -> Rc<Self> {
        self.this.upgrade().expect("a type that is borrowed is alive")
    }

    pub fn dup(self: &Rc<Self>) -> Result<Rc<Self>> {
        let duplicate = Self::new(Datatype::dup(self)?);
        duplicate.committed.set(self.committed.get());
        self.copy_attributes_to(&duplicate).map(|()| duplicate)
    }

    pub fn commit(&self) {
        self.committed.set(true);
    }

    /// What `MPI_Type_free` does, besides dropping the type.
    pub fn free(self: &Rc<Self>) -> Result {
        ensure!(!is_permanent(self), Type, "datatype is {}, which is predefined and cannot be freed", self.datatype);
        self.delete_attributes()
    }

    pub fn name(&self) -> String {
        self.name.borrow().clone()
    }

    pub fn set_name(&self, name: &str) {
        self.name.replace(name.trim_end_matches(' ').to_owned());
    }

    /// The type, if it may describe data in a call.
    #[inline(always)]
    pub fn committed(&self) -> Result<&Datatype> {
        #[cold]
        fn refuse(datatype: &Datatype) -> Error {
            error!(Type, "{datatype} has not been committed: call MPI_Type_commit first")
        }
        if self.committed.get() { Ok(&self.datatype) } else { Err(refuse(&self.datatype)) }
    }

    /// `count` elements at `base`, which may be null only if the type holds addresses.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline(always)]
    pub unsafe fn buffer(&self, base: *mut u8, count: usize) -> Result<Buffer> {
        if base.is_null() {
            self.check_at_bottom(count)?;
        }
        // SAFETY: the caller vouches for the memory.
        unsafe { Buffer::new(base, count, self.committed()?) }
    }

    /// What [`buffer`](Self::buffer) gives in the usual case: a sound array that is its own packed bytes.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline(always)]
    pub unsafe fn dense_buffer(&self, base: *mut u8, count: usize) -> Option<Buffer> {
        if self.committed.get() && (!base.is_null() || count == 0) {
            // SAFETY: the caller vouches for the memory.
            unsafe { Buffer::dense(base, count, self) }
        } else {
            None
        }
    }

    #[cold]
    #[inline(never)]
    fn check_at_bottom(&self, count: usize) -> Result {
        let is_sound = count == 0 || self.size() == 0 || self.true_lb() != 0;
        ensure!(is_sound, Buffer, "the buffer is a null pointer, but it must hold {count} of {}", self.datatype);
        Ok(())
    }

    /// `MPI_Get_count`: how many whole elements so many bytes are.
    #[inline]
    pub fn count_of(&self, bytes: usize) -> Option<usize> {
        match self.size() {
            0 => (bytes == 0).then_some(0),
            size => bytes.is_multiple_of(size).then(|| bytes / size),
        }
    }
}

fn is_permanent(datatype: &Datatype) -> bool {
    use Combiner::{F90Complex, F90Integer, F90Real, Named, ValueIndex};
    matches!(datatype.combiner(), Named | F90Real | F90Complex | F90Integer | ValueIndex)
}

impl Deref for Type {
    type Target = Datatype;

    #[inline(always)]
    fn deref(&self) -> &Datatype {
        &self.datatype
    }
}

impl HasAttributes for Type {
    const NOUN: &str = "datatype";

    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}
