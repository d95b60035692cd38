"""The errors that are explained to users, and how each keeps its cause on its way from a worker to the caller."""

import difflib
import os
import re
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

_NOT_USERS = (os.path.dirname(__file__) + os.sep, "<frozen ")
_STANDARD_LIBRARY = os.path.dirname(traceback.__file__) + os.sep
# The loader calls these libraries itself, so a frame in one of them is never the user's.
_DEPENDENCIES = re.compile(r"click|cloudpickle|duckdb|lxml|msgspec|numpy|psutil|psycopg(_binary|_c)?|pyarrow|tqdm")
_PASSWORD = re.compile(r"(://[^:/\s]*:(?=.*@)|(?:pwd|password)\s*=).*", re.IGNORECASE)

Share = Literal["embedded", "blocking", "lookup"]


@dataclass(eq=False)
class RemoteTraceback(Exception):
    """The text of a traceback. It is an error's `__cause__` in place of the exceptions, which cannot be pickled."""

    text: str
    redacted: str  # The same frames and exception types, with no messages or notes.
    raised: str = ""  # The type of the exception that came out of the user's code, if one did.
    location: str = ""  # The user's file and line, ready to append to a message.

    def __str__(self) -> str:
        return "\n" + self.text.rstrip()

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteTraceback, (self.text, self.redacted, self.raised, self.location)

    @property
    def ending(self) -> str:
        """The type and the message of the last exception."""
        lines = self.text.rpartition("Traceback (most recent call last):\n")[2].splitlines()
        return " ".join(line for line in lines if not line.startswith("  "))

    def without_messages(self) -> "RemoteTraceback":
        return RemoteTraceback(self.redacted, self.redacted, self.raised, self.location)


class Shortage(NamedTuple):
    """Which of a run's shares of memory was too small. The run then adds to the message a limit that has enough."""

    share: Share
    needed: int = 0  # in bytes, or 0 if that is not known


class LoaderError(Exception):
    """A failure whose message says all that the user needs."""

    outcomes: Any = None  # How far a failed publish had got.
    table: tuple[str, str] | None = None  # The key of the table at fault, when several failed together.
    shortage: Shortage | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling drops an exception's traceback and cause, so their text is sent as the new cause."""
        cause = traceback_of(self) if self.__traceback__ or self.__cause__ else None
        return Exception.__new__, (type(self),), {**vars(self), "args": self.args, "__cause__": cause}


class ConfigError(LoaderError):
    """A wrong option, setting, schema script or pipeline. No row has moved."""


class DataError(LoaderError):
    """Input that cannot be loaded."""


class TargetError(LoaderError):
    """The database refused something or could not be reached."""

    state: str = ""  # an ODBC driver's SQLSTATE
    numbers: frozenset[int] = frozenset()  # the error numbers that the driver listed
    is_lock_timeout: bool = False


class MissingDatabase(TargetError):
    """The server answered, and has no database of that name for this login."""


class TransientError(TargetError):
    """A temporary database failure, after which the table can be retried."""


class ConnectionLost(TransientError):
    """The server went away, or stopped answering."""


class ConnectionStalled(ConnectionLost):
    """One connection stopped carrying data, though the server still answers on others."""


class GroupError(LoaderError):
    """The table was not loaded, because another that is published with it failed."""

    blocked_by: str | None = None  # the name of that other table


class WorkerError(LoaderError):
    """A worker process died, or code running in it raised."""


class Cancelled(LoaderError):
    """A signal or the caller stopped the run."""


def short_of(error: LoaderError, share: Share, needed: int = 0) -> LoaderError:
    """Marks an error whose message says "Raise --memory-limit"."""
    error.shortage = Shortage(share, needed)
    return error


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the nearest known name, or an empty string if none is near."""
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""


def hide_passwords(text: str) -> str:
    """Cuts each line short where a URL or a connection string has its password."""
    return _PASSWORD.sub(r"\1***", text)


def explain(error: BaseException) -> LoaderError:
    """Turns any exception into a LoaderError that keeps its traceback and names the user's line, if there is one."""
    location = _users_line(error)
    if isinstance(error, LoaderError):
        return error if location in str(error) else reword(error, f"{error}{location}")
    if isinstance(error, OSError) and error.strerror:
        kind, message = LoaderError, f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    else:
        kind = WorkerError
        message = "out of memory" if isinstance(error, MemoryError) else f"{type(error).__name__}: {error}"
        if isinstance(error, RuntimeError) and str(error) == "can't start new thread":
            message += ". Raise ulimit -u, or lower --workers"
    return caused_by(kind(message + location), traceback_of(error))


def reword(error: LoaderError, message: str, kind: type[LoaderError] | None = None) -> LoaderError:
    """Copies an error with a new message. It keeps its attributes, traceback, cause and, without `kind`, its class."""
    copy = Exception.__new__(kind or type(error))
    copy.args = (message,)
    vars(copy).update(vars(error))
    return caused_by(copy, _cause(error)).with_traceback(error.__traceback__)


def redact(error: LoaderError) -> LoaderError:
    """Copies an error without the text of any exception behind it, since that text may quote a masked value."""
    trace, message = traceback_of(error), str(error)
    if trace.raised or isinstance(error, WorkerError):
        start = message.partition(":")[0]  # This is "KeyError" or "Map raised KeyError", if `explain` wrote it.
        message = (start if start.endswith(trace.raised) else trace.raised) + trace.location
    kind = next(base for base in type(error).__mro__ if base.__module__ == __name__)
    return caused_by(kind(message), trace.without_messages())


def caused_by(error: LoaderError, cause: BaseException | None) -> LoaderError:
    """Does what `raise error from cause` does, for an error that is stored and not raised."""
    error.__cause__ = cause
    return error


def traceback_of(error: BaseException) -> RemoteTraceback:
    """Formats an exception and its causes, with the first cause at the top.

    A message is left out unless the loader or the user's code wrote it, because a driver's may quote a password.
    """
    parts = [link if isinstance(link, RemoteTraceback) else _formatted(link) for link in _chain(error, set())]
    users = next((part for part in parts if part.location), RemoteTraceback("", ""))
    joint = "\nThat led to this exception:\n\n"
    text, redacted = joint.join(p.text for p in parts[::-1]), joint.join(p.redacted for p in parts[::-1])
    return RemoteTraceback(hide_passwords(text), hide_passwords(redacted), users.raised, users.location)


def _cause(error: BaseException) -> BaseException | None:
    return error.__cause__ if error.__suppress_context__ else error.__context__


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    """Yields the exception and those behind it. One that only carries a cause, and was never raised, is skipped."""
    if error is not None and id(error) not in seen:
        seen.add(id(error))
        if error.__traceback__ or not error.__cause__:
            yield error
        for inner in (*(error.exceptions if isinstance(error, BaseExceptionGroup) else ()), _cause(error)):
            yield from _chain(inner, seen)


def _formatted(error: BaseException) -> RemoteTraceback:
    name, location = type(error).__name__, _users_line(error)
    frames = "".join(["Traceback (most recent call last):\n", *traceback.format_tb(error.__traceback__)])
    shown = location or isinstance(error, LoaderError | SyntaxError)
    ending = "".join(traceback.format_exception_only(error)) if shown else f"{name}\n"
    return RemoteTraceback(frames + ending, f"{frames}{name}\n", name, location)


def _users_line(error: BaseException) -> str:
    """Names the deepest frame in the user's own code.

    If all of that code is installed, as a plugin is, it is taken to be the package that the loader called.
    """
    own, installed = [], dict[str, str]()
    for frame, line in traceback.walk_tb(error.__traceback__):
        file, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
        module_file = frame.f_globals.get("__file__") or file  # Compiled code gives only a relative path.
        generated = file == "<string>" and package != "__main__"
        if file.startswith(_NOT_USERS) or generated or _DEPENDENCIES.fullmatch(package):
            continue
        if "site-packages" in module_file or "dist-packages" in module_file:
            installed[package] = f" ({file}, line {line})"
        elif not module_file.startswith(_STANDARD_LIBRARY):
            own.append(f" ({file}, line {line})")
    return own[-1] if own else next(iter(installed.values()), "")
