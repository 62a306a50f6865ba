# The exact posterior, given the run's true actor and noise. It is a ceiling, and no contestant.
name: oracle
_target_: gr_runner.evaluation.oracle.recognizer.Oracle
