"""Where we and our libraries could disagree: Python's versions, the hub, kernels, servers and cards."""

import json
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import transformers
from conftest import QUICK, ROOT, make_game, python, refusal
from huggingface_hub import HfApi
from packaging.specifiers import SpecifierSet

import eval as evaluate
import train
from agonlib import cards, hub, loading
from agonlib.measure import export
from agonlib.player import Player

COMMIT = "a" * 40


def test_the_docs_name_the_pythons_that_pip_accepts():
    allowed = SpecifierSet(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"])
    assert [minor for minor in range(8, 20) if f"3.{minor}.1" in allowed] == [11, 12, 13, 14]
    assert all("3.11 to 3.14" in (ROOT / page).read_text("utf-8") for page in ("README.md", "docs/install.md"))


@pytest.fixture
def mock_hub(monkeypatch, tmp_path):
    """It stalls while `stalled` is set, and is busy for as many requests for a model as `busy` holds."""
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if server.stalled:
                return over.wait()
            self.send_response(429 if "owner" in self.path and server.busy and server.busy.pop() else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"id": "owner/model", "sha": COMMIT}).encode() * (self.command == "GET"))

        do_HEAD, log_message = do_GET, lambda *_: None

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.stalled, server.busy, server.url = False, [], f"http://127.0.0.1:{server.server_port}"
        for name, value in {"ENDPOINT": server.url, "HF_HUB_OFFLINE": False, "HF_HUB_CACHE": str(tmp_path)}.items():
            monkeypatch.setattr(hub.constants, name, value)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(hub, "PATIENCE", 0.5)
        monkeypatch.setattr(hub, "WAITS", (0, 0))
        hub.answers.cache_clear()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        over.set()
        server.shutdown()
    hub.answers.cache_clear()


def test_a_cached_model_loads_while_the_hub_stalls(mock_hub, tiny, tmp_path, capsys):
    home = tmp_path / "models--owner--model"
    for folder in ("refs", "snapshots"):
        (home / folder).mkdir(parents=True)
    (home / "refs" / "main").write_text(COMMIT)
    (home / "snapshots" / COMMIT).symlink_to(tiny("qwen3"))
    mock_hub.stalled = True
    assert make_game(model="owner/model").players[0].base.family == "qwen3"
    assert capsys.readouterr().err.count("The hub does not answer") == 1 and not hub.constants.HF_HUB_OFFLINE
    with pytest.raises(hub.Unavailable):
        loading.load_config("owner/other")


def test_a_busy_hub_is_asked_again_but_not_for_ever(mock_hub, monkeypatch):
    monkeypatch.setattr(hub, "PATIENCE", 30)

    def ask():
        return hub.fetch("owner/model", lambda: HfApi(mock_hub.url).model_info("owner/model")).sha

    mock_hub.busy = [True] * 2
    assert ask() == COMMIT
    mock_hub.busy = [True] * 3
    with pytest.raises(OSError, match="429"):
        ask()


def test_bitsandbytes_fetches_no_kernel_on_a_processor_with_bfloat16():
    script = """
import ctypes, kernels, sys
asked, fetched, load = [], [], ctypes.cdll.LoadLibrary
kernels.get_kernel = lambda *given, **_: fetched.append(given)

def with_bfloat16(path):
    library = load(path)
    library.has_avx512bf16_cpu = lambda: asked.append(path) or True
    return library

ctypes.cdll.LoadLibrary = with_bfloat16
import agonlib.engine.unpack, agonlib.player
print(bool(asked), fetched)
"""
    assert (result := python("-c", script)).stdout.split() == ["True", "[]"], result.stderr


@pytest.mark.parametrize("thinking", [False, True])
def test_a_server_finds_no_cap_in_an_export_and_prompts_it_as_it_was_trained(tiny, tmp_path, thinking):
    player = make_game(model=tiny("qwen3"), thinking=thinking).players[0]
    export.save_model(player, tmp_path)
    assert "max_new_tokens" not in json.loads((tmp_path / "generation_config.json").read_text())
    tokenizer, chat = transformers.AutoTokenizer.from_pretrained(tmp_path), [{"role": "user", "content": "Why?"}]

    def served(**options):
        return tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True, **options)

    assert served() == player.base.chat.render(chat) != served(enable_thinking=not thinking)


def test_scoring_and_the_stock_player_warn_of_a_card_that_torch_cannot_use(finished, monkeypatch):
    warned = []
    monkeypatch.setattr(cards, "report_unused_gpu", lambda: warned.append(True))
    make_game(decoder="stock")
    evaluate.main([str(finished), "--ask", "1 2 3 6"])
    assert len(warned) == 2


def test_the_stock_player_runs_out_of_memory_in_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Player, "generate", lambda *_: torch.empty(2**50))
    assert "The memory ran out" in refusal(capsys, train.main, *QUICK, "--decoder", "stock", "--out", tmp_path)
