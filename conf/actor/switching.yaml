# Wants another candidate at first, and changes its mind.
name: switching
_target_: gr_runner.actors.indirect.Switching
share: 0.6  # Of the way to that candidate
base: null  # planner or agent. Null is the planner where the environment has one.
temperature: 0.0  # The planner's
