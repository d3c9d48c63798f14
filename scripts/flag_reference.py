"""Prints docs/reference/flags.md from the command's --help, which follows the table of options.

Usage: flag_reference.py COMMAND
"""

import re
import subprocess
import sys

INTRODUCTION = """\
# Flags

<!-- scripts/flag_reference.py writes this page. -->

These are the flags of `train`, followed by those that the other commands add.
`sparsetrain COMMAND --help` lists all that one takes. A flag that could have no effect, such as
`--rho` with Adam, is refused.
"""

Flags = dict[str, str]  # each flag with its value, and its meaning


def help_of(program: str, command: str) -> str:
    return subprocess.check_output([program, command, "--help"], text=True)


def groups_in(text: str) -> dict[str, Flags]:
    groups: dict[str, Flags] = {}
    flags_alone = text.partition("\nUsage: ")[2].partition("\nExamples:")[0]
    for heading, lines in re.findall(r"^(\S.*):\n((?:  .*\n)+)", flags_alone, re.MULTILINE):
        groups[heading] = dict(re.findall(r"  (\S.*?)  +(.*)", lines))
    return groups


def table(flags: Flags) -> str:
    lines = ["| flag | meaning |", "| --- | --- |"]
    for usage, meaning in flags.items():
        coded = re.sub(r"--[a-z][-a-z0-9]*", r"`\g<0>`", meaning)
        lines.append("| " + " | ".join(c.replace("|", r"\|") for c in [f"`{usage}`", coded]) + " |")
    return "\n".join(lines) + "\n"


def page(program: str) -> str:
    train = help_of(program, "train")
    sections = [INTRODUCTION]
    listed: set[tuple[str, str]] = set()
    for heading, flags in groups_in(train).items():
        title, _, note = heading.rstrip(")").partition(" (")
        sections.append(
            f"## {title}\n\n" + (f"Each takes {note}.\n\n" if note else "") + table(flags)
        )
        listed |= set(flags.items())
    for command, summary in re.findall(r"^  ([a-z]+)  +(.*)", train.partition("Usage")[0], re.M):
        own = {
            usage: meaning
            for flags in groups_in(help_of(program, command)).values()
            for usage, meaning in flags.items()
            if (usage, meaning) not in listed
        }
        if own:
            sections.append(f"## `{command}`\n\n{summary}.\n\n{table(own)}")
            listed |= set(own.items())
    return "\n".join(sections)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(page(sys.argv[1]), end="")
