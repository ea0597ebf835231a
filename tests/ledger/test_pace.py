"""How far apart an account's requests are after a 429."""

from itertools import pairwise

import pytest

from docferry.conversion import Trouble
from docferry.errors import DocferryError
from docferry.ledger.pace import SharedPace

REFUSAL = Trouble(DocferryError("Too many.", code="http_429"), "service", retry_after=1)


@pytest.fixture
def pace(bench):
    bench.dispatch()
    return SharedPace(bench.clockwork.ledger.connection, bench.account.id)


def gaps(bench, count):
    """Between the turns of requests that all ask at once."""
    ask = bench.clockwork.ledger.connection.run
    turns = [ask("scheduler/pace", account=bench.account.id)["wait"] for _ in range(count + 1)]
    bench.clockwork.advance(max(turns))
    return [later - earlier for earlier, later in pairwise(turns)]


def test_each_pause_doubles_the_gap_once_and_requests_wear_it_away(bench, pace):
    assert gaps(bench, 2) == [0, 0]
    for _ in range(3):
        pace.slow_down(REFUSAL)
        pace.slow_down(REFUSAL)
        bench.clockwork.advance(1000)

    spaced = gaps(bench, 140)

    assert (spaced[0], spaced[35], spaced[-1]) == (200, 98, 12)
    gaps(bench, 10)
    assert gaps(bench, 2) == [0, 0]


def test_no_request_is_sent_during_the_pause_and_idle_minutes_end_the_gap(bench, pace):
    pace.slow_down(REFUSAL)
    bench.clockwork.advance(400)

    with pytest.raises(Trouble) as raised:
        pace.wait_for_turn()

    assert (raised.value.refused, raised.value.retry_after) == (True, 0.6)
    bench.clockwork.advance(180_000)
    assert gaps(bench, 2) == [0, 0]
