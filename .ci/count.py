#!/usr/bin/env python3
"""Prints how many cases passed, failed and were skipped in a log of "meson test".

Meson sees one result for a whole program, which would hide the cases skipped inside it.
"""

import json
import re
import sys
from pathlib import Path


def cases(output: str, verdict: str) -> int:
    """Adds up the closing lines of GoogleTest and of test/stock/."""
    gtest = re.findall(rf"^\[ +{verdict.upper()} +\] (\d+) tests?\b", output, re.MULTILINE)
    stock = re.findall(rf"^stock:.* (\d+) {verdict}", output, re.MULTILINE)
    return sum(map(int, gtest + stock))


def main() -> None:
    passed = failed = skipped = 0
    for line in Path(sys.argv[1]).read_text().splitlines():
        test = json.loads(line)
        output = test.get("stdout", "")
        good, left_out = cases(output, "passed"), cases(output, "skipped")
        if test["result"] == "OK":
            passed += good if good or left_out else 1
            skipped += left_out
        elif test["result"] == "EXPECTEDFAIL":
            passed += 1
        elif test["result"] == "SKIP":
            skipped += max(left_out, 1)
        else:
            passed += good
            failed += max(cases(output, "failed"), 1)
            skipped += left_out
    print(passed, failed, skipped)


if __name__ == "__main__":
    main()
