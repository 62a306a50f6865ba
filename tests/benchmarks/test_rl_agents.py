"""`rl_agents` has the jobs of `experiment=paper_subset`."""

import itertools

import yaml

from gr_runner.benchmarks.built_in.rl_agents import BENCHMARK, read
from gr_runner.benchmarks.jobs import jobs_of
from gr_runner.config.composing.composer import BUILT_IN, Composer
from gr_runner.experiments.sweeps.grid import Grid, JobRequest


def settings_of(overrides):
    return dict(each.lstrip("+").split("=") for each in overrides)


def test_each_pair_of_the_paper_subset_has_the_same_jobs():
    paper, subset = (
        yaml.safe_load((BUILT_IN / f"experiment/{name}.yaml").read_text()) for name in ("paper", "paper_subset")
    )
    pairs = [settings_of(pair) for pair in (paper["pairs"] | subset["pairs"]).values()]
    wanted = [
        {"recognizer.seed": "3100", **pair, "env.task": task, "seed": str(seed), "rollout.episodes": "20"}
        for pair, task, seed in itertools.product(pairs, ["L1", "L5"], range(3001, 3006))
    ]
    conditions = {part.name: read(part, None) for part in BENCHMARK.parts}
    contestants = Grid([JobRequest([f"recognizer={name}"], name) for name in BENCHMARK.recognizers], ["recognizer"])
    jobs = list(jobs_of(BENCHMARK, conditions, contestants, Composer(None)))
    fitting = {(pair["env"], pair["recognizer"]) for pair in pairs}
    found = [settings_of(job.request.overrides) for job in jobs if (job.entry.part, job.entry.recognizer) in fitting]
    assert len(found) == len(wanted) == 790 and all(job in found for job in wanted)
    assert len({job.entry.unit for job in jobs}) == 6 * 5
