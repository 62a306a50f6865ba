import re

import numpy as np
import pytest
from gymnasium.wrappers import TransformAction
from planning.garden import BEANS, DOMAIN, FILES, GARDEN, LEEKS, PROBLEM, garden, least_cost
from support import refusal

from gr_runner.actors.checked import CheckedActor
from gr_runner.actors.episode import EpisodeLoop
from gr_runner.actors.indirect import Deceptive, Detour, Steered, Switching
from gr_runner.actors.noise import Epsilon, NoNoise, RandomOptimalism
from gr_runner.actors.planner import Planner
from gr_runner.actors.statistics import GoalStatistics, length_over_optimum, rollout_metrics
from gr_runner.errors import ConfigError, UserError
from gr_runner.planning.pddl import varied_plans
from gr_runner.planning.pddl.plans import planner_of
from gr_runner.types import goal_slug

PLANNER = Planner(temperature=0)
BOTH = "(dug east), (growing south leeks), (has-seeds kale)"
WARM_UP = RandomOptimalism(warmup_steps=4, jitter=0.1)


def indirect(cls, **keys):
    return Steered(cls(name="indirect", base=None, temperature=0, **keys), PLANNER)


def play(actor, goal, count, noise=None, attempts=1, **options):
    domain = garden()
    loop = EpisodeLoop(domain, domain.make(), noise or NoNoise(), 0, candidates=[goal, LEEKS], **options)
    return [loop.until_success(actor, goal, number, attempts) for number in range(count)]


def ratios(episodes):
    return np.array([-each.total_reward / least_cost(garden().planning_task(), each.goal) for each in episodes])


def test_plans_vary_from_optimal_to_loose():
    episodes = play(PLANNER, BOTH, 40)
    assert all(episode.success for episode in episodes)
    assert ratios(episodes).min() == 1 and 0.25 < np.mean(ratios(episodes) == 1) < 0.9 and ratios(episodes).max() > 1.2
    assert len({episode.action_names for episode in episodes}) >= 12
    assert [length_over_optimum(episode, garden()) for episode in episodes] == ratios(episodes).tolist()


@pytest.mark.parametrize("bound", [1, 1.2])
def test_no_plan_costs_more_than_the_bound_and_they_still_vary(bound):
    episodes = play(Planner(temperature=0, bound=bound), BOTH, 30)
    assert ratios(episodes).max() <= bound and (ratios(episodes).max() > 1) == (bound > 1)
    assert len({episode.action_names for episode in episodes}) >= 5


def test_a_deterministic_planner_repeats_one_optimal_plan():
    episodes = play(PLANNER, BOTH, 3, deterministic=True)
    assert len({episode.action_names for episode in episodes}) == 1 and ratios(episodes).max() == 1


def test_nothing_is_called_optimal_once_the_optimal_search_runs_out_of_nodes(monkeypatch):
    monkeypatch.setattr(varied_plans, "_THOROUGH_WORK", 1)
    monkeypatch.setattr(varied_plans, "_QUICK_WORK", 1)
    goal = "(growing east leeks), (watered east)"
    (episode,) = play(PLANNER, goal, 1)
    assert episode.success and np.isnan(length_over_optimum(episode, garden()))
    with pytest.raises(ConfigError, match=r"Set actor.bound=null"):
        Planner(temperature=0, bound=2).check_goals(garden(), [goal])
    varied_plans.known_plan.cache_clear()


def test_the_cost_over_the_optimum_is_not_averaged_over_only_the_goals_whose_optimum_is_known(monkeypatch):
    monkeypatch.setattr(varied_plans, "_QUICK_WORK", 5 * planner_of(garden().planning_task()).size)
    varied_plans.known_plan.cache_clear()
    easy, hard = groups = [GoalStatistics("(at well)"), GoalStatistics(BOTH)]
    for group in groups:
        group.add(play(PLANNER, group.goal, 1, deterministic=True)[0], garden())
    varied_plans.known_plan.cache_clear()
    found = {name: value for name, value in rollout_metrics([easy, hard]).items() if "over_optimum" in name}
    assert found == {f"goal/{goal_slug(easy.goal)}/length_over_optimum": 1}
    assert rollout_metrics([easy])["rollout/length_over_optimum"] == 1


def test_an_attempt_fails_if_a_wrapper_leads_the_simulator_to_another_state():
    domain, rng = garden(), np.random.default_rng(0)
    simulator = domain.make()
    env = TransformAction(simulator, lambda action: rng.choice(domain.applicable_actions(simulator).numbers()), None)
    episode = EpisodeLoop(domain, env, NoNoise(), 0).attempt(PLANNER, BEANS, 0, 0)
    noisy = EpisodeLoop(domain, env, Epsilon(epsilon=1), 0).attempt(PLANNER, BEANS, 0, 0)
    assert not episode.success and not noisy.success and noisy.truncated


@pytest.mark.parametrize(
    ("actor", "noise"),
    [
        (PLANNER, WARM_UP),
        (PLANNER, Epsilon(epsilon=0.3)),
        (indirect(Detour, stretch=2), WARM_UP),
        (indirect(Switching, share=0.6), Epsilon(epsilon=0.2)),
    ],
)
def test_noisy_episodes_are_valid_plans_for_unified_planning(actor, noise):
    from unified_planning.engines import SequentialPlanValidator, ValidationResultStatus
    from unified_planning.io import PDDLReader

    reader = PDDLReader()
    problem = reader.parse_problem_string(
        DOMAIN, re.sub(r"\(:goal.*", f"(:goal (and {BEANS.replace(',', '')}))", PROBLEM)
    )
    episodes = play(actor, BEANS, 4, noise, attempts=20)
    assert any((episode.actions != episode.policy_actions).any() for episode in episodes)
    for episode in episodes:
        plan = reader.parse_plan_string(problem, "\n".join(episode.action_names))
        result = SequentialPlanValidator().validate(problem, plan)
        assert result.status == ValidationResultStatus.VALID
        assert list(result.metric_evaluations.values()) == [-episode.total_reward]


def test_a_dead_end_fails_the_attempt_without_a_false_action_and_is_retried():
    noise = Epsilon(epsilon=0.7)
    failed = [episode for episode in play(PLANNER, BEANS, 8, noise) if not episode.success]
    assert failed and all(episode.truncated and (episode.rewards < 0).all() for episode in failed)
    assert all(re.match(r"\(sow north (kale|leeks)", episode.action_names[-1]) for episode in failed)
    assert all(episode.success for episode in play(PLANNER, BEANS, 8, noise, attempts=20))


@pytest.mark.parametrize("stretch", [1.5, 3])
def test_a_detour_costs_about_its_stretch(stretch):
    found = ratios(play(indirect(Detour, stretch=stretch), BEANS, 10))
    assert found.min() >= stretch and np.median(found) < stretch + 0.25


def test_a_switching_actor_holds_the_decoy_first_and_a_deceptive_one_never_does():
    switching, deceptive = (play(indirect(cls, share=0.75), BEANS, 5) for cls in (Switching, Deceptive))
    for episode, twin in zip(switching, deceptive, strict=True):
        turn = episode.step_goals.index(BEANS)
        assert (
            episode.success and set(episode.step_goals[:turn]) == {LEEKS} and set(episode.step_goals[turn:]) == {BEANS}
        )
        assert "(dig south)" in episode.action_names[:turn] and "(water south)" not in episode.action_names
        assert twin.step_goals is None and twin.action_names == episode.action_names


def test_a_switching_actor_turns_before_the_decoy_spoils_its_goal():
    for episode in play(indirect(Switching, share=1), "(growing south kale)", 5):
        assert episode.success and episode.step_goals[0] == LEEKS


class Wanderer:
    def __init__(self, choose):
        self.choose = choose

    def start(self, briefing):
        return lambda state: self.choose(briefing.action_space.numbers())


def test_an_actor_of_the_users_must_choose_among_the_applicable_actions():
    (episode,) = play(CheckedActor("mine", Wanderer(max)), BEANS, 1, max_steps=5)
    assert episode.action_names[0] == "(walk porch south)" and len(episode) == 5
    with pytest.raises(UserError, match="not in the action space ApplicableActions"):
        play(CheckedActor("mine", Wanderer(lambda numbers: 0)), BEANS, 1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([*GARDEN, "actor=agent"], "Use actor=planner"),
        ([*GARDEN, "actor=detour", "actor.base=agent"], "Use actor.base=planner"),
        ([*GARDEN, "actor.temperature=1"], "use noise=epsilon"),
        ([*GARDEN, "actor.bound=0.5"], "greater than or equal to 1"),
        ([*GARDEN, "noise=gaussian"], "Use noise=epsilon"),
        ([*FILES, "env.goals=[(at porch)]"], "holds at the start"),
        ([*FILES, "env.goals=[(at shed) (at well)]"], "finds no plan for the goal (at shed), (at well)"),
        (["env=minigrid_lava", "actor=planner", "actor.bound=1"], "is for planning tasks"),
    ],
)
def test_what_cannot_be_played_is_refused(overrides, message):
    assert message in refusal(*overrides)
