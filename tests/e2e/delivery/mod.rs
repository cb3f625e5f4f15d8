//! Writing records to a target. The tests of the queue, which also run on DynamoDB, lie one folder up.

mod identity;
mod odata_target;
mod outages;
mod ownership;
mod responses;
mod target_changes;
