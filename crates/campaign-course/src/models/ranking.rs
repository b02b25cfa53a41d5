//! How near a tool is to what a model needs.

const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

/// The positions of the `top` highest scores. Of equal ones, the first comes first.
pub fn best(scores: &[f64], top: usize) -> Vec<usize> {
    let mut positions = Vec::from_iter(0..scores.len());
    positions.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    positions.truncate(top);
    positions
}

pub fn cosine(a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    Some(dot(a, b) / (dot(a, a) * dot(b, b)).sqrt()).filter(|cosine| cosine.is_finite()).unwrap_or(-1.0)
}

/// The Okapi BM25 score of each text.
pub fn bm25(query: &str, texts: &[String]) -> Vec<f64> {
    let documents = Vec::from_iter(texts.iter().map(|text| words(text)));
    let count = documents.len() as f64;
    let mean_length = documents.iter().map(Vec::len).sum::<usize>() as f64 / count;
    let mut terms = words(query);
    terms.sort_unstable();
    terms.dedup();
    let mut scores = vec![0.0; documents.len()];
    for term in &terms {
        let hits =
            Vec::from_iter(documents.iter().map(|words| words.iter().filter(|word| *word == term).count() as f64));
        let having = hits.iter().filter(|hits| **hits > 0.0).count() as f64;
        // `libm` gives the same bits on every machine, as a replay needs.
        let rarity = libm::log(1.0 + (count - having + 0.5) / (having + 0.5));
        for (position, hits) in hits.into_iter().enumerate().filter(|(_, hits)| *hits > 0.0) {
            let length = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * documents[position].len() as f64 / mean_length;
            scores[position] += rarity * hits * (SATURATION + 1.0) / (hits + SATURATION * length);
        }
    }
    scores
}

/// In lower case. `getWeather` and `get_weather` have two, and in a script without spaces each character is one.
fn words(text: &str) -> Vec<String> {
    const FIRST_OF_CJK: char = '\u{2e80}';
    let mut spaced = String::new();
    let mut before = ' ';
    for c in text.chars() {
        if c.is_uppercase() && before.is_lowercase() || c.max(before) >= FIRST_OF_CJK {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
        before = c;
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
