"""A sweep: checking its jobs, handing them to a Hydra launcher, and keeping the books."""
