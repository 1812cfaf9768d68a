"""Headless Chromium, driven over WebDriver. It can resolve no name, so it stays on loopback."""

import base64
import json

from harness.service import LOOPBACK, Service
from harness.tools import find_tool
from harness.waiting import wait_until
from harness.web import request

TAB, ENTER, ESCAPE, LEFT = "\ue004", "\ue007", "\ue00c", "\ue012"


class Browser(Service):
    def __init__(self):
        super().__init__()
        self._session = ""

    def command(self):
        return [find_tool("chromedriver"), f"--port={self.port}"]

    def _call(self, path: str, body: dict | None = None, method: str = "POST"):
        url = f"http://{LOOPBACK}:{self.port}/session{self._session}{path}"
        content = None if body is None else json.dumps(body).encode()
        return request(method, url, content).expect(200).json()["value"]

    def start(self):
        super().start()
        arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--disable-background-networking",
            "--no-proxy-server",
            f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
            f"--user-data-dir={self.folder / 'profile'}",
            "--window-size=1360,1200",
        ]
        wanted = {
            "goog:chromeOptions": {"binary": str(find_tool("chromium")), "args": arguments},
            "goog:loggingPrefs": {"browser": "SEVERE"},
        }
        self._session = "/" + self._call("", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]

    def stop(self):
        if self._session:
            self._call("", method="DELETE")
            self._session = ""
        return super().stop()

    def open(self, url: str):
        self._call("/url", {"url": url})

    def evaluate(self, expression: str, *arguments):
        return self._call("/execute/sync", {"script": f"return {expression}", "args": arguments})

    def texts(self, selector: str) -> list[str]:
        """The text of each visible element."""
        found = "[...document.querySelectorAll(arguments[0])]"
        script = f"{found}.filter(node => node.checkVisibility()).map(node => node.innerText)"
        return self.evaluate(script, selector)

    def wait_for(self, selector: str, text: str = "") -> str:
        """Returns the whole text of the first visible element that holds `text`."""

        def matches():
            return [found for found in self.texts(selector) if text in found]

        return wait_until(matches, f"{text!r} in {selector}")[0]

    def focus(self, selector: str):
        self.evaluate("document.querySelector(arguments[0]).focus()", selector)

    def press(self, keys: str):
        """Types into whatever has the focus."""
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._call("/actions", {"actions": [{"type": "key", "id": "keys", "actions": strokes}]})

    def devtools(self, command: str, **parameters):
        return self._call("/goog/cdp/execute", {"cmd": command, "params": parameters})

    def prefer_scheme(self, scheme: str):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.devtools("Emulation.setEmulatedMedia", features=[feature])

    def activate(self, selector: str):
        self.focus(selector)
        self.press(ENTER)

    def resize(self, width: int, height: int):
        """Zeros give back the window's own size."""
        size = {"width": width, "height": height, "deviceScaleFactor": 0, "mobile": False}
        self.devtools("Emulation.setDeviceMetricsOverride", **size)

    def screenshot(self) -> bytes:
        return base64.b64decode(self._call("/screenshot", method="GET"))

    def take_errors(self) -> list[str]:
        """What the console has complained of since the last call."""
        return [line["message"] for line in self._call("/se/log", {"type": "browser"})]
