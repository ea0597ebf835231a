import psutil
import pytest

from docferry.sandbox.samples import make_pdf
from tests.sandbox.customer import PDF


def test_an_upload_can_be_read_back_but_not_replaced(customer):
    uuid = customer.create()
    link = customer.upload_urls(uuid)
    assert customer.put(link).status_code == 200
    assert customer.put(link, make_pdf("Another")).status_code == 412

    links = customer.upload_urls(uuid)
    assert set(links) == {"get_url", "head_url"}
    assert customer.storage.get(links["get_url"]).content == PDF
    assert customer.storage.head(links["head_url"]).headers["content-length"] == str(len(PDF))
    assert customer.storage.head(links["get_url"]).status_code == 403


def test_a_careless_put_stores_nothing(sandbox, customer):
    uuid, leaks = customer.create(), sandbox.stats().key_leaks
    link = customer.upload_urls(uuid)
    assert customer.put(link, iter([PDF])).status_code == 411
    assert customer.put(link | {"headers": {}}).status_code == 403
    assert customer.put(link | {"put_url": link["put_url"].replace("expires=", "expires=9")}).status_code == 403
    assert customer.put(link | {"headers": link["headers"] | {"Authorization": "Bearer key"}}).status_code == 400
    assert sandbox.stats().key_leaks == leaks + 1
    assert "put_url" in customer.upload_urls(uuid)


def test_a_put_that_its_sender_abandons_stores_nothing(customer):
    def all_but_the_end():
        yield PDF[:-1]
        raise InterruptedError

    link = customer.upload_urls(customer.create())
    link["headers"]["Content-Length"] = str(len(PDF))
    with pytest.raises(InterruptedError):
        customer.put(link, all_but_the_end())
    assert customer.put(link).status_code == 200


def test_links_expire_and_fresh_ones_work(sandbox, customer):
    uuid = customer.convert()
    voided = customer.result_url(uuid)
    sandbox.expire_links()
    fresh = customer.result_url(uuid)
    sandbox.configure(link_lifetime=0)
    aged = customer.result_url(uuid)
    assert [customer.storage.get(url).status_code for url in (voided, fresh, aged)] == [403, 200, 403]


def test_ranges_are_served_only_when_switched_on(sandbox, customer):
    sandbox.set_result(b"0123456789")
    url = customer.result_url(customer.convert())

    def get(wanted):
        response = customer.storage.get(url, headers={"Range": f"bytes={wanted}"})
        return response.status_code, response.content, response.headers.get("content-range")

    assert get("7-") == get("-3") == get("7-99") == (206, b"789", "bytes 7-9/10")
    assert get("10-") == (416, b"", "bytes */10")
    sandbox.configure(ranges=False)
    assert get("7-") == (200, b"0123456789", None)


def test_a_chosen_result_goes_to_matching_tasks_only(sandbox, customer):
    sandbox.set_result(b"not an archive", match="bad")
    assert customer.result(customer.convert(name="bad.pdf")) == b"not an archive"
    assert customer.result(customer.convert(name="good.pdf")).startswith(b"PK")


def test_large_bodies_are_streamed(sandbox, customer):
    size, block = 128 << 20, bytes(1 << 20)
    sandbox.configure(convert=False, result_bytes=size)
    server = psutil.Process(sandbox.pid)
    sizes = [server.memory_info().rss]

    def blocks():
        for _ in range(size // len(block)):
            yield block
            sizes.append(server.memory_info().rss)

    uuid = customer.create()
    link = customer.upload_urls(uuid)
    link["headers"]["Content-Length"] = str(size)
    customer.put(link, blocks()).raise_for_status()
    customer.launch(uuid)
    sandbox.finish(uuid)
    with customer.storage.stream("GET", customer.result_url(uuid)) as response:
        sizes += [server.memory_info().rss for _ in response.iter_raw(len(block))]
    assert response.num_bytes_downloaded > size
    assert max(sizes) - sizes[0] < size / 4
