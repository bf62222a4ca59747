"""Every fenced block of the manual is run, compiled or compared, or says why it cannot be."""

import machine
import pytest
import registry
from pages import HERE, PAGES, blocks_of
from reader import EXTENSIONS, Reader
from shown import require_match

BLOCKS = [block for page in PAGES for block in blocks_of(page)]
RUNNERS = {
    "console": Reader.run_session,
    "python": Reader.run_python,
    "sh": Reader.run_script,
    "toml": Reader.run_manifest,
}
COMPILED = ("c", "rust")
# Other blocks use these.
PASSIVE = {"file", "output"}


@pytest.mark.parametrize("block", [block for block in BLOCKS if not PASSIVE & block.markers.keys()], ids=str)
def test_block(block, reader_of, pytestconfig):
    def require(*needs):
        for need in needs:
            if lack := machine.lack_of(need):
                assert need not in [*machine.REQUIRED, pytestconfig.getoption("only")], lack
                pytest.skip(f"{block}: {lack}")

    if "skip" in block.markers:
        pytest.skip(f"{block}: {block.markers['skip']}")
    for transfer in registry.transfers_in(block.text):
        assert block.language == "console" and "registry" in block.needs and f" {registry.HOST}/" in transfer
    reader = reader_of(block.page)
    reader.prepare(block)

    if "shows" in block.markers:
        require_match(f"...\n{block.text}...\n", (reader.folder / block.markers["shows"]).read_text())
    elif block.language in COMPILED:
        require(block.language)
        program = reader.compile(block)
        if "norun" not in block.markers:
            require(*block.needs)
            reader.run_program(block, program)
    else:
        assert block.language in RUNNERS, "nothing runs this block; see testing/manual/README.md"
        assert "norun" not in block.markers, "only Rust and C are compiled"
        require(*block.needs)
        RUNNERS[block.language](reader, block)


@pytest.mark.parametrize("block", [block for block in BLOCKS if "file" in block.markers], ids=str)
def test_a_file_is_used_further_down(block):
    later = [other for other in blocks_of(block.page) if other.line > block.line]
    assert any(block.markers["file"] in other.text and "skip" not in other.markers for other in later)


@pytest.mark.parametrize("block", [block for block in BLOCKS if "output" in block.markers], ids=str)
def test_output_follows_a_program_that_runs(block):
    program = [other for other in blocks_of(block.page) if other.line < block.line][-1]
    assert program.language in ("python", *COMPILED)
    assert program.markers.keys() <= {"frame", "needs"}


def test_every_frame_is_used():
    framed = [block for block in BLOCKS if "frame" in block.markers]
    used = {f"{block.markers['frame']}.{EXTENSIONS[block.language]}" for block in framed}
    assert used == {frame.name for frame in (HERE / "frames").glob("*.*") if "BLOCK" in frame.read_text()}
