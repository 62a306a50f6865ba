"""The domains: each builds a simulator, sets and checks goals, and says how to measure and draw its episodes."""
