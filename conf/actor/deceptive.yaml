# Heads for another candidate, the decoy, and then turns to its goal.
name: deceptive
_target_: gr_runner.actors.indirect.Deceptive
share: 0.6  # How much of the way to the decoy it goes before turning
base: null  # planner or agent. Null is the planner where the environment has one.
temperature: 0.0  # The temperature of the planner that it steers
