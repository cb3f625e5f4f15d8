//! Gives records their turns, several at a time.

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use crate::error::Result;

/// Gives whether each had its turn. When the store throttles, no further turn begins, but those under way go on:
/// giving up a create that was sent would leave its outcome unknown.
pub(super) async fn take_turns(turns: Vec<impl Future<Output = Result<bool>>>, at_once: usize) -> Result<bool> {
    let mut waiting = turns.into_iter();
    let mut under_way: FuturesUnordered<_> = waiting.by_ref().take(at_once).collect();
    let mut outcome = Ok(true);
    while let Some(turn) = under_way.next().await {
        match (turn, &mut outcome) {
            (Ok(had_turn), Ok(all_had_turns)) => {
                *all_had_turns &= had_turn;
                under_way.extend(waiting.next());
            }
            (Ok(_), Err(_)) => {}
            (Err(error), _) if error.is_busy() => outcome = Err(error),
            (Err(error), _) => return Err(error),
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use erpsync_core::store::StoreError;

    use super::*;

    #[tokio::test]
    async fn a_throttled_turn_lets_those_under_way_end_and_no_other_begin() {
        let ended = &RefCell::new(Vec::new());
        let turn = |number: usize| async move {
            if number == 1 {
                return Err(StoreError::Busy("throttled".into()).into());
            }
            tokio::task::yield_now().await;
            ended.borrow_mut().push(number);
            Ok(true)
        };
        assert!(take_turns((0..6).map(turn).collect(), 3).await.is_err_and(|error| error.is_busy()));
        ended.borrow_mut().sort_unstable();
        assert_eq!(*ended.borrow(), [0, 2]);
    }
}
