"""Grounded semantics against another library's, the graph of a duel, and the graph in a browser."""

import json
import random
import shutil
from types import SimpleNamespace

import pytest
from argumentation.core.dung import ArgumentationFramework, grounded_extension
from conftest import refusal
from selenium.webdriver.support.select import Select

import eval as evaluate
from agonlib.analysis import arguments, report
from agonlib.analysis.results import Study
from agonlib.arenas import maze
from agonlib.store.runs import Run

HOSTILE = '</div>"><script>document.title="owned"</script>'


def random_graphs():
    rng = random.Random(0)
    for _ in range(300):
        n, density = rng.randint(1, 8), rng.random() / 2
        yield n, [(i, j) for i in range(n) for j in range(n) if rng.random() < density]


def test_grounded_labels_equal_those_of_an_independent_library():
    seen = set()
    for n, attacks in random_graphs():
        named = ArgumentationFramework(frozenset(map(str, range(n))), frozenset((str(i), str(j)) for i, j in attacks))
        inside = set(map(int, grounded_extension(named)))
        outside = {j for i, j in attacks if i in inside}
        labels = arguments.grounded(n, attacks)
        assert labels == ["in" if i in inside else "out" if i in outside else "undecided" for i in range(n)]
        seen |= set(labels)
    assert len(seen) == 3


@pytest.mark.parametrize(
    "routes, labels, winner",
    [
        (["0 1 2", "0 1"], ["in", "out"], 0),  # the challenger stops short
        (["0 1 2", "0 12 2"], ["in", "out"], 0),  # or goes through a wall
        (["0 1 2", "0 1 2 3 2"], ["undecided", "undecided"], 1),  # no check tells two real routes apart
        (["0 1 2", "0 1 2 3 2", "0"], ["undecided", "undecided", "out"], 1),
        (["0 1 2", "0  1 2"], ["in", "in"], 1),
        (["0", "0 1"], ["out", "out"], 1),
    ],
)
def test_a_check_breaks_the_tie_between_two_claims(routes, labels, winner):
    said = [SimpleNamespace(player="a", problem=maze.make_problem(0, 2), working=x, answer=x) for x in routes]
    graph = arguments.graph(maze.task(None), said)
    found = arguments.grounded(len(graph.arguments), graph.attacks)
    assert found[: len(said)] == labels and arguments.accepted(len(said), found) == winner


def test_a_reader_edits_the_graph_in_the_report(finished, no_pictures, browser, tmp_path, capsys):
    shutil.copytree(finished, tmp_path / "run")
    run = Run(tmp_path / "run")
    evaluate.main([str(run.path), "--argue"])
    saved = run.read("arguments.json")
    assert len(saved["accepted"]) == len(saved["last"]) == 6 and saved["graphs"]
    claims = [["A claims", HOSTILE, "7"], ["B claims", "by luck", HOSTILE], ["A check finds", "a slip", None]]
    saved["graphs"][0] = {"problem": HOSTILE, "arguments": claims, "attacks": [[0, 1], [1, 0], [2, 1]]}
    run.write("arguments.json", saved)
    (page := tmp_path / "report.html").write_text(report.page(Study([run])), encoding="utf-8")
    browser.get(page.as_uri())
    browser.find_element("xpath", "//summary[.='Arguments']").click()

    def find(selector):
        return browser.find_elements("css selector", f"#argument {selector}")

    def labels():
        drawn, listed = ([x.get_attribute("class") for x in find(tag)] for tag in ("rect", "li"))
        assert drawn == listed
        return listed

    assert labels() == ["in", "out", "in"] and find("#stands")[0].text == "This answer stands: 7"
    assert HOSTILE in find("li")[0].text and browser.title.startswith("Agon")
    find("#words")[0].send_keys("<b>the check is wrong")
    Select(find("#target")[0]).select_by_index(2)
    find("form button")[0].click()
    assert labels() == ["undecided", "undecided", "out", "in"] and "<b>the check" in find("li")[3].text
    find("li button")[0].click()
    assert labels() == ["in", "out", "in"] and find("#stands")[0].text.endswith(HOSTILE)
    find("#reset")[0].click()
    assert len(find("line")) == 3 and browser.find_elements("css selector", "article:not([hidden])")

    graphs = list(random_graphs())
    script = "return arguments[0].map(([n, attacks]) => [...grounded([...Array(n).keys()], attacks).values()])"
    assert browser.execute_script(script, json.loads(json.dumps(graphs))) == [arguments.grounded(*g) for g in graphs]

    run.write("config.json", run.config | {"arm": run.config["arm"] | {"cascade": False}})
    assert "two voices" in refusal(capsys, evaluate.main, run.path, "--argue")
