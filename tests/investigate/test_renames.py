"""Changes that rename or move things still get their very line."""

import pytest
from pull_requests import agent, culprits
from repositories import git

import caseflip as cf

pytestmark = pytest.mark.slow

PROMPT = "".join(f"Rule {number}: be kind.\n" if number != 7 else "Days: 30\n" for number in range(1, 13))
BROKEN, PATCH = PROMPT.replace("30", "14"), "-Days: 30\n+Days: 14\n"
FROM_PROMPT = "PROMPT.split('Days:')[1].split()[0]"


def test_the_graphs_own_file_is_followed(project):
    project.main({"agent.py": agent("DAYS", "DAYS = '30'")})
    project.edit({"agent.py": None, "app/graph.py": agent("DAYS", "DAYS = '14'")})
    found = project.investigate("app/graph.py:target")
    assert culprits(found) == [("app/graph.py", 10, "-DAYS = '30'\n+DAYS = '14'\n")]


def test_a_renamed_file_is_narrowed_to_its_line_and_the_patch_keeps_the_rename(project, tmp_path):
    project.main(
        {"agent.py": agent(FROM_PROMPT, "from prompts import PROMPT"), "prompts.py": f'PROMPT = """\n{PROMPT}"""\n'}
    )
    project.edit(
        {"agent.py": agent(FROM_PROMPT, "from texts import PROMPT"), "texts.py": f'PROMPT = """\n{BROKEN}"""\n'}
    )
    project.edit({"prompts.py": None})
    assert culprits(project.investigate(out=tmp_path / "out")) == [("texts.py", 8, PATCH)]
    git(project.root, "apply", tmp_path / "out/undo.patch")
    assert PROMPT in (project.root / "texts.py").read_text()


def test_text_that_moved_to_another_file_shows_only_what_differs(project):
    project.main({"agent.py": agent(FROM_PROMPT, f'PROMPT = """\n{PROMPT}"""')})
    project.edit({"agent.py": agent(FROM_PROMPT, "PROMPT = (HERE / 'system.md').read_text()"), "system.md": BROKEN})
    assert culprits(project.investigate()) == [("system.md", 7, PATCH)]


def test_a_folder_that_became_a_link(project):
    project.main({"agent.py": agent(FROM_PROMPT, "PROMPT = (HERE / 'texts/a').read_text()"), "texts/a": PROMPT})
    (project.root / "texts").rename(project.root / "assets")
    (project.root / "texts").symlink_to("assets")
    project.edit({"assets/a": BROKEN})
    assert culprits(project.investigate()) == [("assets/a", 7, PATCH)]


def test_a_graph_that_had_another_name(project):
    project.main()
    evals = "import caseflip as cf\nfrom agent import desk\ntarget = cf.Target(desk, input='text', answer='label')\n"
    renamed = agent().replace("graph =", "desk =").replace("(graph,", "(desk,")
    project.edit({"agent.py": renamed, "evals.py": evals, "policy.txt": "14\n"})
    with pytest.raises(cf.EvalError, match="--old-target"):
        project.investigate("evals.py:target")
    found = project.investigate("evals.py:target", old_target="agent.py:graph")
    assert culprits(found) == [("policy.txt", 1, "-30\n+14\n")]
