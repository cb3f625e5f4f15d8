//! Where a partition's records go: its lane, the links that count there, and how records are addressed in the target.
//!
//! Planning, the brake and delivery all start from a [`BoundTarget`].

mod bindings;
mod destination;
mod footprint;
mod opposite;
mod owners;
mod record_address;
mod relinking;

pub(crate) use self::bindings::{
    BindingState, BindingStatus, Bindings, LinkHold, bind_all_links, bind_links, delivery_hold,
};
pub(crate) use self::destination::{BoundTarget, Destination, lane_trouble, table_definition};
pub(crate) use self::footprint::footprint_write;
pub(crate) use self::opposite::{opposite, opposite_entry};
pub(crate) use self::owners::{Owners, id_digest};
pub(crate) use self::record_address::{Addressing, RecordAddress, address_dependency, may_share};
pub(crate) use self::relinking::{Decided, Decision};
