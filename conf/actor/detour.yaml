# Goes by way of a drawn waypoint.
name: detour
_target_: gr_runner.actors.indirect.Detour
stretch: 1.5  # Its length over the shortest
base: null  # planner or agent. Null is the planner where the environment has one.
temperature: 0.0  # The planner's
