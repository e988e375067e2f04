"""Compares the messages that a page quotes with those in the source.

Usage: messages.py SOURCE_DIR PAGE
"""
import re
import sys
from pathlib import Path

# Every message with a fix in these must be on the page. The commands' reports explain themselves.
JOB_SOURCES = ("core", "ompi", "opal")
STRINGS = r'(?:"(?:[^"\\\n]|\\.)*"(?:\s|PRI\w+)*)+'
COMMENT_OR_STRINGS = re.compile(rf"/\*.*?\*/|'(?:[^'\\]|\\.)'|({STRINGS})", re.DOTALL)


def strings_in(directory: Path) -> list[str]:
    """The C strings, with adjacent ones joined."""
    return ["".join(re.findall(r'"((?:[^"\\]|\\.)*)"', run))
            for path in sorted(directory.rglob("*.[ch]"))
            for run in COMMENT_OR_STRINGS.findall(path.read_text()) if run]


def quotes_in(page: Path) -> list[str]:
    """What is in backquotes in the first column of a table."""
    cells = re.findall(r"^\| (`.*?) \|", page.read_text(), re.MULTILINE)
    return [quote for cell in cells for quote in re.findall(r"`(.*?)`", cell)]


def quotes(quote: str, message: str) -> bool:
    return bool(re.search(".*".join(re.escape(part.strip()) for part in quote.split("...")),
                          message))


def needs_a_row(message: str) -> bool:
    """Formats that are all arguments are quoted by what fills them."""
    return "Fix: " in message and "Fix: %s" not in message


def main(source: Path, page: Path) -> int:
    of_jobs = [text for name in JOB_SOURCES for text in strings_in(source / name)]
    build_files = [*source.glob("config/efa_*.m4"), *source.glob("config/ompi-*")]
    of_build = [line for path in build_files
                for line in path.read_text().splitlines()]
    messages = of_jobs + strings_in(source / "tools") + of_build
    quoted = quotes_in(page)
    faults = [f"not in the source: {quote}" for quote in quoted
              if not any(quotes(quote, message) for message in messages)]
    faults += [f"not in {page.name}: {message}" for message in filter(needs_a_row, of_jobs)
               if not any(quotes(quote, message) for quote in quoted)]
    print("\n".join(faults) or f"{len(quoted)} messages agree")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
