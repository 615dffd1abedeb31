"""The current time in a request is no miss, and any other date is."""

import time
import uuid
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_servers import cases, target
from replaying import QUIET, answers, stored, text

from caseflip._replay.match.matching import Likeness
from caseflip._replay.store.clock import Moment

pytestmark = [pytest.mark.both_versions, *QUIET]

RECORDED, LATER = "2027-03-01 10:30", "2027-04-09 23:15"


def now(zone=UTC):
    return datetime.fromtimestamp(time.time(), zone)


def naive(when):
    return when.replace(tzinfo=None)


def korean(when):
    half = "오전" if when.hour < 12 else "오후"
    day = f"{when.year}년 {when.month}월 {when.day}일 {'월화수목금토일'[when.weekday()]}요일"
    return f"지금은 {day} {half} {when.hour % 12 or 12}시 {when.minute}분입니다."


SPELLINGS = [
    lambda when: f"System time: {when.isoformat()}",
    lambda when: f"[{naive(when)}] Help.",
    lambda when: f"As of {naive(when).isoformat(timespec='seconds')}, help.",
    lambda when: f"Sent {when.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
    lambda when: f"Today is {when:%Y-%m-%d}.",
    lambda when: f"Today is {when:%Y%m%d}.",
    lambda when: f"Sent {when.astimezone(UTC):%Y%m%dT%H%M%SZ}",
    lambda when: f"Write to report_{when:%Y%m%d_%H%M%S}.csv",
    lambda when: f"The current month is {when:%Y-%m}.",
    lambda when: f"Today's date is {when:%a %b} {when.day}, {when.year}.",
    lambda when: f"The current date is {when:%B %d, %Y}.",
    lambda when: f"It is {when:%A, %d %B %Y at %I:%M %p}.",
    lambda when: f"Date: {when:%m/%d/%Y}, or today {when:%d.%m.%Y}",
    lambda when: f"Today is {when:%A}.",
    lambda when: f"The time is {when:%H:%M}.",
    lambda when: f"The current month is {when:%B %Y}.",
    lambda when: naive(when).ctime(),
    format_datetime,
    korean,
    lambda when: f"오늘: {when.year}. {when.month}. {when.day}. ({'월화수목금토일'[when.weekday()]})",
    lambda when: f"今天是{when.year}年{when.month}月{when.day}日 星期{'一二三四五六日'[when.weekday()]} {when:%H:%M}",
    lambda when: f"现在是{when:%Y}年{when:%m}月{when:%d}日{when.hour}点{when.minute}分",
    lambda when: f"timestamp={when.timestamp()}",
]
INSTANTS = st.datetimes(datetime(2026, 1, 1), datetime(2035, 1, 1), timezones=st.just(UTC))
ZONES = st.sampled_from(["UTC", "Asia/Seoul", "America/New_York", "Asia/Kolkata", "Europe/Berlin"]).map(ZoneInfo)


def at(when, local_zone=0):
    """As read from a file, for a call made two seconds after the clock was read."""
    return Moment.from_stored(Moment(when.timestamp() - 5, when.timestamp() + 2, local_zone).stored())


@pytest.mark.parametrize("spell", SPELLINGS)
@settings(max_examples=15)
@given(INSTANTS, INSTANTS, ZONES)
def test_each_sides_own_now_matches(spell, then, later, zone):
    old, new = (spell(when.astimezone(zone)) for when in (then, later))
    assert Likeness(at(then), at(later), ()).holds(old, new)
    assert not Likeness(at(then), at(later), ()).holds(old, f"{new}!")


@pytest.mark.parametrize("spell", SPELLINGS[:8] + SPELLINGS[9:13] + SPELLINGS[16:])
@settings(max_examples=8)
@given(INSTANTS, INSTANTS, st.integers(3, 300))
def test_a_date_that_is_not_now_on_both_sides_does_not(spell, then, later, days):
    likeness, off = Likeness(at(then), at(later), ()), timedelta(days)
    assert not likeness.holds(spell(then), spell(later + off)) or spell(then) == spell(later + off)
    assert not likeness.holds(spell(then - off), spell(later)) or spell(then - off) == spell(later)


def test_a_laptop_and_a_server_each_read_their_own_clock():
    then, later = datetime(2027, 3, 1, 20, tzinfo=UTC), datetime(2027, 3, 2, 3, tzinfo=UTC)
    old, new = "2027-03-02 05:00:00", "2027-03-02 03:00:00"
    assert Likeness(at(then, 9 * 3600), at(later), ()).holds(old, new)
    assert not Likeness(at(then), at(later), ()).holds(old, new)


def prompted(server, prompt):
    model = server.openai()
    return target(lambda question: text(model.invoke([("system", prompt()), question])))


def test_a_month_later_nothing_is_missed_and_update_pays_nothing(run, server, path, travel):
    travel(RECORDED)
    graph = prompted(server, lambda: f"Now: {now().isoformat()}. Offers end on 2027-03-01.")
    recorded, before = run(graph, "record"), path.read_bytes()
    travel(LATER)
    assert answers(run(graph)) == answers(run(graph, "update")) == answers(recorded)
    assert (len(server.requests), path.read_bytes()) == (2, before)


def test_a_clock_that_was_read_at_import_is_now_too(run, server, travel):
    def imported():
        prompt = f"Now: {now() - timedelta(seconds=20)}"
        return prompted(server, lambda: prompt)

    travel(RECORDED)
    recorded = run(imported(), "record")
    travel(LATER)
    assert answers(run(imported())) == answers(recorded)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "later"),
    [
        ("Offers end on 2027-06-01.", "Offers end on 2027-07-01.", LATER),
        ("Offers end on 2027-03-01.", "Offers end on 2027-03-15.", LATER),
        ("Offers end on 2027-06-01.", "Offers end on 2027-04-09.", LATER),
        ("Offers end on 2027-03-01.", "Offers end on 2027-03-02.", "2027-03-01 12:30"),
        ("Meet on 2027-03-01 10:30.", "Meet on 2027-03-01 11:30.", RECORDED),
        ("We close on Monday at 10:30.", "We close on Friday at 23:15.", LATER),
        ("Today is 2027-03-01.", "Today is April 9, 2027.", LATER),
    ],
)
def test_an_edited_date_is_a_miss(run, server, travel, old, new, later):
    travel(RECORDED)
    run(prompted(server, lambda: old), "record", cases(1))
    travel(later)
    assert new in run(prompted(server, lambda: new), evalset=cases(1)).results[0].unmeasured


def test_a_miss_shows_the_edit_and_not_the_clock(run, server, travel):
    def graph(question):
        model = server.openai()
        return target(lambda _: text(model.invoke([("system", f"Now: {now()}"), question])))

    travel(RECORDED)
    run(graph("Why?"), "record")
    travel(LATER)
    missed = run(graph("How?")).results[0].unmeasured
    assert "messages[1]" in missed and "messages[0]" not in missed


def test_a_miss_offers_a_pattern_that_works(run, server):
    def graph(rule="Help."):
        return prompted(server, lambda: f"Session {uuid.uuid4()} at {now()}. {rule}")

    recorded = run(graph(), "record")
    pattern = run(graph()).results[0].unmeasured.partition('ignore=["')[2].partition('"]')[0]
    assert answers(run(graph(), ignore=[pattern])) == answers(recorded)
    assert run(graph("Refuse."), ignore=[pattern]).results[0].unmeasured


def test_an_outage_on_another_day_hides_no_reply(run, server, travel):
    graph = prompted(server, lambda: f"Today is {now():%Y-%m-%d}.")
    travel(RECORDED)
    recorded = run(graph, "record")
    travel(LATER)
    server.respond = lambda body, number: (503, "Down.")
    run(graph, "record")
    assert answers(run(graph)) == answers(recorded)


def test_update_replaces_an_outage_of_another_day(run, server, travel):
    graph = prompted(server, lambda: f"Now: {now()}")
    server.respond = lambda body, number: (503, "Down.") if number <= 2 else "Back."
    travel(RECORDED)
    run(graph, "record")
    travel(LATER)
    assert answers(run(graph, "update")) == answers(run(graph)) == [["Back."]] * 2


def test_a_request_without_a_date_is_stored_without_a_time(run, server, path):
    run(prompted(server, lambda: "Help."), "record")
    assert "at" not in stored(path)["q0"][0]
