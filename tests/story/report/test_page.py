"""What the HTML report tells, in a real browser."""

from playwright.sync_api import expect

from .browsing import entry, rows, titles
from .suites import LONG


def test_failures_come_first_and_the_rest_can_be_filtered_and_searched(suite, show):
    page = show()
    assert titles(page) == ["A wrong amount", "A broken race", "A tank fills", "Later", "Lenient", "A sound race"]
    expect(page.get_by_role("status")).to_have_text("4 stories, 2 races")

    page.get_by_role("button", name="Passed").click()
    assert titles(page) == ["A tank fills", "Lenient", "A sound race"]
    page.get_by_role("searchbox").fill("LITRES=5 armed")
    assert titles(page) == ["A tank fills"]
    expect(page.get_by_role("status")).to_have_text("1 of 4 stories, 0 of 2 races")
    page.get_by_role("button", name="Expand all").click()
    assert "2026-01-01 00:00:00" in page.locator(".entry:visible time").all_inner_texts()
    page.get_by_role("searchbox").fill("no such thing")
    assert page.get_by_text("No story or race matches.").is_visible()


def test_a_failed_story_has_numbered_steps_the_one_to_blame_and_its_line(suite, show):
    story = entry(show(), "A wrong amount")
    assert rows(story)[0].startswith("1 when Tank/a Drip(")
    assert rows(story)[1] == "2 then Tank/a Filled(litres=2) to blame"
    assert story.get_by_text("Filled.litres: expected 2, got 1").is_visible()
    assert story.locator(".where").inner_text() == "test_it.py:7"


def test_the_step_to_blame_is_never_cut_out(project, show):
    project.write(LONG)
    story = entry(show(), "Long")
    told = [row[:32] for row in rows(story)]
    assert (told[100], told[106], told[-1]) == ("... 198 more steps", "... 199 more steps", "end failed here")
    assert story.locator(".blamed").inner_text().split()[:6] == [
        "301",
        "when",
        "Tank/a",
        "Fill(litres=7)",
        "to",
        "blame",
    ]
    assert story.locator(".where").inner_text() == "test_it.py:6"


def test_a_failed_race_says_why_and_what_its_button_copies_fails_as_a_story(suite, show):
    page = show()
    race = entry(page, "A broken race")
    assert race.locator(".message").inner_text() == "stays_dry returned False after a move"
    race.get_by_role("button", name="Copy the story").click()
    expect(race.get_by_role("button")).to_have_text("Copied")

    pasted = page.evaluate("navigator.clipboard.readText()").replace("\n", "\n    ")
    suite.write(f"from test_it import stays_dry\ndef test_pasted():\n    {pasted}", name="test_pasted")
    suite.runpytest("test_pasted.py").stdout.fnmatch_lines([">*assert stays_dry(story.app) is not False", "*1 failed*"])


def test_a_search_that_passed_is_not_failed_by_another_in_its_test(project, show):
    project.write("""
        def test_both():
            Race(Lab, attempts=[Attempt(a, Empty())]).exhaust()
            Race(Lab, attempts=[Attempt(a, Empty())], always=[lambda app: False]).explore()
    """)
    page = show()
    assert page.locator("#failures summary").inner_text().split() == ["✗", "Both", "explore,", "test_it.py:4"]
    passed = " ".join(page.locator("#races summary").inner_text().split())
    assert passed.startswith("✓ Both exhaust: no failure in 1 run, with 1 attempt, no window")


def test_a_scenario_is_told_in_the_words_of_its_feature_file(tanks, show):
    page = show()
    page.get_by_role("button", name="Expand all").click()
    for text in ("Tanks never spill", "trust the gauge.", "Filling is exact", "Litres are whole."):
        assert page.locator("#stories").get_by_text(text).is_visible()
        assert page.locator("#failures").get_by_text(text).is_visible()
    passed = entry(page, "Vier Liter für den Tank")
    assert passed.get_by_text("The usual morning.").is_visible()
    assert rows(passed)[0].startswith("1 Given the clock is at 2026-03-02T09:00:00Z")
    assert rows(passed)[2] == '3 Then tank "a" records filled litres 4'
    assert rows(entry(page, "A drop too many [sic]"))[2:] == [
        '3 Then tank "a" records filled litres 1',
        '3 And tank "a" records filled to blame litres 3 then Tank/a Filled(litres=1), Filled(litres=3)',
        "And 1 hour passes not run",
    ]

    page.get_by_role("searchbox").fill("gauge @water Fill(litres=4)")
    assert titles(page) == ["Vier Liter für den Tank"]


def test_titles_keep_their_letters_and_can_be_searched(project, show):
    project.write("""
        @pytest.mark.parametrize("name", ["café", "水槽 🙂"])
        def test_größe(story, name): ...
    """)
    page = show()
    assert titles(page) == ["Größe [café]", "Größe [水槽 🙂]"]
    page.get_by_role("searchbox").fill("CAFE\N{COMBINING ACUTE ACCENT}")
    assert titles(page) == ["Größe [café]"]


def test_values_stay_text_and_fit_a_phone(hostile, show):
    nasty = "</footer>'\"><img src=x><script>document.title='owned'</script>"
    feature = (
        f'@<img>\nFeature: {nasty}\n{nasty}\nRule: {nasty}\nScenario: {nasty}\n{nasty}\n* tank "a" is sent empty\n'
    )
    feature += f'Scenario: B\n* {nasty}\n| {nasty} |\n* it\n"""\n{nasty}\n"""'
    (hostile.path / "it.feature").write_text(feature)
    page = show(width=375)
    assert (page.title(), page.locator("img").count()) == ("Failed: Stories of Lab", 0)
    assert page.locator("script").count() == 1
    assert "<script>document.title='owned'</script>" in entry(page, "Markup [<b>|`*]").inner_text()
    assert entry(page, "B").locator(".timeline").inner_text().count(nasty) == 3
    assert page.evaluate("document.documentElement.scrollWidth") == 375
