"""Run all benchmarks, or the named ones, and rewrite their tables in docs/figures.

A benchmark is a module ``bench_<name>`` whose docstring states the method, and whose ``run()``
yields table rows as dictionaries.
"""

import importlib
import sys
from pathlib import Path

HERE = Path(__file__).parent


def markdown(rows):
    """Return the rows as a table, without the columns that are empty throughout."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    columns = [key for key in columns if any(row.get(key, "") != "" for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


if __name__ == "__main__":
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    for name in sys.argv[1:] or known:
        module, rows = importlib.import_module(f"benchmarks.bench_{name}"), []
        for row in module.run():
            print(name, *row.values(), sep=" | ", flush=True)
            rows.append(row)
        text = f"{module.__doc__.strip()}\n\n{markdown(rows)}"
        (HERE.parent / "docs" / "figures" / f"{name}.md").write_text(text, "utf-8")
