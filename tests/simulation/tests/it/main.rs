mod scenarios;
mod seeds;
