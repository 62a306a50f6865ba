name: goal_conditioned
