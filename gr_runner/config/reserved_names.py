"""The built-in files of the first release. A user's file may take any other name, even one that we add later."""

_OPTIONS = {
    "algorithm": "a2c crossq ddpg dqn ppo q_learning qrdqn recurrent_ppo sac td3 tqc trpo",
    "": "config launcher_presets",
    "curiosity": "forward inverse none random",
    "env": (
        "bit_flipping gym minigrid_crossing minigrid_lava panda_reach parking point_maze_four_rooms "
        "point_maze_obstacles "
    ),
    "experiment": "algorithm_comparison curiosity guidance noise_study panda_stock paper paper_subset smoke",
    "hydra/help": "gr_runner",
    "noise": "epsilon gaussian none random_optimalism",
    "recipe/bit_flipping": "dqn",
    "recipe/minigrid_crossing": "q_learning",
    "recipe/minigrid_lava": "q_learning",
    "recipe/panda_reach": "ppo sac td3",
    "recipe/parking": "sac",
    "recipe/per_goal/panda_reach": "ppo sac td3",
    "recipe/per_goal/point_maze_obstacles": "ppo sac td3",
    "recipe/point_maze_four_rooms": "sac",
    "recipe/point_maze_obstacles": "ppo sac td3",
    "recognizer": "aura bayes draco graml graql nearest_goal none",
    "rollout": "free goal_conditioned per_goal transfer",
}
RESERVED = frozenset(f"{group}/{name}".lstrip("/") for group, names in _OPTIONS.items() for name in names.split())
