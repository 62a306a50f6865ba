"""Opens a page in Chromium, and measures what a reader could not see."""

import contextlib
import shutil

import pytest

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SCREENS = {390: 664, 780: 500, 1280: 720}
"""The height for each width: a phone, MLflow's frame and a laptop."""

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

_CLIPPED = """() => {
    document.querySelectorAll('details').forEach(each => each.open = true);
    const width = document.documentElement.clientWidth, faults = [];
    for (const element of document.querySelectorAll('html, body, body *')) {
        const box = element.getBoundingClientRect(), style = getComputedStyle(element);
        const fault = reason => faults.push(`${reason}: ${element.outerHTML.slice(0, 100)}`);
        if (!box.width || element.closest('svg')) continue;
        if (box.left < 0 || box.right > width + 0.5) fault('outside the window');
        if (element.scrollWidth > element.clientWidth + 1) fault('wider than its box');
        if (style.overflowY != 'visible' && element.scrollHeight > element.clientHeight + 1) fault('cut off below');
        if (parseFloat(style.fontSize) < 11) fault('small letters');
        // A chart's letters are 12 pixels high at its natural size.
        if (element.matches('.panels img') && 12 * box.width / element.naturalWidth < 11) fault('small chart');
        if (element.matches('.media img, .gallery img') && box.width / element.naturalWidth < 0.5) fault('shrunk');
        if (element.matches('td')) {
            const digits = document.createRange();
            digits.selectNodeContents(element.firstChild);
            if (digits.getClientRects().length > 1) fault('a number on two lines');
        }
    }
    for (const chart of document.querySelectorAll('.panels img')) {
        const copy = document.body.appendChild(document.createElement('div'));
        const bytes = Uint8Array.from(atob(chart.src.split(',')[1]), letter => letter.charCodeAt(0));
        copy.innerHTML = new TextDecoder().decode(bytes);
        const frame = copy.querySelector('svg').getBoundingClientRect();
        for (const text of copy.querySelectorAll('text')) {
            const box = text.getBoundingClientRect();
            if (box.left < frame.left || box.right > frame.right) faults.push(`outside its chart: ${text.textContent}`);
        }
        copy.remove();
    }
    return faults;
}"""


@contextlib.contextmanager
def browser_page():
    """The page's own scripts are off, as in MLflow's frame."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        yield browser.new_page(java_script_enabled=False)


def at_each_width(page, path):
    page.goto(path.as_uri())
    for width, height in SCREENS.items():
        page.set_viewport_size({"width": width, "height": height})
        yield width


def clipped(page):
    """Unfolds the page, and describes each element that is not wholly legible."""
    return page.evaluate(_CLIPPED)
