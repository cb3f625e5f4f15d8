mod cost;
mod damage;
mod model;
mod parse;
mod policy;
mod support;
