# Really wants another candidate, the decoy, at first, and then changes its mind.
name: switching
_target_: gr_runner.actors.indirect.Switching
share: 0.6  # How much of the way to the decoy it goes before turning
base: null  # planner or agent. Null is the planner where the environment has one.
temperature: 0.0  # The temperature of the planner that it steers
