mod job;
mod ordering;
mod promises;
