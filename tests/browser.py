"""Pages as Chromium lays them out."""

import json
import os
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")

_SCRIPT = """<script>onload = () => { document.body.textContent = JSON.stringify(Array.from(frames).map(frame => {
    const page = frame.document; page.querySelectorAll("details").forEach(x => x.open = true);
    const overflow = page.documentElement.scrollWidth - frame.innerWidth;
    return [page.title, overflow, page.querySelector(SELECTOR).clientHeight];
})) }</script>"""


def laid_out(paths, folder, selector="svg"):
    """Return each page's title, its overflow and one element's height, on a phone and on a desktop."""
    frames = [f'<iframe width={width} src="{path.as_uri()}"></iframe>' for path in paths for width in (360, 1200)]
    (folder / "all.html").write_text("".join(frames) + _SCRIPT.replace("SELECTOR", json.dumps(selector)))
    flags = "headless disable-gpu no-first-run disable-background-networking disable-component-update disable-sync"
    flags += " allow-file-access-from-files dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *(f"--{x}" for x in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    shown = subprocess.run([*command, (folder / "all.html").as_uri()], capture_output=True, timeout=120, check=True)
    return json.loads(BeautifulSoup(shown.stdout, "html.parser").body.text)
