fn main() {
    // The SQL is embedded, so a new file must cause a rebuild.
    println!("cargo:rerun-if-changed=sql");
}
