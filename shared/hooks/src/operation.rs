//! Maps a sender's word for an operation, such as `order.updated`, to created, changed or deleted.

use erpsync_core::events::EventOperation::{self, Changed, Created, Deleted};

const WORDS: &[(EventOperation, &[&str])] = &[
    (Created, &["create", "created", "creation", "insert", "inserted", "add", "added", "new"]),
    (Changed, &["change", "changed", "update", "updated", "modify", "modified", "edit", "edited"]),
    (Deleted, &["delete", "deleted", "deletion", "remove", "removed", "destroy", "destroyed", "unlink"]),
];

/// The last known word decides, as in `new_order.updated` or `ItemDeleted`. With none, the record has changed.
pub fn operation(text: &str) -> EventOperation {
    let mut spaced = String::new();
    let mut after_lower_case = false;
    for character in text.chars() {
        if after_lower_case && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower_case = character.is_ascii_lowercase();
        spaced.push(character.to_ascii_lowercase());
    }
    let mut words = spaced.rsplit(|character: char| !character.is_alphabetic());
    let known = words.find_map(|word| WORDS.iter().find(|(_, words)| words.contains(&word)));
    known.map_or(Changed, |(operation, _)| *operation)
}
