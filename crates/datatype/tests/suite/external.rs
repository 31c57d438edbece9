//! external32, against bytes worked out by hand.

use rampion_base::{ErrorClass, Result};
use rampion_datatype::{Datatype, Predefined as P};

use crate::named;

pub fn export(datatype: &Datatype, native: &[u8]) -> Result<Vec<u8>> {
    let count = native.len() / datatype.extent() as usize;
    let mut out = vec![0; count * datatype.external32_size()];
    // SAFETY: `native` holds `count` whole elements.
    assert_eq!(unsafe { datatype.pack_external32(native.as_ptr(), count, &mut out) }?, out.len());
    Ok(out)
}

pub fn import(datatype: &Datatype, external: &[u8]) -> Vec<u8> {
    let count = external.len() / datatype.external32_size();
    let mut native = vec![0; count * datatype.extent() as usize];
    // SAFETY: `native` holds `count` whole elements.
    assert_eq!(unsafe { datatype.unpack_external32(external, native.as_mut_ptr(), count) }, Ok(external.len()));
    native
}

fn check(datatype: &Datatype, native: &[&[u8]], external: &[&[u8]]) {
    // Enough elements to cross from one stage of conversion to the next.
    let (native, external) = (native.concat().repeat(2100), external.concat().repeat(2100));
    assert!(export(datatype, &native).unwrap() == external, "{datatype}");
    assert!(import(datatype, &external) == native, "{datatype}");
}

#[test]
fn values_are_big_endian_in_the_standards_sizes() {
    check(named(P::Int), &[&0x01020304i32.to_ne_bytes()], &[&[1, 2, 3, 4]]);
    check(named(P::Long), &[&(-2i64).to_ne_bytes()], &[&[255, 255, 255, 254]]);
    check(named(P::UnsignedLong), &[&0xffff_fffeu64.to_ne_bytes()], &[&[255, 255, 255, 254]]);
    check(named(P::Wchar), &[&0x9053u32.to_ne_bytes()], &[&[0x90, 0x53]]);
    check(named(P::Complex), &[&1f32.to_ne_bytes(), &2f32.to_ne_bytes()], &[&[0x3f, 0x80, 0, 0], &[0x40, 0, 0, 0]]);
    check(named(P::LongInt), &[&5i64.to_ne_bytes(), &6i32.to_ne_bytes(), &[0; 4]], &[&[0, 0, 0, 5, 0, 0, 0, 6]]);
    let minus_three = 0xc000_8000u128 << 96;
    check(named(P::Real16), &[&minus_three.to_ne_bytes()], &[&minus_three.to_be_bytes()]);
    let long_double = if cfg!(target_arch = "x86_64") { 0xc000_c000u128 << 48 } else { minus_three };
    check(named(P::LongDouble), &[&long_double.to_ne_bytes()], &[&minus_three.to_be_bytes()]);

    let record = Datatype::structure(&[1, 2], &[0, 2], &[named(P::Char), named(P::Short)]).unwrap();
    let records = Datatype::contiguous(3, &record).unwrap();
    check(&records, &[&[7, 0], &0x0102u16.to_ne_bytes(), &0x0304u16.to_ne_bytes()], &[&[7, 1, 2, 3, 4]]);
}

#[test]
fn what_does_not_fit_is_an_error() {
    for (kind, value) in [(P::Long, 1i64 << 31), (P::Long, -(1 << 31) - 1), (P::UnsignedLong, 1 << 32)] {
        assert_eq!(export(named(kind), &value.to_ne_bytes()).unwrap_err().class(), ErrorClass::Conversion);
    }
    // SAFETY: two integers are there to be read.
    let short = unsafe { named(P::Int).pack_external32([0u8; 8].as_ptr(), 2, &mut [0; 7]) };
    assert_eq!(short.unwrap_err().class(), ErrorClass::Truncate);
}
