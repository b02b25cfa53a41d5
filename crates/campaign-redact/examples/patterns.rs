//! Prints the built-in patterns, one a line, so that the benchmark can give them to `rg`.

fn main() {
    campaign_redact::built_in_patterns().for_each(|pattern| println!("{pattern}"));
}
