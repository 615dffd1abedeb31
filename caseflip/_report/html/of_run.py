"""The display of one run."""

from collections import Counter
from collections.abc import Iterator

from markupsafe import Markup

from caseflip import views
from caseflip._base.errors import counted
from caseflip._compare.pairs import COUNTERS
from caseflip._compare.picks import mean_score
from caseflip._compare.sentences import amount
from caseflip._compare.tally import by_case
from caseflip._model.run import Run
from caseflip._model.step import total
from caseflip._report.html.case_tables import run_table
from caseflip._report.html.figures import ESTIMATED, estimated_tokens, graph_picture, section, tile
from caseflip._report.html.frames import frame_table
from caseflip._report.html.markup import Room, note, tag


def run_sections(run: Run, room: Room) -> Iterator[Markup]:
    cases = list(by_case(run).values())
    yield tag("div", run.name, kind="title")
    yield note(_about(run, len(cases)))
    if not run._finished:
        yield tag("p", "This run is unfinished, so no verdict can pass it. Resume it.", kind="worse")
    yield tag("div", *_tiles(run), kind="tiles")
    if failing := [results for results in cases if not all(result.passed for result in results)]:
        yield tag("h3", f"Not passing ({len(failing):,})")
        yield run_table(failing, room, unfolded=5)
    yield tag("h3", "What each node did")
    if run._header.repeats > 1:
        yield note("The table counts every repeat. The picture shows one pass over the cases.")
    ledger = views.ledger(run)
    unused = [name for name in ledger.columns[1:] if ledger[name].eq(0).fillna(False).all()]
    table = frame_table(ledger.drop(columns=unused), room, "caseflip.views.ledger", unfolded=15)
    yield tag("div", graph_picture(run), tag("div", table), kind="beside")
    yield tag("h3", "More")
    passing = [results for results in cases if all(result.passed for result in results)]
    yield section("Passing", len(passing), run_table(passing, room.for_background()))
    unreached = views.coverage(run)
    yield section("Not reached by any case", len(unreached), frame_table(unreached, room, "caseflip.views.coverage"))


def _about(run: Run, cases: int) -> str:
    header = run._header
    name, version, repeats = header.set.name, header.set.version, header.repeats
    facts = [counted(cases, "case") + (f" of {name}" if name else "")]
    facts += [f"version {version}"] if version else []
    facts += [f"each run {repeats} times"] if repeats > 1 else []
    facts += [f"{len(header.retired):,} retired"] if header.retired else []
    return ", ".join(facts) + "."


def _tiles(run: Run) -> Iterator[Markup]:
    results = run.results
    yield tile(f"{run.accuracy:.1%}", f"{sum(r.passed for r in results):,} of {len(results):,} passed")
    if flaky := sum(len({result.passed for result in repeats}) > 1 for repeats in by_case(run).values()):
        yield tile(f"{flaky:,}", "flaky")
    endings = Counter("unmeasured" if result.unmeasured else result.status for result in results)
    yield from (tile(f"{n:,}", ending, "worse") for ending, n in sorted(endings.items()) if ending != "ok")
    scorers = list(run._header.scorers)
    for scorer in scorers if scorers != ["exact"] else []:
        if (mean := mean_score(results, scorer)) is not None:
            yield tile(f"{mean:.3g}", f"mean {scorer}")
    spent = {counter: total([result._count(counter) for result in results]) for counter in COUNTERS}
    for counter, used in spent.items():
        if counter == "tokens" and (estimate := estimated_tokens([[result] for result in results])):
            yield tile(f"≈{estimate:,}", ESTIMATED)
        elif used != 0:
            yield tile(amount(used), counter.replace("_", " "))
