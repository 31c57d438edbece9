fn main() {
    println!("cargo::rerun-if-changed=src/wide.c");
    cc::Build::new().file("src/wide.c").compile("rampion_wide");
}
