fn main() {
    rampion_codegen::library(rampion_codegen::spec::Abi::Mpich);
}
