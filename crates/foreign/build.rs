use rampion_codegen::{Bodies, missing, write};

fn main() {
    write("missing.rs", &format!("&{:?}", missing(&Bodies::read("../capi/src/calls".as_ref()))));
}
