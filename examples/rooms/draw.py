"""Draws the episodes of a sweep on text maps, a panel for each job: `python draw.py SWEEP_FOLDER PICTURE.png`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import yaml

import gr_runner

jobs = sorted(summary.parent for summary in Path(sys.argv[1]).glob("*/summary.json"))
figure, panels = plt.subplots(1, len(jobs), figsize=(2.8 * len(jobs), 3.4), layout="constrained", squeeze=False)
for job, axes in zip(jobs, panels[0], strict=True):
    config, episodes = yaml.safe_load((job / "config.yaml").read_text()), gr_runner.load_dataset(job)
    metrics, map_file = json.loads((job / "summary.json").read_text())["metrics"], Path(config["env"]["map"])
    axes.imshow([[mark == "#" for mark in row] for row in map_file.read_text().split()], cmap="Greys", vmin=0, vmax=1)
    for episode in episodes:
        axes.plot(*episode.states["achieved_goal"].T, color=f"C{episodes.goals.index(episode.goal)}", alpha=0.15)
    for number, goal in enumerate(episodes.goals):
        axes.plot(*goal, "*", color=f"C{number}", markersize=14)
    axes.set(xticks=[], yticks=[], title=f"{map_file.name}, {config['actor']['name']}")
    axes.set_xlabel(
        f"worst-case distinctiveness {metrics['problem/worst_case_distinctiveness']:g}\n"
        f"last deceptive point {metrics['problem/last_deceptive_point']:.2f}"
    )
figure.savefig(sys.argv[2], dpi=90)
