#!/usr/bin/env python3
"""Runs clang-tidy once on each source file of a build: tidy.py BUILD_FOLDER [PATH...]"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path


def split_unity_build(entry: dict[str, str]) -> list[dict[str, str]]:
    """Gives each file of a batch its own command, which also shows that it compiles alone."""
    batch = entry["file"]
    if "-unity" not in batch:
        return [entry]
    sources = re.findall(r"#include<(.+)>", Path(entry["directory"], batch).read_text())
    return [
        entry | {"file": source, "command": entry["command"].replace(f"-c {batch}", f"-c {source}")}
        for source in sources
    ]


def is_clean(database: str, source: Path) -> bool:
    # The commands are GCC's, and its warnings are the build's business.
    command = ["clang-tidy", "--quiet", "-p", database, "--extra-arg=-w", str(source)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    wanted = [Path(path).resolve() for path in sys.argv[2:] or ["."]]
    # clang-tidy would check a file again for every target that compiles it.
    commands = {
        source: entry
        for batch in json.loads((build / "compile_commands.json").read_text())
        for entry in split_unity_build(batch)
        if not (source := Path(entry["directory"], entry["file"]).resolve()).is_relative_to(build)
        and any(map(source.is_relative_to, wanted))
    }
    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        clean = sum(pool.map(partial(is_clean, database), commands))
    print(f"clang-tidy: {clean} of {len(commands)} files are clean")
    return 0 if commands and clean == len(commands) else 1


if __name__ == "__main__":
    sys.exit(main())
