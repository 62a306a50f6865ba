# @package _global_
# The jobs of the benchmark rl_agents, as a plain sweep: L1 and L5, five actors, and two sets of recognizer agents that all the actors share.
# Nothing may be fitted or developed on these seeds.
defaults:
  - paper
  - _self_

recognizer: {seed: 3100}
pairs:  # The second set, for the recognizers that have agents
  parking_bayes_2: [env=parking, recognizer=bayes, recognizer.seed=3200]
  parking_draco_2: [env=parking, recognizer=draco, recognizer.seed=3200]
  parking_aura_2: [env=parking, recognizer=aura, recognizer.seed=3200]
  parking_graml_2: [env=parking, recognizer=graml, recognizer.seed=3200]
  parking_neighbours_2: [env=parking, recognizer=neighbours, recognizer.seed=3200]
  parking_lstm_2: [env=parking, recognizer=lstm, recognizer.seed=3200]
  rooms_bayes_2: [env=point_maze_four_rooms, recognizer=bayes, recognizer.seed=3200]
  rooms_draco_2: [env=point_maze_four_rooms, recognizer=draco, recognizer.seed=3200]
  rooms_aura_2: [env=point_maze_four_rooms, recognizer=aura, recognizer.seed=3200]
  rooms_graml_2: [env=point_maze_four_rooms, recognizer=graml, recognizer.seed=3200]
  obstacles_bayes_2: [env=point_maze_obstacles, recognizer=bayes, recognizer.seed=3200]
  obstacles_draco_2: [env=point_maze_obstacles, recognizer=draco, recognizer.seed=3200]
  obstacles_aura_2: [env=point_maze_obstacles, recognizer=aura, recognizer.seed=3200]
  obstacles_graml_2: [env=point_maze_obstacles, recognizer=graml, recognizer.seed=3200]
  panda_bayes_2: [env=panda_reach, recognizer=bayes, recognizer.seed=3200]
  panda_draco_2: [env=panda_reach, recognizer=draco, recognizer.seed=3200]
  panda_aura_2: [env=panda_reach, recognizer=aura, recognizer.seed=3200]
  panda_graml_2: [env=panda_reach, recognizer=graml, recognizer.seed=3200]
  crossing_bayes_2: [env=minigrid_crossing, recognizer=bayes, recognizer.seed=3200]
  crossing_graql_2: [env=minigrid_crossing, recognizer=graql, recognizer.seed=3200]
  crossing_graml_2: [env=minigrid_crossing, recognizer=graml, recognizer.seed=3200]
  lava_bayes_2: [env=minigrid_lava, recognizer=bayes, recognizer.seed=3200]
  lava_graql_2: [env=minigrid_lava, recognizer=graql, recognizer.seed=3200]
  lava_graml_2: [env=minigrid_lava, recognizer=graml, recognizer.seed=3200]
hydra:
  sweeper:
    params:
      seed: range(3001,3006)
      env.task: L1,L5
