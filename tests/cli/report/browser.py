"""Headless Chromium, and a server that notes who calls."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.optional import missing

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
    --disable-sync --allow-file-access-from-files --virtual-time-budget=2000 --dump-dom
"""
# The page runs no script, so one around it takes the measures. A frame can also be narrower than a window.
_FRAME = """<!doctype html><pre></pre><script>
function measure(frame) {
  const page = frame.contentDocument, all = [...page.querySelectorAll("*")];
  const style = frame.contentWindow.getComputedStyle(page.body);
  for (const table of page.querySelectorAll("details")) table.open = true;
  const boxes = [page.documentElement, ...page.querySelectorAll(".card, .hero")];
  document.querySelector("pre").textContent = JSON.stringify({
    text: page.body.innerText,
    tags: [...new Set(all.map(each => each.localName))],
    attributes: [...new Set(all.flatMap(each => each.getAttributeNames()))],
    background: style.backgroundColor.match(/\\d+/g).map(Number),
    ink: style.color.match(/\\d+/g).map(Number),
    overflow: Math.max(...boxes.map(each => each.scrollWidth - each.clientWidth)),
    height: page.documentElement.scrollHeight,
    bars: [...page.querySelectorAll(".columns rect")].filter(each => each.getBoundingClientRect().height > 0).length,
  });
}
</script><iframe src="page.html" width="WIDTH" onload="measure(this)"></iframe>"""


class Browser:
    def __init__(self, folder):
        self._program = next(filter(None, map(shutil.which, _NAMES)), None)
        if self._program is None:
            missing("there is no Chromium on PATH")
        self._folder = folder
        folder.mkdir()

    def open(self, page, *, width=1200, dark=False):
        """What the page has become, once it has loaded."""
        (self._folder / "page.html").write_text(page, encoding="utf-8")
        frame = self._folder / "frame.html"
        frame.write_text(_FRAME.replace("WIDTH", str(width)), encoding="utf-8")
        flags = [*_FLAGS.split(), f"--user-data-dir={self._folder / 'profile'}"]
        flags.append(f"--blink-settings=preferredColorScheme={0 if dark else 1}")
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")
        run = subprocess.run([self._program, *flags, frame.as_uri()], capture_output=True, check=True, timeout=120)
        return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", run.stdout.decode(), re.DOTALL)[1]))


class Listener(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.hits = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hits.append(self.path)
        self.send_error(404)

    def log_message(self, *_):
        pass
