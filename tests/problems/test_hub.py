"""Data sets from a hub on loopback: what is downloaded, and what happens when the hub fails."""

import json
import shutil

import pytest
from huggingface_hub import constants
from mock_hub import MockHub

from agonlib import hub
from agonlib.errors import UserError
from agonlib.problems.sources import load

CARD = """---
configs:
- config_name: socratic
  data_files:
  - {split: train, path: socratic/train*}
  - {split: test, path: socratic/test*}
- config_name: main
  data_files:
  - {split: train, path: main/train*}
  - {split: test, path: main/test*}
- config_name: by_folder
  data_dir: more
- config_name: at_the_top
  data_files: "*.jsonl"
---
"""
FILES = {
    "socratic": ["socratic/test.jsonl", "socratic/train.jsonl"],
    "main": ["main/test.jsonl", "main/train [1].jsonl"],
    "by_folder": ["more/test.jsonl", "more/train.jsonl"],
    "at_the_top": ["all.jsonl"],
}


def publish(folder, names, answer):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        rows = [{"question": f"Row {n} of {name}?", "answer": answer} for n in range(12)]
        (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def answers(source):
    return {problem.answer for problem in load(source).everything}


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = MockHub(tmp_path / "hub")
    for subset, names in FILES.items():
        publish(server.root / "openai/gsm8k", names, subset)
    (server.root / "openai/gsm8k/README.md").write_text(CARD)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(hub, "WAITS", (0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    hub.answers.cache_clear()
    yield server
    server.stop()
    hub.answers.cache_clear()


@pytest.mark.parametrize(
    ("source", "subset"),
    [("gsm8k", "main"), ("GSM8K:main", "main"), *[(f"openai/gsm8k:{name}", name) for name in FILES]],
)
def test_only_the_chosen_subset_is_downloaded_and_only_once(server, source, subset):
    assert answers(source) == answers(source) == {subset}
    assert sorted(server.downloads) == ["README.md", *FILES[subset]]


def test_a_wrong_subset_is_refused_before_any_rows_are_downloaded(server):
    with pytest.raises(UserError, match="choose one of socratic, main"):
        load("gsm8k:other")
    assert server.downloads == ["README.md"]


def test_a_data_set_needs_no_card(server, monkeypatch):
    publish(server.root / "me/bare", ["train.jsonl", "test.jsonl"], "7")
    (server.root / "me/bare/weights.bin").write_text("large")
    online = load("me/bare")
    assert len(online.test) == 12 and sorted(server.downloads) == ["test.jsonl", "train.jsonl"]
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load("me/bare") == online


@pytest.mark.parametrize("trouble", ["offline", "stalled", "busy"])
def test_the_cache_serves_when_the_hub_does_not(server, monkeypatch, trouble):
    online = load("gsm8k")
    hub.answers.cache_clear()
    if trouble == "offline":
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    elif trouble == "stalled":
        monkeypatch.setattr(hub, "PATIENCE", 0.05)
        server.awake.clear()
    else:
        server.busy = 99
    assert load("gsm8k:main") == online
    if trouble != "busy":
        with pytest.raises(hub.Unavailable, match="cannot get it from the hub"):
            load("gsm8k:socratic")


def test_a_whole_copy_with_no_list_of_its_files_loads_offline(server, monkeypatch, tmp_path):
    assert [answers(f"gsm8k:{name}") for name in FILES] == [{name} for name in FILES]
    shutil.rmtree(tmp_path / "cache/datasets--openai--gsm8k/trees")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert answers("gsm8k") == {"main"}


def test_a_busy_hub_is_asked_again(server):
    server.busy = 2
    assert answers("gsm8k") == {"main"} and not server.busy


@pytest.mark.parametrize(("source", "busy"), [("me/absent", 0), ("gsm8k", 99)])
def test_a_data_set_that_cannot_be_fetched_gets_one_line(server, source, busy):
    server.busy = busy
    with pytest.raises(hub.Unavailable, match="cannot get it from the hub") as caught:
        load(source)
    assert "\n" not in str(caught.value)
