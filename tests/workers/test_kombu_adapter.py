"""What is left of a broker's connection after Redis has gone."""

import kombu
import pytest

from docferry.workers.kombu_adapter import BrokerConnection


@pytest.mark.parametrize(("kind", "survives"), [(kombu.Connection, False), (BrokerConnection, True)])
def test_a_channel_that_outlives_its_connection_raises_what_a_worker_recovers_from(stack, kind, survives):
    """kombu stops closing channels at the first that fails. The adapter's guard can go once kombu's case fails."""
    connection = kind(stack.redis.url, transport_options={"global_keyprefix": "test:", "ack_emulation": False})
    survivor, broadcasts = connection.channel(), connection.channel()
    kombu.Consumer(broadcasts, [kombu.Queue("q", kombu.Exchange("e", "fanout"), auto_delete=True)]).consume()
    broadcasts.client.ping()
    stack.redis.kill()

    connection.collect()

    expected = connection.connection_errors if survives else AttributeError
    with pytest.raises(expected, match="has been closed" if survives else "no attribute 'hostname'"):
        survivor._get_pool()
