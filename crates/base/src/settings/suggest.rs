//! Finds the word that a user meant.

/// The known word closest to `word`, if it is close enough to be a slip.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let limit = (word.len() / 3).clamp(1, 3);
    let similar = known.into_iter().filter(|known| known.len().abs_diff(word.len()) <= limit);
    let lowercase = word.to_lowercase();
    let (edits, best) = similar.map(|known| (strsim::osa_distance(&lowercase, &known.to_lowercase()), known)).min()?;
    (edits <= limit).then_some(best)
}

/// The end of a message about an unknown word: the nearest known one, or else all of them.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match nearest(word, known.iter().copied()) {
        Some(near) => format!("did you mean {near}?"),
        None => format!("the choices are {}", known.join(", ")),
    }
}
