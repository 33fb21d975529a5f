"""The examples, the tools, and what an editor shows."""

import ast
import enum
import inspect
import pathlib
import subprocess
import sys

import pytest
from PIL import Image, ImageDraw, ImageFont

import pirogue
from pirogue import _core


def printed_by(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout


def test_the_ocr_example_reads_three_lines(root, published, tmp_path):
    lines = ["Bonjour tout le monde", "La pirogue descend le fleuve", "Facture 2048"]
    picture = Image.new("RGB", (640, 240), "white")
    for index, line in enumerate(lines):
        ImageDraw.Draw(picture).text((30, 25 + 70 * index), line, "black", ImageFont.load_default(36))
    picture.save(tmp_path / "lines.png")
    models = {"detector": "ppocr_v3_det", "recogniser": "ppocr_v2_rec_french", "alphabet": "french_dict.txt"}
    options = [f"--{option}={published(name)}" for option, name in models.items()]
    assert printed_by(root / "examples/ocr.py", tmp_path / "lines.png", *options).splitlines() == lines


def test_the_training_example_learns(root):
    assert "step 500: loss 0.0" in printed_by(root / "examples/train.py")


@pytest.mark.parametrize("tool", ["pir_run", "pir_opt"])
def test_it_carries_the_tools(tool):
    assert pirogue.__version__ in printed_by(
        "-c", f"from pirogue._tools import {tool}; {tool}()", "--version"
    )


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_stub_has_what_the_binding_has():
    def names_in(node):
        named = [getattr(one, "target", None) or getattr(one, "targets", [one])[0] for one in node.body]
        return public(getattr(one, "name", None) or getattr(one, "id", "_") for one in named)

    stub = ast.parse(pathlib.Path(pirogue.__file__).with_name("_core.pyi").read_text())
    assert names_in(stub) == public(dir(_core))
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            bound = getattr(_core, node.name)
            assert names_in(node) == public(
                bound.__members__ if issubclass(bound, enum.Enum) else vars(bound)
            )


def test_all_that_is_public_has_a_docstring():
    things = [
        getattr(module, name)
        for module in (pirogue, pirogue.ops, pirogue.inference)
        for name in module.__all__
    ]
    classes = {
        base
        for thing in things
        if inspect.isclass(thing)
        for base in thing.__mro__
        if base.__module__.startswith("pirogue")
    }
    members = [vars(one)[name] for one in classes for name in public(vars(one))]
    things += [member for member in members if inspect.isfunction(member) or isinstance(member, property)]
    assert len(things) > 200 and [thing for thing in things if not thing.__doc__] == []
