"""Getting around the HTML report, in a real browser: links, the map, mutants, a large run, and the keyboard."""

import itertools
import json

import pytest
from playwright.sync_api import expect

from bounda_story._report import html
from bounda_story._report.coverage import Coverage
from bounda_story._report.model import Report
from bounda_story._story.outcomes import Outcome

from .browsing import box, entry, expect_in_view, expect_titles, rows, tab_to, titles

STORIES = """
    def test_fills(story): story.when(a, Fill()).then(a, Filled())
    def test_drips(story): story.when(a, Drip()).then(a, Filled())
    def test_stays_empty(story): story.when(a, Empty())
    def test_only_given(story): story.given(a, Fill())
"""
EVERY_TITLE = ["Fills", "Drips", "Stays empty", "Only given"]

MUTANTS = """
    from bounda_story._report.mutants import Mutation
    from bounda_story._report.reporter import MUTATION

    def mutant(outcome, kind, text, stories, advice=""):
        return dict(
            domain="Lab", handler="empty_in_an_hour", kind=kind, text=f"empty_in_an_hour could {text}", outcome=outcome,
            file="lab.py", line=12, stories=[f"test_it.py::test_{name}" for name in stories], advice=advice, story=0,
        )

    def pytest_configure(config):
        mutants = [
            mutant("killed", "drop", "forget its timer", ["drips", "fills"]),
            mutant("ignored", "early", "be <b>early</b>", ["elsewhere"]),
            mutant("survived", "late", "be late", ["fills", "only_given"], "In test_fills, add `at=`."),
        ]
        config.stash[MUTATION] = Mutation(mutants, notes=["'audit *' matches no mutant."])
"""


@pytest.fixture
def stories(project):
    project.write(STORIES)
    return project


@pytest.mark.long
def test_an_outcome_or_a_box_of_the_map_leads_to_the_stories_that_show_it(stories, show):
    page = show()
    page.get_by_text("shown, by command or handler").click()
    for link, expected in [
        (page.get_by_title("Drip -> Filled", exact=True), ["Drips"]),
        (box(page, "Fill"), ["Fills"]),
        (box(page, "Filled"), ["Fills", "Drips"]),
        (box(page, "Intake"), ["Fills", "Drips"]),
        (box(page, "Empty -> nothing"), ["Stays empty"]),
    ]:
        link.click()
        expect_titles(page, expected)
        expect_in_view(entry(page, expected[0]))
        page.go_back()
        expect_titles(page, EVERY_TITLE)
        expect(link).to_be_focused()
        expect_in_view(link)

    box(page, "Fill -> Overflow").click()
    expect(page.locator("#selection h2")).to_have_text("There are no passing stories that show Fill -> Overflow")
    assert titles(page) == []


def test_missed_outcomes_are_grouped_by_command_or_handler(project, show):
    project.write("""
        @policy(retry=Retry(attempts=2, wait="1 minute"))
        def alarm(event: Filled | Emptied, ctx): ...

        def test_it(): Story(lab(alarm)).when(a, Empty())
    """)
    page = show()
    assert [" ".join(text.split()) for text in page.locator(".missed-outcomes > div").all_text_contents()] == [
        "Fill ends in Filled Overflow",
        "Drip ends in Filled",
        "Empty 1 ends in Emptied",
        "Inspect ends in Inspected",
        "alarm on Filled Emptied being parked being retried",
    ]
    assert (page.locator("path.missed").count(), page.locator("path").count()) == (9, 10)
    for end in ("parked", "retried"):
        assert box(page, f"alarm -> {end}").evaluate("(box) => getComputedStyle(box).borderStyle") == "dashed"


@pytest.mark.long
def test_a_link_opens_at_its_story_or_its_selection_in_a_later_run_too(stories, show, visit):
    page = show()
    entry(page, "Drips").locator("summary").click()
    entry(page, "Drips").get_by_role("link", name="Link to this story").click()
    of_the_story = page.url
    box(page, "Filled").click()

    stories.write("@pytest.mark.parametrize('n', range(40))\ndef test_new(story, n): ...", name="test_earlier")
    show()
    drips = entry(visit(of_the_story), "Drips")
    expect_in_view(drips.locator(".timeline"))
    expect(drips.locator("summary")).to_be_focused()
    expect_titles(visit(page.url), ["Fills", "Drips"])


def test_survivors_come_first_and_each_mutant_leads_to_its_stories(stories, show):
    stories.makeconftest(MUTANTS)
    page = show()
    for text in ("50% (1 of 2 mutants killed, 1 ignored)", "'audit *' matches no mutant."):
        assert page.locator("#mutation").get_by_text(text).is_visible()
    survivor = page.locator(".mutant:visible")
    assert "could be late and no story would notice. In test_fills, add `at=`." in survivor.inner_text()
    assert survivor.locator(".where").inner_text() == "lab.py:12"
    survivor.get_by_role("link", name="2 stories that reached it").click()
    expect_titles(page, ["Fills", "Only given"])

    page.get_by_role("button", name="Back").click()
    page.get_by_role("searchbox").fill("ignored")
    assert "be <b>early</b>" in page.locator(".mutant:visible").inner_text()
    expect(page.get_by_role("status")).to_have_text("0 of 4 stories, 1 of 3 mutants")
    page.get_by_role("searchbox").fill("forget")
    page.locator(".mutant:visible").get_by_role("link", name="test_drips").click()
    expect_in_view(entry(page, "Drips").locator(".timeline"))


def test_a_real_survivor_leads_to_its_story_and_a_red_run_says_that_nothing_was_mutated(stories, show):
    page = show("--bounda-mutate", "-k", "drips")
    page.locator(".survived").filter(has_text="a minute late").get_by_role("link", name="reached it").click()
    expect(page.locator("#selection h2")).to_contain_text("that reached this mutant: empty_in_an_hour could arm")
    expect_in_view(entry(page, "Drips").locator(".timeline"))

    stories.write("def test_it(): assert 0")
    assert "nothing was mutated" in show("--bounda-mutate").locator("#mutation h2").inner_text()


def test_a_mutant_counts_every_story_that_reached_it_and_links_to_that_of_its_advice(project, show):
    project.write("""
        @pytest.mark.parametrize("number", range(12))
        def test_it(story, number): story.given(Tank.ref("`a`"), Fill())
    """)
    page = show("--bounda-mutate", "--bounda-json=r.json")
    survivor = page.locator(".survived").filter(has_text="a minute late")
    assert "given Tank/`a` Fill(" in survivor.inner_text()
    survivor.get_by_role("link", name="12 stories that reached it").click()
    expect(page.locator(".entry:visible")).to_have_count(12)
    page.go_back()
    survivor.get_by_role("link", name="test_it[0]").click()
    expect_in_view(entry(page, "It [0]").locator(".timeline"))
    mutant = json.loads((project.path / "r.json").read_text())["mutation"]["mutants"][0]
    assert (len(mutant["stories"]), mutant["reached"]) == (5, 12)


def test_a_test_with_two_stories_shows_both_and_advice_says_which(project, show):
    project.write("""
        def test_both():
            with Story(Lab) as first:
                first.given(a, Fill(7))
            with Story(Lab) as second:
                second.when(b, Empty())
    """)
    page = show("--bounda-mutate")
    survivor = page.locator(".survived").filter(has_text="a minute late")
    assert "In story 1 of test_it.py::test_both, add a `scheduled` after step 1" in survivor.inner_text()
    survivor.get_by_role("link", name="story 1 of").click()
    expect(page.get_by_role("heading", name="Story 1")).to_be_focused()
    expect_in_view(page.locator("h4:target + .timeline").filter(has_text="Fill(litres=7)"))
    assert rows(entry(page, "Both"))[1].startswith("1 when Tank/b Empty()")


def test_both_links_to_the_races_lead_to_one_that_failed(suite, show):
    page = show()
    for links in (".cards", ".status"):
        page.locator(links).get_by_role("link", name="Races").click()
        expect(entry(page, "A broken race").locator("summary")).to_be_focused()
        expect_in_view(entry(page, "A broken race").locator("summary"))


@pytest.fixture
def long_page(project, show):
    project.write("""
        @pytest.mark.parametrize("number", range(60))
        def test_it(story, number): story.when(a, Fill()).then(a, Filled())
    """)
    return show()


def test_a_reload_keeps_to_its_story_though_the_others_close(long_page):
    long_page.locator("#expand").click()
    story = entry(long_page, "It [20]")
    story.locator(".permalink").click()
    long_page.reload()
    long_page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    expect_in_view(story.locator(".timeline"))


def test_tab_through_the_toolbar_leaves_the_page_where_it_is(long_page):
    long_page.evaluate("scrollTo(0, 1500)")
    long_page.keyboard.press("/")
    tab_to(long_page.locator(".status a").last)
    assert long_page.evaluate("scrollY") == 1500
    long_page.keyboard.press("Enter")
    expect_in_view(long_page.locator("#coverage h2"))


@pytest.mark.parametrize("leave", [lambda page: page.go_back(), lambda page: page.keyboard.press("Escape")])
def test_back_keeps_the_search_and_the_filter(stories, show, leave):
    page = show()
    page.get_by_role("button", name="Passed").click()
    page.get_by_role("searchbox").fill("stays")
    box(page, "Filled").click()
    expect_titles(page, ["Fills", "Drips"])
    leave(page)
    expect_titles(page, ["Stays empty"])
    expect(page.get_by_role("searchbox")).to_have_value("stays")
    expect(page.get_by_role("button", name="Passed")).to_have_attribute("aria-pressed", "true")


def test_a_link_to_what_is_gone_says_so(stories, show, visit):
    page = visit(f"{show().url}#story-renamed-0123abcd")
    expect(page.get_by_role("alert")).to_contain_text("This link leads to nothing in this report.")
    expect_in_view(page.get_by_role("alert"))
    box(page, "Filled").click()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_link_is_followed_before_the_next_key_can_arrive(stories, show):
    page = show()
    focused = box(page, "Filled").evaluate("""async (box) => {
        box.click();
        const atOnce = document.activeElement.id;
        document.getElementById("leave").focus();
        await new Promise((done) => addEventListener("hashchange", done));
        return [atOnce, document.activeElement.id];
    }""")
    assert focused == ["selection", "leave"]


@pytest.mark.long
def test_everything_works_by_keyboard(suite, show):
    suite.makeconftest(MUTANTS.replace('"only_given"', '"a_tank_fills"'))
    page = show()
    press, every_title = page.keyboard.press, titles(page)
    tab_to(page.get_by_role("button", name="Skipped"))
    press("Space")
    expect_titles(page, ["Later"])
    tab_to(page.get_by_role("button", name="All", exact=True), "Shift+Tab")
    press("Enter")
    tab_to(page.get_by_role("button", name="Expand all"))
    press("Enter")
    assert page.locator(".entry[open]").count() == 6
    press("Enter")
    assert page.locator(".entry[open]").count() == 0

    tab_to(entry(page, "A broken race").locator("summary"))
    press("Enter")
    tab_to(page.get_by_role("button", name="Copy the story"))
    press("Enter")
    assert page.evaluate("navigator.clipboard.readText()").startswith("with Story(Lab")
    tab_to(page.get_by_role("link", name="Link to this race"))
    press("Enter")
    assert "#race-a-broken-race-" in page.url

    for link in (page.locator(".survived a").first, box(page, "Filled")):
        tab_to(link)
        expect_in_view(link)
        press("Enter")
        expect_titles(page, ["A tank fills"])
        tab_to(entry(page, "A tank fills").locator("summary"))
        press("Escape")
        expect_titles(page, every_title)
        expect(link).to_be_focused()
    faded = page.locator(".box.faded").all_inner_texts()
    assert ("Inspect" in faded, "Drip" in faded) == (True, False)

    tab_to(page.get_by_role("link", name="Skip the map"), "Shift+Tab")
    press("Enter")
    expect(page.locator("#after-map-1")).to_be_focused()
    page.keyboard.type("/lenient")
    expect_titles(page, ["Lenient"])
    expect_in_view(entry(page, "Lenient"))


@pytest.mark.long
def test_a_thousand_stories(project, show, visit):
    project.write("""
        @pytest.mark.parametrize("number", range(1000))
        def test_it(story, number):
            story.when(a, Fill(1 + (number == 500))).then(a, Filled()).advance("1h").then(a, Emptied(1))
    """)
    page = show()
    status, bottom = page.get_by_role("status"), "scrollTo(0, document.body.scrollHeight)"
    expect(status).to_have_text("1,000 stories")
    page.evaluate(bottom)
    page.locator("[data-filter=failed]").click()
    expect(status).to_have_text("1 of 1,000 stories")
    expect_in_view(page.locator("#failures summary"))

    page.locator("[data-filter=all]").click()
    page.locator("#expand").click()
    assert page.locator(".entry[open]").count() == 1000
    # It is immediate because only what is near the window is laid out.
    laid_out = "(all) => all.filter((one) => one.checkVisibility({ contentVisibilityAuto: true })).length"
    expect_in_view(page.locator("#failures .timeline"))
    assert 0 < page.locator(".timeline").evaluate_all(laid_out) < 50

    page.evaluate(bottom)
    page.locator("#search").fill("[77")
    expect(status).to_have_text("11 of 1,000 stories")
    first = page.locator(".entry:not([hidden])").first
    expect_in_view(first.locator(".timeline"))

    last = page.locator(".entry").last.get_attribute("id")
    page.evaluate("(id) => (location.hash = id)", last)
    expect_in_view(page.locator(f"#{last} .timeline"))
    expect_in_view(visit(page.url).locator(f"#{last} .timeline"))


def large_domain():
    long = "EscalatedToTheRegionalComplianceOfficerForASecondLook"
    outcomes = [Outcome("add_currency", "Opened v1", "a kind that is yet to come")]
    for aggregate, number in itertools.product(("Claim", "Invoice", "Parcel"), range(20)):
        event = f"{aggregate}{long}{number}"
        outcomes += [
            Outcome(f"Get{event}", end, kind, aggregate) for end, kind in ((event, "event"), ("No", "rejection"))
        ]
        outcomes += [Outcome(f"tell_{'everybody' * 6}_{number % 7}", event, "policy")]
    return Coverage.of_domain("Large", outcomes, {})


@pytest.mark.parametrize("width", [1200, 375])
def test_a_large_map_can_be_read_whole(tmp_path, visit, width):
    domain, path = large_domain(), tmp_path / "page.html"
    path.write_text(html.render(Report([], [], [domain], Coverage.of_all([domain]), False)), encoding="utf-8")
    page = visit(path.as_uri(), 800)
    page.set_viewport_size({"width": width, "height": 800})

    names = {name for outcome in domain.outcomes for name in outcome[:2]}
    assert {text.strip() for text in page.locator(".box").all_inner_texts()} == names
    assert "add_currency" in page.locator(".missed-outcomes dt").first.inner_text()
    cut_off = """(boxes) => boxes.filter((box) => {
        const [inner, outer] = [box, box.closest(".list")].map((element) => element.getBoundingClientRect());
        return inner.left < outer.left || inner.right > outer.right || box.scrollWidth > box.clientWidth;
    }).length"""
    assert (page.locator(".box").evaluate_all(cut_off), page.evaluate("document.body.scrollWidth") <= width) == (
        0,
        True,
    )
    assert page.locator(".line").count() == len(domain.outcomes)
    page.wait_for_function("""() => [...document.querySelectorAll(".line")].every((line) => {
        const boxes = line.closest(".map").querySelectorAll(".box");
        const [start, end] = line.dataset.ends.split(" ").map((index) => boxes[index].getBoundingClientRect());
        const { left, right } = line.getBoundingClientRect();
        return Math.abs(left - start.right) < 3 && Math.abs(right - end.left) < 3;
    })""")
