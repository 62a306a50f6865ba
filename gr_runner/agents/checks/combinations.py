"""Settings that SB3 would ignore or fail on together, or on these spaces."""

from gymnasium import spaces

from gr_runner.config.algorithms import Constructor
from gr_runner.config.params import is_episodic
from gr_runner.config.schema import TrainSettings
from gr_runner.envs.spaces import parts_of
from gr_runner.errors import ConfigError
from gr_runner.types import Json


def check_replay(train: TrainSettings, params: Json, observation_space: spaces.Space, episode_steps: int) -> None:
    """For an off-policy algorithm. `params` include the defaults."""
    n_steps, is_dict = params.get("n_steps") or 1, isinstance(observation_space, spaces.Dict)
    if n_steps > 1 and is_dict:
        reason = "HER relabels single steps" if train.her.strategy else "SB3 has none for Dict observations"
        raise ConfigError(
            f"algorithm.params.n_steps={n_steps} asks for n-step returns, and {reason}. Set algorithm.params.n_steps=1."
        )
    if params.get("optimize_memory_usage") and (is_dict or n_steps > 1):
        raise ConfigError(
            "algorithm.params.optimize_memory_usage=true covers neither Dict observations nor n-step returns. "
            "Set algorithm.params.optimize_memory_usage=false, and lower algorithm.params.buffer_size to save memory."
        )
    if is_episodic(params.get("train_freq")) and train.n_envs > 1:
        raise ConfigError(
            f"algorithm.params.train_freq={params['train_freq']} counts the episodes of one environment, and there are "
            f"{train.n_envs}. Set train.n_envs=1, or count steps, as in algorithm.params.train_freq={episode_steps}."
        )
    if "target_entropy" in params and params.get("target_update_interval") == 0:  # DQN takes 0 as 1, and SAC fails.
        raise ConfigError("algorithm.params.target_update_interval=0: should be greater than 0.")
    smallest = 2 * episode_steps * train.n_envs
    if train.her.strategy and (params.get("buffer_size") or smallest) < smallest:
        raise ConfigError(
            f"algorithm.params.buffer_size={params['buffer_size']} is too small for HER. "
            f"Set algorithm.params.buffer_size={smallest} or more."
        )


def check_stacked_replay(frame_stack: int, normalizes: bool) -> None:
    if frame_stack > 1 and normalizes:
        raise ConfigError(
            "SB3's replay buffers cannot hold normalised, stacked frames. Set train.frame_stack=1, or both "
            "train.normalize.observations=false and train.normalize.rewards=false."
        )


def check_rollouts(algorithm: Constructor, train: TrainSettings, params: Json) -> None:
    """For an on-policy algorithm. `params` include the defaults."""
    if params.get("rollout_buffer_kwargs") and not params.get("rollout_buffer_class"):
        raise ConfigError(
            "algorithm.params.rollout_buffer_kwargs are for a buffer of your own. "
            "Name it in algorithm.params.rollout_buffer_class, or leave them out."
        )
    one_step_rollouts = params.get("n_steps") == train.n_envs == 1
    one_step_batches = algorithm.family == "PPO" and params.get("batch_size") == 1
    if params.get("normalize_advantage") and (one_step_rollouts or one_step_batches):
        raise ConfigError(
            "The advantage of a single step cannot be normalised. Raise algorithm.params.n_steps and batch_size, "
            "or set algorithm.params.normalize_advantage=false."
        )


def check_inputs(train: TrainSettings, params: Json, observations: spaces.Space, actions: spaces.Space) -> None:
    if params.get("use_sde") and not isinstance(actions, spaces.Box):
        raise ConfigError("algorithm.params.use_sde=true needs continuous actions. Set algorithm.params.use_sde=false.")
    parts = parts_of(observations)
    state = parts.get("", parts.get("observation"))
    if train.time_feature and not (isinstance(state, spaces.Box) and len(state.shape) == 1):
        raise ConfigError(
            "train.time_feature=true appends to a vector, and neither the observation nor an entry `observation` in it "
            "is a flat Box. Set train.time_feature=false."
        )
    entries = [parts.get(key) for key in ("observation", "achieved_goal", "desired_goal")]
    if train.waves and not all(isinstance(entry, spaces.Box) and len(entry.shape) == 1 for entry in entries):
        raise ConfigError(
            "train.waves needs the entries observation, achieved_goal and desired_goal, each a flat Box. "
            "Set train.waves=[]."
        )
    if train.frame_stack > 1 and not all(isinstance(part, spaces.Box) for part in parts.values()):
        raise ConfigError(
            f"train.frame_stack={train.frame_stack} stacks Box observations, and these are {observations}. "
            "Set train.frame_stack=1."
        )
