"""Chromium, kept from every network but loopback."""

import os
import shutil
import subprocess

import pytest


def dom_of(url, folder, *flags):
    """A page once its scripts have run. The test is skipped if there is no browser."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    line = [
        *[browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"],
        *["--disable-background-networking", "--disable-component-update", "--disable-sync"],
        *["--hide-scrollbars", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        f"--user-data-dir={folder / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        line.append("--no-sandbox")  # Chromium will not start as root without it.
    line += [*flags, "--dump-dom", url]
    return subprocess.run(line, capture_output=True, text=True, check=True, timeout=120).stdout
