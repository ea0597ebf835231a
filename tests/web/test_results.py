"""The files of a Markdown result, one by one."""

import zipfile

from tests.web.calls import ok, refused


def test_each_file_is_served_and_none_can_run_as_the_apis_origin(stack, serve):
    api = serve()
    job = ok(api.submit(), 201)
    url = f"/v1/jobs/{job['id']}/result"
    refused(api.get(f"{url}/document.md"), 409, "not_finished")
    stack.add_worker()
    epub = api.ended(ok(api.submit(to="epub"), 201))
    api.ended(job)
    types = {"assets/é 1.PNG": "image/png"} | dict.fromkeys(("a.svg", "a.html", "a.js"), "application/octet-stream")
    with zipfile.ZipFile(stack.client.get(job["id"]).output, "a") as archive:
        contents = {"document.md": archive.read("document.md")} | {name: f"<p>{name}".encode() for name in types}
        for name in types:
            archive.writestr(name, contents[name])

    for name, media_type in (types | {"document.md": "text/markdown; charset=utf-8"}).items():
        answer = api.get(f"{url}/{name}")
        assert (answer.content, answer.headers["Content-Type"]) == (contents[name], media_type)
        assert answer.headers["Content-Security-Policy"] == "sandbox; default-src 'none'"
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        assert answer.headers["Content-Disposition"].startswith("attachment;")
    for name in ("", "assets", "none.png", "%2E%2E/book.zip", "%2Fdocument.md", "%00"):
        refused(api.get(f"{url}/{name}"), 404, "not_found")
    refused(api.get(f"{epub['result_url']}/document.md"), 404, "not_found")


def test_a_download_can_be_resumed_while_the_result_is_the_same(stack, serve):
    api = serve()
    stack.add_worker()
    job = api.ended(ok(api.submit(), 201))

    for url in (job["result_url"], f"{job['result_url']}/document.md"):
        whole = api.get(url)
        size, etag = len(whole.content), whole.headers["ETag"]
        spans = {"2-5": (2, 6), "3-": (3, size), "-4": (size - 4, size), "1-999999": (1, size), "-999999": (0, size)}
        for asked, (start, stop) in spans.items():
            answer = api.get(url, headers={"Range": f"bytes={asked}", "If-Range": etag})
            assert (answer.status_code, answer.content) == (206, whole.content[start:stop])
            assert answer.headers["Content-Range"] == f"bytes {start}-{stop - 1}/{size}"
        for ignored in ("bytes=0-1,4-5", "bytes=-", "pages=1-2", f"bytes={'9' * 5000}-"):
            answer = api.get(url, headers={"Range": ignored})
            assert (answer.status_code, answer.content) == (200, whole.content)
        beyond = api.get(url, headers={"Range": f"bytes={size}-"})
        refused(beyond, 416, "range_not_satisfiable")
        assert beyond.headers["Content-Range"] == f"bytes */{size}"

    stack.client.get(job["id"]).output.unlink()
    api.ended(ok(api.post(f"/v1/jobs/{job['id']}/retry")))
    assert api.get(url, headers={"Range": "bytes=3-", "If-Range": etag}).status_code == 200
