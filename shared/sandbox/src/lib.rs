//! A simulated ERP and shop, for the demo and the tests.
