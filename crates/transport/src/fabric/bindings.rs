//! Declares a C library's structures, constants and functions, under their C names.

/// A structure may be a prefix of the real one. An ignored test holds all of them against the `headers`.
macro_rules! bindings {
    (
        library $file:literal, headers $headers:literal;
        $(struct $struct:ident { $($field:ident: $field_type:ty),* $(,)? })*
        $(const $constant:ident: $constant_type:ty = $value:expr;)*
        $(fn $function:ident($($parameter:ty),*) $(-> $result:ty)?;)*
    ) => {
        $(#[repr(C)] pub struct $struct { $(pub $field: $field_type),* })*
        $(pub const $constant: $constant_type = $value;)*

        pub struct Library {
            $(pub $function: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Library {
            /// It is never unloaded.
            pub fn load() -> Result<Self, String> {
                use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
                // SAFETY: the functions have these signatures, and RTLD_NODELETE keeps them in memory.
                let load = || unsafe {
                    let library = Library::open(Some($file), RTLD_NOW | RTLD_LOCAL | libc::RTLD_NODELETE)?;
                    Ok(Self { $($function: *library.get(stringify!($function).as_bytes())?,)* })
                };
                load().map_err(|cause: libloading::Error| cause.to_string())
            }
        }

        #[test]
        #[ignore = "needs the library's headers"]
        fn layouts_and_constants_match_the_headers() {
            let mut claims = vec![$(format!("({}) == {}", stringify!($constant), $constant)),*];
            $($(
                let name = stringify!($struct);
                let (kind, field) = (if name.ends_with("_t") { "" } else { "struct" }, stringify!($field));
                let (field, offset) = (field.trim_start_matches("r#"), std::mem::offset_of!($struct, $field));
                claims.push(format!("offsetof({kind} {name}, {field}) == {offset}"));
                claims.push(format!("sizeof((({kind} {name} *)0)->{field}) == {}", size_of::<$field_type>()));
            )*)*
            $(claims.push(format!("sizeof(&{})", stringify!($function)));)*
            $crate::fabric::bindings::assert_in_c($headers, &claims);
        }
    };
}

pub(crate) use bindings;

/// An entry of a table of functions that is never called.
pub type Unused = *const std::ffi::c_void;

/// # Safety
/// `text` is null or a C string.
pub unsafe fn string(text: *const std::ffi::c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { std::ffi::CStr::from_ptr(text) }.to_string_lossy().into() }
}

#[cfg(test)]
pub fn assert_in_c(headers: &str, claims: &[String]) {
    use std::io::Write;
    let mut compiler = std::process::Command::new("cc");
    compiler.args(headers.split(' ').flat_map(|header| ["-include", header])).args(["-w", "-fsyntax-only", "-xc", "-"]);
    let mut compiler = compiler.stdin(std::process::Stdio::piped()).spawn().unwrap();
    for claim in claims {
        writeln!(compiler.stdin.as_ref().unwrap(), "_Static_assert({claim}, {claim:?});").unwrap();
    }
    assert!(compiler.wait().unwrap().success());
}
