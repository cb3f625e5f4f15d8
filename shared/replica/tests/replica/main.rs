mod cost;
mod damage;
mod export;
mod model;
mod parse;
mod policy;
mod support;
