use rampion_codegen::{Bodies, constants, fortran, shims, write};

fn main() {
    write("constants.rs", &constants());
    let optimized = std::env::var("OPT_LEVEL").is_ok_and(|level| level != "0");
    write("shims.rs", &shims(&Bodies::read("src/calls".as_ref()), optimized));
    write("fortran.rs", &fortran::shims());
}
