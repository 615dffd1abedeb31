"""Taking pictures out of what a judge is shown, so that they travel as image blocks and not as text."""

import re

from caseflip._base.jsonform import Json, JsonObject, look_up

MOST_PICTURES = 20

_DATA_URL = re.compile(r"data:(\w+)/[\w.+-]+;base64,[A-Za-z0-9+/=]{16,}")
_PICTURE_BLOCKS = ("image", "image_url", "input_image")
_OTHER_BLOCKS = ("audio", "input_audio", "video", "file", "input_file", "document")
# Where the blocks of OpenAI, LangChain, Anthropic and MCP keep each part.
_URL = ("image_url.url", "image_url", "url", "source.url")
_DATA = ("base64", "data", "source.data", "input_audio.data")
_MEDIA_TYPE = ("mime_type", "mimeType", "source.media_type")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\n]{16,}")


class Pictures:
    """Those of one question. `left_out` names what could not be sent."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self.left_out: list[str] = []

    def taken_from(self, value: Json) -> Json:
        """`value` with a label in the place of each picture."""
        if isinstance(value, str):
            return _DATA_URL.sub(lambda url: self._label(url[0]) if url[1] == "image" else self._omit(url[1]), value)
        if isinstance(value, list):
            return list(map(self.taken_from, value))
        if isinstance(value, dict):
            return self._of_block(value) or {key: self.taken_from(item) for key, item in value.items()}
        return value

    def after(self, text: str) -> str | list[JsonObject]:
        """The content of a message that has `text`, and then each picture under its label."""
        blocks: list[JsonObject] = [{"type": "text", "text": text}]
        for url, number in self._numbers.items():
            blocks += [
                {"type": "text", "text": f"[picture {number}]"},
                {"type": "image_url", "image_url": {"url": url}},
            ]
        return blocks if self._numbers else text

    def _of_block(self, block: JsonObject) -> str | None:
        kind = block.get("type")
        if kind not in _PICTURE_BLOCKS + _OTHER_BLOCKS:
            return None
        data = _text_at(block, _DATA)
        has_data = _BASE64.fullmatch(data)
        if kind in _OTHER_BLOCKS:
            return self._omit(kind.removeprefix("input_")) if has_data else None
        if has_data:
            return self._label(f"data:{_text_at(block, _MEDIA_TYPE) or 'image/png'};base64,{data}")
        url = _text_at(block, _URL)
        if url.startswith(("data:image/", "http://", "https://")):
            return self._label(url)
        self.left_out.append("a picture that is given only by a name or an id")
        return None

    def _label(self, url: str) -> str:
        if url not in self._numbers and len(self._numbers) == MOST_PICTURES:
            self.left_out.append(f"the pictures after the first {MOST_PICTURES}")
            return "[picture left out]"
        return f"[picture {self._numbers.setdefault(url, len(self._numbers) + 1)}]"

    def _omit(self, kind: str) -> str:
        self.left_out.append(f"attached {kind} data")
        return f"[{kind} data left out]"


def _text_at(block: JsonObject, paths: tuple[str, ...]) -> str:
    found = (look_up(block, path) for path in paths)
    return next((text for text in found if isinstance(text, str)), "")
