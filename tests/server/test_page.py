import asyncio
import threading

from playwright.sync_api import expect

from mullover import Solver
from tests.remote.stand_in import stand_in

MARKUP = "<img src=x onerror=document.title='ran'>"


def test_the_tree_grows_then_the_votes_come_and_markup_stays_text(page, served):
    may_end, fetched = threading.Event(), []

    async def write(question, written, seed, temperature):
        if not written:
            return f"{question} Way {seed % 1000}.\n"
        while not may_end.is_set():
            await asyncio.sleep(0.01)
        return "The answer is <b>4</b>."

    page.on("request", lambda request: fetched.append(request.url))
    with stand_in(write) as server, Solver(base_url=server.url, task="text", verifier=lambda *_: 0.5) as solver:
        with served(solver, key="sesame") as client:
            page.goto(client.address)
            page.fill("#key", "sesame")
            page.fill("#question", f"What is {MARKUP}?")
            page.fill("#strategy", "beam:width=2")
            page.fill("#budget", "4")
            page.click("#go")
            expect(page.locator("#tree > li")).to_have_count(4)
            expect(page.locator("#verdict")).to_have_text("Thinking…")
            may_end.set()
            expect(page.locator("#verdict")).to_contain_text("confidence 100%")
            expect(page.locator("#votes li")).to_have_count(1)
            for part in ("#solution", "#tree"):
                expect(page.locator(part)).to_contain_text(MARKUP)
            assert (page.locator("img, b").count(), page.title()) == (0, "mullover")

            page.fill("#strategy", MARKUP)
            page.click("#go")
            expect(page.locator("#error")).to_contain_text("<imgsrc=x")
    assert all(url.startswith(client.address) for url in fetched)
