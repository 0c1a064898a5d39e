import contextlib
import io
import pathlib
import re

from fixture import OnABus


class Docs(OnABus):
    def test_each_example_prints_what_follows_it(self):
        page = (pathlib.Path(__file__).parents[3] / "docs/python.md").read_text(encoding="utf-8")
        examples = re.findall(r"```python\n(.*?)```\n\n```text\n(.*?)```", page, re.DOTALL)
        self.assertEqual(len(examples), page.count("```python"))
        self.assertTrue(examples)
        for program, output in examples:
            with self.subTest(program), contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(program, {})
                self.assertEqual(printed.getvalue(), output)
