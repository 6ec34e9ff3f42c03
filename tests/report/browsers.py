"""Real browsers, driven by Selenium. Each needs its driver on the PATH, and is skipped without it."""

import os
import shutil
from contextlib import contextmanager

import pytest

WIDTHS = {"desktop": 1280, "phone": 390}
_PROGRAMS = {
    "chromium": (("chromium", "chromium-browser"), "chromedriver"),
    "firefox": (("firefox-esr", "firefox"), "geckodriver"),
}
BROWSERS = tuple(_PROGRAMS)


@contextmanager
def opened(name, downloads, *, scripts=True):
    """A headless browser with a new profile, which saves files in `downloads`."""
    webdriver = pytest.importorskip("selenium.webdriver")
    programs, driver = _PROGRAMS[name]
    program = next(filter(None, map(shutil.which, programs)), None)
    if program is None or shutil.which(driver) is None:
        pytest.skip(f"{name} or {driver} is not installed")
    if name == "chromium":
        options, start, service = webdriver.ChromeOptions(), webdriver.Chrome, webdriver.ChromeService
        quiet = [f"--disable-{part}" for part in ("background-networking", "component-update", "sync", "quic", "gpu")]
        for flag in ["--headless", "--no-first-run", *quiet, *["--no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(flag)
        allowed = {"profile.managed_default_content_settings.javascript": 1 if scripts else 2}
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads), **allowed})
    else:
        options, start, service = webdriver.FirefoxOptions(), webdriver.Firefox, webdriver.FirefoxService
        options.add_argument("--headless")
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
        options.set_preference("javascript.enabled", scripts)
    options.binary_location, options.enable_bidi = program, True
    with start(options=options, service=service(shutil.which(driver))) as browser:
        yield browser


def visit(browser, page, width, height=900):
    """Open a file. A window cannot be as narrow as a phone, but its viewport can."""
    viewport = {"width": width, "height": height}
    browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=viewport)
    browser.get(page.as_uri())


def too_wide(browser):
    """By how many pixels the page overflows."""
    return browser.execute_script("return document.documentElement.scrollWidth - document.documentElement.clientWidth")
