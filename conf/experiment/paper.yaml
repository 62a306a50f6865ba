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
  rooms_bayes: [env=point_maze_four_rooms, recognizer=bayes]
  rooms_draco: [env=point_maze_four_rooms, recognizer=draco]
  rooms_aura: [env=point_maze_four_rooms, recognizer=aura]
  rooms_graml: [env=point_maze_four_rooms, recognizer=graml]
  rooms_nearest_goal: [env=point_maze_four_rooms, recognizer=nearest_goal]
  obstacles_bayes: [env=point_maze_obstacles, recognizer=bayes]
  obstacles_draco: [env=point_maze_obstacles, recognizer=draco]
  obstacles_aura: [env=point_maze_obstacles, recognizer=aura]
  obstacles_graml: [env=point_maze_obstacles, recognizer=graml]
  obstacles_nearest_goal: [env=point_maze_obstacles, recognizer=nearest_goal]
  panda_bayes: [env=panda_reach, recognizer=bayes]
  panda_draco: [env=panda_reach, recognizer=draco]
  panda_aura: [env=panda_reach, recognizer=aura]
  panda_graml: [env=panda_reach, recognizer=graml]
  panda_nearest_goal: [env=panda_reach, recognizer=nearest_goal]
  crossing_bayes: [env=minigrid_crossing, recognizer=bayes]
  crossing_graql: [env=minigrid_crossing, recognizer=graql]
  crossing_graml: [env=minigrid_crossing, recognizer=graml]
  crossing_nearest_goal: [env=minigrid_crossing, recognizer=nearest_goal]
  lava_bayes: [env=minigrid_lava, recognizer=bayes]
  lava_graql: [env=minigrid_lava, recognizer=graql]
  lava_graml: [env=minigrid_lava, recognizer=graml]
  lava_nearest_goal: [env=minigrid_lava, recognizer=nearest_goal]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(1,6)
      env.task: L1,L2,L3,L4,L5
      pair: all
