use erpsync_core::store::Expect::Absent;
use erpsync_core::store::{ItemKey, Range, Revision, Write, limits};

use crate::subject::{Subject, everything, key, names, put, seed};

on_every_store!(
    many_keys_are_answered_in_order_with_repeats_and_gaps,
    names_are_ordered_by_their_bytes,
    every_mix_of_prefix_after_direction_and_limit_gives_the_right_names,
    odd_characters_are_only_text,
    collections_do_not_overlap,
    a_range_of_several_megabytes_is_complete,
    a_key_that_cannot_be_stored_is_simply_not_found,
);

async fn many_keys_are_answered_in_order_with_repeats_and_gaps(store: &Subject) {
    let stored: Vec<_> = (0..250).step_by(2).map(|number| number.to_string()).collect();
    seed(&**store, &stored).await;
    let asked: Vec<_> = (0..250).rev().chain([4, 4, 5, 5, 248]).map(|number| key(&number.to_string())).collect();
    let answers = store.get_many(&asked).await.unwrap();
    let found: Vec<_> = answers.iter().map(|item| Some(&item.as_ref()?.key)).collect();
    let expected: Vec<_> = asked.iter().map(|key| stored.contains(&key.name).then_some(key)).collect();
    assert_eq!(found, expected);
    assert_eq!(store.get_many(&[]).await, Ok(vec![]));
}

async fn names_are_ordered_by_their_bytes(store: &Subject) {
    // UTF-16 would put the emoji before U+FF21.
    seed(&**store, &["a", "\u{1F600}", "9", "ä", "B", "\u{FF21}", "10", "a b", "a-", "z"]).await;
    let expected = ["10", "9", "B", "a", "a b", "a-", "z", "ä", "\u{FF21}", "\u{1F600}"];
    assert_eq!(names(&**store, &everything()).await, expected);
}

async fn every_mix_of_prefix_after_direction_and_limit_gives_the_right_names(store: &Subject) {
    let stored = ["a", "b", "b\0", "b/1", "b/2", "b/3", "b\u{10FFFF}", "b\u{10FFFF}z", "c"];
    seed(&**store, &stored).await;
    let too_long = format!("b/2{}", "x".repeat(limits::NAME_BYTES));
    let afters = ["", "a", "b", "b/", "b/1", "b/15", "b/3", "b0", "c", "d", &too_long];
    for prefix in ["", "b", "b/", "b/2", "b\u{10FFFF}", "x", &too_long] {
        for after in afters.map(Some).into_iter().chain([None]) {
            for (descending, limit) in [(false, 0), (false, 2), (false, 99), (true, 2), (true, 99)] {
                let is_past =
                    |name: &str| after.is_none_or(|after| if descending { name < after } else { name > after });
                let mut expected: Vec<_> =
                    stored.into_iter().filter(|name| name.starts_with(prefix) && is_past(name)).collect();
                if descending {
                    expected.reverse();
                }
                expected.truncate(limit);
                let range =
                    Range { prefix: prefix.into(), after: after.map(Into::into), descending, limit, ..everything() };
                assert_eq!(names(&**store, &range).await, expected, "{range:?}");
            }
        }
    }
}

async fn odd_characters_are_only_text(store: &Subject) {
    let odd =
        ["O'B/1 #2+ä%", "%", "_", "*", "[a]", "\\", "\"", "\0", "\r\n", " ", ":prefix", "x", "X", "e\u{301}", "é"];
    seed(&**store, &odd).await;
    for name in odd {
        assert_eq!(store.get(&key(name)).await.unwrap().unwrap().key, key(name));
        assert_eq!(names(&**store, &Range { prefix: name.into(), ..everything() }).await, [name]);
    }
}

async fn collections_do_not_overlap(store: &Subject) {
    let keys = [("a", "bc"), ("ab", "c"), ("A", "bc"), ("a\0", "bc"), ("O'B/1 #2+ä%", "bc")];
    let keys = keys.map(|(collection, name)| ItemKey::new(collection, name));
    store.commit(Revision(1), &keys.clone().map(|key| Write::put(key, &0, Absent))).await.unwrap();
    for key in keys {
        let items = store.range(&Range { collection: key.collection.clone(), ..everything() }).await.unwrap();
        assert_eq!(items.into_iter().map(|item| item.key).collect::<Vec<_>>(), [key]);
    }
}

async fn a_range_of_several_megabytes_is_complete(store: &Subject) {
    let stored = ["a", "b", "c", "d", "e", "f", "g", "h"];
    store.commit(Revision(1), &stored.map(|name| put(name, vec![7; 300_000], Absent))).await.unwrap();
    assert_eq!(names(&**store, &everything()).await, stored);
    let backwards = Range { descending: true, limit: 6, ..everything() };
    assert_eq!(names(&**store, &backwards).await, ["h", "g", "f", "e", "d", "c"]);
}

async fn a_key_that_cannot_be_stored_is_simply_not_found(store: &Subject) {
    let long = "x".repeat(3000);
    for key in [key(""), key(&long), ItemKey::new("", "a"), ItemKey::new(&long, "a")] {
        assert_eq!(store.get(&key).await, Ok(None));
        assert_eq!(store.range(&Range { collection: key.collection.clone(), ..everything() }).await, Ok(vec![]));
        assert_eq!(store.get_many(&[key]).await, Ok(vec![None]));
    }
}
