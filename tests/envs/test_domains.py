"""Each domain against gr-envs, step for step, and its own promises."""

import gymnasium as gym
import numpy as np
import pytest
from support import SMOKE, plan, refusal, same_episode

import gr_runner
from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.noise import Epsilon
from gr_runner.actors.protocol import PolicyActor
from gr_runner.plotting import video
from gr_runner.tools import console

DOMAINS = [
    "point_maze_obstacles",
    "point_maze_four_rooms",
    "panda_reach",
    "parking",
    "minigrid_crossing",
    "minigrid_lava",
    "bit_flipping",
]


def reference(env_id):
    with console.silenced():
        import gr_envs  # noqa: F401

        return gym.make(env_id)


def held_actions(space, seed, steps, hold):
    space.seed(seed)
    return [action for _ in range(steps // hold) for action in [space.sample()] * hold]


@pytest.mark.parametrize(
    ("name", "env_id", "goal"),
    [
        ("point_maze_obstacles", "PointMaze-ObstaclesEnvDense-11x11-Goal-7x4", (7, 4)),
        ("point_maze_four_rooms", "PointMaze-FourRoomsEnvDense-11x11-Goal-4x4", (4, 4)),
    ],
)
def test_the_mazes_match_gr_envs(name, env_id, goal):
    domain, theirs = plan(f"env={name}").domain, reference(env_id)
    theirs.unwrapped.position_noise_range = 0
    ours = domain.make()
    for seed in range(4):
        assert np.array_equal(
            domain.reset(ours, goal, seed)["desired_goal"], theirs.reset(seed=seed)[0]["desired_goal"]
        )
        for action in held_actions(ours.action_space, seed, 800, 40):  # Long enough to hit walls at top speed.
            mine, other = ours.step(action), theirs.step(action)
            assert np.array_equal(mine[0]["observation"], other[0]["observation"])
            assert (mine[1], mine[2], mine[4]["success"]) == (
                pytest.approx(other[1], rel=1e-12),
                other[2],
                other[4]["success"],
            )


@pytest.mark.parametrize(
    ("name", "env_id", "goal"),
    [
        ("minigrid_lava", "MiniGrid-LavaCrossingS9N2-DynamicGoal-5x2-v0", (5, 2)),
        ("minigrid_crossing", "MiniGrid-SimpleCrossingS13N4-DynamicGoal-6x1-v0", (6, 1)),
    ],
)
def test_the_grids_match_gr_envs(name, env_id, goal):
    domain, theirs, rng = plan(f"env={name}").domain, reference(env_id).unwrapped, np.random.default_rng(0)
    ours, rewards = domain.make(), []
    assert (ours.action_space, domain.max_steps) == (theirs.action_space, theirs.max_steps)
    for seed in range(25):
        domain.reset(ours, goal, seed), theirs.reset(seed=seed)
        assert np.array_equal(ours.grid.encode(), theirs.grid.encode())
        for action in rng.choice(7, 120, p=[0.15, 0.15, 0.5, 0.05, 0.05, 0.05, 0.05]):
            mine, other = ours.step(action), theirs.step(action)
            assert (mine[0]["observation"].tolist(), *mine[1:4]) == ([*theirs.agent_pos, theirs.agent_dir], *other[1:4])
            rewards.append(mine[1])
            if mine[2]:
                break
    assert max(rewards) > 0


@pytest.mark.parametrize("spot", [1, 11, 21])
def test_parking_matches_gr_envs(spot):
    domain, theirs = plan("env=parking").domain, reference(f"Parking-S-14-PC--GI-{spot}-v0")
    ours, crashes = domain.make(), 0
    for seed in range(5):
        start, their_start = domain.reset(ours, spot, seed), theirs.reset()[0]
        assert all(np.array_equal(start[key], their_start[key]) for key in start)
        assert np.array_equal(start["desired_goal"], domain.goal_vector(spot))
        for action in held_actions(ours.action_space, seed + spot, 60, 12):
            mine, other = ours.step(action), theirs.step(action)
            assert all(np.array_equal(mine[0][key], other[0][key]) for key in start)
            assert (mine[1], mine[2], mine[4]["is_success"]) == (other[1], other[2], other[4]["is_success"])
            if mine[2]:
                crashes += mine[4]["crashed"]
                break
    assert crashes


def test_panda_matches_gr_envs():
    domain, theirs = plan("env=panda_reach").domain, reference("PandaMyReachDenseXM0y3X0y2X0y1-v3")
    ours, goal = domain.make(), (-0.3, 0.2, 0.1)
    assert ours.action_space == theirs.action_space
    domain.reset(ours, goal, 0), theirs.reset(seed=0)
    assert ours.unwrapped.sim.get_base_position("target") == pytest.approx(goal)
    for action in held_actions(ours.action_space, 0, 60, 6):
        mine, other = ours.step(action), theirs.step(action)
        assert all(np.array_equal(mine[0][key], other[0][key]) for key in mine[0]) and mine[1:3] == other[1:3]


class Idle:
    def __init__(self, space):
        self.action = space.sample()

    def reset(self):
        pass

    def decide(self, observation, rng):
        return self.action, None


@pytest.mark.parametrize("name", DOMAINS)
def test_every_task_is_valid_and_episodes_leave_no_trace_in_the_simulator(name, tmp_path):
    domain = plan(f"env={name}").domain
    assert all(len(domain.model_copy(update={"task": f"L{n}"}).task_goals()) >= 3 for n in range(1, 6))
    first, *others = domain.task_goals()
    used, fresh = (EpisodeLoop(domain, domain.make(), Epsilon(epsilon=1), 0, max_steps=40) for _ in range(2))
    policy = Idle(used.env.action_space)
    for goal in others:
        used.attempt(PolicyActor(policy), goal, 0)
    episode = used.attempt(PolicyActor(policy), first, 0)
    assert same_episode(episode, fresh.attempt(PolicyActor(policy), first, 0))
    assert np.array_equal(episode.states["desired_goal"][-1], domain.goal_vector(first))
    short = EpisodeLoop(domain, used.env, Epsilon(epsilon=1), 0, max_steps=3).attempt(PolicyActor(policy), first, 0)
    assert video.record(domain, [(short, tmp_path / "clip.webm", None)]) is None and (tmp_path / "clip.webm").is_file()


def test_distance_in_the_maze_goes_around_walls():
    domain = plan().domain
    distance = domain.goal_distance(domain.goal_vector((1, 3))[None], domain.goal_vector((5, 3))[None])[0]
    assert distance == pytest.approx(2 * np.hypot(0.5, 1.5) + 3, rel=0.1)


def test_a_users_own_layout(run):
    result = run(
        "env=minigrid_lava",
        "env.layout=['######','#S.~.#','#....#','######']",
        "env.goals=[[4,1]]",
        "train.timesteps=3000",
        "noise=none",
        "rollout.deterministic=true",
    )
    assert result.metrics["rollout/mean_length"] == 8


def test_parked_cars_are_solid():
    domain = plan("env=parking", "env.parked=[5,6,7,8]").domain
    env = domain.make()
    domain.reset(env, 1, 0)
    env.vehicle.heading = np.pi / 2
    while not (step := env.step(np.array([0.5, 0], np.float32)))[2]:
        pass
    assert step[4]["crashed"] and step[0]["observation"][1] < 0.14


def test_panda_reports_touching_the_table():
    domain = plan("env=panda_reach").domain
    env = domain.make()
    domain.reset(env, (0.2, 0.2, 0.1), 0)
    assert domain.contacts(env) == {"table": False, "self": False}
    touches = [domain.contacts(env)["table"] for _ in range(25) if env.step(np.array([0, 0, -0.5], np.float32))]
    assert any(touches)
    env.unwrapped.robot.set_joint_angles(np.array([0, 0.4, 0, -3.1, 0, 0.3, 0.8, 0, 0]))
    assert domain.contacts(env)["self"]


@pytest.mark.parametrize(("env_id", "goal"), [("PandaReach-v3", [0.1, 0.1, 0.2]), ("PointMaze_UMaze-v3", [1.0, 1.0])])
def test_gym_sets_the_goal_inside_simulators_that_allow_it(env_id, goal):
    domain = plan("env=gym", f"env.id={env_id}", "rollout=goal_conditioned", f"env.goals=[{goal}]").domain
    with domain.make() as env:
        domain.reset(env, tuple(goal), 0)
        assert env.unwrapped.step(env.action_space.sample())[0]["desired_goal"] == pytest.approx(goal)


def test_gym_says_when_it_cannot_set_a_goal_and_can_show_it_to_the_policy_alone(run):
    hidden = ["env=gym", "env.id=plugins:HiddenGoal-v0", "rollout=goal_conditioned", "env.goals=[[0.5]]", SMOKE]
    assert "env.goal_mode=policy_only" in refusal(*hidden)
    data = gr_runner.load_dataset(run(*hidden, "env.goal_mode=policy_only", "env.goal_radius=0.05").directory)
    assert data.manifest["environment"]["goal_mode"] == "policy_only" and data.trajectory(0).success
    assert data.trajectory(0).states["observation"].ravel() == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])


@pytest.mark.parametrize(
    ("rule", "info", "terminated", "total", "expected"),
    [
        ([], {"is_success": 1.0}, False, 0, True),
        ([], {"success": False}, True, 0, False),
        ([], {"step_task_completions": ["kettle"], "tasks_to_complete": []}, False, 0, True),
        ([], {"step_task_completions": ["kettle"], "tasks_to_complete": ["oven"]}, False, 0, False),
        ([], {}, True, 0, None),
        (["env.success.on_termination=true"], {}, True, 0, True),
        (["env.success.min_return=-5"], {"is_last_step": False}, False, -1, False),
        (["env.success.min_return=-5"], {"is_last_step": True}, False, -4, True),
    ],
)
def test_gym_reads_success(rule, info, terminated, total, expected):
    assert plan("env=gym", "env.id=Pendulum-v1", *rule).domain.is_success(info, 0, terminated, total) is expected


def test_gym_takes_kwargs_wrappers_and_tuple_observations(run):
    flat = plan(
        "env=gym",
        "env.id=Pendulum-v1",
        "env.kwargs.g=3.0",
        "env.wrappers=[{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:2}]",
    )
    assert flat.facts.observation_space.shape == (2, 3) and flat.domain.make().unwrapped.g == 3
    cards = run("env=gym", "env.id=Blackjack-v1", "env.max_steps=10", "algorithm=q_learning", "train.timesteps=2000")
    assert set(gr_runner.load_dataset(cards.directory).trajectory(0).states) == {"0", "1", "2"}
    assert "FlatObsWrapper" in refusal("env=gym", "env.id=MiniGrid-Empty-5x5-v0", "algorithm=ppo")
