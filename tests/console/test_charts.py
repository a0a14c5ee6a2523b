"""The labels of the charts, and the ego-network graph."""

from itertools import combinations

from playwright.sync_api import expect

from spreadwatch.core.events import Erase
from tests.engine.test_claims import HOAX, HOAX_DENIAL
from tests.events import make_post, make_timestamp, make_verdict

_READ_LABELS_SCRIPT = """chart => [...chart.querySelectorAll("svg text")]
    .map((node) => ({
        ...node.getBoundingClientRect().toJSON(),
        text: node.textContent,
        group: node.parentNode.getAttribute("class"),
    }))
    .filter((label) => label.text && label.width)"""


def is_overlapping(first_box, second_box):
    return all(
        max(first_box[start], second_box[start]) < min(first_box[end], second_box[end])
        for start, end in (("left", "right"), ("top", "bottom"))
    )


def assert_readable_labels(chart):
    """Assert that no labels of `chart` overlap, and that no y axis repeats a label."""
    expect(chart.locator(".xtick").first).to_be_attached()
    labels = chart.evaluate(_READ_LABELS_SCRIPT)
    for first_label, second_label in combinations(labels, 2):
        assert not is_overlapping(first_label, second_label), (
            first_label["text"],
            second_label["text"],
        )
        if first_label["group"] == second_label["group"] in ("ytick", "y2tick"):
            assert first_label["text"] != second_label["text"]


def test_chart_labels_neither_overlap_nor_repeat(console_page, page):
    posts = [
        make_post(str(index), "ann", thread="0", minute=index, text=HOAX) for index in range(300)
    ]
    denial = make_post("denial", "ed", minute=100, text=HOAX_DENIAL)
    for events in posts[:3], [*posts[:100], denial, make_verdict("0", minute=102), *posts[100::2]]:
        console_page.send_events(*events)
        for view, query_parameters, chart_name in (
            ("incident", {}, "Posts and alerts over time"),
            ("claim", {"claim": "0"}, "How the claim spread"),
            ("user", {"user": "ann"}, "Score over time"),
        ):
            console_page.open_view(view, **query_parameters)
            for width in 1300, 390:
                page.set_viewport_size({"width": width, "height": 900})
                console_page.force_poll()
                assert_readable_labels(page.get_by_role("img", name=chart_name))
    console_page.open_view("claim", claim="0")
    expect(page.locator(".annotation-text")).to_have_text(["1\u20132"])
    expect(page.get_by_label("Verdicts and denials").get_by_role("listitem")).to_contain_text(
        ["Denial", "60 posts an hour before, 30 posts an hour after"]
    )


def test_the_ego_network_has_a_legend_stable_positions_and_current_profiles(console_page, page):
    console_page.send_events(
        make_post("1", "hub"),
        make_post("2", "y", thread="1", minute=1, screen_name="erased_name"),
        make_post("3", "z", thread="1", minute=2, parent_id="2", screen_name="other_name"),
        make_post("4", "z", thread="1", minute=3),
        make_post("5", "z", minute=4, text="the school is shut"),
    )
    console_page.open_view("user", user="hub")
    graph = page.get_by_role("group", name="The ego-network")

    def get_positions():
        return graph.get_by_role("link").evaluate_all(
            "links => Object.fromEntries(links.map((link) => [link.hash, link.style.cssText]))"
        )

    expect(page.get_by_role("group", name="Legend").locator("> *")).to_contain_text(
        ["Centre: hub", "Score 0", "Has an alert", "with this user", "between neighbours"]
    )
    expect(graph).to_contain_text("erased_name")
    expect(graph.locator(".alerted")).to_have_count(0)
    initial_positions = get_positions()
    other_link = graph.get_by_role("link", name="other_name")
    initial_title = other_link.get_attribute("title")
    # These replies move the drawn neighbours out of the 40 that /api/user returns.
    replies = [make_post(f"r{index}", f"n{index}", thread="1", minute=5) for index in range(45)]
    console_page.send_events(
        *replies, make_verdict("1"), make_verdict("5"), Erase("flood", "y", make_timestamp(70))
    )
    console_page.force_poll()
    expect(other_link.locator(".alerted")).to_have_count(1)
    assert other_link.get_attribute("title") != initial_title
    assert "erased_name" not in page.content()
    assert get_positions() == initial_positions
