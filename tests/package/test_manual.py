"""The commands and programs of the manual run, and print what it shows."""

import importlib.util
import re
import shutil

import pytest

import flag_reference
from harness import PROGRAM, ROOT, run
from manual import INSTALLING, matches, run_page

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]

# tests/peers runs the guide that needs Keras.
GUIDES = [f"docs/guides/{page.name}" for page in ROOT.glob("docs/guides/*.md")]
GUIDES.remove("docs/guides/from-keras.md")


@pytest.mark.parametrize("page", ["README.md", *sorted(GUIDES), "docs/reference/cpp.md"])
def test_a_page_runs(page, libraries):
    text, parts = (ROOT / page).read_text(), run("--version").stdout
    if "```python" in text and not importlib.util.find_spec("sparsetrain"):
        pytest.skip("the Python package was not built")
    if "$ mpirun" in text and not (shutil.which("mpirun") and "mpi: found" in parts):
        pytest.skip("there is no mpirun, or this build has no MPI module")
    if ".parquet" in text and "parquet: found" not in parts:
        pytest.skip("the Parquet module was not built")
    run_page(page, libraries)


def test_a_shown_line_may_differ_only_in_its_numbers():
    assert matches("loss 0.25  1,000 rows", "loss -2e-05 7 rows")
    assert matches("loss 0.25 ...", "loss 0.5  accuracy 1")
    assert not matches("loss 0.25", "loss 0.5  accuracy 1")
    assert not matches("loss 0.25", "loss nan")


def test_ci_runs_the_commands_that_install():
    assert all(script in (ROOT / ".ci/run").read_text() for script in INSTALLING)


def test_the_page_of_flags_is_up_to_date():
    assert (ROOT / "docs/reference/flags.md").read_text() == flag_reference.page(PROGRAM)


def test_the_page_of_flags_has_every_flag_of_every_command():
    listed = set(re.findall(r"--[a-z][-a-z0-9]*", flag_reference.page(PROGRAM)))
    commands = re.findall(r"^  ([a-z]+)  ", run("--help").stdout.partition("Usage")[0], re.M)
    assert len(commands) > 10
    for command in commands:
        assert (
            set(re.findall(r"^  (--[-a-z0-9]+)", run(f"{command} --help").stdout, re.M)) <= listed
        )


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for name, anchor in re.findall(r'(?:\]\(|src=")(?!https:)([^)#"]*)#?([^)"]*)', prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_in(target), f"{name}#{anchor}"
