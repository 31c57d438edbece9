//! The named datatypes, and how a 64-bit Linux machine represents each.

/// A number as the machine holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    F128,
    LongDouble,
}

impl Scalar {
    const CHAR: Self = if std::ffi::c_char::MIN == 0 { Self::U8 } else { Self::I8 };

    /// The size in bytes, which is also the alignment.
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I128 | Self::F128 | Self::LongDouble => 16,
        }
    }
}

/// What a named type holds, which decides the operations it allows. Characters and bytes count as integers, as they do
/// in Open MPI and MPICH.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Integer(Scalar),
    Logical(Scalar),
    Real(Scalar),
    Complex(Scalar),
    /// A value and its index, laid out as a C struct.
    Pair(Predefined, Predefined),
    Opaque,
    Marker,
}

macro_rules! predefined {
    ($($variant:ident $name:literal $class:expr;)*) => {
        /// Each named datatype of MPI 5.0, the peers' half-precision C type, and the two bound markers that MPI 3.0 removed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Predefined {
            $(#[doc = $name] $variant,)*
        }

        impl Predefined {
            /// Every named type, in the order of its discriminant.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name in C, such as `MPI_DOUBLE`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(crate) const fn class(self) -> Class {
                use {Class::*, Scalar::*};
                match self {
                    $(Self::$variant => $class,)*
                }
            }
        }
    };
}

predefined! {
    Char "MPI_CHAR" Integer(Scalar::CHAR);
    SignedChar "MPI_SIGNED_CHAR" Integer(I8);
    UnsignedChar "MPI_UNSIGNED_CHAR" Integer(U8);
    Wchar "MPI_WCHAR" Integer(I32);
    Short "MPI_SHORT" Integer(I16);
    UnsignedShort "MPI_UNSIGNED_SHORT" Integer(U16);
    Int "MPI_INT" Integer(I32);
    Unsigned "MPI_UNSIGNED" Integer(U32);
    Long "MPI_LONG" Integer(I64);
    UnsignedLong "MPI_UNSIGNED_LONG" Integer(U64);
    LongLong "MPI_LONG_LONG_INT" Integer(I64);
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Integer(U64);
    Int8 "MPI_INT8_T" Integer(I8);
    Uint8 "MPI_UINT8_T" Integer(U8);
    Int16 "MPI_INT16_T" Integer(I16);
    Uint16 "MPI_UINT16_T" Integer(U16);
    Int32 "MPI_INT32_T" Integer(I32);
    Uint32 "MPI_UINT32_T" Integer(U32);
    Int64 "MPI_INT64_T" Integer(I64);
    Uint64 "MPI_UINT64_T" Integer(U64);
    Aint "MPI_AINT" Integer(I64);
    Offset "MPI_OFFSET" Integer(I64);
    Count "MPI_COUNT" Integer(I64);
    Byte "MPI_BYTE" Integer(U8);
    Packed "MPI_PACKED" Opaque;
    Float "MPI_FLOAT" Real(F32);
    Double "MPI_DOUBLE" Real(F64);
    LongDouble "MPI_LONG_DOUBLE" Real(LongDouble);
    CBool "MPI_C_BOOL" Logical(U8);
    CFloatComplex "MPI_C_FLOAT_COMPLEX" Complex(F32);
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(F64);
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(LongDouble);
    CxxBool "MPI_CXX_BOOL" Logical(U8);
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(F32);
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(F64);
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(LongDouble);
    Character "MPI_CHARACTER" Integer(U8);
    Logical "MPI_LOGICAL" Logical(I32);
    Integer "MPI_INTEGER" Integer(I32);
    Real "MPI_REAL" Real(F32);
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(F64);
    Complex "MPI_COMPLEX" Complex(F32);
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex(F64);
    Logical1 "MPI_LOGICAL1" Logical(I8);
    Logical2 "MPI_LOGICAL2" Logical(I16);
    Logical4 "MPI_LOGICAL4" Logical(I32);
    Logical8 "MPI_LOGICAL8" Logical(I64);
    Logical16 "MPI_LOGICAL16" Logical(I128);
    Integer1 "MPI_INTEGER1" Integer(I8);
    Integer2 "MPI_INTEGER2" Integer(I16);
    Integer4 "MPI_INTEGER4" Integer(I32);
    Integer8 "MPI_INTEGER8" Integer(I64);
    Integer16 "MPI_INTEGER16" Integer(I128);
    Real2 "MPI_REAL2" Real(F16);
    Real4 "MPI_REAL4" Real(F32);
    Real8 "MPI_REAL8" Real(F64);
    Real16 "MPI_REAL16" Real(F128);
    Complex4 "MPI_COMPLEX4" Complex(F16);
    Complex8 "MPI_COMPLEX8" Complex(F32);
    Complex16 "MPI_COMPLEX16" Complex(F64);
    Complex32 "MPI_COMPLEX32" Complex(F128);
    FloatInt "MPI_FLOAT_INT" Pair(Self::Float, Self::Int);
    DoubleInt "MPI_DOUBLE_INT" Pair(Self::Double, Self::Int);
    LongInt "MPI_LONG_INT" Pair(Self::Long, Self::Int);
    TwoInt "MPI_2INT" Pair(Self::Int, Self::Int);
    ShortInt "MPI_SHORT_INT" Pair(Self::Short, Self::Int);
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Self::LongDouble, Self::Int);
    TwoReal "MPI_2REAL" Pair(Self::Real, Self::Real);
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Self::DoublePrecision, Self::DoublePrecision);
    TwoInteger "MPI_2INTEGER" Pair(Self::Integer, Self::Integer);
    Float16 "MPIX_C_FLOAT16" Real(F16);
    Lb "MPI_LB" Marker;
    Ub "MPI_UB" Marker;
}

impl Predefined {
    /// The type that has this name in C, or this synonym.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "MPI_LONG_LONG" => Some(Self::LongLong),
            "MPI_C_COMPLEX" => Some(Self::CFloatComplex),
            _ => Self::ALL.iter().copied().find(|named| named.name() == name),
        }
    }

    /// Bytes of data, without a pair's padding.
    pub const fn size(self) -> usize {
        match self.class() {
            Class::Integer(scalar) | Class::Logical(scalar) | Class::Real(scalar) => scalar.size(),
            Class::Complex(part) => 2 * part.size(),
            Class::Pair(value, index) => value.size() + index.size(),
            Class::Opaque => 1,
            Class::Marker => 0,
        }
    }

    pub(crate) const fn alignment(self) -> usize {
        match self.class() {
            Class::Integer(scalar) | Class::Logical(scalar) | Class::Real(scalar) | Class::Complex(scalar) => {
                scalar.size()
            }
            Class::Pair(value, index) => {
                if value.size() > index.size() {
                    value.size()
                } else {
                    index.size()
                }
            }
            Class::Opaque | Class::Marker => 1,
        }
    }

    /// Where a value of this type starts when it follows `first` in a C struct.
    pub(crate) const fn offset_after(self, first: Self) -> usize {
        first.size().next_multiple_of(self.alignment())
    }
}
