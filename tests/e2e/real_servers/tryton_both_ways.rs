//! Customers both ways between Tryton and a shop.
