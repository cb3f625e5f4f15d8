//! What every source and every target must do, asked of each system's twin.
//!
//! A system joins by calling [`suite!`] with its adapters. Where it lacks an ability, its adapter states that, and the
//! case asserts that the connector says so too.

mod adapter;
mod generic;
pub(crate) mod reader;
mod rig;
pub(crate) mod source;
pub(crate) mod source_failures;
pub(crate) mod target;
pub(crate) mod target_failures;

pub(crate) use self::adapter::*;
pub(crate) use self::rig::text;
pub(crate) use self::target::Writer;

/// `suite!(source NAME: ADAPTER)` or `suite!(target NAME: ADAPTER)` defines the module `NAME`, with a test for each
/// case.
macro_rules! suite {
    (source $name:ident: $adapter:expr) => {
        suite!(@tests $name $adapter, {
            source: [
                every_row_comes_once_over_several_pages,
                an_empty_entity_has_no_rows,
                another_process_resumes_a_cursor,
                no_untouched_row_is_lost_when_others_change_between_pages,
                changes_since_a_position_come_with_their_ties,
                a_delete_is_named_only_by_a_source_with_a_feed,
                keys_are_read_in_the_shape_of_pages,
                a_hostile_key_is_read_as_that_key,
                numbers_keep_every_digit,
            ],
            source_failures: [
                a_failed_read_is_an_error_and_never_an_empty_page,
                a_429_is_throttled_until_the_stated_time,
                wrong_credentials_need_a_person,
                no_secret_is_in_a_page_or_an_error,
            ],
        });
    };
    (target $name:ident: $adapter:expr) => {
        suite!(@tests $name $adapter, {
            target: [
                what_it_cannot_do_is_stated_and_refused,
                a_record_is_written_found_updated_and_deleted,
                a_hostile_id_addresses_only_its_record,
                a_record_that_a_person_made_is_taken_over,
                a_repeated_write_changes_nothing,
                a_record_that_is_gone_is_not_found,
                numbers_keep_every_digit,
            ],
            reader: [
                what_was_written_is_listed_and_got_under_its_id,
                a_direct_edit_shows_and_a_deleted_record_is_absent,
                a_failed_read_is_neither_an_empty_list_nor_an_absence,
                an_update_writes_the_record_with_its_id,
                a_stale_etag_writes_nothing,
            ],
            target_failures: [
                a_refused_record_keeps_the_answer_and_has_not_applied,
                a_write_whose_answer_is_lost_is_sent_once_and_found_again,
                an_outage_is_not_the_fault_of_the_record,
                a_broken_answer_is_neither_a_success_nor_an_absence,
                wrong_credentials_need_a_person,
                no_secret_is_in_an_error,
            ],
        });
    };
    (@tests $name:ident $adapter:expr, {$($file:ident: [$($case:ident,)+],)+}) => {
        mod $name {
            use super::*;
            $($(
                #[tokio::test]
                async fn $case() {
                    crate::conformance::$file::$case(|| $adapter).await;
                }
            )+)+
        }
    };
}
pub(crate) use suite;
