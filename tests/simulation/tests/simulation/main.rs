mod loops;
mod losses;
mod retention;
mod scenarios;
mod seeds;
