"""One adapter for each domain: build it, check and set a goal, judge success, draw it."""
