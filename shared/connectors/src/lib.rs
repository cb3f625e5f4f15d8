//! OData and REST systems as sources and targets.
