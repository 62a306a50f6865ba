# Goes by way of a random waypoint.
name: detour
_target_: gr_runner.actors.indirect.Detour
stretch: 1.5  # The path's length, as a multiple of the shortest
base: null  # planner or agent. Null is the planner where the environment has one.
temperature: 0.0  # The temperature of the planner that it steers
