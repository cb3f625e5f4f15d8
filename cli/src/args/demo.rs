//! The argument of `demo`.

use clap::ValueEnum;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum DemoName {
    /// SAP Business One's items, prices and stock to Magento by events, and orders back
    SapMagento,
    /// The ledgers of 50 divisions of Exact Online, by trickle
    ExactLedger,
    /// A Business Central catalog with variants, and its customers, to Magento
    BusinessCentralMagento,
}
