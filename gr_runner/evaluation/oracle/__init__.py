"""The oracle: the exact posterior, given the run's true actor and noise.

It is the only recognizer that is told the actor. It lies above `recognition`, so that no other one can import it.
"""
