/// Text that no template is read in. What a server wrote must never be expanded.
pub fn literal(text: &str) -> String {
    text.replace("${{", "${{ '${{' }}")
}
