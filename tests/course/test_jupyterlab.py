"""Lesson 0 as a student meets it: `jupyter lab` in the course's top folder, and a real browser."""

import json
import secrets
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import pytest
import reduced
from conftest import ENV
from selenium.common import ElementNotInteractableException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

pytest.importorskip("jupyterlab")

# Notes each picture of the curve, as it appears: to look now and then could miss the steps of so short a run.
WATCH = """
window.curves = new Set();
new MutationObserver(() => {
    for (const image of document.querySelectorAll('.jp-CodeCell .jp-OutputArea img'))
        if (image.closest('.jp-CodeCell').querySelector('.cm-content').textContent.includes('LivePlot'))
            curves.add(image.src);
}).observe(document.body, {childList: true, subtree: true});
"""
# The pixels of each picture in the sliders' cell, once they have all loaded.
PIXELS = """
const images = [...document.querySelector('.noUi-handle')?.closest('.jp-OutputArea').querySelectorAll('img') ?? []];
if (!images.every(image => image.complete && image.naturalWidth)) return [];
return images.map(image => {
    const canvas = Object.assign(document.createElement('canvas'), {width: image.width, height: image.height});
    canvas.getContext('2d').drawImage(image, 0, 0, image.width, image.height);
    return canvas.toDataURL();
});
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


def test_lesson_0_trains_under_a_live_curve_and_its_slider_works_before_and_after_a_reload(browser, lab, tmp_path):
    def until(condition):
        passing = [StaleElementReferenceException, ElementNotInteractableException]
        return WebDriverWait(browser, 150, 0.2, passing).until(lambda _: condition())

    def found(selector, text=""):
        return next((x for x in browser.find_elements(By.CSS_SELECTOR, selector) if text in x.text), None)

    def shown(element):
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def ready():
        return found(".jp-StatusBar-Widget, #jp-main-statusbar", "Idle") and not found("#jupyterlab-splash")

    def choose(menu, command):
        found(".lm-MenuBar-itemLabel", menu).click()
        until(lambda: found(f'.lm-Menu [data-command="{command}"]')).click()

    def pictures():
        return browser.execute_script(PIXELS)

    def move_and_reset():
        (first,) = until(pictures)
        ActionChains(browser).drag_and_drop_by_offset(shown(found(".noUi-handle")), 30, 0).perform()
        until(lambda: pictures() not in ([], [first]))
        assert int(found(".widget-readout").text) > 20 and len(pictures()) == 1
        shown(found(".jupyter-button", "Reset")).click()
        until(lambda: found(".widget-readout").text == "20" and pictures() == [first])

    def saved_sliders():
        with suppress(OSError, ValueError):  # it is being written
            notebook = nbformat.read(tmp_path / "course" / "notebooks" / "0_first_run.ipynb", 4)
            return next(cell.outputs for cell in notebook.cells if "course.sliders(" in cell.source)

    browser.set_window_size(1280, 800)
    browser.get(lab)
    until(ready)
    browser.execute_script(WATCH)
    choose("Run", "runmenu:run-all")

    failed = '[data-mime-type="application/vnd.jupyter.error"], .jp-OutputArea .ansi-red-fg'
    until(lambda: pictures() or found(failed))
    assert not found(failed), found(".jp-Notebook").text
    assert browser.execute_script("return curves.size") >= 3  # it was redrawn as the steps went by
    assert found(".progress-bar-success") and not found(".progress-bar-danger")
    move_and_reset()

    choose("File", "docmanager:save")
    assert ["image/png" in output.data for output in until(saved_sliders)] == [True]  # what GitHub shows
    until(lambda: not found(".lm-TabBar-tab.jp-mod-dirty"))
    browser.refresh()
    until(ready)
    move_and_reset()

    duels = found(".widget-image").size["height"]
    shown(found(".widget-readout")).send_keys(Keys.CONTROL, "a", Keys.NULL, "54", Keys.ENTER)  # the goal
    until(lambda: 0 < found(".widget-image").size["height"] < duels / 3)  # a line of text in place of the maps

    shown(found(".jp-RenderedMarkdown a", "agon.py")).click()
    until(lambda: found(".jp-FileEditor", "two policies learn to reason by competing") or found(".jp-Dialog"))
    assert not found(".jp-Dialog")
