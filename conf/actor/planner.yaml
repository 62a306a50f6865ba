# Follows a shortest path, with no training.
name: planner
_target_: gr_runner.actors.planner.Planner
temperature: 0.0  # Above 0, the planner sometimes takes a worse move.
