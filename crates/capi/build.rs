use rampion_codegen::{Bodies, constants, shims, write};

fn main() {
    write("constants.rs", &constants());
    write("shims.rs", &shims(&Bodies::read("src/calls".as_ref())));
}
