"""A comparison that let anything through would make the other tests worthless."""

import pytest
from shown import commands_of, matches


@pytest.mark.parametrize(
    ("shown", "actual", "same"),
    [
        ("packed (8.22 KiB)\n", "packed (900 bytes)\n", True),
        ("a\n...\nd\n", "a\nb\nc\nd\n", True),
        ("sha256:...\n", "sha256:649d\n", True),
        ("y = [12.0]\n", "y = [13.0]\n", False),
        ("a\n", "a\nwarning: b\n", False),
        ("", "a\n", False),
        ("a...c\n", "a\nb\nc\n", False),
        ("...\nb\n...\na\n", "a\nb\n", False),
    ],
)
def test_only_what_is_elided_or_unstable_may_differ(shown, actual, same):
    assert matches(shown, actual) == same


def test_a_session_is_split_at_its_prompts():
    assert commands_of("$ a \\\n  b\none\n$ c\n") == [("a \\\n  b", "one\n"), ("c", "")]
