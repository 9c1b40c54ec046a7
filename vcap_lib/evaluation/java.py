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
from itertools import chain
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import regex
from pycocoevalcap.meteor import meteor
from pycocoevalcap.tokenizer import ptbtokenizer

from vcap_lib.base.errors import InputError
from vcap_lib.base.progress import progress
from vcap_lib.evaluation.paraphrases import ParaphraseIndex

_FIXED_LOCALE = ["-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]
# Java's warnings would land among the answers. Java 8 has no such log, and must pass over the option.
_NO_LOG = ["-XX:+IgnoreUnrecognizedVMOptions", "-Xlog:disable"]
PARAPHRASES = Path(meteor.__file__).parent / "data" / "paraphrase-en.gz"
_MOST_STARTS = 10  # with a part of the paraphrases; they take about as long as one with all
# In a process that lives for seconds, Java's optimising compiler costs more than it saves.
_QUICK_COMPILER = "-XX:TieredStopAtLevel=1"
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
        [*java_command(), _QUICK_COMPILER, *arguments, "-preserveLines", "-lowerCase"],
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
    """METEOR 1.5, in a process that holds the paraphrases which the texts so far can use.

    Texts that can use others start it again. Once that has cost as much as the whole table, it loads the whole table.
    """

    def __init__(self, table: Path = PARAPHRASES) -> None:
        self._table = table
        self._process: subprocess.Popen[bytes] | None = None
        self._index: ParaphraseIndex | None = None
        self._texts: set[str] = set()
        self._phrases: np.ndarray | bool = False  # for each of the table's, whether it may occur in `_texts`
        self._entries = 0  # how many of the table's the process holds
        self._starts = 0

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> list[list[float]]:
        """METEOR's own statistics of each caption."""
        distinct = map(dict.fromkeys, references)  # only the best reference counts
        items = [list(map(_for_meteor, (*texts, caption))) for caption, texts in zip(captions, distinct, strict=True)]
        self._prepare(set(chain(*items)))
        # An empty reference must keep its field, and Java drops empty fields at the end of a line.
        answers = [self.ask(" ||| ".join(["SCORE", *fields]) + " ") for fields in progress(items, "METEOR")]
        return [list(map(float, answer.split())) for answer in answers]

    def _prepare(self, texts: set[str]) -> None:
        """Have a process running that holds every paraphrase which these texts can use."""
        if self._process and (self._starts > _MOST_STARTS or texts <= self._texts):
            return
        self._index = self._index or ParaphraseIndex(self._table)
        phrases = self._phrases | self._index.phrases_in(texts - self._texts)
        entries = self._index.entries_of(phrases)
        if self._process is None or len(entries) > self._entries:
            if self._starts < _MOST_STARTS:
                with NamedTemporaryFile(suffix=".gz") as table:
                    table.write(self._index.table_of(entries))
                    table.flush()
                    self._start(Path(table.name), _QUICK_COMPILER)
            else:
                self._start(self._table)
        self._texts |= texts
        self._phrases = phrases
        self._entries = len(entries)

    def _start(self, table: Path, *java_options: str) -> None:
        self.close()
        # Left to itself, METEOR escapes its table's path twice, and misses it where a folder's name has a space.
        options = ["-stdio", "-l", "en", "-norm", "-a", str(table)]
        self._process = subprocess.Popen(
            [*java_command(), *java_options, "-Xmx1G", "-jar", meteor.METEOR_JAR, "-", "-", *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=Path(meteor.__file__).parent,
            env=_java_environment(),
        )
        self._starts += 1
        self.ask("SCORE ||| a ||| a")  # it answers once it has read the table

    def ask(self, line: str) -> str:
        """The running process's answer."""
        process = self._process
        assert process and process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(line.encode(errors="replace") + b"\n")
                process.stdin.flush()
            if answer := process.stdout.readline().decode():
                return answer
            raise InputError("METEOR's Java process stopped; its own message stands above. It needs 1 GB of memory")
        except BaseException:
            self.close()  # after Ctrl-C, the next question would get this one's answer
            raise

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.kill()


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
    """All scoring inside this block shares METEOR's process, which takes a second to start."""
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
