//! Info objects. Each ABI has its own limits on keys and values.

use crate::prelude::*;

fn check_key<'a>(abi: &Abi, key: &'a str) -> Result<&'a str> {
    let (length, most) = (key.len(), abi.value(Constant::MAX_INFO_KEY) as usize - 1);
    ensure!((1..=most).contains(&length), InfoKey, "key has {length} characters, but it must have 1 to {most}");
    Ok(key)
}

pub fn info_create() -> Rc<Info> {
    Rc::default()
}

pub fn info_create_env() -> Rc<Info> {
    Rc::new(Info::of_command())
}

pub fn info_dup(info: &Info) -> Rc<Info> {
    Rc::new(info.clone())
}

pub fn info_free(info: Handle<Rc<Info>>) -> Result {
    info.take().map(drop)
}

pub fn info_set(abi: &Abi, info: &Info, key: &str, value: &str) -> Result {
    let (length, most) = (value.len(), abi.value(Constant::MAX_INFO_VAL) as usize);
    ensure!(length <= most, InfoValue, "value has {length} characters, but it may have at most {most}");
    check_key(abi, key).map(|key| info.set(key, value))
}

pub fn info_delete(abi: &Abi, info: &Info, key: &str) -> Result {
    info.delete(check_key(abi, key)?)
}

pub fn info_get(abi: &Abi, info: &Info, key: &str, _valuelen: usize, value: TextOut) -> Result<bool> {
    Ok(info.get(check_key(abi, key)?).map(|text| value.set(&text)).transpose()?.is_some())
}

pub fn info_get_valuelen(abi: &Abi, info: &Info, key: &str, valuelen: Ints<usize>) -> Result<bool> {
    let valuelen = valuelen.required()?;
    Ok(info.get(check_key(abi, key)?).map(|text| valuelen.set(text.len())).is_some())
}

pub fn info_get_string(abi: &Abi, info: &Info, key: &str, buflen: Ints<usize>, value: TextOut) -> Result<bool> {
    buflen.get()?;
    let Some(text) = info.get(check_key(abi, key)?) else { return Ok(false) };
    value.set(&text)?;
    buflen.set(text.len() + 1);
    Ok(true)
}

pub fn info_get_nkeys(info: &Info) -> usize {
    info.len()
}

pub fn info_get_nthkey(info: &Info, n: usize, key: TextOut) -> Result {
    key.set(&info.nth_key(n)?).map(drop)
}
