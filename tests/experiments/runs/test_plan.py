import sys

import pytest
from support import plan, refusal

POCKET = "env.layout=['#######','#S.#..#','#######']"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["sed=1"], "Did you mean 'seed'"),
        (["+sed=1"], "Did you mean 'seed'"),
        (["++train.timestep=5"], "Did you mean 'train.timesteps'"),
        (["train.her.stratgy=final"], "Did you mean 'train.her.strategy'"),
        (["noise.jiter=0"], "Did you mean 'noise.jitter'"),
        (["env.goal=[[5,5]]"], "Did you mean 'env.goals'"),
        (["+algorithm.params.gama=0.9"], "Did you mean 'gamma'"),
        (["recognizer=draco", "recognizer.mesure=z_score"], "Did you mean 'recognizer.measure'"),
        (["recognizer=draco", "recognizer.agent.train.timestep=5"], "recognizer.agent.train.timesteps"),
        (["algorithm=sacc"], "Did you mean 'sac'"),
        (["env=CartPole-v1"], "env=gym env.id=CartPole-v1"),
        (["env.id=CartPole-v1"], "Add env=gym"),
        (["env=gym"], "needs an id"),
        (["env=gym", "env.id=Pendulm-v1"], "Pendulum"),
        (["env.task=L9"], "L1, L2, L3, L4, L5"),
        (["env.goals=[[3,3]]"], "[3, 3] is on a wall"),
        (["env.goals=[[11,3]]"], "outside the 11×11 map"),
        (["env.goals=[[-1,3]]"], "outside"),
        (["env.goals=[[1,1]]"], "start cell"),
        ([POCKET, "env.goals=[[4,1]]"], "unreachable"),
        (["env.goals=[[5,5],[5.0,5]]"], "repeated"),
        (["env.goals=[5,5]"], "wrong shape"),
        (["env.goals=[[5.5,5]]"], "whole numbers"),
        (["env.goals=[]"], "0 goals"),
        (["env=minigrid_lava", "env.goals=[[2,1]]"], "on lava"),
        (["env=parking", "env.goals=[28]"], "0 to 27"),
        (["env=parking", "env.parked=[11]"], "env.parked puts a car there"),
        (["env=panda_reach", "env.goals=[[0.9,0,0.1]]"], "unreachable"),
        (["env=panda_reach", "env.goals=[[0,0,0.5]]"], "env.goal_high"),
        (["env.layout=['###','#S.','###']"], "wall"),
        (["env.layout=[" + ",".join(["'###'"] * 201) + "]"], "at most 200"),
        (["observe.fractions=[0]"], "(0, 1]"),
        (["observe.fractions=[30]"], "write 0.3 or 30%"),
        (["observe.fractions=[0.5,50%]"], "twice"),
        (["observe.modes=[suffix]"], "'prefix', 'subset' or 'window'"),
        (["algorithm=dqn"], "does not fit the action space"),
        (["env=minigrid_lava", "algorithm=sac"], "does not fit the action space"),
        (["env=minigrid_lava", "noise=gaussian"], "noise=epsilon"),
        (["algorithm=ppo", "train.her.strategy=future"], "needs a replay buffer"),
        (["train.timesteps=1.5"], "train.timesteps=1.5: should be a whole number"),
        (["train.timesteps=true"], "should be a number"),
        (["train.timesteps=1e12"], "less than or equal"),
        (["rollout.episodes=2000000"], "less than or equal"),
        (["env.max_steps=1e9"], "less than or equal"),
        (["noise.jitter=nan"], "finite"),
        (["algorithm.params.batch_size=1.5"], "whole number"),
        (["algorithm.params.gamma=2"], "between 0 and 1"),
        (["algorithm.params.policy=[64]"], "a policy's name"),
        (["algorithm.params.seed=2"], "train.seed"),
        (["algorithm.params.policy_kwargs=dict(a=__import__('os'))"], "nothing in a config is executed"),
        (["seed=0,1"], "Add -m"),
        (["seed"], "key=value"),
        (["train=5"], "train"),
        (["recipe=parking/sacc"], "does not exist"),
        (["rollout=transfer"], "rollout.env"),
        (["rollout=transfer", "rollout.env=parking"], "other spaces"),
        (["rollout=free", "env.goals=[[5,5]]"], "no effect"),
        (["env=gym", "env.id=Pendulum-v1", "rollout.require_success=true"], "env.success.min_return"),
        (["env=gym", "env.id=Pendulum-v1", "rollout=per_goal", "env.goals=[[1]]"], "rollout=free"),
        (["curiosity=forward"], "needs ppo"),
        (["env=minigrid_lava", "guidance.alpha=0.5"], "continuous actions"),
        (["tracking.mirrors=[neptune]"], "'tensorboard' or 'wandb'"),
        (["pair=x"], "not among"),
        (["env=none"], "no goals of its own"),
        (["env=none", "env.goals=[[1,2]]"], "has no simulator"),
        (["actor.speed=2"], "Unknown key 'actor.speed'"),
        (["observe.outliers=1.5"], "less than or equal to 1"),
        (["observe.fractions=[1/0]"], "such as 0.3 or 1/7"),
        (["observe.fractions=[1/7,0.1429]"], "the same percentage"),
        (["assume.noise=none"], "no effect without a recognizer"),
        (["recognizer=bayes", "assume.nose=none"], "Did you mean 'assume.noise'"),
        (["recognizer=bayes", "assume.noise=gausian"], "Did you mean 'gaussian'"),
        (["recognizer=bayes", "assume.noise.std=0.3"], "Unknown key 'assume.noise.std'"),
        (["recognizer=bayes", "env=minigrid_lava", "assume.noise=gaussian"], "needs continuous actions"),
        (["recognizer=bayes", "assume.goals=[[5,5],[3,3]]"], "assume.goals: the goal [3, 3] is on a wall"),
        (["recognizer=bayes", "assume.goals=[[5,5]]"], "two or more goals"),
        (["recognizer=bayes", "assume.goals=8x8,9x9"], "holds no episode's goal"),
        (["recognizer=bayes", "assume.prior=[1,2]"], "2 weights for 3 candidates"),
        (["recognizer=bayes", "assume.prior=[1,-2,1]"], "from 0 up"),
        (["recognizer=bayes", "assume.prior=training"], "data.train, which is not set"),
        (["recognizer=draco", "assume.prior=[1,2,1]"], "not probabilities"),
    ],
)
def test_a_mistake_is_named_with_its_fix(overrides, expected):
    message = refusal(*overrides)
    assert expected in message
    assert len(message.splitlines()) <= 5


def test_cuda_is_refused_where_there_is_none():
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    assert "device=auto" in refusal("device=cuda")
    assert plan("device=auto").actor_keys == plan().actor_keys


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "highway_env", None)
    assert 'pip install -c constraints.txt -e ".[parking]"' in refusal("env=parking")


def test_a_change_inside_a_mapping_keeps_its_other_keys_in_transfer():
    lake = ["env=gym", "env.id=FrozenLake-v1", "algorithm=dqn", "env.kwargs={map_name:4x4,is_slippery:false}"]
    checked = plan(*lake, "rollout=transfer", "rollout.require_success=false", "rollout.env.kwargs.map_name=4x4")
    assert checked.domain.kwargs == {"map_name": "4x4", "is_slippery": False}
