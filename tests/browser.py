"""Real browsers, through WebDriver. Each is started once, and left clean between tests."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

BROWSERS = ("chromium", "firefox")
_CHROMIUM_FLAGS = """headless disable-gpu disable-quic no-first-run disable-background-networking
    disable-component-update disable-sync disable-dev-shm-usage"""
#: What a window of 1366 by 768 leaves for the page.
_WIDTH, _HEIGHT = 1366, 650
_COLLECT_FAULTS = """
    window.faults = [];
    addEventListener("error", (event) => faults.push(event.message));
    addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
    addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
"""


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def start_browser(name, downloads):
    webdriver = pytest.importorskip("selenium.webdriver")
    if name == "chromium":
        options = webdriver.ChromeOptions()
        options.binary_location = _program("chromium", "chromium-browser")
        for flag in _CHROMIUM_FLAGS.split():
            options.add_argument(f"--{flag}")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        allowed = {"profile.default_content_setting_values.automatic_downloads": 1}
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads), **allowed})
        driver = webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))
    else:
        options = webdriver.FirefoxOptions()
        options.binary_location = _program("firefox-esr", "firefox")
        options.add_argument("-headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
        options.set_preference("browser.download.alwaysOpenPanel", False)
        driver = webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))
    driver.set_window_size(_WIDTH, _HEIGHT)
    inner = driver.execute_script("return [innerWidth, innerHeight]")
    driver.set_window_size(2 * _WIDTH - inner[0], 2 * _HEIGHT - inner[1])
    return driver


class Tab:
    """A browser tab, whose every input waits until the page has carried it out."""

    def __init__(self, driver, downloads, url):
        self._driver, self._downloads = driver, downloads
        driver.switch_to.new_window("tab")
        self._handle = driver.current_window_handle
        self.go(url)

    @property
    def driver(self):
        if self._driver.current_window_handle != self._handle:
            self._driver.switch_to.window(self._handle)
        return self._driver

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def evaluate(self, imports, expression):
        """Return the value of an expression in a new module of the page, which begins with `imports`."""
        source = f"{imports}; document.body.dataset.value = JSON.stringify({expression})"
        self.run("delete document.body.dataset.value")
        script = "Object.assign(document.createElement('script'), {type: 'module', text: arguments[0]})"
        self.run(f"document.body.append({script})", source)
        return json.loads(self.wait(lambda: self.run("return document.body.dataset.value")))

    def wait(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        return WebDriverWait(self.driver, 30, 0.02).until(lambda _: condition())

    def settle(self):
        # A dialog's closing is announced in a later frame.
        self.driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
        self.wait(lambda: not self.texts("body[aria-busy=true]") or self.texts("dialog[open], #notice.failure"))

    def go(self, url=None):
        """Open a URL, or with none reload the page."""
        if url:
            self.driver.get(url)
        else:
            assert not self.run("return faults")
            self.driver.refresh()
        self.run(_COLLECT_FAULTS)
        self.settle()

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def click(self, selector):
        self.find(selector).click()
        self.settle()

    def choose(self, selector, value):
        self.click(f"{selector} option[value='{value}']")

    def press(self, *groups):
        """Type groups of keys, and let the page settle after each. `{ENTER}` is a key, and `{SHIFT+RIGHT}` a chord."""
        from selenium.webdriver import Keys

        for group in groups:
            actions = self.actions()
            for number, part in enumerate(group.replace("}", "{").split("{")):
                *held, last = [getattr(Keys, name, name) for name in part.split("+")] if number % 2 else [part]
                for key in held:
                    actions.key_down(key)
                actions.send_keys(last)
                for key in held:
                    actions.key_up(key)
            actions.perform()
            self.settle()

    def drag_over(self, words):
        """Select words of the note with the mouse, from inside the first letter to inside the last."""
        script = """
            const walker = document.createTreeWalker(document.getElementById("note"), NodeFilter.SHOW_TEXT);
            const letters = [];
            for (let node; (node = walker.nextNode()); ) for (let i = 0; i < node.length; i++) letters.push([node, i]);
            const first = document.getElementById("note").textContent.indexOf(arguments[0]);
            return [first, first + arguments[0].length - 1].map((index, isLast) => {
                const [range, [node, offset]] = [new Range(), letters[index]];
                range.setStart(node, offset), range.setEnd(node, offset + 1);
                const box = range.getBoundingClientRect();
                return [Math.round(isLast ? box.right - 1 : box.left + 1), Math.round(box.top + box.height / 2)];
            });
        """
        (first, last), actions = self.run(script, words), self.actions()
        actions.w3c_actions.pointer_action.move_to_location(*first).pointer_down().move_to_location(*last).pointer_up()
        actions.perform()
        self.settle()

    def warns_on_leaving(self):
        return not self.run("return dispatchEvent(new Event('beforeunload', {cancelable: true}))")

    def download(self, start=None, stem="reviewed"):
        """Return the file that is downloaded by calling `start`, or else by pressing D."""
        for path in self._downloads.iterdir():
            path.unlink()
        if start:
            start()
        else:
            self.press("d")

        def finished():
            files = list(self._downloads.iterdir())
            return len(files) == 1 and files[0].stem == stem and files[0].stat().st_size and files[0]

        return self.wait(finished)

    def records(self, start=None):
        lines = self.download(start).read_bytes().splitlines()
        return {record["id"]: record for record in map(json.loads, lines)}

    def close(self):
        """Close the tab, and return the page's errors and whatever it asked for from elsewhere."""
        requested = "performance.getEntriesByType('resource').map((entry) => entry.name)"
        outside = f"{requested}.filter((url) => !url.startsWith(origin))"
        faults = self.run(f"try {{ localStorage.clear() }} catch {{}} return [...(window.faults ?? []), ...{outside}]")
        self.driver.close()
        self._driver.switch_to.window(self._driver.window_handles[0])
        return faults


@contextmanager
def running(*arguments):
    """Run a command that serves, and yield its process with the `address` that it printed, and its `port`."""
    command = [sys.executable, "-m", "codifica", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            process.address = next(line for line in process.stdout if "http://" in line).split()[-1]
            process.port = urlsplit(process.address).port
            yield process
        finally:
            process.terminate()
