"""No key, header or endpoint reaches a cassette."""

import httpx
import pytest
from model_servers import KEY, cases
from replaying import QUIET, asking, with_tool

pytestmark = [pytest.mark.both_versions, *QUIET]


def test_the_file_is_readable_and_holds_no_key_header_or_endpoint(run, server, path):
    hidden = ["header-secret-1", "query-secret-2", "body-secret-3", "mcp-secret-4"]
    model = server.openai(
        default_headers={"X-Api-Key": hidden[0]},
        default_query={"token": hidden[1]},
        extra_body={"apiKey": hidden[2], "top_k": 3},
        include_response_headers=True,
    ).bind(extra_headers={"Authorization": f"Bearer {hidden[3]}"})
    echo = f"東京 {KEY} {' '.join(hidden)}"
    server.respond = lambda body, number: (401, f"{echo} sk-li****a3c5") if number == 1 else echo
    recorded = run(asking(model), "record")
    content = path.read_text(encoding="utf-8")
    assert "東京 <secret>" in content and '"top_k": 3' in content
    for secret in [KEY, *hidden, "a3c5", "cookie", "127.0.0.1", "headers"]:
        assert secret not in content.lower()
    assert KEY not in recorded.results[0].error
    assert run(asking(model)).results[0] == recorded.results[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "holding",
    [
        lambda make, key: make().bind(extra_query={"code": key}),
        lambda make, key: make(extra_body={"api_keys": [key]}),
        lambda make, key: make(extra_body={"sources": [{"parameters": {"authentication": {"key": key}}}]}),
        lambda make, key: make(default_query={"pass": key}),
        lambda make, key: make(default_headers={"X-Virtual": key, "X-Provider": "openai"}),
        lambda make, key: make(http_client=httpx.Client(headers={"X-Virtual": key})),
    ],
)
@pytest.mark.parametrize("refused", [False, True])
def test_a_key_is_neither_stored_nor_matched_wherever_it_is_held(run, server, path, holding, refused):
    server.respond = lambda body, number: (401, f"{server.envelope} {body}") if refused else "Fine."
    recorded = run(asking(holding(server.openai, "private/0123456789==")), "record", cases(1))
    assert "private" in f"{server.envelope} {server.requests}" and "private" not in path.read_text()
    assert not refused or "openai.AuthenticationError" in path.read_text()
    assert run(asking(holding(server.openai, "unused")), evalset=cases(1)).results == recorded.results


def test_what_may_be_a_key_counts_through_a_digest(round_trip, server, path):
    server.respond = lambda body, number: "Fine."
    tool = with_tool(type="mcp", server_url="https://example.com/private", headers={"A": "private"})
    round_trip(asking(server.openai(extra_body={"gateway_key": "private"}).bind(**tool, extra_query={"a": "private"})))
    assert "private" not in path.read_text()


def test_a_placeholder_key_that_is_a_word_changes_no_prompt(run, server):
    recorded = run(asking(server.openai()), "record")
    assert run(asking(server.openai(api_key="question"))).results == recorded.results
