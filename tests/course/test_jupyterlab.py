"""Lesson 0 as a student meets it: `jupyter lab` in the course's top folder, and a real browser."""

import json
import secrets
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import reduced
from conftest import ENV
from selenium.common import ElementNotInteractableException, StaleElementReferenceException
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

pytest.importorskip("jupyterlab")

# Notes each picture that a cell shows, as it appears: to look now and then could miss the steps of so short a run.
WATCH = """
window.pictures = {};
new MutationObserver(() => {
    for (const image of document.querySelectorAll('.jp-CodeCell .jp-OutputArea img')) {
        const code = image.closest('.jp-CodeCell').querySelector('.cm-content').textContent;
        for (const word of ['LivePlot', 'sliders'].filter(word => code.includes(word)))
            (pictures[word] ??= new Set()).add(image.src);
    }
}).observe(document.body, {childList: true, subtree: true});
"""
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # or cells that are out of sight are not in the page
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


@pytest.fixture
def lab(tmp_path):
    """The address of a server on this machine, which has a home of its own."""
    course, home, token = tmp_path / "course", tmp_path / "home", secrets.token_hex()
    reduced.course(course)
    for plugin, values in SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    folders = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR", "IPYTHONDIR"
    env = ENV | {name: str(home / name) for name in folders}
    env |= {"JUPYTERLAB_SETTINGS_DIR": str(home / "settings"), "JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command.append("--LabApp.extension_manager=readonly")  # the default one asks PyPI for its list
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, cwd=course, env=env, stderr=log) as server:
        try:
            deadline, port = time.monotonic() + 60, None
            while port is None:
                assert server.poll() is None and time.monotonic() < deadline, (tmp_path / "log").read_text()
                time.sleep(0.1)
                with suppress(StopIteration, ValueError):  # not written yet
                    port = json.loads(next((home / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")).read_text())["port"]
            yield f"http://127.0.0.1:{port}/lab/tree/notebooks/0_first_run.ipynb?token={token}"
        finally:
            server.terminate()


def test_lesson_0_trains_under_a_live_curve_and_its_slider_and_links_work(browser, lab):
    def until(condition):
        passing = [StaleElementReferenceException, ElementNotInteractableException]
        return WebDriverWait(browser, 150, 0.2, passing).until(lambda _: condition())

    def found(selector, text=""):
        return next((x for x in browser.find_elements(By.CSS_SELECTOR, selector) if text in x.text), None)

    def shown(element):
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def pictures(word):
        return browser.execute_script("return pictures[arguments[0]]?.size ?? 0", word)

    browser.set_window_size(1280, 900)
    browser.get(lab)
    until(lambda: found(".jp-StatusBar-Widget, #jp-main-statusbar", "Idle") and not found("#jupyterlab-splash"))
    browser.execute_script(WATCH)
    found(".lm-MenuBar-itemLabel", "Run").click()
    until(lambda: found('[data-command="runmenu:run-all"]')).click()

    failed = '[data-mime-type="application/vnd.jupyter.error"], .jp-OutputArea .ansi-red-fg'
    until(lambda: pictures("sliders") or found(failed))
    assert not found(failed), found(".jp-Notebook").text
    assert pictures("LivePlot") >= 3  # it was redrawn as the steps went by
    assert found(".progress-bar-success") and not found(".progress-bar-danger")

    handle = shown(until(lambda: found(".noUi-handle")))
    ActionChains(browser).drag_and_drop_by_offset(handle, 60, 0).perform()
    until(lambda: pictures("sliders") == 2)
    assert int(found(".widget-readout").text) > 20
    shown(found(".jupyter-button", "Reset")).click()
    until(lambda: found(".widget-readout").text == "20")

    shown(found(".jp-RenderedMarkdown a", "agon.py")).click()
    until(lambda: found(".jp-FileEditor", "two policies learn to reason by competing") or found(".jp-Dialog"))
    assert not found(".jp-Dialog")
