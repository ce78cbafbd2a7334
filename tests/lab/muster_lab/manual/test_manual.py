"""The manual's tests must fail when a page is wrong. tests/manual/check runs these."""

from __future__ import annotations

import os
import unittest

from muster_lab.manual import output, pages, reader

HEAD = "<!-- cluster: demo -->\n\n"


def problems(text: str) -> list[str]:
    return reader.follow(pages.read(HEAD + text), {"PATH": os.defpath}, 0, keep_going=True)


class Output(unittest.TestCase):
    def test_ages_times_generated_names_and_spacing_may_differ(self) -> None:
        shown = "job-x7k2p   Running   5s   2026-01-02T03:04:05Z\n"
        self.assertTrue(output.matches(shown, "job-bbbbb Running 1m20s 2027-11-12T13:14:15Z\n\n"))

    def test_states_amounts_and_further_lines_may_not_differ(self) -> None:
        for printed in ("a Pending 250m 2\n", "a Running 500m 2\n", "a Running 250m 3\n", "a Running 250m 2\nb\n", ""):
            self.assertFalse(output.matches("a Running 250m 2\n", printed), printed)

    def test_dots_stand_for_text_or_for_lines(self) -> None:
        self.assertTrue(output.matches("a ... c\n...\nz\n", "a b b c\n1\n2\nz\n"))
        self.assertTrue(output.matches("...\nz\n", "z\n"))
        self.assertFalse(output.matches("a ... c\n", "a\nc\n"))
        self.assertFalse(output.matches("...\nz\n", "z\ny\n"))


class Pages(unittest.TestCase):
    def test_a_page_with_something_that_would_go_untested_is_refused(self) -> None:
        for text, problem in (
            ("```sh\ntrue\n```", "needs `<!-- cluster"),
            (HEAD, "has no command"),
            (HEAD + "```yaml\na: 1\n```", "3: this block is neither"),
            (HEAD + "```yaml\n# a.yaml\n```\n```sh\ntrue\n```", "no later command uses a.yaml"),
            (HEAD + "```console\nls\n```", "must begin with"),
            (HEAD + "<!-- exits: 1 -->", "unknown directive"),
        ):
            with self.assertRaisesRegex(pages.PageError, problem):
                pages.read(text)

    def test_files_variables_and_functions_last_through_a_page(self) -> None:
        text = "```yaml\n# a.yaml\nb\n```\n```sh\nN=2\nf() { tail -1 a.yaml; }\n```\n"
        self.assertEqual(problems(text + "```console\n$ f\nb\n$ echo \\\n  $N\n2\n```"), [])

    def test_a_wrong_output_or_status_is_reported_with_its_line(self) -> None:
        found = problems(
            "```console\n$ echo a\nb\n```\n```sh\nfalse | cat\ntrue\n```\n<!-- exit: 1 -->\n```sh\ntrue\n```"
        )
        self.assertEqual([one.partition(":")[0] for one in found], ["4", "7", "12"])

    def test_a_directive_applies_to_the_next_block_only(self) -> None:
        page = pages.read(HEAD + "<!-- not run: why -->\n```sh\na\n```\n```sh\nb\n```")
        self.assertEqual((page.steps, page.not_run), ([pages.Run(7, "b\n")], ["why"]))
