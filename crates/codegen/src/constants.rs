//! The names of the constants and of the kinds of handle, as Rust enums.

use crate::spec::{self, CONSTANTS};
use crate::{comma_separated, emit};

/// `MPI_COMM_WORLD` is `COMM_WORLD`, and `MPI_2INT` is `TWO_INT`.
pub(crate) fn variant(name: &str) -> String {
    let bare = name.split_once('_').map_or(name, |(_, bare)| bare);
    bare.strip_prefix('2').map_or(bare.to_owned(), |rest| format!("TWO_{rest}"))
}

pub fn constants() -> String {
    let variants: Vec<_> = CONSTANTS.iter().map(|constant| variant(constant.name)).collect();
    let kinds: Vec<_> = spec::handle_kinds().map(|kind| kind.variant()).collect();
    let ranges = spec::handle_kinds().map(|kind| {
        let is_member = |constant: &&spec::Constant| constant.handle_kind().is_some_and(|its| its.name == kind.name);
        let first = CONSTANTS.iter().take_while(|constant| !is_member(constant)).count();
        format!("{first}..{}", first + CONSTANTS.iter().filter(is_member).count())
    });
    let names: Vec<_> = CONSTANTS.iter().map(|constant| constant.name).collect();

    let mut text = String::new();
    emit!(text, "/// MPI's constants, named without `MPI_`. [`Abi`] has their values.");
    emit!(text, "#[allow(non_camel_case_types)] #[derive(Clone, Copy, Debug, PartialEq, Eq)] #[repr(u16)]");
    emit!(text, "pub enum Constant {{ {} }}", variants.join(", "));
    emit!(text, "const CONSTANTS: usize = {};", variants.len());
    let all = comma_separated(variants.iter().map(|variant| format!("Constant::{variant}")));
    emit!(text, "static ALL: [Constant; CONSTANTS] = [{all}];");
    emit!(text, "static NAMES: &str = {:?};", names.join(" "));
    emit!(text, "const SYNONYMS: &[(&str, &str)] = &{:?};", spec::synonyms().collect::<Vec<_>>());
    emit!(text, "/// The kinds of handle.\n#[derive(Clone, Copy, Debug, PartialEq, Eq)]");
    emit!(text, "pub enum Kind {{ {} }}", kinds.join(", "));
    emit!(text, "const PREDEFINED: [std::ops::Range<usize>; {}] = [{}];", kinds.len(), comma_separated(ranges));
    text
}
