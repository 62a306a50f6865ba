# Makes for another candidate, then turns to its goal.
name: deceptive
_target_: gr_runner.actors.indirect.Deceptive
share: 0.6  # Of the way to that candidate
base: null  # planner or agent. Null is the planner where the environment has one.
temperature: 0.0  # The planner's
