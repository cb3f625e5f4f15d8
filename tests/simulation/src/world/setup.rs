//! What the operator has configured, and which shop stands behind each address that the target has had.

use jiff::Timestamp;

pub(crate) struct Setup {
    pub edition: u32,
    /// When the active configuration was applied. `None` while another is being applied.
    pub since: Option<Timestamp>,
    /// By address. The last is the configured one.
    shops: Vec<usize>,
}

impl Default for Setup {
    fn default() -> Self {
        Self { edition: 1, since: None, shops: vec![0] }
    }
}

impl Setup {
    pub(crate) fn address(&self) -> usize {
        self.shops.len() - 1
    }

    pub(crate) fn shop_at(&self, address: usize) -> usize {
        self.shops[address]
    }

    pub(crate) fn shop(&self) -> usize {
        self.shop_at(self.address())
    }

    /// Behind the new address stands the present shop, or an empty one.
    pub(crate) fn add_address(&mut self, is_same_shop: bool) {
        self.shops.push(self.shop() + usize::from(!is_same_shop));
    }
}
