"""Run the tutorials, and put what they print and draw into their pages: `python doc/redraw.py`."""

import io
import re
import shutil
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

DOC = Path(__file__).resolve().parent
CODE_AND_OUTPUT = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n.*?^```\n)?", re.M | re.S)


def redraw(page: Path) -> None:
    names: dict = {}

    def run(block: re.Match) -> str:
        with redirect_stdout(io.StringIO()) as printed:
            exec(block[1], names)
        output = printed.getvalue() and f"\n```text\n{printed.getvalue()}```\n"
        return f"```python\n{block[1]}```\n{output}"

    with TemporaryDirectory() as folder, chdir(folder):
        page.write_text(CODE_AND_OUTPUT.sub(run, page.read_text("utf-8")), "utf-8")
        for picture in Path().glob("*.png"):
            shutil.copy(picture, DOC / "pictures")


if __name__ == "__main__":
    for tutorial in sorted(DOC.glob("tutorial-*.md")):
        redraw(tutorial)
