"""What the installed shared libraries export, and what they call."""

import json
import re
import shutil
import subprocess

import pytest

LIBRARIES = ["libsparsetrain.so", "libsparsetrain_predict.so"]
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXDestructorDecl"}


def output(*words, **options):
    return subprocess.check_output(words, text=True, **options)


def symbols(library, *flags):
    return set(output("nm", "--demangle", "--just-symbols", *flags, library).splitlines())


def exports(library):
    return symbols(library, "--dynamic", "--defined-only")


def needed_by(path):
    return re.findall(r"NEEDED\s+(\S+)", output("objdump", "-p", path))


def find_functions(scope):
    """Each function's symbol, and whether a caller needs a library to define it."""
    public = scope.get("tagUsed") != "class"
    for node in scope.get("inner", []):
        if node["kind"] == "AccessSpecDecl":
            public = node["access"] == "public"
        elif node["kind"] == "CXXRecordDecl":
            yield from find_functions(node)
        elif node["kind"] in FUNCTIONS and "mangledName" in node:
            has_body = any(part["kind"] == "CompoundStmt" for part in node.get("inner", []))
            made = {"isImplicit", "explicitlyDefaulted", "explicitlyDeleted"} & node.keys()
            yield node["mangledName"], public and not has_body and not made


def declared_in(prefix, headers):
    """All functions that Clang finds in these headers, and those that a library must define."""
    if not shutil.which("clang++-19"):
        pytest.skip("clang++-19 is not installed")
    source = "".join(f"#include <sparsetrain/{header}>\n" for header in headers)
    dump = "-std=c++20 -fsyntax-only -Xclang -ast-dump=json -Xclang -ast-dump-filter=sparsetrain"
    text = output("clang++-19", *dump.split(), "-I", prefix / "include", "-xc++", "-", input=source)
    nodes = json.loads("[" + text.replace("}\n{", "},{") + "]")
    functions = [found for scope in [{"inner": nodes}, *nodes] for found in find_functions(scope)]
    names = output("c++filt", "--no-verbose", *(symbol for symbol, _ in functions)).splitlines()
    return set(names), {name for name, (_, needed) in zip(names, functions, strict=True) if needed}


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_exports_are_what_the_headers_declare(prefix, libraries, library):
    headers = {"predictor.hpp", "sparsetrain.h", "text.hpp"}
    errors = ["Error", "InputError"]
    if library == "libsparsetrain.so":
        errors.append("FitError")
        headers = {path.name for path in prefix.glob("include/sparsetrain/*")} - {"eigen.hpp"}
    declared, needed = declared_in(prefix, sorted(headers))
    assert "sparsetrain_open" in needed
    assert "sparsetrain::Predictor::outputs() const" in needed
    exported = exports(libraries / library)
    types = {f"typeinfo{part} for sparsetrain::{name}" for part in ("", " name") for name in errors}
    assert (needed | types) - exported == set(), "cmake/exports.map lacks these"
    assert exported - declared - types == set(), "cmake/exports.map lets these out"


@pytest.mark.parametrize("library", LIBRARIES)
def test_nothing_is_called_that_prints_exits_or_handles_signals(libraries, library):
    apart = {name.split(".")[0] for name in needed_by(libraries / "libsparsetrain.so")}
    if not apart >= {"libfmt", "libhwy", "libbz2", "libzip"}:
        pytest.skip("fetched libraries are folded in, and their calls cannot be told from ours")
    forbidden = re.compile(
        r"std(out|err)|std::w?c(out|err|log)|(__)?v?[fd]?printf(_chk)?|f?puts|putchar|perror|syslog"
        r"|fmt::\w+::v?print.*|_?exit|_Exit|quick_exit|abort|raise|kill"
        r"|signal|sigaction|sigprocmask|pthread_sigmask|setlocale"
    )
    called = {name.split("@")[0] for name in symbols(libraries / library, "-D", "--undefined-only")}
    assert "__cxa_throw" in called
    assert set(filter(forbidden.fullmatch, called)) == set()


def test_the_predictor_holds_no_training_and_loads_no_module(libraries):
    foreign = ["Trainer", "Backend", "Collective", "Dataset", "dlopen", "zip_open", "inflate"]
    for kind in ("a", "so"):
        whole = output("nm", libraries / f"libsparsetrain.{kind}")
        small = output("nm", libraries / f"libsparsetrain_predict.{kind}")
        assert [word for word in foreign if word in whole and word not in small] == foreign


@pytest.mark.parametrize("name", [*LIBRARIES, "sparsetrain"])
def test_only_the_modules_need_cuda_or_mpi(prefix, libraries, name):
    path = prefix / "bin" / name if name == "sparsetrain" else libraries / name
    needed = needed_by(path)
    assert "libstdc++.so.6" in needed
    assert [library for library in needed if re.match("lib(cu|nccl|mpi)", library)] == []
