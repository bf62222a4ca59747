"""Compares what a page shows with what a program gave."""

import re

# What depends on the machine, or on the release of a compiler.
UNSTABLE = [
    (r"(?<=vulkan:\d )\((?:[^()\n]|\([^()\n]*\))*\)", "DEVICE"),
    (r"llvmpipe \(LLVM [^)]*\)", "DEVICE"),
    (r"[\d.]+ (?:[KMG]iB|bytes)\b(?!/)", "SIZE"),
    (r"[\d.]+ [kMGT]?B/s", "RATE"),
    (r"[\d.]+ [nµm]?s\b", "TIME"),
    (r"[\d.]+%", "SHARE"),
]


def stable_lines(text):
    for pattern, placeholder in UNSTABLE:
        text = re.sub(pattern, placeholder, text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def matches(shown, actual):
    """A line of `...` stands for any lines, and `...` within a line for any part of that line."""
    pattern = ""
    for line in stable_lines(shown):
        pattern += r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in stable_lines(actual))) is not None


def require_match(shown, actual):
    assert matches(shown, actual), f"the page shows\n{shown}\nbut it is\n{actual}"


def commands_of(session):
    """Each command of a `console` block, with the output that follows it."""
    before, *parts = re.split(r"(?m)^\$ ((?:.*\\\n)*.*)\n", session)
    assert parts and not before, "a console block starts with `$ `"
    return list(zip(parts[::2], parts[1::2], strict=True))
