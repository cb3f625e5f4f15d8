mod loops;
mod retention;
mod scenarios;
mod seeds;
