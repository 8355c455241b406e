"""A page in a real headless browser, with no network."""

import html
import json
import re
import shutil
import subprocess

import pytest

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not PROGRAM, reason="Chromium is not installed.")


def browse(page, script, folder, width=1300):
    """What a function's body returns when it is run on the page, and what the console said."""
    after = f"<script>document.title = JSON.stringify((() => {{{script}}})())</script></body>"
    (copy := folder / "page.html").write_text(page.read_text().replace("</body>", after))
    flags = "headless no-sandbox disable-gpu dump-dom no-first-run disable-background-networking"
    command = [PROGRAM, *(f"--{flag}" for flag in flags.split()), "--enable-logging=stderr"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    command += [f"--window-size={width},900", copy.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    console = re.findall(r"CONSOLE.*", done.stderr)
    title = html.unescape(re.search("<title>(.*?)</title>", done.stdout, re.DOTALL)[1])
    return json.loads(title) if title[0] in "{[" else title, console
