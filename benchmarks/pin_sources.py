"""Remakes a built-in benchmark's entries in gr_runner/benchmarks/pinned.json, after its commit or its paths change.

python benchmarks/pin_sources.py NAME [GIT_URL]
"""

import argparse
import json
import tempfile
from pathlib import Path

from gr_runner.benchmarks import git
from gr_runner.benchmarks.catalogue import benchmark_files, load_benchmark
from gr_runner.benchmarks.sources import PINNED_FILE
from gr_runner.tools.files import json_digest, write_json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("url", nargs="?", help="another address of the benchmark's repository")
    arguments = parser.parse_args()
    if (repository := load_benchmark(arguments.name, None).record.repository) is None:
        parser.error(f"{arguments.name} has no repository.")
    records = [load_benchmark(name, None).record for name in benchmark_files(None)]
    sharing = [record for record in records if record.repository == repository]
    paths = sorted({path for record in sharing for part in record.parts for path in part.paths})
    with tempfile.TemporaryDirectory() as scratch:
        hashes = git.download(repository, arguments.url or repository.url, paths, Path(scratch))
    pinned = json.loads(PINNED_FILE.read_bytes()) | {
        repository.commit: {each: json_digest(hashes[each]) for each in paths}
    }
    commits = sorted({record.repository.commit for record in records if record.repository})
    write_json(PINNED_FILE, {commit: pinned[commit] for commit in commits if commit in pinned})


if __name__ == "__main__":
    main()
