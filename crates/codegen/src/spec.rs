//! The tables of `spec/`, parsed. Each table's header explains its notation.

use std::sync::LazyLock;

type Text = &'static str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    Standard,
    Mpich,
    OpenMpi,
}

impl Abi {
    pub const ALL: [Self; 3] = [Self::Standard, Self::Mpich, Self::OpenMpi];

    pub fn name(self) -> Text {
        ["standard", "mpich", "openmpi"][self as usize]
    }

    /// The SONAME of the file that holds the code.
    pub fn soname(self) -> Text {
        ["libmpi_abi.so.1", "libmpi.so.12", "libmpi.so.40"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Integer,
    Handle,
    Status,
    Address,
    Text,
    Texts,
    Callback,
}

#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub name: Text,
    pub passing: Passing,
    small: Text,
    has_large_form: bool,
    large: Text,
}

impl Kind {
    pub fn c_type(&self, large: bool) -> String {
        match self.passing {
            Passing::Callback => format!("MPI_{}{}", self.name, if large && self.has_large_form { "_c" } else { "" }),
            _ => (if large { self.large } else { self.small }).to_owned(),
        }
    }

    /// Whether an integer of this kind has 64 bits.
    pub fn is_wide(&self, large: bool) -> bool {
        !matches!(&*self.c_type(large), "int" | "MPI_Fint" | "MPI_T_cb_safety" | "MPI_T_source_order")
    }

    pub fn is_wide_in(&self, abi: Abi, large: bool) -> bool {
        self.is_wide(large) && !(abi == Abi::Mpich && self.passing == Passing::Handle && self.name != "file")
    }

    /// Whether it is an integer or a handle.
    pub fn is_scalar(&self) -> bool {
        matches!(self.passing, Passing::Integer | Passing::Handle)
    }

    /// The variant of `rampion_capi::Kind` for a kind of handle.
    pub fn variant(&self) -> String {
        self.name[..1].to_uppercase() + &self.name[1..]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: Text,
    pub direction: Direction,
    pub kind: Kind,
    /// For an array, the parameter that holds its length, or "" if none does.
    pub length: Option<Text>,
    /// For a string that is written, how much room it has.
    pub room: Option<Text>,
    marks: Vec<Text>,
}

impl Parameter {
    pub fn is(&self, mark: &str) -> bool {
        self.marks.contains(&mark)
    }

    /// Whether C passes a pointer.
    pub fn is_pointer(&self) -> bool {
        !self.kind.is_scalar() || self.direction != Direction::In || self.length.is_some() || self.is("by_address")
    }
}

#[derive(Debug)]
pub struct Function {
    pub name: Text,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    /// A kind, `void` or `double`. None means an error code.
    pub returns: Option<Text>,
    pub synonym: Option<Text>,
    marks: Vec<Text>,
}

impl Function {
    pub fn is(&self, mark: &str) -> bool {
        self.marks.contains(&mark)
    }

    pub fn c_name(&self) -> String {
        format!("{}_{}", if self.is("extension") { "MPIX" } else { "MPI" }, self.name)
    }

    /// Each C name, and whether that is the large-count form.
    pub fn forms(&self) -> Vec<(String, bool)> {
        let mut forms = vec![(self.c_name(), false)];
        if self.parameters.iter().any(|parameter| parameter.kind.has_large_form) {
            forms.push((self.c_name() + "_c", true));
        }
        forms
    }

    pub fn parameters_of_form(&self, large: bool) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(move |parameter| large || !parameter.is("large_only"))
    }

    pub fn c_return_type(&self) -> String {
        match self.returns {
            None => "int".to_owned(),
            Some(plain @ ("void" | "double")) => plain.to_owned(),
            Some(name) => kind(name).c_type(false),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Absent,
    Number(i64),
    /// A number that Rampion chose.
    Own(i64),
    /// An exported variable holds the number.
    Variable(i64),
    Symbol {
        name: Text,
        fortran: Option<i32>,
    },
}

#[derive(Debug)]
pub struct Constant {
    pub name: Text,
    pub c_type: Text,
    values: [Value; 3],
}

impl Constant {
    pub fn value(&self, abi: Abi) -> Value {
        self.values[abi as usize]
    }

    pub fn handle_kind(&self) -> Option<Kind> {
        handle_kinds().find(|kind| self.c_type == if kind.small == "int" { kind.name } else { kind.small })
    }
}

const CALLBACK_TABLE: Text = include_str!("../spec/callbacks.txt");
const CONSTANT_TABLE: Text = include_str!("../spec/constants.txt");

pub static FUNCTIONS: LazyLock<Vec<Function>> =
    LazyLock::new(|| rows(include_str!("../spec/functions.txt")).map(parse_function).collect());
pub static CALLBACKS: LazyLock<Vec<Function>> = LazyLock::new(|| rows(CALLBACK_TABLE).map(parse_function).collect());
pub static CONSTANTS: LazyLock<Vec<Constant>> = LazyLock::new(parse_constants);
static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| rows(include_str!("../spec/kinds.txt")).map(parse_kind).collect());

/// Constants that are another name for a second one.
pub fn synonyms() -> impl Iterator<Item = (Text, Text)> {
    rows(CONSTANT_TABLE).filter_map(|row| row.split_once(" = "))
}

/// The name and size of each data symbol in `exports.txt`.
pub fn exported_data(abi: Abi) -> Vec<(Text, usize)> {
    let mut symbols = Vec::new();
    for row in rows(include_str!("../spec/exports.txt")) {
        if let [owner, size, names @ ..] = &words(row)[..]
            && *owner == abi.name()
        {
            symbols.extend(names.iter().map(|name| (*name, number(size) as usize)));
        }
    }
    symbols
}

pub fn kinds() -> impl Iterator<Item = Kind> {
    KINDS.iter().copied()
}

pub fn handle_kinds() -> impl Iterator<Item = Kind> {
    kinds().filter(|kind| kind.passing == Passing::Handle)
}

pub fn function(name: &str) -> &'static Function {
    FUNCTIONS.iter().find(|function| function.name == name).unwrap_or_else(|| panic!("no function {name} in spec/"))
}

pub fn kind(name: Text) -> Kind {
    if let Some(kind) = KINDS.iter().find(|kind| kind.name == name) {
        return *kind;
    }
    let callback = CALLBACKS.iter().find(|callback| callback.name == name);
    let has_large_form = callback.unwrap_or_else(|| panic!("no kind {name} in spec/")).forms().len() > 1;
    Kind { name, passing: Passing::Callback, small: name, large: name, has_large_form }
}

fn rows(table: Text) -> impl Iterator<Item = Text> {
    table.lines().map(str::trim).filter(|row| !row.is_empty() && !row.starts_with('#'))
}

fn words(text: Text) -> Vec<Text> {
    text.split_whitespace().collect()
}

/// Splits `a(b)` into `a` and `b`, for the given pair of brackets.
fn bracketed(text: Text, open: char, close: char) -> (Text, Option<Text>) {
    text.strip_suffix(close).and_then(|text| text.split_once(open)).map_or((text, None), |(a, b)| (a, Some(b)))
}

/// Hexadecimal numbers are 32-bit patterns, which C reads as signed.
fn number(text: &str) -> i64 {
    let parsed = match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).map(|bits| i64::from(bits as i32)),
        None => text.parse(),
    };
    parsed.unwrap_or_else(|_| panic!("`{text}` in spec/ is not a number"))
}

fn parse_kind(row: Text) -> Kind {
    let [name, passing, small, ref large @ ..] = words(row)[..] else { panic!("cannot read the kind `{row}`") };
    let passing = match passing {
        "integer" => Passing::Integer,
        "handle" => Passing::Handle,
        "status" => Passing::Status,
        "address" => Passing::Address,
        "text" => Passing::Text,
        "texts" => Passing::Texts,
        _ => panic!("cannot read the kind `{row}`"),
    };
    Kind { name, passing, small, has_large_form: !large.is_empty(), large: large.first().unwrap_or(&small) }
}

fn parse_function(row: Text) -> Function {
    let (row, synonym) = row.split_once(" = ").map_or((row, None), |(row, synonym)| (row, Some(synonym)));
    let parts = row.split_once('(').and_then(|(name, rest)| Some((name, rest.rsplit_once(')')?)));
    let (name, (list, tail)) = parts.unwrap_or_else(|| panic!("cannot read the function `{row}`"));
    let (returns, marks) = match words(tail)[..] {
        ["->", kind, ref marks @ ..] => (Some(kind), marks.to_vec()),
        ref marks => (None, marks.to_vec()),
    };
    let parameters = list.split(", ").filter(|item| !matches!(*item, "" | "...")).map(parse_parameter).collect();
    Function { name, parameters, variadic: list.ends_with("..."), returns, synonym, marks }
}

fn parse_parameter(text: Text) -> Parameter {
    let all = words(text);
    let (direction, rest) = match all[..] {
        ["out", ref rest @ ..] => (Direction::Out, rest),
        ["inout", ref rest @ ..] => (Direction::InOut, rest),
        ref rest => (Direction::In, rest),
    };
    let [name, shape, marks @ ..] = rest else { panic!("cannot read the parameter `{text}`") };
    let (shape, length) = bracketed(shape, '[', ']');
    let (shape, room) = bracketed(shape, '(', ')');
    Parameter { name: name.trim_end_matches(':'), direction, kind: kind(shape), length, room, marks: marks.to_vec() }
}

fn parse_constants() -> Vec<Constant> {
    let mut c_type = "";
    let mut constants = Vec::new();
    for row in rows(CONSTANT_TABLE) {
        match (bracketed(row, '[', ']').1, &words(row)[..]) {
            (Some(heading), _) => c_type = heading,
            (_, [_, "=", _]) => {}
            (_, &[name, a, b, c]) => constants.push(Constant { name, c_type, values: [a, b, c].map(parse_value) }),
            _ => panic!("cannot read the constant `{row}`"),
        }
    }
    constants
}

fn parse_value(text: Text) -> Value {
    if let Some(symbol) = text.strip_prefix('&') {
        let (name, fortran) = symbol.split_once('/').map_or((symbol, None), |(a, b)| (a, Some(number(b) as i32)));
        return Value::Symbol { name, fortran };
    }
    match bracketed(text, '(', ')') {
        ("-", _) => Value::Absent,
        ("own", Some(value)) => Value::Own(number(value)),
        ("var", Some(value)) => Value::Variable(number(value)),
        _ => Value::Number(number(text)),
    }
}
