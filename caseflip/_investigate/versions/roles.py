"""What a file is for, as far as its name tells. A file that fits nothing here may matter to the agent."""

import re
from pathlib import Path

_LITTER = re.compile(r"(^|/)(__pycache__|\.(mypy|ruff|pytest)_cache|\.git)(/|$)|\.(pyc|partial)$")
_LEFT_BY_A_RUN = re.compile(r"\.(log|out|lock)$")
_SETTINGS = re.compile(r"(^|/)(\.env[^/]*|[^/]*\.env)$")
_INSTALLED = re.compile(r"(^|/)(site-packages|node_modules|[^/]*\.(egg|dist)-info)(/|$)")
_OF_TESTS = re.compile(
    r"(^|/)(tests?|(unit|integration)[_-]tests|__tests__|evals?|fixtures)/"
    r"|(^|/)(test_[^/]*|[^/]*_test|conftest|evals?|fixtures)\.py$"
)
_LOCK = re.compile(r"(^|/)((uv|poetry|pdm|Pipfile|requirements(-\w+)?)\.lock|pylock(\.[^/]+)?\.toml)$")
_REQUIREMENTS = re.compile(
    r"(^|/)((dev|test|docs?|lint|ci|prod)[-_.])?(requirements|constraints)([-_.][\w-]+)?\.(txt|in|lock)$"
    r"|(^|/)requirements/[^/]*\.(txt|in)$"
)
# Below the root, a name such as notice-period.md or history.md is more likely a document that an agent retrieves.
_HOUSEKEEPING = re.compile(
    r"""
    (^|/)(readme([._-][a-z]{2}([_-][a-z]{2})?)?|licen[cs]e|changelog|contributing|code_of_conduct|codeowners)
        (\.(md|rst|txt))?$
    | ^(licen[cs]e[.-][\w.-]+|copying|notice|authors|contributors|changes|history|news|release[_-]notes|security
        |agents|claude)(\.(md|rst|txt))?$
    | (^|/)\.(github|gitlab|circleci|buildkite|ci|devcontainer|vscode|idea|husky|changeset|cursor|claude)/
    | (^|/)\.[^/]*(ignore|rc|config|-version|-versions|\.(toml|ya?ml|json|ini|cfg))$
    | (^|/)\.(git[^/]*|flake8|mailmap)$
    | (^|/)(jenkinsfile|dockerfile[^/]*|(docker-)?compose[^/]*\.ya?ml|(azure|bitbucket)-pipelines\.yml|codecov\.ya?ml
          |(pyproject|ruff|uv|poetry)\.toml|(tox|mypy|pytest)\.ini|setup\.(cfg|py)|noxfile\.py|manifest\.in
          |mkdocs\.ya?ml|(renovate|pyrightconfig|package|package-lock)\.json|pnpm-lock\.yaml|pipfile|py\.typed
          |[^/]*\.lock)$
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_litter(name: str) -> bool:
    """Whether no copy needs it, unless git tracks it."""
    return bool(_LITTER.search(name))


def is_left_by_a_run(name: str) -> bool:
    """Whether it is no edit, unless git tracks it."""
    return bool(_LEFT_BY_A_RUN.search(name)) and not is_lock_file(name)


def is_settings(name: str) -> bool:
    return bool(_SETTINGS.search(name))


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def is_of_tests(name: str) -> bool:
    return bool(_OF_TESTS.search(name))


def is_housekeeping(name: str) -> bool:
    return bool(_HOUSEKEEPING.search(name))


def is_lock_file(name: str) -> bool:
    return bool(_LOCK.search(name))


def is_requirements_file(name: str) -> bool:
    return bool(_REQUIREMENTS.search(name))


def may_be_a_product(name: str) -> bool:
    """Of an ignored file: whether it may have been built from the repository's files."""
    return not (is_litter(name) or is_left_by_a_run(name) or is_settings(name) or _INSTALLED.search(name))


def may_be_a_source(name: str) -> bool:
    """Of a changed file: whether something that git ignores may be built from it."""
    return not any(kind.search(name) for kind in (_SETTINGS, _OF_TESTS, _LOCK, _REQUIREMENTS, _HOUSEKEEPING))
