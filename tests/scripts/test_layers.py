"""Includes follow the table of folders in docs/internals.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
CODE = {".c", ".cpp", ".cu", ".cuh", ".h", ".hpp"}


def documented_uses():
    """For each folder, those that its row of the table names."""
    page = (ROOT / "docs/internals.md").read_text()
    table = page[page.index("| folder | job | may use |") :].split("\n\n")[0]
    rows = [line.split("|") for line in table.splitlines()[2:]]
    return {row[1].strip(" `"): re.findall("`(.+?)`", row[3]) for row in rows}


USES = documented_uses()


def allowed(folder):
    return {folder}.union(*(allowed(used) for used in USES[folder]))


def folder_of(path):
    return next((folder for folder in USES if path.is_relative_to(ROOT / folder)), None)


def included_files(source):
    for name in re.findall(r'^\s*#\s*include ["<](.+?)[">]', source.read_text(), re.MULTILINE):
        places = (source.parent, ROOT, ROOT / "src", ROOT / "include")
        yield from ((place / name).resolve() for place in places if (place / name).is_file())


def test_every_include_is_allowed():
    tops = ("include", "kernels", "src", "tools", "python", "examples")
    sources = [path for top in tops for path in (ROOT / top).rglob("*") if path.suffix in CODE]
    assert [source for source in sources if folder_of(source) is None] == []
    includes = [(source, header) for source in sources for header in included_files(source)]
    assert len(includes) > len(sources)
    assert [
        f"{source.relative_to(ROOT)} includes {header.relative_to(ROOT)}"
        for source, header in includes
        if folder_of(header) not in allowed(folder_of(source))
    ] == []
