//! Tells text that a person would write from text that was drawn at random.

const LONGEST_WORD: usize = 15;

/// Splits at anything but letters and digits, where a capital follows a small letter, and around digits.
pub fn pieces(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let belong_together = |a: &u8, b: &u8| {
        a.is_ascii_digit() == b.is_ascii_digit() && !(a.is_ascii_lowercase() && b.is_ascii_uppercase())
    };
    text.split(|byte| !byte.is_ascii_alphanumeric()).flat_map(move |run| run.chunk_by(belong_together))
}

/// Whether these letters can be said.
fn is_word(piece: &[u8]) -> bool {
    let is_vowel = |byte: &u8| b"aeiouy".contains(&byte.to_ascii_lowercase());
    let has_one_case = piece.iter().skip(1).all(u8::is_ascii_lowercase) || piece.iter().all(u8::is_ascii_uppercase);
    (2..=LONGEST_WORD).contains(&piece.len())
        && piece.iter().all(u8::is_ascii_alphabetic)
        && has_one_case
        && piece.iter().any(is_vowel)
        && piece.split(is_vowel).all(|consonants| consonants.len() <= 4)
}

/// Whether a longer text is made of words, as `OrderProcessingQueue` and `SK-Chirp3-HD-Achernar` are.
pub fn is_wordy(text: &[u8]) -> bool {
    let in_words: usize = pieces(text).filter(|piece| piece.len() >= 3 && is_word(piece)).map(<[u8]>::len).sum();
    let long_words = pieces(text).filter(|piece| piece.len() >= 5 && is_word(piece)).count();
    // A short part between separators, such as `HD` or `v2`, is an abbreviation.
    let parts = text.split(|byte| !byte.is_ascii_alphanumeric()).filter(|part| part.len() > 2);
    let length: usize = parts.map(<[u8]>::len).sum();
    long_words >= 2 && in_words * 100 >= length * 88
}

/// Whether each part between separators is a short word or number, or both, as in `oauth2.0` and `PA-2024-001`.
pub fn is_label(text: &[u8]) -> bool {
    let is_plain = |part: &[u8]| {
        part.len() <= 8 && pieces(part).count() <= 2 && !(pieces(part).count() == 2 && part[0].is_ascii_digit())
    };
    let parts: Vec<&[u8]> = text.split(|byte| b".-_".contains(byte)).collect();
    text.len() < 20
        && parts.len() > 1
        && parts.into_iter().all(|part| part.iter().all(u8::is_ascii_alphanumeric) && is_plain(part))
}

/// Whether it is a word or a short identifier, such as `postgres`, `created_at` or `apiKey`. A passphrase is not.
pub fn is_ordinary(text: &[u8]) -> bool {
    let is_identifier = text.iter().all(|byte| byte.is_ascii_alphabetic() || *byte == b'_');
    let (most_pieces, most_bytes) = if is_identifier { (3, 20) } else { (2, 16) };
    let is_piece = |piece: &[u8]| {
        is_word(piece) || piece.len() <= 3 && piece.iter().all(u8::is_ascii_lowercase) && text.contains(&b'_')
    };
    text.len() <= most_bytes
        && text.iter().all(|byte| byte.is_ascii_alphabetic() || b"_-.".contains(byte))
        && (1..=most_pieces).contains(&pieces(text).count())
        && pieces(text).all(is_piece)
}

pub fn is_placeholder(secret: &[u8]) -> bool {
    const SIGNS: [&str; 12] = [
        "example",
        "placeholder",
        "redacted",
        "changeme",
        "xxxxxx",
        "000000000000",
        "your-",
        "your_",
        "-here",
        "_here",
        "dummy-",
        "dummy_",
    ];
    let lower = String::from_utf8_lossy(secret).to_lowercase();
    // In a long random token a short sign turns up by chance, but then not all in one letter case.
    let spelled = |sign: &str| {
        [sign.to_owned(), sign.to_uppercase()]
            .iter()
            .any(|sign| memchr::memmem::find(secret, sign.as_bytes()).is_some())
    };
    SIGNS.iter().any(|sign| lower.contains(sign) && (sign.len() > 6 || spelled(sign)))
}

/// Whether `secret` looks drawn at random rather than made of words.
pub fn looks_generated(secret: &[u8]) -> bool {
    let has = |part: &[u8], class: fn(&u8) -> bool| part.iter().any(class);
    let random_run = secret.split(|byte| !byte.is_ascii_alphanumeric()).any(|run| {
        run.len() >= 24 || run.len() >= 16 && (has(run, u8::is_ascii_digit) || has(&run[1..], u8::is_ascii_uppercase))
    });
    let count = |class: fn(&u8) -> bool| secret.iter().filter(|byte| class(byte)).count();
    let mixed =
        count(u8::is_ascii_uppercase) >= 4 && count(u8::is_ascii_lowercase) >= 4 && has(secret, u8::is_ascii_digit);
    (random_run || mixed && secret.len() >= 20) && !is_placeholder(secret) && !is_wordy(secret)
}
