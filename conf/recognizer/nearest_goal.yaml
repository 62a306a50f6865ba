name: nearest_goal
_target_: gr_runner.recognition.nearest_goal.NearestGoal
