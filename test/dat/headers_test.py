#!/usr/bin/env python3
"""Checks that need a list of everything that a header declares.

Each list comes from the preprocessed header, so a new name is checked without being added here.
"""

import argparse
import difflib
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

SKIPPED = 77
DISTRIBUTION = Path("/usr/include")
WHOLE_2_0 = ["dat2/udat.h", "dat2/dat_registry.h", "dat2/dat_ib_extensions.h"]


@dataclass(frozen=True)
class Front:
    library: str
    version: str
    dapple_version: str
    headers: list[str]
    calls: int
    undeclared: tuple[str, ...] = ()


FRONTS = [
    Front("libdat2.so.2", "DAT_2.0", "DAPPLE_1.0", WHOLE_2_0, 83, ("dats_get_ia_handle",)),
    Front(
        "libdat.so.1",
        "DAT_1.2",
        "DAPPLE_1.0_DAT_1.2",
        ["dat/udat.h", "dat/dat_registry.h"],
        72,
        ("dats_get_ia_handle",),
    ),
    Front("libkdat.so.2", "KDAT_2.0", "DAPPLE_1.0", ["dat2/kdat.h"], 73),
]


@dataclass(frozen=True)
class Build:
    cc: list[str]
    cxx: list[str]
    source: Path
    libraries: Path
    scratch: Path

    @property
    def include(self) -> Path:
        return self.source / "dat/include"


def run(*command: str | Path, text: str = "") -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def including(headers: list[str]) -> str:
    return "".join(f"#include <{name}>\n" for name in ["netinet/in.h", "stdio.h", *headers])


def preprocess(build: Build, folder: Path, headers: list[str], *flags: str) -> str:
    return run(*build.cc, f"-I{folder}", "-E", "-P", *flags, "-xc", "-", text=including(headers))


def run_program(build: Build, compiler: list[str], text: str, *flags: str | Path) -> str:
    program = build.scratch / "probe"
    run(*compiler, "-", "-xnone", *flags, "-o", program, text=text)
    return run(program)


def enumerators(code: str, tag: str = r"\w+") -> list[str]:
    bodies = re.findall(rf"enum\s+{tag}\s*{{(.*?)}}", code, re.DOTALL)
    return re.findall(r"(?:^|,)\s*((?:DAT|DCNT)_\w+)", ",".join(bodies))


def calls(code: str) -> dict[str, str]:
    """Each declared call, with its parameters."""
    return dict(re.findall(r"(?:DAT_RETURN|char\s*\*|void)\s+(da\w+)\s*\(([^;{]*)\)\s*;", code))


def fields(code: str) -> Iterator[tuple[str, str]]:
    """Each structure and union, with the designator of each field."""
    body = r"(?:[^{}]|{[^{}]*})*"
    for tag, members in re.findall(rf"((?:struct|union) dat_\w+)\s*{{({body})}}", code):
        for inner, outer in re.findall(r"{([^{}]*)}\s*(\w*)", members):
            for name in re.findall(r"(\w+);", inner):
                yield tag, f"{outer}.{name}".lstrip(".")
        for name in re.findall(r"(\w+)(?:\[.*\])?;", re.sub(r"{[^{}]*}", "", members)):
            yield tag, name


def check_against_distribution(build: Build) -> None:
    """Every size, offset, constant and signature equals that of libdapl-dev."""
    if not (DISTRIBUTION / "dat2/udat.h").exists() or (DISTRIBUTION / "dat2/dapple.h").exists():
        print("OpenFabrics' headers (libdapl-dev) are not installed")
        sys.exit(SKIPPED)
    code = preprocess(build, DISTRIBUTION, WHOLE_2_0)
    macros = preprocess(build, DISTRIBUTION, WHOLE_2_0, "-dM")
    our_macros = preprocess(build, build.include, WHOLE_2_0, "-dM")

    named = re.compile(r"^#define ((?:DAT|dat|max)_\w+)", re.MULTILINE)
    missing = set(named.findall(macros)) - set(named.findall(our_macros))
    missing |= {h.name for h in DISTRIBUTION.glob("dat2/*.h")} - {
        h.name for h in build.include.glob("dat2/*.h")
    }
    if missing:
        sys.exit(f"we lack {sorted(missing)}")

    # These have no value: types, function names, and two that the distribution gets wrong.
    no_value = (
        "API|EXPORT|.*_FUNC_NAME|.*_COMPLETION_STATUS|.*AGENT_NULL|.*DTO_PER_OP|IA_HA_RELATED"
    )
    values = dict(re.findall(rf"^#define (DAT_(?!(?:{no_value}) )\w+) (.*)", macros, re.MULTILINE))
    texts = [name for name, value in values.items() if re.match(r'"|DAT_IB_ATTR_', value)]
    numbers = enumerators(code) + [name for name in values if name not in texts]
    types = re.findall(
        r"typedef[^;{]*?\b(DAT_\w+)\s*;|}\s*(DAT_\w+);|\*\s*(DAT_\w+)\s*\)\s*[(\[]", code
    )
    numbers += [f"{what}({''.join(name)})" for name in types for what in ("sizeof", "_Alignof")]
    for tag, name in fields(code):
        numbers += [f"offsetof({tag}, {name})", f"sizeof((({tag}*)0)->{name})"]
    for name, parameters in calls(code).items():
        # We take a name as const char*, which accepts all that their char* does.
        if "DAT_NAME_PTR" not in parameters:
            signature = f"DAT_RETURN({' '.join(parameters.split())})"
            numbers.append(f"__builtin_types_compatible_p(__typeof__({name}), {signature})")
    if len(numbers) < 1500:
        sys.exit(f"only {len(numbers)} facts were found in the distribution's headers")

    lines = [f'printf("%s %lld\\n", "{fact}", (long long)({fact}));' for fact in numbers]
    lines += [f'printf("%s %s\\n", "{name}", {name});' for name in texts]
    probe = including(WHOLE_2_0) + "int main(void) {\n" + "\n".join(lines) + "\n}\n"
    theirs, ours = (
        run_program(
            build,
            [*build.cc, f"-I{folder}", "-w", "-xc"],
            probe,
            "-Wl,--unresolved-symbols=ignore-all",
        ).splitlines()
        for folder in (DISTRIBUTION, build.include)
    )
    if theirs != ours:
        sys.exit("\n".join(difflib.unified_diff(theirs, ours, "theirs", "ours", n=0)))
    print(f"{len(ours)} facts agree")


def check_exports(build: Build) -> None:
    """Each library exports its declared calls under its version, and nothing else."""
    for front in FRONTS:
        declared = calls(preprocess(build, build.include, [*front.headers, "dat2/dapple.h"]))
        standard = {name for name in declared if name.startswith("dat_")}
        if len(standard) != front.calls:
            sys.exit(f"{front.headers[0]} declares {len(standard)} calls, not {front.calls}")
        wanted = {f"{name}@@{front.version}" for name in (*standard, *front.undeclared)}
        wanted |= {f"{name}@@{front.dapple_version}" for name in declared.keys() - standard}
        symbols = run("nm", "-D", "--defined-only", build.libraries / front.library)
        exported = set(re.findall(r" [^A] (\S+)", symbols))
        if exported != wanted:
            sys.exit(f"{front.library}: lacks {wanted - exported}, leaks {exported - wanted}")
        if re.search(r" dats?_", run("nm", "-D", "-u", build.libraries / front.library)):
            sys.exit(f"{front.library} imports a name that another front may supply")


def check_alone(build: Build) -> None:
    """Each header compiles by itself, twice over, in each language, with no warning."""
    sources = []
    for header in sorted(build.include.glob("*/*.h")):
        name = header.relative_to(build.include)
        sources.append(build.scratch / str(name).replace("/", "-"))
        sources[-1].write_text(f"#include <{name}>\n#include <{name}>\nint not_empty;\n")
    strict = ["-fsyntax-only", "-Wall", "-Wextra", "-Wundef", "-Werror", f"-I{build.include}"]
    run(*build.cc, *strict, "-std=gnu89", "-Wstrict-prototypes", "-xc", *sources)
    run(*build.cc, *strict, "-std=c11", "-pedantic", "-xc", *sources)
    run(*build.cxx, *strict, "-std=c++20", "-pedantic", "-xc++", *sources)
    tops = [source for source in sources if source.name.endswith(("dat.h", "extensions.h"))]
    run(*build.cxx, *strict, "-std=gnu++98", "-xc++", *tops)


def check_names(build: Build) -> None:
    """Every code, state, event and status is reported under its own name."""
    link = [f"-Wl,-rpath,{build.libraries}"]
    for front in FRONTS:
        code = preprocess(build, build.include, front.headers)
        types = enumerators(code, "dat_return_type")
        subtypes = enumerators(code, "dat_return_subtype")[1:]
        cases = [(f"{kind} | {name}", name, "") for name in types for kind in ("0", "0x80000000")]
        cases += [(f"DAT_CLASS_ERROR | DAT_ABORT | {name}", "DAT_ABORT", name) for name in subtypes]
        shows = "".join(f"show({value});\n" for value, _, _ in cases)
        probe = f"""{including(front.headers)}
            static void show(DAT_RETURN code) {{
              const char *type, *subtype;
              if (dat_strerror(code, &type, &subtype) == 0) printf("%s %s\\n", type, subtype);
            }}
            int main(void) {{ {shows} }}"""
        compiler = [*build.cc, f"-I{build.include}", "-xc"]
        found = run_program(build, compiler, probe, build.libraries / front.library, *link)
        if len(subtypes) < 100 or found.splitlines() != [f"{a} {b}" for _, a, b in cases]:
            sys.exit(f"dat_strerror of {front.library} said:\n{found}")

    code = preprocess(build, build.include, WHOLE_2_0)
    names = enumerators(code, "dat_(?:ep_state|event_number|dto_completion_status)")
    shows = "".join(f"puts(dat::name_of({name}));\n" for name in names)
    probe = f"{including(['dat/base/names.hpp'])} int main() {{ {shows} }}"
    compiler = [*build.cxx, f"-I{build.include}", f"-I{build.source}", "-xc++"]
    found = run_program(build, compiler, probe, build.libraries / "libdat-base.so.2", *link)
    if len(names) < 50 or found.split() != names:
        sys.exit(f"name_of said:\n{found}")


CHECKS: dict[str, Callable[[Build], None]] = {
    "alone": check_alone,
    "distribution": check_against_distribution,
    "exports": check_exports,
    "names": check_names,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("cc", type=shlex.split)
    parser.add_argument("cxx", type=shlex.split)
    parser.add_argument("libraries", type=Path, help="the folder of libdat2.so.2")
    args = parser.parse_args()
    source = Path(__file__).resolve().parents[2]
    with tempfile.TemporaryDirectory() as scratch:
        CHECKS[args.check](
            Build(args.cc, args.cxx, source, args.libraries.resolve(), Path(scratch))
        )


if __name__ == "__main__":
    main()
