mod loops;
mod scenarios;
mod seeds;
