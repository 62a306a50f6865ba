# @package _global_
# The benchmark: six environments × L1 to L5 × the recognizers that fit × five seeds.
rollout: {episodes: 20}
video: {episodes: 0}
tracking: {experiment: paper}
pairs:
  parking_bayes: [env=parking, recognizer=bayes]
  parking_draco: [env=parking, recognizer=draco]
  parking_aura: [env=parking, recognizer=aura]
  parking_graml: [env=parking, recognizer=graml]
  parking_nearest_goal: [env=parking, recognizer=nearest_goal]
  parking_neighbours: [env=parking, recognizer=neighbours]
  parking_lstm: [env=parking, recognizer=lstm]
  rooms_bayes: [env=point_maze_four_rooms, recognizer=bayes]
  rooms_draco: [env=point_maze_four_rooms, recognizer=draco]
  rooms_aura: [env=point_maze_four_rooms, recognizer=aura]
  rooms_graml: [env=point_maze_four_rooms, recognizer=graml]
  rooms_nearest_goal: [env=point_maze_four_rooms, recognizer=nearest_goal]
  rooms_neighbours: [env=point_maze_four_rooms, recognizer=neighbours]
  rooms_lstm: [env=point_maze_four_rooms, recognizer=lstm]
  rooms_cost_difference: [env=point_maze_four_rooms, recognizer=cost_difference]
  rooms_mirroring: [env=point_maze_four_rooms, recognizer=mirroring]
  rooms_inverse_planning: [env=point_maze_four_rooms, recognizer=inverse_planning]
  obstacles_bayes: [env=point_maze_obstacles, recognizer=bayes]
  obstacles_draco: [env=point_maze_obstacles, recognizer=draco]
  obstacles_aura: [env=point_maze_obstacles, recognizer=aura]
  obstacles_graml: [env=point_maze_obstacles, recognizer=graml]
  obstacles_nearest_goal: [env=point_maze_obstacles, recognizer=nearest_goal]
  obstacles_neighbours: [env=point_maze_obstacles, recognizer=neighbours]
  obstacles_lstm: [env=point_maze_obstacles, recognizer=lstm]
  obstacles_cost_difference: [env=point_maze_obstacles, recognizer=cost_difference]
  obstacles_mirroring: [env=point_maze_obstacles, recognizer=mirroring]
  obstacles_inverse_planning: [env=point_maze_obstacles, recognizer=inverse_planning]
  panda_bayes: [env=panda_reach, recognizer=bayes]
  panda_draco: [env=panda_reach, recognizer=draco]
  panda_aura: [env=panda_reach, recognizer=aura]
  panda_graml: [env=panda_reach, recognizer=graml]
  panda_nearest_goal: [env=panda_reach, recognizer=nearest_goal]
  panda_neighbours: [env=panda_reach, recognizer=neighbours]
  panda_lstm: [env=panda_reach, recognizer=lstm]
  panda_cost_difference: [env=panda_reach, recognizer=cost_difference]
  panda_mirroring: [env=panda_reach, recognizer=mirroring]
  panda_inverse_planning: [env=panda_reach, recognizer=inverse_planning]
  crossing_bayes: [env=minigrid_crossing, recognizer=bayes]
  crossing_graql: [env=minigrid_crossing, recognizer=graql]
  crossing_graml: [env=minigrid_crossing, recognizer=graml]
  crossing_nearest_goal: [env=minigrid_crossing, recognizer=nearest_goal]
  crossing_neighbours: [env=minigrid_crossing, recognizer=neighbours]
  crossing_lstm: [env=minigrid_crossing, recognizer=lstm]
  crossing_cost_difference: [env=minigrid_crossing, recognizer=cost_difference]
  crossing_mirroring: [env=minigrid_crossing, recognizer=mirroring]
  crossing_inverse_planning: [env=minigrid_crossing, recognizer=inverse_planning]
  lava_bayes: [env=minigrid_lava, recognizer=bayes]
  lava_graql: [env=minigrid_lava, recognizer=graql]
  lava_graml: [env=minigrid_lava, recognizer=graml]
  lava_nearest_goal: [env=minigrid_lava, recognizer=nearest_goal]
  lava_neighbours: [env=minigrid_lava, recognizer=neighbours]
  lava_lstm: [env=minigrid_lava, recognizer=lstm]
  lava_cost_difference: [env=minigrid_lava, recognizer=cost_difference]
  lava_mirroring: [env=minigrid_lava, recognizer=mirroring]
  lava_inverse_planning: [env=minigrid_lava, recognizer=inverse_planning]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(1,6)
      env.task: L1,L2,L3,L4,L5
      pair: all
