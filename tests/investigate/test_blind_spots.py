"""Where both versions got the same thing though the change should have made it differ, and each remedy."""

import sys
import venv

import pytest
from pull_requests import agent, culprits, install, lock, record
from repositories import git, snapshot, write

import caseflip as cf
from caseflip._investigate.versions.packages import bumps

pytestmark = pytest.mark.slow

READS_INDEX = agent("(HERE / 'index.txt').read_text()")
READERS = {
    "open": "(HERE / 'index.txt').read_text()",
    "sqlite": "sqlite3.connect(HERE / 'index.db').execute('select \"30\"').fetchone()[0]",
    "program": "subprocess.check_output('cat index.txt', shell=True, text=True)",
    "linked folder": "(HERE / 'data/0').read_text()",
}


def undecided(comparison, *words):
    verdict = comparison.verdict()
    return verdict.status == "undecided" and all(word in str(verdict) for word in words)


def test_files_that_no_version_read_are_listed_and_stop_no_pass(project):
    project.main({"notes/old.md": "gone\n"})
    project.edit({"notes/old.md": None, "unused.py": "", "policy.txt": "30 \n", "agent.py": agent(top="# A note.")})
    found = project.investigate()
    assert (found.untested, found.verdict().status) == (["notes/old.md", "unused.py"], "pass")
    assert "unused.py" in str(found.verdict())
    assert not record(found)["started_programs"]


@pytest.mark.parametrize("reader", READERS)
def test_an_index_that_git_ignores_may_hide_its_changed_source(project, reader):
    project.main({"agent.py": agent(READERS[reader])})
    project.edit({"policy.txt": "14\n", "index.txt": "30", "index.db": ""})
    project.edit({f"data/{number}": "30" for number in range(501 if reader == "linked folder" else 0)})
    found = project.investigate()
    assert undecided(found, "--prepare", "--assume-same policy.txt")
    assert record(found)["started_programs"] == (reader == "program")


def test_an_assumption_is_taken_and_repeated(project):
    project.main({"agent.py": READS_INDEX})
    project.edit({"guides/style.md": "Be kind.\n", "index.txt": "30"})
    verdict = project.investigate(assume_same="guides").verdict()
    assert verdict.status == "pass" and '"guides"' in str(verdict)
    with pytest.raises(cf.EvalError, match='"guide", which neither version has'):
        project.investigate(assume_same="guide")


@pytest.mark.parametrize(
    "command", ["tail -1 policy.txt > index.txt", "test -e index.txt || tail -1 policy.txt > index.txt"]
)
def test_prepare_names_the_line_behind_an_index_and_starts_from_no_other(project, command):
    project.main({"agent.py": READS_INDEX, "policy.txt": "Returns\n\n30\n"})
    project.edit({"policy.txt": "Our returns\n\n14\n", "index.txt": "30"})
    before = snapshot(project.root)
    assert culprits(project.investigate(prepare=command)) == [("policy.txt", 3, "-30\n+14\n")]
    assert snapshot(project.root) == before


def test_prepare_writes_through_no_link_to_the_users_files(project, tmp_path, monkeypatch):
    write(tmp_path, {"shared/kept": "1"})
    (project.root / "shared").symlink_to(tmp_path / "shared")
    project.main({"agent.py": agent("(HERE / 'data/index').read_text()")})
    project.edit({f"data/{number}": "" for number in range(501)} | {"policy.txt": "14\n"})
    monkeypatch.setenv("STORE", str(project.root / "data"))
    before = snapshot(tmp_path)
    command = "cat data/7 && cp policy.txt $STORE/index && rm -f data/1 shared/kept"
    assert project.investigate(prepare=command, bisect=False).newly_broken == ["days"]
    assert snapshot(tmp_path) == before


def test_a_command_that_builds_something_else_settles_nothing(project):
    project.main({"agent.py": READS_INDEX})
    project.edit({"policy.txt": "14\n", "index.txt": "30"})
    assert undecided(project.investigate(prepare="cp policy.txt index.other"), "index.txt")


def test_a_command_that_fails_shows_its_output(project):
    project.main()
    with pytest.raises(cf.EvalError, match="exit code 4(.|\n)*no embedder"):
        project.investigate(prepare="echo no embedder >&2; exit 4")


@pytest.fixture
def bumped(project, tmp_path, monkeypatch):
    install(tmp_path / "new/site-packages", "terms", "2.0", "DAYS = '14'")
    monkeypatch.syspath_prepend(tmp_path / "new/site-packages")
    project.main({"agent.py": agent("terms_api.DAYS", "import terms_api"), "uv.lock": lock(terms="1.0", ruff="1")})
    project.edit({"uv.lock": lock(terms="2.0", ruff="2")})
    return project


def test_a_bump_of_what_the_agent_imports_asks_for_the_old_environment(bumped):
    found = bumped.investigate()
    assert undecided(found, "terms from 1.0 to 2.0", "--python") and "ruff" not in str(found.verdict())


def test_the_old_environment_shows_what_a_bump_broke(bumped, tmp_path):
    venv.create(old := tmp_path / "old", symlinks=True)
    with pytest.raises(cf.EvalError, match="needs Python 3.*caseflip"):
        bumped.investigate(python=old)
    packages = next(old.glob("lib/*/site-packages"))
    (packages / "others.pth").write_text("\n".join(place for place in sys.path if place.endswith("site-packages")))
    assert undecided(bumped.investigate(python=old), "terms from 1.0 to 2.0")
    install(packages, "terms", "1.0", "DAYS = '30'")
    found = bumped.investigate(python=old)
    assert (found.verdict().status, found.newly_broken, found.culprits) == ("fail", ["days"], [])


@pytest.mark.parametrize(
    "file, form",
    [
        ("requirements.txt", "Terms[fast]=={} ; python_version > '3'  # why\n"),
        ("requirements/prod.txt", "terms=={} \\\n  --hash=sha256:00\n"),
        ("pyproject.toml", '[project]\ndependencies = ["terms>={}"]\n'),
        ("pyproject.toml", '[tool.poetry.dependencies]\nterms = {{version = "^{}"}}\n'),
        ("poetry.lock", '[[package]]\nname = "terms"\nversion = "{}"\n'),
        ("uv.lock", '[[package]]\nname = "terms"\nversion = "1"\nsource = {{git = "repository#{}"}}\n'),
        ("Pipfile.lock", '{{"default": {{"terms": {{"version": "=={}"}}}}}}'),
    ],
)
def test_each_way_to_ask_for_a_version(tmp_path, file, form):
    write(tmp_path, {"old": form.format(1), "new": form.format(2), "same": form.format(1) + "\n"})
    old, new, same = ({file: tmp_path / side} for side in ("old", "new", "same"))
    assert [(bump.name, bump.files) for bump in bumps([file], old, new)] == [("terms", [file])]
    assert bumps([file], old, same) == []


@pytest.mark.parametrize(
    "answer", ["Path(os.environ['POLICY']).read_text()", "os.popen('cat $POLICY').read()"], ids=["open", "program"]
)
def test_a_changed_file_that_is_reached_by_an_absolute_path(project, monkeypatch, answer):
    monkeypatch.setenv("POLICY", str(project.root / "policy.txt"))
    project.main({"agent.py": agent(answer)})
    project.edit({"policy.txt": "14\n"})
    assert undecided(project.investigate(), "policy.txt", "$POLICY")


def test_a_variable_that_names_a_changed_file_is_no_read(project, monkeypatch):
    monkeypatch.setenv("NOTES", str(project.root / "notes.md"))
    project.main()
    project.edit({"notes.md": "New.\n"})
    assert project.investigate().verdict().status == "pass"


def test_a_changed_module_that_comes_from_another_checkout(project, tmp_path, monkeypatch):
    project.main({"agent.py": agent("terms.DAYS", "import terms"), "libs/terms.py": "DAYS = '30'\n"})
    git(tmp_path, "clone", "-q", project.root, "other")
    monkeypatch.syspath_prepend(tmp_path / "other/libs")
    project.edit({"libs/terms.py": "DAYS = '14'\n"})
    assert undecided(project.investigate(), "libs/terms.py", str(tmp_path / "other"))


@pytest.mark.parametrize(
    "answer, missing",
    [
        ("(HERE / 'index.txt').read_text()", "index.txt"),
        ("__import__('not_installed').DAYS", "not_installed"),
        ("os.environ['RETURN_DAYS']", "RETURN_DAYS"),
    ],
)
def test_a_case_that_crashes_for_want_of_something_is_no_evidence(project, answer, missing):
    project.main({"agent.py": agent(answer)})
    found = project.investigate()
    assert undecided(found, missing)
    assert found.verdict(allow_broken=["days"]).status == "pass"


def test_a_crash_that_the_change_mends_or_that_wants_nothing_stops_no_pass(project):
    project.main({"agent.py": agent("(HERE / 'typo.txt').read_text()")})
    project.edit({"agent.py": agent()})
    assert project.investigate().verdict().status == "pass"
    project.main({"agent.py": agent("1 / 0")})
    assert project.investigate().verdict().status == "pass"
