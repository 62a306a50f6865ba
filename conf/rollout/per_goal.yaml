name: per_goal
per_goal: true
