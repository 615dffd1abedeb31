"""Who looks after the outside calls of the code that is running."""

from contextvars import ContextVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

# A Caller while a graph is built, a Player while a case runs, and InnerCalls within a call that has gone out.
# LangChain calls each back.
current: ContextVar[BaseCallbackHandler | None] = ContextVar("caseflip_cassette", default=None)
register_configure_hook(current, inheritable=False)
