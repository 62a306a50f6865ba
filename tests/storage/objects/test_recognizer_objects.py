"""What is copied, identified and saved of an object. Each case is a list of cells, run as a notebook runs them."""

import ast
import importlib
import itertools
import linecache
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from gr_runner.errors import UserError
from gr_runner.storage.objects.recognizer_object import RecognizerObject

_numbers = itertools.count()


def execute(*cells, names=None, has_source=True):
    names = {"__name__": "__main__"} if names is None else names
    for cell in map(textwrap.dedent, cells):
        file = f"<cell {next(_numbers)}>"
        if has_source:
            linecache.cache[file] = (len(cell), None, cell.splitlines(keepends=True), file)
        for statement in ast.parse(cell).body:
            exec(compile(ast.Module([statement], []), file, "exec"), names)  # noqa: S102
    return names


def passed(*cells, **options):
    return RecognizerObject.of("mine", execute(*cells, **options)["it"])


def from_source(saved):
    return execute(saved.source)[saved.builder](**saved.keys)


PLAIN = [
    "import numpy as np\nSCALE = 2",
    "def scaled(x):\n    return np.abs(x) * SCALE  # A remark.",
    """
    class Mine:
        def __init__(self, k=1.0):
            self.k, self.half = k, k / 2

        def score(self):
            return scaled(self.half) * (self.k in {3, 4, "a", "b", "c"})
    """,
    "it = Mine(3)",
]
REBUILT = {
    "plain": (PLAIN, 3),
    "dataclass": (
        [
            "from dataclasses import dataclass, field\nimport enum, functools\nfrom typing import Optional",
            "class Mode(enum.Enum):\n    A = 1\n@dataclass(frozen=True)\nclass Shape:\n    width: int = 2",
            """
            @functools.lru_cache(maxsize=None)
            def fib(n):
                return n if n < 2 else fib(n - 1) + fib(n - 2)

            @dataclass
            class Mine:
                shape: Shape
                n: Optional[int] = 6
                weights: list = field(default_factory=lambda: [1, 2])
                pair: tuple = (1, 2)

                @functools.cached_property
                def width(self):
                    return self.shape.width

                def score(self):
                    return fib(self.n) * self.width + Mode.A.value + sum(self.weights) + self.pair[1]
            it = Mine(Shape(3), pair=(5, 6))
            """,
        ],
        34,
    ),
    "closure": (
        [
            """
            def make(offset):
                import math
                total = 0

                class Mine:
                    '''Two
                    lines.'''
                    def learn(self):
                        nonlocal total
                        total += offset

                    def score(self):
                        self.learn()
                        return math.floor(sum(total for _ in range(2)))
                return Mine()
            it = make(2.6)
            """
        ],
        5,
    ),
    "arrays and functions as arguments": (
        [
            "import numpy as np, scipy.special\nfrom scipy.special import expit as squash\ntwice = lambda x: 2 * x",
            """
            TABLE = {"a": np.arange(3), "b": (np.float32(1), float("inf"))}
            class Mine:
                def __init__(self, weights, change, unused=None):
                    self._weights, self.change = np.asarray(weights), change

                def score(self):
                    return twice(self.change(self._weights @ TABLE["a"])) + squash(0) + scipy.special.expit(0)
            it = Mine([1, 2, 3], lambda x: x + 1)
            """,
        ],
        19,
    ),
    "subclass of a built-in": (
        [
            "from gr_runner.recognition.costs.mirroring import Mirroring",
            "class Base(Mirroring):\n    bonus: int = 4",
            "class Mine(Base):\n    def score(self): return self.bonus + self.seed + len(super().model_dump())",
            "it = Mine(name='mine', seed=2, straight_lines=False)",
        ],
        10,
    ),
    "constants from libraries": (
        [
            "import collections, enum, pathlib, re\nPair = collections.namedtuple('Pair', 'a b')",
            "class Mode(enum.Enum):\n    A = 1",
            "WORD, FILE, PAIR = re.compile('a+'), pathlib.Path('aa.txt'), Pair(1, 2)",
            """
            class Mine:
                def __init__(self, mode):
                    self.mode = mode

                def score(self):
                    return WORD.match(FILE.stem).end() + PAIR.b + Pair(1, 1).a + (self.mode is Mode.A)
            it = Mine(Mode.A)
            """,
        ],
        6,
    ),
    "slots": (
        [
            "class Mine:\n __slots__ = ('k',)\n def __init__(s, k): s.k = k\n def score(s): return s.k",
            "it = Mine('${a}')",
        ],
        "${a}",
    ),
}


@pytest.mark.parametrize("case", REBUILT)
def test_copies_and_saved_source_score_as_the_object_does(case):
    cells, expected = REBUILT[case]
    saved = passed(*cells)
    assert saved.warning is None, saved.source
    assert saved(**saved.keys).score() == saved().score() == from_source(saved).score() == expected
    assert passed("pass", *cells).module == saved.module
    without_source = passed(*cells, has_source=False)
    assert without_source().score() == expected


@pytest.mark.parametrize(
    ("change", "score"),
    [
        ("SCALE = 4", 6),
        ("def scaled(x):\n    return x", 1.5),
        ("it.half = 5", 10),
        ("Mine.score = lambda self: 7", 7),
        (PLAIN[2].replace("self.half) *", "self.k) *") + "it = Mine(3)", 6),
    ],
)
@pytest.mark.parametrize("has_source", [True, False])
def test_an_edit_is_a_new_version_and_leaves_earlier_copies_alone(change, score, has_source):
    names = execute(*PLAIN, has_source=has_source)
    first = RecognizerObject.of("mine", names["it"])
    assert first().score() == 3
    second = passed(change, names=names, has_source=has_source)
    assert first.module.split("_")[1] != second.module.split("_")[1]
    assert (first().score(), second().score(), names["it"].score()) == (3, score, score)


def test_the_saved_source_is_named_after_the_class_and_has_a_builder_only_if_needed():
    saved = passed(*PLAIN)
    assert saved.option == {"name": "mine", "_target_": f"{saved.module}.Mine", "k": 3}
    assert saved.module.startswith("Mine_v") and saved.source.endswith('"b", "c"})\n')
    named = passed("class Ünï:\n def __init__(s, name='own'): s.name = name\nit = Ünï()")
    assert named.module.startswith("_n__v") and named.source.endswith("return Ünï(**config_keys)\n")


def test_other_arguments_are_the_same_version():
    one, other = passed(*PLAIN), passed(*PLAIN, "import numpy\nit = Mine(numpy.float64(4))")
    assert (one.keys, other.keys, other.warning) == ({"k": 3}, {"k": 4.0}, None)
    assert one.module.split("_")[1] == other.module.split("_")[1]
    assert one(k=4).score() == other().score() == 4


def test_state_is_kept_and_the_saved_source_refuses_to_stand_in():
    saved = passed(*PLAIN, "it.table = np.ones(3)")
    assert saved(k=4).score() == 4 and saved(k=4).table.sum() == 3
    assert "# A remark." in saved.source
    with pytest.raises(UserError, match="cannot be rebuilt from its saved source: it holds state"):
        from_source(saved)
    with pytest.raises(UserError, match=r"recognizer.k cannot be set .* `half`"):
        passed(*PLAIN, "it.half = 5")(k=4)


def test_an_argument_that_the_constructor_changes_is_no_key():
    cells = ["class Mine:\n    def __init__(self, k=1):\n        self.k = 2 * k", "it = Mine(3)"]
    saved = passed(*cells)
    assert saved.keys == {} and saved().k == 6 and saved.warning
    assert passed(cells[0], "it = Mine()")(k=2).k == 4


@pytest.mark.slow
def test_a_fitted_network_is_kept_when_another_argument_changes():
    torch = importlib.import_module("torch")
    cell = """
    import torch
    class Mine(torch.nn.Module):
        def __init__(self, width=2, temperature=1.0):
            super().__init__()
            self.width, self.temperature, self.layer = width, temperature, torch.nn.Linear(width, 1)
    it = Mine()
    torch.nn.init.ones_(it.layer.weight), torch.nn.init.zeros_(it.layer.bias)
    """
    names = execute(cell)
    state = torch.get_rng_state()
    saved = RecognizerObject.of("mine", names["it"])
    assert torch.equal(state, torch.get_rng_state())
    assert saved(temperature=2).layer(torch.ones(2)).item() == 2
    assert passed(cell).module == saved.module != passed(cell, "it.layer.bias.data += 1").module
    with pytest.raises(UserError, match="would discard"):
        saved(width=3)


def test_a_module_is_copied_as_it_is_in_memory(tmp_path, monkeypatch):
    text = "SCALE = 2\ndef scale():\n    return SCALE\nclass Mine:\n    def score(self):\n        return scale()\n"
    (tmp_path / "my_methods.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("my_methods")
    try:
        first = RecognizerObject.of("mine", module.Mine())
        assert first.warning is None and "from my_methods import Mine" in first.source
        module.SCALE = 3
        second = RecognizerObject.of("mine", module.Mine())
        assert (first().score(), second().score()) == (2, 3) and "was changed" in second.warning
        cell = "import my_methods\nclass Mine:\n def score(s):\n  my_methods.SCALE = 9\n  return my_methods.scale()"
        assert passed(cell, "it = Mine()")().score() == 9
        assert module.SCALE == 3 and sys.modules["my_methods"] is module
    finally:
        del sys.modules["my_methods"]


@pytest.mark.parametrize(
    "body",
    [
        "import late.scales; return late.scales.scale()",
        "from late import scales; return scales.scale()",
        "def inner():\n   from late.scales import scale; return scale()\n  return inner()",
    ],
)
def test_a_module_that_a_method_imports_is_copied_as_it_is_in_memory(body, tmp_path, monkeypatch):
    (tmp_path / "late").mkdir()
    (tmp_path / "late/scales.py").write_text("def scale():\n    from . import values\n    return values.SCALE.pop()")
    (tmp_path / "late/values.py").write_text("SCALE = [2]")
    monkeypatch.syspath_prepend(tmp_path)
    cell = f"class Mine:\n def score(self):\n  {body}\nit = Mine()"
    try:
        first = passed(cell)
        assert first().score() == first().score() == 2 and first.warning is None
        assert passed(cell).module == first.module
        sys.modules["late.values"].SCALE = [3]
        second = passed(cell)
        assert second.module.split("_")[1] != first.module.split("_")[1] and "was changed" in second.warning
    finally:
        for name in ("late", "late.scales", "late.values"):
            del sys.modules[name]
    assert (first().score(), second().score()) == (2, 3) and "late" not in sys.modules


def test_a_secret_from_the_environment_is_not_written_out(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "q7Zr81kd0Pw3")
    saved = passed("import os\nK = os.environ['MY_API_KEY']\nclass Mine:\n def score(s): return K\nit = Mine()")
    assert "q7Zr81kd0Pw3" not in saved.source and from_source(saved).score() == "q7Zr81kd0Pw3"


@pytest.mark.parametrize("value", ["[]; SCALE.append(SCALE)", "np.ones(20_000)", "np.random.default_rng(0).normal"])
def test_a_value_without_source_does_not_stop_the_run(value):
    saved = passed(*PLAIN, f"SCALE = {value}")
    assert "cannot be rebuilt" in saved.warning and saved().k == 3


def test_what_cannot_be_copied_is_refused():
    with pytest.raises(UserError, match=r"cannot be copied .* `learn_domain`"):
        passed(*PLAIN, "import threading\nit.lock = threading.Lock()")


def test_constants_come_back_from_the_source():
    rng = np.random.default_rng(0)

    def draw(depth):
        leaves = [None, True, -3, 0.1, -np.inf, "a'\"\\\n", b"\0", 2j, rng.random((2, 1)), np.int8(3), {1, "a"}]
        items = [draw(depth - 1) for _ in range(rng.integers(3))] if depth else []
        return [leaves[rng.integers(len(leaves))], items, tuple(items), dict(enumerate(items))][rng.integers(4)]

    for _ in range(20):
        names = {"__name__": "__main__", "VALUE": draw(3)}
        saved = passed("class Mine:\n    def score(self):\n        return VALUE\nit = Mine()", names=names)
        assert saved.warning is None, saved.source


@pytest.mark.slow
def test_another_process_gives_the_same_identity():
    code = "from test_recognizer_objects import *\nprint([passed(*cells).module for cells, _ in REBUILT.values()])"
    printed = [
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=os.path.dirname(__file__), env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    ]
    assert printed[0] == printed[1]
