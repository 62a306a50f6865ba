"""People who point a ray at targets in virtual reality, from the repository hsmoon121/3d-target-inference."""

from gr_runner.benchmarks.record import Benchmark, Condition, Folders, Part, Published, Repository
from gr_runner.errors import UserError

_STUDY = "data/study_1"
_FOLDS = {
    f"people_{first}_{first + 3}": [f"user_{person:03}" for person in range(first, first + 4)]
    for first in (1, 5, 9, 13, 17)
}
_TUNING_FOLDS = 3
_PAPER = "Moon, Liao, Li, Lee and Oulasvirta, Real-time 3D Target Inference via Biomechanical Simulation, CHI 2024"
_PUBLISHED_ACCURACY = {
    "Network trained on people": 0.66,
    "Network trained on a simulator": 0.61,
    "Proximity": 0.60,
    "Quadratic extrapolation": 0.50,
}
_VIEWS = (
    "observe.modes=[prefix]",
    "observe.fractions=[0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1]",
    "observe.rounding=nearest",
)
# Checking the training tracks for copies takes most of a job's time, and this recognizer learns nothing from them.
_WITHOUT_TRAINING = {"nearest_goal": ["data.train=null"]}

BENCHMARK = Benchmark(
    title="Pointing in virtual reality",
    protocol=(
        "Twenty people point a ray at one of 25 targets on a dense grid, or one of 26 on a wide grid. The two grids "
        "weigh the same. A track is the cursor's path, with about 20 points a second and without times. A trial of N "
        "points is cut after round(k × N / 10) of them, for k = 1 to 10. A part is four people, and a method learns "
        "from the other sixteen, on the same grid. The authors' outliers are left out."
    ),
    parts=[
        Part(name, [*(f"{_STUDY}/{person}" for person in people), _STUDY], is_tuning=number < _TUNING_FOLDS)
        for number, (name, people) in enumerate(_FOLDS.items())
    ],
    citation=_PAPER,
    licence="None stated",
    repository=Repository(
        "https://github.com/hsmoon121/3d-target-inference", "e1056e4badf7fb056079eb8f8183116c49feee09"
    ),
    unit="person",
    recognizers=("ranker", "nearest_goal"),
    published=[
        Published(
            method,
            f"{_PAPER}; Figure 8, in the authors' plots/study2_inference.ipynb",
            {"all": {"accuracy": accuracy}},
            "The authors' methods, proximity too, choose among all 49 or 63 objects, of which only 25 or 26 are ever "
            "targets. So part of any lead here comes from knowing the candidates. Their networks are told the targets' "
            "size, and under 1% of their views have one point more. The figure is read off a plot that scores every "
            "tenth trial.",
        )
        for method, accuracy in _PUBLISHED_ACCURACY.items()
    ],
)


def read(part: Part, folders: Folders) -> list[Condition]:
    from gr_runner.benchmarks.built_in._pointing_trials import grids_of
    from gr_runner.benchmarks.built_in._tracks import stored_as

    study, conditions = folders.source / _STUDY, []
    for name, points, goals in grids_of(study):
        is_scored = points["subject"].isin(_FOLDS[part.name])
        if is_scored.all() or not is_scored.any():
            raise UserError(
                f"{study} needs trials on the {name} grid by one of {', '.join(_FOLDS[part.name])}, and by another "
                "person to learn from. Add their folders, or leave out --source to have the data fetched."
            )
        data = [
            stored_as("data.path", points[is_scored], folders.converted / f"{name}_scored.parquet"),
            stored_as("data.train", points[~is_scored], folders.converted / f"{name}_training.parquet"),
            stored_as("data.goals", goals, folders.converted / f"{name}_goals.parquet"),
        ]
        conditions.append(Condition([*data, *_VIEWS], name, recognizer_overrides=_WITHOUT_TRAINING))
    return conditions
