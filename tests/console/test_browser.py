"""The console, as an operator uses it."""

import json
import re
from contextlib import closing

import pytest
from playwright.async_api import expect

from support import web
from support.embedded import collect, dead_letters_of, eventually
from support.fleet import Fleet
from support.headlines import HEADLINES
from support.postgres import Postgres, needs_postgres
from support.secured import WRONG, Secured
from support.shop_app import broken
from tasuki import App, Client, Relay

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

BIG = 2**63 + 1
NASTY = '<img src=x onerror="alert(1)">\x1b[31m\u202e'
NASTY_SHOWN = r'<img src=x onerror="alert(1)">\x1b[31m\u202e'


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


async def confirm(page, name):
    await button(page, name).click()
    await button(page.get_by_role("dialog"), name).click()
    await expect(page.get_by_role("dialog")).to_have_count(0)


async def refresh(page):
    """Saves waiting for the next one."""
    await page.evaluate("dispatchEvent(new Event('refresh'))")


async def pay(client, account, cents=1, note=""):
    await client.send("payments", {"account": account, "cents": cents, "note": note})


async def waiting(client, id):
    async def probe():
        task = await client.get(id)
        return task and task.status == "waiting"

    await eventually(probe)


async def test_every_page_loads_without_an_error(page, client):
    broken.add("bad")
    await pay(client, "a")
    await pay(client, "a", note="bad")
    await client.drain("payments")
    await client.run("orders", {"sku": "desk", "quantity": 1, "country": "AQ"}, id="o-1")
    await client.start("review", {"order": "o-1", "teams": ["risk"]}, id="r-1")
    await waiting(client, "r-1/risk")
    await client.admin.add_schedule("yearly", "0 0 1 1 *", kind="approval")
    pages = {
        "": "1 input failed for good",
        "why?target=r-1": "waits for the signal 'decision'",
        "relays": "Flow",
        "relays/payments": "large",
        "relays/payments/cells?node=ledger": "Last active",
        "relays/payments/cells/ledger/a": "statement",
        "relays/payments/outputs?name=out": '"balance": 1',
        "dead": "Settled",
        "relays/payments/dead": "cannot book bad",
        "relays/payments/dead/1": "Traceback",
        "relays/payments/dead/9": "No such dead letter",
        "sagas": "Compensated",
        "relays/orders/runs?state=compensated": "o-1",
        "relays/orders/runs/o-1": "In doubt at ship",
        "tasks?kind=approval&state=waiting": "r-1/risk",
        "tasks/r-1": '"team": "risk"',
        "schedules": "0 0 1 1 *",
        "hosts": "worker-1",
        "cluster": "This controller is in no cluster",
        "send?kind=review": "Input schema",
        "nowhere/%": "There is no such page",
    }
    for path, text in pages.items():
        await page.visit(path)
        await expect(page.get_by_role("main")).to_contain_text(text)


async def test_a_dead_letter_is_found_and_redriven_and_another_dropped(page, client):
    broken.add("bad")
    await pay(client, "a", 5, "bad")
    await pay(client, "a", 7, "bad")
    await client.drain("payments")
    await page.visit("")
    await link(card(page, "Needs attention"), "payments").click()
    await link(page, "#1").click()
    await expect(card(page, "Error")).to_contain_text("ValueError: cannot book bad")
    broken.clear()
    await button(page, "Redrive").click()

    await link(page, "#2").click()
    await button(page, "Drop").click()
    # Enter, in a dialog that has just opened, is the safe choice.
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    assert [letter.id for letter in await dead_letters_of(client, "payments")] == [2]
    await confirm(page, "Drop")
    await expect(page.get_by_role("main")).to_contain_text("No dead letters")
    assert (await client.state("payments", "ledger", "a"))["cents"] == 5


async def test_one_task_is_signalled_and_its_owner_aborted(page, client):
    await client.start("review", {"order": "o-1", "teams": ["risk", "legal"]}, id="r#1")
    await waiting(client, "r#1/risk")
    await page.visit("tasks")
    await link(page, "r#1/risk").click()
    await button(page, "Signal").click()
    await expect(page.get_by_label("Name")).to_have_value("decision")
    await page.get_by_label("Payload").fill("{")
    await button(page, "Send signal").click()
    await expect(page.get_by_role("dialog")).to_contain_text("That is not JSON")
    await page.get_by_label("Payload").fill(f'{{"ticket": {BIG}}}')
    await button(page, "Send signal").click()
    assert (await client.wait("r#1/risk")).result == {"ticket": BIG}
    await refresh(page)
    await expect(card(page, "Outcome")).to_contain_text(str(BIG))

    await link(page, "r#1").click()
    await confirm(page, "Abort")
    assert (await client.wait("r#1")).status == (await client.wait("r#1/legal")).status == "aborted"


async def test_the_form_is_prefilled_and_sends_big_integers_unchanged(page, client):
    await page.visit("send?relay=payments")
    text, result = page.locator("textarea"), card(page, "Result")
    assert json.loads(await text.input_value()) == {"account": "", "cents": 0, "note": ""}
    await text.fill(f'{{"account": "a", "cents": {BIG}}}')
    await button(page, "Send").click()
    await expect(result).to_contain_text("on disk")
    await button(page, "Call").click()
    await expect(result).to_contain_text(f'"balance": {2 * BIG}')

    await page.get_by_label("Target").select_option("relay:orders")
    await button(page, "Start run").click()
    await expect(result).to_contain_text("Started run")
    assert len(await collect(client.admin.runs("orders"))) == 1
    await page.get_by_label("Target").select_option("kind:review")
    await button(page, "Start task").click()
    await result.get_by_role("link").filter(has_text=re.compile("^[0-9a-f]+$")).click()
    await expect(card(page, "Input")).to_contain_text('"teams"')


async def test_html_and_escapes_show_as_text(page, client):
    await pay(client, NASTY, note=NASTY + "!")
    broken.add(NASTY)
    await pay(client, NASTY, note=NASTY)
    await client.drain("payments")
    main = page.get_by_role("main")

    async def check(title):
        await expect(page).to_have_title(re.compile(title))
        await expect(main).to_contain_text(NASTY_SHOWN)
        assert await main.locator("img").count() == 0
        assert not re.search("[\x1b\u202e]", await page.locator("html").text_content())

    await page.visit("relays/payments/dead/1")
    await check("Dead letter #1")
    await expect(card(page, "Error")).to_contain_text(f"cannot book {NASTY_SHOWN}")
    await link(main, "ledger").click()
    await check("Cells")
    await main.locator("tbody a").click()
    await check("ledger")


async def test_an_error_in_a_table_says_what_was_raised(page):
    await page.visit("")
    script = "async (messages) => messages.map((await import('/console/lib/text.js')).headline)"
    assert await page.evaluate(script, list(HEADLINES)) == list(HEADLINES.values())


async def test_cells_are_paged_and_searched_and_their_links_survive_a_reload(page, client):
    key = "z/../b#c%2F?d=1 +"
    await client.send_many("payments", [{"account": f"k{i:02}", "cents": 1} for i in range(60)])
    await client.send_many("payments", [{"account": key, "cents": cents} for cents in (10, 20, 30)])
    await client.drain("payments")
    await page.visit("relays/payments/cells?node=ledger")
    rows = page.locator("tbody tr")
    await expect(rows).to_have_count(50)
    await link(page, "Next").click()
    await expect(rows).to_have_count(11)
    await page.get_by_label("Key prefix").press_sequentially("z/.")
    await expect(rows).to_have_count(1)
    await link(page, key).click()
    await expect(card(page, "State")).to_contain_text('"cents": 60')
    await link(card(page, "History"), "2").click()
    await page.reload()
    await expect(page.get_by_role("heading", level=1)).to_have_text(key)
    await expect(card(page, "State")).to_contain_text('"cents": 30')


async def test_a_held_cell_is_released_and_a_stuck_run_retried(page, client):
    broken.update(["a", "desk"])
    await pay(client, "a", 90_000)
    await client.run("orders", {"sku": "desk", "quantity": 1, "country": "AQ"}, id="o/1")
    await eventually(lambda: collect(client.admin.cells("payments", "audit")))
    await page.visit("relays/payments/cells/audit/a")
    await expect(card(page, "Why")).to_contain_text("audit.review")
    broken.clear()
    await button(page, "Release").click()
    await client.drain("payments")

    await page.get_by_role("navigation", name="Sections").get_by_text("Overview").click()
    await link(page, "orders/o/1").click()
    await expect(card(page, "Timeline")).to_contain_text("Stuck in compensate at reserve")
    await button(page, "Retry hook").click()
    await expect(page.get_by_role("status")).to_contain_text("new round")
    assert (await client.wait_run("orders", "o/1")).status == "compensated"


async def test_a_relay_is_paused_a_run_cancelled_and_a_host_drained(page, client):
    await page.visit("relays/orders")
    await button(page, "Pause").click()
    await expect(button(page, "Resume")).to_be_focused()
    await client.start_run("orders", {"sku": "desk", "quantity": 1, "country": "JP"}, id="o-1")
    await page.visit("relays/orders/runs/o-1")
    await confirm(page, "Cancel run")
    await page.go_back()
    await button(page, "Resume").click()
    assert (await client.wait_run("orders", "o-1")).status == "compensated"

    await page.keyboard.type("gh")
    await confirm(page, "Drain")
    await expect(page.get_by_role("main")).to_contain_text("No host is connected")


async def test_a_refresh_keeps_focus_selection_scroll_and_typed_text(page, client):
    await client.send_many("payments", [{"account": f"k{i:02}", "cents": 1} for i in range(40)])
    await client.drain("payments")
    await page.visit("relays/payments/cells?node=ledger")
    await expect(link(page, "k30")).to_be_attached()
    await page.keyboard.type("/pay")
    await link(page, "k30").focus()
    await link(page, "k30").evaluate("link => getSelection().selectAllChildren(link)")
    look = "[document.activeElement.textContent, String(getSelection()), scrollY]"
    before = await page.evaluate(look)
    assert before[:2] == ["k30", "k30"] and before[2] > 0
    await pay(client, "k39a")
    # Nothing prompts this refresh.
    await expect(link(page, "k39a")).to_be_attached()
    assert await page.evaluate(look) == before
    await expect(page.get_by_label("Why")).to_have_value("pay")


async def test_a_banner_shows_while_the_controller_is_unreachable(page, system):
    await page.visit("")
    await expect(link(page, "payments")).to_be_visible()
    await system.stop_hosts()
    await system.stop_controller()
    try:
        await refresh(page)
        await expect(page.get_by_role("alert")).to_contain_text("unreachable")
        await expect(link(page, "payments")).to_be_visible()
    finally:
        await system.start_controller()
    await expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()
    page.errors[:] = [error for error in page.errors if "Failed to load resource" not in error]


async def test_the_theme_follows_the_system_until_one_is_chosen(page):
    light, dark, body = "rgb(247, 248, 250)", "rgb(13, 15, 20)", page.locator("body")
    await page.emulate_media(color_scheme="light")
    await page.visit("")
    await expect(body).to_have_css("background-color", light)
    await page.emulate_media(color_scheme="dark")
    await expect(body).to_have_css("background-color", dark)
    await button(page, "Light theme").click()
    await page.reload()
    await expect(body).to_have_css("background-color", light)
    await button(page, "System theme").click()
    await expect(body).to_have_css("background-color", dark)


async def test_it_asks_for_an_admin_token_and_keeps_it_out_of_urls(tab, tmp_path):
    secured, urls = Secured(tmp_path), []
    await secured.serve()
    context = await tab.context.browser.new_context(ignore_https_errors=True)
    try:
        page = await context.new_page()
        page.on("request", lambda request: urls.append(request.url))
        await page.goto(f"https://{secured.http_address}/#/relays")
        field, admin = page.get_by_label("Token"), secured.tokens["admin"]
        for token, words in ("é", "one word"), (WRONG, "does not know"), (secured.tokens["client"], "role client"):
            await field.fill(token)
            await field.press("Enter")
            await expect(card(page, "Sign in")).to_contain_text(words)
        await field.fill(admin)
        await button(page, "Sign in").click()
        await expect(link(page, "counter")).to_be_visible()
        await page.reload()
        await expect(link(page, "counter")).to_be_visible()
        assert admin not in str([page.url, urls, await page.content(), await context.storage_state()])
        await button(page, "Sign out").click()
        await expect(field).to_be_focused()
        await page.reload()
        await expect(field).to_be_visible()
    finally:
        await context.close()
        await secured.close()


@needs_postgres
async def test_the_cluster_page_shows_owners_and_settles_returned_letters(page, tmp_path):
    with closing(Postgres()) as postgres:
        fleet = Fleet(tmp_path, postgres.url(), 2)
        try:
            controller = await fleet.join(http="127.0.0.1:0")
            fleet.address, relay = controller.address, fleet.name_on(0)
            await fleet.add_host(App(Relay.flow(relay, web.Signaller()), web.Listener()))
            client = await fleet.stack.enter_async_context(Client(fleet.address))
            await client.send_many(relay, [fleet.name_on(1, NASTY), late := fleet.name_on(1, "late")])
            await page.goto(f"http://{controller.http_address}/#/cluster")
            await expect(card(page, "Shards").get_by_role("cell", name=controller.address)).to_have_count(2)
            await expect(card(page, "Controllers")).to_contain_text("0, 1")
            letters = card(page, "Returned letters")
            await expect(letters).to_contain_text(NASTY_SHOWN)
            await client.start("listener", 0, id=late)
            await button(letters.get_by_role("row").filter(has_text=late), "Retry").click()
            assert (await client.wait(late)).result == [late]
            await expect(letters).not_to_contain_text(late)
            await confirm(page, "Drop")
            await expect(letters).to_contain_text("No returned letters")
            await page.goto("about:blank")
        finally:
            await fleet.close()
