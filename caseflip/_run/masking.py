"""Keeping a key that a provider echoes in an error out of a result, wherever the graph has put that error's text."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from caseflip._base.jsonform import Json, describe_error
from caseflip._llm.outages import causes
from caseflip._llm.secrets import Secrets, is_credential, is_secret
from caseflip._model.draft import Draft


def hide_echoed_keys(draft: Draft, errors: Iterable[BaseException]) -> None:
    """After scoring, so that a scorer which looks for leaks still finds them."""
    for error in {id(error): error for error in errors}.values():
        known = [*_sent_headers(error), *(item for item in os.environ.items() if is_credential(*item))]
        secrets = Secrets({"api_key": [value for _, value in known]})
        texts = list(map(describe_error, causes(error)))
        if _hidden(secrets, texts) != texts:
            draft.rewrite_texts(partial(_hidden, secrets))


def _hidden(secrets: Secrets, form: Json) -> Json:
    return secrets.hide_in_error({"classes": None, "form": form}, Exception())["form"]


def _sent_headers(error: BaseException) -> Iterator[tuple[str, str]]:
    for cause in causes(error):
        holders: list[Any] = [cause, vars(cause).get("response")]
        for holder in holders:
            # Most errors carry no request.
            with suppress(Exception):
                yield from (item for item in holder.request.headers.items() if is_secret(*item))
