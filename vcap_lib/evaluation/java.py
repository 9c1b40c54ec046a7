"""pycocoevalcap's two Java programs, called so that no caption, locale or path can disturb them.

Its own wrappers write into the installation, take `java` from PATH, and pass line breaks through.
"""

import locale
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import regex
from pycocoevalcap.meteor import meteor
from pycocoevalcap.tokenizer import ptbtokenizer

from vcap_lib.base.errors import InputError

_FIXED_LOCALE = ["-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]
# Java's warnings would land among the answers. Java 8 has no such log, and must pass over the option.
_NO_LOG = ["-XX:+IgnoreUnrecognizedVMOptions", "-Xlog:disable"]
# Left to itself, METEOR escapes its table's path twice, and misses it where a folder's name has a space.
_METEOR_OPTIONS = ["-l", "en", "-norm", "-a", "data/paraphrase-en.gz"]
# A tag that is not closed within its caption could swallow the line break and run on into the next one.
_OPEN_TAG = re.compile(r"<(?=[A-Za-z!?/])(?![^<>\"']*>)")
_LETTER_BEYOND_LATIN = regex.compile(r"(?![\0-\u017e])[\p{L}\p{M}]")


def java_command() -> list[str]:
    java = shutil.which("java", path=Path(sys.prefix) / "bin") or shutil.which("java")
    if java is None:
        raise InputError(
            "scoring needs Java, and none was found. Install it with `conda install -c conda-forge openjdk` "
            "or `sudo apt install default-jre-headless`"
        )
    return [java, *_FIXED_LOCALE, "-XX:+UseSerialGC", "-XX:-UsePerfData", *_NO_LOG]


def _java_environment() -> dict[str, str]:
    """Java reads paths in the locale's encoding, whatever its options say, and C's is ASCII."""
    # Python is in C, or has moved from it to C.UTF-8, also where the user's locale is not installed.
    in_c = locale.setlocale(locale.LC_CTYPE) in ("C", "POSIX", "C.UTF-8")
    return {**os.environ, "LC_ALL": "C.UTF-8"} if in_c else dict(os.environ)


def ptb_tokenize(texts: Iterable[str]) -> dict[str, str]:
    """Each distinct text in lower case and PTB tokens, without punctuation, as COCO evaluation has it."""
    distinct = sorted(set(texts))
    lines = "".join(_OPEN_TAG.sub("< ", " ".join(text.split())) + "\n" for text in distinct)
    arguments = ["-cp", ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR, "edu.stanford.nlp.process.PTBTokenizer"]
    result = subprocess.run(
        [*java_command(), *arguments, "-preserveLines", "-lowerCase"],
        input=lines.encode(errors="replace"),
        capture_output=True,
        cwd=Path(ptbtokenizer.__file__).parent,
        env=_java_environment(),
    )
    tokenized = result.stdout.decode(errors="replace").split("\n")[:-1]
    if result.returncode or len(tokenized) != len(distinct):
        raise InputError(f"Java's tokenizer failed: {result.stderr.decode(errors='replace').strip()[-300:]}")
    return {
        text: " ".join(token for token in line.split(" ") if token and token not in ptbtokenizer.PUNCTUATIONS)
        for text, line in zip(distinct, tokenized, strict=True)
    }


class MeteorProcess:
    """One METEOR 1.5 process, started when it is first asked something."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def statistics(self, hypothesis: str, references: Sequence[str]) -> list[float]:
        fields = [_for_meteor(text) for text in (*references, hypothesis)]
        # An empty reference must keep its field, and Java drops empty fields at the end of a line.
        return [float(value) for value in self.ask(" ||| ".join(["SCORE", *fields]) + " ").split()]

    def start(self) -> subprocess.Popen[bytes]:
        """It returns at once, so other work can go on while Java loads its table of paraphrases."""
        if self._process is None:
            self._process = subprocess.Popen(
                [*java_command(), "-Xmx1G", "-jar", meteor.METEOR_JAR, "-", "-", "-stdio", *_METEOR_OPTIONS],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=Path(meteor.__file__).parent,
                env=_java_environment(),
            )
        return self._process

    def ask(self, line: str) -> str:
        process = self.start()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(line.encode(errors="replace") + b"\n")
            process.stdin.flush()
        answer = process.stdout.readline().decode()
        if not answer:
            raise InputError("METEOR's Java process stopped; its own message stands above. It needs 1 GB of memory")
        return answer

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()


def _for_meteor(text: str) -> str:
    """METEOR would cut a Greek or Hindi word into letters and match those, so such a word goes as a code in ASCII."""
    words = text.replace("|||", "").split()
    if not text.isascii():
        words = [
            f"w{word.encode(errors='replace').hex()}0" if _LETTER_BEYOND_LATIN.search(word) else word for word in words
        ]
    return " ".join(words)


_open_meteor: ContextVar[MeteorProcess | None] = ContextVar("meteor", default=None)


@contextmanager
def shared_meteor() -> Iterator[MeteorProcess]:
    """METEOR takes ten seconds to start, so all scoring inside this block uses one process."""
    if running := _open_meteor.get():
        yield running
        return
    process = MeteorProcess()
    token = _open_meteor.set(process)
    try:
        yield process
    finally:
        _open_meteor.reset(token)
        process.close()
