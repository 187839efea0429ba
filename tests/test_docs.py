"""Code in the README, the manual and the docstrings runs, and docstrings are whole."""

import doctest
import re
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString
from support import CLASSES

import sksva

ROOT = Path(__file__).parent.parent
FUNCTIONS = [sksva.predict_dist, sksva.cross_val_predict_dist, sksva.metrics.interval_coverage]
FUNCTIONS += [getattr(sksva.inspection, name) for name in sksva.inspection.__all__]
PAGES = [page for page in sorted(ROOT.glob("doc/*.rst")) if ">>>" in page.read_text()]


def assert_examples_pass(text, name):
    test = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted
    assert not failed


@pytest.mark.parametrize("item", CLASSES + FUNCTIONS)
@pytest.mark.slow
def test_docstring_examples(item):
    assert_examples_pass(item.__doc__, item.__name__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_manual_examples(page):
    assert_examples_pass(page.read_text(), page.name)


def test_readme_example():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(code, names := {})
    assert 0.8 < sksva.metrics.interval_coverage(names["y_test"], names["intervals"]) < 0.98


def test_ci_runs_the_readme_s_commands_in_order():
    (block,) = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    commands = [line.partition("#")[0].strip() for line in block.splitlines()]
    assert " || exit\n".join(commands) in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize("kind", CLASSES)
def test_docstrings_list_every_parameter(kind):
    assert sorted(item.name for item in NumpyDocString(kind.__doc__)["Parameters"]) == sorted(
        kind().get_params()
    )
